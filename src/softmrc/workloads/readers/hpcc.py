"""Reads the flow files of HPCC and ConWeave."""

import re
from array import array
from decimal import Decimal
from itertools import islice
from pathlib import Path

from softmrc.files import errors_at, quoted, statements
from softmrc.units import MAX_SIZE, SECOND
from softmrc.workloads.model import MOST_FLOWS, FlowColumns
from softmrc.workloads.readers.numbers import time, whole
from softmrc.workloads.readers.source import FlowSource
from softmrc.workloads.traces.graph import MOST_RANKS

_FIELDS = {6: "src dst priority port size start", 5: "src dst priority size start"}
FORMATS = {6: "HPCC flows", 5: "ConWeave flows"}
_MEANT_AS_ENDLESS = 10**11
_RECORD = re.compile(r"\d+ \d+( [\d.e+-]+){3,4}", re.IGNORECASE)


def read_flows(path: Path, width: int = 0) -> FlowSource:
    """With no `width`, the first flow says how many fields each has."""
    rows = statements(path)
    source = FlowSource(path, "", FlowColumns(own_connections=True))
    ports, priorities = array("H"), set()
    line, header = next(rows, (1, []))
    with errors_at(path, lambda: line):
        count = whole(" ".join(header), "the number of flows", MOST_FLOWS)
        if count == 0:
            raise ValueError("it has no flows; expected their number, above 0")
        for line, words in islice(rows, count):
            width = width or len(words)
            _check_shape(words, width, f"flow {len(source.flows) + 1:,} of {count:,}")
            sender, receiver = whole(words[0], "a host", MOST_RANKS), whole(words[1], "a host", MOST_RANKS)
            priorities.add(whole(words[2], "a priority group", 255))
            if width == 6:
                ports.append(whole(words[3], "a destination port", 2**16 - 1))
            size, start = whole(words[-2], "a size in bytes", MAX_SIZE), time(words[-1], "a start in seconds", SECOND)
            source.add(line, sender, receiver, size, start)
        source.notes += _check_count(count, len(source.flows))
    source.format, source.ports = FORMATS[width], ports
    rest = [bool(_RECORD.fullmatch(" ".join(words))) for _, words in rows]
    if any(rest):
        source.notes.append(f"only the {count:,} flows that its first line counts are read, and not {sum(rest):,} more")
    if not all(rest):
        source.notes.append("the text after its flows is ignored")
    if len(priorities) > 1:
        source.notes.append("its priority groups are ignored: all flows share one class")
    if empty := source.flows.sizes.count(0):
        source.notes.append(f"{empty:,} of its flows have size 0, and are each one empty message")
    if vast := sum(size >= _MEANT_AS_ENDLESS for size in source.flows.sizes):
        source.notes.append(
            f"{vast:,} of its flows have 100 GB or more. ns-3 stops at a set time, but here each is sent whole, "
            "which takes long; if they stand for endless flows, give them smaller sizes"
        )
    source.flows.origin = min(source.flows.starts)
    if source.flows.origin:
        source.notes.append(f"times count from its first start, at {Decimal(source.flows.origin) / SECOND:f} s")
    return source


def _check_shape(words: list[str], width: int, which: str) -> None:
    if len(words) != width or width not in _FIELDS or not words[0][0].isdigit():
        forms = " or ".join(f"'{form}'" for each, form in _FIELDS.items() if each == width or width not in _FIELDS)
        raise ValueError(f"expected {which}, as {forms}, not {quoted(' '.join(words))}")
    if width == 6 and "." in words[4] and words[3].isdecimal() and int(words[3][:30]) >= 2**16:
        raise ValueError(
            f"this is the older form 'src dst priority packets start stop', with no size; expected '{_FIELDS[6]}'"
        )


def _check_count(count: int, found: int) -> list[str]:
    """The generators write the true count over an estimate, so 998 over 1003 reads 9983."""
    if found == count:
        return []
    if found == count // 10 and 2 * found >= 10 ** len(str(found)):
        return [f"its count of {count} is taken as {found}, with the stale digit that HPCC's generator leaves"]
    raise ValueError(
        f"the file ends after {found:,} flows; expected the {count:,} that its first line counts. "
        "If it is not cut short, correct that line"
    )
