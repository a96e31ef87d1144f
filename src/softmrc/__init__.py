"""MRC (Multipath Reliable Connection) in software. docs/api.md describes the public names."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from softmrc.interpreted import prefer_source
from softmrc.version import VERSION

if os.environ.get("SOFTMRC_INTERPRETED", "") not in ("", "0"):
    prefer_source()

if TYPE_CHECKING:
    from softmrc.engines.run import simulate
    from softmrc.errors import InputError
    from softmrc.protocol.congestion.base import CongestionController, Network
    from softmrc.protocol.feedback import Feedback
    from softmrc.protocol.paths.base import PathPolicy
    from softmrc.protocol.paths.path_set import PathSet
    from softmrc.results.result import Result
    from softmrc.scenario.scenario import Scenario

__version__ = VERSION
__all__ = [
    "CongestionController",
    "Feedback",
    "InputError",
    "Network",
    "PathPolicy",
    "PathSet",
    "Result",
    "Scenario",
    "simulate",
]

# Imported on first use, so that `mrc --help` does not wait for pydantic.
_HOMES = {
    "CongestionController": "softmrc.protocol.congestion.base",
    "Feedback": "softmrc.protocol.feedback",
    "InputError": "softmrc.errors",
    "Network": "softmrc.protocol.congestion.base",
    "PathPolicy": "softmrc.protocol.paths.base",
    "PathSet": "softmrc.protocol.paths.path_set",
    "Result": "softmrc.results.result",
    "Scenario": "softmrc.scenario.scenario",
    "simulate": "softmrc.engines.run",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'softmrc' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
