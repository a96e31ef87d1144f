"""A thread for file I/O, so that a slow disk never keeps packets from being answered.

The checksum stays on the device's thread. Here it would wait for the GIL at each chunk and compete for a core, where
there it lets go of the GIL for long enough that this thread keeps up.
"""

import socket
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread


class FileThread:
    """Runs tasks in order. Its descriptor becomes readable when one has ended."""

    def __init__(self) -> None:
        self._tasks: SimpleQueue[Callable[[], int] | None] = SimpleQueue()
        self._results: deque[int | Exception] = deque()
        self._wake_writer, self._wake_reader = socket.socketpair()
        self._wake_reader.setblocking(False)
        self._closing = False
        # A daemon, because a task may be stuck on a pipe that nobody will ever fill or empty.
        self._thread = Thread(target=self._work, name="softmrc-file", daemon=True)
        self._thread.start()

    def fileno(self) -> int:
        return self._wake_reader.fileno()

    def submit(self, task: Callable[[], int]) -> None:
        self._tasks.put(task)

    def results(self) -> Iterator[int]:
        """What the ended tasks returned, in order. Raises what one of them raised."""
        with suppress(BlockingIOError):
            self._wake_reader.recv(4096)
        while self._results:
            result = self._results.popleft()
            if isinstance(result, Exception):
                raise result
            yield result

    def close(self) -> None:
        """Drop the tasks not yet begun."""
        self._closing = True
        self._tasks.put(None)
        self._thread.join(timeout=1)
        self._wake_reader.close()

    def _work(self) -> None:
        with self._wake_writer, suppress(OSError):
            while (task := self._tasks.get()) is not None and not self._closing:
                try:
                    self._results.append(task())
                except Exception as error:
                    self._results.append(error)
                    self._closing = True
                self._wake_writer.send(b"\0")
