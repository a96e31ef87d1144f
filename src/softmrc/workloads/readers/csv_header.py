"""Finds the header of a table of flows: its line, its delimiter, its columns and their units."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from softmrc.units import parse_size, parse_time

HEADER_LINES = 100
_REQUIRED = ("src", "dst", "size")
_END = r"(?: (?:gpu|rank|host|node|id))*"
_UNIT = r"(?: in)?(?: ?(?P<unit>\S+))?"
_HEADINGS = {
    "src": re.compile(rf"(?:src|source|sender|from){_END}"),
    "dst": re.compile(rf"(?:dst|dest|destination|receiver|to){_END}"),
    "size": re.compile(rf"(?:flow |message )?(?:size{_UNIT}|bytes)"),
    "start": re.compile(rf"(?:start(?: ?time)?|time){_UNIT}"),
}
_SPELLED = {"byte": "B", "kilobyte": "KB", "megabyte": "MB", "gigabyte": "GB", "sec": "s", "second": "s"} | {
    prefix + stem: f"{short}s"
    for short, long in (("n", "nano"), ("u", "micro"), ("\N{MICRO SIGN}", "micro"), ("m", "milli"), ("p", "pico"))
    for prefix, stem in ((short, "sec"), (long, "second"))
}
_DELIMITERS = ",;\t| "


@dataclass(frozen=True)
class Header:
    """`places` has the column of each of ours that it names, and `units` what their headings say they are in."""

    line: int
    delimiter: str
    cells: list[str]
    places: dict[str, int]
    units: dict[str, str]
    repeated: list[str]

    @property
    def missing(self) -> list[str]:
        return [name for name in _REQUIRED if name not in self.places]


def find_header(text: Iterable[str]) -> Header | None:
    """The first line that names the columns we need, or else the nearest to it that names two."""
    best = None
    for number, line in enumerate(islice(text, HEADER_LINES), start=1):
        for delimiter in (each for each in _DELIMITERS if each in line and len(line) < 100_000):
            header = _header(number, delimiter, next(rows_of([line.lstrip("#")], delimiter))[1])
            if not header.missing:
                return header
            best = best or (header if len(header.missing) == 1 and delimiter != " " else None)
    return best


def rows_of(text: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of its last line."""
    if delimiter == " ":
        text = (line.replace("\t", " ").strip() for line in text)
    elif delimiter != "\t":
        text = (line.replace("\t", " ") for line in text)
    reader = csv.reader((f"{line}\n" for line in text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        yield reader.line_num, [cell.strip().lstrip("=").strip("'\"") for cell in row]


def _header(line: int, delimiter: str, cells: list[str]) -> Header:
    found: dict[str, list[tuple[int, int, str]]] = {}
    for place, cell in enumerate(cells):
        words = " ".join(re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|[_()\[\]/:,*#-]", " ", cell).split())
        for name, heading in _HEADINGS.items():
            if match := heading.fullmatch(words.lower()):
                unit = words[slice(*match.span("unit"))] if match.groupdict().get("unit") else ""
                # A column that has our own name, and a unit that we know, beats one that is only like it.
                doubt = (not words.lower().startswith(name)) + 2 * (not is_unit(name, unit))
                if doubt < 3:
                    found.setdefault(name, []).append((doubt, place, unit))
    chosen = {name: min(candidates) for name, candidates in found.items()}
    repeated = [name for name, each in found.items() if sum(doubt == chosen[name][0] for doubt, _, _ in each) > 1]
    places, units = {name: each[1] for name, each in chosen.items()}, {name: each[2] for name, each in chosen.items()}
    return Header(line, delimiter, cells, places, units, repeated)


def symbol(unit: str) -> str:
    return _SPELLED.get(unit.lower().removesuffix("s"), unit)


def is_unit(name: str, unit: str) -> bool:
    try:
        (parse_time if name == "start" else parse_size)(f"0{symbol(unit)}")
    except ValueError:
        return False
    return True
