"""Each plane's throughput, queues, trims, drops and pauses over time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

Series = list[list[int]]  # by plane, and then by bin
_MERGES: tuple[Callable[[Sequence[int]], int], ...] = (sum, max, sum, sum, sum)  # how the cells of each column combine


@dataclass(frozen=True)
class Timeline:
    """`delivered` is payload that reached its receiver; `deepest_queue` the bytes in the plane's fullest port."""

    bin_width: int
    delivered: Series
    deepest_queue: Series
    trims: Series
    drops: Series
    pauses: Series

    @classmethod
    def of(cls, bin_width: int, planes: int, *columns: Iterable[int]) -> "Timeline":
        """Each column's cells go by bin, and then by plane."""
        return cls(bin_width, *([cells[plane::planes] for plane in range(planes)] for cells in map(list, columns)))

    def __add__(self, other: "Timeline") -> "Timeline":
        """Two parts of one fabric together."""
        columns = (
            [list(map(merge, zip(*rows, strict=True))) for rows in zip(ours, theirs, strict=True)]
            for merge, ours, theirs in zip(_MERGES, self._columns, other._columns, strict=True)
        )
        return Timeline(self.bin_width, *columns)

    def until(self, end: int) -> "Timeline":
        """Without the empty bins after `end`."""
        busy = (index for index, cells in enumerate(zip(*chain(*self._columns), strict=True)) if any(cells))
        bins = max(end // self.bin_width, max(busy, default=0)) + 1
        return Timeline(self.bin_width, *([row[:bins] for row in series] for series in self._columns))

    @property
    def bins(self) -> int:
        return len(self.delivered[0])

    def gbps(self, plane: int) -> list[float]:
        return [round(8000 * size / self.bin_width, 3) for size in self.delivered[plane]]

    def coarsened(self, most_bins: int) -> "Timeline":
        factor = -(-self.bins // most_bins)
        columns = (
            [[merge(row[at : at + factor]) for at in range(0, len(row), factor)] for row in series]
            for merge, series in zip(_MERGES, self._columns, strict=True)
        )
        return Timeline(self.bin_width * factor, *columns)

    @property
    def _columns(self) -> tuple[Series, ...]:
        return self.delivered, self.deepest_queue, self.trims, self.drops, self.pauses
