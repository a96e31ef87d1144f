"""Short notes and long writes to one peer, on a QP, which has only Write and WriteImm.

Each end exposes an inbox, which the other fills as a ring. A frame of notes is one WriteImm, and both ends count
where the next one goes. Every immediate says how much of the ring its sender has emptied, and so a frame is never
sent without room, or without a receive for it.
"""

from collections import deque
from collections.abc import Iterator
from enum import IntEnum
from struct import Struct

from softmrc import verbs
from softmrc.torch.tasks import Signal

_SLOT = 1024  # a frame begins at a multiple of this
_SLOTS = 256
_LONGEST_FRAME = _SLOTS * _SLOT // 4
_HEADER = Struct("<BqqI")  # a note's key and length
_IMMEDIATES = 1 << 32

INBOX = _SLOTS * _SLOT + _LONGEST_FRAME  # a frame may overhang the ring's end
RECEIVES = _SLOTS + 8  # with room for the empty frames that only return slots
LONGEST_PAYLOAD = _LONGEST_FRAME // 2


class Kind(IntEnum):
    OPENING = 0  # of a collective
    OFFER = 1  # of a send
    GRANT = 2  # where to write
    WRITTEN = 3  # follows each slice
    FAREWELL = 4


Key = tuple[int, int, int]  # a Kind, and two numbers


class Link:
    """`cause` says why the peer has gone, once it has. A link with notes to send puts itself in `unsent`."""

    def __init__(self, connection: verbs.Connection, inbox: bytearray, unsent: set["Link"]) -> None:
        self.qp = connection.qp
        self.cause: str | None = None
        self._connection = connection
        self._inbox = memoryview(inbox)
        self._unsent = unsent
        self._notes: deque[bytes] = deque()
        self._told = self._delivered = 0  # notes
        self._deliveries: deque[tuple[int, Signal[bool]]] = deque()
        self._frames: deque[tuple[int, int]] = deque()  # of those not acknowledged: the slots and notes up to each end
        self._filled = self._freed = 0  # slots of the peer's inbox
        self._emptied = self._reported = 0  # slots of ours

    @property
    def is_quiet(self) -> bool:
        return self.cause is not None or self._delivered == self._told

    def tell(self, key: Key, body: bytes = b"") -> None:
        self._told += 1
        if self.cause is None:
            self._notes.append(_HEADER.pack(*key, len(body)) + body)
            self._unsent.add(self)

    def write(self, source: memoryview, remote: verbs.RemoteRegion, offset: int, then: Key) -> None:
        """The note `then` arrives after all of the data."""
        self.flush()
        self.qp.post_write(source, remote, offset, signaled=False, more=True)
        self.tell(then)
        self.flush()

    def delivery(self) -> Signal[bool]:
        """Whether all that has been told and written so far got there. After either answer, no source is read again."""
        signal: Signal[bool] = Signal()
        if self.is_quiet:
            signal.set(self._delivered == self._told)
        else:
            self._deliveries.append((self._told, signal))
        return signal

    def flush(self) -> None:
        notes = self._notes
        while notes:
            room = min((self._freed + _SLOTS - self._filled) * _SLOT, _LONGEST_FRAME)
            frame = bytearray()
            while notes and len(frame) + len(notes[0]) <= room:
                frame += notes.popleft()
            if not frame:
                break
            self._post(frame)
        if self._emptied - self._reported >= _SLOTS // 4 and self.cause is None:
            self._post(bytearray())

    def take_frame(self, arrival: verbs.Completion) -> Iterator[tuple[Key, bytes]]:
        self.qp.post_receive()
        self._freed += (arrival.imm - self._freed) % _IMMEDIATES
        at = self._emptied % _SLOTS * _SLOT
        end = at + arrival.length
        self._emptied += -(-arrival.length // _SLOT)
        self._unsent.add(self)
        while at < end:
            kind, first, second, length = _HEADER.unpack_from(self._inbox, at)
            at += _HEADER.size + length
            yield (kind, first, second), bytes(self._inbox[at - length : at])

    def take_acknowledgement(self) -> None:
        _, self._delivered = self._frames.popleft()
        while self._deliveries and self._deliveries[0][0] <= self._delivered:
            self._deliveries.popleft()[1].set(True)

    def end(self, cause: str) -> None:
        """Nothing is read or placed after this."""
        self.cause = cause
        self._notes.clear()
        self.halt()
        # A peer that has emptied a frame has all before it too, though its last ACK may have been lost.
        while self._frames and self._frames[0][0] <= self._freed:
            self.take_acknowledgement()
        while self._deliveries:
            self._deliveries.popleft()[1].set(False)

    def halt(self) -> None:
        self.qp.modify(verbs.QpState.ERROR)

    def close(self) -> None:
        self._connection.close()

    def _post(self, frame: bytearray) -> None:
        offset = self._filled % _SLOTS * _SLOT
        self._filled += -(-len(frame) // _SLOT)
        self._reported = self._emptied
        self._frames.append((self._filled, self._told - len(self._notes)))
        self.qp.post_write(frame, self._connection.remote, offset, imm=self._emptied % _IMMEDIATES)
