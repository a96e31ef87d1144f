"""What a lab's faults make of its links. They are the simulator's faults, on the machine's clock."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from softmrc.fabric.fault_set import FaultSet
from softmrc.fabric.fault_spec import FaultSpec
from softmrc.fabric.faults import Fault
from softmrc.fabric.targets import Target
from softmrc.fabric.topology import Link
from softmrc.lab import dataplane, namespaces, queues, system
from softmrc.lab.dataplane import Impairment
from softmrc.lab.running import Lab
from softmrc.protocol.codes import NEVER
from softmrc.units import SECOND


@dataclass(frozen=True)
class ScheduledFault:
    """Its times count from `since`, a time.monotonic(). `seed` draws its random flaps."""

    table: FaultSpec
    since: float
    seed: int

    @property
    def target(self) -> Target:
        return Target.parse(self.table.target)

    def clock(self, now: float) -> int:
        return min(max(int((now - self.since) * SECOND), 0), NEVER - 1)

    def is_over(self, now: float) -> bool:
        table = self.table
        if table.duration is None:
            return False
        last_flap = (table.down_for or 0) if table.per_minute else 0
        return self.clock(now) >= table.at + table.duration + last_flap


class FaultScheduler:
    """Its first step assumes nothing of the links that `faults` or `ended` name, and sets them all."""

    def __init__(self, lab: Lab, faults: Sequence[ScheduledFault], ended: Sequence[ScheduledFault] = ()) -> None:
        self._lab = lab
        self._on: dict[Link, list[tuple[ScheduledFault, Fault]]] = defaultdict(list)
        self._slowable: set[Link] = set()
        self._applied: dict[Link, Impairment] = {}
        for given in (*faults, *ended):
            placed = FaultSet([given.table] if given in faults else [], lab.network.topology, given.seed)
            for up in lab.network.links_of(given.target):
                for link in (up, up.opposite()):
                    self._on[link] += ((given, fault) for fault in placed.on(link))
                    if given.table.kind == "slow":
                        self._slowable.add(link)

    def step(self) -> float | None:
        """Bring the links up to date. Returns the time.monotonic() of their next change, if there is one."""
        now = time.monotonic()
        impairments = ((link, self._impairment(link, now)) for link in self._on)
        self._apply({link: impairment for link, impairment in impairments if self._applied.get(link) != impairment})
        return self.next_change(now)

    def may_be_down(self, link: Link) -> bool:
        return any(fault.down_for > 0 for _, fault in self._on.get(link, ()))

    def next_change(self, now: float) -> float | None:
        times = (
            given.since + moment / SECOND
            for faults in self._on.values()
            for given, fault in faults
            for moment in (fault.start, fault.end, fault.next_link_change(given.clock(now)))
            if given.clock(now) < moment < NEVER
        )
        return min(times, default=None)

    def _impairment(self, link: Link, now: float) -> Impairment:
        is_down, passes, factor = False, 1.0, 1.0
        for given, fault in self._on[link]:
            is_down = is_down or fault.is_down(given.clock(now))
            if fault.is_active(given.clock(now)):
                passes *= 1 - fault.probability
                factor = min(factor, fault.factor)
        return Impairment(is_down, 1 - passes, factor)

    def _apply(self, changed: dict[Link, Impairment]) -> None:
        """Links start and stop dropping all at once. Their carriers and their rates follow, one after another."""
        handle, network = self._lab.handle, self._lab.network
        dataplane.set_ports(handle, network, changed)
        shaping: dict[str, list[str]] = defaultdict(list)
        for link, impairment in changed.items():
            port, earlier = network.ports[link], self._applied.get(link)
            # With the upper end set down, the lower one loses its carrier, as a NIC does when its link fails.
            if link.sender > link.receiver:
                namespaces.set_link(handle.namespace(port.node), port.interface, up=not impairment.is_down)
            if link in self._slowable and (earlier is None or earlier.factor != impairment.factor):
                shaping[port.node] += queues.shaping(port, queues.rate(network.topology, link, impairment.factor))
        for node, commands in shaping.items():
            system.batch("tc", handle.namespace(node), commands)
        self._applied.update(changed)
