"""Tells a workload file's format from its content, unless the job gives it, and reads the file."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from softmrc.errors import InputError
from softmrc.files import as_text, error_at, first_chunk, quoted
from softmrc.workloads.readers import chakra_files, flow_csv, goal, hpcc, simai
from softmrc.workloads.readers.cache import cached
from softmrc.workloads.readers.csv_header import find_header
from softmrc.workloads.readers.htsim import read_matrix
from softmrc.workloads.readers.simai_policies import POLICIES
from softmrc.workloads.readers.source import Source

_EXPECTED = (
    "expected GOAL ('num_ranks N'), a Chakra trace, a SimAI workload ('HYBRID_TRANSFORMER...'), HPCC or ConWeave flows "
    "(their number), an htsim matrix ('Nodes N'), or a CSV with the columns src, dst and size. "
    "If it is one of these, name it with the job's format key, like --set jobs.0.format=GOAL"
)
# What else people may have to hand, by how it opens
_MISTAKEN_TEXT = (
    (r"\d+ \d+ \d+( \S+){0,3}\n(\d+( \d+)*\n)*\d+ \d+ (\S+ps|[\d.e+]+ \S+s) ", "a topology, which goes after --topo"),
    (r"(?s)nodes \d+\n.*^tier 0$", "a topology, which goes after --topo"),
    (r"([\d.e+]+ [\d.e+]+\n){2}", 'a distribution of sizes, which is for pattern = "poisson"'),
    (r"(.*\n)?comm_type,comm_group", "AICB's workload for real GPUs, which names no peers; use its workload for SimAI"),
    (r"[\[{]\s*[\"{]", "JSON; Chakra's converter turns a PyTorch trace into .et files"),
    (r"(?s).*^\[(fabric|\[jobs)", "a scenario"),
    (r"\d+[,;\t ]+\d+[,;]", "a table with no header"),
)
_MISTAKEN_BYTES = (
    (b"PK\x03\x04", "a workbook or a zip archive; save the sheet as CSV, or unpack it"),
    (b"\xd0\xcf\x11\xe0", "a workbook; save the sheet as CSV"),
    (b"\x1f\x8b", "gzipped twice; gunzip it once"),
)
_MATRIX_LINE = re.compile(r"(nodes|connections)( \S+)?$|\d+ ?-> ?\d")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_OPENING_LINES = 2000

_Reader = Callable[[Path], Source]
# By the values of a job's `format`. Chakra has none, as it is not one file of text.
_READERS: dict[str, _Reader | None] = {
    "GOAL": goal.read_goal,
    "Chakra": None,
    "SimAI": simai.read_simai,
    "CSV of flows": flow_csv.read_table,
    "htsim matrix": read_matrix,
} | {name: partial(hpcc.read_flows, width=width) for width, name in hpcc.FORMATS.items()}


def read_workload(
    path: Path, groups: Path | None = None, tflops: float | None = None, format: str | None = None
) -> Source:
    def read() -> Source:
        if (reader := _reader(path, format)) is not None:
            return reader(path)
        from softmrc.workloads.readers.chakra import read_chakra

        return read_chakra(path, groups, tflops)

    return cached((path, groups, tflops, format), read)


def trace_files(path: Path, format: str | None) -> chakra_files.RankFiles | None:
    """None for a workload that is just this one file."""
    return chakra_files.rank_files(path) if _reader(path, format) is None else None


def _reader(path: Path, format: str | None) -> _Reader | None:
    """None for Chakra."""
    if format is not None:
        return _READERS[format]
    is_named_as_chakra = chakra_files.names_a_trace(path)
    if is_named_as_chakra and not path.is_file():
        return None
    if path.is_dir():
        raise InputError(f"{path} is a directory with no Chakra trace in it; expected files like trace.0.et")
    start = first_chunk(path)
    text = as_text(path, start)
    # Binary data may decode as UTF-16, but hardly to ASCII. A trace that is cut to next to nothing is no text either.
    if (
        text is None
        or _CONTROL.search(text, 0, 4096)
        or (start[:1] == b"\0" and not text[:9].isascii())
        or (is_named_as_chakra and len(start) < 2)
    ):
        from softmrc.workloads.readers.chakra_wire import looks_like_chakra

        if is_named_as_chakra or looks_like_chakra(start):
            return None
        if text is None or (reader := _text_reader(text)) is None:
            raise _binary_refusal(path, start)
    elif (reader := _text_reader(text)) is None:
        raise _refusal(path, text)
    return reader


def _binary_refusal(path: Path, start: bytes) -> InputError:
    known = next((what for magic, what in _MISTAKEN_BYTES if start.startswith(magic)), None)
    known = "a tar archive; unpack it" if start[257:262] == b"ustar" else known
    if known is None and 0 in start and re.fullmatch(rb"[\t\r\n -~]{8}", start[:8]):
        line = start.count(b"\n", 0, start.find(0)) + 1
        return error_at(path, line, "expected text, not a zero byte; is the file damaged?")
    other = f"binary data that is no Chakra trace (GOAL is read only as text); {_EXPECTED}"
    return InputError(f"{path}, offset 0: this is {known or other}")


def _statements(text: str) -> list[tuple[int, str]]:
    """The opening lines that hold more than a comment, in lower case and with single spaces."""
    found, in_comment = [], False
    for number, line in enumerate(text.split("\n"), start=1):
        line, in_comment = goal.without_comments(line, in_comment)
        if words := line.lower().split():
            found.append((number, " ".join(words)))
        if len(found) == _OPENING_LINES:
            break
    return found


def _text_reader(text: str) -> _Reader | None:
    statements = [statement for _, statement in _statements(text)]
    first, second = [*statements, "", ""][:2]
    policy = first.partition(" ")[0].upper()
    if re.match(r"num_ranks\b|rank \d+ ?\{", first):
        return goal.read_goal
    if first.isdecimal() and re.match(r"\d+ \d+ \d+ \d", second):
        return hpcc.read_flows
    if "model_parallel_npu_group" in first or policy.startswith("HYBRID_"):
        return simai.read_simai
    is_matrix = "tier 0" not in statements and any(map(_MATRIX_LINE.match, statements))
    if is_matrix and any(re.fullmatch(r"connections \d+", each) for each in statements):
        return read_matrix
    if (header := find_header(text.split("\n"))) and not (header.missing and "comm_type" in header.cells):
        return flow_csv.read_table
    if (policy in POLICIES and second.isdecimal()) or (
        second.isdecimal() and re.search(r"\b(none|allreduce)\b", "".join(statements[2:3]))
    ):
        return simai.read_simai
    if first.isdecimal():
        return hpcc.read_flows
    return read_matrix if is_matrix else None


def _refusal(path: Path, text: str) -> InputError:
    statements = _statements(text)
    if not statements:
        return error_at(path, 1, f"the file is empty; {_EXPECTED}")
    line, opening = statements[0][0], "".join(f"{statement}\n" for _, statement in statements)
    for pattern, what in _MISTAKEN_TEXT:
        if re.match(pattern, opening, re.MULTILINE):
            return error_at(path, line, f"this looks like {what}. For a workload, {_EXPECTED}")
    return error_at(path, line, f"{quoted(text.split(chr(10))[line - 1])} opens no format that is known; {_EXPECTED}")
