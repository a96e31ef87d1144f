"""Each plane's throughput, queues, trims, drops and pauses over time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import add

Series = list[list[int]]  # by plane, and then by bin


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

        def merged(ours: Series, theirs: Series, merge: Callable[[int, int], int]) -> Series:
            return [list(map(merge, *rows)) for rows in zip(ours, theirs, strict=True)]

        return Timeline(
            self.bin_width,
            merged(self.delivered, other.delivered, add),
            merged(self.deepest_queue, other.deepest_queue, max),
            merged(self.trims, other.trims, add),
            merged(self.drops, other.drops, add),
            merged(self.pauses, other.pauses, add),
        )

    def until(self, end: int) -> "Timeline":
        """Without the empty bins after `end`."""
        columns = (self.delivered, self.deepest_queue, self.trims, self.drops, self.pauses)
        busy = (index for index, cells in enumerate(zip(*chain(*columns), strict=True)) if any(cells))
        bins = max(end // self.bin_width, max(busy, default=0)) + 1
        return Timeline(self.bin_width, *([row[:bins] for row in series] for series in columns))

    @property
    def bins(self) -> int:
        return len(self.delivered[0])

    def gbps(self, plane: int) -> list[float]:
        return [round(8000 * size / self.bin_width, 3) for size in self.delivered[plane]]

    def coarsened(self, most_bins: int) -> "Timeline":
        factor = -(-self.bins // most_bins)

        def merged(series: Series, merge: Callable[[Sequence[int]], int]) -> Series:
            return [[merge(row[at : at + factor]) for at in range(0, len(row), factor)] for row in series]

        return Timeline(
            self.bin_width * factor,
            merged(self.delivered, sum),
            merged(self.deepest_queue, max),
            merged(self.trims, sum),
            merged(self.drops, sum),
            merged(self.pauses, sum),
        )
