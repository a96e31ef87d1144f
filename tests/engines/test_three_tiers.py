"""Fabrics of three tiers, and the presets."""

import pytest

from softmrc import InputError, Scenario
from softmrc.engines.packet import partition
from softmrc.engines.packet.model import model_of
from softmrc.engines.run import run_in_full
from softmrc.fabric.fault_set import MatchingLinks
from softmrc.fabric.readers.htsim import read_topology
from softmrc.fabric.targets import Target

from support.runs import fault, flow, permutation, run, scenario

# Three pods of three T0s, the last one partly filled
FABRIC = {"tiers": 3, "planes": 2, "t0_down": 4, "t0_up": 2, "t1_down": 3, "t1_up": 3}
SMALL = {"gpus": 34, "fabric": FABRIC}
TRANSPORTS = [{}, {"routing": "ecmp"}, {"kind": "roce", "qps": 8}, {"kind": "roce", "routing": "adaptive"}]
TOPO = """Nodes 32
Tiers 3
Podsize 8
Tier 0
Downlink_speed_Gbps 100
Radix_Down 4
Radix_Up 4
Downlink_Latency_ns 1000
Tier 1
Downlink_speed_Gbps 100
Radix_Down 4
Radix_Up 4
Downlink_Latency_ns 1000
Bundle 2
Tier 2
Downlink_speed_Gbps 400
Radix_Down 4
Downlink_Latency_ns 2000
"""


@pytest.mark.parametrize(("transport", "there", "back"), [({}, 4258, 146), ({"kind": "roce"}, 4194, 86)])
@pytest.mark.parametrize(("dst", "tier"), [(1, 0), (5, 1), (33, 2)])
def test_one_packet_takes_exactly_its_paths_round_trip(transport, there, back, dst, tier):
    fabric = FABRIC | {"core_rate": "400G", "core_latency": "3us", "t2_latency": "1us"}
    links = [500, 500, 3000][: tier + 1]
    switches = [250, 250 + 250 + 250, 4 * 250 + 1000][tier]
    nanoseconds = 2 * (2 * sum(links) + switches) + 2 * (there + back) * sum([0.08, 0.08, 0.02][: tier + 1])
    result = run([flow(4096, dst=dst)], gpus=34, fabric=fabric, **transport)
    assert result.time_us == pytest.approx(nanoseconds / 1000, abs=1e-6)


@pytest.mark.parametrize(("dst", "paths"), [(1, 2), (5, 4), (33, 12)])
@pytest.mark.parametrize("routing", ["srv6", "ecmp"])
def test_a_flow_uses_every_path(dst, paths, routing):
    assert run([flow("4MiB", dst=dst)], routing=routing, **SMALL).jobs[0].paths_used.max == paths


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("target", ["plane0/t2-4", "plane1/t1-3:t2-5", "plane0/t0-4:t1-2", "plane1/t1-4"])
def test_traffic_meets_a_fault_in_any_tier_and_gets_round_it(transport, target):
    result = run([permutation("1MiB", shift=13)], [fault(target, "down", at="9us")], **SMALL, **transport)
    assert (result.finished, result.warnings, result.jobs[0].bytes) == (True, [], 34 * 2**20)
    assert result.faults[0].lost_packets > 0


@pytest.mark.parametrize("transport", TRANSPORTS[:3])
@pytest.mark.parametrize("latencies", [{}, {"core_latency": "40ns", "t2_latency": "0ns"}, {"uplink_latency": "5us"}])
def test_long_rounds_give_the_same_flows_as_rounds_of_one_lookahead(monkeypatch, transport, latencies):
    faults = [fault("plane0/t2-1", "down", at="9us"), fault("plane1", "loss", probability=0.002)]
    given = scenario([permutation("512KiB")], faults, gpus=34, fabric=FABRIC | latencies, **transport)
    long = run_in_full(given).flows
    monkeypatch.setattr(partition, "_quickest_signal", lambda _, lookahead: lookahead)
    assert long == run_in_full(given).flows


def test_every_port_has_a_number_of_its_own_that_names_its_link():
    given = scenario([flow(1, dst=1)], **SMALL)
    topology = given.fabric.topology()
    links = MatchingLinks(Target.parse("plane*"), topology)
    assert len(links) == len(set(links)) == 2 * (34 + 9 * 2 + 6 * 3)
    mrc = model_of(given).layout(topology, None)
    roce = model_of(scenario([flow(1, dst=1)], kind="roce", **SMALL)).layout(topology, None)
    for plane, lower, upper in links:
        both = [(plane, lower, upper), (plane, upper, lower)]
        assert list(map(mrc.link, mrc.ports_of(plane, lower, upper.number))) == both
        assert [roce.link(roce.port_number(plane, near, roce.port_to(near, far))) for _, near, far in both] == both


@pytest.mark.parametrize(
    ("fabric", "target", "cause"),
    [
        (FABRIC, "plane0/t0-4:t1-0", "t0-4 has links to the T1s from 2 to 3"),
        (FABRIC, "plane0/t1-3:t2-2", "t1-3 has links to the T2s from 1 to 5, in steps of 2"),
        (FABRIC, "plane0/t2-6", "T2s of a plane are numbered from 0 to 5"),
        ({}, "plane0/t2-0", "only the tiers t0 and t1"),
        ({"t1_up": 2}, "plane0", "fabric.t1_up: is for three tiers"),
        ({"preset": "cluster-e"}, "plane0", "fabric.preset: 'cluster-e' is unknown"),
    ],
)
def test_what_the_fabric_does_not_have_is_refused(fabric, target, cause):
    with pytest.raises(InputError, match=cause):
        scenario([flow(1, dst=1)], [fault(target, "down")], gpus=34, fabric=fabric)


def test_a_three_tier_topo_file_becomes_logical_switches(tmp_path):
    (tmp_path / "my.topo").write_text(TOPO)
    topology = Scenario.from_dict({"fabric": read_topology(tmp_path / "my.topo")[0]}).fabric.topology()
    assert [topology.count(tier) for tier in range(3)] == [8, 16, 8]
    assert (topology.rates[1:], topology.latencies[1:]) == ((10**11, 4 * 10**11), (10**6, 2 * 10**6))


def test_a_presets_keys_can_be_overridden():
    fabric = Scenario.from_dict({"fabric": {"preset": "cluster-a", "gpus": 512}}).fabric
    assert (fabric.gpus, fabric.planes, fabric.link_rate) == (512, 4, 2 * 10**11)
