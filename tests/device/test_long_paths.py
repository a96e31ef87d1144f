"""Round trips that set-up did not see, many QPs at once, and faults that stop all data."""

import pytest

from softmrc import verbs

from support.devices import Stepped, join, pattern

PACKETS = 256  # in the far end's memory
FIRST_WINDOW = 64


def resent(end):
    return sum(end.totals("bytes_sent")) / 4096 - PACKETS


def timed_write(link, stride):
    data, start = pattern(len(link.far.memory)), link.clock.nanoseconds
    link.near.qp.post_write(data, link.near.remote)
    link.until(bool, stride)[0].check()
    assert link.far.memory == data
    return (link.clock.nanoseconds - start) / 1e6


@pytest.mark.parametrize("policy", ["resilient", "published"])
@pytest.mark.parametrize("round_trip", [30, 40, 100, 1000])
def test_the_timer_and_the_window_follow_a_long_path(devices, round_trip, policy):
    attributes = verbs.QpAttributes(ev_profile=verbs.EvProfile(policy=policy))
    link = Stepped(devices, faults=f"kind=delay,delay={round_trip // 2}ms", attributes=attributes)
    took = timed_write(link, stride=round_trip * 10_000)
    assert resent(link.near) < PACKETS / 10
    assert took < (PACKETS / FIRST_WINDOW + 2) * round_trip


def test_a_path_that_grows_and_shrinks_again_is_followed_both_ways(devices):
    link = Stepped(devices)
    short = timed_write(link, 100_000)
    link.near.device.inject("kind=delay,delay=50ms")
    timed_write(link, 1_000_000)
    assert timed_write(link, 1_000_000) < 4 * 100
    link.near.device.heal()
    assert timed_write(link, 100_000) <= short
    link.near.device.inject("kind=blackhole,duration=10ms")
    assert timed_write(link, 100_000) < 100, "the timer is short again"


def post_on_many(link, qps, size):
    for _ in range(qps):
        near, _ = join(link.near, link.far)
        near.qp.post_write(bytes(size), near.remote)


def test_many_qps_have_one_window_and_their_backlog_is_no_loss(devices):
    link = Stepped(devices, attributes=verbs.QpAttributes(give_up=0.05))
    post_on_many(link, 200, 65536)
    assert sum(link.near.totals("sent")) == FIRST_WINDOW
    assert all(done.status is verbs.Status.SUCCESS for done in link.until(lambda done: len(done) == 200))
    assert sum(link.near.totals("sent")) == 200 * 16
    assert sum(link.far.totals("sent")) < 200 * 4


def test_a_qp_that_waits_its_turn_for_longer_than_give_up_does_not_fail(devices):
    link = Stepped(devices, faults="kind=slow,rate=10M")
    qps = [join(link.near, link.far, verbs.QpAttributes(give_up=0.1))[0].qp for _ in range(40)]
    for qp in qps:
        qp.post_write(bytes(1 << 17), link.near.remote)
    for done in link.until(lambda done: len(done) == len(qps), stride=500_000):
        done.check()
    assert link.clock.nanoseconds > 0.4e9


@pytest.mark.parametrize("lost", ["its peer", "itself"])
def test_a_qp_that_is_lost_with_the_window_in_flight_holds_up_no_other(devices, lost):
    link = Stepped(devices)
    doomed, its_peer = link.near.qp, link.far.qp
    join(link.near, link.far)
    its_peer.close()
    doomed.post_write(bytes(1 << 20), link.near.remote)
    if lost == "itself":
        doomed.close()
    assert timed_write(link, 500_000) < 200


def test_with_the_peer_gone_every_waiting_qp_fails_together(devices):
    link = Stepped(devices, faults="kind=blackhole")
    for _ in range(20):
        join(link.near, link.far, verbs.QpAttributes(give_up=0.2))[0].qp.post_write(bytes(1 << 18), link.near.remote)
    ended = link.until(lambda done: len(done) == 20, stride=2_000_000)
    assert {done.status for done in ended} == {verbs.Status.PEER_SILENT}
    assert link.clock.nanoseconds < 0.3e9


@pytest.mark.parametrize("end", ["near", "far"])
@pytest.mark.parametrize(
    "fault", ["kind=down", "kind=blackhole", "kind=loss,probability=1", "kind=reboot,down_for=1ms"]
)
def test_a_fault_that_stops_the_first_packet_still_ends(devices, end, fault):
    link = Stepped(devices)
    getattr(link, end).device.inject(f"{fault},duration=2ms")
    link.wait(0.01)
    assert 2 < timed_write(link, 200_000) < 100


def test_a_qp_whose_one_ev_is_denied_holds_up_no_qp_on_another(devices):
    link = Stepped(devices)
    one_ev = verbs.QpAttributes(ev_profile=verbs.EvProfile(count=1))
    by_ev = {}
    while len(by_ev) < 2:
        join(link.near, link.far, one_ev)
        by_ev[next(iter(link.near.states()))] = link.near.qp
    denied, stranded = next(iter(by_ev.items()))
    link.near.controller.deny(denied)
    stranded.post_write(bytes(1 << 20), link.near.remote)
    assert timed_write(link, 500_000) < 100
