"""The background process that carries out what a lab's faults do later: start, flap and end."""

import fcntl
import os
import select
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from softmrc.lab.handle import LabHandle

# Does what is due, and returns the time.monotonic() at which there is more; or None if there never is
Step = Callable[[], float | None]

_LONGEST_SLEEP = 1.0


@contextmanager
def stopped(handle: LabHandle) -> Iterator[None]:
    """End the lab's timer, and keep others from starting one meanwhile.

    It is asked and awaited through a pipe, since a process id can come to mean another process.
    """
    try:
        turn = (handle.directory / "timer.turn").open("a") if (handle.directory / "lab.json").exists() else None
    except FileNotFoundError:
        turn = None
    if turn is None:
        yield
        return
    with turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        with suppress(OSError):  # there is no pipe, or no one reads it
            pipe = os.open(handle.directory / "timer.stop", os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(pipe, b"\n")
                watcher = select.poll()
                watcher.register(pipe, select.POLLERR)  # raised once the reader has gone
                watcher.poll()
            finally:
                os.close(pipe)
        yield


def is_running(handle: LabHandle) -> bool:
    try:
        os.close(os.open(handle.directory / "timer.stop", os.O_WRONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def start(handle: LabHandle, step: Step) -> None:
    """Call it within `stopped`. It forks, as a new interpreter would start too late for a short fault."""
    with suppress(FileExistsError):
        os.mkfifo(handle.directory / "timer.stop", 0o600)
    pipe = os.open(handle.directory / "timer.stop", os.O_RDWR)
    if os.fork() == 0:
        _serve(handle, step, pipe)
    os.close(pipe)


def _serve(handle: LabHandle, step: Step, pipe: int) -> NoReturn:
    try:
        os.setsid()
        os.chdir("/")
        # Whoever waits for the command's output, or for its locks, must not wait for us.
        null = os.open(os.devnull, os.O_RDWR)
        for standard in range(3):
            os.dup2(null, standard)
        os.closerange(3, pipe)
        os.closerange(pipe + 1, os.sysconf("SC_OPEN_MAX"))
        while handle.directory.exists() and (due := step()) is not None:
            if select.select([pipe], [], [], min(max(due - time.monotonic(), 0), _LONGEST_SLEEP))[0]:
                break
    finally:
        os._exit(0)
