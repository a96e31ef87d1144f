"""Asks a path policy for EVs, and holds it to the rules: denied EVs, ports with room."""

from softmrc.protocol import arithmetic, codes
from softmrc.protocol.context import QpContext
from softmrc.protocol.paths.base import PathPolicy


class PolicyError(Exception):
    """A path policy gave an answer that cannot be used."""


class Steering:
    """Chooses the EVs of a requester's packets and probes."""

    def __init__(self, context: QpContext, policy: PathPolicy) -> None:
        self.policy = policy
        self._context = context
        self._paths = context.paths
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
                self.check_ev(ev)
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

    def _check_plane(self, plane: int, free: int) -> None:
        if not (0 <= plane < codes.MAX_PLANES and (free >> plane) & 1):
            raise PolicyError(f"{type(self.policy).__name__} chose plane {plane}, which is not among the free planes")

    def check_ev(self, ev: int) -> None:
        if not self._paths.holds(ev):
            raise PolicyError(
                f"{type(self.policy).__name__} chose EV {ev}, which does not exist; choose among self.paths.evs(plane)"
            )
