"""`mrc lab`."""

import json as jsonlib
import signal
from pathlib import Path
from typing import Annotated

import typer

from softmrc.cli.output import JsonFlag, SetFlags, console, print_message, print_warnings
from softmrc.errors import InputError

DEFAULT_LAB = "default"
# Above this for all of a NIC's ports together, the processor sets the pace and not the links.
_HONEST_NIC_RATE = 2 * 10**9

LabName = Annotated[
    str, typer.Option("--lab", metavar="NAME", envvar="SOFTMRC_LAB", help="Which lab; several can be up at once.")
]

lab = typer.Typer(
    name="lab",
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Run real programs on a fabric of network namespaces and eBPF switches. It needs root.",
)


@lab.command()
def up(
    scenario: Annotated[
        Path, typer.Argument(metavar="SCENARIO.toml", help="Its fabric is built; see `mrc example lab`.")
    ],
    assignments: SetFlags = None,
    name: LabName = DEFAULT_LAB,
    json: JsonFlag = False,
) -> None:
    """Build a scenario's fabric."""
    from softmrc.scenario.overrides import parse_assignments
    from softmrc.scenario.scenario import Scenario

    loaded = Scenario.load(scenario, parse_assignments(assignments or ()))
    from softmrc.lab.build import bring_up
    from softmrc.lab.handle import LabHandle
    from softmrc.report.lab import describe_lab

    handle = LabHandle(name)
    for ending in (signal.SIGTERM, signal.SIGHUP):  # so that these too leave nothing behind
        signal.signal(ending, signal.default_int_handler)
    network = bring_up(handle, loaded.fabric)
    unused = [key for key in ("transport", "jobs", "faults") if key in loaded.model_fields_set]
    print_message(
        "The lab uses only the scenario's fabric" + f", and not its {' or '.join(unused)}" * bool(unused) + "."
    )
    if network.topology.nic_rate > _HONEST_NIC_RATE:
        print_warnings(["programs will not fill links this fast; for congestion, try --set fabric.link_rate=100M"])
    if json:
        made = {"name": name, "hosts": network.hosts, "switches": len(network.switches), "links": len(network.links)}
        print(jsonlib.dumps({"format": 1} | made, indent=2))
    else:
        console().print(f"Lab '{name}' is up: {describe_lab(network)}", style="bold green", soft_wrap=True)
        print_message(
            f"Run a program with {handle.command('exec gpu0 -- COMMAND')}, and end with {handle.command('down')}."
        )


@lab.command("exec")
def execute(
    host: Annotated[str, typer.Argument(metavar="HOST", help="gpu0, gpu1 and so on.")],
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="A program and its arguments.")],
    name: LabName = DEFAULT_LAB,
) -> None:
    """Run a program on one of the hosts."""
    from softmrc.lab.handle import LabHandle
    from softmrc.lab.shell import exec_on_host

    exec_on_host(LabHandle(name), host, command)


@lab.command()
def fault(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="Like plane0/t1-1, plane0/t0-0:t1-1 or gpu3/port*.")],
    kind: Annotated[str, typer.Argument(metavar="KIND", help="down, blackhole, loss, slow, flap or reboot.")],
    keys: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="As in a scenario, like probability=0.02 or duration=2s."),
    ] = None,
    name: LabName = DEFAULT_LAB,
    json: JsonFlag = False,
) -> None:
    """Set a fault. Its times count from now."""
    from softmrc.lab import faults
    from softmrc.lab.running import Lab
    from softmrc.report.lab import describe_fault
    from softmrc.scenario.overrides import parse_value

    values = {}
    for pair in keys or ():
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (key and equals):
            raise InputError(f"'{pair}' is not KEY=VALUE; write it like probability=0.02 or duration=2s")
        values[key] = parse_value("0" + text if text.startswith(".") else text)
    table = faults.make_table(target, kind, values)
    faults.inject(Lab.find(name), table)
    print(jsonlib.dumps(table.model_dump(exclude_defaults=True)) if json else f"Set {describe_fault(table)}")


@lab.command()
def heal(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="Faults within it end; 'plane*' covers them all.")],
    name: LabName = DEFAULT_LAB,
    json: JsonFlag = False,
) -> None:
    """End a target's faults."""
    from softmrc.lab import faults
    from softmrc.lab.running import Lab
    from softmrc.report.lab import describe_fault

    healed = faults.heal(Lab.find(name), target)
    print_warnings([] if healed else [f"{target} had no fault"])
    if json:
        print(jsonlib.dumps([table.model_dump(exclude_defaults=True) for table in healed]))
    elif healed:
        print("\n".join(f"Healed {describe_fault(table)}" for table in healed))


@lab.command()
def status(
    ports: Annotated[bool, typer.Option("--ports", help="Show each port's counters, and not each plane's.")] = False,
    name: LabName = DEFAULT_LAB,
    json: JsonFlag = False,
) -> None:
    """Show counters and faults, and check the tables against the plan."""
    from softmrc.lab.running import Lab
    from softmrc.lab.status import inspect

    found = inspect(Lab.find(name))
    if json:
        print(jsonlib.dumps(found.to_document(), indent=2))
    else:
        from softmrc.report.lab import print_status

        print_status(console(), found, ports)
    raise typer.Exit(1 if found.problems else 0)


@lab.command()
def down(name: LabName = DEFAULT_LAB, json: JsonFlag = False) -> None:
    """Remove all that the lab made, even after a crash."""
    from softmrc.lab.handle import LabHandle
    from softmrc.lab.teardown import take_down

    result = take_down(LabHandle(name))
    print_warnings(f"left the namespace {each}, which this lab did not make" for each in result.foreign)
    print_warnings(
        f"process {number} still runs in {each}, with no network" for number, each in result.survivors.items()
    )
    if json:
        print(jsonlib.dumps({"format": 1, "name": name, "removed": result.namespaces}, indent=2))
    else:
        print(f"Lab '{name}' is down." if result.existed else f"No lab named '{name}' was up.")
