from collections import Counter
from fractions import Fraction
from itertools import pairwise, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from softmrc.cli.commands.plan_request import SizeFlags, make
from softmrc.errors import InputError
from softmrc.fabric.export.cabling import Cabling
from softmrc.fabric.export.port_names import PortNames
from softmrc.fabric.export.scenario import fabric_of
from softmrc.fabric.planner.hardware import ETHERNET, NICS, SWITCHES
from softmrc.fabric.topology import Element


def outcome(gpus, planes=None, switch="tomahawk5", nic=None, *sets, rate=None, ratio=None, tiers=None, sharing="any"):
    return make(None, SizeFlags(gpus, planes, rate, ratio, tiers), switch, nic, sharing, list(sets))


def summary(*arguments, **options):
    return outcome(*arguments, **options).summary()


@pytest.mark.parametrize(
    ("gpus", "planes", "switch", "expected"),
    [
        (131_072, 8, "tomahawk5", (2, 6144, 3, 262_144, 2048)),
        (65_536, 1, "tomahawk5", (3, 5120, 5, 196_608, 1024)),
        (131_072, 1, "tomahawk5", (4, 3 * 4096 + 2048, 7, 524_288, 32**3)),
        (131_072, 4, "tomahawk6", (2, 3072, 3, 262_144, 1024)),
        # Each T1 has a link to all 391 T0s, so two cannot share a switch.
        (100_000, 8, "tomahawk5", (2, 8 * (391 + 256), 3, 100_000 + 391 * 256, 2048)),
        (1000, 8, "tomahawk5", (2, 8 * (4 + 2), 3, 2000, 2000)),
        (512, 8, "tomahawk5", (1, 8, 1, 512, 8)),
        (1, 8, "tomahawk5", (1, 1, 1, 1, 8)),
    ],
)
def test_known_designs(gpus, planes, switch, expected):
    found = summary(gpus, planes, switch)
    keys = ("tiers", "switches", "longest_path_switches", "links", "paths_per_pair")
    assert tuple(found[key] for key in keys) == expected


def test_power_and_cost_are_as_by_hand():
    figures = ("switch.watts=1000", "switch.usd=30000", "optic.watts=15", "optic.usd=500", "nic.watts=40", "nic.usd=0")
    mrc = summary(131_072, 8, "tomahawk5", None, *figures)
    for found, switches, optics in ((mrc, 6144, 524_288), (mrc["alternatives"][0], 14_336, 1_048_576)):
        assert found["power_kw"] == pytest.approx(switches + optics * 0.015 + 131_072 * 0.04)
        assert found["cost_usd"] == switches * 30_000 + optics * 500
    assert mrc["figures"]["optic.usd"] == {"value": 500, "source": "given"}


def test_an_optic_of_half_the_rate_costs_half():
    assert outcome(100, nic="pollara").plan.bill("usd")["optics"] == 200 * 350


def test_capacity_lost():
    mrc = summary(131_072)
    assert list(mrc["capacity_lost"].values()) == [1 / 8, 1 / 8, 1 / 256, 1 / 256]
    assert list(mrc["alternatives"][0]["capacity_lost"].values()) == [1, 1, 1 / 32, 1 / 32]
    assert summary(1024)["capacity_lost"]["t1_switch"] == 1 / 2
    assert summary(128)["capacity_lost"]["t0_switch"] == 1 / 2
    assert summary(128, sharing="plane")["capacity_lost"]["t0_switch"] == 1 / 8


def test_oversubscription_reaches_further_in_two_tiers():
    found = summary(196_608, ratio="3:1")
    assert (found["tiers"], found["oversubscription"], found["switches"]) == (2, 3, 8 * (512 + 128))


@pytest.mark.parametrize(("switch", "nic"), list(product(SWITCHES, NICS)))
def test_every_preset_plans_within_its_limits(switch, nic):
    for gpus in (1, 1000, 100_000):
        plan = outcome(gpus, None, switch, nic).plan
        assert plan.topology.planes <= plan.hardware.nic.planes
        for down, up in zip(plan.topology.downs, plan.topology.ups, strict=True):
            assert down + up <= plan.switch.ports
            assert (down + up) * plan.topology.rates[0] <= plan.switch.tbps * 1e12
    assert plan.paths_per_connection == (None if switch not in ETHERNET else 128 if nic == "thor-ultra" else 256)


@settings(max_examples=80)
@given(
    st.integers(1, 250),
    st.sampled_from([1, 2, 4]),
    st.integers(8, 21),
    st.sampled_from(["1", "1.5", "3:1"]),
    st.sampled_from(["any", "plane", "none"]),
)
def test_any_design_can_be_wired_and_has_no_needless_switch(gpus, planes, radix, ratio, sharing):
    plan = outcome(gpus, planes, "tomahawk6", None, f"switch.ports={radix}", ratio=ratio, sharing=sharing).plan
    names = PortNames("p{port}", "--ports")
    cabling = Cabling(plan, names, names)
    cables = list(cabling.all_cables())
    ends = Counter(end for cable in cables for end in (cable[:2], cable[2:4]))
    used = Counter(device for device, _ in ends)
    assert set(ends.values()) == {1}
    assert len({cable.link for cable in cables}) == len(cables) == plan.links * planes
    assert [used.pop(f"gpu{gpu}") for gpu in range(gpus)] == [planes] * gpus
    assert len(used) == plan.switches
    assert max(int(port[1:]) for _, port in ends) < radix
    assert plan.topology.oversubscription <= Fraction(ratio.partition(":")[0])

    for tier in plan.tiers if sharing != "none" else ():
        switches = list(tier.chassis())
        for chassis, following in pairwise(switches):
            first = following.logical_switches[0]
            if first.plane == chassis.logical_switches[-1].plane:
                assert used[chassis.name] + len(tier.ports(first)) > radix

    # Every NIC can climb to the same top switches, so every pair has that many paths.
    tops = set()
    for gpu in range(gpus):
        level = [Element(-1, gpu)]
        for tier in range(plan.topology.tiers):
            level = [Element(tier, number) for device in level for number in plan.topology.above(device)]
        tops.add(frozenset(level))
    assert [planes * len(level) for level in tops] == [plan.paths_per_pair]
    if plan.topology.tiers < 4:
        again = fabric_of(plan.topology).topology().without_idle_tiers()
        for key in ("gpus", "planes", "downs", "ups", "rates"):
            assert getattr(again, key) == getattr(plan.topology, key)


@pytest.mark.parametrize("gpus", range(17, 129, 7))
def test_no_two_tiers_of_half_full_t0s_need_fewer_switches(gpus):
    def by_hand(down):
        t0s = -(-gpus // down)
        return t0s + -(-down // (16 // t0s)) if t0s <= 16 else gpus

    assert summary(gpus, 1, "tomahawk5", None, "switch.ports=16")["switches"] <= min(map(by_hand, range(5, 9)))


def test_an_impossible_request_says_what_would_fit_and_that_does():
    with pytest.raises(InputError, match=r"reaches 2,097,152 in 4 tiers.*--planes 2, .*tomahawk6, .*scription 3$"):
        outcome(3_000_000, 1)
    for fitting in (outcome(2_097_152, 1), outcome(3_000_000, 2), outcome(3_000_000, 1, ratio="3")):
        assert fitting.plan.topology.tiers == 4


def test_the_alternatives_fit_the_nics_rate():
    assert [each["switch"] for each in summary(1000, nic="pollara")["alternatives"]] == ["Tomahawk 5", "Quantum-2"]
    fast = summary(1000, rate="1600G")
    assert [each["planes"] for each in fast["alternatives"]] == [2, 2]
    assert "Ethernet has 2 planes, as Tomahawk 5 has no 1600G port" in fast["notes"]
