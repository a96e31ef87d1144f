"""What `published` and `resilient` share: EV states, driven by feedback and by probes (§9.3)."""

from heapq import heappop, heappush

from softmrc.protocol import codes
from softmrc.protocol.feedback import Feedback
from softmrc.protocol.paths.base import PathPolicy
from softmrc.protocol.paths.ev_table import EvTable
from softmrc.protocol.paths.path_set import PathSet


def check_whole(name: str, value: object, least: int) -> None:
    if not (isinstance(value, int) and least <= value <= 1_000_000):
        raise ValueError(f"{name} must be a whole number from {least} to 1000000, not {value!r}")


class ProbingPolicy(PathPolicy):
    """Skips an EV once after a mark or a trim, and probes the ASSUMED_BAD ones until they answer.

    The wait between an EV's probes doubles, up to `probe_interval` round trips. It may then creep on to `_last_wait`.
    """

    def __init__(self, paths: PathSet, probe_interval: int) -> None:
        PathPolicy.__init__(self, paths)
        check_whole("probe_interval", probe_interval, 1)
        self.table = EvTable(paths)
        self._longest_wait = self._last_wait = probe_interval * paths.round_trip
        self._probe_queue: list[tuple[int, int, int]] = []  # due time, EV and the wait after it
        self._probe_due: dict[int, int] = {}

    def choose_ev(self, plane: int, now: int) -> int:
        return self.table.next_ev(plane)

    def on_ack(self, feedback: Feedback) -> None:
        if feedback.marked:
            self.table.skip_once(feedback.ev)

    def on_trim(self, feedback: Feedback) -> None:
        if not feedback.last_hop:
            self.table.skip_once(feedback.ev)

    def on_denial(self, ev: int, denied: bool) -> None:
        if denied or self.table.state(ev) == codes.DENIED:
            self._probe_due.pop(ev, None)
            self.table.set_state(ev, codes.DENIED if denied else codes.GOOD)

    def poll_probe(self, now: int) -> int:
        while self._probe_queue:
            due, ev, wait = self._probe_queue[0]
            if due > now:
                self.next_probe_at = due
                return codes.NONE
            heappop(self._probe_queue)
            if self._probe_due.get(ev) == due:
                crept = min(wait + wait // 16, self._last_wait)
                self._schedule_probe(ev, now + wait, max(min(2 * wait, self._longest_wait), crept))
                return ev
        self.next_probe_at = codes.NEVER
        return codes.NONE

    def _retire(self, ev: int, probe_at: int, wait: int) -> None:
        if self.table.state(ev) <= codes.SKIP:
            self.table.set_state(ev, codes.ASSUMED_BAD)
            self._schedule_probe(ev, probe_at, min(wait, self._longest_wait))

    def _restore(self, ev: int, marked: bool) -> None:
        if self.table.state(ev) == codes.ASSUMED_BAD:
            self._probe_due.pop(ev, None)
            self.table.set_state(ev, codes.SKIP if marked else codes.GOOD)

    def _schedule_probe(self, ev: int, due: int, wait: int) -> None:
        self._probe_due[ev] = due
        heappush(self._probe_queue, (due, ev, wait))
        self.next_probe_at = min(self.next_probe_at, due)
