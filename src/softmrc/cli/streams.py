"""Standard output and standard error, on a full disk, a closed pipe or a terminal that lacks a character."""

import io
import os
import sys
from typing import Any, TextIO


class StdoutError(Exception):
    """It is no OSError, so that it is not taken for a failure of the file or socket that a command is using."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(cause)
        self.cause = cause


class _Stream(io.FileIO):
    """After a failure it discards what it gets. Only standard output's is raised: work goes on without messages."""

    _has_failed = False

    def write(self, data: Any) -> int:
        if not self._has_failed:
            try:
                return super().write(data)
            except OSError as error:
                self._has_failed = True
                if self.fileno() == 1:
                    raise StdoutError(error) from None
        return len(data)


def guard_streams() -> None:
    sys.stdout, sys.stderr = _guarded(sys.stdout, 1), _guarded(sys.stderr, 2)


def _guarded(stream: TextIO | None, descriptor: int) -> TextIO:
    if stream is None:  # it was closed, and the next file to be opened would get its number
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    by_line = isinstance(stream, io.TextIOWrapper) and (stream.line_buffering or stream.write_through)
    buffer = io.BufferedWriter(_Stream(descriptor, "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding if stream else "utf-8", "backslashreplace", line_buffering=by_line)
