"""The processes that share a run, and what they tell each other after each round."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from softmrc.engines.packet.measurement.counters import LossEvent
from softmrc.engines.packet.traffic.driver import Signal

PacketBatch = tuple[int, int, bytearray]  # a zone, when the batch is due there, and packets' images
_Item = TypeVar("_Item")


@dataclass(slots=True)
class RoundStatus:
    """How one process stands. `due` covers the packets that it has just sent to others."""

    due: int
    idle_until: int
    has_work: bool
    progress: int
    wants_to_stop: bool
    has_failed: bool = False


class RoundMessage(NamedTuple):
    status: RoundStatus
    signals: list[Signal]
    loss_events: list[LossEvent]
    batches: list[PacketBatch]


class RankGroup(Protocol):
    rank: int
    size: int
    neighbours: int

    def exchange(self, messages: list[RoundMessage]) -> list[RoundMessage]:
        """Send each process its message, and return the one from each."""

    def share(self, item: _Item) -> list[_Item]:
        """Every process's item, in every process."""

    def collect(self, item: _Item) -> list[_Item] | None:
        """Every process's item, in the first process; None in the others."""

    def failing_together(self) -> AbstractContextManager[None]: ...
