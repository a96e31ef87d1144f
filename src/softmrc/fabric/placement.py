"""Which physical switch, and which of its ports, each logical switch takes."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from softmrc.errors import InputError
from softmrc.fabric.clos import Batch, Clos
from softmrc.fabric.hardware import Switch, lanes_for
from softmrc.fabric.topology import Device
from softmrc.units import format_rate

# Which logical switches of a tier may share a physical one: any, those of one plane, or none
Sharing = Literal["any", "plane", "none"]


class Port(NamedTuple):
    """A physical one: its number, and that of its first lane."""

    number: int
    lane: int


class Tenant(NamedTuple):
    """A logical switch, and the first of the ports that it takes."""

    plane: int
    switch: Device
    first: Port


class Box(NamedTuple):
    """A physical switch."""

    name: str
    tenants: list[Tenant]


class _Run(NamedTuple):
    """Boxes that each hold `each` logical switches of one size, from the port `first` on."""

    plane: int
    first_switch: int
    first_box: int
    boxes: int
    each: int
    first: Port
    size: Port


class Tier:
    """Fills one box after another. Planes share a box only where that saves one."""

    def __init__(self, clos: Clos, tier: int, model: Switch, sharing: Sharing) -> None:
        self._clos, self._tier = clos, tier
        self._room = Port(model.ports, model.lanes)
        self._sizes = [(batch.switches, self._size(batch, model)) for batch in clos.batches(tier)]
        self._runs, self.count = self._pack(shares=sharing != "none", mixes_planes=False)
        if sharing == "any" and clos.planes > 1:
            runs, count = self._pack(shares=True, mixes_planes=True)
            if count < self.count:
                self._runs, self.count = runs, count

    @property
    def is_shared(self) -> bool:
        return self.count < self._clos.planes * self._clos.count(self._tier)

    def most_alike(self) -> int:
        """The most that one box holds of the logical switches that serve the same GPUs in the same plane."""
        return min(max(run.each for run in self._runs), self._clos.width(self._tier))

    def most_planes(self) -> int:
        """The most planes in which one box serves the same GPUs."""
        # Only a run's first and last box can hold another plane too.
        held: Counter[int] = Counter()
        for run in self._runs:
            held.update(dict.fromkeys((run.first_box, run.first_box + run.boxes - 1), run.each))
        return -(-max(held.values()) // self._clos.count(self._tier))

    def boxes(self) -> Iterator[Box]:
        for number, placed in groupby(self._tenants(), key=lambda pair: pair[0]):
            tenants = [tenant for _, tenant in placed]
            plane, switch, _ = tenants[0]
            yield Box(f"t{self._tier}-switch{number}" if self.is_shared else f"plane{plane}-{switch}", tenants)

    def ports(self, tenant: Tenant) -> list[Port]:
        """Its downlinks, and then its uplinks."""
        ports, (number, lane) = [], tenant.first
        for count, rate in self._sides(self._clos.downlinks(tenant.switch), self._clos.ups[self._tier]):
            lanes = lanes_for(rate)
            ports += [Port(number + index, lane + index * lanes) for index in range(count)]
            number, lane = number + count, lane + count * lanes
        return ports

    def _tenants(self) -> Iterator[tuple[int, Tenant]]:
        for run in self._runs:
            for index in range(run.boxes * run.each):
                box, place = divmod(index, run.each)
                switch = Device(self._tier, run.first_switch + index)
                yield run.first_box + box, Tenant(run.plane, switch, _after(run.first, run.size, place))

    def _sides(self, down: int, up: int) -> list[tuple[int, int]]:
        """How many ports, and at what rate."""
        return list(zip((down, up), self._clos.rates[self._tier :], strict=False))

    def _size(self, batch: Batch, model: Switch) -> Port:
        sides = self._sides(batch.down, batch.up)
        size = Port(batch.down + batch.up, sum(count * lanes_for(rate) for count, rate in sides))
        if size.number > model.ports or size.lane > model.lanes or any(rate > model.port_rate for _, rate in sides):
            wanted = " and ".join(f"{count:,} x {format_rate(rate)}" for count, rate in sides)
            why = f", one for each {'T0' if self._tier == 1 else 'pod'}" * (self._tier > 0 and not batch.up)
            raise InputError(
                f"a T{self._tier} needs ports for {wanted}{why}, and {model.name} has {model.tbps:g} Tb/s in "
                f"at most {model.ports:,} ports of up to {format_rate(model.port_rate)}"
            )
        return size

    def _pack(self, shares: bool, mixes_planes: bool) -> tuple[list[_Run], int]:
        runs, boxes, used = [], 0, self._room
        for plane in range(self._clos.planes):
            used = used if mixes_planes else self._room
            placed = 0
            for left, size in self._sizes:
                while left:
                    each = min(self._fitting(used, size), left) if shares else 0
                    if each:
                        run = _Run(plane, placed, boxes - 1, 1, each, used, size)
                    else:
                        each = min(self._fitting(Port(0, 0), size), left) if shares else 1
                        run = _Run(plane, placed, boxes, left // each, each, Port(0, 0), size)
                    runs.append(run)
                    boxes, used = run.first_box + run.boxes, _after(run.first, size, each)
                    placed, left = placed + run.boxes * each, left - run.boxes * each
        return runs, boxes

    def _fitting(self, used: Port, size: Port) -> int:
        return min((self._room.number - used.number) // size.number, (self._room.lane - used.lane) // size.lane)


def _after(first: Port, size: Port, switches: int) -> Port:
    return Port(first.number + switches * size.number, first.lane + switches * size.lane)


def place(clos: Clos, model: Switch, sharing: Sharing) -> list[Tier]:
    """Raises InputError if a logical switch is larger than a physical one."""
    return [Tier(clos, tier, model, sharing) for tier in range(clos.tiers)]
