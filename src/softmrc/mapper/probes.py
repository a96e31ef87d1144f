"""A probe's route, and what comes of sending some along it."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from softmrc.fabric.topology import GPU, Element


class ProbePath(NamedTuple):
    """From a NIC up through one switch of each tier in `switches`, and back down the same links."""

    plane: int
    gpu: int
    switches: tuple[int, ...]

    def walk(self) -> list[Element]:
        up = [Element(GPU, self.gpu), *(Element(tier, number) for tier, number in enumerate(self.switches))]
        return up + up[-2::-1]


class ProbeCounts(NamedTuple):
    sent: int
    returned: int

    @property
    def lost(self) -> int:
        return self.sent - self.returned


class FabricProber(Protocol):
    def probe(self, wanted: Mapping[ProbePath, int]) -> dict[ProbePath, ProbeCounts]:
        """Send that many along each path, all spread over one window of time."""
