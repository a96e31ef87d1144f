"""Scale-up domains, such as NVLink's: GPUs that reach each other without the fabric."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from softmrc.units import MICROSECOND, SECOND

SCALE_UP_LATENCY = 3 * MICROSECOND


def off_fabric(label: str) -> str:
    """The name under which a label's bytes within scale-up domains are counted."""
    return f"{label}, scale-up"


@dataclass(frozen=True, slots=True)
class DomainLayout:
    """A group's ranks by domain. Each of its `rails` takes one rank from every domain."""

    domains: dict[int, list[int]]
    rails: list[tuple[int, ...]]

    @property
    def crosses_fabric(self) -> bool:
        return len(self.domains) > 1


@dataclass(frozen=True, slots=True, eq=False)
class ScaleUp:
    """`hosts` numbers the ranks server by server, and each run of `size` of those numbers is a domain.

    If it `queues`, a GPU's messages leave one after another, and a send ends when its last byte has left.
    Otherwise each has the whole `rate`, and ends when it arrives.
    """

    hosts: Sequence[int] = field(repr=False)
    size: int
    rate: int
    queues: bool = False
    _layouts: dict[Sequence[int], DomainLayout] = field(default_factory=dict, repr=False)

    def domain(self, rank: int) -> int:
        return self.hosts[rank] // self.size

    def sending_time(self, size: int) -> int:
        return 8 * size * SECOND // self.rate

    def transfer_time(self, size: int) -> int:
        return SCALE_UP_LATENCY + self.sending_time(size) if size else 0

    def layout(self, group: Sequence[int]) -> DomainLayout:
        if (layout := self._layouts.get(group)) is None:
            domains: dict[int, list[int]] = {}
            for rank in group:
                domains.setdefault(self.domain(rank), []).append(rank)
            layout = self._layouts[group] = DomainLayout(domains, list(zip(*domains.values(), strict=False)))
        return layout
