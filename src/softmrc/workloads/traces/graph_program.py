"""A Graph as a program.

A message's flow is its turn among those from one GPU to another, and its tag is its sender's operation, from which
the receiver learns the rest. A rank with several GPUs runs on its first, and the others relay its messages.
"""

from collections import Counter
from collections.abc import Iterator

from softmrc.workloads import program as ops
from softmrc.workloads.file_summary import POINT_TO_POINT, FileSummary
from softmrc.workloads.program import ARRIVED, Notification, Process
from softmrc.workloads.traces.deadlock import describe_wait
from softmrc.workloads.traces.graph import COLLECTIVE, RECEIVE, SEND, Graph
from softmrc.workloads.traces.matching import MessageMatcher
from softmrc.workloads.traces.placed import PlacedProgram, Placement
from softmrc.workloads.traces.scheduler import RankScheduler

_DONE, _DELIVERED, _TO_SEND = range(ARRIVED + 1, ARRIVED + 4)
_MOST_FLOWS_APART = 250_000


class GraphProgram(PlacedProgram):
    def __init__(self, graph: Graph, file: FileSummary, placement: Placement, gpus_per_rank: int) -> None:
        super().__init__(file, placement, len(graph.ranks) * gpus_per_rank)
        self.graph = graph
        self.gpus_per_rank = gpus_per_rank
        self.first_notified_flow = len(graph.collectives)
        self.pairs = len(self.gpus) * max((each.peers for each in graph.collectives), default=1)
        if sum(rank.kinds.count(SEND) + rank.kinds.count(COLLECTIVE) for rank in graph.ranks) > _MOST_FLOWS_APART:
            self.last_flow = 0
        if gpus_per_rank > 1:
            self.least_bypass_time = min(placement.lookahead, self.least_bypass_time or placement.lookahead)
        self.running: dict[int, RankScheduler] = {}

    def run(self, rank: int) -> Process:
        gpu = _Gpu(self, rank)
        return gpu.lead() if rank % self.gpus_per_rank == 0 else ops.in_order(ops.Start(gpu.relay()))

    def waits(self) -> dict[int, str]:
        first_few = sorted(self.running)[: ops.MOST_WAITS]
        return {rank: describe_wait(self.graph, rank, self.running[rank]) for rank in first_few}


class _Gpu:
    """`place` is its number among the program's GPUs."""

    def __init__(self, program: GraphProgram, place: int) -> None:
        self._program = program
        self._graph = program.graph
        self._width = program.gpus_per_rank
        self._place = place
        self._rank = place // self._width
        self._operations = self._graph.ranks[self._rank]
        self._leader = self._rank * self._width if place % self._width else None
        self._sent: Counter[int] = Counter()
        self._delivered: Counter[int] = Counter()
        self._arriving: dict[tuple[int, int], tuple[int, int]] = {}  # by sender and turn: its send, and bytes to come

    def lead(self) -> Process:
        scheduler = self._program.running[self._rank] = RankScheduler(self._operations)
        matcher, kinds = MessageMatcher(self._operations), self._operations.kinds
        now = 0
        while True:
            while (operation := scheduler.take(now)) is not None:
                if kinds[operation] != RECEIVE:
                    yield self._begin(operation)
                elif matcher.post(operation) is not None:
                    scheduler.finish(operation, now)
            if scheduler.left == 0:
                break
            notification = yield ops.WaitNotification(scheduler.next_due)
            now = yield ops.Now()
            if notification is None:
                continue
            if notification[0] == _DONE:
                scheduler.finish(notification[1], now)
                continue
            for _, source, send in self._assemble(notification) if notification[0] == ARRIVED else [notification]:
                if (receive := matcher.deliver(source, send, self._graph.ranks[source].tags[send])) is not None:
                    scheduler.finish(receive, now)
        del self._program.running[self._rank]
        yield ops.Compute(scheduler.clock - now)

    def relay(self) -> Process:
        while True:
            notification = yield ops.WaitNotification()
            if notification[0] == _TO_SEND:
                yield ops.Start(self._send(notification[1]))
            else:
                for delivery in self._assemble(notification):
                    yield ops.Notify(delivery, self._leader)

    def _begin(self, operation: int) -> ops.Operation:
        if self._operations.kinds[operation] != SEND:
            collective = self._graph.collectives[self._operations.peers[operation]]
            return ops.Start(ops.in_order(collective, ops.Notify((_DONE, operation))))
        if self._width > 1 and (nic := self._operations.nics[operation]):
            return ops.Notify((_TO_SEND, operation), self._place + nic)
        return ops.Start(self._send(operation))

    def _send(self, operation: int) -> Process:
        peer = self._operations.peers[operation] * self._width + self._place % self._width
        flow = self._program.first_notified_flow + self._sent[peer]
        self._sent[peer] += 1
        yield ops.Send(peer, self._operations.amounts[operation], flow, operation, POINT_TO_POINT)
        yield ops.WaitSends()
        yield ops.Notify((_DONE, operation), self._leader)

    def _assemble(self, notification: Notification) -> Iterator[Notification]:
        """The messages that this part makes whole, none overtaking another from its sender."""
        _, sender, flow, send, size = notification
        source, key = sender // self._width, (sender, flow - self._program.first_notified_flow)
        missing = self._arriving[key][1] if key in self._arriving else self._graph.ranks[source].amounts[send]
        self._arriving[key] = (send, missing - size)
        while (key := (sender, self._delivered[sender])) in self._arriving and self._arriving[key][1] == 0:
            self._delivered[sender] += 1
            yield _DELIVERED, source, self._arriving.pop(key)[0]
