"""A link that records what passes it."""

import time
from pathlib import Path

from softmrc.device.carriers.base import Carrier
from softmrc.device.carriers.link import Datagram, DatagramLink
from softmrc.files import explaining
from softmrc.wire.pcap import PcapWriter


class CaptureLink(DatagramLink):
    """It sits at the port: it sees what is sent before any injected fault does, and what arrives after."""

    def __init__(self, below: DatagramLink, carrier: Carrier, path: Path) -> None:
        super().__init__(below)
        self._carrier = carrier
        self._problem = f"cannot write the capture {path}"
        with explaining(self._problem):
            self._file = path.open("wb")
            self._writer = PcapWriter(self._file, carrier.link_type)

    def send(self, datagram: Datagram, now: int) -> None:
        self._record(datagram, True)
        self.below.send(datagram, now)

    def receive(self, now: int) -> Datagram | None:
        datagram = self.below.receive(now)
        if datagram is not None:
            self._record(datagram, False)
        return datagram

    def close(self) -> None:
        with explaining(self._problem):
            self._file.close()

    def _record(self, datagram: Datagram, outgoing: bool) -> None:
        with explaining(self._problem):
            self._writer.write(time.time_ns(), self._carrier.frame(datagram, outgoing))
