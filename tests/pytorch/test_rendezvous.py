"""How the ranks find each other."""

import os
import socket
import subprocess
import sys
from datetime import timedelta
from importlib import import_module

import pytest

from softmrc.lab import namespaces

from support.ranks import dist, needs_torch, on_ranks, run_ranks, torch


def planes_that_work(group=None):
    dist.all_reduce(tensor := torch.ones(50_000), group=group)
    assert tensor.min() == dist.get_world_size(group)
    return import_module("softmrc.torch").device(group).planes


def by_environment(rank, port):
    os.environ.update(MASTER_ADDR="localhost", MASTER_PORT=str(port), SOFTMRC_PLANES="3")
    with rank.joined(init_method="env://"):
        return planes_that_work()


@needs_torch
def test_a_local_store_means_loopback():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    for planes in run_ranks(2, by_environment, port):
        assert [address.split(".")[0] for address in planes] == ["127"] * 3


@needs_torch
@on_ranks(3, joined=False)
def test_one_store_serves_group_after_group_as_it_does_under_torchrun(rank):
    store = dist.FileStore(f"{rank.directory}/store")
    for _ in range(3):
        with rank.joined(store=store):
            planes_that_work()


@needs_torch
@on_ranks(3, joined=False)
def test_a_restart_reads_nothing_that_an_attempt_which_failed_half_way_left_in_the_store(rank):
    class Store(dist.Store):
        """It fails at its nth write. And it holds one rank back until the others have had to wait for something."""

        def __init__(self, attempt, writes):
            super().__init__()
            self.attempt, self.writes = attempt, writes

        def set(self, key, value):
            if (writes := self.writes) == 0:
                raise InterruptedError
            self.writes = writes - 1
            shared.set(key, value)

        def get(self, key):
            return shared.get(key)

        def check(self, keys):
            rank.announce(f"{self.attempt} waits {rank.number}")
            return shared.check(keys)

        def wait(self, keys, timeout):
            rank.announce(f"{self.attempt} waits {rank.number}")
            shared.wait(keys, timeout)

    shared = dist.FileStore(f"{rank.directory}/store")
    for late in range(3):
        # The last rank dies when the others have published their addresses.
        store = Store("failed", 3 if rank.number == 2 else -1)
        with pytest.raises((dist.DistNetworkError, InterruptedError)):
            rank.join(store=store, timeout=0.5)
        dist.distributed_c10d._world.group_count = 0  # as in a new process
        rank.announce(f"{late} failed {rank.number}")
        for other in range(3):
            rank.await_announcement(f"{late} failed {other}")
        for other in {0, 1, 2} - {late} if rank.number == late else ():
            rank.await_announcement(f"{late} waits {other}")
        with rank.joined(store=(store := Store(late, -1))):
            planes_that_work()


@needs_torch
@on_ranks(2, joined=False)
def test_a_subgroup_may_use_mrc_under_a_default_group_that_does_not(rank):
    with rank.joined("gloo"):
        assert len(planes_that_work(dist.new_group(backend="mrc"))) == 8
        with pytest.raises(ValueError, match="that group has no device"):
            planes_that_work()


@needs_torch
@on_ranks(2, joined=False)
def test_set_up_names_a_rank_that_is_missing_and_a_variable_that_is_wrong(rank):
    with rank.joined():
        if rank.number == 0:
            with pytest.raises(dist.DistNetworkError, match=r"rank 1 did not join the group within 0\.2 s"):
                dist.new_group(timeout=timedelta(seconds=0.2))
        dist.barrier()
    os.environ["SOFTMRC_FAULTS"] = "kind=blackhoel"
    with pytest.raises(ValueError, match="SOFTMRC_FAULTS: kind=blackhoel"):
        rank.join()


def on_two_hosts(rank, names):
    found = []
    with namespaces.entered(names[rank.number]):
        # A host's own name often leads to loopback.
        for store in ("10.8.0.1", "10.8.0.1" if rank.number else "localhost"):
            with rank.joined(init_method=f"tcp://{store}:{29500 + len(found)}"):
                found.append(planes_that_work())
        os.environ["SOFTMRC_PLANES"] = f"10.8.1.{rank.number + 1},10.8.0.{rank.number + 1}"
        with rank.joined():
            found.append(planes_that_work())
    return found


@needs_torch
def test_on_several_hosts_a_rank_takes_the_address_that_reaches_the_store(namespace):
    hosts = namespace(), namespace()
    hosts[0].run(f"ip link add wire type veth peer name wire netns {hosts[1].name}")
    for number, host in enumerate(hosts, 1):
        host.run(f"for net in 0 1; do ip address add 10.8.$net.{number}/24 dev wire; done; ip link set wire up")
    for number, found in enumerate(run_ranks(2, on_two_hosts, [host.name for host in hosts]), 1):
        assert found == [[f"10.8.0.{number}"]] * 2 + [[f"10.8.1.{number}", f"10.8.0.{number}"]]


def test_without_pytorch_the_import_says_what_to_install():
    program = "import sys; sys.modules['torch'] = None; import softmrc.torch"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "softmrc.torch needs PyTorch; install softmrc's extra `torch`" in done.stderr
