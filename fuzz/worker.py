"""Fuzzes one parser for so many CPU seconds: worker.py NAME DIRECTORY SECONDS. run.py starts it."""

import json
import os
import resource
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from random import Random

import atheris
from target import Target
from words import Editor

from support.cpu_limit import TooSlow, cpu_limit

MOST_MEMORY = 4 << 30
MOST_CPU_SECONDS = 10  # for one input; libFuzzer's own limit is of wall time


class Run:
    """Carries on after a failure, and keeps the shortest input for each place that fails."""

    def __init__(self, target: Target, directory: Path, seconds: float) -> None:
        self._target = target
        self._directory = directory
        self._seconds = seconds
        self._executions = 0
        self._began = time.process_time()

    def execute(self, data: bytes) -> None:
        try:
            with cpu_limit(MOST_CPU_SECONDS):
                self._target.parse(data)
        except self._target.refusals:
            pass
        except (Exception, TooSlow) as error:
            self._keep(data, error)
        self._executions += 1
        if (spent := time.process_time() - self._began) >= self._seconds:
            with (self._directory / "runs.jsonl").open("a") as file:
                print(json.dumps({"executions": self._executions, "cpu_seconds": spent}), file=file)
            os._exit(0)  # libFuzzer has no way to be told to stop

    def _keep(self, data: bytes, error: BaseException) -> None:
        frames = traceback.extract_tb(error.__traceback__)
        place = next((frame for frame in reversed(frames) if "/softmrc/" in frame.filename), frames[-1])
        path = self._directory / "failures" / f"{type(error).__name__}-{Path(place.filename).stem}-{place.name}.input"
        if not path.exists() or len(data) < path.stat().st_size:
            path.write_bytes(data)
            path.with_suffix(".txt").write_text("".join(traceback.format_exception(error)), errors="replace")


def mutator(editor: Editor | None) -> Callable[[bytes, int, int], bytes]:
    def mutate(data: bytes, most: int, seed: int) -> bytes:
        random = Random(seed)
        if editor is None or random.random() < 0.35:
            return atheris.Mutate(data, most)
        return editor.edit(data, random)[:most]

    return mutate


def main() -> None:
    from run import load

    name, directory = sys.argv[1], Path(sys.argv[2])
    resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
    # It stays on, as many modules are imported on first use.
    with atheris.instrument_imports(include=["softmrc"], enable_loader_override=False):
        target = load(name)
        seeds = [seed.encode() if isinstance(seed, str) else seed for seed in target.seeds()]
        for number, seed in enumerate(seeds):
            target.parse(seed)  # one that is refused would fuzz nothing but the refusal
            (directory / "corpus" / f"seed{number}").write_bytes(seed)
        flags = ["-max_len=8192", "-len_control=0", "-timeout=1000000", "-report_slow_units=1000000", "-rss_limit_mb=0"]
        atheris.Setup(
            [name, str(directory / "corpus"), f"-artifact_prefix={directory}/failures/", *flags],
            Run(target, directory, float(sys.argv[3])).execute,
            custom_mutator=mutator(Editor(seeds) if target.is_text else None),
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main()
