"""Labs of our own, and frames sent through them."""

import json
import secrets
import select
import socket
import subprocess
from contextlib import contextmanager
from functools import cache

import pytest

from softmrc.fabric.hosts import load_host
from softmrc.lab import build, namespaces
from softmrc.lab.handle import LabHandle
from softmrc.protocol import codes
from softmrc.protocol.packet import Packet
from softmrc.wire.frame import Ethernet, Frame
from softmrc.wire.ip import Ipv6Header
from softmrc.wire.usid import encode_path

from support.runs import EXAMPLES, MRC, mrc
from support.wire import decode_ethernet

needs_lab = pytest.mark.skipif(bool(build.missing()), reason=f"needs {', and '.join(build.missing())}")


class LabUnderTest:
    def __init__(self):
        self.name = f"test-{secrets.token_hex(4)}"
        self.handle = LabHandle(self.name)

    def mrc(self, *arguments, **environment):
        return mrc(*arguments, SOFTMRC_LAB=self.name, **environment)

    def do(self, words):
        done = self.mrc("lab", *words.split())
        assert done.returncode == 0, done.stderr
        return done

    def up(self, *settings):
        done = self.mrc("lab", "up", EXAMPLES / "lab.toml", *(f"--set=fabric.{each}" for each in settings))
        if "needs a kernel" in done.stderr and "not permitted" in done.stderr:
            pytest.skip("needs permission to load eBPF")
        assert done.returncode == 0, done.stderr
        return done

    def status(self):
        return json.loads(self.mrc("lab", "status", "--json").stdout)

    def on(self, host):
        """What to put before a command."""
        return [*MRC, "lab", "exec", "--lab", self.name, host, "--"]

    def namespaces(self):
        return [name for name in namespaces.names() if name.startswith(self.handle.namespace(""))]

    def ip(self, node, words):
        command = ["ip", "-n", self.handle.namespace(node), *words.split()]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def has_carrier(self, gpu, plane):
        return "LOWER_UP" in namespaces.interfaces(self.handle.namespace(f"gpu{gpu}"))[f"plane{plane}"]["flags"]

    def frame(self, source, destination, plane=0, route=0, size=0, dscp=codes.DSCP_TRIMMABLE):
        near, far = (_host(self.handle.host_file(f"gpu{gpu}")) for gpu in (source, destination))
        own, peer = near.ports[plane], far.ports[plane]
        packet = Packet()
        packet.opcode, packet.dscp, packet.dqp = codes.WRITE_ONLY, dscp, 77
        packet.payload, packet.payload_length = memoryview(bytes(size)), size
        packet.udp_length = codes.WRITE_LENGTH + size
        outer = Ipv6Header(own.address, encode_path(near.block, near.routes(plane, peer)[route])[0])
        ethernet = Ethernet(bytes.fromhex(own.gateway_mac.replace(":", "")), bytes(6))
        return Frame(packet, Ipv6Header(own.address, peer.address), ethernet, outer).stamped().encode()

    def port(self, gpu, plane=0):
        with namespaces.entered(self.handle.namespace(f"gpu{gpu}")):
            opened = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        for force_buffer in (32, 33):
            opened.setsockopt(socket.SOL_SOCKET, force_buffer, 16 << 20)
        opened.bind((f"plane{plane}", 0x86DD))
        return opened

    def deliver(self, source, destination, count=1, plane=0, **options):
        """The frames that arrive, of that many."""
        frame = self.frame(source, destination, plane, **options)
        with self.port(source, plane) as sender, self.port(destination, plane) as receiver:
            for _ in range(count):
                sender.send(frame)
            return arrivals(receiver, count)


_host = cache(load_host)


def arrivals(port, most, patience=0.15):
    frames = []
    while len(frames) < most and select.select([port], [], [], patience)[0]:
        frames.append(port.recv(9000))
    return [decode_ethernet(frame) for frame in frames]


@contextmanager
def own_lab(*settings, up=True):
    lab = LabUnderTest()
    try:
        if up:
            lab.up(*settings)
        yield lab
    finally:
        lab.do("down")
