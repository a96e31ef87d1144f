"""The link at the bottom of the stack: a receiving socket for each plane, and any number that send."""

import socket
from collections.abc import Sequence
from contextlib import suppress

from softmrc.device.carriers.link import LARGEST_DATAGRAM, Datagram, DatagramLink
from softmrc.device.carriers.socket_io import SocketIo, can_batch, socket_io
from softmrc.protocol import arithmetic, codes

_SLOTS = 16
_JOINED_SLOTS, _JOINED_SIZE = 4, 1 << 16
_BUFFER = 4 << 20
# Linux's numbers, which the socket module does not name
_SO_TIMESTAMPNS, _UDP_GRO = 35, 104


def prepare(opened: socket.socket) -> socket.socket:
    opened.setblocking(False)
    for option in (socket.SO_SNDBUF, socket.SO_RCVBUF):
        with suppress(OSError):
            opened.setsockopt(socket.SOL_SOCKET, option, _BUFFER)
    return opened


class ReceiveRing:
    """What has been read from one plane's socket."""

    def __init__(self, receiver: socket.socket, plane: int, joins: bool) -> None:
        if can_batch():
            receiver.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
            if joins:
                with suppress(OSError):
                    receiver.setsockopt(socket.IPPROTO_UDP, _UDP_GRO, 1)
        count, size = (_JOINED_SLOTS, _JOINED_SIZE) if joins else (_SLOTS, LARGEST_DATAGRAM)
        self.slots = [Datagram(size) for _ in range(count)]
        for slot in self.slots:
            slot.plane = plane
        self.head: Datagram | None = None
        self.behind = False  # the socket may hold more, from before the horizon
        self._io = socket_io(receiver)
        self._place = self._count = 0

    def read(self) -> None:
        self._count = self._io.receive(self.slots)
        self._place = 0
        self.head = self.slots[0] if self._count else None
        self.behind = self._count == len(self.slots)

    def advance(self) -> None:
        self._place += 1
        self.head = self.slots[self._place] if self._place < self._count else None


class SocketLink(DatagramLink):
    """Hands over datagrams in their order of arrival: running ahead on one plane would make the rest look lost."""

    def __init__(self, receivers: Sequence[socket.socket], senders: Sequence[socket.socket], burst: int) -> None:
        self._descriptors = [receiver.fileno() for receiver in receivers]
        self._rings = [ReceiveRing(receiver, plane, burst > 1) for plane, receiver in enumerate(receivers)]
        self._senders: list[SocketIo] = [socket_io(sender, burst) for sender in senders]
        self._waiting: list[list[Datagram]] = [[] for _ in senders]
        self._senders_due: list[int] = []
        self._horizon = 0
        self._turn = 0
        self._joined: Datagram | None = None
        self._joined_next = self._joined_end = self._joined_class = 0

    @property
    def too_long(self) -> int:
        return sum(sender.too_long for sender in self._senders)

    def descriptors(self) -> Sequence[int]:
        return self._descriptors

    def ports_up(self, now: int) -> int:
        return arithmetic.bit(len(self._rings)) - 1

    def due_at(self) -> int:
        for ring in self._rings:
            if ring.head is not None:
                return 0
        return codes.NEVER if self._joined is None else 0

    def send(self, datagram: Datagram, now: int) -> None:
        waiting = self._waiting[datagram.sender]
        if not waiting:
            self._senders_due.append(datagram.sender)
        waiting.append(datagram)

    def flush(self, now: int) -> None:
        self._senders_due.sort()  # a plane's sockets share much of the kernel's state, which then stays in the cache
        for sender in self._senders_due:
            waiting = self._waiting[sender]
            self._senders[sender].send(waiting)
            waiting.clear()
        self._senders_due.clear()

    def refill(self, wall_time: int) -> None:
        self._horizon = wall_time
        for ring in self._rings:
            if ring.head is not None:
                self._horizon = max(self._horizon, ring.head.arrived_at)  # the wall clock may have been set back
            ring.behind = True

    def receive(self, now: int) -> Datagram | None:
        if self._joined is not None:
            return self._next_segment(self._joined)
        ring = self._earliest()
        if ring is None or ring.head is None or ring.head.arrived_at > self._horizon:
            return None
        datagram = ring.head
        ring.advance()
        if datagram.segment <= 0:
            return datagram
        self._joined_next, self._joined_end, self._joined_class = 0, datagram.end, datagram.traffic_class
        return self._next_segment(datagram)

    def _earliest(self) -> ReceiveRing | None:
        """Without arrival times, the planes take turns."""
        earliest = None
        earliest_at = codes.NEVER
        planes = len(self._rings)
        self._turn = (self._turn + 1) % planes
        for place in range(self._turn, self._turn + planes):
            ring = self._rings[place if place < planes else place - planes]
            if ring.head is None and ring.behind:
                ring.read()
            if ring.head is not None and ring.head.arrived_at < earliest_at:
                earliest, earliest_at = ring, ring.head.arrived_at
        return earliest

    def _next_segment(self, joined: Datagram) -> Datagram:
        joined.start = self._joined_next
        joined.end = self._joined_next = min(joined.start + joined.segment, self._joined_end)
        joined.traffic_class = self._joined_class
        self._joined = joined if joined.end < self._joined_end else None
        return joined
