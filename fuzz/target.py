"""What a fuzzer needs to know of a parser."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """`parse` may return, or raise one of `refusals`. It runs in a scratch directory of its own."""

    parse: Callable[[bytes], object]
    seeds: Callable[[], Iterable[bytes | str]]
    refusals: tuple[type[Exception], ...]
    is_text: bool = True
