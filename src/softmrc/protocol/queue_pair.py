"""A QP: a requester and a responder that fail together."""

from softmrc.protocol import codes
from softmrc.protocol.completion import Status
from softmrc.protocol.context import QpContext
from softmrc.protocol.packet import Packet
from softmrc.protocol.port_status import PortStatus
from softmrc.protocol.receive.responder import Responder
from softmrc.protocol.send.requester import Requester


class Qp:
    """Either half may be left out, when data goes only one way. `error` is set in the ERROR state."""

    def __init__(self, context: QpContext, requester: Requester | None, responder: Responder | None) -> None:
        self.context = context
        self.requester = requester
        self.responder = responder
        self.ports = PortStatus(context)
        self.error: Status | None = None
        # The endpoint's: this QP's place among those ready to send, and among the timers
        self.next_ready: Qp | None = None
        self.listed = False
        self.armed_at = codes.NEVER

    def start(self, requester: Requester | None) -> None:
        """Take a new requester and forget every time, so that the driver's clock may begin again."""
        self.requester = requester
        self.ports = PortStatus(self.context)
        self.armed_at = codes.NEVER
        if self.responder is not None:
            self.responder.reverse.forget_time()

    def handle_packet(self, packet: Packet, now: int) -> bool:
        """True if it was for the requester, which may now have more to send or another deadline."""
        opcode = packet.opcode
        if opcode in (codes.SACK, codes.NACK, codes.ACK):
            if self.requester is not None and self.error is None:
                self._handle_reply(self.requester, packet, now)
            return True
        responder = self.responder
        if responder is None:
            return False
        if self.error is not None:
            responder.handle_request_in_error(packet, now)
        elif opcode == codes.PROBE:
            responder.handle_probe(packet, now)
        else:
            responder.handle_request(packet, now)
            if responder.error is not None:
                self.fail(responder.error, Status.FLUSHED)
        return False

    def handle_timeout(self, now: int) -> None:
        if self.requester is not None and self.error is None:
            self.requester.handle_timeout(now)
            if self.requester.error is not None:
                self.fail(self.requester.error, self.requester.error)

    def fail(self, error: Status, oldest_write: Status) -> None:
        """Enter ERROR: the oldest write ends as `oldest_write`, and all other work is flushed."""
        self.error = error
        self.context.outbox.failures += 1
        if self.requester is not None:
            self.requester.queue.flush(oldest_write)
        if self.responder is not None:
            self.responder.flush()

    def _handle_reply(self, requester: Requester, packet: Packet, now: int) -> None:
        if packet.opcode == codes.SACK:
            requester.handle_sack(packet, now)
        elif packet.opcode == codes.NACK:
            requester.handle_nack(packet, now)
        else:
            requester.handle_ack(packet, now)
        if requester.error is not None:
            self.fail(requester.error, requester.error)
        elif self.responder is not None and packet.opcode == codes.SACK:
            self.responder.reverse.handle_own_sack(packet.entropy, now)
