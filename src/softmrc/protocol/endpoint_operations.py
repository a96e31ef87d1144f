"""EV probes and Port Status Updates, which are sent to a node and not to one of its QPs."""

from softmrc.protocol import codes
from softmrc.protocol.context import Outbox
from softmrc.protocol.packet import Packet
from softmrc.protocol.queue_pair import Qp


class EndpointOperations:
    """Answers each request, and passes its news to every QP that is connected to the sender."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._by_peer: dict[int, list[Qp]] = {}

    def add(self, qp: Qp) -> None:
        self._by_peer.setdefault(qp.context.peer, []).append(qp)

    def remove(self, qp: Qp) -> None:
        self._by_peer[qp.context.peer].remove(qp)
        if not self._by_peer[qp.context.peer]:
            del self._by_peer[qp.context.peer]

    def handle_packet(self, packet: Packet, ports: int, now: int) -> None:
        """`ports` is the mask of this node's ports whose links are up."""
        qps = self._by_peer.get(packet.source, [])
        if packet.opcode == codes.ENDPOINT_REQUEST:
            if packet.op == codes.PORT_STATUS:
                for qp in qps:
                    qp.ports.handle_update(ports, packet.port_status_mask, now)
            packet.owes_service_time = bool(qps) and qps[0].context.settings.service_time and not packet.tsr
            packet.time = now
            self._answer(packet)
        elif packet.opcode == codes.ENDPOINT_RESPONSE and packet.op == codes.EV_PROBE:
            for qp in qps:
                if qp.responder is not None:
                    qp.responder.reverse.handle_probe_answer(packet.psn & 0xFFFF)

    def _answer(self, request: Packet) -> None:
        """Turn a request into its response, which goes back the way it came."""
        request.opcode = codes.ENDPOINT_RESPONSE
        request.udp_length = codes.ENDPOINT_RESPONSE_LENGTH
        request.dscp = codes.DSCP_CONTROL
        request.marked = False
        request.destination = request.source
        request.source = self._outbox.node
        self._outbox.control.push(request)
