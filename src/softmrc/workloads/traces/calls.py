"""The collectives that a trace may call."""

from collections.abc import Sequence
from dataclasses import dataclass

from softmrc.workloads import collectives
from softmrc.workloads.collectives import SLICE, Call
from softmrc.workloads.program import Process, WaitSends, part, together

_SLICES_IN_FLIGHT = 4


@dataclass(frozen=True, slots=True)
class Collective:
    """`size` is as nccl-tests counts it, and the first member is the root.

    The members of an all-to-all may each have a size of their own, in `sizes`.
    """

    name: str
    members: Sequence[int]
    size: int
    sizes: Sequence[int] = ()

    @property
    def is_empty(self) -> bool:
        return len(self.members) == 1 or (self.name != "barrier" and self.total_bytes == 0)

    @property
    def total_bytes(self) -> int:
        count = len(self.members)
        if self.sizes:
            return sum(size - part(size, count, place) for place, size in enumerate(self.sizes))
        if self.name in ("gather", "scatter"):
            return self.size - part(self.size, count, 0)
        return {"all-reduce": 2, "barrier": 0}.get(self.name, 1) * (count - 1) * self.size

    @property
    def peers(self) -> int:
        """About how many others a member sends to."""
        return 0 if self.is_empty else len(self.members) - 1 if self.name == "all-to-all" else 1

    def run(self, rank: int, flow: int, kind: str) -> Process:
        if self.is_empty:
            return together(())
        call, steps = Call(self.members, self.members.index(rank), self.size, flow, kind), len(self.members) - 1
        match self.name:
            case "all-reduce":
                return collectives.ring(call, 2 * steps)
            case "all-gather" | "reduce-scatter":
                return collectives.ring(call, steps)
            case "all-to-all":
                return together([_uneven(call, self.sizes)]) if self.sizes else collectives.all_to_all(call)
            case "broadcast" | "reduce":
                return together([_chain(call, 1 if self.name == "broadcast" else -1)])
            case "gather" | "scatter":
                return together([_star(call, is_inward=self.name == "gather")])
            case _:
                return together([_barrier(call)])


def _uneven(call: Call, sizes: Sequence[int]) -> Process:
    count = len(sizes)
    for ahead in ((call.place + shift) % count for shift in range(1, count)):
        yield call.send(ahead, part(sizes[call.place], count, ahead), 0)
    for behind in ((call.place - shift) % count for shift in range(1, count)):
        yield call.receive(behind, part(sizes[behind], count, call.place), 0)


def _chain(call: Call, direction: int) -> Process:
    """Slice by slice, away from the root or towards it."""
    places = range(len(call.ranks))
    for piece, offset in enumerate(range(0, call.size, SLICE)):
        size = min(call.size - offset, SLICE)
        if call.place - direction in places:
            yield call.receive(call.place - direction, size, piece)
        if call.place + direction in places:
            yield WaitSends(_SLICES_IN_FLIGHT - 1)
            yield call.send(call.place + direction, size, piece)


def _star(call: Call, is_inward: bool) -> Process:
    count = len(call.ranks)
    act = call.receive if is_inward == (call.place == 0) else call.send
    for peer in range(1, count) if call.place == 0 else (0,):
        yield act(peer, part(call.size, count, peer or call.place), 0)


def _barrier(call: Call) -> Process:
    """By dissemination, in empty messages."""
    for step in range((len(call.ranks) - 1).bit_length()):
        yield call.send(call.place + (1 << step), 0, step)
        yield call.receive(call.place - (1 << step), 0, step)
