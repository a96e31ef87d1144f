"""Percentiles, by nearest rank."""

from collections.abc import Sequence
from math import ceil
from typing import TypeVar

_Number = TypeVar("_Number", int, float)


def percentile(ordered: Sequence[_Number], percent: int) -> _Number:
    return ordered[max(ceil(len(ordered) * percent / 100), 1) - 1]


def spread(values: list[_Number], *names: str) -> dict[str, _Number] | None:
    if not values:
        return None
    values = sorted(values)
    percents = {"min": 0, "p50": 50, "p99": 99, "max": 100}
    return {name: percentile(values, percents[name]) for name in names}
