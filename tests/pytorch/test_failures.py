"""Ranks that die, dawdle, leave or disagree."""

import os
import signal
import subprocess
import sys
import threading
import time
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest

from softmrc import verbs

from support.ranks import dist, needs_torch, on_ranks, run_ranks, torch

pytestmark = needs_torch


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def lose_a_rank(rank, when):
    rank.join(timeout=3600)  # only noticing the death can end the wait
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
    large = torch.ones(8 << 20)

    def large_all_reduce():
        work = dist.all_reduce(large, async_op=True)
        while rank.number == 2 and not work.is_completed():
            if large[0] != 1 or large[len(large) // 2] != 1:
                die()
            time.sleep(0.001)
        work.wait()

    if rank.number == 2 and when != "in a transfer":
        die()
    with pytest.raises(RuntimeError, match="lost its connection to rank 2: its process ended"):
        {
            "in a transfer": large_all_reduce,
            "before a backward pass": lambda: model(torch.ones(8)).sum().backward(),
            "before a receive": lambda: dist.recv(large, 2 if rank.number else None),
        }[when]()
    with pytest.raises(dist.DistBackendError, match="rank 2"):
        dist.barrier()
    dist.destroy_process_group()
    return "raised"


@pytest.mark.parametrize("when", ["in a transfer", "before a backward pass", "before a receive"])
def test_the_others_name_a_rank_that_is_killed(when):
    assert run_ranks(4, lose_a_rank, when) == ["raised", "raised", None, "raised"]


@on_ranks(3)
def test_ranks_that_disagree_all_raise_and_can_go_on(rank):
    odd = rank.number == 1
    for usual, other in ((4, 5), (4, 0), (4, 100_000), (100_000, 100_001)):
        tensor = torch.full((other if odd else usual,), float(rank.number))
        for call in (dist.all_reduce, lambda tensor: dist.broadcast(tensor, 0), lambda tensor: dist.reduce(tensor, 0)):
            words = f"disagree.* ranks 0 and 2 called .* of {usual:,} x float32.*; rank 1 called .* of {other:,} x"
            with pytest.raises(dist.DistBackendError, match=words):
                call(tensor)
            assert (tensor == rank.number).all()
    one = torch.ones(1)
    for words, call in {
        "rank 1 called barrier": lambda: dist.barrier() if odd else dist.all_reduce(one),
        "rank 1 called all_reduce of 1 x int32": lambda: dist.all_reduce(one.int() if odd else one),
        "rank 1 called all_reduce .* by MAX": lambda: dist.all_reduce(
            one, dist.ReduceOp.MAX if odd else dist.ReduceOp.SUM
        ),
        "rank 1 called broadcast .* from rank 0": lambda: dist.broadcast(one, 0 if odd else 1),
        "rank 0 sends 1 elements to rank 1, which expects 2": lambda: dist.all_to_all_single(
            torch.ones(3 + odd), torch.ones(3), [1 + odd, 1, 1]
        ),
    }.items():
        with pytest.raises(dist.DistBackendError, match=words):
            call()
    for size in (1, 100_000) * (rank.number < 2):
        with pytest.raises(dist.DistBackendError, match=f"rank 0 sends {4 * size:,} bytes to rank 1, which expects 8"):
            dist.recv(torch.ones(2), 0) if odd else dist.send(torch.ones(size), 1)
    dist.all_reduce(one)
    assert one == 3


@on_ranks(4)
def test_a_timeout_names_the_ranks_that_are_late_and_ends_only_that_group(rank):
    group = dist.new_group()
    if rank.number == 0:
        with pytest.raises(
            dist.DistBackendError, match=r"timed out after 0.3 s in barrier, waiting for ranks 1, 2 and 3"
        ):
            dist.barrier(group, timeout=timedelta(seconds=0.3))
    dist.barrier()
    with pytest.raises(dist.DistBackendError, match=r"barrier failed .*: rank 0 timed out"):
        dist.barrier(group)

    group = dist.new_group([1, 3])
    if rank.number == 3:
        group.set_timeout(timedelta(seconds=0.2))
        with pytest.raises(dist.DistBackendError, match="in recv, waiting for rank 1"):
            dist.recv(torch.ones(1), 1, group)
    dist.barrier()


def stop_for_a_while(rank):
    verbs.QpAttributes = partial(verbs.QpAttributes, give_up=0.3)  # a shorter default, for a shorter test
    with rank.joined():
        dist.all_gather_object(processes := [0, 0], os.getpid())
        if rank.number == 0:
            os.kill(processes[1], signal.SIGSTOP)
            threading.Timer(1.5, os.kill, (processes[1], signal.SIGCONT)).start()
            rank.announce("stopped")
        rank.await_announcement("stopped")
        dist.all_reduce(tensor := torch.ones(100_000))
        return tensor.mean().item()


def test_a_rank_may_stand_still_for_longer_than_a_qp_would_wait_by_default():
    assert run_ranks(2, stop_for_a_while) == [2, 2]


@on_ranks(2, joined=False)
def test_a_network_that_goes_dark_is_a_timeout(rank):
    import softmrc.torch

    with rank.joined():
        dist.group.WORLD.set_timeout(timedelta(seconds=0.3))
        softmrc.torch.device().inject("kind=blackhole")
        rank.announce(rank.number)
        rank.await_announcement(1 - rank.number)
        with pytest.raises(dist.DistBackendError, match=f"(waiting for|connection to) rank {1 - rank.number}"):
            dist.all_reduce(torch.ones(1))


@on_ranks(2, joined=False)
def test_destroying_finishes_the_collectives_tells_the_peers_and_leaves_nothing_open(rank):
    with rank.joined():
        dist.barrier()
    descriptors = len(list(Path("/dev/fd").iterdir()))
    with rank.joined():
        group = dist.group.WORLD
        work = dist.all_reduce(tensor := torch.ones(500_000), async_op=True)
        if rank.number == 0:
            with pytest.raises(dist.DistBackendError, match="rank 1 left the group"):
                dist.barrier()
    assert (work.is_completed(), tensor.min()) == (True, 2)
    with pytest.raises(dist.DistBackendError, match="rank 1 left the group"):
        group.barrier().wait()
    assert [thread.name for thread in threading.enumerate()] == ["MainThread"]
    del group, work
    assert len(list(Path("/dev/fd").iterdir())) <= descriptors


def leave_abruptly(rank):
    os.environ["SOFTMRC_FAULTS"] = f"kind=loss,probability=0.3,seed={rank.number}"
    rank.join()
    dist.all_reduce(small := torch.ones(1))
    dist.broadcast(large := torch.full((20_000,), rank.number), 1)
    return small.item(), large.max().item()


def test_a_rank_that_ends_the_moment_that_its_call_returns_owes_nothing_even_under_loss():
    assert run_ranks(3, leave_abruptly) == [(3, 1)] * 3


ENDINGS = """
import os, sys, torch, torch.distributed as dist, softmrc.torch

rank = 0 if (child := os.fork()) else 1
dist.init_process_group("mrc", f"file://{sys.argv[1]}", rank=rank, world_size=2)
if not (worker := os.fork()):
    sys.exit()
os.waitpid(worker, 0)
unanswered = dist.irecv(torch.ones(1), 1 - rank).get_future() if rank else None
work = dist.all_reduce(tensor := torch.ones(1_000_000), async_op=True)
if rank == 0:
    work.wait()
    dist.destroy_process_group()
    print(tensor.min().item(), os.waitpid(child, 0)[1])
"""


def test_a_program_may_fork_and_may_end_with_work_in_flight_and_its_group_undestroyed(tmp_path):
    command = [sys.executable, "-W", "ignore", "-c", ENDINGS, tmp_path / "store"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == (0, "2.0 0\n", "")
