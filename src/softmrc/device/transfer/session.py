"""What the two ends of a file transfer share.

The receiver registers a ring of slots. The sender fills each with one WriteImm, and the receiver,
having written slots to the file, hands them back with an empty WriteImm that carries their count.
So memory stays the same whatever the file's size.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from softmrc.device import handshake
from softmrc.device.channel import SetupChannel
from softmrc.device.command_loop import CommandLoop
from softmrc.device.messages import FileSent, FileStored
from softmrc.device.options import DeviceOptions
from softmrc.device.transfer.file_thread import FileThread
from softmrc.device.verbs.attributes import QpAttributes

CHUNK = 256 << 10
SLOTS = 64

# Bytes so far, bytes in all if that is known, and at the receiver the bytes of each plane
Progress = Callable[[int, int | None, Sequence[int]], None]


@dataclass(frozen=True)
class PlaneSummary:
    address: str
    bytes: int


@dataclass(frozen=True)
class Summary:
    """The keys of `mrc send --json` and `mrc recv --json`."""

    bytes: int
    seconds: float
    goodput_gbps: float
    longest_stall_ms: float
    sha256: str
    packets: dict[str, int]
    planes: list[PlaneSummary]
    warnings: list[str]


def slot(ring: memoryview, chunk: int) -> memoryview:
    start = chunk % SLOTS * CHUNK
    return ring[start : start + CHUNK]


class TransferTimer:
    """Times a transfer by how its cumulative PSN moves."""

    def __init__(self, psn: int) -> None:
        self._psn = psn
        self._first: int | None = None
        self._last = self._moved_at = self.longest_stall = 0

    def start(self, now: int) -> None:
        if self._first is None:
            self._first = self._last = self._moved_at = now

    def observe(self, psn: int, now: int) -> None:
        if psn != self._psn:
            self._psn = psn
            self.longest_stall = max(self.longest_stall, now - self._moved_at)
            self._moved_at = now

    def complete(self, now: int) -> None:
        self._last = now

    @property
    def seconds(self) -> float:
        return (self._last - (self._first or 0)) / 1e9


class Session:
    """One end of a transfer: its device and QP, and the file's thread. `stack` closes them."""

    def __init__(
        self,
        stack: ExitStack,
        channel: SetupChannel,
        options: DeviceOptions,
        attributes: QpAttributes,
        exposed: memoryview | None,
    ) -> None:
        self._device = device = stack.enter_context(handshake.open_device(options, channel, thread=False))
        cq, pd = device.create_cq(), device.create_pd()
        self._negotiation = handshake.negotiate(channel, device, "transfer")
        self.qp = device.create_qp(pd, cq, attributes=attributes)
        self.remote = self._negotiation.connect(self.qp, None if exposed is None else pd.register(exposed), 2 * SLOTS)
        assert self.qp._connected is not None
        self.connected = self.qp._connected
        self.outbox = device._nic.endpoint.outbox
        self.file_thread = stack.enter_context(closing(FileThread()))
        self.loop = stack.enter_context(closing(CommandLoop(device, cq, channel, [self.file_thread.fileno()])))

    @property
    def plane_bytes(self) -> list[int]:
        return [counts.bytes_placed for counts in self._device._nic.datapath.counts[: self.connected.peer.planes]]

    def file_results(self) -> Iterator[int]:
        return self.file_thread.results() if self.file_thread.fileno() in self.loop.readable else iter(())

    def summarise(self, timer: TransferTimer, sent: FileSent, stored: FileStored) -> Summary:
        arrived = stored.placed + stored.duplicates + stored.trimmed
        return Summary(
            bytes=sent.size,
            seconds=round(timer.seconds, 6),
            goodput_gbps=round(8 * sent.size / timer.seconds / 1e9, 4) if timer.seconds else 0.0,
            longest_stall_ms=round(timer.longest_stall / 1e6, 3),
            sha256=sent.sha256,
            packets={
                "data": sent.data,
                "retransmitted": sent.retransmitted,
                "duplicates": stored.duplicates,
                "trimmed": stored.trimmed,
                "dropped": max(sent.data + sent.retransmitted - arrived, 0),  # the network may duplicate, too
                "ecn_marked": stored.ecn_marked,
            },
            planes=[PlaneSummary(*plane) for plane in zip(self._device.planes, stored.plane_bytes, strict=False)],
            warnings=handshake.warnings(self._device, self._negotiation),
        )
