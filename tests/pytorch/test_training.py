"""Real models, with and without faults."""

import os
import re
import subprocess
import sys
from importlib import import_module

from softmrc.lab import faults, namespaces
from softmrc.lab.running import Lab

from support.labs import needs_lab, own_lab
from support.ranks import dist, needs_torch, on_ranks, run_ranks, torch
from support.runs import EXAMPLES

pytestmark = needs_torch


def network():
    torch.manual_seed(0)
    layers = [layer for _ in range(4) for layer in (torch.nn.Linear(192, 192), torch.nn.Tanh())]
    return torch.nn.Sequential(*layers, torch.nn.Linear(192, 1))


def train(model, rank, steps, each_step=lambda step: None):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    data = torch.Generator().manual_seed(rank.number)
    for step in range(steps):
        each_step(step)
        inputs = torch.randn(8, 192, generator=data)
        optimizer.zero_grad()
        (model(inputs) - inputs[:, :1]).square().mean().backward()
        optimizer.step()


def ddp_parameters(rank, group=None, steps=20, each_step=lambda step: None):
    model = torch.nn.parallel.DistributedDataParallel(network(), process_group=group, bucket_cap_mb=0.1)
    train(model, rank, steps, each_step)
    assert len(model._get_ddp_logging_data()["rebuilt_bucket_sizes"].split(",")) >= 4
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach()


def device():
    return import_module("softmrc.torch").device()


@on_ranks(2, joined=False)
def test_ddp_ends_bit_for_bit_as_under_gloo_even_with_loss_and_a_plane_black_holed(rank):
    with rank.joined("gloo"):
        expected = ddp_parameters(rank)
    assert not torch.equal(expected, torch.nn.utils.parameters_to_vector(network().parameters()))
    with rank.joined():
        assert torch.equal(ddp_parameters(rank), expected)

    def black_hole(step):
        if step == 5:
            device().inject("target=plane3,kind=blackhole")

    os.environ["SOFTMRC_FAULTS"] = "kind=loss,probability=0.01"
    with rank.joined():
        assert torch.equal(ddp_parameters(rank, each_step=black_hole), expected)
        planes = device().controller.planes()
        assert sum(plane.injected for plane in planes if plane.plane != 3) > 10
        assert 0 < planes[3].bytes_placed < sum(plane.bytes_placed for plane in planes) / 12


@on_ranks(2)
def test_ddp_with_buffers_sparse_gradients_unused_parameters_uneven_inputs_and_hooks(rank):
    hooks = import_module("torch.distributed.algorithms.ddp_comm_hooks")

    class Mixed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.norm = torch.nn.Embedding(50, 8, sparse=True), torch.nn.BatchNorm1d(8)
            self.unused = torch.nn.Linear(8, 8)

        def forward(self, words):
            return self.norm(self.table(words))

    def mixed(group):
        torch.manual_seed(rank.number)
        model = torch.nn.parallel.DistributedDataParallel(Mixed(), process_group=group, find_unused_parameters=True)
        for _ in range(3):
            model(torch.randint(50, (6,))).pow(3).sum().backward()
        return [model.module.table.weight.grad.to_dense(), model.module.norm.weight.grad, *model.buffers()]

    def uneven(group):
        model = torch.nn.parallel.DistributedDataParallel(network(), process_group=group)
        with model.join():
            train(model, rank, 2 + 2 * rank.number)
        return list(model.parameters())

    def compressed(group):
        model = torch.nn.parallel.DistributedDataParallel(network(), process_group=group, bucket_cap_mb=25)
        state = hooks.powerSGD_hook.PowerSGDState(group, start_powerSGD_iter=2)
        model.register_comm_hook(state, hooks.powerSGD_hook.powerSGD_hook)
        train(model, rank, 4)
        return list(model.parameters())

    def built_in(group, hook="FP16_COMPRESS"):
        model = torch.nn.parallel.DistributedDataParallel(network(), process_group=group, bucket_cap_mb=0.1)
        model._register_builtin_comm_hook(getattr(dist.BuiltinCommHookType, hook))
        with model.join():
            train(model, rank, 3 + rank.number)
        return list(model.parameters())

    gloo = dist.new_group(backend="gloo")
    for case in (mixed, uneven, compressed, built_in, lambda group: built_in(group, "ALLREDUCE")):
        torch.testing.assert_close(case(dist.group.WORLD), case(gloo), rtol=0, atol=0)


def sharded(rank, backend, shape):
    fsdp, checkpoint = import_module("torch.distributed.fsdp"), import_module("torch.distributed.checkpoint")
    with rank.joined(backend):
        mesh = dist.init_device_mesh("cpu", shape, mesh_dim_names=("replicate", "shard")[-len(shape) :])
        assert dist.get_backend(mesh.get_group("shard")) == backend
        model = network()
        for module in (*model[::2], model):
            fsdp.fully_shard(module, mesh=mesh)
        train(model, rank, 3)
        where = f"{rank.directory}/{backend}"
        checkpoint.async_save(model.state_dict(), checkpoint_id=where).result()
        restored = {name: torch.zeros_like(tensor) for name, tensor in model.state_dict().items()}
        checkpoint.load(restored, checkpoint_id=where)
        return torch.cat([tensor.full_tensor().flatten() for tensor in restored.values()])


@on_ranks(2, 4, joined=False)
def test_fsdp2_on_a_device_mesh_trains_and_checkpoints_as_under_gloo(rank):
    shape = (2,) if rank.count == 2 else (2, 2)
    expected = sharded(rank, "gloo", shape)
    assert expected.abs().sum() > 0
    assert torch.equal(sharded(rank, "mrc", shape), expected)


@on_ranks(2)
def test_tensor_parallelism_and_the_functional_collectives(rank):
    parallel = import_module("torch.distributed.tensor.parallel")
    functional = import_module("torch.distributed._functional_collectives")
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    whole, split = network(), parallel.parallelize_module(network(), dist.init_device_mesh("cpu", (2,)), plan)
    inputs = torch.randn(4, 192)
    for model in (whole, split):
        model(inputs).sum().backward()
    torch.testing.assert_close(split[0].weight.grad.full_tensor(), whole[0].weight.grad)

    own = torch.arange(2.0) + 2 * rank.number
    swapped = functional.all_to_all_single(own, None, None, dist.group.WORLD)
    dist.all_reduce(swapped)  # which has not been waited for
    assert swapped.tolist() == [1, 5]


def test_the_example_trains_while_its_plane_dies():
    environment = os.environ | {"SOFTMRC_FAULTS": "target=plane3,kind=blackhole,at=0"}
    command = [sys.executable, EXAMPLES / "train_ddp.py", "--steps", "12"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    steps = [list(map(float, line.split())) for line in re.findall(r"(?m)^ +\d+ .*", done.stdout)]
    assert [len(step) for step in steps] == [3 + 8] * 12
    assert steps[-1][1] < steps[0][1]
    sent = [sum(step[3 + plane] for step in steps) for plane in range(8)]
    assert sent[3] < sum(sent) / 16
    first, second = done.stdout.split()[-2:]
    assert first == second


def in_the_lab(rank, name):
    """On its host as after `mrc lab exec`, but without the cost of a new interpreter."""
    lab, host = Lab.find(name), f"gpu{rank.number}"
    os.environ["SOFTMRC_HOST"] = str(lab.handle.host_file(host))

    def break_things(step):
        if (rank.number, step) == (0, 2):
            for target, kind, keys in (
                ("plane0/t1-1", "reboot", {"down_for": "100ms", "duration": "60s"}),
                ("plane5/t1-0", "reboot", {"down_for": "100ms", "duration": "300ms"}),
                ("plane2/t0-0:t1-1", "flap", {"down_for": "50ms", "period": "100ms"}),
            ):
                faults.inject(lab, faults.make_table(target, kind, keys))

    with namespaces.entered(lab.handle.namespace(host)), rank.joined(init_method="tcp://10.47.0.1:29500"):
        assert device().carrier == "raw"
        expected = ddp_parameters(rank, steps=12)
        return torch.equal(ddp_parameters(rank, steps=12, each_step=break_things), expected)


@needs_lab
def test_four_ranks_in_the_lab_end_with_the_same_parameters_while_t1s_reboot_and_a_link_flaps():
    with own_lab() as lab:
        assert run_ranks(4, in_the_lab, lab.name) == [True] * 4
        assert lab.status()["totals"]["lost"] > 0
