"""Everything that follows from an MRC scenario: its defaults, its packet sizes and its engine's settings."""

from collections.abc import Callable
from math import ceil
from pathlib import Path

from softmrc.errors import InputError
from softmrc.fabric.denylist import load_denylist
from softmrc.plugins import Plugin, find_controller, find_policy
from softmrc.protocol import codes
from softmrc.protocol.congestion.base import Network
from softmrc.protocol.packet import Packet
from softmrc.protocol.paths.path_set import MAX_ROUTES, HashedPaths, PathSet, RoutedPaths
from softmrc.protocol.randomness import RandomStream
from softmrc.protocol.settings import TIMEOUT_UNIT, QpSettings, nearest_timeout
from softmrc.scenario.design import ETHERNET_FRAMING, ETHERNET_HEADER, Design
from softmrc.scenario.scenario import Scenario
from softmrc.transports.mrc.pruning import Pruner
from softmrc.units import MAX_TIME, MILLISECOND, SECOND, format_size
from softmrc.wire.dscp import TRIMMED_SIZE

_IPV6_HEADER = 40
_QUEUES_WITHOUT_TRIMMING = 5


class MrcDesign(Design):
    def __init__(self, given: Scenario) -> None:
        super().__init__(given)
        self.taps: dict[int, Callable[[Packet, int, bool], None]] = {}  # by GPU
        fabric, transport, topology = given.fabric, given.transport, self.topology
        ip_headers = _IPV6_HEADER * (2 if transport.routing == "srv6" else 1)
        self.overhead = ip_headers + ETHERNET_HEADER + ETHERNET_FRAMING
        self.full_size = transport.pmtu + codes.WRITE_LENGTH + self.overhead
        self.trimmed_size = TRIMMED_SIZE + ETHERNET_FRAMING
        self.reply_size = codes.SACK_LENGTH + self.overhead

        byte_rate = topology.link_rate / 8 / SECOND
        bdp_packets = ceil(byte_rate * self.round_trip / self.full_size)
        self._size_queues(given, bdp_packets)
        # Deeper queues make honest packets later, so loss detection and the timer have to wait longer too.
        queue_delay = min(int(self.round_trip * max(self.queue / (bdp_packets * self.full_size), 1)), MAX_TIME // 100)
        timeout = transport.timeout
        if timeout is None:
            timeout = nearest_timeout(8 * queue_delay)
        search = transport.evs // topology.planes * self.round_trip  # time to probe every EV, three times over
        give_up = transport.give_up or min(max(10 * MILLISECOND, 100 * TIMEOUT_UNIT << timeout, search), MAX_TIME)

        queues = {"queue": self.queue, "ecn_min": self.ecn_min, "ecn_max": self.ecn_max}
        self._fill(given, queues, {"timeout": timeout, "give_up": give_up})

        self._pruner = None
        if transport.denylist is not None:
            try:
                self._pruner = Pruner(load_denylist(Path(transport.denylist), topology), topology)
            except InputError as error:
                raise type(error)(f"transport.denylist: {error}") from None
        self.policy = Plugin(
            find_policy(transport.paths, "transport.paths"), transport.path_options, "transport.path_options"
        )
        self.controller = Plugin(
            find_controller(transport.congestion, "transport.congestion"),
            transport.congestion_options,
            "transport.congestion_options",
            follows_rtt=not self.policy.is_published,
        )
        self.network = Network(
            round_trip=self.round_trip,
            plane_rate=byte_rate,
            planes=min(topology.planes, transport.evs),
            mtu=transport.pmtu + codes.WRITE_LENGTH + codes.NOMINAL_IP_LENGTH,
            mss=transport.pmtu,
            trimming=fabric.trimming,
            queue_delay=queue_delay,
        )
        self.settings = QpSettings(
            round_trip=self.round_trip,
            timeout=timeout,
            give_up=give_up,
            follows_rtt=not self.policy.is_published,
            queue_delay=queue_delay,
            pmtu=transport.pmtu,
            mpr=transport.mpr,
            mpr_dest=transport.mpr,
            sack_bytes=transport.sack_bytes,
            trimmable=fabric.trimming,
            learn_reverse_paths=self.policy.is_published,
        )

    def paths(self, source: int, destination: int, random: RandomStream) -> PathSet:
        planes, evs = self.topology.planes, self.scenario.transport.evs
        if self.scenario.transport.routing == "ecmp":
            return HashedPaths(planes, evs, random, self.round_trip)
        routes = min(self.topology.routes(source, destination), MAX_ROUTES // self.topology.t0_up * self.topology.t0_up)
        paths = RoutedPaths(planes, evs, routes, random, self.round_trip)
        return paths if self._pruner is None else self._pruner.prune(paths, source, destination, routes)

    def _size_queues(self, given: Scenario, bdp_packets: int) -> None:
        fabric = given.fabric
        depth = bdp_packets * (1 if fabric.trimming else _QUEUES_WITHOUT_TRIMMING)
        self.queue = depth * self.full_size if fabric.queue is None else fabric.queue
        if self.queue < self.full_size:
            raise InputError(
                f"fabric.queue: {format_size(self.queue)} holds no full packet; make it at least {self.full_size}"
            )
        marked_packets = min(bdp_packets, self.queue // self.full_size)
        usual_min = ceil(marked_packets / 5) * self.full_size
        usual_max = ceil(marked_packets * 4 / 5) * self.full_size
        self.ecn_max = max(usual_max, fabric.ecn_min or 0) if fabric.ecn_max is None else fabric.ecn_max
        self.ecn_min = min(usual_min, self.ecn_max) if fabric.ecn_min is None else fabric.ecn_min
