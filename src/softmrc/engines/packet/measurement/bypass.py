"""Measures how long each connection takes to get round a fault."""

from bisect import bisect_left

from softmrc.engines.packet.measurement.counters import LossEvent
from softmrc.protocol.codes import NONE
from softmrc.results.records import ConnectionLosses, FaultLosses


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
