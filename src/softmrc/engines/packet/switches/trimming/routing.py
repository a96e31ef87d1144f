# cython: boundscheck=False, cdivision=True
"""Takes a packet from the end of one link to its next node. No number here is ever negative."""

from collections.abc import Callable

from softmrc.engines.packet.kernel.calendar import Calendar
from softmrc.engines.packet.kernel.zone import Zone
from softmrc.engines.packet.switches.trimming.layout import TrimmingLayout
from softmrc.fabric.faults import LinkFaults
from softmrc.protocol import randomness
from softmrc.protocol.packet import Packet
from softmrc.protocol.paths import path_set


class Router:
    """Only the way up is a choice. `packet.via` keeps it: the T0's uplink, plus t0_up times the T1's.

    A source route or a structured EV names the uplinks, whatever their state. Under ECMP a switch hashes, and
    hashes anew among the rest if it sees that uplink down. `faults_in` gives those of any zone's ports.
    """

    def __init__(
        self,
        layout: TrimmingLayout,
        calendar: Calendar,
        faults_in: Callable[[int], dict[int, LinkFaults]] | None,
        hashed: bool,
        key: int,
    ) -> None:
        topology = layout.topology
        self._calendar = calendar
        self._faults_in = faults_in
        self._rack_lag = layout.rack_groups[3].lag
        self._core_lag = layout.core_groups[0].lag if layout.core_groups else 0
        self._first_core_port = layout.first_port(layout.racks)
        self._first_uplink = layout.rack_groups[2].first
        self._rack_ports = layout.rack_ports
        self._core_ports = layout.core_ports
        self._racks = layout.racks
        self._rack_gpus = topology.rack_gpus
        self._pod_gpus = min(topology.t0_down * topology.t1_down, topology.gpus)
        self._pods = topology.pods
        self._t0_up = topology.t0_up
        self._t1_up = topology.t1_up
        self._hashed = hashed
        self._key = key

    def enter_t0(self, rack: Zone, packet: Packet) -> None:
        gpu = packet.destination - rack.first_gpu
        if 0 <= gpu < self._rack_gpus:
            rack.downlinks.post(packet.plane * self._rack_gpus + gpu, packet)
            return
        first = packet.plane * self._t0_up
        if self._hashed:
            packet.via = self._hash(
                packet, rack.faults, self._first_uplink + rack.number * self._rack_ports + first, self._t0_up
            )
        else:
            packet.via = path_set.route_of(packet.ev) % self._t0_up
        rack.exit.post(first + packet.via, packet)

    def enter_t1_from_below(self, packet: Packet) -> None:
        if self._pods == 1 or packet.source // self._pod_gpus == packet.destination // self._pod_gpus:
            # The T1's port has the slot in the destination's rack that the uplink had in the source's.
            self._calendar.send(packet.destination // self._rack_gpus, packet, packet.time + self._rack_lag)
            return
        core = self._racks + packet.via
        first = (packet.plane * self._pods + packet.source // self._pod_gpus) * self._t1_up
        if self._hashed:
            faults = None if self._faults_in is None else self._faults_in(core)
            first_port = self._first_core_port + packet.via * self._core_ports + first
            uplink = self._hash(packet, faults, first_port, self._t1_up)
        else:
            # An EV names one of up to 1,024 routes. Where there are more, each pair of GPUs has its own share.
            uplink = (path_set.route_of(packet.ev) // self._t0_up + packet.source + packet.destination) % self._t1_up
        packet.via += self._t0_up * uplink
        packet.hop = first + uplink
        self._calendar.send(core, packet, packet.time + self._core_lag)

    def enter_t2(self, core: Zone, packet: Packet) -> None:
        pod = packet.destination // self._pod_gpus
        core.exit.post((packet.plane * self._pods + pod) * self._t1_up + packet.via // self._t0_up, packet)

    def enter_t1_from_above(self, packet: Packet) -> None:
        packet.hop = packet.plane * self._t0_up + packet.via % self._t0_up
        self._calendar.send(packet.destination // self._rack_gpus, packet, packet.time + self._rack_lag)

    def enter_nic(self, rack: Zone, packet: Packet) -> None:
        rack.nics.post(packet.destination - rack.first_gpu, packet)

    def _hash(self, packet: Packet, faults: dict[int, LinkFaults] | None, first_port: int, uplinks: int) -> int:
        """Each switch has a hash of its own, so that one tier's choice says nothing of the next one's."""
        ends = packet.source
        ends = (ends << 21 | packet.destination) << 21 ^ first_port
        digest = randomness.mix(randomness.mix(self._key, ends), packet.ev)
        uplink = (digest >> 32) * uplinks >> 32
        if not faults or not _is_down(faults, first_port + uplink, packet.time):
            return uplink
        faults[first_port + uplink].note_avoided(packet.time)
        live = []
        for other in range(uplinks):
            if not _is_down(faults, first_port + other, packet.time):
                live.append(other)
        return live[digest % len(live)] if live else uplink


def _is_down(faults: dict[int, LinkFaults], port: int, time: int) -> bool:
    link = faults.get(port)
    return link is not None and link.is_down(time)
