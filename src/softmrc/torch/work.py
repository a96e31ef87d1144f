"""What a call returns."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Event, Lock

import torch
import torch.distributed as dist

# A future runs its callbacks in the thread that completes it, and a DDP hook may wait there for another collective.
# So the worker completes none itself, and there is always one more thread.
_completers = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="softmrc-callback")


class Work(dist.Work):
    """A `patient` one cannot time out before somebody waits for it, so a receive may be posted long ahead."""

    def __init__(self, name: str, tensors: list[torch.Tensor], patient: bool) -> None:
        super().__init__()
        self.awaited_since = math.inf if patient else -math.inf
        self.source: int | None = None
        self._name = name
        self._tensors = tensors
        self._failure: str | None = None
        self._ended = Event()
        self._lock = Lock()
        self._promise: torch.futures.Future | None = None
        self._future: torch.futures.Future | None = None

    def end(self, failure: str | None) -> None:
        with self._lock:
            self._failure = failure
            self._ended.set()
            promised = self._promise is not None
        if promised:
            try:
                _completers.submit(self._keep_promise)
            except RuntimeError:  # the interpreter is shutting down
                self._keep_promise()

    def wait(self, timeout: timedelta | None = None) -> bool:
        """A `timeout` ends only this wait. PyTorch passes zero for none."""
        if not timeout:
            self.awaited_since = min(self.awaited_since, time.monotonic())
        if not self._ended.wait(timeout.total_seconds() if timeout else None):
            raise dist.DistBackendError(f"mrc: the wait for {self._name} timed out; the operation is still running")
        if self._failure is not None:
            raise dist.DistBackendError(self._failure)
        if self._future is not None:
            self._future.wait()
        return True

    def get_future(self) -> torch.futures.Future:
        self.awaited_since = min(self.awaited_since, time.monotonic())
        with self._lock:
            if self._future is None:
                self._promise = torch.futures.Future()
                # To C++, `set_exception` sets a value, which DDP takes for tensors and crashes on. Raising does not.
                self._future = self._promise.then(lambda promise: promise.wait())
                if self._ended.is_set():
                    self._keep_promise()
            return self._future

    def is_completed(self) -> bool:
        return self._ended.is_set()

    def is_success(self) -> bool:
        return self._failure is None

    def exception(self) -> Exception | None:
        return None if self._failure is None else dist.DistBackendError(self._failure)

    def result(self) -> list[torch.Tensor]:
        return self._tensors

    def _source_rank(self) -> int:
        if self.source is None:
            raise dist.DistBackendError("mrc: only a receive that has completed has a source")
        return self.source

    source_rank = _source_rank

    def _keep_promise(self) -> None:
        assert self._promise is not None
        if (error := self.exception()) is None:
            self._promise.set_result(self._tensors)
        else:
            self._promise.set_exception(error)
