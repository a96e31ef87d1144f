"""The eBPF switch and its faults, with frames from packet sockets."""

import socket
import struct
import time
from collections import Counter
from contextlib import suppress
from itertools import permutations

import pytest

from softmrc.fabric.topology import links_along
from softmrc.lab import faults, timer
from softmrc.lab.running import Lab
from softmrc.lab.status import inspect
from softmrc.protocol import codes

from support.labs import arrivals, needs_lab, own_lab
from support.transfers import wait_until

pytestmark = needs_lab
SO_TIMESTAMPNS = 35


@pytest.fixture(scope="module")
def shared():
    with own_lab("planes=2") as lab:
        yield lab


@pytest.fixture
def lab(shared):
    yield shared
    faults.heal(Lab.find(shared.name), "plane*")


def totals(lab):
    return Counter(inspect(Lab.find(lab.name)).totals()._asdict())


def converge(lab, count, destination=3, **options):
    """gpu0 and gpu1 both send at their links' rate, by one uplink."""
    with lab.port(0) as one, lab.port(1) as other, lab.port(destination) as receiver:
        frames = [lab.frame(gpu, destination, size=4096, **options) for gpu in (0, 1)]
        for _ in range(count):
            one.send(frames[0])
            other.send(frames[1])
        return arrivals(receiver, 2 * count)


def payload_rate(lab, count):
    """In bits per second, by the kernel's times of arrival. The median leaves out the first burst and any pause."""
    with lab.port(0) as sender, lab.port(3) as receiver:
        receiver.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        receiver.settimeout(0.2)
        frame, times = lab.frame(0, 3, size=4096, dscp=codes.DSCP_NO_TRIM), []
        for _ in range(count):
            sender.send(frame)
        with suppress(TimeoutError):
            while True:
                seconds, nanoseconds = struct.unpack("qq", receiver.recvmsg(64, 64)[1][0][2])
                times.append(seconds + nanoseconds / 1e9)
    gaps = sorted(later - earlier for earlier, later in zip(times, times[4:], strict=False))
    return 4 * 4096 * 8 / gaps[len(gaps) // 2]


@pytest.mark.parametrize("shape", [("planes=2",), ("planes=1", "tiers=3", "t0_down=1", "t1_down=2")])
def test_every_route_delivers_by_the_links_that_it_names(shape):
    with own_lab(*shape) as lab:
        running = Lab.find(lab.name)
        topology, expected = running.network.topology, Counter()
        for plane in range(topology.planes):
            for source, destination in permutations(range(4), 2):
                for route in range(topology.routes(source, destination)):
                    devices = topology.walk(source, destination, route)
                    (frame,) = lab.deliver(source, destination, plane=plane, route=route, size=4096)
                    assert frame.icrc == "ok"
                    assert frame.outer.destination.exploded[10:] == f"e00{destination % topology.t0_down}" + ":0000" * 5
                    assert frame.outer.hop_limit == 64 - len(devices[1:-1])
                    assert frame.ethernet.destination == running.network.nic_port(destination, plane).mac
                    expected.update(links_along(plane, devices))
        # Nothing else was sent: the hosts' kernels did not answer.
        assert {state.port.link: state.counters.packets for state in inspect(running).ports} == expected


def test_a_full_queue_marks_and_then_trims(lab):
    before = totals(lab)
    frames = converge(lab, 150)
    counted = totals(lab) - before
    trimmed = [frame for frame in frames if frame.packet.dscp >= codes.DSCP_TRIMMED]
    assert len(frames) == 300
    assert 30 < len(trimmed) == counted["trimmed"]
    assert 30 < sum(frame.packet.marked for frame in frames) == counted["marked"]
    assert not frames[0].packet.marked
    first = next(frame for frame in trimmed if frame.packet.dscp == codes.DSCP_TRIMMED)
    assert (len(first.encode()), first.packet.udp_length) == (128, 4096 + codes.WRITE_LENGTH)
    assert first.ip.traffic_class >> 2 == 4, "the inner header keeps its class"


def test_the_last_hop_trims_in_its_own_class_and_does_not_mark():
    with own_lab("planes=1", "t0_down=4") as lab:
        frames = converge(lab, 150)
    assert {frame.packet.dscp for frame in frames} == {codes.DSCP_TRIMMABLE, codes.DSCP_TRIMMED_LASTHOP}
    assert not any(frame.packet.marked for frame in frames)


def test_what_may_not_be_trimmed_is_dropped(lab):
    before = totals(lab)
    frames = converge(lab, 150, dscp=codes.DSCP_NO_TRIM)
    counted = totals(lab) - before
    assert (counted["trimmed"], len(frames) + counted["dropped"]) == (0, 300)
    assert counted["dropped"] > 30


def test_control_packets_overtake_data(lab):
    with lab.port(0) as sender, lab.port(3) as receiver:
        data, control = lab.frame(0, 3, size=4096), lab.frame(0, 3, dscp=codes.DSCP_CONTROL)
        for frame in [data] * 1000 + [control]:
            sender.send(frame)
        classes = [frame.packet.dscp for frame in arrivals(receiver, 1001)]
    assert classes.index(codes.DSCP_CONTROL) < 900


def test_a_slow_link_is_slow_until_it_is_healed(lab):
    lab.do("fault gpu0/port0 slow factor=0.25")
    assert payload_rate(lab, 100) == pytest.approx(24e6, rel=0.15)
    lab.do("heal gpu0/port0")
    assert payload_rate(lab, 400) == pytest.approx(96e6, rel=0.15)


def test_frames_with_no_route_are_counted(lab):
    before, frame = totals(lab), lab.frame(0, 3)
    with lab.port(0) as sender:
        sender.send(frame[:44] + b"\x77\x77" + frame[46:])  # an unknown uSID
        sender.send(frame[:21] + b"\x02" + frame[22:])  # the hop limit runs out
        sender.send(frame[:20])
    wait_until(lambda: (totals(lab) - before)["unroutable"] == 3)


@pytest.mark.parametrize("target", ["plane0", "plane0/t0-1", "plane0/t1-0", "plane0/t0-1:t1-0", "gpu3/port0"])
def test_a_black_hole_drops_both_ways_and_looks_healthy(lab, target):
    running = Lab.find(lab.name)
    faults.inject(running, faults.make_table(target, "blackhole", {}))
    assert lab.deliver(0, 3) == lab.deliver(3, 0) == []
    assert lab.has_carrier(3, 0)
    assert len(lab.deliver(0, 3, plane=1)) == 1
    faults.heal(running, target)
    assert len(lab.deliver(0, 3)) == len(lab.deliver(3, 0)) == 1


@pytest.mark.parametrize("target", ["plane0/t1-0", "plane0/t0-1:t1-0", "gpu0/port0"])
def test_a_lossy_part_has_one_chance_at_a_packet(lab, target):
    faults.inject(Lab.find(lab.name), faults.make_table(target, "loss", {"probability": 0.3}))
    assert 600 < len(lab.deliver(0, 3, 1000)) < 800


def test_a_nic_sees_its_link_go_down(lab):
    lab.do("fault gpu3/port* down")
    assert not lab.has_carrier(3, 0)
    assert lab.deliver(0, 3) == []
    assert lab.status()["problems"] == []
    assert "heal that" in lab.mrc("lab", "heal", "gpu3/port0").stderr
    lab.do("heal gpu3/port*")
    assert lab.has_carrier(3, 0)
    wait_until(lambda: lab.deliver(3, 0))


def test_a_reboot_brings_the_links_back_before_the_tables(lab):
    lab.do("fault plane0/t0-1 reboot down_for=1s duration=2500ms")
    assert not lab.has_carrier(3, 0)
    wait_until(lambda: lab.has_carrier(3, 0))
    assert lab.deliver(0, 3) == []
    wait_until(lambda: lab.deliver(0, 3))
    wait_until(lambda: not timer.is_running(lab.handle))
    assert faults.current(Lab.find(lab.name)) == []


@pytest.mark.parametrize("keys", ["period=100ms", "per_minute=600"])
def test_a_link_flaps_until_it_is_healed(lab, keys):
    lab.do(f"fault gpu3/port1 flap down_for=50ms {keys}")
    lab.do("fault plane0/t1-1 blackhole at=3600s")
    for wanted in (False, True, False, True):
        wait_until(lambda wanted=wanted: lab.has_carrier(3, 1) == wanted)
    assert len(lab.deliver(0, 3, route=1)) == 1
    lab.do("heal plane*")
    assert not timer.is_running(lab.handle)
    for _ in range(5):
        time.sleep(0.03)
        assert lab.has_carrier(3, 1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fault plane9 down", "numbered from 0 to 1"),
        ("fault plane0 loss", "needs it, like probability"),
        ("fault plane0 loss probabilty=0.1", "did you mean 'probability'"),
        ("fault plane0 loss 0.1", "is not KEY=VALUE"),
        ("fault plane0 flap down_for=1us period=1s", "at least 10ms"),
        ("heal spine", "names no part"),
        ("exec gpu4 -- true", "gpu0 to gpu3"),
        ("exec gpu0 -- no-such-program", "no such program"),
    ],
)
def test_bad_input_is_named(lab, words, message):
    done = lab.mrc("lab", *words.split())
    assert done.returncode == 2
    assert message in done.stderr
