"""One workload, a ring all-gather of four ranks, in each format."""

import gzip
import lzma
import re

import pytest

from softmrc import InputError, Scenario, simulate

from support import traces
from support.processes import needs_mpi
from support.runs import EXAMPLES, mrc, mrc_json
from support.traces import delivered, play, reading

SIZE = 30_000
RING = [(rank, (rank + 1) % 4) for rank in range(4)]
TEXTS = {
    "GOAL": traces.goal(*(f"s: send {SIZE}b to {b} tag 1; r: recv {SIZE}b from {(a - 1) % 4} tag 1" for a, b in RING)),
    "SimAI": traces.simai("0 ALLGATHER 40000 0 NONE 0 0 NONE 0 0", tp=4),
    "HPCC flows": "4\n" + "".join(f"{a} {b} 3 100 {SIZE} 2.000000000\n" for a, b in RING),
    "ConWeave flows": "4\n" + "".join(f"{a} {b} 3 {SIZE} 2.0\n" for a, b in RING),
    "CSV of flows": "src,dst,size\n" + "".join(f"{a},{b},{SIZE}\n" for a, b in RING),
    "htsim matrix": "# src dst size\nNodes 4\nConnections 4\n"
    + "".join(f"{a}->{b} start 0 size {SIZE}\n" for a, b in RING),
}
UNTIDY = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "bare utf-16": lambda text: text.encode("utf-16-be"),
    "spaces": lambda text: re.sub(r"(?m)^|$", " \t", text.replace(" ", " \t ").replace(",", " , ")).encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "upper": lambda text: text.upper().encode(),
    "lower": lambda text: text.lower().encode(),
}


@pytest.mark.parametrize("name", [*TEXTS, "Chakra"])
def test_each_format_delivers_the_same_bytes_between_the_same_gpus(saved, tmp_path, name):
    gather = [traces.collective(0, traces.ALL_GATHER, 10_000)]
    run = play(saved(TEXTS[name]) if name in TEXTS else traces.chakra(tmp_path, [gather] * 4), gpus="9,2,7,4")
    assert delivered(run) == dict.fromkeys([(9, 2), (2, 7), (7, 4), (4, 9)], SIZE)
    read = run.result.jobs[0].input
    assert (read.format, read.ranks, read.bytes) == (name, 4, 4 * SIZE)
    assert run.result.time_us < 30


@pytest.mark.parametrize("name", TEXTS)
def test_a_file_gives_the_same_result_however_it_was_saved(saved, name):
    clean = play(saved(TEXTS[name])).result
    assert [how for how, save in UNTIDY.items() if play(saved(save(TEXTS[name]))).result != clean] == []


def test_a_scenario_is_the_same_however_it_was_saved(saved):
    text = (EXAMPLES / "every-fault.toml").read_text()
    clean = Scenario.load(saved(text))
    for how in ("crlf", "bom", "utf-16", "blank lines", "no final newline"):
        assert Scenario.load(saved(UNTIDY[how](text))) == clean
    assert Scenario.load(saved(text.replace(" = ", "\t=  ").replace("\n", " \n\t"))) == clean


@pytest.mark.parametrize("name", [name for name in TEXTS if name != "CSV of flows"])
def test_a_file_cut_short_at_any_line_is_refused_by_line(saved, name):
    lines = TEXTS[name].splitlines(keepends=True)
    for count in range(len(lines)):
        for end in ("", lines[count][: min(len(lines[count]) // 2, 5)].removesuffix("}")):
            with pytest.raises(InputError, match=r"line \d+: "):
                reading(saved("".join(lines[:count]) + end))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\nDear reader,\nhello\n", "line 2: 'Dear reader,' opens no format that is known; expected GOAL.*format key"),
        ("", "line 1: the file is empty"),
        ("4 1 3\n3\n0 3 100Gbps 1us 0\n", "looks like a topology"),
        ((EXAMPLES / "leaf-spine.topo").read_text(), "looks like a topology"),
        ("0 0\n100 50\n900 100\n", "looks like a distribution"),
        ("0,1,4096\n", "a table with no header"),
        ('{"nodes": []}', "looks like JSON"),
        (b"PK\x03\x04\x14\0\0\0\0\0", "offset 0: this is a workbook"),
        (bytes(range(256)), "offset 0: this is binary data.*format key"),
        (gzip.compress(TEXTS["GOAL"].encode())[:-20], r"offset \d+: it is cut short"),
        (gzip.compress(TEXTS["GOAL"].encode())[:-8] + bytes(8), "compressed data is damaged"),
        ("num_ranks 1\n" + "x" * 5_000_000, "line 2: a line has at most"),
    ],
    ids=range(12),
)
def test_what_is_no_workload_is_refused_for_what_it_is(saved, content, message):
    with pytest.raises(InputError, match=message):
        reading(saved(content))


def test_a_gzip_that_unpacks_without_end_is_refused_before_it_is_parsed(saved):
    endless = gzip.compress(b"num_ranks 1\nrank 0 {\nnonsense\n") + gzip.compress(b"calc 1\n" * 1_000_000) * 500
    with pytest.raises(InputError, match="unpacks to more than 200 times its size"):
        reading(saved(endless))


@pytest.mark.parametrize("name", [*TEXTS, "Chakra"])
def test_the_format_key_chooses_the_reader_which_refuses_all_other_files(saved, tmp_path, name):
    paths = {each: saved(text, each) for each, text in (TEXTS | {"empty": ""}).items()}
    paths["Chakra"] = traces.chakra(tmp_path, [[traces.collective(0, traces.ALL_GATHER, 10_000)]] * 4)
    assert reading(paths.pop(name), format=name.upper()).format == name
    for path in paths.values():
        with pytest.raises(InputError, match=r"line [1-9]|offset \d"):
            reading(path, format=name)


def test_the_format_key_reads_a_file_that_is_not_recognised_and_is_saved_with_the_run(saved, tmp_path):
    path = saved("# A long preamble\n" * 60_000 + TEXTS["ConWeave flows"])
    assert "format key" in mrc("sim", "--workload", path).stderr
    result = mrc_json("sim", "--workload", path, "--set", "jobs.0.format=ConWeave flows", "--out", tmp_path / "out")
    assert result["jobs"][0]["input"]["bytes"] == 4 * SIZE
    assert Scenario.load(tmp_path / "out/scenario.toml").jobs[0].format == "ConWeave flows"


@pytest.mark.parametrize(("given", "meant"), [("csv", "CSV of flows"), ("HPCC", "HPCC flows"), ("Gaol", "GOAL")])
def test_an_unknown_format_suggests_the_nearest(saved, given, meant):
    with pytest.raises(InputError, match=f"jobs.0.format: '{given}' is unknown; did you mean '{meant}'"):
        reading(saved(""), format=given)


def test_a_compressed_trace_has_a_file_for_each_rank(tmp_path):
    traces.chakra(tmp_path, [[traces.collective(0, traces.ALL_GATHER, 10_000)]] * 4)
    for path in list(tmp_path.iterdir()):
        path.write_bytes(lzma.compress(path.read_bytes()))
        path.rename(f"{path}.xz")
    assert reading(tmp_path).ranks == 4


def test_a_key_of_another_format_is_refused(saved):
    with pytest.raises(InputError, match=r"gpus_per_rank means nothing for .* \(SimAI\)"):
        reading(saved(TEXTS["SimAI"]), gpus_per_rank=2)


def test_check_says_what_was_understood_and_writes_nothing(saved, tmp_path):
    path = saved(TEXTS["HPCC flows"] + "Please order the flows!\n", "flow.txt")
    done = mrc("sim", "--workload", path, "--check", "--out", tmp_path / "out")
    assert "flow: HPCC flows, 4 ranks, 4 flows, 120,000 bytes" in done.stdout
    assert "the text after its flows is ignored" in done.stderr
    assert (done.returncode, (tmp_path / "out").exists()) == (0, False)
    (job,) = mrc_json("sim", EXAMPLES / "trace.toml", "--check")["jobs"]
    assert (job["input"]["operations"], job["input"]["bytes"]) == (14, 4 << 22)


@needs_mpi
def test_workers_and_the_saved_scenario_give_the_same_digest(saved, tmp_path):
    servers = traces.goal(
        "a: send 90000b to 2 nic 1; b: recv 1b from -1; c: send 9b to 1 nic 2; c requires b",
        "w: calc 700; a: send 50000b to 2 nic 2; a requires w; b: recv 9b from 0",
        "a: recv 1b from -1 tag -1; b: recv 1b from -1; c: send 70000b to 0; c requires a",
    )
    ranks = [[traces.collective(0, traces.ALL_REDUCE, 99_999, pg_name="1")]] * 4
    saved('{"1": [3, 1, 0, 2]}', "comm_group.json")
    jobs = [
        f'path = "{saved(servers, "servers")}"\ngpus = "0,15,1,14,2,13,3,12,4"',
        f'path = "{traces.chakra(tmp_path, ranks).with_name("trace")}"\ngpus = "6-9"',
        f'path = "{saved(TEXTS["SimAI"], "simai")}"\ngpus = "5,10,6,11"\nscale_up = 2',
        f'path = "{saved(gzip.compress(TEXTS["HPCC flows"].encode()), "hpcc")}"\ngpus = "7,8,0,15"',
    ]
    text = "[fabric]\ngpus = 16\nt0_down = 2\n" + "".join(f'[[jobs]]\npattern = "file"\n{job}\n' for job in jobs)
    text += f'[[jobs]]\npattern = "poisson"\ncdf = "{EXAMPLES / "mixed-sizes.cdf"}"\nload = 0.2\nduration = "20us"\n'
    shared = mrc_json("sim", saved(text, "my.toml"), "--workers", 2, "--out", tmp_path / "out")
    (tmp_path / "out").rename(tmp_path / "moved")
    assert shared["jobs"] == simulate(Scenario.load(tmp_path / "my.toml")).model_dump()["jobs"]
    for original in [each for each in tmp_path.iterdir() if each.is_file()]:
        original.unlink()
    assert shared["digest"] == simulate(Scenario.load(tmp_path / "moved/scenario.toml")).digest


def test_the_keywords_of_a_scenario_may_be_in_any_case(saved):
    text = (
        '[fabric]\npreset = "cluster-d"\n[transport]\nkind = "roce"\nrouting = "adaptive"\ncongestion = "dcqcn"\n'
        'congestion_options = {profile = "paper"}\n[[jobs]]\npattern = "all-reduce"\nalgorithm = "ring"\nsize = 1\n'
        '[[jobs]]\npattern = "training"\nmodel = "small-moe"\n[[faults]]\ntarget = "*"\nkind = "down"\n'
    ).replace('"*"', "'plane0'")
    assert Scenario.load(saved(re.sub('".*?"', lambda word: word[0].upper(), text))) == Scenario.load(saved(text))
    own = {"paths": "Mine:Policy", "congestion": "NSCC", "congestion_options": {"profile": "Mine"}}
    transport = Scenario.from_dict({"fabric": {"gpus": 2}, "transport": own}).transport
    assert transport.model_dump(include=set(own)) == own | {"congestion": "nscc"}
