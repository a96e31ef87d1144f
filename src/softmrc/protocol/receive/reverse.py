"""Which way SACKs, NACKs and ACKs go back (§9.3)."""

from softmrc.protocol import arithmetic, codes
from softmrc.protocol.context import QpContext
from softmrc.protocol.packet import Packet

_PROBES_REMEMBERED = 8


class ReversePaths:
    """A reply takes its trigger's plane, and by default its EV: that path has just been seen to work.

    With `learn_reverse_paths` it takes the plane's last proven EV, as production NICs do. SACKs of
    the QP's own data prove EVs; failing those, one EV probe per round trip does.
    """

    def __init__(self, context: QpContext) -> None:
        self._context = context
        self._learns = context.settings.learn_reverse_paths
        self._proven: dict[int, int] = {}
        self._probes: dict[int, int] = {}
        self._probe_at = 0
        self._duplicates_in_a_row = 0

    def forget_time(self) -> None:
        self._probe_at = 0

    def handle_request(self, duplicate: bool, now: int) -> None:
        self._duplicates_in_a_row = self._duplicates_in_a_row + 1 if duplicate else 0
        if self._learns and now >= self._probe_at:
            self._probe_at = now + self._context.settings.round_trip
            self._probe()

    def handle_probe_answer(self, identifier: int) -> None:
        ev = self._probes.pop(identifier, codes.NONE)
        if ev != codes.NONE:
            self._proven[self._context.paths.plane_of(ev)] = ev

    def handle_own_sack(self, entropy: int, now: int) -> None:
        ev = self._context.paths.find(entropy) if self._learns else codes.NONE
        if ev != codes.NONE:
            self._proven[self._context.paths.plane_of(ev)] = ev
            self._probe_at = now + self._context.settings.round_trip

    def route(self, reply: Packet) -> None:
        """Steer a reply that still has its trigger's plane and EV."""
        ev = codes.NONE
        # A run of duplicates hints that replies are being lost, so every other one tries elsewhere.
        replies_lost = self._duplicates_in_a_row > 0 and self._duplicates_in_a_row % 2 == 0
        if replies_lost or not self._context.paths.ports_up & arithmetic.bit(reply.plane):
            ev = self._context.paths.any_ev_among(self._context.paths.usable)
        elif self._learns:
            ev = self._proven.get(reply.plane, codes.NONE)
        if ev != codes.NONE:
            self._context.route(reply, ev)

    def _probe(self) -> None:
        ev = self._context.paths.any_ev_among(self._context.paths.usable)
        if ev == codes.NONE:
            return
        if len(self._probes) == _PROBES_REMEMBERED:
            del self._probes[next(iter(self._probes))]
        self._probes[self._context.send_endpoint_request(codes.EV_PROBE, ev, 0)] = ev
