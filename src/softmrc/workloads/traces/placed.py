"""What every program that comes from a file has: its GPUs, and their scale-up domains."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from softmrc.units import SECOND
from softmrc.workloads import program as ops
from softmrc.workloads.file_summary import FileSummary
from softmrc.workloads.program import NetworkParameters, Process, Program
from softmrc.workloads.training.groups import off_fabric
from softmrc.workloads.training.plan import SCALE_UP_LATENCY


@dataclass(frozen=True, slots=True)
class Placement:
    """Where a job puts its file's ranks. `hosts` are the numbers by which a list of flows names them.

    Each run of `scale_up` of the `gpus` is a domain. `lookahead` is the least time in which GPUs affect each other.
    """

    gpus: Sequence[int]
    hosts: Sequence[int] | None
    gpus_per_rank: int | None
    scale_up: int
    scale_up_rate: int
    lookahead: int
    network: NetworkParameters | None = None
    start_unit: int | None = None
    duration: int | None = None


class PlacedProgram(Program):
    """A subclass's `play` need not know of domains: what it sends within one is taken off the fabric."""

    steps = 0

    def __init__(self, file: FileSummary, placement: Placement, gpus: int) -> None:
        self.file = file
        self.gpus = placement.gpus[:gpus]
        self.fabric_bytes = sum(file.traffic.values())
        self._placement = placement
        self._busy_until = [0] * gpus
        if placement.scale_up > 1:
            self.least_bypass_time = SCALE_UP_LATENCY

    def play(self, rank: int) -> Process:
        raise NotImplementedError

    def run(self, rank: int) -> Process:
        return self.play(rank) if self._placement.scale_up == 1 else self._diverted(rank, self.play(rank))

    def _diverted(self, rank: int, process: Process) -> Process:
        domain, answer = self._placement.scale_up, None
        while True:
            try:
                operation = process.send(answer)
            except StopIteration:
                return
            if isinstance(operation, ops.Start):
                answer = yield ops.Start(self._diverted(rank, operation.process))
            elif isinstance(operation, ops.Send) and operation.peer // domain == rank // domain:
                answer = None
                yield from self._send_within(rank, operation)
            else:
                answer = yield operation

    def _send_within(self, rank: int, send: ops.Send) -> Process:
        """A GPU's messages leave one after another."""
        now = yield ops.Now()
        start = max(now, self._busy_until[rank])
        end = self._busy_until[rank] = start + 8 * send.size * SECOND // self._placement.scale_up_rate
        yield ops.AddToCounter(off_fabric(send.kind), send.size)
        yield replace(send, bypass_time=end - now + SCALE_UP_LATENCY)
        yield ops.Compute(end - now)
