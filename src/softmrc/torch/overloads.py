"""PyTorch's methods each have several signatures, which a method written in Python has to tell apart itself."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any, TypeVar

Result = TypeVar("Result")

_OPTIONS = {"root": "rootRank", "op": "reduceOp", "timeout": "timeout"}
_SYNONYMS = {"tensor": "tensors"} | {
    side + ending: side + "s"
    for side in ("input", "output")
    for ending in ("", "Tensor", "_tensor", "_tensors", "_list", "_lists")
}


def overloaded(options_type: type, *settings: str) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """The method ends in `opts`. Its callers may leave that out, or give `settings` instead."""

    def decorate(method: Callable[..., Result]) -> Callable[..., Result]:
        *leading, _ = signature(method).parameters.values()
        short = Signature([*leading, *(Parameter(n, Parameter.POSITIONAL_OR_KEYWORD, default=None) for n in settings)])

        @wraps(method)
        def call(*arguments: Any, opts: Any = None, **keywords: Any) -> Result:
            if opts is None and len(arguments) == len(leading) + 1 and hasattr(arguments[-1], "timeout"):
                return method(*arguments, **keywords)
            given = short.bind(*arguments, **{_SYNONYMS.get(key, key): keywords[key] for key in keywords}).arguments
            opts = options_type() if opts is None else opts
            for setting in settings:
                if (value := given.pop(setting, None)) is not None:
                    setattr(opts, _OPTIONS[setting], value)
            return method(**given, opts=opts)

        return call

    return decorate
