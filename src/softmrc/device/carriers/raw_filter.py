"""Keeps other programs' packets out of a packet socket, which gets a copy of all that reaches its interface."""

import socket
from array import array
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from struct import Struct, pack, unpack

from softmrc.wire.ip import IN_IPV6, IN_UDP

COUNTED = 256  # frames of each foreign source, before the kernel drops the rest
_MOST_SOURCES = 64
_SO_ATTACH_FILTER, _SO_DETACH_FILTER = 26, 27
# Classic BPF: an operation, how far to jump if true and if false, and a constant
_INSTRUCTION = Struct("HBBI")
_LOAD_LENGTH, _LOAD_BYTE, _LOAD_WORD_AFTER_X, _SET_X = 0x80, 0x30, 0x40, 0x01
_IF_EQUAL, _IF_AT_LEAST, _KEEP_BYTES = 0x15, 0x35, 0x06
_EVERY_BYTE = 0xFFFFFFFF
_NEXT_HEADER_AT, _SOURCE_AT, _INNER_SOURCE_AT = 20, 22, 62


class ForeignFilter:
    """Otherwise each receiver of an incast would read the others' data too, and fill its buffer with it."""

    def __init__(self, receiver: socket.socket) -> None:
        self._socket = receiver
        self._seen: Counter[bytes] = Counter()

    def note(self, source: bytes) -> None:
        """A frame came from this address, which is no peer's."""
        if source in self._seen or len(self._seen) < _MOST_SOURCES:
            self._seen[source] += 1
            if self._seen[source] == COUNTED:
                self._drop([each for each, frames in self._seen.items() if frames >= COUNTED])

    def allow(self, source: bytes) -> None:
        """It has become a peer's."""
        if self._seen.pop(source, 0) >= COUNTED:
            self._seen.clear()
            with suppress(FileNotFoundError):  # there is no filter
                self._socket.setsockopt(socket.SOL_SOCKET, _SO_DETACH_FILTER, 0)

    def _drop(self, sources: Sequence[bytes]) -> None:
        program = _program(sources)
        code = array("B", b"".join(_INSTRUCTION.pack(*instruction) for instruction in program))
        with suppress(OSError):  # it only saves work
            self._socket.setsockopt(
                socket.SOL_SOCKET, _SO_ATTACH_FILTER, pack("HP", len(program), code.buffer_info()[0])
            )


def _program(sources: Sequence[bytes]) -> list[tuple[int, int, int, int]]:
    """A frame that is short, or has an SRH, is left for the carrier to judge."""
    keep = (_KEEP_BYTES, 0, 0, _EVERY_BYTE)
    program = [
        (_LOAD_LENGTH, 0, 0, 0),
        (_IF_AT_LEAST, 0, 5, _INNER_SOURCE_AT + 16),
        (_LOAD_BYTE, 0, 0, _NEXT_HEADER_AT),
        (_SET_X, 0, 0, _SOURCE_AT),
        (_IF_EQUAL, 3, 0, IN_UDP),
        (_SET_X, 0, 0, _INNER_SOURCE_AT),
        (_IF_EQUAL, 1, 0, IN_IPV6),
        keep,
    ]
    for source in sources:
        for place, word in enumerate(unpack("!4I", source)):
            program += [(_LOAD_WORD_AFTER_X, 0, 0, 4 * place), (_IF_EQUAL, 0, 7 - 2 * place, word)]
        program.append((_KEEP_BYTES, 0, 0, 0))
    return [*program, keep]
