"""What many faults cost, and a flap that goes on while nothing is sent. Work is counted, and never timed."""

import cProfile
import random

import pytest

from softmrc import Scenario, simulate
from softmrc.engines.packet.traffic import generator

from support.processes import needs_mpi
from support.runs import fault, flow, mrc_json, permutation, run, scenario

FLAP = {"period": "10us", "down_for": "4us"}
TRAINING = """
fabric = {gpus = 4, planes = 2, t0_down = 2}
jobs = [{pattern = "training", model = {layers = 2, hidden = 64, ffn = 64}, scale_up = 1, tflops = 1, steps = 2}]
faults = [{target = "gpu1/port0", kind = "flap", period = "40us", down_for = "36us"}]
"""


def calls(given):
    """Of Python's functions, which the routes and each round of the event loop are."""
    with cProfile.Profile() as profile:
        result = simulate(given)
    assert not result.unfinished
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("target", ["plane0/t0-{}:t1-{}", "plane0/t0-0:t1-0", "plane0/t1-{}"])
def test_roces_reconvergence_grows_no_faster_than_the_faults(target):
    def outages(count):
        draw = random.Random(1).randrange
        faults = [
            fault(target.format(draw(4), draw(4)), "down", at=f"{draw(100_000)}ns", duration="20ns")
            for _ in range(count)
        ]
        fabric = {"planes": 1, "t0_down": 4}
        return scenario([permutation("1MiB")], faults, gpus=16, fabric=fabric, kind="roce", reconverge="1us")

    simulate(outages(1))  # for its imports
    assert calls(outages(200)) < 10 * calls(outages(20))


@pytest.mark.parametrize("kind", ["mrc", "roce"])
@pytest.mark.parametrize("target", ["gpu0/port0", "gpu40/port0", "plane0"])
def test_a_flap_costs_nothing_between_flows(kind, target):
    def two_flows(gap):
        return scenario([flow("64KiB"), flow("64KiB", start=gap)], [fault(target, "flap", **FLAP)], kind=kind)

    simulate(two_flows("1ms"))
    assert calls(two_flows("100ms")) < 1.2 * calls(two_flows("1ms"))


@pytest.mark.parametrize("start", ["2001us", "2005us"])
def test_a_nic_knows_its_ports_again_by_the_end_of_an_idle_time(start, monkeypatch):
    """The port is down at the first time, and up at the second."""
    given = [flow("64KiB"), flow("256KiB", start=start)], [fault("gpu0/port0", "flap", **FLAP)]
    dozing = run(*given)
    monkeypatch.setattr(generator.TrafficGenerator, "next_sending", lambda *_: 0)
    assert dozing.digest == run(*given).digest


def test_a_flap_is_cheap_while_a_job_computes_and_its_steps_take_as_long(tmp_path, monkeypatch):
    (tmp_path / "my.toml").write_text(TRAINING)
    given = Scenario.load(tmp_path / "my.toml")
    dozing, work = simulate(given), calls(given)
    monkeypatch.setattr(generator.TrafficGenerator, "next_sending", lambda *_: 0)
    awake = simulate(given)
    assert work < calls(given) / 2
    assert (dozing.time_us, dozing.packets.dropped) == (awake.time_us, awake.packets.dropped)


@needs_mpi
def test_lulls_are_the_same_on_two_processes(tmp_path):
    (tmp_path / "my.toml").write_text(TRAINING)
    assert (
        mrc_json("sim", tmp_path / "my.toml", "--workers", 2)["digest"]
        == simulate(Scenario.load(tmp_path / "my.toml")).digest
    )
