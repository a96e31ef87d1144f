"""Finds path policies and congestion controllers by name, built in or the user's own."""

import inspect
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module, util
from pathlib import Path
from types import ModuleType
from typing import Any

from softmrc.errors import InputError, suggest
from softmrc.protocol.congestion.adaptive_nscc import AdaptiveNscc
from softmrc.protocol.congestion.base import CongestionController, Network
from softmrc.protocol.congestion.nscc import Nscc
from softmrc.protocol.congestion.nscc_on_host import NsccOnHost
from softmrc.protocol.paths.base import PathPolicy
from softmrc.protocol.paths.on_host import ResilientOnHost
from softmrc.protocol.paths.path_set import PathSet
from softmrc.protocol.paths.published import Published
from softmrc.protocol.paths.reps import Reps
from softmrc.protocol.paths.resilient import Resilient
from softmrc.protocol.paths.sweeping import Bitmap, Mixed, Oblivious
from softmrc.protocol.send.steering import PolicyError

POLICIES: dict[str, type[PathPolicy]] = {
    "resilient": Resilient,
    "published": Published,
    "oblivious": Oblivious,
    "bitmap": Bitmap,
    "reps": Reps,
    "mixed": Mixed,
}
CONTROLLERS: dict[str, type[CongestionController]] = {"nscc": Nscc, "none": CongestionController}
_ON_HOST: dict[type[Any], type[Any]] = {Resilient: ResilientOnHost, Nscc: NsccOnHost}
_FOLLOWING_RTT: dict[type[Any], type[Any]] = {Nscc: AdaptiveNscc}

_user_files: set[str] = set()


@dataclass(frozen=True)
class Plugin:
    """A class and its options. `key` is where the user gave them, for messages."""

    kind: type[Any]
    options: Mapping[str, Any]
    key: str
    on_host: bool = False
    follows_rtt: bool = False

    @property
    def is_published(self) -> bool:
        """Whether it stands for production NICs, which learn reverse paths and keep the timers that they were given."""
        return issubclass(self.kind, Published)

    def policy(self, paths: PathSet) -> PathPolicy:
        policy: PathPolicy = self._build(paths)
        self._require_base_init(policy.paths is paths, "paths")
        return policy

    def controller(self, network: Network) -> CongestionController:
        controller: CongestionController = self._build(network)
        self._require_base_init(controller.network is network, "network")
        return controller

    def _build(self, argument: object) -> Any:
        variants = _ON_HOST if self.on_host else _FOLLOWING_RTT if self.follows_rtt else {}
        kind = variants.get(self.kind, self.kind)
        try:
            return kind(argument, **self.options)
        except (TypeError, ValueError) as error:
            raise InputError(_in_user_code(error) or f"{self.key}: {self._explain(error)}") from error

    def _explain(self, error: Exception) -> str:
        try:
            known = list(inspect.signature(self.kind.__init__).parameters)[2:]
        except ValueError:
            known = []
        known = _BUILT_IN_OPTIONS.get(self.kind, known)
        unknown = next((name for name in self.options if name not in known), None)
        if unknown is None or not isinstance(error, TypeError):
            return str(error)
        advice = suggest(unknown, known) if known else "it takes none"
        return f"{self.kind.__name__} has no option '{unknown}'; {advice}"

    def _require_base_init(self, called: bool, argument: str) -> None:
        if not called:
            raise InputError(f"{self.kind.__name__}.__init__ must call super().__init__({argument})")


# A compiled __init__ has no signature to inspect.
_BUILT_IN_OPTIONS: dict[type[Any], list[str]] = {
    **{kind: [] for kind in (*POLICIES.values(), *CONTROLLERS.values())},
    Resilient: ["probe_interval", "plane_losses"],
    Published: ["probe_interval", "probe_successes", "ev_min_active"],
    Nscc: ["max_window", "target_delay", "gamma", "max_md_jump", "qa_gate", "disable_qa"],
}


def find_policy(name: str | type[PathPolicy], key: str) -> type[PathPolicy]:
    kind: type[PathPolicy] = _find(name, key, PathPolicy, POLICIES)
    if kind.choose_ev is PathPolicy.choose_ev:
        raise InputError(f"{key}: {kind.__name__} needs a method choose_ev(self, plane, now)")
    return kind


def find_controller(name: str | type[CongestionController], key: str) -> type[CongestionController]:
    return _find(name, key, CongestionController, CONTROLLERS)


def _find(name: object, key: str, base: type[Any], built_in: Mapping[str, type[Any]]) -> type[Any]:
    if isinstance(name, str):
        return built_in.get(name) or _load(name, key, base, built_in)
    if not (isinstance(name, type) and issubclass(name, base)):
        raise InputError(f"{key}: give a name or a subclass of softmrc.{base.__name__}, not {name!r}")
    return name


@contextmanager
def blaming_user_code() -> Iterator[None]:
    """Turn what a user's class raises, or wrongly returns, into a sentence with its file and line."""
    try:
        yield
    except InputError:
        raise
    except PolicyError as error:
        raise InputError(str(error)) from error
    except Exception as error:
        message = _in_user_code(error)
        if message is None and _user_files and isinstance(error, TypeError | OverflowError):
            files = ", ".join(sorted(_user_files))
            message = f"{files}: a method has the wrong arguments, or returns no whole number ({error})"
        if message is None:
            raise
        raise InputError(message) from error


def _in_user_code(error: BaseException) -> str | None:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in _user_files]
    if not frames:
        return None
    return f"{frames[-1].filename}, line {frames[-1].lineno}: {type(error).__name__}: {error}"


def _load(name: str, key: str, base: type[Any], built_in: Mapping[str, object]) -> type[Any]:
    source, colon, class_name = name.rpartition(":")
    if not (colon and source):
        if name.endswith(".py"):
            raise InputError(f"{key}: name the class as well, like '{name}:MyClass'")
        raise InputError(
            f"{key}: '{name}' is not built in; {suggest(name, built_in)} "
            "(A class of your own is './file.py:Class' or 'module:Class'.)"
        )
    module = _import(source, key)
    kind = getattr(module, class_name, None)
    if isinstance(kind, type) and issubclass(kind, base):
        _user_files.add(getattr(module, "__file__", None) or source)
        return kind
    classes = [
        found
        for found, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, base) and value is not base
    ]
    advice = f"; {suggest(class_name, classes)}" if classes else ""
    raise InputError(f"{key}: {source} has no subclass of softmrc.{base.__name__} named '{class_name}'{advice}")


def _import(source: str, key: str) -> ModuleType:
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise InputError(f"{key}: there is no file {source}")
    # As when Python runs a script, its neighbours can be imported.
    directory = str(Path(source).resolve().parent if is_file else Path.cwd())
    if directory not in sys.path:
        sys.path.append(directory)
    try:
        return _import_file(Path(source).resolve()) if is_file else import_module(source)
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}") from error
    except Exception as error:
        raise InputError(_in_user_code(error) or f"{key}: cannot import {source}: {error}") from error


def _import_file(path: Path) -> ModuleType:
    _user_files.add(str(path))
    spec = util.spec_from_file_location(f"softmrc_plugin_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
