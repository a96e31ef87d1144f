"""What a routing protocol has learnt: which links were down, a set time ago."""

from bisect import bisect_right
from collections.abc import Iterable

from softmrc.fabric.fault_set import FaultSet
from softmrc.fabric.faults import Fault, LinkFaults
from softmrc.fabric.topology import Element, Link, Topology
from softmrc.protocol.codes import NEVER
from softmrc.protocol.randomness import RandomStream


class Convergence:
    """It never learns of a black hole. It knows at once of a lasting `down` that is there from the start."""

    def __init__(self, topology: Topology, faults: FaultSet, delay: int) -> None:
        self._topology = topology
        self._faults = faults
        self._delay = delay
        self._troubles = _troubled_times(fault for fault in faults.all() if fault.down_for)
        self._outages: dict[tuple[Link, bool], LinkFaults] = {}

    def __bool__(self) -> bool:
        return bool(self._troubles)

    def routes(self, plane: int, switch: Element, gpu: int, now: int) -> tuple[list[int] | None, int]:
        """The uplinks by which the GPU's T0 is thought to be reachable, and until when. None for all, or for none.

        That is until one of the links on which the answer rests changes, so faults elsewhere cost it nothing.
        """
        then = now - self._delay
        later = bisect_right(self._troubles, max(then, 0))
        if later % 2 == 0:
            return None, self._learnt_at(self._troubles[later : later + 1], then)
        t0 = gpu // self._topology.t0_down
        uppers = [Element(switch.tier + 1, number) for number in self._topology.above(switch)]
        changes: list[int] = []
        live = [up for up, upper in enumerate(uppers) if self._leads(Link(plane, switch, upper), t0, then, changes)]
        return (live if 0 < len(live) < len(uppers) else None), self._learnt_at(changes, then)

    def _learnt_at(self, changes: list[int], then: int) -> int:
        return self._delay if then < 0 else min(min(changes, default=NEVER) + self._delay, NEVER)

    def _leads(self, link: Link, t0: int, then: int, changes: list[int]) -> bool:
        """Whether this link and some way on from it are up. `changes` gains the next of each link that it asks."""
        if (outages := self._outages_on(link, is_early=then < 0)) is not None:
            time = max(then, 0)
            changes.append(outages.next_link_change(time, 0))
            if outages.is_down(time):
                outages.note_avoided(time)
                return False
        topology, here = self._topology, link.receiver
        if here.tier == 0:
            return True
        if here.tier == 2:
            onward = [Element(1, topology.below(here)[t0 // topology.t1_down])]
        elif t0 in topology.below(here):
            onward = [Element(0, t0)]
        else:
            onward = [Element(2, number) for number in topology.above(here)]
        return any(self._leads(Link(link.plane, here, device), t0, then, changes) for device in onward)

    def _outages_on(self, link: Link, is_early: bool) -> LinkFaults | None:
        """Until it has had time to learn anything, it knows only those that last through that time."""
        if (link, is_early) not in self._outages:
            found = [fault for fault in self._faults.on(link) if fault.down_for]
            if not found:  # not remembered, as a large fabric has millions of such links
                return None
            if is_early:
                found = [fault for fault in found if fault.is_down(0) and fault.next_link_change(0) >= self._delay]
            self._outages[link, is_early] = LinkFaults(found, RandomStream(0))
        return self._outages[link, is_early]


def _troubled_times(outages: Iterable[Fault]) -> list[int]:
    """By turns, the starts and the ends of the times in which some link may be down."""
    spans: list[tuple[int, int]] = []
    for fault in outages:
        spans += [fault.span()] if fault.changes is None else zip(fault.changes[::2], fault.changes[1::2], strict=True)
    times: list[int] = []
    for start, end in sorted(spans):
        if times and start <= times[-1]:
            times[-1] = max(times[-1], end)
        else:
            times += (start, end)
    return times
