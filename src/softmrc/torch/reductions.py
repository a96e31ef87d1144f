"""The reduce operations."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch

from softmrc.torch.errors import ArgumentError
from softmrc.torch.tensors import copy, scratch

_COMBINE = {
    "SUM": torch.add,
    "AVG": torch.add,
    "PREMUL_SUM": torch.add,
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}


class Reduction:
    """A ReduceOp on one dtype among so many ranks. It works on bytes, so autograd sees none of it, as under gloo."""

    def __init__(self, op: Any, dtype: torch.dtype, count: int) -> None:
        self.name: str = getattr(op, "op", op).name
        if not _is_defined(self.name, dtype):
            raise ArgumentError(f"mrc: ReduceOp.{self.name} is not defined on {dtype}")
        self.item_size: int = dtype.itemsize
        self._factor = float(op.factor) if self.name == "PREMUL_SUM" else None
        self._dtype, self._count = dtype, count

    def prepare(self, own: memoryview, in_place: bool = False) -> memoryview:
        """This rank's share."""
        if self._factor is None or not own:
            return own
        share = own if in_place else scratch(len(own))
        torch.mul(self._typed(own), self._factor, out=self._typed(share))
        return share

    def combine(self, result: memoryview, one: memoryview, other: memoryview) -> None:
        """`result` may be either of the others."""
        if result:
            _COMBINE[self.name](self._typed(one), self._typed(other), out=self._typed(result))

    def conclude(self, result: memoryview) -> None:
        if self.name == "AVG" and result:
            whole = not (self._dtype.is_floating_point or self._dtype.is_complex)
            self._typed(result).div_(self._count, rounding_mode="trunc" if whole else None)

    def fold(self, result: memoryview, shares: Sequence[memoryview]) -> None:
        """In their order, so that every rank gets the same bits. It spoils the first."""
        for share in shares[1:]:
            self.combine(shares[0], shares[0], share)
        self.conclude(shares[0])
        copy(result, shares[0])

    def _typed(self, view: memoryview) -> torch.Tensor:
        return torch.frombuffer(view, dtype=self._dtype)


@cache
def _is_defined(name: str, dtype: torch.dtype) -> bool:
    if (name, dtype) == ("AVG", torch.bool) or (name == "PREMUL_SUM" and not dtype.is_floating_point):
        return False
    try:
        sample = torch.zeros(1, dtype=dtype, device="cpu")
        _COMBINE[name](sample, sample)
        if name == "AVG":
            sample.div(1)
    except (KeyError, RuntimeError):
        return False
    return True
