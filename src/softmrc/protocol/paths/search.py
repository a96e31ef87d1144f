"""How `resilient` looks for a way through when every path has fallen silent."""

from softmrc.protocol.paths.path_set import PathSet

_BATCHES_PER_SWEEP = 8
_PAUSES_PER_SILENCE = 16


class PathSearch:
    """Probes every EV in turn, a batch at a time, and ever less often.

    A peer that was only slow answers all of the probes in the end. If it answers few, most paths are dead.
    """

    def __init__(self, paths: PathSet, now: int, least_pause: int) -> None:
        self.due_at = now
        self._paths = paths
        self._began_at = self._batch_at = now
        self._least_pause = least_pause
        self._turn = paths.random.below(paths.size)
        self._left_in_batch = 0
        self._asked = 0
        self._answered: set[int] = set()

    def next_ev(self, now: int) -> int:
        paths = self._paths
        if self._left_in_batch == 0:
            self._left_in_batch = max(paths.planes, -(-paths.size // _BATCHES_PER_SWEEP))
            self._batch_at = now
        self._left_in_batch -= 1
        if self._left_in_batch == 0:
            self.due_at = self._batch_at + max(self._least_pause, (now - self._began_at) // _PAUSES_PER_SILENCE)
        self._turn = (self._turn + 1) % paths.size
        place, plane = divmod(self._turn, paths.planes)
        self._asked += paths.usable >> plane & 1
        return plane * paths.stride + place

    def note_answer(self, ev: int, sent_at: int, now: int) -> None:
        """After the first, the others get as long again to come in."""
        if not self._answered:
            self.due_at = now + max(now - sent_at, self._paths.round_trip)
        self._answered.add(ev)

    def suspects(self) -> list[int]:
        """Once it is over: the EVs that should prove themselves before they carry data."""
        if not 0 < len(self._answered) <= self._asked // 2:
            return []
        return [ev for ev in range(self._paths.size) if ev not in self._answered]
