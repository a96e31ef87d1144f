"""What Traffic asks of each job."""

from typing import Any, Protocol

from softmrc.engines.packet.application import NicEndpoint
from softmrc.engines.packet.measurement.deliveries import Delivery
from softmrc.protocol.completion import Status
from softmrc.results.records import JobRecord

Signal = tuple[int, ...]  # a time, the job's number, and whatever else its driver needs


class JobDriver(Protocol):
    """Plays one job on this process's GPUs. `total_bytes` is about what the whole job sends over the fabric."""

    total_bytes: int

    def resume(self, endpoint: NicEndpoint, item: Any, now: int) -> None:
        """The time has come for something that it scheduled."""

    def sent(self, endpoint: NicEndpoint, item: Any, status: Status, now: int) -> None:
        """A message of its own has ended."""

    def delivery(self, source: int, destination: int, flow: int) -> Delivery: ...

    def received(self, source: int, destination: int, flow: int, tag: int, size: int, now: int) -> None:
        """A part of a message has all arrived. The NIC is in mid-packet, so nothing may be sent from here."""

    def hear(self, signal: Signal) -> None: ...

    def record(self) -> JobRecord: ...
