"""Saves a scenario so that it reruns to the same digest."""

import os
from collections.abc import Collection
from pathlib import Path

import tomli_w

from softmrc.files import copy_file, write_text
from softmrc.outputs.destination import StagedFolder
from softmrc.scenario.file_jobs import files_of
from softmrc.scenario.scenario import Scenario

_HEADING = "# Written by mrc sim, with every default filled in.\n"


class ScenarioFiles:
    """The files that a scenario names, as they are before it runs. `taken` are the names of the run's own files."""

    def __init__(self, scenario: Scenario, taken: Collection[str]) -> None:
        self._taken = taken
        # By the job's number, which is None for the transport, and the key
        self._files: dict[tuple[int | None, str], list[Path]] = {
            (number, key): paths for number, job in enumerate(scenario.jobs) for key, paths in files_of(job).items()
        }
        self._files |= {(None, key): [path] for key, path in scenario.transport.files().items()}
        self.paths = [path for paths in self._files.values() for path in paths]
        self._stamps = {path: _stamp(path) for path in self.paths}

    def changed(self) -> list[Path]:
        return [path for path, stamp in self._stamps.items() if _stamp(path) != stamp]

    def copies(self, home: Path) -> list[str]:
        """The names that `save` gives them there."""
        return [name for (job, _), paths in self._files.items() for name in self._copies(job, paths, home)]

    def save(self, draft: StagedFolder, scenario: Scenario) -> str:
        """They are copied along, so that the directory reruns wherever it is moved. Returns the scenario's text."""
        table = scenario.model_dump(exclude_none=True)
        changed = set(self.changed())
        for (job, key), paths in self._files.items():
            if changed.isdisjoint(paths):  # or the copy would pass for what was simulated
                copies = self._copies(job, paths, draft.home)
                for path, name in zip(paths, copies, strict=False):
                    copy_file(path, draft.path / name)
                (table["transport"] if job is None else table["jobs"][job])[key] = (copies or [paths[0].name])[0]
        # An empty list would keep a user from adding [[faults]] below.
        text = _HEADING + tomli_w.dumps({key: value for key, value in table.items() if value != []})
        write_text(draft.path / "scenario.toml", text)
        return text

    def _copies(self, job: int | None, paths: list[Path], home: Path) -> list[str]:
        """There are none of files that lie there already, and will stay."""
        if str(paths[0].parent) == os.path.realpath(home) and paths[0].name not in self._taken:
            return []
        # A name that is not UTF-8 could not be written in the scenario.
        return [f"input{'' if job is None else job}-{path.name}".encode(errors="replace").decode() for path in paths]


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
