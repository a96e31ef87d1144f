"""Shortens a step so that a large job can be simulated."""

from dataclasses import dataclass

from softmrc.units import rounded_size
from softmrc.workloads.collectives import scaled_ring
from softmrc.workloads.expansion import SLICE
from softmrc.workloads.training.plan import TrainingPlan


@dataclass(frozen=True, slots=True)
class ScaledStep:
    """The step that is simulated: its microbatches, each stage's layers, and the `share` of each layer's work."""

    microbatches: int
    layers: int
    share: float

    @classmethod
    def of(cls, plan: TrainingPlan, scale: float) -> "ScaledStep":
        """Fewer microbatches come first, then fewer layers, and last a share of one layer."""
        if scale == 1:
            return cls(plan.microbatches, plan.layers, 1.0)
        each, boundary, once = plan.fabric_bytes
        per_microbatch, per_step = each * plan.layers + boundary, once * plan.layers
        budget = scale * (plan.microbatches * per_microbatch + per_step)
        if budget >= per_microbatch + per_step:
            microbatches = int((budget - per_step) / per_microbatch) if per_microbatch else 1
            return cls(max(microbatches, 1), plan.layers, 1.0)
        if budget >= each + once + boundary:
            return cls(1, int((budget - boundary) / (each + once)), 1.0)
        return cls(1, 1, budget / (each + once + boundary))


def warn_of_small_messages(plan: TrainingPlan, short: ScaledStep, bdp: int) -> list[str]:
    """Of those that the shortening took below a BDP, where latency and the first window decide their time."""
    whole, shortened = _message_sizes(plan, 1.0), _message_sizes(plan, short.share)
    small = [f"{kind} ({rounded_size(size)})" for kind, size in shortened.items() if size < min(bdp, 0.9 * whole[kind])]
    if not small:
        return []
    return [
        f"scale takes some messages below a BDP of {rounded_size(bdp)}, so the extrapolation is less sure: "
        + ", ".join(small)
    ]


def _message_sizes(plan: TrainingPlan, share: float) -> dict[str, float]:
    """What one rank sends to one peer at a go, for each kind of traffic that crosses the fabric."""
    sizes = {}
    for kind, name in (("tensor", "tensor"), ("data", "common"), ("experts' data", "own")):
        layout, size = plan.layout(name), plan.sizes[name]
        if (members := len(layout.domains)) > 1 and size:
            sizes[kind] = min(scaled_ring(members, size // len(layout.rails), share)[1] / members, SLICE)
    for kind, whole in (("expert", plan.sizes["expert"] / plan.ep), ("pipeline", plan.sizes["pipeline"])):
        if plan.layout(kind).crosses_fabric and whole:
            sizes[kind] = whole * share
    return sizes
