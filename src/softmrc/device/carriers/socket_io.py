"""One socket's system calls: in batches on Linux, and otherwise a datagram at a time."""

import errno
import os
import socket
import sys
from struct import Struct
from typing import Protocol

from softmrc.device.carriers.link import Datagram
from softmrc.interpreted import engine_mode

_INT = Struct("i")


class SocketIo(Protocol):
    too_long: int  # datagrams refused for the path's MTU

    def send(self, datagrams: list[Datagram]) -> None:
        """Any refusal (a full buffer, a firewall, no route) is a loss, for the protocol to repair."""

    def receive(self, slots: list[Datagram]) -> int:
        """Fill the first slots with what is waiting, and return how many."""


def can_batch() -> bool:
    wanted = os.environ.get("SOFTMRC_PORTABLE", "") in ("", "0")
    return wanted and sys.platform == "linux" and engine_mode() == "compiled"


def socket_io(opened: socket.socket, burst: int = 1) -> SocketIo:
    if not can_batch():
        return PlainSocketIo(opened)
    from softmrc.device.carriers.batched import BatchedSocketIo

    return BatchedSocketIo(opened.fileno(), opened.family, burst)


class PlainSocketIo:
    """Has no flow labels, arrival times or bursts."""

    def __init__(self, opened: socket.socket) -> None:
        self.too_long = 0
        self._socket = opened
        self._family = opened.family
        four = opened.family == socket.AF_INET
        self._option = (socket.IPPROTO_IP, socket.IP_TOS) if four else (socket.IPPROTO_IPV6, socket.IPV6_TCLASS)

    def send(self, datagrams: list[Datagram]) -> None:
        for datagram in datagrams:
            data, remote = datagram.view[datagram.start : datagram.end], datagram.remote
            try:
                if remote:
                    address = (socket.inet_ntop(self._family, remote[:-2]), int.from_bytes(remote[-2:]))
                    self._socket.sendmsg([data], [(*self._option, _INT.pack(datagram.traffic_class))], 0, address)
                else:
                    self._socket.send(data)
            except OSError as error:
                self.too_long += error.errno == errno.EMSGSIZE

    def receive(self, slots: list[Datagram]) -> int:
        for count, slot in enumerate(slots):
            try:
                slot.end, ancillary, _, source = self._socket.recvmsg_into([slot.view], 64)
            except OSError:
                return count
            slot.start = 0
            slot.traffic_class = int.from_bytes(ancillary[0][2], sys.byteorder) if ancillary else 0
            if self._family in (socket.AF_INET, socket.AF_INET6):
                slot.remote = socket.inet_pton(self._family, source[0].partition("%")[0]) + source[1].to_bytes(2)
        return len(slots)
