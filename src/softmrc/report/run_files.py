"""The files that --out writes for a run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from softmrc.files import write_text
from softmrc.outputs.destination import StagedFolder
from softmrc.report import html
from softmrc.report.fct import write_fct
from softmrc.report.tables import write_csv
from softmrc.results.run import Run
from softmrc.results.summary import goodput_gbps, microseconds
from softmrc.results.timeline import Timeline
from softmrc.scenario.file_jobs import FileJob, PoissonJob
from softmrc.scenario.saving import ScenarioFiles
from softmrc.scenario.scenario import Scenario

REPORT = "report.html"
_DATA = ("scenario.toml", "result.json", "flows.csv", "timeline.csv")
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


class RunFiles:
    """It is made before the scenario runs."""

    def __init__(self, scenario: Scenario) -> None:
        self.inputs = ScenarioFiles(scenario, (*_DATA, "fct.txt", REPORT))
        self._reads_flows = any(isinstance(job, FileJob | PoissonJob) for job in scenario.jobs)

    def names(self, home: Path) -> list[str]:
        """Those that `write_data` may write."""
        return [*_DATA, *["fct.txt"] * self._reads_flows, *self.inputs.copies(home)]

    def write(self, draft: StagedFolder, run: Run) -> None:
        write_text(draft.path / REPORT, html.render(run, self.write_data(draft, run)))

    def write_data(self, draft: StagedFolder, run: Run) -> str:
        """All but the report. Returns the scenario's text."""
        scenario_text = self.inputs.save(draft, run.scenario)
        write_text(draft.path / "result.json", run.result.to_json() + "\n")
        write_csv(draft.path / "flows.csv", _FLOW_COLUMNS, _flow_rows(run))
        write_csv(draft.path / "timeline.csv", _TIMELINE_COLUMNS, _timeline_rows(run.timeline))
        write_fct(draft.path / "fct.txt", run)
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
