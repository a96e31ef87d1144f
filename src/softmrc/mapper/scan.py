"""Decides what to probe, from the topology and from what earlier probes found."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from softmrc.errors import InputError
from softmrc.fabric.topology import Element, Topology
from softmrc.mapper.localiser import Suspect, localise
from softmrc.mapper.probes import FabricProber, ProbeCounts, ProbePath

PROBES = 1000
_MORE_PROBES = 5  # times as many, to measure a plane that lost some
_PATHS_AT_ONCE = 100_000
_MOST_LINKS = 4_000_000


@dataclass(frozen=True)
class ScanResult:
    """`suspects` has the worst first."""

    suspects: list[Suspect]
    links: int
    sent: int
    returned: int


def scan(
    topology: Topology,
    prober: FabricProber,
    probes: int = PROBES,
    progress: Callable[[int], None] = lambda planes: None,
) -> ScanResult:
    """Each link is the last of one path, which gets `probes` at first. A plane that loses any is probed again.

    Only that second round is evidence. Its paths share one window of time, so a fault that comes or goes looks
    the same to all that cross it.
    """
    links = topology.total_links // topology.planes
    if links > _MOST_LINKS:
        raise InputError(f"fabric: a plane has {links:,} links, and at most {_MOST_LINKS:,} can be mapped; lower gpus")
    at_once = max(_PATHS_AT_ONCE // links, 1)
    suspects, sent, returned = [], 0, 0
    for first in range(0, topology.planes, at_once):
        progress(first)
        screened = _screen(topology, range(first, min(first + at_once, topology.planes)), prober, probes)
        lossy = {path.plane for path, count in screened.items() if count.lost}
        wanted = {
            path: probes * (_MORE_PROBES if count.returned else 1)
            for path, count in screened.items()
            if path.plane in lossy
        }
        measured = prober.probe(wanted) if wanted else {}
        suspects += localise(measured)
        sent += sum(count.sent for counts in (screened, measured) for count in counts.values())
        returned += sum(count.returned for counts in (screened, measured) for count in counts.values())
    suspects.sort(key=lambda suspect: (-suspect.loss, suspect.target.plane, suspect.target.ends))
    return ScanResult(suspects, topology.total_links, sent, returned)


def _screen(
    topology: Topology, planes: Sequence[int], prober: FabricProber, probes: int
) -> dict[ProbePath, ProbeCounts]:
    """Tier by tier, so that one bad link does not hide those beyond it."""
    paths = [ProbePath(plane, gpu, (gpu // topology.t0_down,)) for plane in planes for gpu in range(topology.gpus)]
    latest = prober.probe(dict.fromkeys(paths, probes))
    counts = dict(latest)
    for tier in range(topology.tiers - 1):
        latest = prober.probe(dict.fromkeys(_extended(topology, tier, latest), probes))
        counts |= latest
    return counts


def _extended(topology: Topology, tier: int, counts: dict[ProbePath, ProbeCounts]) -> list[ProbePath]:
    """One for each uplink of a tier. The cleanest paths that reach a switch share its uplinks among them."""
    reaching = defaultdict(list)
    for path in counts:
        reaching[path.plane, path.switches[-1]].append(path)
    longer = []
    for (plane, switch), paths in reaching.items():
        most = max(counts[path].returned for path in paths)
        cleanest = [path for path in paths if counts[path].returned == most]
        for turn, above in enumerate(topology.above(Element(tier, switch))):
            _, gpu, switches = cleanest[turn % len(cleanest)]
            longer.append(ProbePath(plane, gpu, (*switches, above)))
    return longer
