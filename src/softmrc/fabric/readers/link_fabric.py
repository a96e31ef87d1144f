"""Turns a list of links, as HPCC and SimAI write it, into parts of a scenario."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from softmrc.errors import prefixing
from softmrc.fabric.readers.find_clos import Plane, find_planes
from softmrc.fabric.readers.imported import ImportedTopology
from softmrc.fabric.readers.link_list import LinkList, ListedLink, read_link_list
from softmrc.fabric.topology import Link
from softmrc.units import format_rate, format_time

_KEYS = (("link_rate", "link_latency"), ("uplink_rate", "uplink_latency"), ("core_rate", "core_latency"))
_EVERY_LINK = ("gpu*/port*", "plane*/t0-*:t1-*", "plane*/t1-*:t2-*")
_MOST_LOSSY_LINKS = 1000


def read_link_fabric(path: Path) -> ImportedTopology:
    listed = read_link_list(path)
    with prefixing(f"{path} is not a fabric that can be simulated: "):
        return _convert(listed, f"{path}: ")


def _convert(listed: LinkList, at: str) -> ImportedTopology:
    links = [link for link in listed.links if listed.nvswitches.isdisjoint(link.ends)]
    planes = find_planes((link.ends for link in links), listed.switches)
    gpus = dict(sorted(planes[0].gpus.items()))
    fabric: dict[str, Any] = {"gpus": max(gpus.values()) + 1, "planes": len(planes), "switch_latency": "0ns"}
    faults = []
    for tier, named in sorted(_by_tier(links, planes).items()):
        first = named[0][1]
        for _, link in named:
            if (link.rate, link.delay) != (first.rate, first.delay):
                one, other = (
                    f"line {each.line} has {format_rate(each.rate)} and {format_time(each.delay)}"
                    for each in (first, link)
                )
                raise ValueError(f"the links of one tier must be alike, but {one}, and {other}")
        fabric |= zip(_KEYS[tier], (format_rate(first.rate), format_time(first.delay)), strict=True)
        alike = all(link.loss == first.loss for _, link in named)
        losses = [(_EVERY_LINK[tier], first.loss)] if alike else [(str(name), link.loss) for name, link in named]
        faults += [{"target": target, "kind": "loss", "probability": loss} for target, loss in losses if loss]
    if len(faults) > _MOST_LOSSY_LINKS:
        raise ValueError(f"more than {_MOST_LOSSY_LINKS:,} of its links have error rates of their own")
    notes = list(listed.notes)
    if unlinked := listed.nodes - len({end for link in links for end in link.ends} | listed.nvswitches):
        notes.append(f"{unlinked:,} of its nodes have no link to the network, and are ignored")
    if any(gpu != place for place, gpu in enumerate(gpus.values())):
        notes.append("GPUs are numbered switch by switch, so not as its hosts are; a job's ranks follow its hosts")
    if empty := fabric["gpus"] - len(gpus):
        notes.append(
            f"its switches are partly filled, so {empty:,} of the fabric's {fabric['gpus']:,} GPU numbers are empty "
            f"ports; jobs run on its {len(gpus):,} hosts"
        )
    return ImportedTopology(fabric | planes[0].shape, [at + note for note in notes], faults, gpus, _scale_up(listed))


def _by_tier(links: list[ListedLink], planes: list[Plane]) -> dict[int, list[tuple[Link, ListedLink]]]:
    """Each with our name for it."""
    tiers: dict[int, list[tuple[Link, ListedLink]]] = defaultdict(list)
    for link in links:
        number = next(n for n, plane in enumerate(planes) if all(end in plane.elements for end in link.ends))
        ends = [planes[number].elements[end] for end in link.ends]
        tiers[max(end.tier for end in ends)].append((Link(number, *ends), link))
    return tiers


def _scale_up(listed: LinkList) -> dict[str, Any]:
    rates: Counter[int] = Counter()
    servers: dict[int, int] = {}
    for link in (link for link in listed.links if not listed.nvswitches.isdisjoint(link.ends)):
        gpu, switch = sorted(link.ends, key=listed.nvswitches.__contains__)
        server = gpu // (listed.server or 1)
        if gpu in listed.nvswitches or gpu in listed.switches or servers.setdefault(switch, server) != server:
            raise ValueError(f"on line {link.line}, NVSwitch {switch} is joined to more than the GPUs of one server")
        rates[gpu] += link.rate
    if len(set(rates.values())) > 1:
        raise ValueError("its GPUs do not all have the same NVLink rate")
    return {"scale_up": listed.server or 1, "scale_up_rate": format_rate(max(rates.values()))} if rates else {}
