"""`mrc perf`, between two processes."""

import json
from functools import partialmethod

import pytest

from softmrc.device.perf.config import PerfConfig

from support.runs import mrc_json
from support.transfers import PATIENCE, failure, free_address, summary


@pytest.fixture
def port():
    return free_address().rpartition(":")[2]


@pytest.fixture
def perf(start, port):
    """Returns the client's JSON, which the server's must equal."""

    def run(kind, *flags, client=()):
        server = start("perf", kind, "-p", port, *flags)
        document = summary(start("perf", kind, "127.0.0.1", "-p", port, *flags, *client))
        assert summary(server)["all_results"] == document["all_results"]
        return document

    return run


def test_the_rate_is_the_count_over_the_window(perf):
    document = perf(
        "write-bw", "-s", "4K", "-n", 150, "-q", 3, "-t", 16, "-l", 4, "-Q", 8, "-m", 1024, "-F", "-d", "mlx5_0"
    )
    results = document["results"]
    assert (results["MsgSize"], results["n_iterations"]) == (4096, 450)
    assert results["BW_average"] == pytest.approx(450 * 4096 / results["window_seconds"] / 2**20)
    assert results["MsgRate"] == pytest.approx(450 / results["window_seconds"] / 1e6, rel=1e-4)
    assert results["BW_peak"] >= results["BW_average"]
    assert (document["test_info"]["Mtu"], document["test_info"]["Spraying"]) == (1024, "per packet")


def test_a_two_way_timed_run_reports_both_directions(perf):
    loss = ("--fault", "kind=loss,probability=0.01")
    results = perf("write-bw", "-b", "-D", 0.5, "--report_gbits", "--write_with_imm", client=loss)["results"]
    ways = [results["client_to_server"], results["server_to_client"]]
    for way in ways:
        assert way["n_iterations"] > 0
        assert (way["window_seconds"], way["BW_peak"]) == (0.25, 0)
        assert way["BW_average"] == pytest.approx(way["n_iterations"] * 65536 * 8 / 0.25 / 1e9, abs=1e-5)
    assert results["BW_average"] == pytest.approx(sum(way["BW_average"] for way in ways))
    assert results["n_iterations"] == ways[0]["n_iterations"]


def printed(start, port, kind, *flags, **options):
    """The client's standard output and error, and the server's results."""
    server = start("perf", kind, "-p", port)
    client = start("perf", kind, "localhost", "-p", port, "-n", 20, *flags, as_json=False, text=True, **options)
    out, errors = client.communicate(timeout=PATIENCE)
    assert client.returncode == 0, errors
    return out, errors, summary(server)["results"]


def test_two_ways_count_the_iterations_once_and_can_be_shown_apart(start, port):
    out, _, results = printed(start, port, "write-bw", "-b", "-q", 2, "--report-both")
    rows = [line.split() for line in out.splitlines() if line.startswith(" 65536")]
    ways = (results, results["client_to_server"], results["server_to_client"])
    assert [(row[1], row[3]) for row in rows] == [("40", f"{way['BW_average']:.2f}") for way in ways]


@pytest.mark.parametrize(
    ("kind", "output", "key"),
    [
        ("write-bw", "bandwidth", "BW_average"),
        ("write-bw", "message_rate", "MsgRate"),
        ("write-lat", "latency", "t_avg"),
    ],
)
def test_a_pasted_command_runs_and_prints_only_the_figure(start, port, kind, output, key):
    pasted = ("-d", "mlx5_0", "-RF", "-S", 3, "-c", "RC", "-I", 0, "-T", 106, "--use_cuda=0", f"--output={output}")
    out, errors, results = printed(start, port, kind, *pasted)
    assert out == f"{results[key]:f}\n"
    assert [line.split()[1] for line in errors.splitlines() if "no effect" in line] == ["--tos", "--use_cuda"]


def test_reversed_the_server_writes(start, port, tmp_path):
    server = start("perf", "write-bw", "-p", port, "--planes", "127.0.0.1")
    flags = ("--reversed", "-n", 5, "--planes", "127.0.0.2", "--pcap", tmp_path / "client.pcap")
    results = summary(start("perf", "write-bw", "127.0.0.1", "-p", port, *flags))["results"]
    assert (results["n_iterations"], summary(server)["results"]) == (5, results)
    sums = mrc_json("decode", tmp_path / "client.pcap", "--summary")
    assert [row["destination"] for row in sums if row["data"]] == ["127.0.0.2"]


def test_reversed_is_refused_by_name_where_the_server_does_not_know_it(start, port):
    def forget_the_field():
        """As the first release does, which neither sends it nor reads it."""
        PerfConfig.model_dump_json = partialmethod(PerfConfig.model_dump_json, exclude={"reverse"})

    server = start("perf", "write-bw", "-p", port, before=forget_the_field)
    client = start("perf", "write-bw", "127.0.0.1", "-p", port, "--reversed")
    assert "--reversed: the server's softmrc is too old" in failure(client, 2)
    assert "the client gave up: --reversed" in failure(server)


def test_latency_for_every_size(perf):
    rows = perf("write-lat", "-a", "-n", 3)["all_results"]
    assert [(row["MsgSize"], row["n_iterations"]) for row in rows] == [(2**power, 3) for power in range(1, 24)]
    assert all(0 < row["t_min"] <= row["t_typical"] <= row["percentile_99"] <= row["t_max"] for row in rows)


def test_the_table_has_perftests_columns_and_the_file_its_keys(start, port, tmp_path):
    out, _, results = printed(start, port, "write-bw", "--out_json", cwd=tmp_path)
    lines = out.splitlines()
    assert " ".join(lines[-3].split()) == "#bytes #iterations BW peak[MiB/sec] BW average[MiB/sec] MsgRate[Mpps]"
    assert lines[-2].split() == [
        *("65536", "20", f"{results['BW_peak']:.2f}", f"{results['BW_average']:.2f}", f"{results['MsgRate']:.6f}"),
    ]
    assert json.loads((tmp_path / "perftest_out.json").read_text())["results"] == results


def test_ends_that_run_different_tests_both_say_so(start, port):
    server, client = start("perf", "write-lat", "-p", port), start("perf", "write-bw", "127.0.0.1", "-p", port)
    assert "run the same at both" in failure(server, 2)
    assert "run the same at both" in failure(client)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["write-bw", "-D", 1, "-n", 5], "give only one"),
        (["write-bw", "-s", "3G"], "at most 2 GiB"),
        (["write-bw", "-m", 1500], "pmtu must be one of"),
        (["write-bw", "-D", 2, "-f", 1], "leave nothing"),
        (["write-lat", "-q", 2], "one QP"),
        (["write-bw", "-c", "UD"], "-c UD: MRC has only reliable"),
        (["write-bw", "--output=latency"], "gives bandwidth or message_rate"),
        (["write-lat", "--output=bandwidth"], "gives latency"),
        (["write-bw", "--output=bandwidth", "--json"], "give only one"),
        (["read-bw"], "write-bw"),
    ],
)
def test_bad_flags_exit_2(start, flags, message):
    assert message in failure(start("perf", *flags, as_json=False), 2)


def test_the_most_qps_finish(perf):
    assert perf("write-bw", "-q", 1024, "-n", 5, "-s", "16K")["results"]["n_iterations"] == 5 * 1024
