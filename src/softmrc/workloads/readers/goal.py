"""Reads GOAL text, the schedules of LogGOPSim and ATLAHS."""

import re
from pathlib import Path

from softmrc.files import error_at, errors_at, lines, quoted
from softmrc.units import MAX_SIZE, MAX_TIME, NANOSECOND
from softmrc.workloads.readers.numbers import whole
from softmrc.workloads.readers.source import GraphSource
from softmrc.workloads.traces.graph import (
    ANY,
    COMPUTE,
    MOST_OPERATIONS,
    MOST_RANKS,
    NO_LANE,
    RECEIVE,
    SEND,
    Graph,
    Operations,
)

_FLAGS = re.IGNORECASE | re.ASCII
# Nearly every line, with no number that could be out of range. `_GoalReader._read_slowly` takes the rest.
_PLAIN = re.compile(
    r"\s*(\w{1,200})(?:\s+(i?)requires\s+(\w+)|:\s*(?:calc (\d{1,13})"
    r"|(?:(send) (\d{1,15})b to|recv (\d{1,15})b from) (\d{1,7})(?: tag (\d{1,18}))?)"
    r"(?: cpu (\d{1,4}))?(?: nic (\d\d?))?)\s*",
    _FLAGS,
)
_COMMENT = re.compile(r"//|#|/\*")
_PIECES = re.compile(r"([{}])")
_DEPENDENCY = re.compile(r"(\w+) (i?)requires (\w+)", _FLAGS)
_OPERATION = re.compile(r"(?:(\w{1,200}) ?: ?)?(calc|send|recv)\b ?(.*)", _FLAGS)
_MESSAGE = re.compile(r"(\S+?) ?b ?(to|from) ?(\S+) ?(.*)", _FLAGS)
_FORMS = {"calc": "calc 5000", "send": "send 4096b to 1", "recv": "recv 4096b from 0"}
_MOST = {"tag": 2**63 - 1, "cpu": NO_LANE - 1, "nic": 255}


def read_goal(path: Path) -> GraphSource:
    return GraphSource(path, "GOAL", Graph(_GoalReader(path).read()), ("gpus_per_rank", "scale_up"))


def without_comments(line: str, in_comment: bool) -> tuple[str, bool]:
    """And whether a /* comment is still open at its end."""
    kept: list[str] = []
    at = 0
    while True:
        if in_comment and (at := line.find("*/", at) + 2) == 1:
            return " ".join(kept), True
        opening = _COMMENT.search(line, at)
        kept.append(line[at : opening.start() if opening else None])
        if opening is None or opening[0] != "/*":
            return " ".join(kept), False
        at, in_comment = opening.end(), True


class _GoalReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._line = 1
        self._count = 0
        self._total = 0
        self._ranks: dict[int, Operations] = {}
        self._rank: int | None = None  # from its heading until its closing brace
        self._block: Operations | None = None  # from its opening brace
        self._labels: dict[str, int] = {}
        self._early: list[tuple[int, str, str, bool]] = []  # dependencies that came before their operations
        self._twins: list[tuple[int, str, int]] = []  # the line that repeats a label, and the earlier operation
        self._comment_line = 0  # on which an open /* began

    def read(self) -> list[Operations]:
        with errors_at(self._path, lambda: self._line):
            for self._line, line in enumerate(lines(self._path), start=1):  # noqa: B020
                match = _PLAIN.fullmatch(line) if self._block is not None and not self._comment_line else None
                if match is None:
                    self._read_slowly(line)
                    continue
                label, on_start, earlier, time, is_send, sent, received, peer, tag, cpu, nic = match.groups()
                if earlier:
                    self._require(label, earlier, bool(on_start))
                elif time:
                    self._add(label, COMPUTE, int(time) * NANOSECOND, 0, 0, int(cpu or 0), 0)
                else:
                    kind, size = SEND if is_send else RECEIVE, int(sent or received)
                    self._add(label, kind, size, int(peer), int(tag or 0), int(cpu or 0), int(nic or 0))
            self._check_end()
        return [self._ranks[rank] for rank in range(self._count)]

    def _read_slowly(self, line: str) -> None:
        line, in_comment = without_comments(line, bool(self._comment_line))
        self._comment_line = (self._comment_line or self._line) if in_comment else 0
        for piece in _PIECES.split(line):
            if not (text := " ".join(piece.split())):
                continue
            if self._block is None:
                self._read_outside(text)
            elif text == "}":
                self._close()
            elif match := _DEPENDENCY.fullmatch(text):
                self._require(match[1], match[3], bool(match[2]))
            elif match := _OPERATION.fullmatch(text):
                self._read_operation(match[1] or f"on line {self._line}", match[2].lower(), match[3])
            else:
                raise ValueError(
                    "expected calc, send or recv (each with an optional 'label:'), 'A requires B', 'A irequires B', "
                    f"or the '}}' that ends rank {self._rank}, not {quoted(text)}"
                )

    def _read_outside(self, text: str) -> None:
        keyword, _, number = text.lower().partition(" ")
        if self._rank is not None:
            if text != "{":
                raise ValueError(f"expected '{{' after 'rank {self._rank}', not {quoted(text)}")
            self._block = self._ranks[self._rank] = Operations()
        elif self._count == 0:
            if keyword != "num_ranks":
                raise ValueError(f"expected 'num_ranks N' first, not {quoted(text)}")
            self._count = whole(number, "the number of ranks", MOST_RANKS)
            if self._count == 0:
                raise ValueError("expected at least one rank")
        elif keyword != "rank":
            raise ValueError(f"expected 'rank R {{', not {quoted(text)}")
        else:
            self._rank = whole(number, f"one of the {self._count:,} ranks", self._count - 1)
            if self._rank in self._ranks:
                raise ValueError(f"rank {self._rank} has a block already; give each rank one")

    def _read_operation(self, label: str, verb: str, text: str) -> None:
        if verb == "calc":
            time, _, rest = text.partition(" ")
            kind, peer = COMPUTE, 0
            amount = whole(time, "a time in nanoseconds", MAX_TIME // NANOSECOND) * NANOSECOND
        else:
            match = _MESSAGE.fullmatch(text)
            if match is None or (match[2].lower() == "to") != (verb == "send"):
                raise ValueError(f"expected a line like '{_FORMS[verb]}', not {quoted(f'{verb} {text}')}")
            kind, amount = SEND if verb == "send" else RECEIVE, whole(match[1], "a size in bytes", MAX_SIZE)
            peer = ANY if (verb, match[3]) == ("recv", "-1") else whole(match[3], "a rank", MOST_RANKS)
            rest = match[4]
        options: dict[str, int] = {}
        words = rest.lower().split()
        for name, value in zip(words[::2], [*words[1::2], ""], strict=False):
            if name not in _MOST or name in options:
                raise ValueError(f"expected tag, cpu or nic, each at most once, not {quoted(name)}")
            is_any = (verb, name, value) == ("recv", "tag", "-1")
            options[name] = ANY if is_any else whole(value, f"a number after {name}", _MOST[name])
        nic = options.get("nic", 0) if kind != COMPUTE else 0
        self._add(label, kind, amount, peer, options.get("tag", 0), options.get("cpu", 0), nic)

    def _add(self, label: str, kind: int, amount: int, peer: int, tag: int, cpu: int, nic: int) -> None:
        assert self._block is not None
        if peer >= self._count:
            raise ValueError(f"there is no rank {peer}; they are numbered from 0 to {self._count - 1}")
        if label in self._labels:
            self._twins.append((self._line, label, self._labels[label]))
        self._total += 1
        if self._total > MOST_OPERATIONS or amount > MAX_TIME:
            raise ValueError(f"a trace has at most {MOST_OPERATIONS:,} operations, each of at most a day")
        self._labels[label] = self._block.add(label, kind, amount, peer, tag, cpu, nic)

    def _require(self, later: str, earlier: str, only_started: bool) -> None:
        assert self._block is not None
        try:
            self._block.require(self._labels[later], self._labels[earlier], only_started)
        except KeyError:
            self._early.append((self._line, later, earlier, only_started))

    def _close(self) -> None:
        for line, later, earlier, only_started in self._early:
            for label in (later, earlier):
                if label not in self._labels:
                    raise error_at(self._path, line, f"rank {self._rank} has no operation labelled {quoted(label)}")
            self._require(later, earlier, only_started)
        assert self._block is not None
        for line, label, earlier_one in self._twins:  # harmless, unless a dependency names the label
            if any(
                self._block.waits[each] or any(True for _ in self._block.dependents(each))
                for each in (earlier_one, self._labels[label])
            ):
                raise error_at(self._path, line, f"rank {self._rank} has the label {label} twice; give each its own")
        self._rank = self._block = None
        self._labels, self._early, self._twins = {}, [], []

    def _check_end(self) -> None:
        missing = next((rank for rank in range(self._count) if rank not in self._ranks), None)
        if self._comment_line:
            raise ValueError(
                f"the file is cut short; expected the '*/' that ends the comment of line {self._comment_line}"
            )
        if self._rank is not None:
            raise ValueError(f"the file is cut short; expected the '}}' that ends rank {self._rank}")
        if not self._count:
            raise ValueError("the file is empty; expected 'num_ranks N'")
        if missing is not None:
            raise ValueError(
                f"the file ends with no block for rank {missing}; expected one for each of its {self._count:,} ranks. "
                f"If it is not cut short, add 'rank {missing} {{ }}'"
            )
