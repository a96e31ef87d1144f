"""Two ends of a connection under a fake clock."""

import heapq
import itertools
import random

from softmrc.protocol import codes
from softmrc.protocol.congestion.base import CongestionController, Network
from softmrc.protocol.context import QpContext
from softmrc.protocol.endpoint import Endpoint
from softmrc.protocol.packet import is_write
from softmrc.protocol.paths.path_set import RoutedPaths
from softmrc.protocol.paths.resilient import Resilient
from softmrc.protocol.queue_pair import Qp
from softmrc.protocol.randomness import RandomStream
from softmrc.protocol.receive.memory import Regions
from softmrc.protocol.receive.responder import Responder
from softmrc.protocol.send.requester import Requester
from softmrc.protocol.send.send_queue import Write
from softmrc.protocol.settings import QpSettings
from softmrc.wire import transport

from support.wire import encode_headers

US = 1_000_000
RTT = 8 * US
TIMEOUT = 65_536_000  # exponent 6
PMTU = 256
R_KEY = 0x77
VA = 0x1000


def unlimited(network):
    return CongestionController(network)


class End:
    """One node with one QP, and a region that the peer may write."""

    def __init__(self, node, first_psn, planes, routes, policy, controller, memory, region, seed, settings):
        settings = QpSettings(**{"round_trip": RTT, "timeout": 6, "give_up": 10_000 * US, "pmtu": PMTU, **settings})
        self.endpoint = Endpoint(node, planes)
        self.counts = self.endpoint.outbox
        self.paths = RoutedPaths(planes, planes * routes, routes, RandomStream(2 * seed + node), RTT)
        context = QpContext(self.endpoint.outbox, 0x11 + node, 1 - node, 0x12 - node, settings, self.paths)
        self.memory = bytearray(region)
        regions = memory or Regions()
        regions.register(R_KEY, VA, memoryview(self.memory))
        self.policy = policy(self.paths)
        network = Network(RTT, 0.00125, planes, settings.pmtu + 84, settings.pmtu, True)
        self.requester = Requester(context, first_psn, self.policy, controller(network))
        self.responder = Responder(context, first_psn, regions)
        self.qp = Qp(context, self.requester, self.responder)
        self.endpoint.add(self.qp)
        self.completions = []
        self.stuck_ports = 0  # the mask of those that are up, and never have room

    def write(self, data, now=0, offset=0, imm=None, wr_id=0, r_key=R_KEY):
        self.endpoint.post_write(self.qp, Write(wr_id, len(data), VA + offset, r_key, memoryview(data), imm), now)

    def post_receives(self, count):
        for wr_id in range(count):
            self.endpoint.post_receive(self.qp, wr_id)

    def poll(self, now=0):
        """Everything that it has to send."""
        packets = list(iter(lambda: self.endpoint.poll_control(now), None))
        packets += iter(lambda: self.endpoint.poll_data(self.endpoint.ports & ~self.stuck_ports, now), None)
        self.completions += iter(self.endpoint.poll_completion, None)
        return packets

    def take(self, packets, now=0):
        """Receive copies of these packets, and return what it sends in turn."""
        for packet in packets:
            self.endpoint.handle_packet(through_the_wire(packet), now)
        return self.poll(now)

    def wait(self, until=None):
        """Run the timers until one sends something or the QP fails. Returns that time and the packets."""
        while (now := self.endpoint.deadline) != codes.NEVER and (until is None or now <= until):
            self.endpoint.handle_timeout(now)
            if (packets := self.poll(now)) or self.qp.error:
                return now, packets
        return None, []


def pair(
    first_psn=100, planes=2, routes=4, policy=Resilient, controller=unlimited, memory=None, region=1 << 20, seed=1,
    responder=None, **settings,
):  # fmt: skip
    """`responder` holds settings in which the second end differs."""
    common = (first_psn, planes, routes, policy, controller)
    return (
        End(0, *common, None, region, seed, settings),
        End(1, *common, memory, region, seed, settings | (responder or {})),
    )


def through_the_wire(packet):
    """A copy that has only what the headers can carry."""
    payload = bytes(packet.payload or b"") + bytes(transport.pad_length(packet))
    data = encode_headers(packet) + payload
    assert len(data) + 12 == packet.udp_length
    copy = transport.decode(memoryview(data), len(data))
    for name in ("source", "destination", "plane", "ev", "dscp", "marked", "udp_length"):
        setattr(copy, name, getattr(packet, name))
    return copy


def changed(packet, **fields):
    copy = through_the_wire(packet)
    for name, value in fields.items():
        setattr(copy, name, value)
    return copy


def of_kind(packets, opcode):
    return [packet for packet in packets if packet.opcode == opcode]


def writes(packets):
    return [packet for packet in packets if is_write(packet.opcode)]


def pattern(size, seed=0):
    return random.Random(seed).randbytes(size)


class Channel:
    """Joins two ends. `fate(packet, now)` gives (delay, packet) for each copy that arrives."""

    def __init__(self, ends, fate=lambda packet, now: [(RTT // 2, packet)]):
        self.ends = ends
        self.fate = fate
        self.now = 0
        self.sent = []
        self._in_flight = []
        self._order = itertools.count()

    def run(self, until=codes.NEVER - 1, most_steps=400_000):
        for _ in range(most_steps):
            for end in self.ends:
                for packet in end.poll(self.now):
                    self.sent.append((self.now, packet))
                    for delay, copy in self.fate(packet, self.now):
                        heapq.heappush(self._in_flight, (self.now + delay, next(self._order), through_the_wire(copy)))
            arrival = self._in_flight[0][0] if self._in_flight else codes.NEVER
            now = min(arrival, *(end.endpoint.deadline for end in self.ends))
            if now > until:
                return
            self.now = now
            if now == arrival:
                packet = heapq.heappop(self._in_flight)[2]
                self.ends[packet.destination].endpoint.handle_packet(packet, now)
            else:
                for end in self.ends:
                    end.endpoint.handle_timeout(now)
        raise AssertionError("the engines never came to rest")
