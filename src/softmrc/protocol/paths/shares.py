"""Gives a plane that is slower than the others a smaller share of the packets."""

from softmrc.protocol import arithmetic

_LEAST_SHARE = 1 / 64
_CUT = 0.7
_GROWTH = 0.04
_WEIGHT = 0.125


class PlaneShares:
    """Every two round trips, a plane whose packets were much later than the best plane's loses share.

    Shares are relative, with the largest among the planes in use always 1. So congestion on all
    of those at once, which is the congestion controller's business, holds nothing back.
    """

    def __init__(self, planes: int, round_trip: int) -> None:
        self.limited = 0  # the mask of planes with less than a full share
        self.in_use = arithmetic.bit(planes) - 1  # the mask of planes that are not dead
        self._planes = planes
        self._round_trip = round_trip
        self._review_at = 0
        self._total = float(planes)
        self._sent = 0
        self._shares: list[float] = arithmetic.per_plane(1)
        self._next_turn: list[float] = arithmetic.per_plane(0)
        self._rtts: list[float] = arithmetic.per_plane(0)  # smoothed; 0 before the first sample
        self._sampled = 0  # the mask of planes heard from since the last review

    def note_rtt(self, plane: int, rtt: int, now: int) -> None:
        self._rtts[plane] += (rtt - self._rtts[plane]) * (_WEIGHT if self._rtts[plane] else 1.0)
        self._sampled |= arithmetic.bit(plane)
        if now >= self._review_at:
            self._review_at = now + 2 * self._round_trip
            self._review()

    def note_sent(self, plane: int) -> None:
        self._sent += 1
        if self.limited & arithmetic.bit(plane):
            # A turn taken late is not lost, up to one round of the planes.
            earliest = max(self._next_turn[plane], self._sent - self._total)
            self._next_turn[plane] = earliest + self._total / self._shares[plane]

    def held_back(self) -> int:
        """The mask of planes that have had their share for now."""
        mask = 0
        if self.limited:
            for plane in range(self._planes):
                if self._next_turn[plane] > self._sent:
                    mask |= arithmetic.bit(plane)
        return mask & self.limited

    def _review(self) -> None:
        best = float("inf")
        for plane in range(self._planes):
            if self._sampled & arithmetic.bit(plane):
                best = min(best, self._rtts[plane])
        # In proportion to the best, because congestion on all the planes makes each one's delay noisy.
        too_late = best + max(best, self._round_trip) / 2
        largest = _LEAST_SHARE
        for plane in range(self._planes):
            if self._sampled & arithmetic.bit(plane) and self._rtts[plane] > too_late:
                self._shares[plane] = max(self._shares[plane] * _CUT, _LEAST_SHARE)
                self._rtts[plane] = best  # a further cut needs new evidence
            else:
                self._shares[plane] = min(self._shares[plane] + _GROWTH, 1.0)
            if self.in_use & arithmetic.bit(plane):
                largest = max(largest, self._shares[plane])
        self.limited = self._sampled = 0
        self._total = 0.0
        for plane in range(self._planes):
            self._shares[plane] = min(self._shares[plane] / largest, 1.0)
            if self.in_use & arithmetic.bit(plane):
                self._total += self._shares[plane]
            if self._shares[plane] < 1:
                self.limited |= arithmetic.bit(plane)
