"""Reads Chakra execution traces."""

from array import array
from collections import Counter
from pathlib import Path
from typing import Any

from softmrc.errors import InputError
from softmrc.units import MAX_SIZE, MAX_TIME, MICROSECOND
from softmrc.workloads.readers.chakra_files import RankFiles, rank_files
from softmrc.workloads.readers.chakra_groups import WORLD, CollectiveMatcher, CollectiveNode, Groups, groups_in_metadata
from softmrc.workloads.readers.chakra_streams import chain_streams
from softmrc.workloads.readers.chakra_wire import nodes, value_of
from softmrc.workloads.readers.source import GraphSource
from softmrc.workloads.traces import graph
from softmrc.workloads.traces.graph import MOST_OPERATIONS, MOST_RANKS, NO_LANE, Graph, Operations

_INVALID, _METADATA, _LOAD, _STORE, _COMPUTE, _SEND, _RECEIVE, _COLLECTIVE = range(8)
_COLLECTIVES = (
    *("all-reduce", "reduce", "all-gather", "gather", "scatter"),
    *("broadcast", "all-to-all", "reduce-scatter", "reduce-scatter", "barrier"),
)
_CPU_LANE, _GPU_LANE = range(2)
_LONGEST_NAME = 48
_NOTES = {
    "invalid": "{:,} nodes have no type, and are taken to do nothing",
    "memory": "{:,} memory loads and stores take only their recorded time",
    "launch": "{:,} communication nodes are the CPU's calls, and take only their recorded time",
    "unmeasured": "{:,} compute nodes have num_ops but no duration, and take no time; set the job's tflops",
    "dimensions": "involved_dim is ignored in {:,} collectives, which span their whole groups",
    "priority": "comm_priority is ignored in {:,} nodes",
    "callers": "the ctrl_deps of {:,} nodes from PyTorch are ignored: they name callers, and data_deps has the order",
    "lonely": "{:,} collectives send nothing, as their group is one rank; are other ranks' files missing?",
    "dangling": "{:,} ctrl_deps name no node, and are ignored",
}


def read_chakra(path: Path, group_file: Path | None, tflops: float | None) -> GraphSource:
    files = rank_files(path)
    matcher, ignored = CollectiveMatcher(files, group_file), Counter[str]()
    ranks: list[Operations] = []
    room = MOST_OPERATIONS
    for rank in range(len(files.paths)):
        reader = _RankReader(files, rank, tflops, ignored)
        ranks.append(reader.read(room))
        matcher.enter(rank, reader.calls, reader.groups, ranks[-1])
        room -= len(ranks[-1])
    collectives = matcher.collectives(ranks)
    ignored["lonely"] = sum(len(each.group) == 1 for each in collectives)
    notes = [note.format(ignored[name]) for name, note in _NOTES.items() if ignored[name]]
    if tflops is not None and not ignored["timed"]:
        notes.append("tflops is ignored, as it is only for compute nodes that have num_ops and no duration")
    return GraphSource(path, "Chakra", Graph(ranks, collectives, notes), ("groups", "scale_up", "tflops"))


class _RankReader:
    def __init__(self, files: RankFiles, rank: int, tflops: float | None, ignored: Counter[str]) -> None:
        self.calls: list[CollectiveNode] = []
        self.groups: Groups = {}
        self._files = files
        self._path = files.paths[rank]
        self._rank = rank
        self._tflops = tflops
        self._ignored = ignored
        self._operations = Operations()
        self._numbers: dict[int, int] = {}  # by node id
        self._streams: dict[int, str] = {}  # by operation
        # For each dependency on a later node: the operation, that id, and whether it must exist
        self._early = array("Q")

    def read(self, room: int) -> Operations:
        for offset, node in nodes(self._path):
            try:
                if len(self._numbers) == room:
                    raise ValueError(f"is one too many: a trace has at most {MOST_OPERATIONS:,}")
                self._read_node(node)
            except ValueError as error:
                raise InputError(
                    f"{self._path}, offset {offset}: rank {self._rank}: node {_label(node)} {error}"
                ) from None
        early = iter(self._early)
        for operation, node_id, must_exist in zip(early, early, early, strict=True):
            if node_id in self._numbers:
                self._operations.require(operation, self._numbers[node_id])
            elif must_exist:
                raise InputError(
                    f"{self._path}: rank {self._rank}: node {self._operations.label(operation)} depends on node "
                    f"{node_id}, but the file ends without it. Is it cut short?"
                )
            else:
                self._ignored["dangling"] += 1
        if self._streams:
            chain_streams(self._operations, self._streams, self._numbers, _CPU_LANE)
        return self._operations

    def _read_node(self, node: Any) -> None:
        if node.id in self._numbers:
            raise ValueError("has the id of an earlier one; expected each to have its own")
        if not _INVALID <= node.type <= _COLLECTIVE:
            raise ValueError(f"has the type {node.type}; expected one from {_INVALID} to {_COLLECTIVE}")
        attributes = {each.name: each for each in node.attr}
        on_cpu = b"is_cpu_op" in attributes and bool(value_of(attributes[b"is_cpu_op"]))
        # A CPU node that gives a size, as in a Gloo trace, is the communication itself.
        if node.type >= _SEND and (not on_cpu or b"comm_size" in attributes):
            number = self._add_communication(node, attributes)
        else:
            number = self._add_local(node, attributes, on_cpu)
        self._numbers[node.id] = number
        # The converter gives the CPU's nodes a stream too.
        if b"stream" in attributes and not on_cpu and node.type > _METADATA:
            stream = value_of(attributes[b"stream"])
            self._streams[number] = stream.decode(errors="replace") if isinstance(stream, bytes) else str(stream)
            self._operations.lanes[number] = NO_LANE
        self._require(number, node.data_deps, must_exist=True)
        if b"rf_id" not in attributes:
            self._require(number, node.ctrl_deps, must_exist=False)
        elif node.ctrl_deps:
            self._ignored["callers"] += 1

    def _require(self, number: int, node_ids: Any, must_exist: bool) -> None:
        for node_id in node_ids:
            if node_id in self._numbers:
                self._operations.require(number, self._numbers[node_id])
            else:
                self._early.extend((number, node_id, must_exist))

    def _add_local(self, node: Any, attributes: dict[bytes, Any], on_cpu: bool) -> int:
        time, lane = node.duration_micros * MICROSECOND, _CPU_LANE if on_cpu else _GPU_LANE
        if node.type == _COMPUTE:
            if time == 0 and b"num_ops" in attributes:
                self._ignored["unmeasured" if self._tflops is None else "timed"] += 1
                if self._tflops is not None:  # a TFLOP/s is one operation in a picosecond
                    time = round(_number(attributes, "num_ops", 2**64) / self._tflops)
                    if time > MAX_TIME:
                        raise ValueError("takes more than a day at this rate; raise tflops")
        elif node.type == _METADATA:
            self.groups |= groups_in_metadata(node.inputs.values)
            time, lane = 0, NO_LANE
        elif node.type == _INVALID:
            self._ignored["invalid"] += 1
            time, lane = 0, NO_LANE
        else:
            self._ignored["launch" if node.type >= _SEND else "memory"] += 1
            lane = lane if on_cpu else NO_LANE
        if time > MAX_TIME:
            raise ValueError("takes more than a day; expected its duration in microseconds")
        return self._operations.add(_label(node), graph.COMPUTE, time, 0, 0, lane, 0)

    def _add_communication(self, node: Any, attributes: dict[bytes, Any]) -> int:
        if b"comm_priority" in attributes and value_of(attributes[b"comm_priority"]):
            self._ignored["priority"] += 1
        if node.type == _COLLECTIVE:
            return self._add_collective(node, attributes)
        far, near = ("comm_dst", "comm_src") if node.type == _SEND else ("comm_src", "comm_dst")
        if far.encode() not in attributes:
            raise ValueError(f"names no peer; expected {far}, which Chakra's PyTorch converter does not write")
        peer = _number(attributes, far, MOST_RANKS)
        if peer >= len(self._files.paths):
            raise ValueError(f"has {far} {peer}, but {self._files.missing(peer)}")
        if (own := _number(attributes, near, MOST_RANKS, self._rank)) != self._rank:
            raise ValueError(f"has {near} {own}; expected the rank whose file it is in")
        kind = graph.SEND if node.type == _SEND else graph.RECEIVE
        size = _number(attributes, "comm_size", MAX_SIZE, None if node.type == _SEND else 0)
        return self._operations.add(
            _label(node), kind, size, peer, _number(attributes, "comm_tag", 2**63 - 1, 0), NO_LANE, 0
        )

    def _add_collective(self, node: Any, attributes: dict[bytes, Any]) -> int:
        name = _COLLECTIVES[_number(attributes, "comm_type", len(_COLLECTIVES) - 1)]
        size = _number(attributes, "comm_size", MAX_SIZE, 0 if name == "barrier" else None)
        group = value_of(attributes[b"pg_name"]) if b"pg_name" in attributes else None
        group = group.decode(errors="replace").strip() if isinstance(group, bytes) else str(group or "")
        if b"involved_dim" in attributes and not all(attributes[b"involved_dim"].value_flags.values):
            self._ignored["dimensions"] += 1
        number = self._operations.add(_label(node), graph.COLLECTIVE, size, 0, 0, NO_LANE, 0)
        self.calls.append(CollectiveNode(node.id, number, group or WORLD, name))
        return number


def _number(attributes: dict[bytes, Any], name: str, most: int, default: int | None = None) -> int:
    """Of any width."""
    value = value_of(attributes[name.encode()]) if name.encode() in attributes else default
    if value is None:
        raise ValueError(f"has no {name}; expected that attribute, with a number")
    if isinstance(value, bytes) and value.isdigit() and len(value) < 20:
        value = int(value)
    if not isinstance(value, int | float) or not 0 <= value <= most or value != int(value):
        raise ValueError(f"has a {name} of {str(value)[:30]}; expected a whole number from 0 to {most:,}")
    return int(value)


def _label(node: Any) -> str:
    name = node.name[:_LONGEST_NAME].decode(errors="replace").replace("\n", " ")
    return f"'{name}' (id {node.id})" if name else f"{node.id}"
