"""htsim's results on the same files."""

import json

import pytest

from softmrc import Scenario
from softmrc.engines.run import run_in_full
from softmrc.fabric.readers.htsim import read_topology

from support.runs import fault

# Each case's seeds, and how far its median and its slowest flow may be from htsim's, in percent. The limits are
# a little above what docs/validation.md reports.
CASES = {
    "one_flow": (1, 1.5, 1.5),
    "incast15": (5, 5, 2.5),
    "incast32": (5, 1.5, 2.5),
    "incast128": (1, 9, 9),
    "outcast_incast": (1, 2, 2),
    "alltoall16": (5, 4, None),
    "perm1024_100g": (1, 2.5, 2.5),
    "perm1024_800g": (1, 1.5, 4.5),
    "perm1024_oversub4": (1, 4.5, 7.5),
    "perm1024_degraded4": (1, 3, 8),
    "perm1024_single_path": (1, 3.5, None),  # the unluckiest hash collision decides the slowest
    "perm8192": (1, 2.5, 4.5),
}


@pytest.mark.parametrize(("name", "seed"), [(name, n + 1) for name, (seeds, *_) in CASES.items() for n in range(seeds)])
def test_flow_times_agree(reference_data, name, seed):
    directory = reference_data / "htsim"
    case = next(
        case for case in json.loads((directory / "reference.json").read_text())["cases"] if case["name"] == name
    )
    given, theirs = case["parameters"], case["runs"][0]
    table = {
        "seed": seed,
        "fabric": read_topology(directory / case["topology"])[0] | {"last_hop_ecn": True},
        "transport": {"routing": "ecmp", "evs": given["entropy_values"], "paths": "mixed"},
        "jobs": [{"pattern": "file", "path": str(directory / case["matrix"])}],
        "faults": [fault(f"plane0/t1-{spine}", "slow", factor=0.25) for spine in range(given["degraded_spines"])],
    }
    run = run_in_full(Scenario.from_dict(table))
    ours = run.result.jobs[0].fct_us
    assert run.result.finished
    _, median, slowest = CASES[name]
    assert ours.p50 == pytest.approx(theirs["fct_us"]["median"], rel=median / 100)
    if slowest is not None:
        assert ours.max == pytest.approx(theirs["fct_us"]["max"], rel=slowest / 100)
    if name == "outcast_incast":
        assert run.flows[0].duration / 1e6 == pytest.approx(theirs["flow_fct_us"]["1->0"], rel=0.015)
    if name == "alltoall16":  # one late flow runs into the next, so only the end is steady
        assert run.result.time_us == pytest.approx(theirs["last_finish_us"], rel=0.11)
