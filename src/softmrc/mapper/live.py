"""Probes a running lab: real SRv6 frames, from a packet socket on each port of each host."""

import ctypes
import random
import resource
import secrets
import selectors
import socket
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from struct import Struct, pack

from softmrc.errors import RunError
from softmrc.files import explaining
from softmrc.lab import namespaces
from softmrc.lab.running import Lab
from softmrc.mapper.probes import ProbeCounts, ProbePath
from softmrc.protocol import codes
from softmrc.wire import usid
from softmrc.wire.dscp import DEFAULT_DSCPS
from softmrc.wire.ip import IN_IPV6, IN_UDP, UDP, Ipv6Header

PROBE_PORT = 4792  # not MRC's, so that a device on the same port passes over them
_IPV6 = 0x86DD
_PAYLOAD = Struct("!III")  # the prober's token, the round and the path's place in it
_PAYLOAD_AT = 14 + 40 + 40 + UDP.size
_BITS = 8 * (_PAYLOAD_AT + _PAYLOAD.size + 24)

# Probes in a second: in all, along one path, and as a share of the slowest link if they all crossed it
_MOST_RATE = 25_000
_PATH_RATE = 2000
_LINK_SHARE = 0.1
_BATCH = 64
_PATIENCE = 0.2  # seconds with no answer, after which the rest count as lost
_SO_ATTACH_FILTER, _SO_RCVBUFFORCE = 26, 33
_BUFFER = 4 * 2**20


class LabProber:
    """Probes go in the control class, so that a transfer's congestion is not taken for a fault."""

    def __init__(self, lab: Lab) -> None:
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # a large lab has thousands of ports
        self._lab = lab
        self._token = secrets.randbits(32)
        self._round = 0
        self._sockets: dict[tuple[int, int], socket.socket] = {}
        self._selector = selectors.DefaultSelector()

    def close(self) -> None:
        self._selector.close()
        with ThreadPoolExecutor(_BATCH) as pool:  # the kernel pauses for milliseconds over each
            pool.map(socket.socket.close, self._sockets.values())

    def probe(self, wanted: Mapping[ProbePath, int]) -> dict[ProbePath, ProbeCounts]:
        self._round += 1
        paths = [(self._socket(path), self._frame(path, place)) for place, path in enumerate(wanted)]
        # In a random order, each path's probes are spread over the whole round and keep step with no flap.
        order = [place for place, count in enumerate(wanted.values()) for _ in range(count)]
        random.shuffle(order)
        returned = [0] * len(paths)
        pause, due = _BATCH / self._rate(wanted), time.monotonic()
        for first in range(0, len(order), _BATCH):
            for place in order[first : first + _BATCH]:
                port, frame = paths[place]
                with suppress(OSError):  # the port is down, or hopelessly slow: the probe is lost
                    port.send(frame)
            due = max(due + pause, time.monotonic())
            time.sleep(max(due - time.monotonic(), 0))
            self._collect(returned, 0)
        while sum(returned) < len(order) and self._collect(returned, _PATIENCE):
            pass
        self._check_lab()
        return {path: ProbeCounts(sent, back) for (path, sent), back in zip(wanted.items(), returned, strict=True)}

    def _rate(self, wanted: Mapping[ProbePath, int]) -> float:
        total, by_port = sum(wanted.values()), dict.fromkeys(self._sockets, 0)
        for path, count in wanted.items():
            by_port[path.gpu, path.plane] += count
        port_rate = _LINK_SHARE * min(self._lab.network.topology.rates) / _BITS
        return min(_MOST_RATE, _PATH_RATE * total / max(wanted.values()), port_rate * total / max(by_port.values()))

    def _collect(self, returned: list[int], patience: float) -> bool:
        """Whether anything came."""
        ready = self._selector.select(patience)
        for key, _ in ready:
            with suppress(OSError):  # nothing more waits, or the port has gone down
                while True:
                    _, its_round, place = _PAYLOAD.unpack_from(key.data.recv(256), _PAYLOAD_AT)
                    if its_round == self._round:
                        returned[place] += 1
        return bool(ready)

    def _frame(self, path: ProbePath, place: int) -> bytes:
        network = self._lab.network
        port, address = network.nic_port(path.gpu, path.plane), network.addressing.nic_address(path.plane, path.gpu)
        route, _ = usid.encode_path(network.addressing.block, network.addressing.route(path.plane, path.walk()))
        control = DEFAULT_DSCPS.traffic_class(codes.DSCP_CONTROL)
        data = UDP.pack(PROBE_PORT, PROBE_PORT, UDP.size + _PAYLOAD.size, 0)
        data += _PAYLOAD.pack(self._token, self._round, place)
        data = Ipv6Header(address, address, control).encode(IN_UDP, len(data)) + data
        data = Ipv6Header(address, route, control).encode(IN_IPV6, len(data)) + data
        return network.peer(port).mac + port.mac + _IPV6.to_bytes(2) + data

    def _socket(self, path: ProbePath) -> socket.socket:
        if (path.gpu, path.plane) not in self._sockets:
            handle, port = self._lab.handle, self._lab.network.nic_port(path.gpu, path.plane)
            with explaining(f"cannot probe from {port.link}", RunError, f"see {handle.command('status')}"):
                with namespaces.entered(handle.namespace(port.node)):
                    opened = self._sockets[path.gpu, path.plane] = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
                _admit_only(opened, self._token)
                opened.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER)
                opened.bind((port.interface, _IPV6))
            opened.setblocking(False)
            self._selector.register(opened, selectors.EVENT_READ, opened)
        return self._sockets[path.gpu, path.plane]

    def _check_lab(self) -> None:
        """A lab that was taken down would look like one in which everything has failed."""
        if self._lab.handle.read().get("identity") != self._lab.identity:
            raise RunError(f"the lab '{self._lab.handle.name}' was taken down")


def _admit_only(port: socket.socket, token: int) -> None:
    """A classic BPF filter, without which a transfer's frames would crowd the probes out of the socket."""
    load_word, jump_if_equal, accept = 0x20, 0x15, 0x06
    steps = [
        (load_word, 0, 0, _PAYLOAD_AT - UDP.size),
        (jump_if_equal, 0, 4, PROBE_PORT << 16 | PROBE_PORT),
        (load_word, 0, 0, _PAYLOAD_AT),
        (jump_if_equal, 0, 2, token),
        (load_word, 0, 0, _PAYLOAD_AT + _PAYLOAD.size - 4),  # refuses a frame that is too short
        (accept, 0, 0, _PAYLOAD_AT + _PAYLOAD.size),
        (accept, 0, 0, 0),
    ]
    program = ctypes.create_string_buffer(b"".join(pack("HBBI", *step) for step in steps))
    port.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, pack("HP", len(steps), ctypes.addressof(program)))
