"""QPs that share one congestion window, and take turns at it."""

from softmrc.protocol import codes
from softmrc.protocol.congestion.base import CongestionController
from softmrc.protocol.send.rtt import RttEstimator
from softmrc.protocol.settings import QpSettings


class QpGroup:
    """For QPs that send to one peer over the same paths. Together they load those paths as one QP would.

    Only the `holder`, a QPN, sends new data. Its turn is as many packets as draw one SACK, so that many QPs cost no
    more replies than one, and none is left with packets in flight that the peer has no reason to answer.
    """

    def __init__(self, settings: QpSettings, controller: CongestionController) -> None:
        self.controller = controller
        self.rtt = RttEstimator(settings)
        self.bytes_in_flight = 0
        self.heard_at = 0
        self.holder = codes.NONE
        self._turn = self._turn_left = max(settings.sack_bytes // settings.pmtu, 1)
        self._waiting: dict[int, None] = {}  # in order

    def join(self, qpn: int) -> None:
        """The QP has new data to send."""
        if qpn != self.holder:
            self._waiting[qpn] = None
            if self.holder == codes.NONE:
                self._pass_turn()

    def leave(self, qpn: int) -> None:
        if qpn == self.holder:
            self._pass_turn()
        else:
            self._waiting.pop(qpn, None)

    def note_sent(self) -> None:
        self._turn_left -= 1
        if self._turn_left <= 0 and self._waiting:
            self._waiting[self.holder] = None
            self._pass_turn()

    def _pass_turn(self) -> None:
        self._turn_left = self._turn
        self.holder = next(iter(self._waiting), codes.NONE)
        self._waiting.pop(self.holder, None)
