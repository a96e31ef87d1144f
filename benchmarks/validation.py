"""Prints the tables of docs/validation.md: each figure's range over seeds 1 to 5, at full size.

    python benchmarks/validation.py           # about five minutes on two cores

With SOFTMRC_REFERENCE_DATA set, it adds the agreement with htsim's recorded results.
"""

import json
import os
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from softmrc import Result, Scenario, simulate
from softmrc.engines.run import run_in_full
from softmrc.fabric.readers.htsim import read_topology

SEEDS = range(1, 6)
Figures = dict[str, float]


def flow(size: str, src: int = 0, dst: int = 40) -> dict[str, Any]:
    return {"name": "flow", "pattern": "flows", "flows": [{"src": src, "dst": dst, "size": size}]}


def mrc_figures(seed: int) -> Figures:
    def run(jobs: list[dict[str, Any]], *, finishes: bool = True, **fault: object) -> Result:
        fabric = {"gpus": 1024, "t0_down": 32}
        result = simulate(
            Scenario.from_dict({"seed": seed, "fabric": fabric, "jobs": jobs, "faults": [fault] * bool(fault)})
        )
        assert result.finished == finishes, (jobs, fault)
        return result

    lone = run([flow("256MiB")])
    figures = {"One 256 MiB flow, Gb/s": lone.jobs[0].goodput_gbps.min, "Its paths": lone.jobs[0].paths_used.min}
    for name, fault in {
        "the sender's port 3 down": {"target": "gpu0/port3", "kind": "down"},
        "the receiver's port 3 down": {"target": "gpu40/port3", "kind": "down"},
        "the receiver's port 3 at a tenth of its rate": {"target": "gpu40/port3", "kind": "slow", "factor": 0.1},
        "0.1% loss on the receiver's ports": {"target": "gpu40/port*", "kind": "loss", "probability": 0.001},
        "1% loss on the receiver's ports": {"target": "gpu40/port*", "kind": "loss", "probability": 0.01},
    }.items():
        figures[f"With {name}, % of that"] = 100 * lone.time_us / run([flow("256MiB")], **fault).time_us

    permutation = [{"pattern": "permutation", "size": "16MiB"}]
    healthy = run(permutation)
    figures["1,024-GPU permutation of 16 MiB: slowest flow, % over a lone one"] = 100 * (
        healthy.time_us / run([flow("16MiB")]).time_us - 1
    )
    figures["Its duplicates, % of packets"] = 100 * healthy.packets.duplicates / healthy.packets.data
    for name, target in {"a T0-T1 link": "plane0/t0-2:t1-3", "a T1": "plane0/t1-3", "a plane": "plane0"}.items():
        result = run(permutation, target=target, kind="blackhole", at="50us")
        figures[f"With {name} black-holed at 50 us: connections hit"] = result.faults[0].connections_hit
        figures[f"With {name} black-holed: bypass p99, us"] = result.faults[0].bypass_us.p99
        figures[f"With {name} black-holed: job, % slower"] = 100 * (result.time_us / healthy.time_us - 1)
    dead_nic = run(permutation, finishes=False, target="gpu5/port*", kind="blackhole", at="50us")
    figures["With one NIC black-holed: flows that fail"] = len(dead_nic.unfinished)

    bystander = flow("32MiB", src=50, dst=1)
    incast = run([{"pattern": "incast", "size": "4MiB", "gpus": "32-46", "to": 0}, bystander])
    wire_microseconds = 15 * 1024 * 4258 * 8 / 800e3
    figures["15-to-1 incast of 4 MiB: receiver's links, % full of untrimmed data"] = (
        100 * wire_microseconds / incast.jobs[0].time_us
    )
    figures["Its data packets dropped"] = incast.packets.dropped
    figures["A flow to the receiver's neighbour, % of its speed alone"] = (
        100 * run([bystander]).time_us / incast.jobs[1].time_us
    )
    return figures


def htsim_figures(data: Path, seed: int) -> Figures:
    """Our times as a percentage above those of htsim's first recorded seed."""
    figures = {}
    for case in json.loads((data / "reference.json").read_text())["cases"]:
        name, given, theirs = case["name"], case["parameters"], case["runs"][0]
        slow = [{"target": f"plane0/t1-{t1}", "kind": "slow", "factor": 0.25} for t1 in range(given["degraded_spines"])]
        table = {
            "seed": seed,
            "fabric": read_topology(data / case["topology"])[0] | {"last_hop_ecn": True},
            "transport": {"routing": "ecmp", "evs": given["entropy_values"], "paths": "mixed"},
            "jobs": [{"pattern": "file", "path": str(data / case["matrix"])}],
            "faults": slow,
        }
        run = run_in_full(Scenario.from_dict(table))
        assert run.result.finished, name
        ours = run.result.jobs[0].fct_us
        if name == "outcast_incast":
            pairs = {"flow 1->0": (run.flows[0].duration / 1e6, theirs["flow_fct_us"]["1->0"])}
        elif name == "alltoall16":
            pairs = {"total time": (run.result.time_us, theirs["last_finish_us"])}
        else:
            pairs = {"median": (ours.p50, theirs["fct_us"]["median"]), "maximum": (ours.max, theirs["fct_us"]["max"])}
        figures |= {f"{name}, {what}": 100 * (our / their - 1) for what, (our, their) in pairs.items()}
    return figures


def print_ranges(by_seed: Iterable[Figures]) -> None:
    runs = list(by_seed)
    print("| Case | Seeds 1 to 5 |\n|---|---|")
    for name in runs[0]:
        ends = (f"{round(pick(run[name] for run in runs), 1):g}" for pick in (min, max))
        print(f"| {name} | {' to '.join(dict.fromkeys(ends))} |")
    print(flush=True)


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        print_ranges(pool.map(mrc_figures, SEEDS))
        if directory := os.environ.get("SOFTMRC_REFERENCE_DATA"):
            print_ranges(pool.map(partial(htsim_figures, Path(directory, "htsim")), SEEDS))
