"""A limit on CPU time for the fault search and the fuzzers. A busy machine would pass one on wall time."""

import signal
from contextlib import contextmanager


class TooSlow(BaseException):
    """Not an Exception, so that the code under test cannot catch it."""


def _interrupt(*_):
    raise TooSlow


@contextmanager
def cpu_limit(seconds):
    signal.signal(signal.SIGPROF, _interrupt)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
