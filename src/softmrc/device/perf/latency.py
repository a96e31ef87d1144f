"""Ping-pong with WriteImm. A Write's latency is half of the round trip."""

import time
from array import array
from collections.abc import Sequence
from statistics import fmean, pstdev
from typing import Any

from softmrc.device.perf.config import PerfConfig
from softmrc.device.verbs.completions import Completion
from softmrc.device.verbs.memory import RemoteRegion
from softmrc.device.verbs.queue_pair import QueuePair


class Echo:
    """The server's part."""

    def __init__(self, qp: QueuePair, remote: RemoteRegion | None, source: memoryview) -> None:
        self._qp, self._remote, self._source = qp, remote, source
        self._outstanding = 0

    @property
    def is_done(self) -> bool:
        return self._outstanding == 0

    def handle(self, completions: Sequence[Completion], now: int) -> None:
        for completion in completions:
            if completion.received:
                self._answer()
            else:
                self._outstanding -= 1

    def figures(self) -> dict[str, Any]:
        return {}

    def _answer(self) -> None:
        self._outstanding += 1
        self._qp.post_write(self._source, self._remote, imm=0)


class PingPong(Echo):
    """The client's part. It reads the clock itself, as `now` is from before the step."""

    def __init__(self, config: PerfConfig, qp: QueuePair, remote: RemoteRegion | None, source: memoryview) -> None:
        super().__init__(qp, remote, source)
        self._config = config
        self._halves = array("d")  # microseconds
        self._stopped = False
        self._start = self._sent_at = time.perf_counter_ns()
        super()._answer()

    @property
    def is_done(self) -> bool:
        return self._stopped and super().is_done

    def figures(self) -> dict[str, Any]:
        times = sorted(self._halves) or [0.0]

        def percentile(share: float) -> float:
            return times[min(int(share * len(times)), len(times) - 1)]

        return {
            "n_iterations": len(self._halves),
            "t_min": times[0],
            "t_max": times[-1],
            "t_typical": percentile(0.5),
            "t_avg": fmean(times),
            "t_stdev": pstdev(times),
            "percentile_99": percentile(0.99),
            "percentile_99.9": percentile(0.999),
        }

    def _answer(self) -> None:
        now, config = time.perf_counter_ns(), self._config
        if config.window is None or config.window[0] <= now - self._start < config.window[1]:
            self._halves.append((now - self._sent_at) / 2000)
        if config.duration is None:
            self._stopped = len(self._halves) == config.iterations
        else:
            self._stopped = now - self._start >= config.duration * 1e9
        if not self._stopped:
            self._sent_at = now
            super()._answer()
