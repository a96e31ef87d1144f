"""Importing this gives torch.distributed the backend "mrc". docs/pytorch.md describes it."""

try:
    import torch.distributed as dist
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError("softmrc.torch needs PyTorch; install softmrc's extra `torch`", name="torch") from None

if not (dist.is_available() and hasattr(dist.ProcessGroup, "all_gather_single")):
    raise ImportError("softmrc.torch needs PyTorch 2.13 or later, built with torch.distributed")

from softmrc.torch.process_group import NAME, ProcessGroupMrc

dist.Backend.register_backend(NAME, ProcessGroupMrc, extended_api=True, devices=["cpu"])
