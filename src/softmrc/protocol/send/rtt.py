"""What the measured round trips mean for the timers."""

from softmrc.protocol import codes
from softmrc.protocol.settings import LONGEST_WAIT, QpSettings

_WAIT_IN_ROUND_TRIPS = 3
_QUEUES_ON_A_PATH = 3


class RttEstimator:
    """`wait` is the timer's base wait, and `slowest` a fading maximum of the round trips that fit within it.

    The path's round trip is that of the latest packet to be answered, in the order of sending. One slow
    path among quick ones is always overtaken, so its packets are still resent and not waited for. Once that round
    trip is more than half of the timeout, the wait doubles until it holds three, as if a larger timeout had been set.
    `overlong` counts the round trips in a row that were longer than the timeout, or than full queues can explain.
    """

    def __init__(self, settings: QpSettings) -> None:
        self.wait = settings.base_wait
        self.slowest = settings.round_trip
        self.overlong = 0
        self._settings = settings
        self._latest_sent_at = codes.NONE
        self._longest_usual = min(settings.round_trip + _QUEUES_ON_A_PATH * settings.queue_delay, settings.base_wait)

    def note(self, rtt: int, sent_at: int, is_probe: bool) -> None:
        """On slow links a probe is far quicker than data, so it never shortens the wait."""
        if sent_at >= self._latest_sent_at:
            if not is_probe:
                self._latest_sent_at = sent_at
                self.wait = self._settings.base_wait
                self.overlong = self.overlong + 1 if rtt > self._longest_usual else 0
            self._outlast(rtt)
        faded = self.slowest - ((self.slowest - rtt) >> 5)
        self.slowest = min(max(rtt, faded), self.most_margin())

    def note_early_timeout(self, least_rtt: int) -> None:
        """A packet that the timer gave up on arrived after all. If all do, no round trip is ever measured."""
        self.overlong += 1
        self._outlast(least_rtt)
        self.slowest = min(max(least_rtt, self.slowest), self.most_margin())

    def most_margin(self) -> int:
        """Fast loss detection has to come before the timer."""
        return max(self._settings.queue_delay * 5 // 4, self.wait // 2)

    def _outlast(self, rtt: int) -> None:
        if self._settings.follows_rtt and 2 * rtt > self._settings.base_wait:
            while self.wait < min(_WAIT_IN_ROUND_TRIPS * rtt, LONGEST_WAIT):
                self.wait *= 2
