from collections import Counter

import pytest

from softmrc.plugins import POLICIES
from softmrc.protocol import codes
from softmrc.protocol.completion import Status
from softmrc.protocol.congestion.nscc import Nscc
from softmrc.protocol.feedback import Feedback
from softmrc.protocol.paths.on_host import ResilientOnHost
from softmrc.protocol.paths.path_set import HashedPaths, RoutedPaths, route_of
from softmrc.protocol.paths.published import Published
from softmrc.protocol.paths.reps import Reps
from softmrc.protocol.paths.resilient import Resilient
from softmrc.protocol.paths.sweeping import Bitmap, Mixed, Oblivious
from softmrc.protocol.randomness import RandomStream

from support.engine import PMTU, RTT, TIMEOUT, US, Channel, changed, of_kind, pair, pattern, writes


def policy_of(kind, planes=2, evs=16, routes=32, **options):
    return kind(RoutedPaths(planes, evs, routes, RandomStream(5), RTT), **options)


def about(ev, **fields):
    feedback = Feedback()
    for name, value in {"ev": ev, "sent_at": 0, "rtt": RTT, **fields}.items():
        setattr(feedback, name, value)
    return feedback


def draw(policy, count, plane=0):
    return [policy.choose_ev(plane, 0) for _ in range(count)]


def probes(policy, now):
    return list(iter(lambda: policy.poll_probe(now), codes.NONE))


@pytest.mark.parametrize(("planes", "evs", "routes"), [(8, 256, 32), (8, 256, 1), (3, 100, 60), (8, 3, 6), (32, 64, 9)])
def test_evs_are_even_over_the_planes_and_no_two_share_a_route(planes, evs, routes):
    paths = RoutedPaths(planes, evs, routes, RandomStream(1), RTT)
    counts = [len(paths.evs(plane)) for plane in range(planes)]
    assert sum(counts) == min(evs, planes * routes)
    assert max(counts) - min(counts) <= 1
    named = {(paths.plane_of(ev), route_of(paths.entropy(ev))) for ev in range(paths.size)}
    assert len(named) == paths.size
    assert all(route < routes for _, route in named)


def test_hashed_evs_can_be_told_apart_by_their_echo():
    paths = HashedPaths(8, 256, RandomStream(1), RTT)
    assert [paths.find(paths.entropy(ev)) for ev in range(paths.size)] == list(range(paths.size))


@pytest.mark.parametrize("kind", [Oblivious, Bitmap, Mixed, Published, Resilient])
@pytest.mark.parametrize("evs", [12, 16])
def test_each_ev_is_used_once_per_sweep_in_an_order_that_changes(kind, evs):
    policy = policy_of(kind, evs=evs)
    sweeps = [tuple(draw(policy, evs // 2, plane=1)) for _ in range(40)]
    assert all(sorted(sweep) == list(policy.paths.evs(1)) for sweep in sweeps[:1])
    uses = Counter(ev for sweep in sweeps for ev in sweep)
    assert set(uses) == set(policy.paths.evs(1))
    assert max(uses.values()) - min(uses.values()) <= 1
    assert len(set(sweeps)) > 1


@pytest.mark.parametrize("kind", POLICIES.values())
def test_only_planes_with_room_are_chosen(kind):
    policy = policy_of(kind, planes=4)
    assert Counter(policy.choose_plane(0b1010, 0) for _ in range(10)) == {1: 5, 3: 5}


@pytest.mark.parametrize(("event", "sweeps"), [("on_ack", 1), ("on_trim", 4), ("on_loss", 15)])
def test_bitmap_passes_over_an_ev_until_its_penalty_is_worked_off(event, sweeps):
    policy = policy_of(Bitmap)
    getattr(policy, event)(about(3, marked=True))
    assert 3 not in draw(policy, 7 * (sweeps - 1) + 1)
    assert 3 in draw(policy, 14 * sweeps + 8)


def test_mixed_reuses_good_evs_oldest_first():
    policy = policy_of(Mixed)
    policy.on_ack(about(5))
    policy.on_ack(about(2, marked=True))
    policy.on_trim(about(1, last_hop=True))
    policy.on_ack(about(5))
    assert draw(policy, 3) == [5, 1, 5]


def test_reps_keeps_eight_and_stops_exploring_for_ten_milliseconds_after_a_loss():
    policy = policy_of(Reps, evs=64)
    for ev in range(10):
        policy.on_ack(about(ev))
    assert draw(policy, 8) == list(range(2, 10))
    assert len(set(draw(policy, 100))) > 8
    policy.on_loss(about(20))
    assert set(draw(policy, 100)) == set(range(2, 10))
    policy.on_ack(about(30, now=10_001 * US))
    assert len(set(draw(policy, 16))) > 8
    assert draw(policy, 1) == [30]


@pytest.mark.parametrize("kind", [Published, Resilient])
def test_a_mark_or_a_fabric_trim_skips_an_ev_once_and_a_last_hop_trim_does_not(kind):
    policy = policy_of(kind)
    policy.on_trim(about(1, last_hop=True))
    assert policy.table.state(1) == codes.GOOD
    for event in (policy.on_ack, policy.on_trim):
        event(about(3, marked=True))
        assert policy.table.state(3) == codes.SKIP
        assert 3 not in draw(policy, 7)
        assert 3 in draw(policy, 16)


def test_published_replaces_a_lost_ev_within_its_plane_until_enough_probes_succeed():
    policy = policy_of(Published)
    policy.on_loss(about(3))
    assert set(draw(policy, 16)) == set(policy.paths.evs(0)) - {3} | {policy.paths.spares(0)[0]}
    assert (probes(policy, 0), probes(policy, 8 * RTT)) == ([], [3])
    policy.on_probe_answer(about(3))
    assert policy.table.state(3) == codes.ASSUMED_BAD
    policy.on_probe_answer(about(3, marked=True))
    assert policy.table.state(3) == codes.SKIP
    assert set(draw(policy, 24)) == set(policy.paths.evs(0))
    assert probes(policy, 100 * RTT) == []


def test_published_keeps_a_quarter_of_its_evs_active_however_many_look_bad():
    policy = policy_of(Published)
    for ev in range(policy.paths.size):
        policy.on_loss(about(ev))
    assert policy.table.active_total == 4


def test_resilient_probes_a_suspect_at_once_and_then_ever_less_often():
    policy = policy_of(Resilient)
    policy.on_loss(about(3))
    assert 3 not in draw(policy, 50)
    assert [step for step in range(50) if probes(policy, step * RTT)] == [0, 2, 6, 14, 30, 47]
    policy.on_probe_answer(about(3))
    assert 3 in draw(policy, 16)


def test_resilient_infers_a_dead_plane_but_not_from_losses_among_arrivals():
    policy = policy_of(Resilient)
    for ev in range(3):
        policy.on_arrival(7, 10 * ev + 5)
        policy.on_loss(about(ev, sent_at=10 * ev))
    assert policy.table.live_planes == 0b11
    for ev in range(3, 6):
        policy.on_loss(about(ev, sent_at=100))
    assert {policy.choose_plane(0b11, 0) for _ in range(4)} == {1}
    assert policy.choose_plane(0b01, 0) == codes.NONE


def test_resilient_repairs_on_another_plane_by_an_ev_that_just_delivered():
    policy = policy_of(Resilient, planes=3, evs=24)
    proven = policy.paths.evs(2)[4]
    policy.on_arrival(1, 50)
    policy.on_arrival(proven, 60)
    assert {policy.choose_repair(0, 0b111, 0) for _ in range(5)} == {proven}


def test_resilient_blames_no_path_when_the_peer_pauses():
    a, b = pair(controller=Nscc)
    a.write(pattern(1000 * PMTU))
    pause = range(2 * RTT, 20 * TIMEOUT)
    channel = Channel((a, b), lambda packet, now: [(pause.stop - now if now in pause else RTT // 2, packet)])
    channel.run(until=pause.stop - 1)
    assert a.counts.retransmitted > 0
    assert a.policy.table.active_total == 8
    channel.run()
    assert b.memory[: 1000 * PMTU] == pattern(1000 * PMTU)


@pytest.mark.parametrize("seed", range(5))
def test_resilient_finishes_while_one_ev_works(seed):
    a, b = pair(planes=4, routes=16, controller=Nscc, seed=seed)
    survivor = a.paths.entropy(37)
    a.write(pattern(300 * PMTU))
    Channel((a, b), lambda packet, now: [(RTT // 2, packet)] if packet.ev == survivor else []).run()
    assert (a.qp.error, len(a.completions)) == (None, 1)


@pytest.mark.parametrize("seed", range(5))
def test_resilient_finds_the_one_ev_that_works_when_only_an_ack_is_missing(seed):
    a, b = pair(planes=4, routes=64, seed=seed)
    a.write(b"x")
    (packet,) = a.poll()
    a.take(of_kind(b.take([packet]), codes.SACK))
    survivor = a.paths.entropy((a.paths.find(packet.ev) + 100) % 256)
    Channel((a, b), lambda packet, now: [(RTT // 2, packet)] if packet.ev == survivor else []).run()
    assert (a.qp.error, len(a.completions)) == (None, 1)


@pytest.mark.parametrize(("kind", "last_wait"), [(Resilient, 256), (Published, 8)])
def test_only_resilient_probes_ever_less_often_in_a_long_outage(kind, last_wait):
    policy = policy_of(kind, evs=64)
    policy.on_loss(about(0))
    times = []
    while len(times) < 80:
        now = policy.next_probe_at
        times += [now] * len(probes(policy, now))
    assert times[-1] - times[-2] == last_wait * RTT


def test_resilient_ends_its_search_at_an_answer_that_met_congestion():
    policy = policy_of(Resilient, evs=64)
    policy.on_loss(about(0, timed_out=True))
    policy.on_probe_answer(about(probes(policy, 0)[0], now=2 * RTT))
    assert (probes(policy, 100 * RTT), policy.table.active_total) == ([], 64)


def test_resilient_repairs_on_the_one_proven_plane_rather_than_wait_for_a_busy_one():
    policy = policy_of(Resilient, evs=64)
    assert policy.choose_repair(40, 0b10, 0) == codes.NONE
    policy.on_arrival(40, 0)
    assert policy.paths.plane_of(policy.choose_repair(40, 0b10, RTT)) == 1


@pytest.mark.parametrize("stuck", [0, 1])
def test_resilient_repairs_by_another_port_when_the_one_that_it_prefers_sticks(stuck):
    a, b = pair()
    channel = Channel((a, b))
    a.write(pattern(2 * PMTU))
    channel.run(until=2 * RTT)
    a.stuck_ports = 1 << stuck
    a.write(b"x", channel.now)
    trimmed = [changed(packet, dscp=codes.DSCP_TRIMMED) for packet in a.poll(channel.now)]
    assert a.take(b.take(trimmed, channel.now), channel.now) == []
    channel.run(until=4 * TIMEOUT)
    assert [done.status for done in a.completions] == [Status.SUCCESS] * 2


@pytest.mark.parametrize("stuck", [0, 1])
def test_resilient_stops_holding_back_a_slow_plane_when_the_others_port_sticks(stuck):
    a, b = pair()
    for review in range(10):
        a.policy.shares.note_rtt(1 - stuck, 10 * RTT, 0)
        a.policy.shares.note_rtt(stuck, RTT, (review + 1) * 2 * RTT)
    a.stuck_ports = 1 << stuck
    a.write(pattern(100 * PMTU))
    channel = Channel((a, b))
    channel.run(until=TIMEOUT)
    assert a.completions == []
    channel.run(until=4 * TIMEOUT)
    assert [done.status for done in a.completions] == [Status.SUCCESS]


def test_resilient_searches_however_many_suspended_evs_want_probes():
    policy = policy_of(Resilient, evs=64, plane_losses=1)
    policy.on_loss(about(0))
    policy.on_loss(about(40, timed_out=True))
    assert {policy.paths.plane_of(policy.poll_probe(0)) for _ in range(8)} == {0, 1}


@pytest.mark.parametrize(("answers", "active"), [(1, 1), (8, 64)])
def test_resilient_tells_dead_paths_from_a_slow_peer_by_how_many_probes_are_answered(answers, active):
    policy = policy_of(Resilient, evs=64)
    policy.on_loss(about(0, timed_out=True))
    for ev in probes(policy, 0)[:answers]:
        policy.on_probe_answer(about(ev, now=RTT))
    probes(policy, 2 * RTT)
    assert policy.table.active_total == active


def test_resilient_does_not_wait_for_its_timer_at_each_packet_when_few_evs_work():
    a, b = pair(planes=4, routes=64, controller=lambda network: Nscc(network, max_window=0.001))
    survivor = a.paths.entropy(37)
    a.write(pattern(100 * PMTU))
    channel = Channel((a, b), lambda packet, now: [(RTT // 2, packet)] if packet.ev == survivor else [])
    channel.run(until=10 * TIMEOUT + 150 * RTT)
    assert (a.qp.error, len(a.completions)) == (None, 1)


@pytest.mark.parametrize("kind", POLICIES.values())
def test_a_packets_attempts_go_round_the_planes(kind):
    a, _ = pair(planes=3, policy=kind)
    a.write(b"x")
    attempts = a.poll()
    while len(attempts) < 3:
        attempts += writes(a.wait()[1])
    assert {packet.plane for packet in attempts} == {0, 1, 2}


def test_probes_are_rationed_however_many_a_policy_wants():
    class Eager(Oblivious):
        def poll_probe(self, now):
            return 0

    a, _ = pair(policy=Eager)
    a.policy.next_probe_at = 0
    a.write(b"x")
    a.poll()
    assert [(now, len(packets)) for now, packets in (a.wait(), a.wait())] == [(1, 8), (1 + RTT, 8)]


def test_always_skip_retires_the_ev():
    a, b = pair()
    a.write(b"x")
    (packet,) = a.poll()
    a.take([changed(of_kind(b.take([packet]), codes.SACK)[0], m=codes.ALWAYS_SKIP)])
    assert a.policy.table.state(a.paths.find(packet.ev)) == codes.ASSUMED_BAD


@pytest.mark.parametrize("kind", POLICIES.values())
def test_denied_evs_carry_nothing_until_they_are_allowed(kind):
    a, _ = pair(policy=kind)
    denied = [1, *a.paths.evs(1)]
    for is_denied, expected in ((True, {0, 2, 3}), (False, set(range(8)))):
        for ev in denied:
            a.requester.deny(ev, is_denied)
        a.write(pattern(200 * PMTU))
        assert {a.paths.find(packet.ev) for packet in a.poll()} == expected


def test_a_dead_port_is_reported_avoided_and_forgotten():
    a, b = pair(planes=3)
    b.endpoint.handle_ports(0b101, 0)
    updates = b.poll()
    assert [(p.opcode, p.dqp, p.op, p.port_status_mask, p.plane) for p in updates] == [
        (codes.ENDPOINT_REQUEST, 2, codes.PORT_STATUS, 0b101, plane) for plane in (0, 2)
    ]
    (response,) = a.take(updates[:1])
    assert (response.opcode, response.psn, response.destination) == (codes.ENDPOINT_RESPONSE, updates[0].psn, 1)
    for now, planes in ((RTT, {0, 2}), (200 * RTT, {0, 1, 2})):
        a.write(pattern(12 * PMTU), now)
        assert {packet.plane for packet in a.poll(now)} == planes


def test_an_update_prompts_none_in_return_from_an_idle_qp():
    a, b = pair(planes=3)
    for end in (a, b):
        end.endpoint.handle_ports(0b101, 0)
    a.poll()
    assert {reply.opcode for reply in a.take(b.poll(), 100 * RTT)} == {codes.ENDPOINT_RESPONSE}


def test_a_reply_takes_its_triggers_path_unless_duplicates_show_replies_being_lost():
    a, b = pair(routes=64)
    a.write(b"x")
    packets = a.poll()
    paths = [{(reply.plane, reply.ev) for reply in b.take(packets)} for _ in range(3)]
    assert paths[0] == paths[1] == {(packets[0].plane, packets[0].ev)}
    assert paths[0].isdisjoint(paths[2])


def test_a_learning_responder_probes_once_a_round_trip_and_replies_by_what_answered():
    a, b = pair(planes=1, routes=64, learn_reverse_paths=True)
    a.write(pattern(4 * PMTU))
    packets = [changed(packet, marked=True) for packet in a.poll()]
    (probe,) = of_kind(b.take(packets[:2]), codes.ENDPOINT_REQUEST)
    assert probe.op == codes.EV_PROBE
    b.take(a.take([probe]))
    (sack,) = b.take(packets[2:3], RTT - 1)
    assert (sack.ev, sack.entropy) == (probe.ev, packets[2].ev)
    assert len(of_kind(b.take(packets[3:], RTT), codes.ENDPOINT_REQUEST)) == 1


def test_a_learning_qp_that_also_sends_learns_from_its_own_sacks():
    a, b = pair(planes=1, routes=64, learn_reverse_paths=True)
    b.write(b"mine")
    (own,) = b.poll()
    b.take(of_kind(a.take([own]), codes.SACK))
    a.write(b"yours")
    assert {reply.ev for reply in b.take(writes(a.poll()))} == {own.ev}


def test_a_dead_plane_sets_no_standard_for_the_shares_of_the_others():
    policy = policy_of(Resilient, planes=3, evs=6)
    policy.paths.set_ports(0b110, 0b111)
    policy.choose_plane(0b111, 0)
    for review, late_plane in enumerate([1, 2] * 4):
        for plane in (1, 2):
            for _ in range(20):
                rtt = 9 * RTT if plane == late_plane else RTT
                policy.on_ack(about(policy.paths.evs(plane)[0], rtt=rtt, now=2 * review * RTT))
        assert policy.shares.limited != 0b110
    assert policy.shares.limited


def test_on_a_host_a_slow_plane_stays_lightly_loaded_after_its_one_packet_overtakes_all_the_others():
    policy = policy_of(ResilientOnHost, planes=4)
    slow = policy.choose_ev(0, 0)
    for _ in range(15):
        policy.on_trim(about(slow, now=0))
    sent = [(policy.choose_ev(policy.choose_plane(0b1110, now), now), now) for now in range(1, 91)]
    policy.choose_plane(0b0001, RTT)
    policy.on_ack(about(slow, sent_at=RTT, now=RTT))
    for ev, sent_at in sent:
        policy.on_arrival(ev, sent_at)
    assert Counter(policy.choose_plane(0b1111, 2 * RTT) for _ in range(100))[0] < 10
