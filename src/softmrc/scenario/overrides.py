"""Changes to a scenario by dotted key, as `--set` gives them."""

import tomllib
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

from softmrc.documents import MOST_NESTING, parse_toml
from softmrc.errors import InputError
from softmrc.files import quoted

_LISTS = ("jobs", "faults", "flows")


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE texts."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise InputError(f"--set {assignment}: write KEY=VALUE, like --set transport.routing=ecmp")
        overrides.pop(key, None)  # so that a repeated key acts in its last place
        overrides[key] = parse_value(text)
    return overrides


def parse_value(text: str) -> Any:
    """One that is not valid TOML is a string."""
    try:
        return parse_toml(f"value = {text}", f"the value {quoted(text)}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def with_overrides(table: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A changed copy. An index one past the end of a list adds an item."""
    result = deepcopy(dict(table))
    for key, value in overrides.items():
        *parents, last = key.split(".")
        if len(parents) >= MOST_NESTING:
            raise InputError(f"cannot set {quoted(key)}: a key has at most {MOST_NESTING} parts")
        container: Any = result
        for part in parents:
            container = container[_slot(container, part, key)]
        container[_slot(container, last, key)] = deepcopy(value)
    return result


def _slot(container: Any, part: str, key: str) -> str | int:
    """The key or index that `part` names, made if it is new."""
    if isinstance(container, dict):
        container.setdefault(part, [] if part in _LISTS else {})
        return part
    if not isinstance(container, list):
        raise InputError(f"cannot set {key}: what comes before '{part}' is a value, and has no keys")
    if not (part.isdecimal() and len(part) < 20 and int(part) <= len(container)):
        existing = f"a number from 0 to {len(container) - 1}, or " if container else ""
        raise InputError(f"cannot set {key}: in place of '{part}', write {existing}{len(container)} to add one")
    if int(part) == len(container):
        container.append({})
    return int(part)
