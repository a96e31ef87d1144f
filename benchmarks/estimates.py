"""How far the shortened steps and the sampled flaps are from full-length runs: docs/validation.md's last tables.

python benchmarks/estimates.py            # about five minutes on two cores
"""

from concurrent.futures import ProcessPoolExecutor
from typing import Any

from processes import print_heading, print_row

from softmrc import Result, Scenario, simulate

SCALES = (0.25, 0.1, 0.01)
TRANSPORTS = {"MRC": ({}, {}), "RoCE": ({"planes": 1, "link_rate": "800G"}, {"kind": "roce"})}
JOBS = {
    "small-dense, tp 8": {"model": "small-dense", "tp": 8},
    "small-dense, tp 4, pp 2": {"model": "small-dense", "tp": 4, "pp": 2},
    "small-moe, tp 4, pp 2, ep 8": {"model": "small-moe", "tp": 4, "pp": 2, "ep": 8},
    "small-moe, pp 4, ep 8, scale_up 1": {"model": "small-moe", "pp": 4, "ep": 8, "scale_up": 1, "microbatches": 4},
}
# Its retries last 4.2 ms, so that a QP survives being rerouted onto another link that is down.
QUICK_ROCE = {"kind": "roce", "timeout": 7, "reconverge": "1ms"}
FLAPS = {
    "MRC on 4 planes, a NIC's link for 3 ms": (4, {}, "gpu*/port*", "3ms", 6000),
    "MRC on 2 planes, an uplink for 20 us": (2, {}, "plane*/t0-*:t1-*", "20us", 60000),
    "RoCE with 1 ms to reconverge, an uplink for 3 ms": (1, QUICK_ROCE, "plane*/t0-*:t1-*", "3ms", 3000),
}


def run(fabric: dict[str, Any], transport: dict[str, Any], job: dict[str, Any], *faults: dict[str, Any]) -> Result:
    scenario = Scenario.from_dict({"fabric": fabric, "transport": transport, "jobs": [job], "faults": [*faults]})
    result = simulate(scenario)
    if not result.finished:
        raise RuntimeError(f"{job} did not finish under {transport or 'MRC'}, so its time means nothing")
    return result


def scaled(case: tuple[str, str]) -> list[str]:
    fabric, transport = TRANSPORTS[case[1]]
    jobs = ({"pattern": "training", "scale": scale, **JOBS[case[0]]} for scale in (1, *SCALES))
    whole, *short = (run({"gpus": 256, **fabric}, transport, job).jobs[0].step_time_us for job in jobs)
    return [*case, f"{whole:,.0f}", *(f"{100 * (time / whole - 1):+.1f}" for time in short)]


def flapping(name: str) -> list[str]:
    planes, transport, target, down_for, per_minute = FLAPS[name]
    fabric = {"gpus": 8, "t0_down": 4, "link_rate": "25G", "planes": planes}
    job = {"pattern": "all-reduce", "size": "1MiB", "gpus": "0,4,1,5"}
    flaps = {"target": target, "kind": "flap", "per_minute": per_minute, "down_for": down_for}
    long = job | {"iterations": 5000}
    calm, hit = (run(fabric, transport, long, *faults).time_us for faults in ((), (flaps | {"samples": 0},)))
    estimate = run(fabric, transport, job, flaps).time_lost_percent
    return [name, f"{per_minute:,}", f"{100 * (1 - calm / hit):.2f}", f"{estimate:.2f}"]


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        print_heading("Flaps", "Per minute", "Lost in a full-length run, %", "Estimate, %")
        for row in pool.map(flapping, FLAPS):
            print_row(*row)
        print_heading("Job on 256 GPUs", "", "Whole step, us", *(f"Error at {scale}, %" for scale in SCALES))
        for row in pool.map(scaled, [(job, transport) for job in JOBS for transport in TRANSPORTS]):
            print_row(*row)
