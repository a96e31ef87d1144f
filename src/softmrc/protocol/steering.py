"""Asks a path policy for EVs, and holds it to the rules: denied EVs, ports with room."""

from softmrc.protocol import arithmetic, codes
from softmrc.protocol.context import QpContext
from softmrc.protocol.packet import Packet
from softmrc.protocol.paths.base import PathPolicy

_PROBES_REMEMBERED = 4096
# In a round trip. No window holds probes back, and those of many bad EVs could crowd out the data.
_PROBES_PER_PLANE = 4


class PolicyError(Exception):
    """A path policy gave an answer that cannot be used."""


class Steering:
    """Chooses the EVs of a requester's packets and probes."""

    def __init__(self, context: QpContext, policy: PathPolicy) -> None:
        self.policy = policy
        self._context = context
        self._paths = context.paths
        self._probes: dict[int, tuple[int, int]] = {}  # probe_id to EV and send time
        self._probe_id = 0
        self._budget = self._budget_until = 0
        self._burst_ev = self._burst_left = 0

    def choose(self, free: int, failed_ev: int, now: int) -> int:
        """The EV for a packet that leaves now by one of the `free` planes; NONE to wait."""
        free &= self._paths.usable
        if free == 0:
            return codes.NONE
        plane = 0
        for _ in range(self._paths.size):
            if failed_ev != codes.NONE:
                ev = self.policy.choose_repair(failed_ev, free, now)
            else:
                plane = self.policy.choose_plane(free, now)
                if plane == codes.NONE:
                    return codes.NONE
                self._check_plane(plane, free)
                ev = self.policy.choose_ev(plane, now)
            if ev == codes.NONE:
                return ev
            if failed_ev != codes.NONE or not 0 <= ev - plane * self._paths.stride < self._paths.stride:
                self._check_ev(ev)
                self._check_plane(self._paths.plane_of(ev), free)
            if self._paths.denied is None or not self._paths.is_denied(ev):
                return ev
        return self._paths.any_ev_among(free)

    def choose_in_burst(self, free: int, now: int) -> int:
        """As `choose`, for new data that stays on one EV for a few packets."""
        open_planes = free & self._paths.usable
        stays = self._burst_left > 0 and open_planes & arithmetic.bit(self._paths.plane_of(self._burst_ev)) != 0
        if not stays or self._paths.is_denied(self._burst_ev):
            self._burst_ev = self.choose(free, codes.NONE, now)
            self._burst_left = 1 if self._burst_ev == codes.NONE else self._context.settings.burst
        self._burst_left -= 1
        return self._burst_ev

    def probe_tail(self, first: bool, now: int) -> None:
        """Ask what has arrived: by the policy's choice, and if that did not help, by chance."""
        turn = self.policy.last_plane
        usable = self._paths.usable
        ev = self.choose(usable, codes.NONE, now) if first else self._paths.any_ev_among(usable)
        self.policy.last_plane = turn  # a probe takes no turn from data
        if ev != codes.NONE:
            self._send_probe(ev, now)

    def _send_probe(self, ev: int, now: int) -> None:
        """Send a reliability probe. It travels as data does, so its answer speaks for data."""
        context = self._context
        self._probe_id = (self._probe_id + 1) & 0xFFFF
        self._probes.pop((self._probe_id - _PROBES_REMEMBERED) & 0xFFFF, None)
        self._probes[self._probe_id] = (ev, now)
        probe = Packet()
        dscp = codes.DSCP_TRIMMABLE if context.settings.trimmable else codes.DSCP_NO_TRIM
        context.address(probe, codes.PROBE, codes.PROBE_LENGTH, dscp)
        context.route(probe, ev)
        probe.probe_id = self._probe_id
        probe.spdcid = context.qpn & 0xFFFF
        probe.dpdcid = context.peer_qpn & 0xFFFF
        context.outbox.control.push(probe)

    def send_due_probes(self, now: int) -> None:
        """Send the probes that the policy wants now, but for those whose EV is denied or whose port is down."""
        if now >= self._budget_until:
            self._budget_until = now + self._paths.round_trip
            self._budget = _PROBES_PER_PLANE * self._paths.planes
        while self._budget > 0 and (ev := self.policy.poll_probe(now)) != codes.NONE:
            self._budget -= 1
            self._check_ev(ev)
            if self._paths.usable & arithmetic.bit(self._paths.plane_of(ev)) and not self._paths.is_denied(ev):
                self._send_probe(ev, now)
        if self.policy.next_probe_at <= now:
            self.policy.next_probe_at = self._budget_until

    def take_probe(self, probe_id: int) -> tuple[int, int]:
        """The EV and send time of an answered probe; NONE for both if it is unknown."""
        return self._probes.pop(probe_id, (codes.NONE, codes.NONE))

    def _check_plane(self, plane: int, free: int) -> None:
        if not (0 <= plane < codes.MAX_PLANES and (free >> plane) & 1):
            raise PolicyError(f"{type(self.policy).__name__} chose plane {plane}, which is not among the free planes")

    def _check_ev(self, ev: int) -> None:
        if not self._paths.holds(ev):
            raise PolicyError(
                f"{type(self.policy).__name__} chose EV {ev}, which does not exist; choose among self.paths.evs(plane)"
            )
