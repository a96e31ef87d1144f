"""Short control messages and long writes to one peer, on a QP, which has only Write and WriteImm.

Each end exposes an inbox, which the other fills as a ring. A frame of messages is one WriteImm, and both ends count
where the next one goes. Every immediate says how much of the ring its sender has emptied, and so a frame is never
sent without room, or without a receive for it.
"""

from collections import deque
from collections.abc import Iterator
from enum import IntEnum
from struct import Struct

from softmrc import verbs
from softmrc.torch.tasks import TaskFuture

_SLOT = 1024  # a frame begins at a multiple of this
_SLOTS = 256
_LONGEST_FRAME = _SLOTS * _SLOT // 4
_HEADER = Struct("<BqqI")  # a message's key and length
_IMMEDIATES = 1 << 32

INBOX = _SLOTS * _SLOT + _LONGEST_FRAME  # a frame may overhang the ring's end
RECEIVES = _SLOTS + 8  # with room for the empty frames that only return slots
LONGEST_PAYLOAD = _LONGEST_FRAME // 2


class MessageType(IntEnum):
    HEADER = 0  # opens a collective
    READY_TO_SEND = 1  # opens a send
    CLEAR_TO_SEND = 2  # where to write
    WRITTEN = 3  # follows each slice
    DISCONNECT = 4


Key = tuple[int, int, int]  # a MessageType, and two numbers


class PeerChannel:
    """`cause` says why the peer has gone, once it has. A channel with messages to send puts itself in `unsent`."""

    def __init__(self, connection: verbs.Connection, inbox: bytearray, unsent: set["PeerChannel"]) -> None:
        self.qp = connection.qp
        self.cause: str | None = None
        self._connection = connection
        self._inbox = memoryview(inbox)
        self._unsent = unsent
        self._messages: deque[bytes] = deque()
        self._posted = self._delivered = 0  # messages
        self._deliveries: deque[tuple[int, TaskFuture[bool]]] = deque()
        self._frames: deque[tuple[int, int]] = deque()  # unacknowledged: the slots and messages up to each end
        self._filled = self._freed = 0  # slots of the peer's inbox
        self._emptied = self._reported = 0  # slots of ours

    @property
    def is_idle(self) -> bool:
        return self.cause is not None or self._delivered == self._posted

    def send_message(self, key: Key, body: bytes = b"") -> None:
        self._posted += 1
        if self.cause is None:
            self._messages.append(_HEADER.pack(*key, len(body)) + body)
            self._unsent.add(self)

    def write(self, source: memoryview, remote: verbs.RemoteRegion, offset: int, then: Key) -> None:
        """The message `then` arrives after all of the data."""
        self.flush()
        self.qp.post_write(source, remote, offset, signaled=False, more=True)
        self.send_message(then)
        self.flush()

    def delivery(self) -> TaskFuture[bool]:
        """Whether all that has been sent and written so far got there. After either answer, no source is read again."""
        future: TaskFuture[bool] = TaskFuture()
        if self.is_idle:
            future.set(self._delivered == self._posted)
        else:
            self._deliveries.append((self._posted, future))
        return future

    def flush(self) -> None:
        messages = self._messages
        while messages:
            room = min((self._freed + _SLOTS - self._filled) * _SLOT, _LONGEST_FRAME)
            frame = bytearray()
            while messages and len(frame) + len(messages[0]) <= room:
                frame += messages.popleft()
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
        self._messages.clear()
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
        self._frames.append((self._filled, self._posted - len(self._messages)))
        self.qp.post_write(frame, self._connection.remote, offset, imm=self._emptied % _IMMEDIATES)
