"""The carrier raw, on veth pairs. The test is the fabric between two NICs, and scapy reads and rewrites the frames."""

import os
import select
import shutil
import socket
import subprocess
from collections import Counter

import pytest
from scapy.layers.inet import UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrSegmentRouting
from scapy.layers.l2 import Ether

from softmrc import verbs
from softmrc.device.carriers.raw_filter import COUNTED
from softmrc.errors import InputError
from softmrc.fabric.addressing import Addressing
from softmrc.fabric.hosts import build_host, host_text
from softmrc.fabric.spec import FabricSpec
from softmrc.lab import namespaces

from support.devices import FakeClock, by_turns, join, pattern
from support.transfers import failure

SCHEME = Addressing(FabricSpec.model_validate({"gpus": 4, "planes": 2, "link_rate": "1G", "t0_down": 2}).topology())
SWITCH_MAC = "02:00:00:00:00:aa"
PACKETS = 40
TRIMMABLE, TRIMMED, CE = 4, 12, 3
# From gpu0 to gpu3, by plane and T1
ROUTES = [
    ["fcbb:bb00:400:800:401:e001::", "fcbb:bb00:400:801:401:e001::"],
    ["fcbb:bb00:1400:1800:1401:e001::", "fcbb:bb00:1400:1801:1401:e001::"],
]


def host_file(directory, gpu, gateway_mac=SWITCH_MAC):
    path = directory / f"gpu{gpu}.json"
    path.write_text(host_text(build_host(SCHEME, gpu, lambda plane: f"gpu{gpu}p{plane}", lambda _: gateway_mac)))
    return path


class Wire:
    """Passes frames between gpu0 and gpu3. `sent` has gpu0's, each with its plane, and `alter` may change them."""

    def __init__(self, space, devices, directory):
        self.space, self.clock, self.sent, self.alter = space, FakeClock(), [], bytes
        self._devices, self._directory, self.taps = devices, directory, {}
        namespaces.silence_ipv6(space.name)
        for gpu, plane in ((0, 0), (0, 1), (3, 0), (3, 1)):
            nic, tap = f"gpu{gpu}p{plane}", f"tap{gpu}p{plane}"
            space.run(f"ip link add {nic} up mtu 4300 type veth peer {tap} mtu 4300; ip link set {tap} up")
            self.tap(space, gpu, plane)

    def tap(self, space, gpu, plane):
        with namespaces.entered(space.name):
            self.taps[gpu, plane] = self._devices.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
        self.taps[gpu, plane].bind((f"tap{gpu}p{plane}", 0x86DD))
        self.taps[gpu, plane].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)

    def end(self, gpu, gateway_mac=SWITCH_MAC, **options):
        path = host_file(self._directory, gpu, gateway_mac)
        with namespaces.entered(self.space.name):
            return self._devices.end(PACKETS * 4096, host_file=path, clock=self.clock, thread=False, **options)

    def until(self, ends, condition):
        return by_turns(self.clock, ends, lambda completions: self._relay() or condition(completions), stride=10_000)

    def write(self, near, far):
        data = pattern(len(far.memory), len(self.sent))
        near.qp.post_write(data, near.remote)
        self.until((far, near), bool)[0].check()
        assert far.memory == data

    def _relay(self):
        for (gpu, plane), tap in self.taps.items():
            while select.select([tap], [], [], 0)[0]:
                frame = tap.recv(9000)
                if gpu == 0:
                    self.sent.append((plane, Ether(frame)))
                self.taps[3 - gpu, plane].send(self.alter(Ether(frame)) if gpu == 0 else frame)


@pytest.fixture
def wire(namespace, devices, tmp_path):
    return Wire(namespace(), devices, tmp_path)


def without_outer_header(frame):
    inner = frame[IPv6].payload
    inner.tc = frame[IPv6].tc
    return Ether(dst=frame.dst, src=frame.src) / inner


def with_srh(frame):
    outer = frame[IPv6]
    srh = IPv6ExtHdrSegmentRouting(addresses=[outer.dst], nh=41)
    return Ether(dst=frame.dst, src=frame.src) / IPv6(src=outer.src, dst=outer.dst, tc=outer.tc) / srh / outer.payload


def test_it_sends_srv6_by_every_route(wire):
    near, far = join(wire.end(0), wire.end(3))
    wire.write(near, far)
    assert near.device.carrier == "raw"
    data = [(plane, frame) for plane, frame in wire.sent if len(frame) > 4096]
    assert Counter(frame[IPv6].dst for _, frame in data) == dict.fromkeys(ROUTES[0] + ROUTES[1], PACKETS // 4)
    for plane, frame in data:
        outer, inner = frame[IPv6], frame[IPv6].payload
        assert (frame.dst, outer.nh, outer.tc, outer.plen) == (SWITCH_MAC, 41, TRIMMABLE << 2 | 2, len(inner))
        assert outer.dst in ROUTES[plane]
        assert (inner.src, inner.dst) == (near.device.planes[plane], far.device.planes[plane])
        assert (frame[UDP].dport, frame[UDP].len, frame[UDP].chksum) == (4791, inner.plen, 0)


@pytest.mark.parametrize("form", [lambda frame: frame, without_outer_header, with_srh], ids=["outer", "bare", "srh"])
def test_each_form_arrives_whole_marked_or_trimmed(wire, form):
    def switch(frame):
        frame = form(frame)
        outermost, turn = frame[IPv6], len(wire.sent) % 5
        if len(frame) < 4096 or outermost.tc >> 2 != TRIMMABLE or turn > 1:
            return bytes(frame)
        done["trimmed" if turn else "marked"] += 1
        if turn == 0:
            outermost.tc |= CE
            return bytes(frame)
        kept = 128 + 24 * (form is with_srh)
        outermost.tc, outermost.plen = TRIMMED << 2 | 2, kept - 54
        return bytes(frame)[:kept]

    done, wire.alter = Counter(), switch
    near, far = join(wire.end(0), wire.end(3))
    wire.write(near, far)
    assert sum(near.totals("trimmed")) == done["trimmed"] > 4
    assert sum(near.totals("marked")) > 0
    assert sum(len(frame) > 4096 for _, frame in wire.sent) == PACKETS + done["trimmed"]
    assert near.totals("lost") == far.totals("bad_icrc") == far.totals("malformed") == [0, 0]


def test_damaged_frames_are_counted_and_sent_again(wire):
    def damage(frame):
        data = bytes(frame)
        return {3: data[:-1] + bytes([data[-1] ^ 1]), 6: data[:2000], 9: data[:70]}.get(len(wire.sent), data)

    wire.alter = damage
    near, far = join(wire.end(0), wire.end(3))
    wire.write(near, far)
    assert (sum(far.totals("bad_icrc")), sum(far.totals("malformed"))) == (1, 2)


def test_a_denylist_keeps_every_packet_off_its_links(wire, tmp_path):
    denylist = tmp_path / "deny.txt"
    denylist.write_text("plane0/t1-0\nplane1/t0-1:t1-1\n")
    far = wire.end(3)
    wire.write(*join(wire.end(0, denylist=denylist), far))
    assert {frame[IPv6].dst for _, frame in wire.sent} == {ROUTES[0][1], ROUTES[1][0]}
    denylist.write_text("plane0/t0-1\ngpu3/port1\n")
    with pytest.raises(InputError, match="the denylist leaves no path"):
        join(wire.end(0, denylist=denylist), far)


@pytest.mark.parametrize("form", [lambda frame: frame, without_outer_header], ids=["outer", "bare"])
def test_a_stranger_is_counted_and_then_shut_out_until_it_connects(wire, form):
    def offer(source, count):
        frame = Ether(dst=SWITCH_MAC, src=SWITCH_MAC) / IPv6(dst=ROUTES[0][0]) / IPv6(src=source, dst=address)
        frame = bytes(form(frame / UDP(dport=4791) / bytes(32)))
        for _ in range(count):
            wire.taps[3, 0].send(frame)
            far.cq.poll()

    near, far = wire.end(0), wire.end(3)
    address = far.device.planes[0]
    offer(near.device.planes[0], COUNTED)
    wire.until([far], lambda _: far.totals("foreign")[0] == COUNTED)
    offer(near.device.planes[0], 50)
    offer("fd00::1:0:3", 1)
    wire.until([far], lambda _: far.totals("foreign")[0] > COUNTED)
    assert far.totals("foreign") == [COUNTED + 1, 0]
    wire.write(*join(near, far))
    assert near.totals("lost") == [0, 0]


def test_a_port_follows_its_link(wire):
    near, far = join(wire.end(0), wire.end(3))
    for command, kind in (("set tap0p1 down", "PORT_DOWN"), ("set tap0p1 up", "PORT_UP"), ("del gpu0p1", "PORT_DOWN")):
        wire.space.run(f"ip link {command}")
        wire.clock.nanoseconds += 2_000_000
        near.cq.poll()
        assert near.events() == [verbs.Event(verbs.EventKind[kind], plane=1)]
    del wire.taps[0, 1], wire.taps[3, 1]
    wire.write(near, far)


def test_it_asks_for_a_switch_whose_mac_the_file_lacks(wire, namespace):
    with pytest.raises(InputError, match="cannot find the MAC address of the switch on gpu0p0"):
        wire.end(0, gateway_mac=None)
    switch = namespace()
    for plane in (0, 1):
        nic, tap = f"gpu0p{plane}", f"tap0p{plane}"
        wire.space.run(
            f"echo 0 >/proc/sys/net/ipv6/conf/{nic}/disable_ipv6; ip link set {tap} netns {switch.name};"
            f"ip address add {SCHEME.nic_address(plane, 0)}/127 dev {nic} nodad"
        )
        switch.run(
            f"ip link set {tap} address 02:00:00:00:01:0{plane} up;"
            f"ip address add {SCHEME.gateway(plane, 0)}/127 dev {tap} nodad"
        )
        wire.tap(switch, 0, plane)
    wire.write(*join(wire.end(0, gateway_mac=None), wire.end(3)))
    macs = {(plane, frame.dst) for plane, frame in wire.sent if len(frame) > 4096}
    assert macs == {(0, "02:00:00:00:01:00"), (1, "02:00:00:00:01:01")}


def test_a_missing_privilege_or_interface_is_named_before_a_peer_comes(start, output, tmp_path):
    command = ("recv", output, "--listen", "127.0.0.1:7000", "--host-file", host_file(tmp_path, 0))
    is_root = os.geteuid() == 0
    if is_root and not shutil.which("setpriv"):
        pytest.skip("needs setpriv, of util-linux")
    prefix = ["setpriv", "--bounding-set=-net_raw", "--inh-caps=-net_raw"] * is_root
    assert "needs root or CAP_NET_RAW" in failure(start(*command, prefix=prefix), status=2)
    if is_root and subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0:
        assert "interface gpu0p0: no such device" in failure(start(*command, prefix=["unshare", "--net"]), status=2)
