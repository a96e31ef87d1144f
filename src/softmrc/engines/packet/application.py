"""What a simulated NIC and the application on its GPU ask of each other."""

from typing import Any, Protocol

from softmrc.protocol.completion import Cqe
from softmrc.protocol.context import Outbox
from softmrc.protocol.send.send_queue import Write


class NicEndpoint(Protocol):
    """A NIC's QPs. The NIC has it as `endpoint`, beside `start_at`, which is when it next calls `Application.start`."""

    outbox: Outbox

    def find(self, qpn: int) -> Any: ...
    def remove(self, qp: Any) -> None: ...
    def post_write(self, qp: Any, write: Write, now: int) -> None: ...


class Application(Protocol):
    """While no message is under way anywhere, NICs need not follow a link that flaps.

    `idle_until` is the earliest time at which any GPU may send again, or 0 while some message is under way.
    It is set between rounds, from what all the processes know, so that it is the same however they share the run.
    """

    idle_until: int

    def first_start(self, gpu: int) -> int:
        """When the GPU next has something to start."""

    def start(self, endpoint: NicEndpoint, now: int) -> int:
        """Start the first thing whose time has come, and return when the next one's will."""

    def accept(self, endpoint: NicEndpoint, qpn: int) -> bool:
        """A packet came for a QP that is not open. True if it now is."""

    def complete(self, endpoint: NicEndpoint, completion: Cqe, now: int) -> None: ...
