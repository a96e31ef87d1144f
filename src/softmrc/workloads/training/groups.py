"""A training job's collectives, split between the fabric and the scale-up domains."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

from softmrc.workloads import collectives
from softmrc.workloads.collectives import Call
from softmrc.workloads.program import AddToCounter, Compute, Process, part, together
from softmrc.workloads.training.plan import TrainingPlan

_LEAST_RING_STEPS = 4


def off_fabric(kind: str) -> str:
    """The name under which a kind's bytes within scale-up domains are counted."""
    return f"{kind}, scale-up"


@dataclass(frozen=True, slots=True)
class Spread:
    """A group's ranks by domain. Each of its `rails` takes one rank from every domain."""

    domains: dict[int, list[int]]
    rails: list[tuple[int, ...]]

    @property
    def fewest(self) -> int:
        """The ranks in the domain that has the fewest."""
        return len(self.rails)


class Groups:
    """Traffic within a domain takes the time of its bytes, and makes no rank wait for another.

    `share` shortens each collective to about that much of its traffic.
    """

    def __init__(self, plan: TrainingPlan, share: float) -> None:
        self._plan = plan
        self._share = share
        self.spread = cache(self._spread)

    def all_reduce(self, rank: int, group: range, size: int, flow: int, kind: str) -> Process:
        """Reduce-scatter within the domain, a ring along each rail, and all-gather within the domain."""
        if len(group) == 1 or size == 0:
            return
        spread = self.spread(group)
        neighbours = spread.domains[self._plan.domain(rank)]
        place = neighbours.index(rank)
        local = size - part(size, len(neighbours), place)
        yield from self.stay_local(local, kind)
        if len(spread.domains) > 1 and place < len(spread.rails):
            rail = spread.rails[place]
            steps, shortened = self.ring_shape(len(rail), part(size, len(spread.rails), place))
            yield from collectives.ring(Call(rail, rail.index(rank), shortened, flow, kind), steps)
        yield from self.stay_local(local, kind)

    def ring_shape(self, members: int, size: int) -> tuple[int, int]:
        """Its steps and its size. Fewer steps come before smaller slices."""
        whole = 2 * (members - 1)
        steps = min(max(round(whole * self._share), _LEAST_RING_STEPS), whole)
        return steps, max(round(size * self._share * whole / steps), 1)

    def all_to_all(self, rank: int, group: range, size: int, flow: int, kind: str) -> Process:
        if len(group) == 1 or size == 0:
            return
        near = {group.index(other) for other in self.spread(group).domains[self._plan.domain(rank)]}
        place = group.index(rank)
        local = sum(part(size, len(group), other) for other in near if other != place)
        far = collectives.all_to_all(Call(group, place, max(round(size * self._share), 1), flow, kind), near)
        yield from together([far, self.stay_local(local, kind)])

    def stay_local(self, size: int, kind: str) -> Process:
        yield AddToCounter(off_fabric(kind), round(size * self._share))
        yield Compute(round(self._plan.scale_up_time(size) * self._share))

    def _spread(self, group: range) -> Spread:
        domains: dict[int, list[int]] = defaultdict(list)
        for rank in group:
            domains[self._plan.domain(rank)].append(rank)
        return Spread(domains, list(zip(*domains.values(), strict=False)))
