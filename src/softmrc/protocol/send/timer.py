"""The QP's retransmission timer, its retry count, and giving up (§7.4.1, §7.4.2)."""

from softmrc.protocol.send.rtt import RttEstimator
from softmrc.protocol.settings import LONGEST_WAIT, MAX_TIMEOUT, QpSettings

_LONGEST_WAIT = LONGEST_WAIT
_MOST_DOUBLINGS = MAX_TIMEOUT
# A peer that answers but receives nothing gets this many times the patience of a silent one.
_STALL_FACTOR = 10


class RetryTimer:
    """Retries count from the last progress. Back-off counts from the last word of the peer."""

    def __init__(self, settings: QpSettings, rtt: RttEstimator) -> None:
        self._settings = settings
        self._rtt = rtt
        self._retries = 0
        self._timeouts = 0
        self._expired_at = 0
        self._heard_at = 0
        self._progress_at = 0

    def note_progress(self, now: int) -> None:
        """Something new arrived, or an idle QP was given work."""
        self._retries = 0
        self._progress_at = now
        self.note_word(now)

    def note_word(self, now: int) -> None:
        self._timeouts = 0
        self._heard_at = now

    def excuse(self, until: int) -> None:
        """The QP had nothing in flight until then, so the peer owed it nothing."""
        self._heard_at = max(self._heard_at, until)
        self._progress_at = max(self._progress_at, until)

    def is_backing_off(self) -> bool:
        return self._timeouts > 0

    def count_retry(self) -> bool:
        """False once the retries are used up."""
        self._retries += 1
        return self._settings.retry_limit < 0 or self._retries <= self._settings.retry_limit

    def expire(self, now: int) -> bool:
        self._timeouts += 1
        self._expired_at = now
        return self.count_retry()

    def expires_at(self, oldest_sent_at: int) -> int:
        wait = self._rtt.wait
        if self._timeouts == 0:
            return oldest_sent_at + wait
        doublings = min(self._timeouts - self._settings.linear_retries, _MOST_DOUBLINGS)
        while doublings > 0 and wait < _LONGEST_WAIT:
            wait *= 2
            doublings -= 1
        return max(oldest_sent_at, self._expired_at) + wait

    def silent_at(self) -> int:
        return self._heard_at + self._settings.give_up

    def stalled_at(self) -> int:
        return self._progress_at + _STALL_FACTOR * self._settings.give_up
