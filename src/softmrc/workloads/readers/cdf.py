"""Reads a distribution of flow sizes: on each line a size, and the share of flows that are no larger."""

import re
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path

from softmrc.errors import InputError
from softmrc.files import error_at, quoted, statements
from softmrc.units import parse_size
from softmrc.workloads.poisson import Distribution
from softmrc.workloads.readers.csv_header import symbol
from softmrc.workloads.readers.numbers import decimal
from softmrc.workloads.readers.spreadsheet import Column

_MOST_POINTS = 1_000_000
_FORM = "a size in bytes and a cumulative percentage, like '10000 15'"
_IN_BYTES = "its cdf has ns-2's three columns, and its sizes are taken as bytes; if they count packets, convert them"


def read_cdf(path: Path) -> Distribution:
    rows = [(line, _cells(" ".join(words))) for line, words in islice(statements(path), _MOST_POINTS + 1)]
    if len(rows) > _MOST_POINTS:
        raise error_at(path, rows[-1][0], f"a distribution has at most {_MOST_POINTS:,} points")
    rows = [(line, cells) for line, cells in rows if cells]
    # Words above the first number are a title or a header.
    first = next((at for at, (_, cells) in enumerate(rows) if re.match(r"[-+.]?\d", cells[0])), len(rows))
    places, heading_unit = _read_header(rows[first - 1][1] if first else [])
    # A header of several words, between spaces, cannot be matched with the columns.
    if places and first < len(rows) and len(rows[first][1]) == sum(cell[0] not in "([" for cell in rows[first - 1][1]):
        rows = [(line, [cells[at] for at in places if at < len(cells)]) for line, cells in rows]
    rows = rows[first:]
    if not rows:
        raise InputError(f"{path}, line 1: the file has no points; expected on each line {_FORM}")
    notes = []
    if all(len(cells) == 3 and cells[1] == "1" for _, cells in rows):
        rows = [(line, cells[::2]) for line, cells in rows]
        notes = [] if heading_unit else [_IN_BYTES]
    size_column, share_column = (Column(partial(_column, rows, place), trusts_points=True) for place in (0, 1))
    sizes: list[int] = []
    shares: list[Decimal] = []
    for line, cells in rows:
        try:
            if len(cells) != 2:
                raise ValueError(f"expected {_FORM}, not {quoted(' '.join(cells))}")
            number, unit = size_column.split(cells[0], ("",))
            unit = symbol(unit or heading_unit)
            sizes.append(parse_size(number + unit if unit not in ("", "B") else round(decimal(number, "a size"))))
            shares.append(decimal("".join(share_column.split(cells[1].rstrip("%"))), "a cumulative percentage"))
            if len(sizes) > 1 and (sizes[-1] < sizes[-2] or shares[-1] < shares[-2]):
                raise ValueError("expected the sizes and the shares to rise, but one is below the line before")
        except ValueError as error:
            raise error_at(path, line, error) from None
    if not any(abs(shares[-1] / whole - 1) < Decimal("1e-6") for whole in (1, 100)):
        raise error_at(path, line, f"the last share is {shares[-1]}; expected 100, or 1. Is the file cut short?")
    distribution = Distribution(sizes, [float(share / shares[-1]) for share in shares], notes)
    if distribution.mean < 1:
        raise error_at(path, line, "the mean size is below one byte; expected sizes in bytes")
    return distribution


def _read_header(cells: list[str]) -> tuple[list[int], str]:
    """The columns of the size and of the share, if it names both, and the size's unit, if it gives one."""
    unit = re.search(r"(?i)(?<![a-z])([kmgt]i?b|(?:kilo|mega)bytes|packets|pkts)(?![a-z])", " ".join(cells))
    names = [cell.lower() for cell in cells if cell[0] not in "(["]
    places = [
        next((place for place, name in enumerate(names) if re.search(pattern, name)), None)
        for pattern in ("^(?!cum).*(size|bytes)", "cdf|cum|percent|share|prob")
    ]
    is_clear = None not in places and places[0] != places[1]
    return [place for place in places if place is not None and is_clear], unit[1] if unit else ""


def _cells(line: str) -> list[str]:
    if ";" in line:
        cells = line.split(";")
    elif '"' in line:
        cells = [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|([^",\s]+)', line)]
    elif re.match(r"[^\d\s][^,]*,|[^\s,]*,[^\s,]*,", line):
        cells = line.split(",")
    else:
        cells = re.split(r"\s*,\s+|\s+,?" if " " in line else ",", line.replace(" %", "%"))
    return [cell for each in cells if (cell := each.strip(' "'))]


def _column(rows: list[tuple[int, list[str]]], place: int) -> list[str]:
    return [cells[place] for _, cells in rows if place < len(cells)]
