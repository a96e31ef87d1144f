"""The mapper's precision and recall over random sets of faults: the table in docs/mapper.md.

python benchmarks/mapping.py [SETS]       # 100 sets for each fabric take about two minutes
"""

import random
import sys
from math import exp, log
from statistics import median, quantiles
from typing import Any

from processes import print_heading, print_row

from softmrc import Scenario
from softmrc.fabric.fault_set import MatchingLinks
from softmrc.fabric.targets import Target
from softmrc.fabric.topology import Link, Topology
from softmrc.mapper.scan import scan
from softmrc.mapper.simulated import SimulatedProber, default_window

# A fabric, and the least and the greatest loss of a fault that is not total
CASES: dict[str, tuple[dict[str, int], float, float]] = {
    "1,024 GPUs on 8 planes": ({"gpus": 1024}, 0.005, 0.3),
    "The same, with small losses": ({"gpus": 1024}, 0.0005, 0.005),
    "256 GPUs on 2 planes, 3 tiers": ({"gpus": 256, "planes": 2, "tiers": 3, "t0_down": 8}, 0.005, 0.3),
    "16 GPUs on 1 plane, 4 T0s, 4 T1s": ({"gpus": 16, "planes": 1, "t0_down": 4}, 0.005, 0.3),
}
MOST_FAULTS = 8


def links_of(name: str, topology: Topology) -> set[Link]:
    links = MatchingLinks(Target.parse(name), topology)
    return {links[index] for index in range(len(links))}


def draw_target(dice: random.Random, topology: Topology) -> str:
    plane, tier = dice.randrange(topology.planes), dice.randrange(topology.tiers)
    kind = dice.choices(("link", "NIC link", "switch", "plane"), (50, 25, 23, 2))[0]
    if kind == "plane":
        return f"plane{plane}"
    if kind == "switch":
        return f"plane{plane}/t{tier}-{dice.randrange(topology.count(tier))}"
    if kind == "NIC link":
        return f"gpu{dice.randrange(topology.gpus)}/port{plane}"
    lower = dice.randrange(topology.tiers - 1)
    links = MatchingLinks(Target.parse(f"plane{plane}/t{lower}-*:t{lower + 1}-*"), topology)
    return str(links[dice.randrange(len(links))])


def draw_faults(dice: random.Random, topology: Topology, least: float, most: float) -> dict[str, float]:
    """The loss of each target. None lies wholly within a dead one, where no probe could tell that it is there."""
    faults = {
        draw_target(dice, topology): 1.0 if dice.random() < 0.4 else exp(dice.uniform(log(least), log(most)))
        for _ in range(dice.randint(1, MOST_FAULTS))
    }
    dead = {name: links_of(name, topology) for name, loss in faults.items() if loss == 1}
    return {
        name: loss
        for name, loss in faults.items()
        if not any(links_of(name, topology) <= links for other, links in dead.items() if other != name)
    }


def found_in(fabric: dict[str, int], faults: dict[str, float], seed: int) -> dict[str, float]:
    tables: list[dict[str, Any]] = [{"target": name, "kind": "loss", "probability": p} for name, p in faults.items()]
    scenario = Scenario.from_dict({"seed": seed, "fabric": fabric, "faults": tables})
    prober = SimulatedProber(scenario, *default_window(scenario.faults))
    return {str(each.target): each.loss for each in scan(scenario.fabric.topology(), prober).suspects}


def score(fabric: dict[str, int], least: float, most: float, sets: int) -> list[str]:
    topology = Scenario.from_dict({"fabric": fabric}).fabric.topology()
    placed = named = right = exact = 0
    errors = []
    for seed in range(sets):
        faults = draw_faults(random.Random(seed), topology, least, most)
        found = found_in(fabric, faults, seed)
        placed, named, right = placed + len(faults), named + len(found), right + len(faults.keys() & found.keys())
        exact += faults.keys() == found.keys()
        errors += (abs(found[name] / loss - 1) for name, loss in faults.items() if name in found and loss < 1)
    error = f"{median(errors):.0%}, {quantiles(errors, n=20)[-1]:.0%}"
    return [
        f"{least:.2%} to {most:.1%}",
        f"{placed}",
        f"{right / named:.1%}",
        f"{right / placed:.1%}",
        f"{exact}",
        error,
    ]


if __name__ == "__main__":
    sets = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    print_heading(
        "Fabric", "Losses", "Faults", "Precision", "Recall", f"Sets exact, of {sets}", "Rate's error: median, 95th"
    )
    for name, case in CASES.items():
        print_row(name, *score(*case, sets))
