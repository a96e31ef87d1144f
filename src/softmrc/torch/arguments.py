"""Checks of what the program passed, which fail the call itself."""

import operator
from collections.abc import Sequence
from typing import Any

import torch

from softmrc.torch.errors import ArgumentError
from softmrc.torch.tensors import Shards, checked, describe


def alike(given: Any) -> list[torch.Tensor]:
    """PyTorch wraps an argument in a list, with an item for each of the process's devices. Its short forms do not."""
    tensors = [given] if isinstance(given, torch.Tensor) else list(given)
    if len({(tensor.dtype, tensor.shape) for tensor in tensors}) != 1:
        raise ArgumentError("mrc: the call needs a tensor, or a list of tensors that have one dtype and shape")
    return tensors


def lists(given: Any) -> list[list[torch.Tensor]]:
    """The same, for an argument that is itself a list."""
    return [list(given)] if not len(given) or isinstance(given[0], torch.Tensor) else list(map(list, given))


def only(given: Any) -> Any:
    if isinstance(given, torch.Tensor):
        return given
    if len(given) != 1:
        raise ArgumentError(f"mrc: this call takes one tensor or list for each process, not {len(given)}")
    return given[0]


def checked_rank(count: int, rank: int) -> int:
    if not 0 <= operator.index(rank) < count:
        raise ArgumentError(f"mrc: the group's ranks are 0 to {count - 1}, and there is no {rank}")
    return int(rank)


def listed(tensors: Sequence[torch.Tensor], count: int) -> Shards:
    if len(tensors) != count:
        raise ArgumentError(f"mrc: the list needs a tensor for each of the {count} ranks, and has {len(tensors)}")
    if any(tensor.dtype != tensors[0].dtype for tensor in tensors):
        raise ArgumentError("mrc: the list's tensors must all have one dtype")
    return Shards([checked(tensor) for tensor in tensors])


def evenly(whole: torch.Tensor, part: torch.Tensor, count: int) -> Shards:
    if whole.dtype != part.dtype or whole.numel() != count * part.numel():
        raise ArgumentError(
            f"mrc: {count} ranks with {describe(part)} each need a tensor of "
            f"{describe(part, [count * part.numel()])}, and this one has {describe(whole)}"
        )
    return Shards([checked(whole)], [part.numel()] * count)


def by_rows(whole: torch.Tensor, splits: Sequence[int], count: int) -> Shards:
    rows = len(whole) if whole.dim() else 1
    if not len(splits) and rows % count:
        raise ArgumentError(f"mrc: {rows} rows do not divide among {count} ranks; give the split sizes")
    sizes = [int(size) for size in splits] or [rows // count] * count
    if len(sizes) != count or sum(sizes) != rows or min(sizes) < 0:
        raise ArgumentError(f"mrc: the split sizes must be {count} counts that add up to the {rows} rows, not {sizes}")
    return Shards([checked(whole)], [size * whole.numel() // max(rows, 1) for size in sizes])


def matching(tensor: torch.Tensor, shards: Shards, ranks: Sequence[int]) -> torch.Tensor:
    """A tensor that is like the shards of those ranks."""
    for rank in ranks:
        if tensor.dtype != shards.dtype or tensor.numel() != shards.counts[rank]:
            raise ArgumentError(
                f"mrc: the tensor has {describe(tensor)}, so item {rank} of the list must too, "
                f"and it has {shards.counts[rank]:,} of {shards.dtype}"
            )
    return checked(tensor)
