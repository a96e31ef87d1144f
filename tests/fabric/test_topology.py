"""The arithmetic, held to a graph that is wired link by link, in one to five tiers."""

from collections import Counter, defaultdict
from itertools import pairwise, product

import pytest

from softmrc.fabric.topology import GPU, Element, Topology

# The last group of each tier is partly filled, but in the second shape.
SHAPES = [
    (5, []),
    (8, [(2, 2)]),
    (7, [(3, 2)]),
    (13, [(2, 3), (3, 2)]),
    (19, [(2, 2), (2, 3), (2, 2)]),
    (17, [(2, 1), (2, 2), (1, 2), (2, 2)]),
]


def build(gpus, ports):
    return Topology(gpus, 2, ports, (10**11,) * (len(ports) + 1))


def wired(gpus, ports):
    """Each element's neighbours above and below. Groups are gathered under new switches until one is left."""
    above, below = defaultdict(list), defaultdict(list)
    groups, uplinks = [[Element(GPU, gpu)] for gpu in range(gpus)], 1
    for tier, (down, up) in enumerate([*ports, (gpus, 0)]):
        width, uppers = len(groups[0]), []
        for first in range(0, len(groups), down):
            uppers.append([Element(tier, len(uppers) * width * uplinks + n) for n in range(width * uplinks)])
            for group, (place, upper) in product(groups[first : first + down], enumerate(uppers[-1])):
                above[group[place % width]].append(upper)
                below[upper].append(group[place % width])
        groups, uplinks = uppers, up
    return above, below


@pytest.mark.parametrize(("gpus", "ports"), SHAPES)
def test_every_port_leads_where_the_wire_does(gpus, ports):
    topology, (above, below) = build(gpus, ports), wired(gpus, ports)
    for switch, lowers in below.items():
        assert topology.neighbours(switch) == lowers + above[switch]
        assert [topology.downlink_to(lower) for lower in lowers] == list(range(len(lowers)))
    assert all([Element(0, *topology.above(nic))] == above[nic] for nic in above if nic.tier == GPU)
    switches = Counter(switch.tier for switch in below)
    assert [topology.count(tier) for tier in range(6)] == [switches[tier] for tier in range(6)]
    assert topology.total_switches == 2 * len(below)
    assert topology.total_links == 2 * sum(map(len, below.values()))


@pytest.mark.parametrize(("gpus", "ports"), SHAPES)
def test_the_routes_are_all_the_shortest_paths_once_each(gpus, ports):
    topology, (above, below) = build(gpus, ports), wired(gpus, ports)
    for destination in range(gpus - 1):
        source, end = gpus - 1, Element(GPU, destination)
        paths = [[Element(GPU, source)]]
        while not (shortest := [path for path in paths if path[-1] == end]):
            paths = [[*path, far] for path in paths for far in onward(path, above, below)]
        walks = [topology.walk(source, destination, route) for route in range(topology.routes(source, destination))]
        assert sorted(walks) == sorted(shortest)
        assert len(walks[0]) == 2 * topology.top_tier(source, destination) + 3


def onward(path, above, below):
    is_climbing = all(near.tier < far.tier for near, far in pairwise(path))
    return [far for far in above[path[-1]] * is_climbing + below[path[-1]] if far not in path]


def test_four_tiers_of_64_ports_reach_131072_gpus():
    topology = Topology(131_072, 1, [(32, 32)] * 3, (8 * 10**11,) * 4)
    assert [topology.count(tier) for tier in range(4)] == [4096, 4096, 4096, 32_768]
    assert (topology.downs, topology.routes(0, 131_071), topology.oversubscription) == ((32, 32, 32, 4), 32**3, 1)


@pytest.mark.parametrize(("gpus", "downs", "ratio"), [(3, (3,), 1), (9, (4, 3), 4 / 3), (13, (4, 3, 2), 4 / 3)])
def test_tiers_that_no_packet_reaches_are_left_out(gpus, downs, ratio):
    used = build(gpus, [(4, 3), (3, 2)]).without_idle_tiers()
    assert (used.downs, len(used.rates), float(used.oversubscription)) == (downs, len(downs), ratio)
