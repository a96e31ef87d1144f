"""What `mrc sim --check` prints."""

import json

from rich.console import Console

from softmrc.engines.observer import JobInputs
from softmrc.report import words
from softmrc.report.text import plain
from softmrc.results.result import FORMAT
from softmrc.results.summary import input_summary


def check_json(inspection: JobInputs, warnings: list[str]) -> str:
    jobs = [
        {"name": name, "input": None if file is None else input_summary(file).model_dump()}
        for name, file in inspection.files.items()
    ]
    return json.dumps({"format": FORMAT, "jobs": jobs, "warnings": warnings}, indent=2)


def print_check(console: Console, inspection: JobInputs) -> None:
    for line in words.describe_setup(inspection.scenario):
        console.print(plain(line, "dim"), soft_wrap=True)
    for job, file in zip(inspection.scenario.jobs, inspection.files.values(), strict=True):
        line = f"{job.name}: {job.pattern}" if file is None else words.describe_input(job.name, input_summary(file))
        console.print(plain(line), soft_wrap=True)
    console.print("Nothing was simulated", style="dim")
