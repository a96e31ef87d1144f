"""A fabric's logical switches and links, in any number of tiers. In two or three it is wired as `Topology` is."""

from dataclasses import dataclass
from fractions import Fraction
from math import prod
from typing import NamedTuple, Self

from softmrc.fabric.topology import GPU, Element, Topology


class Batch(NamedTuple):
    """Switches of one tier and plane that are alike."""

    switches: int
    down: int
    up: int


@dataclass(frozen=True, slots=True)
class Clos:
    """By tier: a switch's most links down, its links up (none at the top), and the rate of the links down.

    A tier's switches come in groups that serve the same GPUs: a T0 alone, the T1s of a pod, and so on.
    """

    gpus: int
    planes: int
    downs: tuple[int, ...]
    ups: tuple[int, ...]
    rates: tuple[int, ...]

    @classmethod
    def of(cls, topology: Topology) -> Self:
        """Without the tiers that no packet would climb to."""
        top = topology.top_tier(0, topology.gpus - 1)
        downs = (*(topology.t0_down, topology.t1_down)[:top], (topology.gpus, topology.t0s, topology.pods)[top])
        ups = (*(topology.t0_up, topology.t1_up)[:top], 0)
        return cls(topology.gpus, topology.planes, downs, ups, topology.rates[: top + 1])

    @property
    def tiers(self) -> int:
        return len(self.downs)

    @property
    def nic_rate(self) -> int:
        return self.planes * self.rates[0]

    @property
    def oversubscription(self) -> Fraction:
        """At the T0s."""
        return Fraction(self.downs[0] * self.rates[0], self.ups[0] * self.rates[1]) if self.tiers > 1 else Fraction(1)

    def width(self, tier: int) -> int:
        """The switches in a group."""
        return prod(self.ups[: max(tier, 0)])

    def groups(self, tier: int) -> int:
        return -(-self.gpus // prod(self.downs[: tier + 1]))

    def count(self, tier: int) -> int:
        """In one plane."""
        return self.groups(tier) * self.width(tier)

    def uplinks(self, tier: int) -> int:
        return 1 if tier == GPU else self.ups[tier]

    def links(self, tier: int) -> int:
        """Those that lead down from a tier, in all planes."""
        return self.planes * self.count(tier - 1) * self.uplinks(tier - 1)

    def batches(self, tier: int) -> list[Batch]:
        """The full groups of a plane, and then the one that is partly filled."""
        full, rest = divmod(self.groups(tier - 1), self.downs[tier])
        width, up = self.width(tier), self.ups[tier]
        both = (Batch(full * width, self.downs[tier], up), Batch(width, rest, up))
        return [batch for batch in both if batch.switches and batch.down]

    def downlinks(self, switch: Element) -> int:
        first = switch.number // self.width(switch.tier) * self.downs[switch.tier]
        return min(self.downs[switch.tier], self.groups(switch.tier - 1) - first)

    def above(self, element: Element) -> tuple[range, int]:
        """The switches that a device's uplinks lead to, and which of their downlinks it is."""
        width, wider = self.width(element.tier), self.width(element.tier + 1)
        group, member = divmod(element.number, width)
        upper_group, downlink = divmod(group, self.downs[element.tier + 1])
        return range(upper_group * wider + member, (upper_group + 1) * wider, width), downlink
