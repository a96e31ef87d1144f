"""`mrc map`."""

import json as jsonlib
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from softmrc.cli.commands.lab import DEFAULT_LAB, LabName
from softmrc.cli.output import ForceFlag, JsonFlag, SetFlags, console, print_message, print_warnings
from softmrc.cli.progress import progress_bar
from softmrc.errors import InputError, prefixing
from softmrc.units import MICROSECOND, format_time, parse_time

if TYPE_CHECKING:
    from softmrc.mapper.localiser import Suspect
    from softmrc.mapper.scan import ScanResult

_REST_SECONDS = 1


def map_fabric(
    scenario: Annotated[
        Path | None,
        typer.Argument(metavar="[SCENARIO.toml]", help="Probe its simulated fabric. Default: the running lab."),
    ] = None,
    denylist_out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the suspects as a denylist for senders.")
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Probe the lab until Ctrl-C, and say what changes.")] = False,
    probes: Annotated[
        int, typer.Option(metavar="N", min=10, max=1_000_000, help="Probes for each link; more find smaller losses.")
    ] = 1000,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="When to probe a scenario. Default: while its faults last.")
    ] = None,
    duration: Annotated[str | None, typer.Option(metavar="TIME", help="For how long, from --at.")] = None,
    assignments: SetFlags = None,
    name: LabName = DEFAULT_LAB,
    json: JsonFlag = False,
    force: ForceFlag = False,
) -> None:
    """Find faulty links, switches and planes with source-routed probes."""
    if scenario is None and (at or duration or assignments):
        raise InputError("--at, --duration and --set are for a scenario; give one, or leave them out to probe the lab")
    if scenario is not None and watch:
        raise InputError("--watch is for the running lab; leave out the scenario")
    if denylist_out is not None:
        _check_output(denylist_out, force)
    if scenario is not None:
        found, where = _map_scenario(scenario, assignments or (), probes, at, duration)
    else:
        from softmrc.lab.running import Lab
        from softmrc.mapper.live import LabProber
        from softmrc.mapper.scan import scan

        lab, where = Lab.find(name), f"of the lab '{name}'"
        with closing(LabProber(lab)) as prober:
            if watch:
                print_message(f"Watching the {len(lab.network.links):,} links {where}; Ctrl-C ends it", "dim")
                _watch(lambda: scan(lab.network.topology, prober, probes), denylist_out, json)
            found = scan(lab.network.topology, prober, probes)
    try:
        _print(found, where, json)
    finally:  # even if the reader of a pipe has gone
        if denylist_out is not None:
            _write(denylist_out, found.suspects)
            print_message(f"Wrote the denylist {denylist_out}")


def _map_scenario(
    path: Path, assignments: Sequence[str], probes: int, at: str | None, duration: str | None
) -> tuple["ScanResult", str]:
    from softmrc.mapper.scan import scan
    from softmrc.mapper.simulated import SimulatedProber, default_window
    from softmrc.scenario.overrides import parse_assignments
    from softmrc.scenario.scenario import Scenario

    scenario = Scenario.load(path, parse_assignments(assignments))
    topology = scenario.fabric.topology()
    start, length = default_window(scenario.faults)
    if at is not None:
        with prefixing("--at: "):
            start, length = parse_time(at), MICROSECOND
    if duration is not None:
        with prefixing("--duration: "):
            length = parse_time(duration)
    print_warnings(
        f"faults.{number}: a slow link loses no probes, so it will not be found"
        for number, fault in enumerate(scenario.faults)
        if fault.kind == "slow"
    )
    with progress_bar("Probing") as update:
        prober = SimulatedProber(scenario, start, length)
        found = scan(topology, prober, probes, lambda done: update(done, topology.planes, lambda: f"plane{done}"))
    return found, f"for {format_time(length)} from {format_time(start)}"


def _watch(scan: Callable[[], "ScanResult"], denylist: Path | None, json: bool) -> None:
    """With `json` the changes go to standard error, and one document tells how things stood at the end."""
    from softmrc.mapper.watch import SuspectTracker
    from softmrc.report.suspects import loss_of

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    tracker, latest, out = SuspectTracker(), None, console(stderr=json)
    try:
        while True:
            found = scan()
            changes, is_first = tracker.update(found.suspects), latest is None
            latest = replace(found, suspects=tracker.suspects)
            if denylist is not None and (is_first or changes.found or changes.cleared):
                _write(denylist, tracker.suspects)
            lines = [(f"{each.target} loses {loss_of(each)}", "red") for each in changes.found]
            lines += ((f"{target} is well again", "green") for target in changes.cleared)
            for text, style in lines or [("no suspects", "green")] * is_first:
                out.print(f"{time.strftime('%H:%M:%S')}  {text}", style=style)
            time.sleep(_REST_SECONDS)
    finally:
        if json and latest is not None:
            _print(latest, "", json)


def _print(found: "ScanResult", where: str, json: bool) -> None:
    from softmrc.report.suspects import print_scan, to_document

    if json:
        print(jsonlib.dumps(to_document(found), indent=2))
    else:
        print_scan(console(), found, where)


def _check_output(path: Path, force: bool) -> None:
    """Before the work. An earlier denylist is replaced, but a slip of the hand must not cost a scenario."""
    from softmrc.fabric.denylist import is_as_written, load_denylist

    if (path.exists() and not path.is_file()) or not os.access(path.parent, os.W_OK):
        raise InputError(f"--denylist-out: cannot write {path}; name a file, in a directory that exists")
    if force or not path.exists() or is_as_written(path):
        return
    advice = "choose another name, or give --force"
    try:
        load_denylist(path)
    except InputError:
        raise InputError(f"--denylist-out would overwrite {path}, which is no denylist; {advice}") from None
    raise InputError(f"--denylist-out would overwrite {path}, which has lines of your own; {advice}")


def _write(path: Path, suspects: Sequence["Suspect"]) -> None:
    from softmrc.fabric.denylist import write_denylist
    from softmrc.report.suspects import loss_of

    write_denylist(path, {suspect.target: f"loses {loss_of(suspect)}" for suspect in suspects})
