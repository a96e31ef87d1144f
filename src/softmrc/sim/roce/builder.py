"""Makes a RoCE fabric's zones, NICs and switches."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from math import inf

from softmrc.fabric.fault_set import FaultSet
from softmrc.fabric.topology import GPU, Device, Link
from softmrc.protocol.codes import NONE
from softmrc.protocol.randomness import derive_key, mix
from softmrc.sim.application import Application
from softmrc.sim.builder import Builder
from softmrc.sim.calendar import Calendar
from softmrc.sim.heat import Heat
from softmrc.sim.roce.buffer import Buffer
from softmrc.sim.roce.convergence import Convergence
from softmrc.sim.roce.design import RoceDesign
from softmrc.sim.roce.forwarding import Forwarder
from softmrc.sim.roce.layout import SWITCHES_PER_ZONE, RoceLayout
from softmrc.sim.roce.nic import RoceNic
from softmrc.sim.roce.port import PortKind, RocePort
from softmrc.sim.roce.switch import Switch
from softmrc.sim.stage import Node, Stage
from softmrc.sim.tally import Tally
from softmrc.sim.zone import Zone
from softmrc.units import SECOND


class RoceBuilder(Builder):
    def __init__(
        self,
        design: RoceDesign,
        layout: RoceLayout,
        calendar: Calendar,
        tally: Tally,
        faults: FaultSet,
        application: Application,
    ) -> None:
        super().__init__(layout.zones)
        self._design = design
        self._layout = layout
        self._calendar = calendar
        self._tally = tally
        self._faults = faults
        self._application = application
        self._key = derive_key(design.scenario.seed, "switches")
        self._convergence = Convergence(design.topology, faults, design.scenario.transport.reconverge)
        self._switches: list[Switch] = []
        self._kind = cache(self._make_kind)

    def make_zone(self, number: int) -> Zone:
        topology, lag = self._design.topology, self._layout.most_lag
        if number >= self._layout.racks:
            return Zone(number, 0, Stage(SWITCHES_PER_ZONE * topology.planes, lag))
        return Zone(number, number * topology.t0_down, Stage(topology.planes, lag), nics=Stage(topology.rack_gpus, 0))

    def make_node(self, zone: Zone, stage: Stage, slot: int) -> Node:
        if stage is zone.nics:
            gpu = Device(GPU, zone.first_gpu + slot)
            ports = [self._make_port(zone, plane, gpu, 0) for plane in range(self._design.topology.planes)]
            return RoceNic(gpu.number, ports, self._tally, self._application)
        self._switches.append(self._make_switch(zone, *self._layout.switch_at(zone.number, slot)))
        return self._switches[-1]

    def measure(self, heat: Heat) -> None:
        topology = self._design.topology
        for port in (*(port for nic in self.nics for port in nic.ports), *(port for _, port in self._switch_ports())):
            _, sender, receiver = self._layout.link(port.number)
            lower, upper = sorted((sender, receiver))
            place = upper.number if upper.tier == 0 else lower.number // (topology.t0_up if lower.tier else 1)
            t1 = upper.number % topology.t0_up
            heat.note(sender.tier, receiver.tier, place, t1, port.busy, port.deepest, 0, port.pauses)

    def waits(self) -> dict[Link, set[Link]]:
        found: dict[Link, set[Link]] = defaultdict(set)
        for switch, port in self._switch_ports():
            if port.is_paused:
                ingresses, packet = set(), port.data.head
                while packet is not None:
                    ingresses.add(packet.ingress)
                    packet = packet.next
                for ingress in (switch.forwarder.ports[number] for number in ingresses):
                    if ingress is not None and ingress.is_pausing:
                        plane, here, upstream = self._layout.link(ingress.number)
                        found[Link(plane, upstream, here)].add(self._layout.link(port.number))
        return dict(found)

    def _switch_ports(self) -> Iterator[tuple[Switch, RocePort]]:
        return ((switch, port) for switch in self._switches for port in switch.forwarder.ports if port is not None)

    def _make_switch(self, zone: Zone, plane: int, device: Device) -> Switch:
        design, fabric = self._design, self._design.scenario.fabric
        key = mix(self._key, self._layout.port_number(plane, device, 0))
        routes = partial(self._convergence.routes, plane, device) if self._convergence else None
        make_port = partial(self._make_port, zone, plane, device)
        forwarder = Forwarder(design.topology, device, make_port, routes, design.adaptive, key)
        sizes = (NONE if size is None else size for size in (fabric.pause_at, fabric.resume_at, fabric.queue))
        buffer = Buffer(design.shared[device.tier], design.scenario.transport.pfc, design.full_size, *sizes)
        marking = (inf, inf, 0) if design.dcqcn is None else (design.ecn_min, design.ecn_max, design.dcqcn.pmax)
        return Switch(forwarder, buffer, self._tally, marking, key)

    def _make_port(self, zone: Zone, plane: int, device: Device, port: int) -> RocePort:
        far = self._layout.neighbour(device, port)
        number = self._layout.port_number(plane, device, port)
        faults = self._faults.for_port(Link(plane, device, far), number) if self._faults else None
        stage = zone.nics if far.tier == GPU else zone.entry if device.tier == GPU else None
        far_zone, far_slot = self._layout.place(plane, far)
        kind = self._kind(device.tier, far.tier)
        return RocePort(kind, number, plane, faults, stage, far_zone, far_slot, self._layout.port_to(far, device))

    def _make_kind(self, near: int, far: int) -> PortKind:
        topology = self._design.topology
        rate = topology.rate(near, far)
        timing = (8 * SECOND / rate, topology.delay(near, far), self._layout.most_lag)
        headroom, scale = self._design.headroom(near, far), rate / topology.link_rate
        return PortKind(self._calendar, self._tally, self._design.link_tap, *timing, headroom, scale)
