"""Does the runs that a sweep's directory lacks, and keeps each as it ends."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from softmrc.documents import load_json, refuse_newer
from softmrc.errors import InputError, NewerFormatError
from softmrc.files import write_text
from softmrc.outputs.destination import OutputDirectory, StagedFolder
from softmrc.outputs.manifest import digest
from softmrc.results.result import Result
from softmrc.scenario.saving import ScenarioFiles
from softmrc.scenario.scenario import Scenario
from softmrc.studies.sweep.plan import SweepPoint, name_of
from softmrc.studies.sweep.pool import ProcessPool

FORMAT = 1  # of sweep.json and sweep.csv
_POLL_SECONDS = 0.1
_RUN_FILES = ("scenario.toml", "result.json")


@dataclass(slots=True)
class SweepRunner:
    """Outcomes go by the runs' names. Only results are kept, so a run that went wrong is tried again."""

    directory: Path
    varied: dict[str, list[Any]]
    points: list[SweepPoint]
    force: bool = False
    results: dict[str, Result] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    def __iter__(self) -> Iterator[tuple[SweepPoint, Result | None, str | None]]:
        """Each run, with its result or its error. It has neither if it has not been done."""
        for point in self.points:
            yield point, self.results.get(point.name), point.error or self.errors.get(point.name)

    def recall(self) -> None:
        """Load the results of earlier sweeps into this directory. A damaged one counts as missing."""
        if (index := self.directory / "sweep.json").exists():
            try:
                document = load_json(index, "it will be written again")
            except InputError:
                document = None
            refuse_newer(document, FORMAT, f"{index}: ")
        for point in self.points:
            path = self._folder(point.name) / "result.json"
            if point.error is None and path.exists() and not _transport_file_has_changed(point, path.parent):
                try:
                    self.results[point.name] = Result.load(path)
                except NewerFormatError:
                    raise
                except InputError:
                    continue

    def missing(self) -> list[SweepPoint]:
        wanted = {point.name: point for point in self.points if point.error is None}
        return [point for name, point in wanted.items() if name not in self.results]

    def check(self) -> None:
        """Refuses if a missing run would replace a file of the user's."""
        for point in self.missing():
            if point.scenario is not None and (folder := self._folder(point.name)).exists():
                inputs = ScenarioFiles(point.scenario, _RUN_FILES)
                # A damaged result will be set aside, so it is passed as a file that stays.
                destination = OutputDirectory(folder, self.force, [*inputs.paths, folder / "result.json"])
                destination.check(["scenario.toml", *inputs.copies(folder)])

    def inputs(self) -> set[Path]:
        scenarios = (point.scenario for point in self.points if point.scenario is not None)
        return {path for scenario in scenarios for path in ScenarioFiles(scenario, ()).paths}

    def complete(
        self, pool: ProcessPool, progress: Callable[[float, int], None], wants_to_stop: Callable[[], bool]
    ) -> None:
        """`progress` hears how many runs' worth are done, of those that were missing."""
        waiting = deque(self.missing())
        total = len(waiting)
        running: dict[str, Scenario] = {}
        while (waiting or running) and not wants_to_stop():
            while waiting and pool.has_room:
                point = waiting.popleft()
                assert point.scenario is not None
                running[point.name] = point.scenario
                pool.start(point.name, point.scenario)
            for name, outcome in pool.poll(_POLL_SECONDS):
                scenario = running.pop(name)
                try:
                    self._keep(name, scenario, outcome)
                except InputError as error:
                    self.errors[name] = str(error)
            progress(total - len(waiting) - len(running) + pool.progress, total)

    def _keep(self, name: str, scenario: Scenario, outcome: Result | str) -> None:
        if isinstance(outcome, str):
            raise InputError(outcome)
        if name_of(scenario) != name:
            raise InputError("a file that it names changed during the sweep; run the sweep again")
        folder, inputs = self._folder(name), ScenarioFiles(scenario, _RUN_FILES)

        def write(draft: StagedFolder) -> None:
            inputs.save(draft, scenario)
            write_text(draft.path / "result.json", outcome.to_json() + "\n")

        _set_aside_if_damaged(folder / "result.json")
        OutputDirectory(folder, self.force, inputs.paths).replace(write)
        self.results[name] = outcome

    def _folder(self, name: str) -> Path:
        return self.directory / "runs" / name


def _transport_file_has_changed(point: SweepPoint, folder: Path) -> bool:
    """A run's name covers only the path of such a file."""
    paths = point.scenario.transport.files().values() if point.scenario else ()
    return any(digest(path) != digest(folder / f"input-{path.name}") for path in paths)


def _set_aside_if_damaged(path: Path) -> None:
    """It may be an edit that went wrong."""
    if path.is_file():
        try:
            Result.load(path)
        except InputError:
            names = (path.with_name(f"damaged-{number}.json") for number in count(1))
            path.rename(next(name for name in names if not name.exists()))
