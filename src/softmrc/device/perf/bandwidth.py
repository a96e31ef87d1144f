"""One end's stream of Writes, and its rate."""

from collections.abc import Sequence
from typing import Any

from softmrc.device.perf.config import PerfConfig
from softmrc.device.verbs.completions import Completion
from softmrc.device.verbs.memory import RemoteRegion
from softmrc.device.verbs.queue_pair import QueuePair
from softmrc.protocol.settings import PMTUS

_CQ_MOD, _CQ_MOD_UP_TO = 100, 8192  # as perftest has it, a larger message is always signalled
_PEAK_UP_TO = 20_000  # messages
# Far more than any window. A longer backlog would add no speed, and take seconds to post and to drain.
_MOST_POSTED = 16384  # packets, on all QPs together


class _SendQueueState:
    def __init__(self, qp: QueuePair, remote: RemoteRegion | None) -> None:
        self.qp = qp
        self.remote = remote
        self.posted = self.completed = self.signalled = 0


class WriteStream:
    """Keeps up to `depth` writes outstanding on each QP. Times are nanoseconds."""

    def __init__(
        self, config: PerfConfig, ends: Sequence[tuple[QueuePair, RemoteRegion | None]], source: memoryview, now: int
    ) -> None:
        self._config = config
        self._send_queues = {qp: _SendQueueState(qp, remote) for qp, remote in ends}
        self._source = source
        packets = max(-(-len(source) // PMTUS[-1]), 1)
        self._depth = min(config.depth, max(_MOST_POSTED // (config.qps * packets), 2))
        self._every = min(config.cq_mod or (_CQ_MOD if len(source) <= _CQ_MOD_UP_TO else 1), self._depth)
        self._start = self._last = now
        self._window = config.window
        self._outstanding = self._counted = 0
        timed = config.peak and config.duration is None and config.iterations * config.qps <= _PEAK_UP_TO
        self._times: tuple[list[int], list[int]] | None = ([], []) if timed else None  # of posts, and of completions
        for sq in self._send_queues.values():
            self._fill(sq, now)

    @property
    def is_done(self) -> bool:
        return self._outstanding == 0

    def handle(self, completions: Sequence[Completion], now: int) -> None:
        moved = {}
        for completion in completions:
            if not completion.received:
                sq = moved[completion.qp] = self._send_queues[completion.qp]
                count, sq.completed = completion.wr_id - sq.completed, completion.wr_id
                self._outstanding -= count
                self._last = now
                if self._window is None or self._window[0] <= now - self._start < self._window[1]:
                    self._counted += count
                if self._times is not None:
                    self._times[1].extend([now] * count)
        for sq in moved.values():
            self._fill(sq, now)

    def figures(self) -> dict[str, Any]:
        """`peak` is in messages per second, and 0 where it was not measured."""
        span = self._last - self._start if self._window is None else self._window[1] - self._window[0]
        return {"messages": self._counted, "seconds": max(span, 1) / 1e9, "peak": self._peak()}

    def _fill(self, sq: _SendQueueState, now: int) -> None:
        config = self._config
        if config.duration is None:
            last = config.iterations
        else:  # once the time is up, only as far as the next one that is signalled
            is_over = now - self._start >= config.duration * 1e9
            last = sq.posted + (sq.signalled < sq.posted) if is_over else sq.posted + self._depth + 1
        room = min(sq.completed + self._depth, last) - sq.posted
        if room < config.post_list and sq.posted + room < last and sq.signalled > sq.completed:
            return
        imm = 0 if config.with_imm else None
        for left in reversed(range(room)):
            sq.posted += 1
            signaled = sq.posted - sq.signalled >= self._every or sq.posted == last
            sq.signalled = sq.posted if signaled else sq.signalled
            sq.qp.post_write(self._source, sq.remote, imm=imm, wr_id=sq.posted, signaled=signaled, more=left > 0)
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
