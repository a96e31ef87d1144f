"""The device's peers, as programs: streams.py send|receive bare|cubic|bbr|mptcp SECONDS ADDRESS,ADDRESS...

The addresses are the receiver's. It prints an empty line once it listens, and at the end its figures as JSON.
"""

import json
import select
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

from isal.isal_zlib import crc32

from softmrc.device.carriers.link import Datagram
from softmrc.device.carriers.socket_io import socket_io
from softmrc.device.carriers.sockets import prepare

PORT = 7100
MESSAGE = 65536  # what `mrc perf` writes again and again
HEADERS, PAYLOAD, ICRC = 32, 4096, 4
BATCH = 16


def batch() -> list[Datagram]:
    return [Datagram(HEADERS + PAYLOAD + ICRC) for _ in range(BATCH)]


def pieces() -> list[memoryview]:
    message = memoryview(bytearray(b"\x5a") * MESSAGE)
    return [message[start : start + PAYLOAD] for start in range(0, MESSAGE, PAYLOAD)]


def send_bare(addresses: list[str], seconds: float) -> None:
    """MRC's packets, copy and CRC, with no protocol: nothing is acknowledged, and each call sends a full batch."""
    planes = []
    for address in addresses:
        opened, datagrams = prepare(socket.socket(socket.AF_INET, socket.SOCK_DGRAM)), batch()
        for datagram in datagrams:
            datagram.remote = socket.inet_aton(address) + PORT.to_bytes(2)
        parts = [
            (datagram.view[HEADERS:-ICRC], datagram.view[:-ICRC], datagram.view[-ICRC:].cast("I"), piece)
            for datagram, piece in zip(datagrams, pieces(), strict=True)
        ]
        planes.append((opened, socket_io(opened), datagrams, parts))
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for _, calls, datagrams, parts in planes:
            for payload, covered, icrc, piece in parts:
                payload[:] = piece
                icrc[0] = crc32(covered)
            calls.send(datagrams)


def receive_bare(addresses: list[str]) -> Iterator[int]:
    sockets = [prepare(socket.socket(socket.AF_INET, socket.SOCK_DGRAM)) for _ in addresses]
    for opened, address in zip(sockets, addresses, strict=True):
        opened.bind((address, PORT))
    calls, slots = {opened: socket_io(opened) for opened in sockets}, batch()
    parts = [
        (slot.view[HEADERS:-ICRC], slot.view[:-ICRC], slot.view[-ICRC:].cast("I"), piece)
        for slot, piece in zip(slots, pieces(), strict=True)
    ]
    print(flush=True)
    select.select(sockets, [], [])
    while ready := select.select(sockets, [], [], 0.2)[0]:
        for opened in ready:
            count = calls[opened].receive(slots)
            for payload, covered, icrc, piece in parts[:count]:
                if crc32(covered) != icrc[0]:
                    sys.exit("a packet of the bare loop was corrupt")
                piece[:] = payload
            yield count * PAYLOAD


def tcp_socket(kind: str) -> socket.socket:
    opened = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_MPTCP if kind == "mptcp" else 0)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"bbr" if kind == "bbr" else b"cubic")
    return opened


def send_tcp(kind: str, address: str) -> None:
    """Until the receiver has had enough."""
    with tcp_socket(kind) as connection, suppress(ConnectionError):
        connection.connect((address, PORT))
        data = b"\x5a" * (1 << 20)
        while True:
            connection.sendall(data)


def receive_tcp(kind: str, seconds: float) -> Iterator[int]:
    with tcp_socket(kind) as server:
        server.bind(("", PORT))
        server.listen()
        print(flush=True)
        connection, buffer = server.accept()[0], bytearray(1 << 20)
        end = time.monotonic() + seconds
        yield 0
        while select.select([connection], [], [], max(end - time.monotonic(), 0))[0] and time.monotonic() < end:
            yield connection.recv_into(buffer)
        yield 0


def report(arrivals: Iterator[int]) -> None:
    next(arrivals)
    first = last = time.monotonic()
    total, longest = 0, 0.0
    for size in arrivals:
        now = time.monotonic()
        total, longest, last = total + size, max(longest, now - last), now
    print(
        json.dumps({"goodput_gbps": 8 * total / (last - first) / 1e9, "longest_stall_ms": 1000 * longest}), flush=True
    )


if __name__ == "__main__":
    role, kind, seconds, addresses = sys.argv[1], sys.argv[2], float(sys.argv[3]), sys.argv[4].split(",")
    if role == "receive":
        report(receive_bare(addresses) if kind == "bare" else receive_tcp(kind, seconds))
    elif kind == "bare":
        send_bare(addresses, seconds)
    else:
        send_tcp(kind, addresses[0])
