"""The processes that share a run, and what they tell each other after each round."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from softmrc.sim.player import Signal
from softmrc.sim.tally import Mishap

Parcel = tuple[int, int, bytearray]  # a zone, when the parcel is due there, and packets' images
_Item = TypeVar("_Item")


@dataclass(slots=True)
class Standing:
    """How one process stands. `due` covers the packets that it has just sent to others."""

    due: int
    lull_end: int
    has_work: bool
    progress: int
    wants_to_stop: bool
    has_failed: bool


class Letter(NamedTuple):
    standing: Standing
    signals: list[Signal]
    mishaps: list[Mishap]
    parcels: list[Parcel]


class Team(Protocol):
    rank: int
    size: int
    neighbours: int

    def exchange(self, letters: list[Letter]) -> list[Letter]:
        """Send each process its letter, and return the one from each."""

    def share(self, item: _Item) -> list[_Item]:
        """Every process's item, in every process."""

    def collect(self, item: _Item) -> list[_Item] | None:
        """Every process's item, in the first process; None in the others."""

    def failing_together(self) -> AbstractContextManager[None]: ...
