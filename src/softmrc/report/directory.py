"""The files that --out writes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from softmrc.errors import InputError
from softmrc.files import make_directory, write_text
from softmrc.report import html
from softmrc.report.fct import write_fct
from softmrc.report.tables import write_csv
from softmrc.sim.measures import goodput_gbps, microseconds
from softmrc.sim.run import Run
from softmrc.sim.saving import refuse_to_overwrite, save_scenario
from softmrc.sim.timeline import Timeline

_FLOW_COLUMNS = (
    *("job", "src", "dst", "size", "delivered", "start_us", "end_us"),
    *("fct_us", "goodput_gbps", "paths_used", "status"),
)
_TIMELINE_COLUMNS = (
    "start_us",
    "end_us",
    "plane",
    "throughput_gbps",
    "max_queue_bytes",
    "trimmed",
    "dropped",
    "pauses",
)


def prepare(directory: Path) -> None:
    """Find out before the run, and not after it, that the results could not be kept."""
    make_directory(directory)
    refuse_to_overwrite(directory)
    if (directory / "fct.txt").exists() and not (directory / "scenario.toml").exists():
        raise InputError(f"--out would overwrite your own {directory / 'fct.txt'}; choose another directory")


def write(directory: Path, run: Run) -> None:
    write_text(directory / "report.html", html.render(run, write_data(directory, run)))


def write_data(directory: Path, run: Run) -> str:
    """All but the report. Returns the scenario's text."""
    scenario_text = save_scenario(directory, run.scenario)
    write_text(directory / "result.json", run.result.to_json() + "\n")
    write_csv(directory / "flows.csv", _FLOW_COLUMNS, _flow_rows(run))
    write_csv(directory / "timeline.csv", _TIMELINE_COLUMNS, _timeline_rows(run.timeline))
    write_fct(directory / "fct.txt", run)
    return scenario_text


def _flow_rows(run: Run) -> Iterator[Sequence[object]]:
    for flow in run.flows:
        duration = flow.duration
        times = [None if time is None else microseconds(time) for time in (flow.started_at, flow.ended_at, duration)]
        goodput = None if duration is None else goodput_gbps(flow.size, duration)
        ends = (flow.source, flow.destination)
        status = flow.failure(run.result.interrupted) or "completed"
        yield flow.job, *ends, flow.size, flow.delivered, *times, goodput, flow.paths_used, status


def _timeline_rows(timeline: Timeline) -> Iterator[Sequence[object]]:
    rates = [timeline.gbps(plane) for plane in range(len(timeline.delivered))]
    for index in range(timeline.bins):
        span = (microseconds(index * timeline.bin_width), microseconds((index + 1) * timeline.bin_width))
        for plane, row in enumerate(rates):
            counts = (
                series[plane][index]
                for series in (timeline.deepest_queue, timeline.trims, timeline.drops, timeline.pauses)
            )
            yield *span, plane, row[index], *counts
