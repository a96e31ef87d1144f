"""Measures how long each connection takes to get round a fault."""

from bisect import bisect_left
from collections.abc import Collection
from dataclasses import dataclass, field

from softmrc.engines.packet.measurement.counters import LossEvent
from softmrc.protocol.codes import NONE

ConnectionKey = tuple[int, int, int]  # the sending GPU, the receiving one, and its QPN


@dataclass(slots=True)
class ConnectionLosses:
    """One connection's losses to one fault."""

    first_loss: int
    last_resend: int | None = None


@dataclass(slots=True)
class FaultLosses:
    lost_packets: int = 0
    hits: dict[ConnectionKey, ConnectionLosses] = field(default_factory=dict)

    def bypass_times(self, failed: Collection[tuple[int, int]]) -> list[int]:
        """From the first loss until the last packet lost was sent again. Pairs of GPUs that failed have none."""
        return [
            hit.last_resend - hit.first_loss
            for key, hit in self.hits.items()
            if hit.last_resend is not None and key[:2] not in failed
        ]


class BypassTracker:
    """Matches losses with their resends, in the process of their sender. Nothing in the simulation reads it."""

    def __init__(self, faults: int) -> None:
        self.losses = [FaultLosses() for _ in range(faults)]
        self.unsettled: list[LossEvent] = []
        self._unrepaired: dict[tuple[int, int, int], list[ConnectionLosses]] = {}

    def settle(self, until: int) -> None:
        """Every event before `until` has been heard of."""
        # A resend that is lost as it leaves the NIC has the same time as its loss, and sorts first.
        self.unsettled.sort()
        count = bisect_left(self.unsettled, (until,))
        for time, gpu, qpn, psn, fault, source in self.unsettled[:count]:
            if fault == NONE:
                for hit in self._unrepaired.pop((gpu, qpn, psn), ()):
                    hit.last_resend = time
            else:
                losses = self.losses[fault]
                losses.lost_packets += 1
                hit = losses.hits.setdefault((source, gpu, qpn), ConnectionLosses(time))
                self._unrepaired.setdefault((gpu, qpn, psn), []).append(hit)
        del self.unsettled[:count]
