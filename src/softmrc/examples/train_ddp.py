"""DDP trains a small model over MRC while a plane goes dark. It needs PyTorch, but no root and no download.

python train_ddp.py                                  # two ranks on this machine; plane 3 dies after half a second
SOFTMRC_FAULTS= python train_ddp.py                  # no fault, and the same parameters at the end
torchrun --nproc-per-node 4 train_ddp.py             # with whatever SOFTMRC_FAULTS says
"""

import argparse
import hashlib
import os
import sys
import time
from tempfile import TemporaryDirectory

import torch
import torch.distributed as dist

import softmrc.torch

FAULT = "target=plane3,kind=blackhole,at=500ms"
WIDTH = 512


def train(rank: int, options: argparse.Namespace, init_method: str) -> None:
    dist.init_process_group(options.backend, init_method, rank=rank, world_size=options.ranks)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    teacher = torch.randn(WIDTH, 10)
    layers = [torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU(), torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU()]
    network = torch.nn.Sequential(*layers, torch.nn.Linear(WIDTH, 10))
    model = torch.nn.parallel.DistributedDataParallel(network, bucket_cap_mb=1)
    optimizer = torch.optim.Adam(model.parameters())
    torch.manual_seed(1 + rank)  # each rank has data of its own

    say = print if rank == 0 else lambda *_, **__: None
    say(f"{options.ranks} ranks over {options.backend}; faults: {os.environ.get('SOFTMRC_FAULTS') or 'none'}")
    say("step    loss  time, ms  MB that rank 0 sent on each plane")
    before = sent_by_plane()
    for step in range(1, options.steps + 1):
        started = time.perf_counter()
        inputs = torch.randn(128, WIDTH)
        loss = torch.nn.functional.cross_entropy(model(inputs), (inputs @ teacher).argmax(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        seconds, after = time.perf_counter() - started, sent_by_plane()
        planes = "".join(f"{(now - then) / 1e6:5.2f} " for now, then in zip(after, before, strict=True))
        say(f"{step:4} {loss.item():7.4f} {1000 * seconds:9.1f} {planes}".rstrip(), flush=True)
        before = after

    parameters = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    digests = [""] * options.ranks
    dist.all_gather_object(digests, hashlib.sha256(bytes(parameters.view(torch.uint8).tolist())).hexdigest()[:16])
    say(f"The parameters' digest on each rank: {' '.join(digests)}")
    dist.destroy_process_group()


def sent_by_plane() -> list[int]:
    if dist.get_backend() != "mrc":
        return []
    return [plane.bytes_sent for plane in softmrc.torch.device().controller.planes()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--ranks", type=int, default=2, help="without torchrun")
    parser.add_argument("--backend", choices=["mrc", "gloo"], default="mrc")
    given = parser.parse_args()
    if "RANK" in os.environ:
        given.ranks = int(os.environ["WORLD_SIZE"])
        train(int(os.environ["RANK"]), given, "env://")
    else:
        os.environ.setdefault("SOFTMRC_FAULTS", FAULT if given.backend == "mrc" else "")
        with TemporaryDirectory() as scratch:
            method = "fork" if sys.platform == "linux" else "spawn"
            torch.multiprocessing.start_processes(
                train, (given, f"file://{scratch}/store"), given.ranks, start_method=method
            )
