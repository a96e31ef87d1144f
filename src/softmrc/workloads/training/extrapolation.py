"""Works out a whole step's time from a shortened one."""

from collections.abc import Mapping
from typing import NamedTuple

from softmrc.workloads.collectives import scaled_ring
from softmrc.workloads.program import NetworkParameters
from softmrc.workloads.scale_up import SCALE_UP_LATENCY
from softmrc.workloads.training.plan import KINDS, TrainingPlan
from softmrc.workloads.training.scaling import ScaledStep


class _Bounds(NamedTuple):
    """Of one kind of communication: how much of its short time is latency, and the least that it can take whole."""

    latency: float
    least: float


class Extrapolation:
    """The simulated step's time, plus that of the work left out.

    So whatever happened once in the short step, as a cold start does, counts once in the whole.
    """

    def __init__(self, plan: TrainingPlan, short: ScaledStep, network: NetworkParameters) -> None:
        self._plan = plan
        self._short = short
        self._network = network
        self._bounds = {
            "tensor": self._ring("tensor"),
            "expert": self._transfer("expert", plan.far_bytes("expert"), 0),
            "pipeline": self._transfer("pipeline", plan.sizes["pipeline"], SCALE_UP_LATENCY),
            "data": _Bounds(*map(sum, zip(self._ring("common"), self._ring("own"), strict=True))),
        }

    def step_time(self, simulated: float, typical: Mapping[str, float]) -> float:
        """`typical` is the mean time that each kind of communication took in the short step."""
        whole = dict(typical)
        for kind in KINDS if self._short.share < 1 else ():
            latency = min(self._bounds[kind].latency, typical[kind])
            whole[kind] = max(latency + (typical[kind] - latency) / self._short.share, self._bounds[kind].least)
        return simulated + self._predict(ScaledStep.of(self._plan, 1), whole) - self._predict(self._short, typical)

    def _predict(self, step: ScaledStep, times: Mapping[str, float]) -> float:
        plan = self._plan
        compute = sum(plan.forward_times) * step.share
        microbatch = step.layers * (3 * compute + 4 * times["tensor"] + 4 * times["expert"])
        if self._is_far("pipeline") and (self._is_far("expert") or self._is_far("tensor")) and step.microbatches > 1:
            microbatch += 2 * max(times["pipeline"] - self._bounds["pipeline"].latency, 0)  # they share the NIC
        # In 1F1B, a microbatch crosses every boundary both ways while the pipeline does pp of them.
        crossings = 2 * (plan.pp - 1) * (1 + (step.microbatches - 1) // plan.pp)
        # The gradients go out while the layers before them are still going backward, unless the NIC is busy.
        hidden = (step.layers - 1) * (2 * compute + 2 * times["tensor"] * (not self._is_far("tensor")))
        gradients = max(times["data"], step.layers * times["data"] - hidden)
        return (step.microbatches + plan.pp - 1) * microbatch + crossings * times["pipeline"] + gradients

    def _is_far(self, name: str) -> bool:
        return self._plan.layout(name).crosses_fabric

    def _round_trip(self, name: str) -> int:
        group = self._plan.widest[name]
        return self._network.round_trip(self._plan.gpus[group[0]], self._plan.gpus[group[-1]])

    def _transfer(self, name: str, size: float, local_latency: int) -> _Bounds:
        if not self._is_far(name):
            return _Bounds(local_latency, 0)
        return _Bounds(self._round_trip(name), self._round_trip(name) + size / self._network.rate)

    def _ring(self, name: str) -> _Bounds:
        layout, size = self._plan.layout(name), self._plan.sizes[name]
        if not (layout.crosses_fabric and size):
            return _Bounds(0, 0)
        members, whole = len(layout.domains), size // len(layout.rails)
        steps, shortened = scaled_ring(members, whole, self._short.share)
        # Segments that were cut below a BDP no longer hide each step's latency.
        is_exposed = shortened < 0.9 * whole and shortened / members < self._network.bdp
        latency = (1 + steps * is_exposed) * self._round_trip(name) / 2
        local = 2 * self._plan.scale_up.transfer_time(size - whole)
        return _Bounds(latency, local + 2 * (members - 1) * whole / members / self._network.rate)
