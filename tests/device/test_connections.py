"""`connect` and `Listener`, between threads and between programs."""

import gc
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from softmrc import InputError, verbs

from support.devices import pattern
from support.manual import blocks
from support.processes import needs_proc
from support.transfers import PATIENCE, free_address, wait_until

SERVER = """
import sys, zlib
from softmrc import verbs
memory = bytearray(8 << 20)
with verbs.Listener("127.0.0.1:0") as listener:
    print(listener.address, flush=True)
    with listener.accept(expose=memory) as peer:
        while sys.argv[1] == "spin" and memory[-4:] != b"done":
            pass
        peer.receive()
        print(zlib.crc32(memory))
"""


@contextmanager
def program(source, *arguments, **environment):
    command = [sys.executable, "-c", source, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def connected(client=None, **server):
    with verbs.Listener("127.0.0.1:0") as listener, ThreadPoolExecutor(1) as pool:
        accepted = pool.submit(listener.accept, timeout=PATIENCE, **server)
        with verbs.connect(listener.address, **client or {}) as near, accepted.result() as far:
            yield near, far
            closed = pool.submit(near.close)
        closed.result()


@pytest.mark.parametrize(("plane", "at", "elements"), [(3, "20ms", "16 << 20"), (0, "0", "2 << 20")])
def test_the_first_program_in_the_docs_survives_a_dead_plane(plane, at, elements):
    source, address = blocks("docs/verbs.md", "python")[0].replace("32 << 20", elements), free_address()
    fault = f"target=plane{plane},kind=blackhole,at={at}"
    with (
        program(source, "server", address) as server,
        program(source, "client", address, SOFTMRC_FAULTS=fault) as client,
    ):
        lost = json.loads(client.communicate(timeout=PATIENCE)[0].partition(":")[2])
        assert server.communicate(timeout=PATIENCE)[0] == "intact: True\n"
    assert lost[plane] > sorted(lost)[3]


def test_the_second_program_in_the_docs():
    with program(blocks("docs/verbs.md", "python")[1]) as process:
        assert process.communicate(timeout=PATIENCE)[0] == "greeting 42 b'hello'\n"


@pytest.mark.parametrize("how", ["spin", "stop"])
def test_writes_complete_to_a_program_that_is_busy_or_stopped_and_no_path_stays_bad(how):
    data = pattern((8 << 20) - 4)
    with program(SERVER, how) as server, verbs.connect(server.stdout.readline().strip()) as peer:
        if how == "stop":
            peer.qp.post_write(data, peer.remote)
            server.send_signal(signal.SIGSTOP)
            threading.Timer(0.5, server.send_signal, [signal.SIGCONT]).start()
        peer.write(data)
        wait_until(lambda: {one.state for one in peer.device.controller.evs(peer.qp)} == {verbs.EvState.GOOD})
        peer.write(b"done", len(data), imm=0)
        peer.close()
        assert int(server.communicate(timeout=PATIENCE)[0]) == zlib.crc32(data + b"done")


def test_a_peer_that_dies_ends_a_wait():
    with program(SERVER, "wait") as server, verbs.connect(server.stdout.readline().strip()) as peer:
        server.kill()
        with pytest.raises(verbs.CompletionError, match="its process ended"):
            peer.receive(PATIENCE)


def test_both_ends_expose_memory_and_say_who_they_are():
    ours, theirs = bytearray(4), bytearray(4)
    with connected({"expose": ours, "info": b"\x00rank 1"}, expose=theirs, info=b"\xffrank 0") as (near, far):
        assert (near.info, far.info) == (b"\xffrank 0", b"\x00rank 1")
        near.write(b"ping", imm=7)
        far.write(b"pong", imm=8)
        assert (far.receive(PATIENCE).imm, near.receive(PATIENCE).imm, ours, theirs) == (7, 8, b"pong", b"ping")


def test_connections_can_share_a_device_and_a_queue():
    with verbs.Device(planes=2) as device:
        cq = device.create_cq()
        with connected(device=device, cq=cq) as (first, one), connected(device=device, cq=cq) as (second, two):
            first.write(b"", imm=1)
            second.write(b"", imm=2)
            assert [(done.qp, done.imm) for done in cq.poll()] == [(one.qp, 1), (two.qp, 2)]
            with pytest.raises(InputError, match="shares a completion queue"):
                one.receive()
            with pytest.raises(InputError, match="exposed no memory"):
                first.write(b"x")


def test_silent_slow_and_foreign_connections_block_no_peer():
    with verbs.Listener("127.0.0.1:0") as listener, ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        accepted = pool.submit(listener.accept, timeout=PATIENCE)
        host, port = listener.address.split(":")
        for words in [b""] * 150 + [b'{"type": "hel', b"GET / HTTP/1.1\r\n\r\n", b"[" * 100_000 + b"\n"]:
            stack.enter_context(socket.create_connection((host, int(port)))).sendall(words)
        with verbs.connect(listener.address) as near, accepted.result() as far:
            near.write(b"", imm=5)
            assert far.receive(PATIENCE).imm == 5


def test_nobody_there_is_an_error_at_either_end():
    with pytest.raises(verbs.TransferError, match="is a Listener there"):
        verbs.connect(free_address(), timeout=0.1)
    with verbs.Listener("127.0.0.1:0") as listener, pytest.raises(TimeoutError):
        listener.accept(timeout=0.01)


@needs_proc
def test_cycles_of_open_connect_write_and_close_leave_nothing():
    def cycles(count):
        for _ in range(count):
            with connected({"attributes": few}, expose=bytearray(100_000), attributes=few) as (near, _far):
                near.write(bytes(100_000))
        gc.collect()
        return threading.active_count(), len(list(Path("/proc/self/fd").iterdir())), tracemalloc.get_traced_memory()[0]

    few, count = verbs.QpAttributes(max_receives=4), int(os.environ.get("SOFTMRC_TEST_CYCLES", 20))
    cycles(2)
    tracemalloc.start()
    try:
        before, after = cycles(5), cycles(count)
    finally:
        tracemalloc.stop()
    assert after[:2] == before[:2]
    assert after[2] - before[2] < 100_000  # one device holds 600,000


@pytest.mark.parametrize("seconds", [365 * 86400, float("inf")])
def test_set_up_takes_any_timeout(seconds):
    with verbs.Listener("127.0.0.1:0") as listener, ThreadPoolExecutor() as pool:
        accepted = pool.submit(listener.accept, timeout=seconds, info=b"far")
        with verbs.connect(listener.address, timeout=seconds) as near, accepted.result(PATIENCE):
            assert near.info == b"far"
