"""Matches a rank's messages with its receives, as MPI does: by source and tag, the earliest first."""

from collections import deque
from collections.abc import Iterator

from softmrc.workloads.traces.graph import ANY, RECEIVE, Operations

_Pattern = tuple[int, int]  # a source and a tag
_OPERATION_BITS = 32


class _Queues:
    """Numbers, by pattern. Nearly every queue has one, which is kept bare: an empty deque takes 600 bytes."""

    def __init__(self) -> None:
        self._queues: dict[_Pattern, int | deque[int]] = {}

    def push(self, pattern: _Pattern, number: int) -> None:
        queue = self._queues.get(pattern)
        if isinstance(queue, deque):
            queue.append(number)
        else:
            self._queues[pattern] = number if queue is None else deque((queue, number))

    def first(self, pattern: _Pattern) -> int | None:
        queue = self._queues.get(pattern)
        return queue[0] if isinstance(queue, deque) else queue

    def pop(self, pattern: _Pattern) -> int | None:
        queue = self._queues.get(pattern)
        if isinstance(queue, deque) and len(queue) > 1:
            return queue.popleft()
        self._queues.pop(pattern, None)
        return queue[0] if isinstance(queue, deque) else queue


class MessageMatcher:
    """A message is known by its sender's rank and operation."""

    def __init__(self, operations: Operations) -> None:
        self._operations = operations
        # Whether the source is any, and whether the tag is. A message waits in a queue for each shape in use.
        self._shapes = [(False, False)]
        if ANY in operations.peers or ANY in operations.tags:
            receives = operations.of_kind(RECEIVE)
            self._shapes = sorted({(operations.peers[each] == ANY, operations.tags[each] == ANY) for each in receives})
        self._posted = _Queues()
        self._posts = 0
        self._early = _Queues()
        self._unclaimed: set[int] = set()

    def post(self, receive: int) -> tuple[int, int] | None:
        """The message that was waiting for this receive, if any."""
        pattern = (self._operations.peers[receive], self._operations.tags[receive])
        while (message := self._early.pop(pattern)) is not None:
            if message in self._unclaimed:
                self._unclaimed.remove(message)
                return divmod(message, 1 << _OPERATION_BITS)
        self._posts += 1
        self._posted.push(pattern, self._posts << _OPERATION_BITS | receive)
        return None

    def deliver(self, source: int, send: int, tag: int) -> int | None:
        """The receive that was waiting for this message, if any."""
        patterns = [(ANY if any_source else source, ANY if any_tag else tag) for any_source, any_tag in self._shapes]
        if waiting := [(post, each) for each in patterns if (post := self._posted.first(each)) is not None]:
            post, pattern = min(waiting)
            self._posted.pop(pattern)
            return post % (1 << _OPERATION_BITS)
        message = source << _OPERATION_BITS | send
        self._unclaimed.add(message)
        for pattern in patterns:
            self._early.push(pattern, message)
        return None

    def unclaimed(self) -> Iterator[tuple[int, int]]:
        return (divmod(message, 1 << _OPERATION_BITS) for message in self._unclaimed)
