"""A program written against a release keeps working, and what was stored with one opens whole."""

import csv
import json
import shutil
import tomllib

import pytest

from softmrc import InputError, Result, Scenario, simulate
from softmrc.fabric.denylist import load_denylist
from softmrc.fabric.hosts import host_text, load_host

from promises.surface import PINNED, STORED, current
from support.runs import mrc, mrc_json


def test_the_public_surface_is_as_pinned():
    pinned, found = set(PINNED.read_text().splitlines()), current()
    assert sorted(pinned - found) == [], "these were promised, and must keep working"
    assert sorted(found - pinned) == [], "to promise these too, run python tests/promises/surface.py"


def holds(whole, part):
    """Whether all of `part` is in `whole`, which may have gained keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("path", sorted(STORED.rglob("result.json")), ids=lambda path: path.parent.name)
def test_a_stored_result_opens_whole_and_its_scenario_runs(path, tmp_path):
    stored, saved = json.loads(path.read_text()), path.with_name("scenario.toml")
    assert holds(json.loads(Result.load(path).to_json()), stored)
    shutil.copytree(path.parent, tmp_path, dirs_exist_ok=True)
    again = mrc_json("sim", tmp_path / "scenario.toml", "--out", tmp_path)
    assert [(job["name"], job["bytes"]) for job in again["jobs"]] == [
        (job["name"], job["bytes"]) for job in stored["jobs"]
    ]
    assert holds(tomllib.loads((tmp_path / "scenario.toml").read_text()), tomllib.loads(saved.read_text()))


def test_a_stored_table_of_flows_replays():
    with (STORED / "run/flows.csv").open() as file:
        total = sum(int(row["size"]) for row in csv.DictReader(file))
    job = {"pattern": "file", "path": str(STORED / "run/flows.csv")}
    assert simulate(Scenario.from_dict({"fabric": {"gpus": 16}, "jobs": [job]})).jobs[0].bytes == total


def test_a_stored_sweep_goes_on_and_keeps_its_runs(tmp_path):
    shutil.copytree(STORED / "sweep", tmp_path, dirs_exist_ok=True)
    runs = {path: path.read_bytes() for path in tmp_path.glob("runs/*/*")}
    assert len(mrc_json("sweep", STORED / "roce.toml", "--vary", "seed=1..3", "--out", tmp_path)) == 3
    assert {path: path.read_bytes() for path in runs} == runs != {}


def test_a_stored_denylist_and_host_file_open_whole():
    targets = load_denylist(STORED / "denylist.txt", None).targets
    assert list(map(str, targets)) == ["plane0/t0-1:t1-2", "gpu5/port1", "plane*/t1-3"]
    assert holds(json.loads(host_text(load_host(STORED / "gpu5.json"))), json.loads((STORED / "gpu5.json").read_text()))


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("run/result.json", Result.load),
        ("run/scenario.toml", Scenario.load),
        ("gpu5.json", load_host),
        ("denylist.txt", lambda path: load_denylist(path, None)),
    ],
)
def test_a_newer_format_is_refused_by_name(tmp_path, name, load):
    text = (STORED / name).read_text()
    (tmp_path / "newer").write_text(text.replace("format = 1", "format = 99").replace('"format": 1', '"format": 99'))
    with pytest.raises(InputError, match=r"format 99.*up to 1"):
        load(tmp_path / "newer")


def test_a_newer_sweep_is_refused_and_left_as_it_is(tmp_path):
    (tmp_path / "sweep.json").write_text('{"format": 99}')
    done = mrc("sweep", STORED / "roce.toml", "--vary", "seed=1", "--out", tmp_path)
    assert done.returncode == 2
    assert "format 99" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"format": 99}']
