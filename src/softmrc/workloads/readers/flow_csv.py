"""Reads a table of flows, as a spreadsheet saves it or a person types it."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from softmrc.errors import InputError
from softmrc.files import ends_its_last_line, error_at, lines, quoted
from softmrc.units import parse_size, parse_time
from softmrc.workloads.model import FlowColumns
from softmrc.workloads.readers.csv_header import HEADER_LINES, Header, find_header, is_unit, rows_of, symbol
from softmrc.workloads.readers.numbers import whole
from softmrc.workloads.readers.source import FlowSource, doubts_of_last_size
from softmrc.workloads.readers.spreadsheet import Column
from softmrc.workloads.traces.graph import MOST_RANKS

_SPLIT_SURELY = re.compile(r"[1-9]\d{0,2},0\d\d\D*")
_SPLIT_LIKELY = re.compile(r"[1-9]\d{0,2},\d{3}\D*")
_SPLIT_ANYHOW = re.compile(r"(?!0\d)\d+,\d.*")
_ERROR_CELL = re.compile(r"#(N/A|[A-Z/0]+[!?]|#+)")
_RULE = re.compile(r"[-=:+_ ]*|```\w*")  # an empty row, or what frames a table in Markdown
_TOTAL = re.compile(r"(grand |sub)?(total|sum)(?P<alone>s?:?$)?", re.IGNORECASE)


def read_table(path: Path) -> FlowSource:
    header = find_header(lines(path))
    if header is None:
        raise error_at(path, 1, f"expected a header with src, dst and size in the first {HEADER_LINES} lines")
    if header.missing:
        raise error_at(path, header.line, f"the header has no column {header.missing[0]}; expected src, dst and size")
    if header.repeated:
        raise error_at(path, header.line, f"two columns could be {header.repeated[0]}; rename one")
    return _CsvReader(path, header).read()


class _CsvReader:
    def __init__(self, path: Path, header: Header) -> None:
        self._path = path
        self._header = header
        self._line = header.line
        self._untimed = 0  # flows whose cell for the start is empty
        self._width = max(place for place, cell in enumerate(header.cells) if cell) + 1
        self._quantities = sorted(
            (header.places[name] for name in ("size", "start") if name in header.places), reverse=True
        )
        # Semicolons come from countries that write a thousand as 1.000.
        self._columns = {
            name: Column(partial(self._column, place), header.delimiter != ";") for name, place in header.places.items()
        }

    def read(self) -> FlowSource:
        source = FlowSource(self._path, "CSV of flows", FlowColumns(own_connections=False))
        skipped = []
        row: list[str] = []
        short_rows = 0
        try:
            for self._line, row in self._rows():  # noqa: B020
                if not source.flows and self._take_units(row):
                    continue
                if self._is_remark(row):
                    skipped.append(" ".join(row))
                else:
                    source.add(self._line, *self._read_row(row))
                    short_rows += len(row) < self._width
            if short_rows == 1 < len(source.flows) and len(row) < self._width and not ends_its_last_line(self._path):
                raise ValueError(f"the file seems cut short; expected {self._width} cells, as in the other rows")
        except InputError:
            raise
        except ValueError as error:
            raise error_at(self._path, self._line, error) from None
        except csv.Error as error:
            raise error_at(self._path, self._line + 1, f"expected a row of cells, but {error}") from None
        if not source.flows:
            raise error_at(self._path, self._line + 1, "the file ends with no flows; expected a row under the header")
        used = self._header.places.values()
        if others := [quoted(cell) for place, cell in enumerate(self._header.cells) if cell and place not in used]:
            source.notes.append(f"these columns are ignored: {', '.join(others[:20])}")
        if self._untimed:
            source.notes.append(f"{self._untimed:,} of its flows have no start, and begin at 0")
        if len(row) == self._header.places["size"] + 1 and row[-1].isdecimal() and not self._is_remark(row):
            source.notes += doubts_of_last_size(self._path, source.flows.sizes)
        if skipped:
            source.notes.append(
                f"{len(skipped):,} of its rows are no flows and are ignored, such as {quoted(skipped[0])}"
            )
        return source

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        header = self._header
        text = islice(lines(self._path), header.line, None)
        last = 0
        for end, row in rows_of(text, header.delimiter):
            # A quote that is never closed would swallow the rows below it.
            if end > last + 1 and any(
                re.search(rf"\n(.*\d.*[{header.delimiter}]){{2}}.*\d", cell[:200]) for cell in row
            ):
                raise error_at(self._path, header.line + last + 1, "expected the closing quote of a cell")
            last = end
            if not _RULE.fullmatch("".join(row)) and not (row[0].startswith("#") and self._is_comment(row)):
                yield header.line + end, row

    def _is_comment(self, row: list[str]) -> bool:
        """And not an error such as #REF!, or a flow whose first cell is a name such as #1."""
        places = self._header.places
        if 0 in places.values():
            return not _ERROR_CELL.fullmatch(row[0])
        return row[0].startswith("# ") or len(row) <= max(places[name] for name in ("src", "dst", "size"))

    def _take_units(self, row: list[str]) -> bool:
        """From a row of them under the header, if this is one."""
        cells = {name: row[place].strip("()[]") for name, place in self._header.places.items() if place < len(row)}
        if all(cell in ("", "-") for cell in cells.values()) and "-" in cells.values():
            return True
        units = {
            name: cell for name in ("size", "start") if (cell := cells.get(name, "")).isalpha() and is_unit(name, cell)
        }
        if any(map(str.isdigit, "".join(cells.values()))):
            return False
        self._header.units.update(units)
        return bool(units)

    def _column(self, place: int) -> Iterator[str]:
        return (row[place] for _, row in self._rows() if place < len(row))

    def _is_remark(self, row: list[str]) -> bool:
        """A total, a note in a cell of its own, or the header again."""
        filled = [cell for cell in row if cell]
        if filled[0][0].isdigit():
            return False
        places = self._header.places
        ends = "".join(row[place] for name in ("src", "dst") if (place := places[name]) < len(row))
        # In a column of names, a flow may be called "sum". Where a number belongs, the word can only label a total.
        if (total := _TOTAL.match(filled[0])) and (
            not any(map(str.isdigit, ends)) or (total["alone"] is not None and row.index(filled[0]) in places.values())
        ):
            return True
        return (len(filled) == 1 and " " in filled[0]) or row == self._header.cells

    def _read_row(self, row: list[str]) -> tuple[int, int, int, int]:
        self._check_width(row)
        values = []
        for name, parse in (("src", self._end), ("dst", self._end), ("size", self._size), ("start", self._start)):
            place = self._header.places.get(name, len(row))
            cell = row[place] if place < len(row) else ""
            if not cell and name != "start":
                raise ValueError(f"the row has no {name}; expected one in column {place + 1}")
            self._untimed += not cell and name in self._header.places
            try:
                values.append(parse(name, cell) if cell else 0)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        return values[0], values[1], values[2], values[3]

    def _check_width(self, row: list[str]) -> None:
        """A comma in a number that has no quotes round it splits its cell in two."""
        has_surplus = any(row[self._width :])
        if self._header.delimiter == ",":
            split = (
                _SPLIT_SURELY
                if len(row) <= len(self._header.cells)
                else _SPLIT_ANYHOW
                if has_surplus
                else _SPLIT_LIKELY
            )
            for place in self._quantities:
                if len(row) > place + 1 and split.fullmatch(pair := ",".join(row[place : place + 2])):
                    raise ValueError(
                        f"{quoted(pair)} is ambiguous: its comma may end a cell, or be part of a number; "
                        "write numbers with no commas"
                    )
        if has_surplus:
            raise ValueError(f"the row has {len(row)} cells; expected {self._width}, as in the header")

    def _end(self, name: str, cell: str) -> int:
        if not cell.isdecimal():
            cell, unit = self._columns[name].split(re.sub(r"(?i)^(gpu|rank|host|node)[ _-]?", "", cell), ("",))
            cell += unit
        return whole(cell, "the number of a rank", MOST_RANKS)

    def _size(self, name: str, cell: str) -> int:
        heading = symbol(self._header.units[name])
        if not heading and cell.isdecimal() and len(cell) < 16:  # as nearly every cell is
            return int(cell)
        number, unit = self._columns[name].split(cell, ("b", "bytes", *[""] * (heading.lower() in ("", "b"))))
        return parse_size(number + (symbol(unit) or heading))

    def _start(self, name: str, cell: str) -> int:
        number, unit = self._columns[name].split(cell)
        unit = symbol(unit or self._header.units[name])
        if not unit and float(number):
            raise ValueError(
                f"{quoted(cell)} has no unit, and nor has the header; write {cell}us, or head the column 'start (us)' "
                "(units: ns, us, ms, s)"
            )
        return parse_time(number + unit)
