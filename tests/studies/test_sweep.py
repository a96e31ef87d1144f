"""`mrc sweep`."""

import csv
import html
import json
import re
import signal
from statistics import median

import pytest

from softmrc import InputError, Scenario, simulate
from softmrc.studies.sweep.plan import parse_variations
from softmrc.studies.sweep.pool import ProcessPool

from support.browser import drawn, texts
from support.processes import announced, announcing, is_alive, needs_mpi, needs_proc, on_ranks, running
from support.runs import mrc, mrc_json
from support.transfers import wait_until

SCENARIO = """
fabric = {gpus = 16, t0_down = 4}
jobs = [{name = "shuffle", pattern = "permutation", size = "256KiB"}]
"""
FRAGILE = """
import os, softmrc

class Fragile(softmrc.PathPolicy):
    def __init__(self, paths, fate):
        super().__init__(paths)
        print("chatter")
        if fate == "killed":
            os.kill(os.getpid(), 9)
        self.divisor = fate != "raises"

    def choose_ev(self, plane, now):
        return self.paths.evs(plane)[0 // self.divisor]
"""


@pytest.fixture
def sweep(tmp_path):
    (tmp_path / "my.toml").write_text(SCENARIO)
    return ["sweep", tmp_path / "my.toml", "--out", tmp_path / "out"]


def table(tmp_path):
    with (tmp_path / "out/sweep.csv").open() as file:
        return list(csv.DictReader(file))


def stored(tmp_path):
    return {path: path.stat().st_ino for path in (tmp_path / "out").glob("runs/*/result.json")}


def test_a_sweep_is_the_product_of_its_values_and_each_run_is_what_sim_gives(tmp_path, sweep):
    items = mrc_json(*sweep, "--vary", "jobs.0.size=64KiB,1MiB", "--vary", "seed=1..3", "--set", "fabric.planes=4")
    assert [item["set"] for item in items] == [
        {"jobs.0.size": size, "seed": seed} for size in ("64KiB", "1MiB") for seed in (1, 2, 3)
    ]
    for item, row in zip(items, table(tmp_path), strict=True):
        result = simulate(Scenario.load(tmp_path / "my.toml", item["set"] | {"fabric.planes": 4}))
        assert item["result"] == json.loads(result.to_json())
        assert (row["jobs.0.size"], int(row["seed"]), row["status"]) == (*item["set"].values(), "finished")
        assert (float(row["fct_p99_us"]), row["digest"]) == (result.jobs[0].fct_us.p99, result.digest)
        assert simulate(Scenario.load(tmp_path / "out/runs" / row["run"] / "scenario.toml")) == result


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("k= 1, 2.5 ,ecmp,true,1", [1, 2.5, "ecmp", True]),
        ("k=3..5,9", [3, 4, 5, 9]),
        ('k="0-7,64-71",0-3', ["0-7,64-71", "0-3"]),
        ("k=[],[{a=1, b='x,y'}]", [[], [{"a": 1, "b": "x,y"}]]),
    ],
)
def test_values_are_split_at_commas_outside_quotes_and_brackets(text, values):
    assert parse_variations([text]) == {"k": values}


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["seed"], "write KEY=V1,V2"),
        (["seed=1,,2"], "one of its values is empty"),
        (["seed=5..1"], "must count upward"),
        (["seed=1", "seed=2"], "given twice"),
        (["seed=1..1000", "transport.evs=1..1000"], "1,000,000 runs"),
    ],
)
def test_bad_values_name_their_cause(texts, cause):
    with pytest.raises(InputError, match=cause):
        parse_variations(texts)


def test_a_misspelt_key_is_refused_before_anything_is_written(tmp_path, sweep):
    done = mrc(*sweep, "--vary", "fabric.plane=2,4")
    assert (done.returncode, (tmp_path / "out").exists()) == (2, False)
    assert "did you mean 'planes'?" in done.stderr


def test_run_again_it_does_only_what_is_missing_damaged_or_changed(tmp_path, sweep):
    first = mrc_json(*sweep, "--vary", "seed=1,2,3")
    before = stored(tmp_path)
    damaged = next(iter(before))
    damaged.write_text("{")
    done = mrc(*sweep, "--vary", "seed=1..4", "--json")
    assert "2 done already" in done.stderr
    assert json.loads(done.stdout)[:3] == first
    after = stored(tmp_path)
    assert (len(after), [path for path in before if after[path] != before[path]]) == (4, [damaged])
    assert damaged.with_name("damaged-1.json").read_text() == "{"

    (tmp_path / "my.toml").write_text(SCENARIO.replace("256KiB", "128KiB"))
    assert mrc_json(*sweep, "--vary", "seed=1")[0]["result"]["jobs"][0]["bytes"] == 16 * 2**17
    assert after.items() < stored(tmp_path).items()


def test_an_edited_workload_file_is_run_again(tmp_path, sweep):
    for size in (1000, 2000):
        (tmp_path / "my.cm").write_text(f"Nodes 2\nConnections 1\n0->1 start 0 size {size}\n")
        (item,) = mrc_json(*sweep, "--vary", "seed=1", "--set", "jobs.0={pattern='file', path='my.cm'}")
        assert item["result"]["jobs"][0]["bytes"] == size


def test_an_edited_denylist_is_run_again(tmp_path, sweep):
    digests = []
    for plane in (0, 1):
        (tmp_path / "deny.txt").write_text(f"plane{plane}\n")
        digests.append(mrc_json(*sweep, "--vary=seed=1", "--set=transport.denylist=deny.txt")[0]["result"]["digest"])
    assert digests[0] != digests[1]


def test_a_result_of_a_newer_format_is_not_overwritten(tmp_path, sweep):
    mrc_json(*sweep, "--vary", "seed=1")
    (path,) = stored(tmp_path)
    path.write_text('{"format": 2}')
    done = mrc(*sweep, "--vary", "seed=1")
    assert (done.returncode, path.read_text()) == (2, '{"format": 2}')


def test_runs_that_are_invalid_raise_or_are_killed_lose_no_other(tmp_path, sweep):
    (tmp_path / "fragile.py").write_text(FRAGILE)
    fates = "--vary=transport.path_options.fate=killed,raises,lives"
    done = mrc(*sweep, "--set=transport.paths=./fragile.py:Fragile", "--vary=fabric.planes=0,2", fates, "--json")
    items = json.loads(done.stdout)
    assert (done.returncode, [item["result"] is not None for item in items]) == (1, [False] * 5 + [True])
    rows = table(tmp_path)
    assert [row["status"] for row in rows] == ["failed"] * 5 + ["finished"]
    for row, cause in zip(rows[2:5], ("must be at least 1", "was killed", "line 13: ZeroDivisionError"), strict=True):
        assert cause in row["error"]


@needs_proc
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_sweep_keeps_its_finished_runs_and_leaves_no_process(tmp_path, sweep, stop):
    arguments = [*sweep, *announcing(tmp_path), "--workers", 1]
    with running(*arguments, "--vary", "jobs.0.size=1KiB,1TiB,2KiB") as command:
        children = announced(tmp_path, 2)
        command.send_signal(stop)
        command.communicate(timeout=60)
    wait_until(lambda: not any(map(is_alive, children)))
    if stop == signal.SIGINT:
        assert command.returncode == 130
        assert [row["status"] for row in table(tmp_path)] == ["finished", "not run", "not run"]
    assert len(mrc_json(*arguments, "--vary", "jobs.0.size=1KiB,2KiB")) == 2
    assert len(announced(tmp_path, 3)) == 3


def test_runs_that_would_not_fit_together_take_turns(tmp_path, monkeypatch):
    monkeypatch.setattr("softmrc.engines.packet.memory_estimate.machine_limit", lambda: 2**21)
    table = {"fabric": {"gpus": 32, "t0_down": 8}, "jobs": [{"pattern": "permutation", "size": "1TiB"}]}
    pool = ProcessPool(2)
    try:
        for name in "ab":
            pool.start(name, Scenario.from_dict(table))
        children = pool._children.values()
        wait_until(lambda: not pool.poll(0.01) and all(child.need for child in children))
        assert sorted(child.is_admitted for child in children) == [False, True]
    finally:
        pool.close()


@needs_mpi
def test_under_mpiexec_the_ranks_share_the_runs(tmp_path, sweep):
    status, output, _ = on_ranks(3, *sweep, "--vary", "seed=1..5", "--json")
    assert (status, len(stored(tmp_path))) == (0, 5)
    assert json.loads(output) == mrc_json(*sweep[:-1], tmp_path / "alone", "--vary", "seed=1..5")


def test_the_report_plots_medians_and_the_spread_over_seeds(tmp_path, sweep):
    varied = ["--vary=jobs.0.size=1MiB,64KiB", "--vary=jobs.0.name==a,<b>'", "--vary=seed=1..3"]
    items = mrc_json(*sweep, *varied)
    assert table(tmp_path)[0]["jobs.0.name"] == "'=a"
    body = drawn(tmp_path / "out/report.html")
    assert re.findall("<h2>(.*?)</h2>", body) == ["Against jobs.0.size", "Against jobs.0.name"]
    assert "&lt;b&gt;'" in texts(body, "legendtext")[1]
    assert body.count('class="yerror"') >= 4
    trace = json.loads(html.unescape(re.search('data-figure="(.*?)"', body)[1]))["data"][0]
    times = [item["result"]["time_us"] for item in items[:3]]
    assert (trace["x"], trace["y"][1]) == ([2**16, 2**20], median(times))
    assert trace["error_y"]["array"][1] == pytest.approx(max(times) - median(times))
    assert trace["error_y"]["arrayminus"][1] == pytest.approx(median(times) - min(times))


def test_a_file_that_changes_during_the_sweep_gets_no_result_under_its_old_name(tmp_path, sweep):
    editor = announcing(tmp_path)
    with (tmp_path / "announcer.py").open("a") as file:
        file.write("\n    def on_arrival(self, ev, sent_at):\n        open(__file__, 'a').write('#')\n")
    done = mrc(*sweep, *editor, "--vary", "seed=1")
    assert (done.returncode, stored(tmp_path)) == (1, {})
    assert "changed during the sweep" in done.stderr


def test_warnings_are_passed_on_and_a_failed_job_has_no_time(tmp_path, sweep):
    done = mrc(*sweep, "--set=faults.0={target='gpu0/port*', kind='blackhole'}", "--vary=faults.0.at=0us,1s")
    assert "1 run with faults.0.at=1s: faults.0: no packet met" in done.stderr
    failed, calm = table(tmp_path)
    assert (failed["status"], failed["time_us"], failed["flows_failed"]) == ("unfinished", "", "2")
    assert "no packet met" in calm["warnings"]
