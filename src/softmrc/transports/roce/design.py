"""Everything that follows from a RoCE scenario: its thresholds and its timers."""

from softmrc.engines.packet.switches.shared_buffer.design import SharedBufferDesign
from softmrc.errors import InputError
from softmrc.scenario.scenario import Scenario
from softmrc.transports.roce import frames, profiles
from softmrc.transports.roce.keys import RoceTransport
from softmrc.units import MICROSECOND

_TIMEOUT_UNIT = 4_096_000
_DEFAULT_TIMEOUT = 16  # 268 ms. Seven retries then outlast the default reconvergence
_NAK_REPEAT = 500 * MICROSECOND  # as in HPCC's model
_REORDER_ROUND_TRIPS = 10


class RoceDesign(SharedBufferDesign):
    """`dcqcn` is None if there is no congestion control."""

    def __init__(self, given: Scenario) -> None:
        super().__init__(given)
        fabric, transport, topology = given.fabric, given.transport, self.topology
        assert isinstance(transport, RoceTransport)
        self.pfc, self.reconverge, self.retries = transport.pfc, transport.reconverge, transport.retries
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
            ecn_min = self.dcqcn.kmin if fabric.ecn_min is None else fabric.ecn_min
            ecn_max = max(self.dcqcn.kmax if fabric.ecn_max is None else fabric.ecn_max, ecn_min)
            self.marking = (ecn_min, ecn_max, self.dcqcn.pmax)
            filled["congestion_options"] = self.dcqcn.model_dump()
        elif transport.congestion_options:
            raise InputError('transport.congestion_options: congestion = "none" takes none; remove them')
        self._fill(given, self._size_buffers(given), filled)
