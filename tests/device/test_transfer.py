import filecmp
import hashlib
import os
import resource
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support.forked import hurry
from support.runs import EXAMPLES
from support.transfers import failure, free_address, make_file, summary, wait_until

MIB = 1 << 20


@pytest.fixture
def transfer(start, tmp_path, output):
    def transfer(size, *sending, receiving=(), host="127.0.0.1"):
        original, address = make_file(tmp_path / "original", size), free_address(host)
        sender = start("send", original, address, *sending)
        receiver = start("recv", output, "--listen", address, *receiving)
        sent, received = summary(sender), summary(receiver)
        assert filecmp.cmp(original, output, shallow=False)
        assert list(output.parent.iterdir()) == [output]
        assert sent["bytes"] == received["bytes"] == size == sum(plane["bytes"] for plane in sent["planes"])
        assert sent["sha256"] == hashlib.sha256(original.read_bytes()).hexdigest()
        return sent

    return transfer


@pytest.fixture
def under_way(start, output):
    def under_way(**options):
        """A sender and a receiver in mid-transfer: more than the ring has gone through, and more is to come."""
        address = free_address()
        receiver = start("recv", output, "--listen", address, **options)
        sender = start("send", "/dev/stdin", address, stdin=subprocess.PIPE, bufsize=0, **options)
        for _ in range(20):
            sender.stdin.write(bytes(MIB))
        return sender, receiver

    return under_way


@pytest.mark.parametrize("size", [0, 1, 4097, 256 << 10, 20 * MIB + 3])
def test_a_file_arrives_whole(transfer, size):
    sent = transfer(size)
    assert sent["packets"]["data"] == -(-size // 4096)
    assert len(sent["planes"]) == 8
    assert sent["warnings"] == []


def test_over_ipv6(transfer):
    try:
        free_address("::1")
    except OSError:
        pytest.skip("needs IPv6 on loopback")
    assert all(plane["bytes"] > 0 and plane["address"] == "::1" for plane in transfer(4 * MIB, host="::1")["planes"])


def test_planes_can_be_counted_or_listed(transfer):
    assert len(transfer(MIB, "--planes", "12")["planes"]) == 12
    sent = transfer(MIB, "--planes", "127.0.0.1,127.0.0.1,127.0.0.1", receiving=("--planes", "2"))
    assert [plane["address"] for plane in sent["planes"]] == ["127.0.0.1"] * 2
    assert sent["warnings"] == ["this end has 3 planes and the other 2, so 2 were used"]


@pytest.mark.parametrize("paths", ["resilient", "published", "mixed", f"{EXAMPLES / 'my_policy.py'}:Sweep"])
def test_each_policy_gets_round_a_dead_plane_and_loss(transfer, paths):
    faults = ("--fault", "target=plane3,kind=blackhole", "--fault", "target=plane*,kind=loss,probability=0.01")
    sent = transfer(4 * MIB, "--paths", paths, *faults)
    assert [plane["bytes"] > 0 for plane in sent["planes"]] == [plane != 3 for plane in range(8)]
    assert sent["packets"]["retransmitted"] >= sent["packets"]["dropped"] > 0


def test_a_port_that_is_down_loses_nothing_and_a_late_fault_gets_a_warning(transfer):
    sent = transfer(4 * MIB, "--fault", "target=plane0,kind=down", "--fault", "target=plane1,kind=down,at=500s")
    assert (sent["planes"][0]["bytes"], sent["packets"]["dropped"]) == (0, 0)
    assert sent["warnings"] == ["no packet met the 'down' on plane1 at 500s"]


def test_an_outage_of_every_plane_shows_as_a_stall(transfer):
    assert transfer(MIB, "--fault", "target=plane*,kind=blackhole,duration=300ms")["longest_stall_ms"] >= 299


@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize(
    ("how", "message"), [(signal.SIGKILL, "went away"), (signal.SIGSTOP, "has been silent for 5 s")]
)
def test_a_dead_peer_is_an_error_and_leaves_no_output(under_way, output, victim, how, message):
    ends = under_way(before=lambda: signal.signal(signal.SIGUSR1, lambda *_: hurry("monotonic")))
    ends[victim].send_signal(how)
    if how == signal.SIGSTOP:
        ends[1 - victim].send_signal(signal.SIGUSR1)
    errors = failure(ends[1 - victim])
    assert message in errors
    assert list(output.parent.iterdir()) == []


def test_ctrl_c_tells_the_peer_and_keeps_the_old_file(under_way, output):
    sender, receiver = under_way()
    output.write_text("old")
    receiver.send_signal(signal.SIGINT)
    failure(receiver, 130)
    assert "the receiver gave up: it was interrupted" in failure(sender)
    assert [path.read_text() for path in output.parent.iterdir()] == ["old"]


def test_a_write_that_fails_part_way_is_an_error_at_both_ends(start, tmp_path, output):
    address = free_address()
    limit = (3 * MIB, 3 * MIB)
    receiver = start(
        "recv", output, "--listen", address, before=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    sender = start("send", make_file(tmp_path / "original", 8 * MIB), address)
    for process in (receiver, sender):
        assert f"cannot write {output}: file too large" in failure(process)
    assert list(output.parent.iterdir()) == []


def test_with_every_plane_dead_both_ends_give_up(start, tmp_path, output):
    address = free_address()
    receiver = start("recv", output, "--listen", address)
    flags = ("--fault", "target=plane*,kind=blackhole")
    sender = start("send", make_file(tmp_path / "original", MIB), address, *flags, before=lambda: hurry("monotonic_ns"))
    for process in (receiver, sender):
        assert "stopped answering on every plane" in failure(process)
    assert list(output.parent.iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_memory_does_not_grow_with_the_file(under_way):
    def peaks():
        reports = [Path(f"/proc/{process.pid}/status").read_text() for process in ends]
        return [int(report.partition("VmHWM:")[2].split()[0]) << 10 for report in reports]

    ends = under_way(fresh=True)  # a fork could grow unseen, into memory that its parent had freed
    early = peaks()
    for _ in range(100):
        ends[0].stdin.write(bytes(MIB))
    assert all(late - before < 24 * MIB for late, before in zip(peaks(), early, strict=True))
    assert [summary(process)["bytes"] for process in ends] == [120 * MIB] * 2


def test_a_stray_connection_does_not_end_the_wait_and_a_device_is_written_in_place(start, tmp_path):
    address = free_address()
    receiver = start("recv", os.devnull, "--listen", address)
    with socket.socket() as stray:
        wait_until(lambda: stray.connect_ex(("127.0.0.1", int(address.split(":")[1]))) == 0)
        stray.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert summary(start("send", make_file(tmp_path / "original", 9), address))["bytes"] == 9
    assert summary(receiver)["bytes"] == 9
    assert Path(os.devnull).is_char_device()


def test_nobody_listening_is_an_error_that_says_what_to_start(start):
    errors = failure(start("send", __file__, free_address(), before=lambda: hurry("monotonic")))
    assert "after 5 s" in errors
    assert "start `mrc recv OUTPUT --listen" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["send", "nowhere", ":9"], "cannot read nowhere"),
        (["send", ".", ":9"], "cannot read .: is a directory"),
        (["send", __file__, "7000"], "is not HOST:PORT"),
        (["send", __file__, ":9", "--planes", "0"], "from 1 to 32 planes"),
        (["send", __file__, ":9", "--planes", "eth0"], "'eth0' is not an IP address"),
        (["send", __file__, ":9", "--paths", "reps2"], "did you mean 'reps'?"),
        (["send", __file__, ":9", "--fault", "target=plane3,kind=down,at=50"], "at: '50' has no unit"),
        (["send", __file__, ":9", "--fault", "target=gpu0/port3,kind=down"], "write plane3"),
        (["send", __file__, ":9", "--planes", "2", "--fault", "target=plane2,kind=down"], "numbered from 0 to 1"),
        (["recv", "nowhere/copy", "--listen", ":9"], "cannot write nowhere/copy"),
        (["recv", ".", "--listen", ":9"], "is a directory"),
    ],
)
def test_bad_input_exits_2(start, arguments, message):
    assert message in failure(start(*arguments), 2)
