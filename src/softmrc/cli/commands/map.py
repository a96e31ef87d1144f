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
from softmrc.errors import InputError
from softmrc.units import MICROSECOND, format_time, parse_time

if TYPE_CHECKING:
    from softmrc.mapper.localiser import Suspect
    from softmrc.mapper.survey import Survey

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
        from softmrc.mapper.survey import survey

        lab, where = Lab.find(name), f"of the lab '{name}'"
        with closing(LabProber(lab)) as prober:
            if watch:
                print_message(f"Watching the {len(lab.wiring.links):,} links {where}; Ctrl-C ends it", "dim")
                _watch(lambda: survey(lab.wiring.topology, prober, probes), denylist_out, json)
            found = survey(lab.wiring.topology, prober, probes)
    try:
        _print(found, where, json)
    finally:  # even if the reader of a pipe has gone
        if denylist_out is not None:
            _write(denylist_out, found.suspects)
            print_message(f"Wrote the denylist {denylist_out}")


def _map_scenario(
    path: Path, assignments: Sequence[str], probes: int, at: str | None, duration: str | None
) -> tuple["Survey", str]:
    from softmrc.mapper.simulated import SimulatedProber, usual_stretch
    from softmrc.mapper.survey import survey
    from softmrc.scenario.overrides import parse_assignments
    from softmrc.scenario.scenario import Scenario

    scenario = Scenario.load(path, parse_assignments(assignments))
    topology = scenario.fabric.topology()
    start, length = usual_stretch(scenario.faults)
    if at is not None:
        start, length = _time("--at", at), MICROSECOND
    if duration is not None:
        length = _time("--duration", duration)
    print_warnings(
        f"faults.{number}: a slow link loses no probes, so it will not be found"
        for number, fault in enumerate(scenario.faults)
        if fault.kind == "slow"
    )
    with progress_bar("Probing") as update:
        prober = SimulatedProber(scenario, start, length)
        found = survey(topology, prober, probes, lambda done: update(done, topology.planes, lambda: f"plane{done}"))
    return found, f"for {format_time(length)} from {format_time(start)}"


def _time(flag: str, text: str) -> int:
    try:
        return parse_time(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def _watch(survey: Callable[[], "Survey"], denylist: Path | None, json: bool) -> None:
    """With `json` the news goes to standard error, and one document tells how things stood at the end."""
    from softmrc.mapper.watch import Docket
    from softmrc.report.suspects import loss_of

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    docket, latest, out = Docket(), None, console(stderr=json)
    try:
        while True:
            found = survey()
            news, is_first = docket.update(found.suspects), latest is None
            latest = replace(found, suspects=docket.suspects)
            if denylist is not None and (is_first or news.found or news.cleared):
                _write(denylist, docket.suspects)
            lines = [(f"{each.target} loses {loss_of(each)}", "red") for each in news.found]
            lines += ((f"{target} is well again", "green") for target in news.cleared)
            for text, style in lines or [("no suspects", "green")] * is_first:
                out.print(f"{time.strftime('%H:%M:%S')}  {text}", style=style)
            time.sleep(_REST_SECONDS)
    finally:
        if json and latest is not None:
            _print(latest, "", json)


def _print(found: "Survey", where: str, json: bool) -> None:
    from softmrc.report.suspects import print_survey, to_document

    if json:
        print(jsonlib.dumps(to_document(found), indent=2))
    else:
        print_survey(console(), found, where)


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
