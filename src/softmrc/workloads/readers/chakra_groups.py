"""A Chakra trace's process groups, and which of its ranks' nodes are one collective."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from softmrc.documents import load_json
from softmrc.errors import InputError
from softmrc.files import quoted
from softmrc.units import MAX_SIZE
from softmrc.workloads.collectives import ALGORITHMS, Collective
from softmrc.workloads.readers.chakra_files import RankFiles
from softmrc.workloads.traces.graph import Operations

WORLD = "0"
_FORM = 'an object like {"1": [0, 1], "2": [2, 3]}'
_RANK = re.compile(r"(\d{1,18})(\.0)?", re.ASCII)
_PER_RANK = ("all-gather", "gather")  # Chakra gives one rank's input, and we want the whole

Groups = dict[str, Sequence[int]]


class CollectiveNode(NamedTuple):
    """One rank's node for a collective."""

    id: int
    operation: int
    group: str
    name: str


def read_group_file(path: Path) -> Groups:
    table = load_json(path, f"expected {_FORM}")
    if not isinstance(table, dict):
        raise InputError(f"{path}: expected {_FORM}")
    groups: Groups = {}
    for name, listed in table.items():
        try:
            groups[name.strip()] = _ranks(listed)
        except ValueError as error:
            raise InputError(f"{path}: group {quoted(name)}: {error}; expected {_FORM}") from None
    return groups


def _ranks(listed: object) -> list[int]:
    if not isinstance(listed, list):
        raise ValueError("this is no list of ranks")
    ranks: dict[int, None] = {}
    for each in listed:
        text = each.strip() if isinstance(each, str) else json.dumps(each)
        if not (match := _RANK.fullmatch(text)):
            raise ValueError(f"{quoted(text)} is no rank")
        if (rank := int(match[1])) in ranks:
            raise ValueError(f"it has rank {rank} twice")
        ranks[rank] = None
    return list(ranks)


def groups_in_metadata(text: bytes) -> Groups:
    """PyTorch writes a JSON list, inside the repr of a list of one string. Other metadata gives none."""
    try:
        listed = next(json.loads(each) for each in (text[2:-2], text) if each.lstrip()[:2].rstrip() in (b"[{", b"["))
        groups = {str(item["pg_name"]): item["ranks"] or range(item.get("group_size", 0)) for item in listed}
    except (StopIteration, ValueError, RecursionError, KeyError, TypeError):
        return {}
    return {name: ranks for name, ranks in groups.items() if isinstance(ranks, range) or _is_group(ranks)}


def _is_group(ranks: object) -> bool:
    return (
        isinstance(ranks, list)
        and all(type(rank) is int and rank >= 0 for rank in ranks)
        and len(set(ranks)) == len(ranks)
    )


class CollectiveMatcher:
    """A group's k-th collective of a kind, in the order of the nodes' ids, is the same one on every member."""

    def __init__(self, files: RankFiles, group_file: Path | None) -> None:
        self._files = files
        self._given = None if group_file is None else read_group_file(group_file)
        self._world = range(len(files.paths))
        self._shared: dict[tuple[int, ...], Sequence[int]] = {}
        # By group, first member and kind: the members, and each one's operations
        self._calls: dict[tuple[str, int, str], tuple[Sequence[int], dict[int, list[int]]]] = {}

    def enter(self, rank: int, nodes: list[CollectiveNode], own_groups: Groups, operations: Operations) -> None:
        by_kind: dict[tuple[str, str], list[int]] = defaultdict(list)
        for node in sorted(nodes):
            by_kind[node.group, node.name].append(node.operation)
        for (group, name), calls in by_kind.items():
            try:
                members = self._members(group, rank, own_groups)
                known, by_rank = self._calls.setdefault((group, members[0], name), (members, {}))
                if known is not members:
                    raise ValueError(f"rank {next(iter(by_rank))} has other members in it")
            except InputError:
                raise
            except ValueError as error:
                where = f"the {name} {operations.label(calls[0])} is in group {quoted(group)}"
                raise InputError(f"{self._files.paths[rank]}: rank {rank}: {where}, but {error}") from None
            by_rank[rank] = calls

    def collectives(self, ranks: Sequence[Operations]) -> list[Collective]:
        """Also sets each operation's peer to its number among them."""
        found: list[Collective] = []
        for (group, _, name), (members, by_rank) in self._calls.items():
            most, fewest = (pick(members, key=lambda rank: len(by_rank.get(rank, ()))) for pick in (max, min))
            if (count := len(by_rank.get(fewest, ()))) < len(by_rank[most]):
                raise InputError(
                    f"{self._files.paths[fewest]}: rank {fewest} never joins the {name} "
                    f"{ranks[most].label(by_rank[most][count])} of rank {most}: in group {quoted(group)} it has "
                    f"{count:,} of these, and {len(by_rank[most]):,} were expected. Is its file cut short?"
                )
            for calls in zip(*(by_rank[rank] for rank in members), strict=True):
                for rank, operation in zip(members, calls, strict=True):
                    ranks[rank].peers[operation] = len(found)
                found.append(self._collective(name, members, calls, ranks, len(found)))
        return found

    def _collective(
        self, name: str, members: Sequence[int], calls: Sequence[int], ranks: Sequence[Operations], flow: int
    ) -> Collective:
        sizes = [ranks[rank].amounts[operation] for rank, operation in zip(members, calls, strict=True)]
        size = max(sizes) * (len(members) if name in _PER_RANK else 1)
        is_even = min(sizes) == max(sizes) or name in ("barrier", "scatter")
        if size <= MAX_SIZE and (is_even or name == "all-to-all"):
            algorithm = ALGORITHMS[name][0] if is_even else "direct"
            return Collective(name, algorithm, members, size, flow, name, () if is_even else sizes)
        one, other = (
            f"{ranks[members[place]].label(calls[place])} of rank {members[place]} has {sizes[place]:,} bytes"
            for place in (sizes.index(min(sizes)), sizes.index(max(sizes)))
        )
        problem = f"and the most in all is {MAX_SIZE:,}" if is_even else f"but {other}; expected the same"
        raise InputError(f"{self._files.paths[0]}: the {name} {one}, {problem}")

    def _members(self, group: str, rank: int, own_groups: Groups) -> Sequence[int]:
        listed = (self._given or {}).get(group, own_groups.get(group))
        if listed is None and group != WORLD and self._given is None and (beside := self._files.group_file()):
            self._given = read_group_file(beside)
            listed = self._given.get(group)
        if listed is None and group != WORLD:
            raise ValueError(f"no such group is defined; set the job's groups to a JSON file that holds {_FORM}")
        if not listed:
            return self._world
        if (absent := next((each for each in listed if each >= len(self._world)), None)) is not None:
            raise ValueError(self._files.missing(absent))
        if rank not in listed:
            raise ValueError("this rank is not a member of it")
        members = tuple(listed)
        return self._shared.setdefault(members, members)
