"""A multi-plane Clos fabric of two or three tiers."""

from dataclasses import dataclass
from typing import NamedTuple

from softmrc.units import SECOND

GPU = -1  # as a tier


class Element(NamedTuple):
    """A NIC or a switch, numbered within its plane and tier."""

    tier: int
    number: int

    def __str__(self) -> str:
        return f"gpu{self.number}" if self.tier == GPU else f"t{self.tier}-{self.number}"


class Link(NamedTuple):
    """One direction of one."""

    plane: int
    sender: Element
    receiver: Element

    def __str__(self) -> str:
        """As a fault would name it."""
        lower, upper = sorted((self.sender, self.receiver))
        return f"{lower}/port{self.plane}" if lower.tier == GPU else f"plane{self.plane}/{lower}:{upper}"


@dataclass(frozen=True, slots=True)
class Topology:
    """In each plane, GPU g hangs off T0 number g // t0_down.

    A pod is `t1_down` T0s and `t0_up` T1s, with a link from each to each. Two tiers are one pod. In three,
    the j-th T1 of every pod has links to the T2s j, j + t0_up, and so on: `t1_up` of them.

    `rates` (bits per second) and `latencies` (picoseconds) are those of the links down from each tier.
    """

    gpus: int
    planes: int
    tiers: int
    t0_down: int
    t0_up: int
    t1_down: int
    t1_up: int
    rates: tuple[int, ...]
    latencies: tuple[int, ...]
    switch_latencies: tuple[int, ...]

    @property
    def link_rate(self) -> int:
        return self.rates[0]

    @property
    def rack_gpus(self) -> int:
        return min(self.t0_down, self.gpus)

    @property
    def t0s(self) -> int:
        return -(-self.gpus // self.t0_down)

    @property
    def pods(self) -> int:
        return -(-self.t0s // self.t1_down)

    @property
    def switch_ports(self) -> int:
        return self.planes * (self.gpus + 2 * self.t0_up * (self.t0s + self.pods * self.t1_up))

    @property
    def lookahead(self) -> int:
        """The least time in which one node can affect another."""
        return min(self.latencies)

    def count(self, tier: int) -> int:
        """The devices of a tier, in one plane."""
        return (self.gpus, self.t0s, self.pods * self.t0_up, self.t0_up * self.t1_up)[tier + 1]

    def rate(self, sender_tier: int, receiver_tier: int) -> int:
        return self.rates[max(sender_tier, receiver_tier)]

    def delay(self, sender_tier: int, receiver_tier: int) -> int:
        """From a packet's last bit leaving one port until it joins the next one's queue."""
        inside = 0 if receiver_tier == GPU else self.switch_latencies[receiver_tier]
        return self.latencies[max(sender_tier, receiver_tier)] + inside

    def above(self, element: Element) -> range:
        """The numbers of the switches that a device's uplinks lead to, in the order of its ports."""
        if element.tier == GPU:
            return range(element.number // self.t0_down, element.number // self.t0_down + 1)
        if element.tier == 0:
            first = element.number // self.t1_down * self.t0_up
            return range(first, first + self.t0_up)
        return range(element.number % self.t0_up, self.count(2), self.t0_up) if element.tier == 1 else range(0)

    def below(self, switch: Element) -> range:
        """Likewise for its downlinks."""
        if switch.tier == 2:
            return range(switch.number % self.t0_up, self.count(1), self.t0_up)
        group, size = (switch.number, self.t0_down) if switch.tier == 0 else (switch.number // self.t0_up, self.t1_down)
        return range(group * size, min((group + 1) * size, self.count(switch.tier - 1)))

    def top_tier(self, source: int, destination: int) -> int:
        """The highest that a packet between two GPUs climbs to."""
        one, other = source // self.t0_down, destination // self.t0_down
        return 0 if one == other else 1 if one // self.t1_down == other // self.t1_down else 2

    def routes(self, source: int, destination: int) -> int:
        """How many different ways one plane has between two GPUs."""
        return (1, self.t0_up, self.t0_up * self.t1_up)[self.top_tier(source, destination)]

    def round_trip(self, there_bytes: int, back_bytes: int, source: int = 0, destination: int | None = None) -> int:
        """Unloaded, for a packet and its reply. By default on the longest path."""
        top = self.top_tier(source, self.gpus - 1 if destination is None else destination)
        bit_picoseconds = 8 * (there_bytes + back_bytes) * SECOND
        return sum(
            2 * (self.delay(tier - 1, tier) + self.delay(tier, tier - 1)) + 2 * bit_picoseconds // self.rates[tier]
            for tier in range(top + 1)
        )
