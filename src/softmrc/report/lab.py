"""A lab's status on the terminal."""

from collections import defaultdict

from rich.console import Console

from softmrc.fabric.fault_spec import FaultSpec
from softmrc.lab.dataplane import PortCounters
from softmrc.lab.network import LabNetwork
from softmrc.lab.status import LabStatus, PortState
from softmrc.report.text import plain, table
from softmrc.units import format_rate, rounded_size

_COLUMNS = ("down", "packets", "sent", "marked", "trimmed", "dropped", "lost", "no route")


def describe_lab(network: LabNetwork) -> str:
    topology = network.topology
    counts = {"host": topology.gpus, "plane": topology.planes, "link": len(network.links)}
    hosts, planes, links = (f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
    return f"{hosts} on {planes} of {format_rate(topology.link_rate)}, {len(network.switches):,} switches and {links}"


def describe_fault(fault: FaultSpec) -> str:
    """As `mrc lab fault` takes it."""
    keys = fault.model_dump(exclude_defaults=True, exclude={"target", "kind"})
    return " ".join([fault.target, fault.kind, *(f"{key}={value}" for key, value in keys.items())])


def print_status(console: Console, status: LabStatus, by_port: bool) -> None:
    """Counters by plane, or by port."""
    console.print(f"Lab '{status.lab.handle.name}': {describe_lab(status.lab.network)}\n", style="bold", soft_wrap=True)
    groups: dict[str, list[PortState]] = defaultdict(list)
    for state in status.ports:
        link = state.port.link
        groups[f"plane{link.plane} {link.sender}>{link.receiver}" if by_port else f"plane{link.plane}"].append(state)
    groups["all"] = status.ports
    lines = [["port" if by_port else "plane", *_COLUMNS]]
    lines += ([name, _links_down(states), *_figures(status.totals(states))] for name, states in groups.items())
    for line in lines if by_port else ():
        del line[1 + _COLUMNS.index("sent")]  # to leave room for the longer names
    console.print(table(lines[0], lines[1:]))
    console.print()
    for fault in status.faults:
        console.print(plain(f"Fault: {describe_fault(fault)}", "yellow"), soft_wrap=True)
    for problem in status.problems:
        console.print(plain(f"{problem.target}: {problem.problem}", "red"), soft_wrap=True)
    if not status.problems:
        console.print(f"All {len(status.lab.network.switches):,} switches' tables are as planned.", style="green")


def _links_down(states: list[PortState]) -> str:
    return f"{len({str(state.port.link) for state in states if not state.is_up}):,}"


def _figures(counters: PortCounters) -> list[str]:
    packets, size, *events = counters
    return [f"{packets:,}", rounded_size(size), *(f"{count:,}" for count in events)]
