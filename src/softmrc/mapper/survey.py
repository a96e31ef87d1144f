"""Decides what to probe, from the topology and from what earlier probes found."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from softmrc.errors import InputError
from softmrc.fabric.topology import GPU, Device, Topology
from softmrc.mapper.localiser import Suspect, localise
from softmrc.mapper.probes import Count, Loop, Prober

PROBES = 1000
_MORE_PROBES = 5  # times as many, to measure a plane that lost some
_LOOPS_AT_ONCE = 100_000
_MOST_LINKS = 4_000_000


@dataclass(frozen=True)
class Survey:
    """`suspects` has the worst first."""

    suspects: list[Suspect]
    links: int
    sent: int
    returned: int


def survey(
    topology: Topology, prober: Prober, probes: int = PROBES, progress: Callable[[int], None] = lambda planes: None
) -> Survey:
    """Each link is the last of one loop, which gets `probes` at first. A plane that loses any is probed again.

    Only that second round is evidence. Its loops share one stretch of time, so a fault that comes or goes looks
    the same to all that cross it.
    """
    tiers = range(GPU, topology.tiers - 1)
    links = sum(topology.count(tier) * len(topology.above(Device(tier, 0))) for tier in tiers)
    if links > _MOST_LINKS:
        raise InputError(f"fabric: a plane has {links:,} links, and at most {_MOST_LINKS:,} can be mapped; lower gpus")
    at_once = max(_LOOPS_AT_ONCE // links, 1)
    suspects, sent, returned = [], 0, 0
    for first in range(0, topology.planes, at_once):
        progress(first)
        screened = _screen(topology, range(first, min(first + at_once, topology.planes)), prober, probes)
        lossy = {loop.plane for loop, count in screened.items() if count.lost}
        wanted = {
            loop: probes * (_MORE_PROBES if count.returned else 1)
            for loop, count in screened.items()
            if loop.plane in lossy
        }
        measured = prober.probe(wanted) if wanted else {}
        suspects += localise(measured)
        sent += sum(count.sent for counts in (screened, measured) for count in counts.values())
        returned += sum(count.returned for counts in (screened, measured) for count in counts.values())
    suspects.sort(key=lambda suspect: (-suspect.loss, suspect.target.plane, suspect.target.ends))
    return Survey(suspects, links * topology.planes, sent, returned)


def _screen(topology: Topology, planes: Sequence[int], prober: Prober, probes: int) -> dict[Loop, Count]:
    """Tier by tier, so that one bad link does not hide those beyond it."""
    loops = [Loop(plane, gpu, (gpu // topology.t0_down,)) for plane in planes for gpu in range(topology.gpus)]
    latest = prober.probe(dict.fromkeys(loops, probes))
    counts = dict(latest)
    for tier in range(topology.tiers - 1):
        latest = prober.probe(dict.fromkeys(_extended(topology, tier, latest), probes))
        counts |= latest
    return counts


def _extended(topology: Topology, tier: int, counts: dict[Loop, Count]) -> list[Loop]:
    """One for each uplink of a tier. The cleanest loops that reach a switch share its uplinks among them."""
    reaching = defaultdict(list)
    for loop in counts:
        reaching[loop.plane, loop.switches[-1]].append(loop)
    longer = []
    for (plane, switch), loops in reaching.items():
        most = max(counts[loop].returned for loop in loops)
        cleanest = [loop for loop in loops if counts[loop].returned == most]
        for turn, above in enumerate(topology.above(Device(tier, switch))):
            _, gpu, switches = cleanest[turn % len(cleanest)]
            longer.append(Loop(plane, gpu, (*switches, above)))
    return longer
