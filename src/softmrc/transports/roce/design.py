"""Everything that follows from a RoCE scenario: its buffers, its thresholds and its timers."""

from softmrc.errors import InputError
from softmrc.fabric.topology import Element
from softmrc.scenario.design import Design
from softmrc.scenario.scenario import Scenario
from softmrc.transports.roce import frames, profiles
from softmrc.units import MICROSECOND, SECOND, format_size, rounded_size

_TIMEOUT_UNIT = 4_096_000
_DEFAULT_TIMEOUT = 16  # 268 ms. Seven retries then outlast the default reconvergence
_MOST_PORTS = 0xFFFF
_BUFFER_PER_GBPS_OF_PORT = 320_000  # as in HPCC's model
_BUFFER_PER_GBPS_OF_SWITCH = 3125  # 160 MB at 51.2 Tb/s
_MOST_BUFFER = 160 * 10**6
_HEADROOM_PACKETS = 4
_NAK_REPEAT = 500 * MICROSECOND  # as in HPCC's model
_REORDER_ROUND_TRIPS = 10


class RoceDesign(Design):
    """`dcqcn` is None if there is no congestion control. `shared` is each tier's buffer, less its headroom."""

    def __init__(self, given: Scenario) -> None:
        super().__init__(given)
        fabric, transport, topology = given.fabric, given.transport, self.topology
        self.adaptive = transport.routing == "adaptive"
        self.full_size = transport.pmtu + frames.HEADERS + frames.RETH
        self.reply_size = frames.ACK_SIZE
        timeout = _DEFAULT_TIMEOUT if transport.timeout is None else transport.timeout
        self.timeout = _TIMEOUT_UNIT << timeout
        patience = _REORDER_ROUND_TRIPS * self.round_trip
        self.nak_interval = patience if self.adaptive else max(_NAK_REPEAT, patience)

        filled: dict[str, object] = {"timeout": timeout}
        self.dcqcn = None
        if transport.congestion == "dcqcn":
            self.dcqcn = profiles.resolve(transport.congestion_options, topology.link_rate)
            self.ecn_min = self.dcqcn.kmin if fabric.ecn_min is None else fabric.ecn_min
            self.ecn_max = max(self.dcqcn.kmax if fabric.ecn_max is None else fabric.ecn_max, self.ecn_min)
            filled["congestion_options"] = self.dcqcn.model_dump()
        elif transport.congestion_options:
            raise InputError('transport.congestion_options: congestion = "none" takes none; remove them')
        if fabric.queue is not None and transport.pfc:
            raise InputError("fabric.queue: PFC has no limit per queue; set fabric.buffer, or transport.pfc = false")

        tiers = range(topology.tiers)
        capacity = max(sum(topology.rate(tier, far) * count for far, count in self._ports(tier)) for tier in tiers)
        usual = min(_BUFFER_PER_GBPS_OF_PORT * topology.link_rate // 10**9, _MOST_BUFFER)
        self.buffer = fabric.buffer or max(usual, _BUFFER_PER_GBPS_OF_SWITCH * capacity // 10**9, 1000 * self.full_size)
        self.shared = [self._shared(given, tier) for tier in tiers]
        self._fill(given, {"buffer": self.buffer}, filled)

    def headroom(self, tier: int, far_tier: int) -> int:
        """What can still arrive by a port after it has decided to pause its neighbour."""
        there_and_back = self.topology.delay(tier, far_tier) + self.topology.delay(far_tier, tier)
        return self.topology.rate(tier, far_tier) * there_and_back // 8 // SECOND + _HEADROOM_PACKETS * self.full_size

    def _ports(self, tier: int) -> list[tuple[int, int]]:
        """The tiers that a switch has links to, and how many."""
        switch = Element(tier, 0)
        sides = [(tier - 1, len(self.topology.below(switch))), (tier + 1, len(self.topology.above(switch)))]
        return [(far, count) for far, count in sides if count]

    def _shared(self, given: Scenario, tier: int) -> int:
        ports = sum(count for _, count in self._ports(tier))
        if ports > _MOST_PORTS:
            raise InputError(
                f"fabric: a T{tier} would have {ports:,} ports, and under RoCE the most is {_MOST_PORTS:,}"
            )
        headroom = sum(self.headroom(tier, far) * count for far, count in self._ports(tier)) * given.transport.pfc
        least = headroom + ports * (given.fabric.pause_at or self.full_size)
        if self.buffer < least:
            what = f"its {ports} ports need {rounded_size(headroom)} of headroom for PFC, and more besides"
            raise InputError(
                f"fabric.buffer: a T{tier}'s {format_size(self.buffer)} is too little; "
                f"{what if headroom else 'each port needs a packet'}. "
                f"Make it at least {-(-least // 10**6)}MB{', or shorten the cables' if headroom else ''}"
            )
        return self.buffer - headroom
