"""Lets a command that needs a file several times read it once."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

_Read = TypeVar("_Read")
_scopes: list[dict[Hashable, Any]] = []


@contextmanager
def caching() -> Iterator[None]:
    _scopes.append({})
    try:
        yield
    finally:
        _scopes.pop()


def cached(key: Hashable, read: Callable[[], _Read]) -> _Read:
    known: dict[Hashable, _Read] = _scopes[-1] if _scopes else {}
    if key not in known:
        known[key] = read()
    return known[key]
