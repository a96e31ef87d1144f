"""The times when no message is under way anywhere, so that NICs need not follow a link that flaps."""

from heapq import heappop, heappush

from softmrc.protocol.codes import NEVER


class IdlePeriod:
    """`end` is the earliest time at which any GPU may send again, or 0 while some message is under way.

    It is set between rounds, from what all the processes know, so that it is the same however they share the run.
    """

    def __init__(self) -> None:
        self.end = 0
        self._starts: list[int] = []

    def note_start(self, time: int) -> None:
        heappush(self._starts, time)

    def next_start(self, reached: int) -> int:
        """On this process's GPUs, which have run until `reached`."""
        while self._starts and self._starts[0] < reached:
            heappop(self._starts)
        return self._starts[0] if self._starts else NEVER
