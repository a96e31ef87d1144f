"""Connection set-up: an input is all that a peer says, from its Hello until its QP is connected."""

import json
import socket
from collections.abc import Iterator
from contextlib import closing
from functools import cache

from target import Target

from softmrc.device import handshake
from softmrc.device.channel import SetupChannel
from softmrc.device.messages import PROTOCOL, FileStored
from softmrc.device.verbs.device import Device
from softmrc.errors import InputError, TransferError

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    raise SystemExit("set-up is fuzzed only in an empty network namespace; use run.py")


class _Pipe(socket.socket):
    """One end of a socket pair, which has none of TCP's options."""

    def setsockopt(self, *_: object) -> None:
        pass


@cache
def _device() -> Device:
    return Device(2, thread=False)


def parse(data: bytes) -> None:
    ours, theirs = socket.socketpair()
    with theirs, closing(SetupChannel(_Pipe(fileno=ours.detach()), "the peer")) as channel:
        theirs.sendall(data)
        theirs.shutdown(socket.SHUT_WR)
        device = _device()
        negotiation = handshake.negotiate(channel, device, "verbs")
        with device.create_pd() as pd, device.create_cq() as cq, device.create_qp(pd, cq) as qp:
            negotiation.connect(qp, None, 1)
        handshake.warnings(device, negotiation)
        channel.expect(FileStored)


def dialogues() -> Iterator[str]:
    counts = dict.fromkeys(("placed", "duplicates", "trimmed", "ecn_marked"), 0)
    for count in (1, 2):
        planes = [
            {"address": f"127.0.0.{plane + 1}", "port": 4791, "source_ports": [50000, 50001], "labels": False}
            for plane in range(count)
        ]
        device = {"key": 5, "planes": planes, "ports": [], "buffer_bytes": 1 << 20}
        qp = {"protocol": PROTOCOL, "device": device, "qpn": 77, "first_psn": 9, "pmtu": 4096, "mpr": 32}
        qp |= {"max_wimm": 16, "dynamic_mpr": False, "learn_reverse_paths": True}
        messages = [
            {"type": "hello", "protocol": PROTOCOL, "purpose": "verbs", "device": device, "info": "aGk="},
            *[{"type": "ping"}] * 6,
            {"type": "terms", "pmtu": 1024, "round_trip": 50_000},
            {"type": "card", "qp": qp, "region": {"address": 4096, "r_key": 3, "length": 100}},
            {"type": "ping"},
            {"type": "stored", "plane_bytes": [1], **counts},
            {"type": "heard", "sizes": [4096]},
            {"type": "offer", "size": 5},
            {"type": "sent", "size": 5, "sha256": "ab", "data": 1, "retransmitted": 0},
            {"type": "figures", "row": {"a": 1.5}},
            {"type": "abort", "reason": "no"},
            {"type": "bye"},
        ]
        yield "".join(json.dumps(message) + "\n" for message in messages)


SETUP = Target(parse, dialogues, (InputError, TransferError))
