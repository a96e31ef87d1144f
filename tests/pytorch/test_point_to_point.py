"""Send and receive."""

import time
from datetime import timedelta

import pytest

from support.ranks import dist, needs_torch, on_ranks, torch

pytestmark = needs_torch


@on_ranks(2)
def test_messages_match_by_tag_and_then_in_order(rank):
    sizes = (0, 3, 1_500_001, 8192, 8193) * 3
    messages = [(torch.arange(size) + number).float() for number, size in enumerate(sizes)]
    if rank.number == 0:
        for work in [dist.isend(message, 1, tag=number % 2) for number, message in enumerate(messages)]:
            work.wait()
        return
    for number in (*range(1, len(sizes), 2), *range(0, len(sizes), 2)):
        target = torch.empty(sizes[number], 1 + number // 10)[:, 0]
        assert dist.recv(target, 0, tag=number % 2) == 0
        assert torch.equal(target, messages[number])


@on_ranks(2)
def test_far_more_sends_than_the_inbox_holds_may_wait_at_both_ends(rank):
    other = 1 - rank.number
    works = [dist.isend(torch.full((8000,), float(number)), other) for number in range(100)]
    dist.barrier()
    for number in range(100):
        dist.recv(target := torch.empty(8000), other)
        assert torch.equal(target, torch.full((8000,), float(number)))
    assert all(work.wait() for work in works)


@on_ranks(4)
def test_a_receive_from_any_source_names_the_global_rank(rank):
    group = dist.new_group([1, 2, 3])
    for size in (1, 100_000):
        if rank.number == 2:
            targets = torch.empty(2, size)
            sources = [dist.recv(target, group=group, tag=size) for target in targets]
            assert sorted(sources) == [1, 3]
            assert targets[:, -1].tolist() == sources
        elif rank.number:
            dist.send(torch.full((size,), float(rank.number)), 2, group=group, tag=size)


@on_ranks(1, 2, 3)
def test_batch_isend_irecv_shifts_round_a_ring_beside_a_collective(rank):
    ahead, behind = (rank.number + 1) % rank.count, (rank.number - 1) % rank.count
    for size in (1, 300_000):
        own, target, total = torch.full((size,), rank.number), torch.full((size,), -1), torch.ones(size)
        works = [dist.all_reduce(total, async_op=True)]
        works += dist.batch_isend_irecv([dist.P2POp(dist.isend, own, ahead), dist.P2POp(dist.irecv, target, behind)])
        assert all(work.wait() for work in works)
        assert (set(target.tolist()), set(total.tolist())) == ({behind}, {rank.count})


@on_ranks(2)
def test_a_receive_may_be_posted_long_before_anybody_waits_for_it(rank):
    if rank.number == 1:
        rank.await_announcement("waited")
        dist.send(torch.tensor(7), 0)
        return
    dist.group.WORLD.set_timeout(timedelta(seconds=0.1))
    work = dist.irecv(target := torch.tensor(0), 1)
    with pytest.raises(RuntimeError, match="the wait for recv timed out"):
        work.wait(timedelta(seconds=0.4))
    rank.announce("waited")
    while not work.is_completed():
        time.sleep(0.01)
    assert (work.wait(), target.item()) == (True, 7)
