"""TOML and JSON, within limits that keep their parsers quick and off the bottom of the stack."""

import re
import tomllib
from itertools import islice
from pathlib import Path
from traceback import walk_tb
from typing import Any

from pydantic_core import from_json

from softmrc.errors import InputError, NewerFormatError
from softmrc.files import error_at, quoted, read_text

MOST_NESTING = 32
_LONGEST_NUMBER = 100
_LARGEST_NUMBER = 10**_LONGEST_NUMBER - 1
_LARGEST_TOML = 16 << 20
_LARGEST_JSON = 64 << 20
_MOST_CONTAINERS = 5_000_000
_TOO_DEEP = f"lists, tables and dotted keys nest at most {MOST_NESTING} deep, and this goes deeper"
_TOO_LONG = f"a number has at most {_LONGEST_NUMBER} digits, and this has more"
_JSON_LIMITS = {"recursion limit exceeded": _TOO_DEEP, "number out of range": _TOO_LONG}
# tomllib has no limits of its own, and takes gigabytes over a dotted key or a number that is far past ours.
_COSTLY_TOML = {
    _TOO_DEEP: re.compile(r"""\.(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.){64}"""),
    _TOO_LONG: re.compile(r"\d(?<!\w\d)\w{4000}"),
}


def parse_toml(text: str, origin: Path | str) -> dict[str, Any]:
    """`origin` opens the message about a limit."""
    for problem, pattern in _COSTLY_TOML.items():
        if match := pattern.search(text):
            raise _error(origin, text, match.start(), problem)
    try:
        document = tomllib.loads(text)
    except RecursionError as error:  # which says where it was only in its frames
        reached = max(frame.f_locals.get("pos", 0) for frame, _ in walk_tb(error.__traceback__))
        raise _error(origin, text, reached, _TOO_DEEP) from None
    _check_limits(origin, document, (), MOST_NESTING + 1)  # the document itself has no brackets
    return document


def load_toml(path: Path, advice: str) -> dict[str, Any]:
    try:
        return parse_toml(_read(path, _LARGEST_TOML), path)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. {advice}") from None


def load_json(path: Path, advice: str, largest: int = _LARGEST_JSON) -> Any:
    text = _read(path, largest)
    try:
        # Python's own parser lets half of a surrogate pair through, and such a string cannot be written again.
        document = from_json(text)
    except ValueError as error:
        cause, _, place = str(error).partition(" at line ")
        problem = _JSON_LIMITS.get(cause, f"this is not valid JSON ({cause}); {advice}")
        raise InputError(f"{path}, line {place.partition(' ')[0]}: {problem}") from None
    _check_limits(path, document, (), MOST_NESTING)
    return document


def refuse_newer(document: Any, newest: int, at: str) -> None:
    """`at` opens the message."""
    if isinstance(document, dict) and isinstance(found := document.get("format"), int) and found > newest:
        raise NewerFormatError(f"{at}format: this is format {found}, and this softmrc reads up to {newest}; upgrade it")


def _read(path: Path, largest: int) -> str:
    text = read_text(path, largest)
    if surplus := next(islice(re.finditer(r"[\[{]", text), _MOST_CONTAINERS, None), None):
        raise _error(path, text, surplus.start(), f"a file has at most {_MOST_CONTAINERS:,} lists and tables")
    return text


def _error(origin: Path | str, text: str, position: int, problem: str) -> InputError:
    return error_at(origin, text.count("\n", 0, position) + 1, problem)


def _check_limits(origin: Path | str, value: Any, keys: tuple[str | int, ...], depth: int) -> None:
    is_container = isinstance(value, (dict, list))
    if is_container and len(keys) < depth:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_limits(origin, item, (*keys, key), depth)
    elif is_container or (isinstance(value, int) and abs(value) > _LARGEST_NUMBER):
        raise InputError(f"{origin}, at {quoted('.'.join(map(str, keys)))}: {_TOO_DEEP if is_container else _TOO_LONG}")
