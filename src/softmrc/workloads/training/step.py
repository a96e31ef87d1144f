"""Each rank's training steps: a 1F1B pipeline, with the gradients reduced during the last backward pass."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from softmrc.units import MICROSECOND
from softmrc.workloads import program as ops
from softmrc.workloads.program import STEP_END, NetworkParameters, Notes, Process, Program
from softmrc.workloads.training import scaling
from softmrc.workloads.training.extrapolation import Extrapolation
from softmrc.workloads.training.groups import Groups, off_fabric
from softmrc.workloads.training.plan import KINDS, SCALE_UP_LATENCY, TrainingPlan
from softmrc.workloads.training.scaling import ScaledStep

_STREAMS = ("tensor", "expert", "common", "own", "forward", "backward")


class Training(Program):
    def __init__(self, plan: TrainingPlan, steps: int, scale: float, network: NetworkParameters) -> None:
        self.gpus = plan.gpus
        self.steps = steps
        self.plan = plan
        self.short = short = ScaledStep.of(plan, scale)
        self.groups = Groups(plan, short.share)
        self.least_bypass_time = SCALE_UP_LATENCY
        self._network = network
        each, boundary, once = scaling.fabric_bytes(plan)
        per_rank = short.microbatches * (each * short.layers + boundary) + once * short.layers
        self.fabric_bytes = int(per_rank * short.share * steps * len(plan.gpus))
        self.pairs = len(plan.gpus) * plan.ep
        self.notes = scaling.warn_of_small_messages(plan, short, network.bdp)
        if plan.model.layers % plan.pp:
            self.notes.append(f"pp does not divide the {plan.model.layers} layers, so every stage has {plan.layers}")

    def run(self, rank: int) -> Process:
        worker = _TrainingRank(self, rank)
        for step in range(self.steps):
            yield from worker.step(step)

    def results(self, notes: Notes, counts: Mapping[str, int]) -> dict[str, Any]:
        plan, short = self.plan, self.short
        is_shortened = short != ScaledStep.of(plan, 1)
        times: list[float] = list(self.step_times(notes))
        if is_shortened:
            whole = Extrapolation(plan, short, self._network)
            times = [whole.step_time(time, _typical_times(counts, step)) for step, time in enumerate(times)]
        mean = sum(times) / self.steps
        compute = 3 * plan.layers * sum(plan.forward_times)
        microbatches, layers = plan.microbatches / short.microbatches, plan.layers / short.layers
        factors = dict.fromkeys(KINDS, microbatches * layers) | {"pipeline": microbatches, "data": layers}

        def per_step(name: str, kind: str) -> int:
            total = counts.get(name, 0)
            return round(total * factors[kind] / short.share / self.steps) if is_shortened else total // self.steps

        return {
            "step_time_us": mean / MICROSECOND,
            "steps_us": [time / MICROSECOND for time in times],
            "exposed_communication_us": max(mean - (plan.microbatches + plan.pp - 1) * compute, 0) / MICROSECOND,
            "gpu_idle_share": round(1 - plan.microbatches * compute / mean, 6) if mean else 0.0,
            "traffic": {
                kind: {"fabric_bytes": per_step(kind, kind), "scale_up_bytes": per_step(off_fabric(kind), kind)}
                for kind in KINDS
            },
            "extrapolated": is_shortened,
        }


def _typical_times(counts: Mapping[str, int], step: int) -> dict[str, float]:
    """The mean over the ranks whose groups cross the fabric, if any do, since the others wait for those."""
    places = {kind: "far" if counts.get(f"{kind} ranks far {step}") else "near" for kind in KINDS}
    return {
        kind: counts.get(f"{kind} time {where} {step}", 0) / counts.get(f"{kind} ranks {where} {step}", 1)
        for kind, where in places.items()
    }


class _TrainingRank:
    """One rank. The members of a group make the same calls in the same order, and so number them alike."""

    def __init__(self, training: Training, rank: int) -> None:
        self._plan = plan = training.plan
        self._short = training.short
        self._groups = training.groups
        self._rank = rank
        self._stages = plan.group(rank, "pipeline")
        self._stage = self._stages.index(rank)
        self._calls: Counter[str] = Counter()
        self._times: dict[str, list[int]] = defaultdict(list)
        self._tasks: list[Any] = []
        self._reducing: Any = None

    def step(self, number: int) -> Process:
        count = self._short.microbatches
        ahead = min(self._plan.pp - 1 - self._stage, count)
        for turn in range(count + ahead):
            if turn < count:
                yield from self._pass("forward", 1, False)
            if turn >= ahead:
                yield from self._pass("backward", -1, turn == count + ahead - 1)
        for task in (*self._tasks, self._reducing):
            yield ops.Join(task)
        self._tasks, self._reducing = [], None
        for kind, times in self._times.items():
            # The first stage's gradients end last, and only its last layer's have the NIC to themselves.
            if kind != "data" or self._stage == 0:
                group = self._plan.group(self._rank, "common" if kind == "data" else kind)
                where = "far" if len(self._groups.spread(group).domains) > 1 else "near"
                time = times[-1] if kind == "data" else sum(times) // len(times)
                yield ops.AddToCounter(f"{kind} time {where} {number}", time)
                yield ops.AddToCounter(f"{kind} ranks {where} {number}", 1)
        self._times.clear()
        yield ops.Note(STEP_END, number, (yield ops.Now()))

    def _pass(self, name: str, direction: int, is_last: bool) -> Process:
        plan, flow = self._plan, self._next_flow(name)
        size = max(round(plan.pipeline_size * self._short.share), 1)
        if 0 <= self._stage - direction < plan.pp:
            yield ops.Receive(self._stages[self._stage - direction], size, flow, 0)
        for _ in range(self._short.layers):
            yield from self._layer(direction)
            if is_last:
                self._reducing = yield ops.Start(self._reduce_gradients(self._reducing))
        if 0 <= self._stage + direction < plan.pp:
            handing_on = self._hand_on(self._stages[self._stage + direction], size, flow)
            self._tasks.append((yield ops.Start(self._timed("pipeline", handing_on) if direction > 0 else handing_on)))

    def _layer(self, direction: int) -> Process:
        factor = self._short.share * (1 if direction > 0 else 2)
        attention, mlp = (round(time * factor) for time in self._plan.forward_times)
        for part in ("attention", "mlp")[::direction]:
            if part == "mlp":
                yield from self._talk("expert", direction)
                yield ops.Compute(mlp)
                yield from self._talk("expert", direction)
            else:
                yield ops.Compute(attention)
            yield from self._talk("tensor", direction)

    def _talk(self, kind: str, direction: int) -> Process:
        plan = self._plan
        if (plan.tp if kind == "tensor" else plan.ep) == 1:
            return
        collective, size = self._groups.all_reduce, plan.activations
        if kind == "expert":
            collective, size = self._groups.all_to_all, plan.expert_size
        process = collective(self._rank, plan.group(self._rank, kind), size, self._next_flow(kind), kind)
        # Going backward, it may share the NIC with gradients.
        yield from self._timed(kind, process) if direction > 0 else process

    def _hand_on(self, peer: int, size: int, flow: int) -> Process:
        if self._plan.domain(peer) != self._plan.domain(self._rank):
            yield ops.Send(peer, size, flow, 0, "pipeline")
            yield ops.WaitSends()
            return
        time = self._plan.scale_up_time(size)
        yield ops.AddToCounter(off_fabric("pipeline"), size)
        yield ops.Send(peer, size, flow, 0, "pipeline", time)
        yield ops.Compute(time)

    def _reduce_gradients(self, earlier: Any) -> Process:
        if earlier is not None:
            yield ops.Join(earlier)
        yield from self._timed("data", self._reduce_layer())

    def _reduce_layer(self) -> Process:
        for name, size in zip(("common", "own"), self._plan.gradient_sizes, strict=True):
            group = self._plan.group(self._rank, name)
            yield from self._groups.all_reduce(self._rank, group, size, self._next_flow(name), "data")

    def _timed(self, kind: str, process: Process) -> Process:
        start = yield ops.Now()
        yield from process
        self._times[kind].append((yield ops.Now()) - start)

    def _next_flow(self, stream: str) -> int:
        self._calls[stream] += 1
        return self._calls[stream] * len(_STREAMS) + _STREAMS.index(stream)
