"""Which of a rank's operations may go next, and when its computing ends."""

from heapq import heapify, heappop, heappush

from softmrc.workloads.traces.graph import COMPUTE, NO_EDGE, NO_LANE, Operations

# What can happen to an operation. At one time they happen in this order, so a send goes before a computation
# that became ready with it, as in LogGOPSim.
_ENDS, _STARTS, _READY_TO_TALK, _READY_TO_COMPUTE = range(4)
_PHASE_SHIFT = 32
_TIME_SHIFT = 34
_OPERATION_MASK = (1 << _PHASE_SHIFT) - 1


class RankScheduler:
    """It does the computing itself, and hands out the rest: those are `open` until they are given to `finish`.

    While none is open nothing outside can matter, so it runs ahead. `clock` is the time of its latest event.
    """

    def __init__(self, operations: Operations) -> None:
        self.left = len(operations)
        self.clock = 0
        self.open: set[int] = set()
        self._operations = operations
        self._waits = operations.waits[:]
        self._lanes_free_at: dict[int, int] = {}
        self._events = [self._readiness(number, 0) for number, waits in enumerate(self._waits) if waits == 0]
        heapify(self._events)

    @property
    def next_due(self) -> int | None:
        return self._events[0] >> _TIME_SHIFT if self._events else None

    def finish(self, operation: int, now: int) -> None:
        self.open.remove(operation)
        heappush(self._events, now << _TIME_SHIFT | operation)

    def take(self, now: int) -> int | None:
        """The next send, receive or collective that starts by `now`, if there is one."""
        events, operations, free_at = self._events, self._operations, self._lanes_free_at
        while events:
            event = events[0]
            time, phase, number = event >> _TIME_SHIFT, event >> _PHASE_SHIFT & 3, event & _OPERATION_MASK
            talks = phase != _ENDS and operations.kinds[number] != COMPUTE
            if time > now and (talks or self.open):
                return None
            heappop(events)
            self.clock = time
            if phase == _ENDS:
                self.left -= 1
                self._release(operations.after_end[number], time)
                continue
            duration = 0 if talks else operations.amounts[number]
            if phase != _STARTS and (lane := operations.lanes[number]) != NO_LANE:
                start = max(time, free_at.get(lane, 0))
                free_at[lane] = start + duration
                if start > time:
                    heappush(events, start << _TIME_SHIFT | _STARTS << _PHASE_SHIFT | number)
                    continue
            if operations.after_start[number] != NO_EDGE:
                self._release(operations.after_start[number], time)
            if talks:
                self.open.add(number)
                return number
            heappush(events, (time + duration) << _TIME_SHIFT | number)
        return None

    def _release(self, edge: int, time: int) -> None:
        operations, waits = self._operations, self._waits
        while edge != NO_EDGE:
            number = operations.edge_targets[edge]
            waits[number] -= 1
            if waits[number] == 0:
                heappush(self._events, self._readiness(number, time))
            edge = operations.next_edges[edge]

    def _readiness(self, number: int, time: int) -> int:
        phase = _READY_TO_COMPUTE if self._operations.kinds[number] == COMPUTE else _READY_TO_TALK
        return time << _TIME_SHIFT | phase << _PHASE_SHIFT | number
