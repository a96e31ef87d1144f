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


class Poller:
    def __init__(self, descriptors: Iterable[int]) -> None:
        self._wake_reader, self._wake_writer = os.pipe()
        os.set_blocking(self._wake_reader, False)
        os.set_blocking(self._wake_writer, False)
        self._poller = select.poll()
        for descriptor in (self._wake_reader, *descriptors):
            self._poller.register(descriptor, select.POLLIN)

    def sleep(self, seconds: float) -> list[int]:
        """Returns the descriptors that can be read."""
        ready = [descriptor for descriptor, _ in self._poller.poll(1000 * seconds)]
        if self._wake_reader in ready:
            os.read(self._wake_reader, 4096)
        return ready

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._wake_writer, b"\0")

    def close(self) -> None:
        os.close(self._wake_reader)
        os.close(self._wake_writer)
