"""Profiles, denial, events, probes and counters."""

from itertools import chain, repeat

import pytest

from softmrc import CongestionController, InputError, PathPolicy
from softmrc.verbs import CongestionProfile, Ev, EventKind, EvProfile, EvState, QpAttributes, Status

from support.devices import Stepped, join


def with_evs(**profile):
    return QpAttributes(ev_profile=EvProfile(**profile))


def used(end):
    return {counters.ev for counters in end.controller.evs(end.qp) if counters.sent}


def test_an_automatic_profile_sprays_over_every_path_and_the_counters_add_up(devices):
    pair = Stepped(devices)
    assert pair.bytes_by_plane() == pair.far.totals("bytes_placed") == pytest.approx([(1 << 20) // 8] * 8, rel=0.3)
    assert used(pair.near) == {Ev(plane, path) for plane in range(8) for path in range(4)}
    assert sum(counters.sent for counters in pair.near.controller.evs(pair.near.qp)) == 256
    assert pair.near.totals("sent") == pair.far.totals("received")


def test_an_explicit_profile_uses_exactly_its_evs(devices):
    evs = {Ev(1, 0), Ev(1, 3), Ev(6, 2)}
    pair = Stepped(devices, attributes=with_evs(evs=evs))
    assert [plane for plane, sent in enumerate(pair.bytes_by_plane()) if sent] == [1, 6]
    assert used(pair.near) == evs


def test_a_generated_profile_keeps_its_limits_and_its_seed(devices):
    drawn = [set(devices.pair(attributes=with_evs(count=12, paths=range(1, 4), seed=s))[0].states()) for s in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]
    assert len(drawn[0]) == 12
    assert {ev.path for ev in drawn[0]} <= {1, 2, 3}


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ({"evs": [(8, 0)]}, "planes to this peer are 0 to 7"),
        ({"evs": [(0, 4)]}, "paths are 0 to 3"),
        ({"evs": [(0, 0)], "count": 3}, "either"),
        ({"count": 0}, "from 1 to"),
        ({"paths": range(9, 12)}, "no path"),
        ({"policy": "resiliant"}, "resilient"),
        ({"options": {"plane_loses": 2}}, "plane_loses"),
    ],
)
def test_a_bad_profile_is_refused(devices, profile, message):
    with pytest.raises(InputError, match=message):
        devices.pair(attributes=with_evs(**profile))


def test_a_users_policy_and_controller_drive_real_packets(devices):
    in_flight = []

    class FirstPath(PathPolicy):
        def choose_ev(self, plane, now):
            return self.paths.evs(plane)[0]

    class Fixed(CongestionController):
        def __init__(self, network, packets):
            super().__init__(network)
            self.window = packets * network.mtu

        def on_ack(self, feedback):
            in_flight.append(feedback.in_flight + feedback.size)

    profiles = {
        "ev_profile": EvProfile(policy=FirstPath),
        "congestion_profile": CongestionProfile(Fixed, {"packets": 3}),
    }
    pair = Stepped(devices, attributes=QpAttributes(**profiles))
    pair.write()
    assert used(pair.near) == {Ev(plane, 0) for plane in range(8)}
    assert 2 * 4096 < max(in_flight) < 4 * 4096


def test_a_policy_that_raises_is_reported_to_the_program(devices):
    class Broken(PathPolicy):
        def choose_ev(self, plane, now):
            raise ZeroDivisionError("mine")

    near, _ = devices.pair(attributes=with_evs(policy=Broken))
    with pytest.raises((InputError, ZeroDivisionError), match="mine"):
        near.write(b"x")


@pytest.mark.parametrize("policy", ["resilient", "published", "oblivious", "reps"])
def test_a_denied_ev_carries_nothing_until_it_is_allowed(devices, policy):
    pair = Stepped(devices, attributes=with_evs(policy=policy))
    near, denied = pair.near, {Ev(0, 1), *(Ev(5, path) for path in range(4))}
    near.controller.deny(*denied)
    pair.write()
    assert not used(near) & denied
    assert {ev for ev, state in near.states().items() if state is EvState.DENIED} == denied
    join(near, pair.far, with_evs(policy=policy))
    assert near.states()[Ev(0, 1)] is EvState.DENIED
    near.controller.allow(*denied)
    assert pair.bytes_by_plane()[5] > 0


def test_a_disabled_port_is_avoided_by_both_ends(devices):
    pair = Stepped(devices)
    pair.write()
    pair.far.controller.disable_port(2)
    pair.wait(0.002)
    assert [(event.kind, event.plane) for event in pair.far.events()] == [(EventKind.PORT_DOWN, 2)]
    assert pair.far.totals("up") == [plane != 2 for plane in range(8)]
    assert pair.bytes_by_plane(1)[2] == 0
    assert sum(pair.near.totals("lost")) == 0
    pair.far.controller.enable_port(2)
    pair.wait(0.002)
    assert [event.kind for event in pair.far.events()] == [EventKind.PORT_UP]
    assert pair.bytes_by_plane(2)[2] > 0
    with pytest.raises(InputError, match="no plane 8"):
        pair.far.controller.disable_port(8)


def test_with_every_port_disabled_the_error_says_so(devices):
    pair = Stepped(devices, attributes=QpAttributes(give_up=0.1))
    for plane in range(8):
        pair.near.controller.disable_port(plane)
    pair.near.qp.post_write(b"x", pair.near.remote)
    assert pair.until(bool)[0].status is Status.NO_PORT


def test_a_dead_plane_is_found_reported_and_used_again_within_a_second_of_healing(devices):
    pair = Stepped(devices, faults="target=plane3,kind=blackhole")
    near, dead = pair.near, {Ev(3, path) for path in range(4)}
    pair.write()
    assert {ev for ev, state in near.states().items() if state is EvState.ASSUMED_BAD} == dead
    assert {(event.ev, event.state) for event in near.controller.poll_events()} == {
        (ev, EvState.ASSUMED_BAD) for ev in dead
    }
    assert [plane for plane, lost in enumerate(near.totals("lost")) if lost] == [3]
    pair.wait(5)
    assert pair.bytes_by_plane(1)[3] == 0
    near.device.heal(3)
    pair.wait(0.9)
    assert {(event.ev, event.state) for event in near.controller.poll_events()} == {(ev, EvState.GOOD) for ev in dead}
    assert pair.bytes_by_plane(2)[3] > 50_000


@pytest.mark.parametrize(
    ("fault", "found_by", "not_by"),
    [("kind=blackhole", "timed_out", "lost"), ("target=plane3,kind=blackhole", "lost", "timed_out")],
    ids=["the timer, as all is silent", "fast detection, as later packets arrive"],
)
def test_plugins_and_counters_say_what_found_each_loss(devices, fault, found_by, not_by):
    policy_saw, controller_saw = [], []

    class Policy(PathPolicy):
        def choose_plane(self, free, now):
            return next(planes)

        def choose_ev(self, plane, now):
            return self.paths.evs(plane)[0]

        def on_loss(self, feedback):
            policy_saw.append(feedback.timed_out)

    class Controller(CongestionController):
        def __init__(self, network):
            super().__init__(network)
            self.window = 64 * network.mtu

        def on_loss(self, feedback):
            controller_saw.append(feedback.timed_out)

    planes = chain([3], repeat(0))
    profiles = {"ev_profile": EvProfile(policy=Policy), "congestion_profile": CongestionProfile(Controller)}
    pair = Stepped(devices, faults=fault, attributes=QpAttributes(**profiles))
    near = pair.near
    near.qp.post_write(bytes(1 << 20), near.remote)
    pair.wait(0.1)
    assert set(policy_saw) == set(controller_saw) == {found_by == "timed_out"}
    by_ev = {one.ev: getattr(one, found_by) for one in near.controller.evs(near.qp)}
    assert by_ev[Ev(3, 0)] > 0
    assert sum(by_ev.values()) == len(controller_saw)
    assert near.totals(found_by) == [by_ev[Ev(plane, 0)] for plane in range(8)]
    assert near.totals(not_by) == [0] * 8
    assert not any(getattr(one, not_by) for one in near.controller.evs(near.qp))


@pytest.mark.parametrize(
    ("attributes", "advice"),
    [
        ({"ev_profile": EvProfile(options={"probe_intervl": 3})}, "Resilient has no option .*'probe_interval'"),
        ({"congestion_profile": CongestionProfile(options={"gama": 1})}, "Nscc has no option .*'gamma'"),
    ],
)
def test_a_misspelt_option_of_a_built_in_class_gets_the_right_one(devices, attributes, advice):
    with pytest.raises(InputError, match=advice):
        Stepped(devices, attributes=QpAttributes(**attributes))


def test_counters_outlive_their_qp(devices):
    pair = Stepped(devices, faults="kind=loss,probability=0.1")
    pair.write()
    lost = pair.near.totals("lost")
    pair.near.qp.close()
    assert pair.near.totals("lost") == lost != [0] * 8


def test_probes_time_each_path_and_miss_the_dead_ones(devices):
    near, _ = devices.pair(planes=3, faults="target=plane1,kind=blackhole; target=plane2,kind=delay,delay=20ms")
    near.controller.deny(Ev(0, 0))
    times = near.controller.probe(near.qp, timeout=0.5)
    assert {ev for ev, seconds in times.items() if seconds is None} == {Ev(1, path) for path in range(4)}
    assert min(times[Ev(2, path)] for path in range(4)) >= 0.039
    assert len(times) == 12
    with pytest.raises(InputError, match="not one of this QP's EVs"):
        near.controller.probe(near.qp, [Ev(0, 99)])
