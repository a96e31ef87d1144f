"""The system's errors, as sentences for the user."""

from collections.abc import Iterator
from contextlib import contextmanager

from softmrc.errors import InputError
from softmrc.files import reason


@contextmanager
def explaining(problem: str, kind: type[Exception] = InputError) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise kind(f"{problem}: {reason(error)}") from None
