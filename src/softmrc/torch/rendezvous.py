"""The members find each other through PyTorch's store, and each connects to each."""

import json
import os
import secrets
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import torch.distributed as dist

from softmrc import verbs
from softmrc.errors import InputError
from softmrc.torch.communicator import Communicator
from softmrc.torch.errors import name_ranks
from softmrc.torch.peer_channel import INBOX, RECEIVES, PeerChannel
from softmrc.torch.progress import ProgressThread

LOOPBACK = "127.0.0.1"
_GIVE_UP = 86400  # seconds, the most that a QP allows. Operations have timeouts of their own, which can be changed.
_LONGEST_SET_UP = 7 * 86400  # seconds; Linux's waits overflow at 24 days
_POLL_EVERY = 0.01


class Rendezvous:
    def __init__(self, store: Any, global_ranks: Sequence[int], rank: int, timeout: float) -> None:
        self._global_ranks, self._rank, self._timeout = global_ranks, rank, min(timeout, _LONGEST_SET_UP)
        self._store = store
        self._deadline = time.monotonic() + self._timeout
        self._session = self._open_session() if rank == 0 else self._join_session()
        self._store = dist.PrefixStore(self._session, store)

    def own_address(self) -> str:
        """Loopback if all the members are on this host, and otherwise the address that reaches the store."""
        machine = _machine()
        own, of_store = _route_to_store(self._store)
        self._store.set(f"host/{self._rank}", json.dumps([machine, of_store]))
        hosts = [json.loads(host) for host in self._read("host/{}", range(len(self._global_ranks)))]
        if all(other == machine for other, _ in hosts):
            return LOOPBACK
        if own is not None and not ip_address(own).is_loopback:
            return own
        # Either the store is here, under a name that means loopback only to us; or it is a file.
        candidates = [seen for _, seen in hosts if seen and own] + os.environ.get("SOFTMRC_PLANES", "").split(",")[:1]
        for candidate in (*candidates, socket.gethostname()):
            if (address := _if_reachable_here(candidate.strip())) is not None:
                return address
        raise InputError(
            "mrc: the ranks are on several hosts, and neither the store nor this host's name gives it an address "
            "that the others can reach; set SOFTMRC_PLANES to its own, or use a tcp:// store"
        )

    def connect(self, progress: ProgressThread, address: str) -> Communicator:
        """Each member calls those before it, and is called by those after."""
        attributes = verbs.QpAttributes(max_writes=1 << 20, max_receives=RECEIVES, give_up=_GIVE_UP)
        channels: dict[int, PeerChannel] = {}
        with ExitStack() as undo, verbs.Listener(f"[{address}]:0") as listener:
            pd = undo.enter_context(progress.device.create_pd())
            shared: dict[str, Any] = {"device": progress.device, "pd": pd, "cq": progress.cq, "attributes": attributes}
            callers = {
                f"{self._session} {peer}".encode(): peer for peer in range(self._rank + 1, len(self._global_ranks))
            }
            ticket = f"{self._session} {self._rank}".encode()
            self._store.set(f"listener/{self._rank}", listener.address)
            # All are read first, as the store may end with the first member to be connected.
            for peer, where in enumerate(self._read("listener/{}", range(self._rank))):
                inbox = bytearray(INBOX)
                try:
                    made = verbs.connect(where.decode(), timeout=self._left(), expose=inbox, info=ticket, **shared)
                except verbs.TransferError as error:
                    raise dist.DistNetworkError(
                        f"mrc: cannot connect to rank {self._global_ranks[peer]}: {error}"
                    ) from None
                channels[peer] = PeerChannel(undo.enter_context(made), inbox, progress.unsent)
            while callers:
                inbox = bytearray(INBOX)
                try:
                    made = listener.accept(timeout=self._left(), expose=inbox, **shared)
                except TimeoutError:
                    raise self._absence(list(callers.values())) from None
                except verbs.TransferError as error:
                    whom = name_ranks(self._global_ranks[peer] for peer in callers.values())
                    raise dist.DistNetworkError(f"mrc: set-up failed while waiting for {whom}: {error}") from None
                if made.info in callers:
                    channels[callers.pop(made.info)] = PeerChannel(undo.enter_context(made), inbox, progress.unsent)
                else:
                    made.close()
            undo.pop_all()
        return Communicator(self._global_ranks, self._rank, channels, pd, progress.ready)

    def _open_session(self) -> str:
        """A prefix for this attempt's keys. The store may hold any of an earlier attempt's, as after torchrun restarts.

        Each member posts a new nonce, and the first rank answers under that nonce, so no answer can be an old one.
        """
        session, store = secrets.token_hex(16), self._store
        answered: set[bytes] = set()
        absent = list(range(1, len(self._global_ranks)))
        while absent := [rank for rank in absent if not store.check([f"{session}/joined/{rank}"])]:
            if time.monotonic() > self._deadline:
                raise self._absence(absent)
            for nonce in {store.get(key) for rank in absent if store.check([key := f"nonce/{rank}"])} - answered:
                store.set(f"session/{nonce.decode()}", session)
                answered.add(nonce)
            time.sleep(_POLL_EVERY)
        return session

    def _join_session(self) -> str:
        nonce = secrets.token_hex(16)
        self._store.set(f"nonce/{self._rank}", nonce)
        session = self._read(f"session/{nonce}", range(1))[0].decode()
        self._store.set(f"{session}/joined/{self._rank}", "")
        self._read(f"{session}/joined/{{}}", range(1, len(self._global_ranks)))  # so that it can name the absent
        return session

    def _read(self, pattern: str, ranks: range) -> list[bytes]:
        keys = [pattern.format(rank) for rank in ranks]
        try:
            if keys:
                self._store.wait(keys, timedelta(seconds=self._left()))
        except RuntimeError:
            if absent := [rank for rank, key in zip(ranks, keys, strict=True) if not self._store.check([key])]:
                raise self._absence(absent) from None
        return [self._store.get(key) for key in keys]

    def _left(self) -> float:
        return max(self._deadline - time.monotonic(), 0.1)

    def _absence(self, ranks: list[int]) -> Exception:
        whom = name_ranks(self._global_ranks[rank] for rank in ranks)
        error: Exception = dist.DistNetworkError(f"mrc: {whom} did not join the group within {self._timeout:g} s")
        return error


def _machine() -> str:
    """The same for processes that share a loopback interface."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts = [Path("/proc/sys/kernel/random/boot_id").read_text(), str(Path("/proc/self/ns/net").stat().st_ino)]
    return " ".join(parts)


def _route_to_store(store: Any) -> tuple[str, str] | tuple[None, None]:
    """The addresses at both ends. Connecting a UDP socket finds the route, and sends nothing."""
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    if isinstance(store, dist.TCPStore):
        for family, kind, _, _, where in _look_up(store.host, store.port):
            with suppress(OSError), socket.socket(family, kind) as trial:
                trial.connect(where)
                return trial.getsockname()[0], trial.getpeername()[0]
    return None, None


def _if_reachable_here(host: str) -> str | None:
    """Its address, if that is one of this host's, and not loopback."""
    for family, kind, _, _, where in _look_up(host, 0) if host and not host.isdecimal() else []:
        with suppress(OSError), socket.socket(family, kind) as trial:
            trial.bind(where)
            if not ip_address(where[0]).is_loopback:
                return str(where[0])
    return None


def _look_up(host: str, port: int) -> list[Any]:
    """IPv4 first, so that hosts that have both choose alike."""
    try:
        return sorted(socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM), key=lambda found: found[0])
    except (OSError, UnicodeError):
        return []
