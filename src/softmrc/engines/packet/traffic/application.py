"""What runs on the GPUs, as a NIC sees it. An endpoint is the NIC's own: the engine's, or RoCE's."""

from typing import Any, Protocol

from softmrc.engines.packet.traffic.idle import IdlePeriod
from softmrc.protocol.completion import Cqe


class Application(Protocol):
    idle: IdlePeriod

    def first_start(self, gpu: int) -> int:
        """When the GPU next has something to start."""

    def start(self, endpoint: Any, now: int) -> int:
        """Start the first thing whose time has come, and return when the next one's will."""

    def accept(self, endpoint: Any, qpn: int) -> bool:
        """A packet came for a QP that is not open. True if it now is."""

    def complete(self, endpoint: Any, completion: Cqe, now: int) -> None: ...
