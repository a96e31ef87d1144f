"""Tables of flows, HPCC's flows, and Poisson traffic."""

from statistics import fmean

import pytest

from softmrc import InputError
from softmrc.engines.packet.model import design_of
from softmrc.engines.run import run_in_full
from softmrc.report import charts
from softmrc.report.fct import write_fct
from softmrc.workloads.readers.cdf import read_cdf

from support.runs import EXAMPLES, scenario
from support.traces import file_scenario, play, reading

FLOWS = [(0, 1, 1_500_000, 10_500_000), (2, 3, 4096, 0)]


def flows_of(path, **job):
    (workload,) = design_of(file_scenario(path, **job)).workloads()
    return [(flow.source, flow.destination, flow.size, flow.start) for flow in workload.flows]


@pytest.mark.parametrize(
    "text",
    [
        "src,dst,size,start\n0,1,1.5MB,10.5us\n2,3,4096,0\n",
        "Start;Size;Dst;Src\n10,5us;1,5 MB;1;0\n;4KiB;3;2\n",
        "sep=;\nFlows, by size;;;\n;;;\nSRC;DST;SIZE;START (µs)\n"
        "0;1;1.500.000;10,5\n;;;\n2;3;4.096;0\nTotal;;1.504.096;\n",
        'note,Source GPU,Destination,"Size [bytes]",start_time_ms\n'
        '"a, ""b""\nc",0,1,"1,500,000",0.0105\n,2,3,"4,096",0\n',
        "\tsrc\tdst\tsize_kB\tstart/ns\t\n\tgpu0\tgpu1\t1 500\t1,05E+04\t\n\t2.0\t3.0\t4,0960\n",
        'src,dst,size,start\n0,1,1.5e6,"10,5us"\n# later\n2,3,4096 bytes\nsrc,dst,size,start\nExported by a tool\n',
        "# src  dst  bytes  start\n  0    1    1500000  10.500us\n  2    3    4096   0\n",
        "job,src,dst,size,size class,start_us,time_us\nx,0,1,1500000,big,10.5,9\nx,2,3,4096,small,0.0,9\n",
        "2024\nsrc|dst|size|start in microseconds\n0|1|1'500'000|10.5\n2|3|4_096|0\n",
        "id,src,dst,size,start\n,-,-,kB,[us]\n#1,0,1,1500,10.5\n# 1,5,5,5,5\n#2,2,3,4.0960,0\n",
        "src,dst,size,start\n-,-,-,-\n0,1,1500000,10.5us\n2,3,4096,0\n",
        "| src | dst | size | start |\n|---|---|--:|:-:|\n| 0 | 1 | 1.5MB | 10.5us |\n| 2 | 3 | 4096 | 0 |\n",
        "```csv\nsrc,dst,size,start\n0,1,1.5MB,10.5us\n2,3,4096,0\n```\n",
        "start,size,dst,src\n10.5us,1.5MB,1,0\n0,4096,3,2\nTotal:,,4,2\n",
        "name,src,dst,size,start\nsum,0,1,1.5MB,10.5us\ntotal,2,3,4096,0\n",
    ],
    ids=range(15),
)
def test_a_table_reads_the_same_however_it_is_laid_out(saved, text):
    assert flows_of(saved(text)) == flows_of(saved(text.encode("cp1252"))) == FLOWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('src,dst,size\n0,1,"1,000"\n', "line 2: size: '1,000' is ambiguous: its comma may separate thousands"),
        ("src;dst;size;start\n0;1;5;1,250us\n", "line 2: start: '1,250us' is ambiguous.*write 1250 or 1.25"),
        ("src;dst;size\n0;1;1,5MB\n0;1;1,000\n", "line 3: size: '1,000' is ambiguous"),
        ("src;dst;size\n0;1;1.500 kB\n", "'1.500 kB' is ambiguous: its point"),
        ("src,dst,size\n0,1,1.000\n", "'1.000' is ambiguous"),
        ("src,dst,size\n0,1,1,500\n", "line 2: '1,500' is ambiguous"),
        ("src,dst,size,start\n0,1,1,000\n", "line 2: '1,000' is ambiguous"),
        ("src,dst,size,start\n0,1,9,10,5us\n", "line 2: '10,5us' is ambiguous"),
        ("src,dst,size,start\n0,1,1,000,5us\n", "line 2: '1,000' is ambiguous"),
        ("src,dst,size\n0,1,9\nsummit,2,9\n", "line 3: src: 'summit' is not a number"),
        ("Nodes 4\nConnections 1\nO->1 start 0 size 9\n", "line 3: 'O->1 start 0 size 9' is not a connection"),
        ("src,dst,size,start\n0,1,9,10\n", "line 2: start: '10' has no unit, and nor has the header"),
        ("src,dst,size (packets)\n0,1,9\n", "line 2: size: .*'packets'"),
        ("src,dst,size\n0,1,5Mb\n", "line 2: size: .*not one of bytes"),
        ("src,dst,size\n0,1,-5\n", "line 2: size: a size cannot be negative"),
        ("src,dst,size\n0,1,1.2.3\n", "line 2: size: '1.2.3' is not a number"),
        ("src,dst,size,start\n0,1,4096,0\n0,1,40", "line 3: the file seems cut short"),
        ("src,dst,size\n#REF!,1,9\n0,1,9\n", "line 2: src: '#REF!' is not a number"),
        ("src,dst,size\n0,1,9\n\0\0", "line 3: expected text, not a zero byte"),
        ("src,dst,size\n0,1\n", "line 2: the row has no size"),
        ("src,dst,size\n0,1.5,9\n", "line 2: dst: expected the number of a rank"),
        ("src,dst,size\n0,1,9\n0,16,9\n", "line 3: there is no host 16"),
        ('src,dst,size,note\n0,1,9,"open\n2,3,9,x\n', "line 2: expected the closing quote"),
        ("src,dst,size\n", "line 2: the file ends with no flows"),
        ("src,dst,weight\n0,1,9\n", "line 1: the header has no column size"),
        ("src,dst,size,size\n0,1,9,9\n", "line 1: two columns could be size"),
        ("2\n0 1 3 100 9 0\n0 1 3 9 0\n", "line 3: expected flow 2 of 2, as 'src dst priority port size start'"),
        ("2\n0 1 3 100 9 0\nsrc dst 3 port size start\n", "line 3: expected flow 2 of 2"),
        ("1\n2 1 3 10000000 2.0 9.5\n", "line 2: this is the older form"),
    ],
    ids=range(29),
)
def test_what_is_ambiguous_or_malformed_is_refused_with_its_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        reading(saved(text))


def test_what_a_table_ignores_is_said(saved):
    notes = reading(saved("src,dst,size,Owner\n0,1,9,me\nTotal,,9,\n")).notes
    assert ("'Owner'" in notes[0], "'Total 9'" in notes[1]) == (True, True)


def test_an_empty_start_is_said_to_be_taken_as_zero(saved):
    assert reading(saved("src,dst,size,start\n0,1,9,\n0,1,9,5us\n")).notes == [
        "1 of its flows have no start, and begin at 0"
    ]
    assert not reading(saved("src,dst,size\n0,1,9\n")).notes


@pytest.mark.parametrize(
    "text",
    ["src,dst,size\n0,1,9000\n2,3,4096", "Nodes 4\nConnections 2\n0->1 start 0 size 9000\n2->3 start 0 size 4096"],
)
def test_a_file_that_may_be_cut_in_its_last_size_is_doubted(saved, text):
    assert "its last size, 40, is its shortest; is it cut short?" in reading(saved(text[:-2])).notes[0]
    assert not reading(saved(text)).notes
    assert not reading(saved(text[:-2] + "\n")).notes


def test_hpcc_flows_stop_at_their_count_and_begin_at_their_first_start(saved):
    path = saved("2\n2 1 3 100 9 2.000000001\n1 2 3 200 9 2.000010501\n3 1 3 100 9 3\n\nsrc dst size, and so on\n")
    assert flows_of(path, hosts="1-2", gpus="4,8") == [(8, 4, 9, 0), (4, 8, 9, 10_500_000)]
    assert "and not 1 more" in reading(path).notes[0]


def test_a_stale_digit_in_the_count_is_told_from_a_file_cut_short(saved):
    assert reading(saved("983\n" + "0 1 3 100 9 2\n" * 98)).operations == 98
    with pytest.raises(InputError, match="the file ends after 10 flows; expected the 100"):
        reading(saved("100\n" + "0 1 3 100 9 2\n" * 10))


@pytest.mark.parametrize(("port", "start"), [("200 ", "0b000101 0b012c01 10000 200"), ("", "1 300 10000 100")])
def test_fct_output_is_in_the_terms_of_the_file(saved, tmp_path, port, start):
    run = play(saved(f"1\n1 300 3 {port}1000000 2.0\n"), hosts="1,300", gpus="0,9")
    write_fct(tmp_path / "fct.txt", run)
    *names, size, began, time, alone = (tmp_path / "fct.txt").read_text().split()
    assert (" ".join(names), size, began) == (start, "1000000", "2000000000")
    assert int(time) == round(run.flows[0].duration / 1000)
    assert 1 <= int(time) / int(alone) < 1.03


@pytest.mark.parametrize(
    "text",
    [
        "0 0\n1000 12.5\n1e+04 100",
        "Size;Share\n0;0\n1000;12,5%\n10000;100%",
        "cdf,Flow size (kB),note\n0,0,a b\n12.5,1,c\n100,10,d",
        "Flow size (KB)  CDF\n0 0\n1 0.125\n10 1",
        "0,0\n1kB,0.125\n10000,1",
        '"0","0"\n"1000","12,5"\n"10000","100"',
        "0\t0\n1000\t12,5\n10000\t100,0",
        "0 1 0\n1000 1 0.125\n10000 1 1\n\n",
    ],
)
def test_a_distribution_may_be_in_percent_or_not(saved, text):
    sizes = read_cdf(saved(text))
    assert (sizes.mean, sizes.size_at(0.0625), sizes.size_at(0)) == (4875, 500, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 0\n9 50\n", "line 2: the last share is 50"),
        ("9 0\n5 100\n", "line 2: .* rise"),
        ("1 1 0\n9 2 1\n", "line 1: expected a size"),
        ("", "no points"),
    ],
)
def test_a_malformed_distribution_is_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_cdf(saved(text))


def poisson(load, duration, cdf=EXAMPLES / "mixed-sizes.cdf"):
    job = {"pattern": "poisson", "cdf": str(cdf), "load": load, "duration": duration}
    return scenario([job], gpus=8, fabric={"t0_down": 4, "planes": 2})


def test_poisson_traffic_has_its_load_and_its_sizes():
    flows = list(design_of(poisson(0.4, "100ms")).workloads()[0].flows)
    assert 8 * sum(flow.size for flow in flows) / 0.1 / (8 * 200e9) == pytest.approx(0.4, rel=0.04)
    assert fmean(flow.size <= 32_000 for flow in flows) == pytest.approx(0.7, abs=0.01)
    assert len({(flow.source, flow.destination) for flow in flows if flow.source != flow.destination}) == 56
    assert all(flow.source != flow.destination for flow in flows)
    with pytest.raises(InputError, match="the most is 20,000,000"):
        design_of(poisson(1, "1000s")).workloads()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1000 0\n3000 100\n", []),
        ("1000 1 0\n3000 1 1\n", ["taken as bytes"]),
        ("1000 0\n1000 0.999999\n18e9 1\n", ["offer 10% of the load"]),
    ],
)
def test_poisson_traffic_says_what_it_assumed_and_when_it_misses_its_load(saved, text, expected):
    notes = design_of(poisson(0.4, "100us", saved(text))).workloads()[0].file.notes
    assert all(words in note for words, note in zip(expected, notes, strict=True))


def test_slowdown_is_about_one_when_idle_and_rises_with_the_load():
    idle, busy = (run_in_full(poisson(*each)) for each in ((0.001, "200ms"), (0.8, "400us")))
    assert all(0.995 < group.p50 < 1.05 for group in idle.result.jobs[0].slowdown)
    groups = busy.result.jobs[0].slowdown
    assert (sum(group.flows for group in groups), len(groups)) == (len(busy.flows), 10)
    assert groups[-1].p50 > 1.5
    assert charts.slowdowns({"": busy})["data"][0]["y"] == [group.p99 for group in groups]
