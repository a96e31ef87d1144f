"""Reads the topology files of HPCC, ConWeave, PowerTCP and SimAI: a list of switches, and then of links."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import islice
from pathlib import Path

from softmrc.files import error_at, errors_at, quoted, statements
from softmrc.units import MAX_RATE, NANOSECOND, SECOND, format_rate, format_time, parse_rate, parse_time

_MOST_NODES = 4_000_000
_MOST_LINKS = 20_000_000
_HEADER = (
    "'nodes switches links', PowerTCP's 'nodes switches tors links', "
    "SimAI's 'nodes gpus_per_server nvswitches switches links gpu_type'"
)
_LINK = re.compile(r"(\d{1,9}) (\d{1,9}) ([\d.e+]+)(?: ?([a-z/]+))? ([\d.e+-]+ ?[a-zµμ]*) (\S+)", re.IGNORECASE)
_NUMBER = re.compile(r"(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,2})?", re.ASCII)
_LEAST_RATE = 10**6


@dataclass(frozen=True, slots=True)
class ListedLink:
    line: int
    ends: tuple[int, int]
    rate: int
    delay: int
    loss: float


@dataclass
class LinkList:
    """A node that is no switch is a host. `server` is SimAI's GPUs per server."""

    nodes: int
    server: int | None
    nvswitches: set[int] = field(default_factory=set)
    switches: set[int] = field(default_factory=set)
    links: list[ListedLink] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_link_list(path: Path) -> LinkList:
    rows = statements(path)
    line, header = next(rows)
    with errors_at(path, lambda: line):
        nodes, server, nvswitches, switches, links = _read_header(header)
        listed = LinkList(nodes, server)
        ids: list[int] = []
        while len(ids) < nvswitches + switches:
            line, words = next(rows, (line, []))
            ids += _read_switches(words, nodes, nvswitches + switches, len(ids))
        if len(set(ids)) < len(ids):
            raise ValueError("a switch is listed twice; expected each once")
        listed.nvswitches, listed.switches = set(ids[:nvswitches]), set(ids[nvswitches:])
        for line, words in islice(rows, links):
            listed.links.append(
                _read_link(line, " ".join(words), nodes, f"link {len(listed.links) + 1:,} of {links:,}")
            )
        if len(listed.links) < links:
            raise ValueError(f"the file ends after {len(listed.links):,} links; expected the {links:,} that it counts")
    listed.notes += _surplus(rows, links)
    _join_directions(path, listed)
    return listed


def _read_header(words: list[str]) -> tuple[int, int | None, int, int, int]:
    # Reverie's ends with two rates, which its links repeat. SimAI's has as many words, and a GPU may be a "4090".
    if len(words) == 6 and _NUMBER.fullmatch(words[5]) and Decimal(words[5]) >= _LEAST_RATE:
        words = words[:4]
    if len(words) == 4 and words[2].isdecimal():  # which switches are ToRs follows from the links
        words = [*words[:2], words[3]]
    if not re.fullmatch(r"\d{1,9}( \d{1,9}){2}(( \d{1,9}){2}( \S+)?)?", " ".join(words)):
        raise ValueError(f"expected {_HEADER}, or htsim's 'Nodes N', not {quoted(' '.join(words))}")
    nodes, *rest, switches, links = map(int, words[:5])
    if nodes > _MOST_NODES or links > _MOST_LINKS:
        raise ValueError(f"a topology has at most {_MOST_NODES:,} nodes and {_MOST_LINKS:,} links")
    server, nvswitches = rest or (None, 0)
    if server == 0 or switches == 0 or links == 0 or nvswitches + switches >= nodes:
        raise ValueError("expected at least one host, one switch and one link")
    return nodes, server, nvswitches, switches, links


def _read_switches(words: list[str], nodes: int, count: int, so_far: int) -> list[int]:
    if not words or so_far + len(words) > count or not all(re.fullmatch(r"\d{1,9}", word) for word in words):
        found = quoted(" ".join(words)) if words else "the end of the file"
        raise ValueError(f"expected the ids of {count - so_far:,} {'more ' * bool(so_far)}switches, not {found}")
    return [_node(word, nodes) for word in words]


def _node(text: str, nodes: int) -> int:
    if int(text) >= nodes:
        raise ValueError(f"there is no node {text}; they are numbered from 0 to {nodes - 1}")
    return int(text)


def _read_link(line: int, text: str, nodes: int, which: str) -> ListedLink:
    match = _LINK.fullmatch(text)
    if match is None or not re.fullmatch(r"[\d.]+([eE]-?\d+)?", match[6]) or match[6].count(".") > 1:
        raise ValueError(f"expected {which}, like '0 3 100Gbps 0.001ms 0', not {quoted(text)}")
    # In ns-3, a time with no unit is seconds. A whole number of them is more likely a slip.
    in_seconds = _NUMBER.fullmatch(match[5]) and Decimal(match[5]) < 1
    rate, delay = _rate(match[3], match[4] or "", which), parse_time(match[5] + ("s" if in_seconds else ""))
    if not NANOSECOND <= delay <= SECOND:
        raise ValueError(f"a delay of {match[5]} is not supported; expected one from 1ns to 1s")
    if float(match[6]) > 1:
        raise ValueError(f"expected an error rate from 0 to 1, not {match[6]}")
    return ListedLink(line, (_node(match[1], nodes), _node(match[2], nodes)), rate, delay, float(match[6]))


def _rate(number: str, unit: str, which: str) -> int:
    """As ns-3 reads it: a capital B is a byte, and with no unit it is bits per second."""
    bits = 8 if re.fullmatch("([kKMG]i?)?B(ps|/s)", unit) else 1
    binary = re.fullmatch("(?:([kmg])i)?b(?:ps|/s)|", unit.lower())
    if binary is None or not _NUMBER.fullmatch(number):
        return parse_rate(number + unit.lower()) * bits
    rate: int = round(Decimal(number) * bits * 1024 ** " kmg".index(binary[1] or " "))
    if not _LEAST_RATE <= rate <= MAX_RATE:
        raise ValueError(
            f"expected {which} to have a rate from 1M to {format_rate(MAX_RATE)}, like 100Gbps, "
            f"not {rate:,} bits per second"
        )
    return rate


def _join_directions(path: Path, listed: LinkList) -> None:
    """Where every link of a kind is listed both ways, each pair is one link. A stray pair may be two, side by side."""
    kinds: dict[tuple[int, int], dict[tuple[int, int], list[ListedLink]]] = defaultdict(lambda: defaultdict(list))
    for link in listed.links:
        kind = (len(listed.switches.intersection(link.ends)), len(listed.nvswitches.intersection(link.ends)))
        kinds[kind][link.ends].append(link)
    links: list[ListedLink] = []
    unequal = 0
    for by_ends in kinds.values():
        if any(len(by_ends.get((b, a), ())) != len(alike) or a == b for (a, b), alike in by_ends.items()):
            links += (link for alike in by_ends.values() for link in alike)
            continue
        for a, b in (ends for ends in by_ends if ends[0] < ends[1]):
            for pair in zip(by_ends[a, b], by_ends[b, a], strict=True):
                one, other = sorted(pair, key=lambda link: link.line)
                if (one.rate, one.delay) != (other.rate, other.delay):
                    raise error_at(
                        path,
                        other.line,
                        f"this is the other direction of the link on line {one.line}; "
                        f"expected the same {format_rate(one.rate)} and {format_time(one.delay)}",
                    )
                unequal += one.loss != other.loss
                links.append(replace(one, loss=max(one.loss, other.loss)))
    listed.links = sorted(links, key=lambda link: link.line)
    if unequal:
        listed.notes.append(f"{unequal:,} of its links have two error rates, and get the higher in both directions")


def _surplus(rows: Iterator[tuple[int, list[str]]], links: int) -> list[str]:
    more = sum(bool(_LINK.fullmatch(" ".join(words))) for _, words in rows)
    return [f"only the {links:,} links that its first line counts are read, and not {more:,} more"] * bool(more)
