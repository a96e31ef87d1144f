"""TOML and JSON, within limits that keep their parsers quick and off the bottom of the stack."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from softmrc.errors import InputError, NewerFormatError
from softmrc.files import error_at, read_text

MOST_NESTING = 32
_LONGEST_NUMBER = 100
_LARGEST_TOML = 16 << 20
_LARGEST_JSON = 64 << 20
_MOST_CONTAINERS = 5_000_000

# A string may lack its end, so that no part of a text is searched twice.
_STRING = r"""(?:"(?:[^"\\\n]++|\\.)*+"?|'[^'\n]*+'?)"""
_LONG_STRING = r"""(?s:"{3}(?:[^"\\]++|\\.|"(?!""))*+"{0,5}|'{3}(?:[^']++|'(?!''))*+'{0,5})"""
_PART = rf"(?:{_STRING}|[\w-]++)"
_PIECES = re.compile(
    rf"(?P<open>[\[{{])|(?P<close>[\]}}])|#.*|{_LONG_STRING}|(?P<number>-?\d[\w.]{{{_LONGEST_NUMBER}}})"
    rf"|{_PART}(?:(?P<key>(?:[ \t]*+\.[ \t]*+{_PART}){{{MOST_NESTING}}})|(?:[ \t]*+\.[ \t]*+{_PART})*+)"
)
# Python's JSON parser alone lets half of a surrogate pair through, and such a string cannot be written again.
_ESCAPES = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]|(?P<half>ud[89a-f]..)|.)", re.IGNORECASE)
_TOO_DEEP = f"lists, tables and dotted keys nest at most {MOST_NESTING} deep, and this goes deeper"


def excess(text: str) -> tuple[int, str] | None:
    """The line on which TOML or JSON passes a limit, and what that is."""
    depth = containers = 0
    for piece in _PIECES.finditer(text):
        kind = piece.lastgroup
        if kind is None:
            continue
        depth += (kind == "open") - (kind == "close")
        containers += kind == "open"
        if kind == "number":
            problem = f"a number has at most {_LONGEST_NUMBER} digits, and this has more"
        elif kind == "key" or depth > MOST_NESTING:
            problem = _TOO_DEEP
        elif containers > _MOST_CONTAINERS:
            problem = f"a file has at most {_MOST_CONTAINERS:,} lists and tables"
        elif depth < 0:  # where the parser will stop
            return None
        else:
            continue
        return text.count("\n", 0, piece.start()) + 1, problem
    return None


def load_toml(path: Path, advice: str) -> dict[str, Any]:
    try:
        return tomllib.loads(_read(path, _LARGEST_TOML))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. {advice}") from None


def load_json(path: Path, advice: str, largest: int = _LARGEST_JSON) -> Any:
    text = _read(path, largest)
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise error_at(path, error.lineno, f"this is not valid JSON ({error.msg.lower()}); {advice}") from None
    if half := next((escape for escape in _ESCAPES.finditer(text) if escape["half"]), None):
        raise error_at(path, text.count("\n", 0, half.start()) + 1, f"{half[0]} is only half of a character; {advice}")
    return document


def refuse_newer(document: Any, newest: int, at: str) -> None:
    """`at` opens the message."""
    if isinstance(document, dict) and isinstance(found := document.get("format"), int) and found > newest:
        raise NewerFormatError(f"{at}format: this is format {found}, and this softmrc reads up to {newest}; upgrade it")


def _read(path: Path, largest: int) -> str:
    text = read_text(path, largest)
    if found := excess(text):
        raise error_at(path, *found)
    return text
