"""Does the runs that a sweep's directory lacks, and keeps each as it ends."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from softmrc.documents import load_json, refuse_newer
from softmrc.errors import InputError, NewerFormatError
from softmrc.files import make_directory, write_text
from softmrc.sim.result import Result
from softmrc.sim.saving import save_scenario
from softmrc.sim.scenario import Scenario
from softmrc.sweep.plan import Point, name_of
from softmrc.sweep.pool import Pool

FORMAT = 1  # of sweep.json and sweep.csv
_POLL_SECONDS = 0.1


@dataclass(slots=True)
class Sweep:
    """Outcomes go by the runs' names. Only results are kept, so a run that went wrong is tried again."""

    directory: Path
    varied: dict[str, list[Any]]
    points: list[Point]
    results: dict[str, Result] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    def __iter__(self) -> Iterator[tuple[Point, Result | None, str | None]]:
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
            if point.error is None and path.exists():
                try:
                    self.results[point.name] = Result.load(path)
                except NewerFormatError:
                    raise
                except InputError:
                    continue

    def missing(self) -> list[Point]:
        wanted = {point.name: point for point in self.points if point.error is None}
        return [point for name, point in wanted.items() if name not in self.results]

    def complete(self, pool: Pool, progress: Callable[[float, int], None], wants_to_stop: Callable[[], bool]) -> None:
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
        folder = self._folder(name)
        make_directory(folder)
        save_scenario(folder, scenario)
        write_text(folder / "result.json", outcome.to_json() + "\n")
        self.results[name] = outcome

    def _folder(self, name: str) -> Path:
        return self.directory / "runs" / name
