"""A running lab's counters, and where it differs from its plan."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv6Network
from typing import Any

from softmrc.fabric.addressing import SID_PREFIX
from softmrc.fabric.fault_spec import FaultSpec
from softmrc.fabric.topology import GPU
from softmrc.lab import dataplane, faults, namespaces, system, timer
from softmrc.lab.dataplane import OWN_SID, PortCounters
from softmrc.lab.fault_scheduler import FaultScheduler
from softmrc.lab.network import MANAGEMENT, VethPort
from softmrc.lab.running import Lab

FORMAT = 1


@dataclass(frozen=True)
class Problem:
    """`target` is a switch or a host, or else the management network or the lab's timer."""

    target: str
    problem: str


@dataclass(frozen=True)
class PortState:
    port: VethPort
    is_up: bool
    counters: PortCounters


@dataclass(frozen=True)
class LabStatus:
    lab: Lab
    faults: list[FaultSpec]
    ports: list[PortState]
    problems: list[Problem]

    def totals(self, ports: list[PortState] | None = None) -> PortCounters:
        return PortCounters(*map(sum, zip(*(state.counters for state in ports or self.ports), strict=True)))

    def to_document(self) -> dict[str, Any]:
        ports = [
            {"link": str(state.port.link), "from": _owner(state.port), "up": state.is_up, **state.counters._asdict()}
            for state in self.ports
        ]
        return {
            "format": FORMAT,
            "name": self.lab.handle.name,
            "as_planned": not self.problems,
            "problems": [vars(problem) for problem in self.problems],
            "faults": [table.model_dump(exclude_defaults=True) for table in self.faults],
            "totals": self.totals()._asdict(),
            "ports": ports,
        }


def inspect(lab: Lab) -> LabStatus:
    handle, network = lab.handle, lab.network
    with handle.locked():
        set_faults = faults.current(lab)
        scheduler = FaultScheduler(lab, set_faults)
        problems = []
        if not timer.is_running(handle) and scheduler.next_change(time.monotonic()) is not None:
            problems.append(Problem("timer", "it has died, so faults stand still; set or heal one to restart it"))
        if not namespaces.is_live(handle.namespace(MANAGEMENT)):
            problems.append(Problem(MANAGEMENT, "its namespace is gone"))
        working: set[VethPort] = set()
        for node, ports in network.ports_of.items():
            found = list(_check_ports(lab, node, scheduler, working))
            if node in network.switches:
                found += _check_table(lab, node)
            problems += (Problem(_owner(ports[0]), text) for text in found)
        read_counters = dataplane.read_counters(handle, network.ports.values())
    states = [PortState(port, port in working, counters) for port, counters in read_counters.items()]
    return LabStatus(lab, [fault.table for fault in set_faults], states, problems)


def _owner(port: VethPort) -> str:
    plane, sender, _ = port.link
    return str(sender) if sender.tier == GPU else f"plane{plane}/{sender}"


def _check_ports(lab: Lab, node: str, scheduler: FaultScheduler, working: set[VethPort]) -> Iterator[str]:
    """Adds those that have a carrier to `working`."""
    namespace = lab.handle.namespace(node)
    if not namespaces.is_live(namespace):
        yield "its namespace is gone"
        return
    interfaces = namespaces.interfaces(namespace)
    present = []
    for port in lab.network.ports_of[node]:
        if port.interface not in interfaces:
            yield f"its port {port.interface} is gone"
            continue
        present.append(port.interface)
        flags = interfaces[port.interface]["flags"]
        if "LOWER_UP" in flags:
            working.add(port)
        elif "UP" not in flags and not scheduler.may_be_down(port.link):
            yield f"its port {port.interface} is down, and no fault says so"
    is_switch = node in lab.network.switches
    hook, program = ("ingress", dataplane.SWITCH_PROGRAM) if is_switch else ("egress", dataplane.NIC_PROGRAM)
    filters = system.batch("tc", namespace, (f"filter show dev {interface} {hook}" for interface in present))
    if (bare := len(present) - filters.count(f" name {program} ")) > 0:
        yield f"the program {program} is missing from {bare} of its ports"


def _check_table(lab: Lab, switch: str) -> Iterator[str]:
    try:
        installed = dataplane.installed_table(lab.handle, switch)
    except OSError:
        yield f"its table is not at {dataplane.table_path(lab.handle, switch)}"
        return
    planned = dataplane.planned_table(lab.network, switch)
    ports = {port.index: f"the route to {port.interface}" for port in lab.network.ports_of[switch]}

    def meaning(index: int) -> str:
        return "its SID" if index == OWN_SID else ports.get(index, f"a route to the unknown interface {index}")

    for key in sorted(planned.keys() | installed.keys()):
        prefix = IPv6Network((key.ljust(16, b"\0"), SID_PREFIX))
        if key not in installed:
            yield f"{meaning(planned[key])}, {prefix}, is missing"
        elif key not in planned:
            yield f"{prefix} is not in the plan, and is installed as {meaning(installed[key])}"
        elif installed[key] != planned[key]:
            yield f"{prefix} should be {meaning(planned[key])}, and is {meaning(installed[key])}"
