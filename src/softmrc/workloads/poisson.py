"""Flows that arrive at random, with sizes from a distribution, as HPCC's generator makes them."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import log

from softmrc.protocol.randomness import RandomStream
from softmrc.units import SECOND
from softmrc.workloads.file_summary import POINT_TO_POINT, FileSummary, HostNumbering
from softmrc.workloads.model import FlowColumns, FlowList

_MOST_FLOWS = 20_000_000
_LOAD_TOLERANCE = 0.2


@dataclass(frozen=True)
class Distribution:
    """Straight between its points. `shares` end at 1, and the first size has all of the first share.

    `notes` say what was assumed in reading it.
    """

    sizes: Sequence[int]
    shares: Sequence[float]
    notes: Sequence[str] = ()

    @cached_property
    def mean(self) -> float:
        spans = pairwise(zip(self.sizes, self.shares, strict=True))
        return self.sizes[0] * self.shares[0] + sum((a + b) / 2 * (q - p) for (a, p), (b, q) in spans)

    def size_at(self, share: float) -> int:
        above = bisect_right(self.shares, share)
        if above == 0:
            return max(self.sizes[0], 1)
        (low, high), (start, end) = self.sizes[above - 1 : above + 1], self.shares[above - 1 : above + 1]
        return max(round(low + (high - low) * (share - start) / (end - start)), 1)


def poisson_flows(
    gpus: Sequence[int], sizes: Distribution, rate: float, duration: int, random: RandomStream
) -> FlowList:
    """Each GPU offers `rate` bits per second, to others chosen evenly. Raises ValueError for no flows, or too many."""
    # Independent senders add up to one Poisson process, which gives the flows in order.
    gap = 8 * sizes.mean * SECOND / rate / len(gpus)
    if duration / gap > _MOST_FLOWS:
        raise ValueError(
            f"it would have about {duration / gap:,.0f} flows, and the most is {_MOST_FLOWS:,}; shorten it"
        )
    flows = FlowColumns(own_connections=True)
    flows.gpus = gpus
    time = 0.0
    while (time := time - gap * log(1 - random.uniform())) < duration:
        source = random.below(len(gpus))
        destination = (source + 1 + random.below(len(gpus) - 1)) % len(gpus)
        flows.add(source, destination, sizes.size_at(random.uniform()), round(time))
    if not flows:
        raise ValueError(f"no flow starts in that time, as one comes about every {gap / 10**6:,.1f} us; lengthen it")
    numbering = HostNumbering({gpu: rank for rank, gpu in enumerate(gpus)})
    total, notes = sum(flows.sizes), list(sizes.notes)
    # With a heavy tail, a short run has too few of the large flows that carry most of the bytes, or too many.
    if abs((share := total / (sizes.mean * duration / gap)) - 1) > _LOAD_TOLERANCE:
        notes.append(f"by chance its flows offer {share:.0%} of the load that was asked for; lengthen its duration")
    return FlowList(
        flows, FileSummary("Poisson flows", len(gpus), len(flows), {POINT_TO_POINT: total}, notes, numbering)
    )
