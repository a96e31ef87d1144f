"""What a switch is to do, in no vendor's words."""

from dataclasses import dataclass
from ipaddress import IPv6Address, IPv6Network
from typing import NamedTuple

from softmrc.fabric.addressing import SID_PREFIX, Addressing, address_text
from softmrc.fabric.export.cabling import Cabling
from softmrc.fabric.planner.hardware import TrimSettings
from softmrc.fabric.planner.placement import Chassis, LogicalSwitch
from softmrc.fabric.topology import GPU

MTU = 9100


@dataclass(frozen=True, slots=True)
class QosConfig:
    """Sizes are bytes for each port. From `trimmable` on, they are DSCP numbers, by role."""

    limit: int
    ecn_min: int
    ecn_max: int
    last_hop_ecn: bool
    trimming: bool
    trim: TrimSettings
    trimmable: tuple[int, ...]
    control: int
    trimmed: int
    trimmed_last_hop: int

    def marks(self, is_last_hop: bool) -> bool:
        return self.last_hop_ecn or not is_last_hop


class Interface(NamedTuple):
    """A port, and the one route that leaves by it."""

    name: str
    address: str
    rate: int
    is_last_hop: bool
    prefix: str
    next_hop: str


class LogicalSwitchConfig(NamedTuple):
    """Those that share a chassis have the same neighbours, and so routes for the same uSIDs. Each then has a VRF."""

    name: str
    locator: str
    sid: IPv6Address
    vrf: str | None
    interfaces: list[Interface]


class SwitchConfig(NamedTuple):
    name: str
    block: IPv6Network
    qos: QosConfig
    logical_switches: list[LogicalSwitchConfig]


class ConfigBuilder:
    def __init__(self, cabling: Cabling, scheme: Addressing, qos: QosConfig) -> None:
        self.cabling, self.scheme, self._qos = cabling, scheme, qos
        self._prefixes: dict[int, str] = {}

    def config(self, chassis: Chassis) -> SwitchConfig:
        held = chassis.logical_switches
        configs = [self._logical_switch(logical, is_alone=len(held) == 1) for logical in held]
        return SwitchConfig(chassis.name, self.scheme.block, self._qos, configs)

    def _logical_switch(self, logical: LogicalSwitch, is_alone: bool) -> LogicalSwitchConfig:
        plane, switch, _ = logical
        table, topology = self.scheme.table(plane, switch), self.scheme.topology
        interfaces = []
        # The table also lists the uplinks to a tier that the plan does without.
        for name, (usid, _, neighbour) in zip(self.cabling.ports_of[plane, switch].ports, table.entries, strict=False):
            own = int(self.scheme.address(plane, switch, neighbour))
            rate, is_last_hop = topology.rate(switch.tier, neighbour.tier), neighbour.tier == GPU
            interfaces.append(
                Interface(name, address_text(own), rate, is_last_hop, self._prefix(usid), address_text(own ^ 1))
            )
        sid, vrf = self.scheme.sid(table.sid), None if is_alone else f"Vrf{table.sid:04x}"
        return LogicalSwitchConfig(f"plane{plane}/{switch}", f"usid{table.sid:04x}", sid, vrf, interfaces)

    def _prefix(self, usid: int) -> str:
        if usid not in self._prefixes:
            self._prefixes[usid] = f"{self.scheme.sid(usid)}/{SID_PREFIX}"
        return self._prefixes[usid]
