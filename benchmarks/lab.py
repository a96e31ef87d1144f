"""The same transfers in the lab and in the simulator: the table in docs/lab.md.

sudo .venv/bin/python benchmarks/lab.py [RUNS [CASE...]]      # about five minutes, on an idle machine
"""

import filecmp
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_low
from tempfile import TemporaryDirectory
from typing import Any

from processes import MEBIBYTE, print_heading, print_row

from softmrc import Scenario, simulate
from softmrc.cli.commands.example import EXAMPLES
from softmrc.fabric.fault_spec import FaultSpec
from softmrc.lab import dataplane, faults
from softmrc.lab.build import bring_up
from softmrc.lab.handle import LabHandle
from softmrc.lab.running import Lab
from softmrc.lab.teardown import take_down

MRC = [sys.executable, "-m", "softmrc"]


@dataclass(frozen=True)
class Case:
    """A fault's `at` counts from the first packet."""

    faults: list[dict[str, Any]] = field(default_factory=list)
    flows: tuple[tuple[int, int], ...] = ((0, 3),)
    mebibytes: int = 256
    link_rate: str = "100M"


CASES = {
    "Healthy": Case(),
    "A T1 black-holed": Case([{"target": "plane0/t1-1", "kind": "blackhole"}]),
    "A plane black-holed": Case([{"target": "plane0", "kind": "blackhole"}]),
    "The receiver's port down after 0.3 s": Case([{"target": "gpu3/port2", "kind": "down", "at": "300ms"}]),
    "A T1 rebooted for 1 s": Case(
        [{"target": "plane0/t1-1", "kind": "reboot", "at": "300ms", "down_for": "500ms", "duration": "1s"}]
    ),
    "A port flapping": Case([{"target": "gpu0/port2", "kind": "flap", "down_for": "200ms", "period": "500ms"}]),
    "1% loss on all the receiver's links": Case([{"target": "gpu3/port*", "kind": "loss", "probability": 0.01}]),
    "The receiver's port at a quarter of its rate": Case([{"target": "gpu3/port2", "kind": "slow", "factor": 0.25}]),
    "3-to-1 incast": Case(flows=((0, 3), (1, 3), (2, 3)), mebibytes=128),
    "Two flows with half the T1s down, at 25 Mb/s": Case(
        [{"target": "plane*/t1-0", "kind": "down"}], ((0, 2), (1, 3)), 64, "25M"
    ),
}


def scenario_of(case: Case) -> Scenario:
    flows = [{"src": source, "dst": target, "size": case.mebibytes * MEBIBYTE} for source, target in case.flows]
    changes = {"fabric.link_rate": case.link_rate, "jobs.0.flows": flows, "faults": case.faults}
    return Scenario.load(EXAMPLES / "lab.toml", changes)


def simulated(case: Case) -> float:
    """The median flow's goodput, in Mb/s."""
    result = simulate(scenario_of(case))
    assert result.finished
    return 1000 * result.jobs[0].goodput_gbps.p50


@contextmanager
def lab_of(case: Case) -> Iterator[Lab]:
    handle = LabHandle(f"benchmark-{os.getpid()}")
    bring_up(handle, scenario_of(case).fabric)
    try:
        yield Lab.find(handle.name)
    finally:
        take_down(handle)


@contextmanager
def started(lab: Lab, gpu: int, *arguments: object) -> Iterator["subprocess.Popen[bytes]"]:
    command = [*MRC, "lab", "exec", "--lab", lab.handle.name, f"gpu{gpu}", "--", *MRC, *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def measured(case: Case, original: Path) -> tuple[float, int]:
    """Likewise, and the packets that the switches trimmed. Each copy is compared with the original."""
    tables = [FaultSpec.model_validate(fault) for fault in case.faults]
    with lab_of(case) as lab, ExitStack() as stack:
        ports = lab.network.ports.values()
        for table in tables:
            if table.at == 0:
                faults.inject(lab, table)
        copies = [original.with_name(f"copy{number}") for number in range(len(case.flows))]
        processes = []
        for number, ((source, target), copy) in enumerate(zip(case.flows, copies, strict=True)):
            address = f"gpu{target}:{7000 + number}"
            processes.append(stack.enter_context(started(lab, target, "recv", copy, "--listen", address)))
            processes.append(stack.enter_context(started(lab, source, "send", original, address)))
        while processes[1].poll() is None and not any(
            each.packets for each in dataplane.read_counters(lab.handle, ports).values()
        ):
            time.sleep(0.02)
        for table in tables:
            if table.at > 0:
                faults.inject(lab, table)
        outputs = [process.communicate(timeout=300) for process in processes]
        if any(process.returncode for process in processes):
            sys.exit(b"".join(errors for _, errors in outputs).decode())
        if not all(filecmp.cmp(original, copy, shallow=False) for copy in copies):
            sys.exit("a copy differs from the original")
        goodputs = [1000 * json.loads(output)["goodput_gbps"] for output, _ in outputs[1::2]]
        return median_low(goodputs), sum(each.trimmed for each in dataplane.read_counters(lab.handle, ports).values())


if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 3
    print_heading("Case", "Simulator, Mb/s", "Lab, Mb/s", "Difference", "Trimmed in the lab")
    for name, case in CASES.items():
        if sys.argv[2:] and not any(word in name for word in sys.argv[2:]):
            continue
        with TemporaryDirectory() as scratch:
            original = Path(scratch, "original")
            original.write_bytes(os.urandom(case.mebibytes * MEBIBYTE))
            goodput, trimmed = max(measured(case, original) for _ in range(runs))
        expected = simulated(case)
        print_row(name, f"{expected:.0f}", f"{goodput:.0f}", f"{goodput / expected - 1:+.1%}", f"{trimmed:,}")
