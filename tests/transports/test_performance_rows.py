"""What MRC must achieve on the default fabric. docs/validation.md has the same cases at full size."""

from functools import cache

import pytest

from softmrc.engines.run import run_in_full

from support.runs import fault, flow, permutation, run, scenario

pytestmark = pytest.mark.parametrize("seed", range(1, 6))
GPUS = 128


def goodput(result, job=0):
    assert result.finished
    return result.jobs[job].goodput_gbps.min


@cache
def lone(size, seed):
    return run([flow(size)], seed=seed)


@cache
def healthy(seed):
    return run([permutation("16MiB")], gpus=GPUS, seed=seed)


def black_holed(target, seed):
    return run([permutation("16MiB")], [fault(target, "blackhole", at="50us")], gpus=GPUS, seed=seed)


def test_one_flow_gets_what_the_headers_leave(seed):
    result = lone("256MiB", seed)
    assert 755 <= goodput(result) <= 800 * 4096 / 4258
    assert result.jobs[0].paths_used.min >= 200


@pytest.mark.parametrize("port", ["gpu0/port3", "gpu40/port3"])
def test_a_port_down_at_either_end_costs_its_share(seed, port):
    result = run([flow("256MiB")], [fault(port, "down")], seed=seed)
    assert 0.84 <= goodput(result) / goodput(lone("256MiB", seed)) <= 0.885
    assert result.warnings == []


@pytest.mark.parametrize(("probability", "kept"), [(0.001, 0.97), (0.01, 0.95)])
def test_random_loss_costs_little_more_than_the_lost_packets(seed, probability, kept):
    result = run([flow("256MiB")], [fault("gpu40/port*", "loss", probability=probability)], seed=seed)
    assert result.packets.dropped == pytest.approx(65536 * probability, rel=0.5)
    assert goodput(result) >= kept * goodput(lone("256MiB", seed))
    assert result.faults[0].bypass_us is None


def test_a_slow_plane_gets_a_smaller_share(seed):
    result = run([flow("256MiB")], [fault("gpu40/port3", "slow", factor=0.1)], seed=seed)
    assert goodput(result) >= 0.97 * 7.1 / 8 * goodput(lone("256MiB", seed))


def test_a_permutation_is_nearly_as_fast_as_a_lone_flow(seed):
    result = healthy(seed)
    assert result.jobs[0].fct_us.max <= 1.15 * lone("16MiB", seed).time_us
    assert result.packets.duplicates < 0.005 * result.packets.data


@pytest.mark.parametrize("target", ["plane0/t0-2:t1-3", "plane0/t1-3"])
def test_a_silent_link_or_switch_is_bypassed_in_microseconds(seed, target):
    result = black_holed(target, seed)
    assert result.finished
    assert result.faults[0].connections_hit > 20
    assert result.faults[0].bypass_us.p99 <= 50
    assert result.time_us <= 1.5 * healthy(seed).time_us


def test_a_silent_plane_is_bypassed(seed):
    result = black_holed("plane0", seed)
    assert result.finished
    assert result.faults[0].connections_hit == GPUS
    assert result.faults[0].bypass_us.p99 <= 100


@pytest.mark.parametrize("paths", ["resilient", "published"])
@pytest.mark.parametrize(("target", "kind"), [("plane2", "blackhole"), ("gpu40/port2", "down"), ("gpu0/port2", "down")])
def test_a_healed_plane_carries_its_share_again(seed, paths, target, kind):
    faults = [fault(target, kind, at="100us", duration="300us")]
    timeline = run_in_full(scenario([flow("96MiB")], faults, seed=seed, paths=paths)).timeline
    rates, per_us = timeline.gbps(2), 1_000_000 / timeline.bin_width
    assert not any(rates[int(110 * per_us) : int(399 * per_us)])
    afterwards = rates[int(800 * per_us) : int(1000 * per_us)]
    assert sum(afterwards) / len(afterwards) > 90


@pytest.mark.parametrize(("duration", "paths"), [(None, 255), ("100us", 256)])
def test_a_healed_switch_carries_data_again(seed, duration, paths):
    result = run([flow("64MiB")], [fault("plane0/t1-3", "blackhole", duration=duration)], seed=seed)
    assert result.jobs[0].paths_used.max == paths


def test_an_incast_fills_the_receiver_and_spares_its_neighbour(seed):
    incast = {"pattern": "incast", "size": "4MiB", "gpus": "32-46", "to": 0}
    bystander = flow("32MiB", src=50, dst=1) | {"name": "bystander"}
    result = run([incast, bystander], seed=seed)
    wire_time_us = 15 * 1024 * 4258 * 8 / 800e3
    assert wire_time_us / result.jobs[0].time_us >= 0.9
    assert result.packets.trimmed > 0
    assert result.packets.dropped == 0
    assert goodput(result, 1) >= 0.95 * goodput(run([bystander], seed=seed))


def test_a_dead_nic_fails_its_two_flows_and_no_other(seed):
    result = run([permutation("2MiB")], [fault("gpu5/port*", "blackhole", at="10us")], seed=seed)
    assert not result.finished
    assert sorted(left.src == 5 for left in result.unfinished) == [False, True]
    assert all(5 in (left.src, left.dst) and 0 < left.delivered < left.size for left in result.unfinished)
    assert result.jobs[0].flows.model_dump() == {"total": 64, "completed": 62, "failed": 2}
    assert 10_000 < result.time_us < 10_100
