"""The ways in which a command fails without a bug of ours."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or a missing prerequisite. The message names the cause, and what would be right."""


class NewerFormatError(InputError):
    """A stored file is from a later softmrc."""


class RunError(Exception):
    """Work started but could not finish."""


class TransferError(RunError):
    """A transfer started but could not finish."""


@contextmanager
def prefixing(opening: str) -> Iterator[None]:
    """Makes a parser's ValueError an InputError, whose `opening` says where the user gave the value."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{opening}{error}") from None


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown word: the nearest known one, or else all of them."""
    choices = list(known)
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1)
    return f"did you mean '{by_lower_case[nearest[0]]}'?" if nearest else f"use one of {', '.join(choices)}"
