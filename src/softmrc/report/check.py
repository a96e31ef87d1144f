"""What `mrc sim --check` prints."""

import json

from rich.console import Console

from softmrc.engines.observer import Inspection
from softmrc.report import words
from softmrc.report.text import plain
from softmrc.results.result import FORMAT
from softmrc.results.summary import input_summary


def check_json(inspection: Inspection, warnings: list[str]) -> str:
    jobs = [
        {"name": name, "input": None if reading is None else input_summary(reading).model_dump()}
        for name, reading in inspection.readings.items()
    ]
    return json.dumps({"format": FORMAT, "jobs": jobs, "warnings": warnings}, indent=2)


def print_check(console: Console, inspection: Inspection) -> None:
    for line in words.describe_setup(inspection.scenario):
        console.print(plain(line, "dim"), soft_wrap=True)
    for job, reading in zip(inspection.scenario.jobs, inspection.readings.values(), strict=True):
        line = (
            f"{job.name}: {job.pattern}" if reading is None else words.describe_input(job.name, input_summary(reading))
        )
        console.print(plain(line), soft_wrap=True)
    console.print("Nothing was simulated", style="dim")
