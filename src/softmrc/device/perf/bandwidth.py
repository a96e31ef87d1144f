"""One end's stream of Writes, and its rate."""

from collections.abc import Sequence
from typing import Any

from softmrc.device.perf.plan import Plan
from softmrc.device.verbs.completions import Completion
from softmrc.device.verbs.memory import RemoteRegion
from softmrc.device.verbs.queue_pair import QueuePair
from softmrc.protocol.settings import PMTUS

_CQ_MOD, _CQ_MOD_UP_TO = 100, 8192  # as perftest has it, a larger message is always signalled
_PEAK_UP_TO = 20_000  # messages
# Far more than any window. A longer backlog would add no speed, and take seconds to post and to drain.
_MOST_POSTED = 16384  # packets, on all QPs together


class _Lane:
    def __init__(self, qp: QueuePair, remote: RemoteRegion | None) -> None:
        self.qp = qp
        self.remote = remote
        self.posted = self.completed = self.signalled = 0


class Stream:
    """Keeps up to `depth` writes outstanding on each QP. Times are nanoseconds."""

    def __init__(
        self, plan: Plan, ends: Sequence[tuple[QueuePair, RemoteRegion | None]], source: memoryview, now: int
    ) -> None:
        self._plan = plan
        self._lanes = {qp: _Lane(qp, remote) for qp, remote in ends}
        self._source = source
        packets = max(-(-len(source) // PMTUS[-1]), 1)
        self._depth = min(plan.depth, max(_MOST_POSTED // (plan.qps * packets), 2))
        self._every = min(plan.cq_mod or (_CQ_MOD if len(source) <= _CQ_MOD_UP_TO else 1), self._depth)
        self._start = self._last = now
        self._window = plan.window
        self._outstanding = self._counted = 0
        timed = plan.peak and plan.duration is None and plan.iterations * plan.qps <= _PEAK_UP_TO
        self._times: tuple[list[int], list[int]] | None = ([], []) if timed else None  # of posts, and of completions
        for lane in self._lanes.values():
            self._fill(lane, now)

    @property
    def is_done(self) -> bool:
        return self._outstanding == 0

    def handle(self, completions: Sequence[Completion], now: int) -> None:
        moved = {}
        for completion in completions:
            if not completion.received:
                lane = moved[completion.qp] = self._lanes[completion.qp]
                count, lane.completed = completion.wr_id - lane.completed, completion.wr_id
                self._outstanding -= count
                self._last = now
                if self._window is None or self._window[0] <= now - self._start < self._window[1]:
                    self._counted += count
                if self._times is not None:
                    self._times[1].extend([now] * count)
        for lane in moved.values():
            self._fill(lane, now)

    def figures(self) -> dict[str, Any]:
        """`peak` is in messages per second, and 0 where it was not measured."""
        span = self._last - self._start if self._window is None else self._window[1] - self._window[0]
        return {"messages": self._counted, "seconds": max(span, 1) / 1e9, "peak": self._peak()}

    def _fill(self, lane: _Lane, now: int) -> None:
        plan = self._plan
        if plan.duration is None:
            last = plan.iterations
        else:  # once the time is up, only as far as the next one that is signalled
            is_over = now - self._start >= plan.duration * 1e9
            last = lane.posted + (lane.signalled < lane.posted) if is_over else lane.posted + self._depth + 1
        room = min(lane.completed + self._depth, last) - lane.posted
        if room < plan.post_list and lane.posted + room < last and lane.signalled > lane.completed:
            return
        imm = 0 if plan.with_imm else None
        for left in reversed(range(room)):
            lane.posted += 1
            signaled = lane.posted - lane.signalled >= self._every or lane.posted == last
            lane.signalled = lane.posted if signaled else lane.signalled
            lane.qp.post_write(self._source, lane.remote, imm=imm, wr_id=lane.posted, signaled=signaled, more=left > 0)
        self._outstanding += room
        if self._times is not None:
            self._times[0].extend([now] * room)

    def _peak(self) -> float:
        """The best rate from one message's post to a later one's completion: over all, any half, and so on."""
        if self._times is None:
            return 0.0
        posts, completions = self._times
        spans = (len(posts) >> halvings for halvings in range(len(posts).bit_length()))
        return max(
            span * 1e9 / max(end - start, 1)
            for span in spans
            for start, end in zip(posts, completions[span - 1 :], strict=False)
        )
