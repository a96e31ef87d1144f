"""The ways in which an operation fails. The program sees all but the first as DistBackendError."""

from collections.abc import Iterable

from softmrc.errors import InputError


class ArgumentError(InputError, RuntimeError):
    """Raised by the call itself. PyTorch's own backends raise ValueError or RuntimeError, so this is both."""


class DisagreementError(Exception):
    """The ranks asked for different things. Each of them sees it before any data is stored, so the group goes on."""


class OverlapError(Exception):
    """A result does not fit this rank's expanded tensor. All the data has moved by then, so the group goes on."""


class PeerError(Exception):
    """A rank that is needed has gone. The message is the first cause, which every rank passes on unchanged."""


def name_ranks(ranks: Iterable[int]) -> str:
    *others, last = sorted(set(ranks))
    return f"ranks {', '.join(map(str, others))} and {last}" if others else f"rank {last}"
