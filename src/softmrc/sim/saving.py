"""Saves a scenario so that it reruns to the same digest."""

from pathlib import Path

import tomli_w

from softmrc.errors import InputError
from softmrc.files import copy_file, opens_with, write_text
from softmrc.sim.file_jobs import files_of
from softmrc.sim.scenario import Scenario
from softmrc.workloads.readers.chakra_files import siblings

_HEADING = "# Written by mrc sim, with every default filled in.\n"


def refuse_to_overwrite(directory: Path) -> None:
    path = directory / "scenario.toml"
    if path.exists() and not opens_with(path, _HEADING):
        raise InputError(f"--out would overwrite your own {path}; choose another directory")


def save_scenario(directory: Path, scenario: Scenario) -> str:
    """The files that it names are copied along, so that the directory reruns wherever it is moved."""
    table = scenario.model_dump(exclude_none=True)
    for key in scenario.transport.foreign_keys:
        table["transport"].pop(key, None)
    for number, job in enumerate(scenario.jobs):
        for key, paths in files_of(job).items():
            table["jobs"][number][key] = _copy(paths, directory, f"input{number}-")
    if scenario.transport.denylist is not None:
        table["transport"]["denylist"] = _copy([Path(scenario.transport.denylist)], directory, "input-")
    # An empty list would keep a user from adding [[faults]] below.
    text = _HEADING + tomli_w.dumps({key: value for key, value in table.items() if value != []})
    write_text(directory / "scenario.toml", text)
    return text


def _copy(paths: list[Path], directory: Path, prefix: str) -> str:
    """Returns the name of the first."""
    if paths[0].parent == directory.resolve():
        return paths[0].name
    copies = [directory / f"{prefix}{path.name}" for path in paths]
    for path, copy in zip(paths, copies, strict=True):
        copy_file(path, copy)
    if len(paths) > 1 or ".et" in paths[0].suffixes:
        # What is left of an earlier run's larger trace would be read as more ranks.
        for stale in set(siblings(copies[0])) - set(copies):
            stale.unlink()
    return copies[0].name
