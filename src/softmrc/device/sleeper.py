"""Waiting for descriptors, in a way that another thread can cut short."""

import os
import select
from collections.abc import Iterable
from contextlib import suppress

LONGEST_POLL = 86400.0  # seconds; the call counts milliseconds in 32 bits


def readable(descriptors: Iterable[int], seconds: float | None) -> set[int]:
    """Unlike `select`, it takes a descriptor of any number."""
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    left = float("inf") if seconds is None else max(seconds, 0)
    while not (ready := poller.poll(1000 * min(left, LONGEST_POLL))) and left > LONGEST_POLL:
        left -= LONGEST_POLL
    return {descriptor for descriptor, _ in ready}


class Sleeper:
    def __init__(self, descriptors: Iterable[int]) -> None:
        self._ear, self._bell = os.pipe()
        os.set_blocking(self._ear, False)
        os.set_blocking(self._bell, False)
        self._poller = select.poll()
        for descriptor in (self._ear, *descriptors):
            self._poller.register(descriptor, select.POLLIN)

    def sleep(self, seconds: float) -> list[int]:
        """Returns the descriptors that can be read."""
        ready = [descriptor for descriptor, _ in self._poller.poll(1000 * seconds)]
        if self._ear in ready:
            os.read(self._ear, 4096)
        return ready

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._bell, b"\0")

    def close(self) -> None:
        os.close(self._ear)
        os.close(self._bell)
