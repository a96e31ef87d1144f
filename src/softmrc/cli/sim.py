"""`mrc sim`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from softmrc.cli.output import JsonFlag, SetFlags, console, print_message, print_warnings
from softmrc.cli.runner import Runner, WorkersOption

if TYPE_CHECKING:
    from softmrc.sim.scenario import Scenario
    from softmrc.sim.watch import Inspection


def sim(
    scenario: Annotated[
        Path | None, typer.Argument(metavar="[SCENARIO.toml]", help="A scenario file; see `mrc example`.")
    ] = None,
    workload: Annotated[
        Path | None,
        typer.Option(
            "--workload", "--matrix", metavar="FILE", help="In place of a scenario: a trace, or a list of flows."
        ),
    ] = None,
    topo: Annotated[Path | None, typer.Option(metavar="FILE", help="A topology of htsim, HPCC or SimAI.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Say what was understood, and simulate nothing.")] = False,
    assignments: SetFlags = None,
    workers: WorkersOption = None,
    json: JsonFlag = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the result, tables and an HTML report here.")
    ] = None,
    pcap: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record one GPU's packets, for `mrc decode`.")
    ] = None,
    pcap_gpu: Annotated[int, typer.Option(metavar="N", help="The GPU for --pcap.")] = 0,
) -> None:
    """Simulate a scenario, packet by packet."""
    runner = Runner(workers)
    from softmrc.cli.sim_inputs import load
    from softmrc.sim.overrides import parse_assignments
    from softmrc.sim.run import inspect
    from softmrc.workloads.readers.memo import remembering

    said: list[str] = []

    def prepare() -> "tuple[Scenario, list[str]]":
        loaded, notes = load(scenario, workload, topo, parse_assignments(assignments or ()))
        print_warnings(notes if runner.speaks else ())
        if out is not None and runner.speaks and not check:
            from softmrc.report import directory

            directory.prepare(out)
        return loaded, notes

    def understood(inspection: "Inspection") -> None:
        _say_what_was_read(inspection)
        said.extend(inspection.warnings)

    with remembering():
        loaded, notes = runner.prepared(prepare)
        if check:
            inspection = runner.prepared(lambda: inspect(loaded))
            if runner.speaks:
                _print_check(inspection, notes, json)
            return
        run = runner.run(
            loaded, traces=out is not None, understood=understood, capture=(pcap_gpu, pcap) if pcap else None
        )
    if not runner.speaks:
        return
    print_warnings(run.result.warnings[len(said) :])
    try:
        if json:
            print(run.result.to_json())
        else:
            from softmrc.report.terminal import print_run

            print_run(console(), run)
    finally:  # even if the reader of a pipe has gone
        if out is not None:
            from softmrc.report import directory

            directory.write(out, run)
            print_message(f"Wrote {out / 'report.html'}, with the result and its tables beside it")
    raise typer.Exit(130 if run.result.interrupted else 0 if run.result.finished else 1)


def _say_what_was_read(inspection: "Inspection") -> None:
    from softmrc.report.words import describe_input
    from softmrc.sim.measures import input_summary

    for name, reading in inspection.readings.items():
        if reading is not None:
            print_message(describe_input(name, input_summary(reading)))
    print_warnings(inspection.warnings)


def _print_check(inspection: "Inspection", notes: list[str], json: bool) -> None:
    from softmrc.report.check import check_json, print_check

    print_warnings(inspection.warnings)
    if json:
        print(check_json(inspection, notes + inspection.warnings))
    else:
        print_check(console(), inspection)
