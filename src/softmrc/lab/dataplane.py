"""Compiles and loads switch.bpf.c, and reads and writes its maps."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from struct import Struct
from typing import NamedTuple

from softmrc.errors import InputError, RunError
from softmrc.fabric.addressing import SID_PREFIX
from softmrc.fabric.topology import GPU, Link
from softmrc.files import explaining
from softmrc.lab import bpf, queues, system
from softmrc.lab.handle import LabHandle
from softmrc.lab.network import LabNetwork, VethPort
from softmrc.wire.dscp import DEFAULT_DSCPS

OWN_SID = 0  # in a table, in place of a port
SWITCH_PROGRAM, NIC_PROGRAM = "mrc_switch", "mrc_nic"
_SOURCE = Path(__file__).with_name("switch.bpf.c")
_INDEX = Struct("I")
_PREFIX = Struct(f"{SID_PREFIX // 8}s")
_PORT = Struct("5Q12s3Bx")
_COUNTERS = Struct("7Q24x")
_COUNTERS_PIN = "tallies"  # part of format 1: a lab may outlive the softmrc that made it
_SPARE_ENTRIES = 64  # for those that a user adds


class PortCounters(NamedTuple):
    """Of one port. `dropped` found its queue full, `lost` met a fault, and `unroutable` came in by it."""

    packets: int
    bytes: int
    marked: int
    trimmed: int
    dropped: int
    lost: int
    unroutable: int


class Impairment(NamedTuple):
    """What faults make of one direction of a link."""

    is_down: bool = False
    loss: float = 0.0
    factor: float = 1.0


def compile_switch(network: LabNetwork, compiled: Path) -> None:
    roles = ("control", "trimmable", "trimmable_retx", "trimmed", "trimmed_lasthop")
    constants = {f"DSCP_{role.upper()}": getattr(DEFAULT_DSCPS, role) for role in roles} | {
        "PORTS": network.index_limit,
        "TABLE_SIZE": max(map(len, network.ports_of.values())) + _SPARE_ENTRIES,
        "FRAMING": queues.FRAMING,
        "CONTROL_CLASS": queues.CONTROL_CLASS,
        "DATA_CLASS": queues.DATA_CLASS,
    }
    definitions = (f"-D{name}={value}" for name, value in constants.items())
    try:
        system.run("clang", "-target", "bpf", "-O2", "-g", "-c", str(_SOURCE), "-o", str(compiled), *definitions)
    except RunError as error:
        raise InputError(f"the lab needs a clang that compiles for BPF; {error}") from None


def load(handle: LabHandle, network: LabNetwork, compiled: Path) -> None:
    """Each switch gets its own copy of the program, with its own table."""
    shared = {"ports": handle.pins / "ports", "port_counters": handle.pins / _COUNTERS_PIN}
    with explaining("the lab needs a kernel that lets root load eBPF, and this one says"):
        handle.pins.mkdir()
        system.mount("bpf", handle.pins, "bpf")
        for number, switch in enumerate(network.switches):
            (handle.pins / switch).mkdir()
            maps = shared | {"table": table_path(handle, switch)}
            programs = {SWITCH_PROGRAM: program_path(handle, switch)}
            bpf.load(compiled, maps, programs | ({NIC_PROGRAM: program_path(handle, None)} if number == 0 else {}))
    for switch in network.switches:
        with bpf.Map(table_path(handle, switch), _PREFIX, _INDEX) as table:
            for prefix, port in planned_table(network, switch).items():
                table[prefix] = (port,)
    set_ports(handle, network, dict.fromkeys(network.ports, Impairment()))


def program_path(handle: LabHandle, switch: str | None) -> Path:
    """With no switch, the NICs'."""
    return handle.pins / "nic" if switch is None else handle.pins / switch / "program"


def table_path(handle: LabHandle, switch: str) -> Path:
    return handle.pins / switch / "table"


def planned_table(network: LabNetwork, switch: str) -> dict[bytes, int]:
    """A port's ifindex, or OWN_SID, by the leading bytes of a destination."""
    plane, element, sid, entries = network.switches[switch]
    ports = {sid: OWN_SID} | {usid: network.ports[Link(plane, element, far)].index for usid, _, far in entries}
    return {network.addressing.sid(usid).packed[: _PREFIX.size]: port for usid, port in ports.items()}


def installed_table(handle: LabHandle, switch: str) -> dict[bytes, int]:
    with bpf.Map(table_path(handle, switch), _PREFIX, _INDEX) as table:
        return {prefix: table[prefix][0] for prefix in table}


def set_ports(handle: LabHandle, network: LabNetwork, impairments: Mapping[Link, Impairment]) -> None:
    fabric = network.fabric
    depths = queues.depths(fabric)
    with bpf.Map(handle.pins / "ports", _INDEX, _PORT) as ports:
        for link, impairment in impairments.items():
            port, faces_nic = network.ports[link], link.receiver.tier == GPU
            ports[port.index] = (
                round(8e12 / queues.rate(network.topology, link, impairment.factor)),
                *depths,
                round(2**32 * (1 if impairment.is_down else impairment.loss)),
                network.peer(port).mac + port.mac,
                fabric.last_hop_ecn or not faces_nic,
                fabric.trimming,
                faces_nic,
            )


def read_counters(handle: LabHandle, ports: Iterable[VethPort]) -> dict[VethPort, PortCounters]:
    with bpf.Map(handle.pins / _COUNTERS_PIN, _INDEX, _COUNTERS) as counted:
        return {port: PortCounters(*counted[port.index]) for port in ports}
