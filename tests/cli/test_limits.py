"""What docs/limits.md promises, and inputs that fuzzing once got past it."""

import gzip
import re
import resource
import subprocess

import pytest

from softmrc import InputError, Result, Scenario, documents
from softmrc.documents import load_json, parse_toml
from softmrc.fabric import denylist
from softmrc.fabric.hosts import load_host
from softmrc.fabric.spec import FabricSpec
from softmrc.mapper.scan import scan
from softmrc.scenario.overrides import parse_assignments
from softmrc.studies.sweep.plan import parse_variations
from softmrc.workloads.readers.chakra_groups import read_group_file
from softmrc.workloads.readers.recognise import read_workload

from support.runs import MRC, mrc

GOOD = '[fabric]\ngpus = 16\n[[jobs]]\npattern = "permutation"\nsize = 1000\n'
LARGEST = GOOD.replace("16", "2097152\nt0_up = 16")
FAULT = '[[faults]]\ntarget = "plane0"\n'
ENDLESS = gzip.compress(b"num_ranks 1\nrank 0 {\n") + gzip.compress(b"calc 1\n" * 1_000_000) * 2000  # 14 GB


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


REFUSED = {
    "no GPUs": (GOOD.replace("16", "0"), "fabric.gpus: must be at least 1"),
    "too many GPUs": (GOOD.replace("16", "1000000000000"), "fabric.gpus: must be at most 2097152"),
    "negative size": (GOOD.replace("1000", "-1"), "jobs.0.size: a size cannot be negative"),
    "unknown unit": (GOOD.replace("1000", '"5 furlongs"'), "jobs.0.size: .* has the unit 'furlongs'"),
    "loss alone": (GOOD + FAULT + 'kind = "loss"', "faults.0.probability: a 'loss' fault needs it"),
    "newer format": ("format = 99\n" + GOOD, "format: this is format 99"),
    "broken TOML": (GOOD + "name = \n", "not valid TOML.*line 6"),
    "endless gzip": (GOOD + '[[jobs]]\npattern = "file"\npath = "endless.gz"', r"endless.gz, line \d+: .* 200 times"),
    "gzipped scenario": (ENDLESS[:100_000], "line 1: this is gzipped"),
    "more than fits": (LARGEST, r"needs at least [\d.]+ GiB of memory"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_scenario_is_refused_under_a_cap_on_memory_and_time(tmp_path, case):
    content, message = REFUSED[case]
    (tmp_path / "my.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    if case == "endless gzip":
        (tmp_path / "endless.gz").write_bytes(ENDLESS)
    done = subprocess.run([*MRC, "sim", "my.toml"], cwd=tmp_path, capture_output=True, text=True, preexec_fn=cap)
    assert (done.returncode, done.stdout) == (2, "")
    assert re.fullmatch(f"error: .*{message}.*\n", done.stderr)


@pytest.mark.parametrize("load", [Result.load, load_host, read_group_file])
@pytest.mark.parametrize("text", [r"\ud800", r"a\uDC00", r"\ud83d\\ude00", r"\ud83d\ude00\ud83d"])
def test_json_with_half_of_a_surrogate_pair_is_refused(tmp_path, load, text):
    (tmp_path / "my.json").write_text(f'{{\n"name": "{text}"}}')
    with pytest.raises(InputError, match=r"line 2: this is not valid JSON .*hex escape"):
        load(tmp_path / "my.json")


def test_json_may_have_whole_pairs_and_escaped_backslashes(tmp_path):
    (tmp_path / "my.json").write_text(r'["\ud83d\uDE00", "\\ud800", "\ud7ff"]')
    assert load_json(tmp_path / "my.json", "") == ["\N{GRINNING FACE}", r"\ud800", "\ud7ff"]


@pytest.mark.parametrize("load", [Scenario.load, Result.load, load_host, read_group_file])
def test_toml_and_json_are_bounded_in_nesting_digits_and_size(tmp_path, monkeypatch, load):
    path = tmp_path / "file"
    form = "# TOML\n\na = {}" if load == Scenario.load else '{{\n\n"a": {}}}'
    for value, message in (
        ("[" * 5000, "line 3: .*nest at most 32 deep"),
        ("[" * 33 + "]" * 33, r"at 'a\.0\.0.*nest at most 32 deep"),
        ("[" + "9" * 5000 + "]", "line 3: .*at most 100 digits"),
        ("[0, -" + "9" * 101 + "]", "at 'a.1': .*at most 100 digits"),
    ):
        path.write_text(form.format(value))
        with pytest.raises(InputError, match=message):
            load(path)
    monkeypatch.setattr(documents, "_MOST_CONTAINERS", 5)
    path.write_text(form.format("[[], [], [],\n[], []]"))
    with pytest.raises(InputError, match=r"line 4: .*at most 5 lists and tables"):
        load(path)
    with path.open("wb") as sparse:
        sparse.truncate(257 << 20)
    with pytest.raises(InputError, match=r"too large: a file of this kind has at most \d+ MiB"):
        load(path)


def test_strings_and_comments_do_not_count_as_nesting():
    deep = "[{" * 40 + "a." * 40 + "9" * 200
    text = f'a = "\\"{deep}" # {deep}\nb = \'{deep}\'\nc = """\n"{deep}""""\nd = \'\'\'\n\'{deep}\'\'\'\n'
    assert parse_toml(text + f"n = {'9' * 100}\ne = " + "[" * 32 + "]" * 32, "my")["b"] == deep


@pytest.mark.parametrize("form", ["{}b = 1", "[{}b]", "x = {{{}b = 1}}"])
@pytest.mark.parametrize("part", ["a.", '"\\"=" . ', "'.'."])
def test_a_dotted_key_is_bounded_wherever_it_stands(form, part):
    assert parse_toml(form.format(part * 30), "my")
    for parts, place in ((40, "at '"), (50_000, "line 2")):
        with pytest.raises(InputError, match=f"my, {place}.*nest at most 32 deep"):
            parse_toml("\n" + form.format(part * parts), "my")


PAST_A_LIMIT = {
    "jobs": (GOOD + '[[jobs]]\npattern = "incast"\nsize = 1\nto = 0\n' * 10_000, "jobs: there may be at most 10,000"),
    "faults": (GOOD + (FAULT + 'kind = "down"\n') * 10_001, "faults: there may be at most 10,000"),
    "members": (LARGEST + '[[jobs]]\npattern = "incast"\nsize = 1\nto = 0\n' * 8, "jobs: their GPUs add up to more"),
    "name": (GOOD + f'name = "{"x" * 1001}"', "jobs.0.name: must have at most 1,000 characters"),
    "period": (GOOD + FAULT + 'kind = "flap"\nperiod = "2ps"\ndown_for = "1ps"', "period: must be at least 1us"),
    "long path": (GOOD + f'[transport]\ndenylist = "{"x" * 5000}"', "transport.denylist: cannot read .* too long"),
    "nobody's home": (GOOD + '[transport]\npaths = "~no-such-user/a.py:A"', "transport.paths: cannot read '~no-such"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_scenario_past_a_limit_is_refused_by_key(tmp_path, case):
    (tmp_path / "my.toml").write_text(PAST_A_LIMIT[case][0])
    with pytest.raises(InputError, match=PAST_A_LIMIT[case][1]):
        Scenario.load(tmp_path / "my.toml")


def test_flags_past_a_limit_are_refused():
    for assignment, message in (
        ("seed=" + "9" * 5000, "at most 100 digits"),
        ("seed=" + "[" * 5000, "at most 32 deep"),
        ("a." * 5000 + "b=1", "at most 32 parts"),
        (f"jobs.{'9' * 5000}=1", "to add one"),
    ):
        with pytest.raises(InputError, match=message):
            Scenario.from_dict({}, parse_assignments([assignment]))
    with pytest.raises(InputError, match="--vary seed: a sweep has at most 100,000 runs"):
        parse_variations(["seed=" + ",".join(["1..100000"] * 10_000)])


def test_a_fabric_too_large_to_map_is_refused_before_any_probe():
    with pytest.raises(InputError, match="at most 4,000,000 can be mapped"):
        scan(FabricSpec(gpus=2**21, planes=1).topology(), prober=None)


def test_a_name_that_no_file_can_have_gets_a_short_message(tmp_path):
    (tmp_path / "my.toml").write_text(GOOD)
    done = mrc("sim", tmp_path / "my.toml", "--topo", "x" * 50_000)
    assert (done.returncode, done.stderr[-19:]) == (2, "file name too long\n")
    assert len(done.stderr) < 2100


def test_lists_past_a_limit_are_refused_by_line(tmp_path, monkeypatch):
    path = tmp_path / "file"
    for text, message in (
        ("Nodes 99999999999\nConnections 1\n", "line 1: Nodes is at most 2,097,152"),
        ("Nodes 4\nConnections 99999999999\n", "line 2: Connections is at most 100,000,000"),
        ("Nodes 4\nConnections 1\n" + "what\n" * 200, "line 103: 'what' is not a connection"),
    ):
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            read_workload(path)
    monkeypatch.setattr(denylist, "_MOST_ENTRIES", 5)
    path.write_text("plane0\n" * 9)
    with pytest.raises(InputError, match="line 6: a denylist has at most 5 entries"):
        denylist.load_denylist(path)
