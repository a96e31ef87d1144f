"""Finds our Clos fabric in a list of links. Each function raises ValueError, saying what does not fit."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from softmrc.fabric.topology import GPU, Element

_Neighbours = dict[int, set[int]]


@dataclass(frozen=True)
class Plane:
    """`shape` has keys of [fabric], and `elements` our name for each node. A T0 or a pod that is short has gaps."""

    shape: dict[str, int]
    elements: dict[int, Element]

    @property
    def gpus(self) -> dict[int, int]:
        return {node: element.number for node, element in self.elements.items() if element.tier == GPU}


def find_planes(links: Iterable[tuple[int, int]], switches: Collection[int]) -> list[Plane]:
    """Each set of switches that are joined to each other is a plane."""
    neighbours: _Neighbours = defaultdict(set)
    for one, other in links:
        if one not in switches and other not in switches:
            raise ValueError(f"hosts {one} and {other} are joined directly, with no switch between them")
        if other in neighbours[one]:
            raise ValueError(
                f"nodes {one} and {other} are joined by more than one link; list each link once, or all once each way"
            )
        neighbours[one].add(other)
        neighbours[other].add(one)
    hosts = sorted(node for node in neighbours if node not in switches)
    if not hosts:
        raise ValueError("no host has a link to the network")
    planes: list[Plane] = []
    for first in sorted(neighbours[hosts[0]]):
        planes.append(_plane(hosts, _joined_to(first, neighbours, switches), neighbours))
        if (planes[-1].shape, planes[-1].gpus) != (planes[0].shape, planes[0].gpus):
            raise ValueError(f"its planes are not alike: that of switch {first} differs from the first")
    if strays := set(neighbours).difference(*(plane.elements for plane in planes)):
        raise ValueError(f"switch {min(strays)} is in a network of its own, which host {hosts[0]} has no link to")
    return planes


def _joined_to(first: int, neighbours: _Neighbours, switches: Collection[int]) -> set[int]:
    found, frontier = {first}, {first}
    while frontier := {other for each in frontier for other in neighbours[each] if other in switches} - found:
        found |= frontier
    return found


def _plane(hosts: list[int], switches: set[int], neighbours: _Neighbours) -> Plane:
    racks: dict[int, list[int]] = defaultdict(list)
    for host in hosts:
        own = sorted(neighbours[host] & switches)
        if not own:
            raise ValueError(f"no path of switches leads from host {host} to switch {min(switches)}")
        if len(own) > 1:
            raise ValueError(
                f"host {host} has links to switches {own[0]} and {own[1]}, which are in one network; "
                "a host has one link to each of several separate planes"
            )
        racks[own[0]].append(host)
    tiers = _tiers(set(racks), switches, neighbours)
    pods = _groups(list(racks), tiers[1], neighbours)
    t0_down, t1_down, t0_up = max(map(len, racks.values())), max(map(len, pods.values())), len(next(iter(pods)))
    shape = {"tiers": 2, "t0_down": t0_down, "t0_up": max(t0_up, 1)}
    elements: dict[int, Element] = {}
    columns = {t1: column for column, t1 in enumerate(next(iter(pods)))}
    if tiers[2]:
        cores = _groups(sorted(tiers[1]), tiers[2], neighbours)
        columns = {t1: column for column, t1s in enumerate(cores.values()) for t1 in t1s}
        shape |= {"tiers": 3, "t1_down": t1_down, "t1_up": len(next(iter(cores)))}
        for column, t2s in enumerate(cores):
            elements |= {t2: Element(2, column + row * t0_up) for row, t2 in enumerate(t2s)}
    for pod, (t1s, t0s) in enumerate(pods.items()):
        if sorted(columns[t1] for t1 in t1s) != list(range(t0_up)):
            raise ValueError(
                f"the aggregation switches of the pod of switch {t1s[0]} do not each lead to their own core switches, "
                "the same in every pod, as in a fat tree"
            )
        elements |= {t1: Element(1, pod * t0_up + columns[t1]) for t1 in t1s}
        for number, t0 in enumerate(t0s, start=pod * t1_down):
            elements[t0] = Element(0, number)
            elements |= {host: Element(GPU, gpu) for gpu, host in enumerate(racks[t0], start=number * t0_down)}
    return Plane(shape, elements)


def _tiers(leaves: set[int], switches: set[int], neighbours: _Neighbours) -> list[set[int]]:
    tiers, left = [leaves], switches - leaves
    for _ in range(3):
        for switch in sorted(tiers[-1]):
            if beside := neighbours[switch] & tiers[-1]:
                raise ValueError(f"switches {switch} and {min(beside)} are in one tier, and are joined to each other")
        tiers.append({other for switch in tiers[-1] for other in neighbours[switch]} & left)
        left -= tiers[-1]
    if tiers[3]:
        raise ValueError(f"it has more than three tiers: switch {min(tiers[3])} is in a fourth")
    return tiers


def _groups(lower: Sequence[int], upper: set[int], neighbours: _Neighbours) -> dict[tuple[int, ...], list[int]]:
    """The lower switches, by the upper ones that they lead to. Two lead to just the same ones, or share none."""
    groups: dict[tuple[int, ...], list[int]] = {}
    owners: dict[int, int] = {}
    for switch in lower:
        above = tuple(sorted(neighbours[switch] & upper))
        if groups and len(above) != (usual := len(next(iter(groups)))):
            raise ValueError(f"switch {switch} has {len(above)} uplinks, where switch {lower[0]} has {usual}")
        if above not in groups:
            if shared := [each for each in above if each in owners]:
                raise ValueError(
                    f"switches {owners[shared[0]]} and {switch} share some of the switches above, and not all"
                )
            owners |= dict.fromkeys(above, switch)
        groups.setdefault(above, []).append(switch)
    return groups
