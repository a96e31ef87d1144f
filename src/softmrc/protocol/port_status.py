"""Port Status Updates: which planes work at each end of a connection (§7.4.7)."""

from softmrc.protocol import arithmetic, codes
from softmrc.protocol.context import QpContext

_REPEAT_ROUND_TRIPS = 32
_REPEATS_TO_FORGET = 4
_ALL_PORTS = 0xFFFFFFFF


class PortStatus:
    """Tells the peer of this node's dead ports, and keeps the QP off the dead ports of both.

    Updates are neither ordered nor resent. So they go out on every working plane, are repeated
    while a port is down and the QP is in use, and are forgotten when the repeats stop.
    """

    def __init__(self, context: QpContext) -> None:
        self.review_at = 0
        self._context = context
        self._told = _ALL_PORTS
        self._tell_at = 0
        self._peer_ports = _ALL_PORTS
        self._forget_at = codes.NEVER

    def handle_update(self, local_ports: int, peer_ports: int, now: int) -> None:
        """This is no use of the QP, or two ends with dead ports could prompt each other for ever."""
        self._peer_ports = peer_ports
        self._forget_at = now + _REPEATS_TO_FORGET * _REPEAT_ROUND_TRIPS * self._context.settings.round_trip
        self._context.paths.set_ports(local_ports, peer_ports)
        self.review_at = min(self.review_at, self._forget_at)

    def review(self, local_ports: int, now: int) -> None:
        """Call when this node's ports change, and at the QP's first use from `review_at` on."""
        context = self._context
        if now >= self._forget_at:
            self._peer_ports = _ALL_PORTS
            self._forget_at = codes.NEVER
        context.paths.set_ports(local_ports, self._peer_ports)
        all_ports = arithmetic.bit(context.paths.planes) - 1
        local_ports &= all_ports
        if local_ports != self._told & all_ports or (local_ports != all_ports and now >= self._tell_at):
            self._tell(local_ports, now)
        self.review_at = min(self._forget_at, codes.NEVER if local_ports == all_ports else self._tell_at)

    def _tell(self, local_ports: int, now: int) -> None:
        context = self._context
        self._told = local_ports
        self._tell_at = now + _REPEAT_ROUND_TRIPS * context.settings.round_trip
        for plane in range(context.paths.planes):
            ev = context.paths.any_ev_among(local_ports & arithmetic.bit(plane))
            if ev != codes.NONE:
                context.send_endpoint_request(codes.PORT_STATUS, ev, local_ports)
