"""One rank's part in a collective, cut into slices and pipelined as NCCL does.

A ring or a tree has a few lanes at once, as NCCL has channels, so one lane's latency hides behind the others' data.
A slice is passed on as soon as it has arrived. Reducing and copying take no time.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from softmrc.workloads.program import Process, Receive, Send, WaitSends, part, together

SLICE = 1 << 20
_LANES = 4
_LEAST_PER_LANE = 1 << 16
_PEERS_AT_ONCE = 8
_SLICES_IN_FLIGHT = 2
_TAGS = 1 << 32


@dataclass(frozen=True, slots=True)
class Call:
    """One collective, as one member sees it. `ranks[place]` is that member. `size` is as nccl-tests counts it."""

    ranks: Sequence[int]
    place: int
    size: int
    flow: int
    kind: str

    def send(self, place: int, size: int, tag: int) -> Send:
        return Send(self.ranks[place % len(self.ranks)], size, self.flow, tag % _TAGS, self.kind)

    def receive(self, place: int, size: int, tag: int) -> Receive:
        return Receive(self.ranks[place % len(self.ranks)], size, self.flow, tag % _TAGS)


def ring_lanes(size: int, count: int) -> list[range]:
    """The pieces that each lane takes round a ring. Each of the `count` segments is cut into `stop` pieces."""
    lanes = min(-(-size // (count * _LEAST_PER_LANE)), _LANES)
    loops = -(-size // (count * lanes * SLICE))
    return [range(first, loops * lanes, lanes) for first in range(lanes)]


def pairwise_lanes(count: int) -> list[range]:
    """The shifts that each lane of an all-to-all takes in turn."""
    return [range(first, count, _PEERS_AT_ONCE) for first in range(1, min(count, _PEERS_AT_ONCE + 1))]


def ring(call: Call, steps: int) -> Process:
    """All-gather and reduce-scatter take one step fewer than there are members, and all-reduce twice that."""
    count = len(call.ranks)
    lanes = ring_lanes(call.size, count)
    cuts = lanes[0].stop

    def slice_of(segment: int, piece: int) -> int:
        return part(part(call.size, count, segment % count), cuts, piece)

    def lane(pieces: range) -> Process:
        for piece in pieces:
            for step in range(steps):
                # Each step passes on the segment that the last one brought.
                yield call.send(call.place + 1, slice_of(call.place - step, piece), piece * steps + step)
                yield call.receive(call.place - 1, slice_of(call.place - step - 1, piece), piece * steps + step)

    return together(map(lane, lanes))


def double_tree(call: Call) -> Process:
    """All-reduce on two binary trees, with half of the data each. Hardly any member is an inner node of both."""
    count = len(call.ranks)

    def lane(tree: int, upward: bool) -> Process:
        # The second tree is the first one mirrored or, for an odd count, shifted.
        def to_node(place: int) -> int:
            return place if tree == 0 else (place - 1) % count if count % 2 else count - 1 - place

        def to_place(node: int) -> int:
            return node if tree == 0 else node + 1 if count % 2 else count - 1 - node

        parent, children = _tree_links(to_node(call.place), count)
        above = [] if parent is None else [to_place(parent)]
        below = [to_place(child) for child in children]
        half = part(call.size, 2, tree)
        slices = -(-half // max(min(half // _LANES // count.bit_length(), SLICE // 2), _LEAST_PER_LANE))
        # The root turns each slice round at once, so it has only the upward lane.
        sources, targets = (below, above or below) if upward else (above, below)
        for piece in range(slices if upward or above else 0):
            size, tag = part(half, slices, piece), 2 * piece + tree
            for source in sources:
                yield call.receive(source, size, tag)
            for target in targets:
                yield call.send(target, size, tag)
            yield WaitSends(_SLICES_IN_FLIGHT * len(targets))

    return together(lane(tree, upward) for tree in (0, 1) for upward in (True, False))


def _tree_links(node: int, count: int) -> tuple[int | None, list[int]]:
    """In a binary tree rooted at 0, in which the odd nodes are the leaves."""
    bit = node & -node or 1 << (count - 1).bit_length()
    parent = None
    if node:
        parent = (node ^ bit) | (bit << 1)
        parent = parent if parent < count else node ^ bit
    lower = [node - bit // 2] if node and bit > 1 else []
    upper = next(([node + (bit >> shift)] for shift in range(1, bit.bit_length()) if node + (bit >> shift) < count), [])
    return parent, lower + upper


def halving_doubling(call: Call) -> Process:
    """All-reduce. Members beyond a power of two hand their data to a partner first, and get the result back last."""
    count, place = len(call.ranks), call.place
    core = 1 << (count.bit_length() - 1)
    if place >= core:
        yield call.send(place - core, call.size, 0)
        yield call.receive(place - core, call.size, 0)
        return
    if place + core < count:
        yield call.receive(place + core, call.size, 0)
    held, exchanges = call.size, []
    for distance in (core >> shift for shift in range(1, core.bit_length())):
        kept = part(held, 2, place & distance != 0)
        exchanges.append((place ^ distance, kept, held - kept))
        held = kept
    for partner, kept, given in exchanges:
        yield call.send(partner, given, 1)
        yield call.receive(partner, kept, 1)
    for partner, kept, given in reversed(exchanges):
        yield call.send(partner, kept, 2)
        yield call.receive(partner, given, 2)
    if place + core < count:
        yield call.send(place + core, call.size, 0)


def all_to_all(call: Call, skipped: Container[int] = ()) -> Process:
    """Pairwise: at each shift, a member sends that far ahead and receives from as far behind. A few go at once.

    It leaves out the members at the `skipped` places.
    """
    count = len(call.ranks)

    def lane(shifts: range) -> Process:
        for shift in shifts:
            ahead, behind = (call.place + shift) % count, (call.place - shift) % count
            size = 0 if ahead in skipped else part(call.size, count, ahead)
            for offset in range(0, size, SLICE):
                yield WaitSends(_SLICES_IN_FLIGHT - 1)
                yield call.send(ahead, min(size - offset, SLICE), 0)
            if behind not in skipped and (size := part(call.size, count, call.place)):
                yield call.receive(behind, size, 0)

    return together(map(lane, pairwise_lanes(count)))
