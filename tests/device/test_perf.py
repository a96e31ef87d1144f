"""`mrc perf`, between two processes."""

import json
import subprocess

import pytest

from support.runs import MRC, mrc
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
    results = perf("write-bw", "-b", "-D", 1, "--report_gbits", "--write_with_imm", client=loss)["results"]
    ways = [results["client_to_server"], results["server_to_client"]]
    for way in (*ways, results):
        assert way["n_iterations"] > 0
        assert (way["window_seconds"], way["BW_peak"]) == (0.5, 0)
        assert way["BW_average"] == pytest.approx(way["n_iterations"] * 65536 * 8 / 0.5 / 1e9, abs=1e-5)
    assert results["n_iterations"] == sum(way["n_iterations"] for way in ways)


def test_latency_for_every_size(perf):
    rows = perf("write-lat", "-a", "-n", 3)["all_results"]
    assert [(row["MsgSize"], row["n_iterations"]) for row in rows] == [(2**power, 3) for power in range(1, 24)]
    assert all(0 < row["t_min"] <= row["t_typical"] <= row["percentile_99"] <= row["t_max"] for row in rows)


def test_the_table_has_perftests_columns_and_the_file_its_keys(start, port, tmp_path):
    server = start("perf", "write-bw", "-p", port)
    command = [*MRC, "perf", "write-bw", "localhost", "-p", port, "-n", "20", "--out_json"]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE).stdout.splitlines()
    results = json.loads((tmp_path / "perftest_out.json").read_text())["results"]
    assert " ".join(lines[-3].split()) == "#bytes #iterations BW peak[MiB/sec] BW average[MiB/sec] MsgRate[Mpps]"
    assert lines[-2].split() == [
        *("65536", "20", f"{results['BW_peak']:.2f}", f"{results['BW_average']:.2f}", f"{results['MsgRate']:.6f}"),
    ]
    assert summary(server)["results"] == results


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
        (["read-bw"], "write-bw"),
    ],
)
def test_bad_flags_exit_2(flags, message):
    done = mrc("perf", *flags)
    assert done.returncode == 2
    assert message in done.stderr
