"""The fabric, its faults and its accounting."""

import random

import pytest

from softmrc.engines.packet import partition
from softmrc.engines.run import run_in_full
from softmrc.plugins import POLICIES

from support.runs import fault, flow, permutation, run, scenario

SMALL = {"gpus": 16, "fabric": {"t0_down": 4}}
INCAST = {"pattern": "incast", "size": "1MiB", "to": 0}


@pytest.mark.parametrize(
    ("routing", "dst", "links", "headers"), [("srv6", 40, 4, 162), ("ecmp", 40, 4, 122), ("srv6", 1, 2, 162)]
)
def test_one_packet_takes_exactly_the_round_trip(routing, dst, links, headers):
    ack = headers - 16
    nanoseconds = 2 * (500 * links + 250 * (links - 1)) + links * (4096 + headers + ack) * 0.08
    assert run([flow(4096, dst=dst)], routing=routing).time_us == pytest.approx(nanoseconds / 1000, abs=1e-6)


def test_the_uplinks_have_their_own_rate_and_latency():
    fabric = {"uplink_rate": "400G", "uplink_latency": "2us", "t1_latency": "0ns"}
    nanoseconds = 2 * (2 * 500 + 2 * 2000 + 2 * 250) + 2 * (4258 + 146) * (0.08 + 0.02)
    assert run([flow(4096)], fabric=fabric).time_us == pytest.approx(nanoseconds / 1000, abs=1e-6)


def test_the_defaults_follow_from_the_round_trip():
    filled = run_in_full(scenario([flow(1)])).scenario
    assert [size / 4258 for size in (filled.fabric.queue, filled.fabric.ecn_min, filled.fabric.ecn_max)] == [21, 5, 17]
    assert (filled.transport.timeout, filled.transport.give_up) == (6, 10**10)


@pytest.mark.parametrize("planes", [1, 3, 5, 32])
def test_any_number_of_planes_share_a_flow_evenly(planes):
    timeline = run_in_full(scenario([flow("8MiB")], fabric={"planes": planes})).timeline
    assert [sum(row) for row in timeline.delivered] == pytest.approx([2**23 / planes] * planes, rel=0.02)


@pytest.mark.parametrize(
    ("routing", "least", "most"), [("srv6", 256, 256), ("structured", 256, 256), ("ecmp", 140, 190)]
)
def test_only_hashed_evs_collide(routing, least, most):
    assert least <= run([flow("8MiB")], routing=routing).jobs[0].paths_used.max <= most


def test_neighbours_on_a_t0_have_one_path_per_plane():
    assert run([flow("1MiB", dst=1)]).jobs[0].paths_used.max == 8


@pytest.mark.parametrize("size", [0, 1, 4095, 4097, 2**31 + 5])
def test_sizes_are_delivered_exactly(size):
    result = run([flow(size)])
    assert (result.finished, result.jobs[0].bytes) == (True, size)


def test_flows_between_one_pair_share_a_qp_and_so_end_in_order():
    flows = [{"src": 0, "dst": 40, "size": size} for size in ("4MiB", 1)]
    first, second = run_in_full(scenario([{"pattern": "flows", "flows": flows}])).flows
    assert second.ended_at >= first.ended_at
    apart = run([{"pattern": "flows", "flows": [one]} for one in flows])
    assert apart.jobs[1].time_us < apart.jobs[0].time_us / 4


def test_a_late_start_changes_nothing_but_the_clock():
    late = run([flow("1MiB", start="2s")])
    assert late.time_us == pytest.approx(2e6 + late.jobs[0].time_us)
    assert late.jobs[0].time_us == run([flow("1MiB")]).time_us


def test_a_permutation_sends_to_and_from_each_gpu_once():
    flows = run_in_full(scenario([permutation(1, gpus="3-9,20")])).flows
    assert [flow.source for flow in flows] == sorted(flow.destination for flow in flows) == [*range(3, 10), 20]
    assert all(flow.source != flow.destination for flow in flows)
    shifted = run_in_full(scenario([permutation(1, gpus="3-5", shift=-1)])).flows
    assert [record.destination for record in shifted] == [5, 3, 4]


def test_a_full_queue_trims_or_else_drops_and_never_outgrows_its_size():
    trimming = run_in_full(scenario([INCAST], **SMALL))
    assert trimming.result.packets.dropped == 0 < trimming.result.packets.trimmed
    assert max(map(max, trimming.timeline.deepest_queue)) == pytest.approx(trimming.scenario.fabric.queue, abs=4258)
    dropping = run([INCAST], gpus=16, fabric={"t0_down": 4, "trimming": False})
    assert dropping.finished
    assert dropping.packets.trimmed == 0 < dropping.packets.dropped


def test_the_last_hop_marks_only_when_asked():
    marks = [run([INCAST], gpus=8, fabric={"last_hop_ecn": on}).packets.ecn_marked for on in (False, True)]
    assert marks[0] == 0 < marks[1]


def test_trimmed_headers_cannot_starve_a_huge_incast():
    result = run([INCAST | {"size": "8KiB"}], gpus=1200, fabric={"planes": 1})
    assert result.finished
    assert result.time_us < 4 * 1199 * 2 * 4258 * 8 / 100e3


@pytest.mark.parametrize("paths", POLICIES)
@pytest.mark.parametrize("routing", ["srv6", "ecmp", "structured"])
@pytest.mark.parametrize("congestion", ["nscc", "none"])
def test_every_pairing_survives_every_kind_of_fault_and_accounts_for_each_packet(paths, routing, congestion):
    faults = [
        fault("plane0/t1-1", "down", at="3us"),
        fault("plane1/t0-0:t1-2", "blackhole", at="5us"),
        fault("plane2", "loss", probability=0.01),
        fault("gpu3/port3", "slow", factor=0.2),
        fault("gpu4/port4", "flap", period="9us", down_for="3us"),
        fault("plane5/t0-1", "reboot", at="4us", down_for="5us", duration="15us"),
    ]
    result = run([permutation("2MiB")], faults, paths=paths, routing=routing, congestion=congestion, **SMALL)
    assert (result.finished, result.jobs[0].bytes, result.warnings) == (True, 16 * 2**21, [])
    packets = result.packets
    assert packets.data == 16 * 512
    assert sum(each.lost_packets for each in result.faults) <= packets.dropped <= packets.retransmitted
    # A few duplicates may still be on their way when the last flow ends.
    assert packets.retransmitted == pytest.approx(packets.dropped + packets.trimmed + packets.duplicates, abs=16)


def test_a_switch_sees_a_link_go_down_under_ecmp_but_never_a_black_hole():
    def lost(routing, kind):
        return run([flow("4MiB")], [fault("plane*/t1-3", kind)], routing=routing).faults[0].lost_packets

    assert lost("ecmp", "down") == 0
    assert min(lost("ecmp", "blackhole"), lost("srv6", "down"), lost("structured", "down")) > 0


def test_a_nic_sees_its_link_return_before_a_rebooted_t0_forwards():
    def lost(down_for):
        reboot = fault("plane0/t0-0", "reboot", down_for=down_for, duration="20us")
        return run([flow("8MiB")], [reboot]).faults[0].lost_packets

    assert lost("20us") == 0 < lost("10us")


def test_a_flapping_port_carries_data_for_the_time_that_it_is_up():
    flap = fault("gpu0/port0", "flap", period="100us", down_for="40us")
    delivered = run_in_full(scenario([flow("128MiB")], [flap])).timeline.delivered
    assert sum(delivered[0]) / sum(delivered[1]) == pytest.approx(0.6, abs=0.03)


def test_a_lossy_switch_drops_with_its_probability_and_not_twice_that():
    result = run([flow("64MiB")], [fault("plane*/t1-*", "loss", probability=0.02)])
    assert result.packets.dropped / (result.packets.data + result.packets.retransmitted) == pytest.approx(0.02, rel=0.2)


def test_bypass_time_runs_from_the_loss_to_the_resend():
    result = run([flow(4096)], [fault("gpu0/port*", "blackhole", duration="1us")])
    (damage,) = result.faults
    assert (damage.lost_packets, damage.connections_hit) == (1, 1)
    assert damage.bypass_us.max == pytest.approx(result.time_us - run([flow(4096)]).time_us)


def test_a_fault_that_nothing_meets_gets_a_warning():
    faults = [fault("gpu7/port0", "down"), fault("plane0", "blackhole", at="1ms"), fault("plane1", "slow", factor=0.5)]
    first, second = run([flow("1MiB")], faults).warnings
    assert "faults.0: no packet met the 'down' on gpu7/port0" in first
    assert "the run was over by" in second


def test_one_ev_finds_a_spare_when_its_path_dies():
    for t1 in range(4):
        faults = [fault(f"plane*/t1-{t1}", "blackhole")]
        assert run([flow("1MiB", dst=9)], faults, evs=1, **SMALL).finished


def test_the_seed_decides_the_digest():
    digests = [run([permutation("1MiB")], seed=seed, **SMALL).digest for seed in (1, 1, 2)]
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    "latencies", [{}, {"link_latency": "70ns", "uplink_latency": "3us"}, {"link_latency": "2us", "t1_latency": "0ns"}]
)
def test_long_rounds_give_the_same_flows_as_rounds_of_one_lookahead(monkeypatch, latencies):
    jobs = [permutation("512KiB"), INCAST | {"size": "256KiB"}]
    faults = [fault("plane0/t1-1", "blackhole", at="9us"), fault("plane1", "loss", probability=0.01)]
    fabric = {"planes": 2, "t0_down": 4, "t0_up": 2, **latencies}
    given = scenario(jobs, faults, gpus=18, fabric=fabric, routing="ecmp")
    long = run_in_full(given)
    monkeypatch.setattr(partition, "_quickest_signal", lambda _, lookahead: lookahead)
    short = run_in_full(given)
    assert min(long.result.packets.trimmed, long.result.packets.dropped, long.result.packets.ecn_marked) > 0
    assert (long.flows, long.timeline.delivered) == (short.flows, short.timeline.delivered)
    assert long.result.faults == short.result.faults


@pytest.mark.parametrize("count", [2, 7, 9, 40, 200])
def test_an_inbox_of_any_size_is_served_in_order_of_arrival(count):
    starts = random.Random(count).sample(range(400), count)
    flows = [{"src": gpu, "dst": 0, "size": 1, "start": f"{start}ns"} for gpu, start in enumerate(starts, start=1)]
    fabric = {"planes": 1, "t0_down": 512, "t0_up": 1}
    records = run_in_full(scenario([{"pattern": "flows", "flows": flows}], gpus=512, fabric=fabric)).flows
    assert sorted(records, key=lambda one: one.ended_at) == sorted(records, key=lambda one: one.started_at)


def test_probes_do_not_use_up_datas_half_of_a_link():
    result = run([INCAST | {"size": "256KiB"}], gpus=32, fabric={"planes": 1, "t0_down": 4}, congestion="none")
    assert result.time_us < 2.5 * 31 * 64 * 4258 * 8 / 100e3


@pytest.mark.parametrize("paths", POLICIES)
@pytest.mark.parametrize("planes", [2, 8])
def test_no_policy_keeps_resending_on_a_dead_plane(paths, planes):
    faults = [fault("plane0", "blackhole", at="5us")]
    result = run([permutation("1MiB")], faults, gpus=16, fabric={"t0_down": 4, "planes": planes}, paths=paths)
    assert result.finished
    assert result.faults[0].lost_packets < 1.2 * 16 * 256 / planes


def test_a_short_message_does_not_slow_the_long_one_behind_it():
    def second_flow(first_size):
        flows = [{"src": 0, "dst": 40, "size": first_size}, {"src": 0, "dst": 40, "size": "4MiB", "start": "100us"}]
        return run([{"pattern": "flows", "flows": flows}], fabric={"link_rate": "10G"}).jobs[0].fct_us.max

    assert second_flow(8) == pytest.approx(second_flow(4096), rel=0.01)


def test_deep_queues_are_not_taken_for_loss():
    fabric = {"t0_down": 8, "trimming": False}
    packets = run([permutation("4MiB")], gpus=32, fabric=fabric, routing="ecmp", evs=16).packets
    assert packets.duplicates < 0.005 * packets.data


def test_a_qp_with_one_ev_opens_on_a_port_that_is_up_and_says_when_none_is():
    assert run([permutation("64KiB")], [fault("plane1", "down")], evs=1).finished
    (left,) = run([flow(1)], [fault("gpu0/port*", "down")]).unfinished
    assert left.reason == "every local port that the QP has an EV for is down"


def test_a_slow_spell_ends_on_time_even_in_mid_packet():
    def time(*faults):
        return run([flow("1MiB")], faults, fabric={"planes": 1}).time_us

    assert time(fault("gpu0/port0", "slow", factor=0.0001, at="5us", duration="1us")) == pytest.approx(
        time() + 1, abs=0.01
    )


def test_an_idle_nic_does_not_count_as_meeting_its_ports_fault():
    jobs = [flow(4096), flow("4MiB", src=1, dst=41)]
    assert len(run(jobs, [fault("gpu40/port0", "down", at="20us")]).warnings) == 1
