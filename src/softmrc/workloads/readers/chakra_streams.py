"""Orders the kernels of a GPU's streams. Chakra's converter makes each depend only on its launch."""

from collections.abc import Mapping
from heapq import heapify, heappop, heappush

from softmrc.workloads.traces.graph import Operations

_AT_ONCE = -1


def chain_streams(
    operations: Operations, streams: Mapping[int, str], numbers: Mapping[int, int], cpu_lane: int
) -> None:
    """Make each kernel wait for the one launched before it on its stream. `numbers` has each node id's operation.

    The nodes are walked as their dependencies allow, so that this adds no cycle, and otherwise by id.
    """
    turns = {number: node_id for node_id, number in numbers.items()}
    waits = operations.waits[:]
    ready = [(turn, turn, number) for number, turn in turns.items() if waits[number] == 0]
    heapify(ready)
    launched: set[int] = set()
    latest: dict[str, int] = {}
    pairs = []
    while ready:
        *_, number = heappop(ready)
        if (stream := streams.get(number)) is not None:
            if stream in latest:
                pairs.append((number, latest[stream]))
            latest[stream] = number
        for later in operations.dependents(number):
            if later in streams and operations.lanes[number] == cpu_lane:
                launched.add(later)
            waits[later] -= 1
            if waits[later] == 0:
                heappush(ready, (_AT_ONCE if later in launched else turns[later], turns[later], later))
    for later, earlier in pairs:
        operations.require(later, earlier)
