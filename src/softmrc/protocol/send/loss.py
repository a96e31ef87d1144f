"""When a packet is overdue (§7.4.5). The specification leaves the algorithm open."""

from softmrc.protocol.send.rtt import RttEstimator
from softmrc.protocol.settings import QpSettings

_MOST_PROBE_DOUBLINGS = 5


class LossDetector:
    """A packet is lost once a SACK shows it missing and echoes one sent a `margin` later, on any EV.

    Comparing across EVs is what finds a black hole, where nothing later arrives on the same EV. The
    margin allows for one path's queues being full while another's are empty, and widens whenever a
    packet given up on arrives after all. Nor is a packet lost that is younger than the slowest recent
    round trip. When the sender falls quiet, a probe stands in for later data.
    """

    def __init__(self, settings: QpSettings, rtt: RttEstimator) -> None:
        self._settings = settings
        self._rtt = rtt
        self._least_margin = self._margin = settings.queue_delay * 5 // 4
        self._quiet_since = 0
        self._probes_in_a_row = 0

    def note_loss(self) -> None:
        self._margin -= (self._margin - self._least_margin) >> 6

    def note_mistake(self) -> None:
        round_trip = self._settings.round_trip * (self._rtt.wait // self._settings.base_wait)
        self._margin = min(self._margin + (round_trip >> 2), self._rtt.most_margin())

    def note_sent(self, now: int) -> None:
        self._quiet_since = now
        self._probes_in_a_row = 0

    def note_probe(self, now: int) -> bool:
        """True for the first since data was last sent."""
        self._quiet_since = now
        self._probes_in_a_row = min(self._probes_in_a_row + 1, _MOST_PROBE_DOUBLINGS)
        return self._probes_in_a_row == 1

    def overdue_before(self, echo_sent_at: int, now: int) -> int:
        """A missing packet is lost if it was sent before this."""
        return min(echo_sent_at - self._present_margin(), now - self._longest_trip())

    def patience(self) -> int:
        """How long an answer may take before it is worth asking again."""
        return max(self._present_margin(), self._longest_trip()) + 1

    def probe_at(self) -> int:
        return self._quiet_since + (self.patience() << max(self._probes_in_a_row - 1, 0))

    def _longest_trip(self) -> int:
        return self._rtt.slowest + (self._rtt.slowest >> 2)

    def _present_margin(self) -> int:
        """The path may have been longer when it was widened."""
        return min(self._margin, self._rtt.most_margin())
