"""A file that has been read, and has yet to be put on a job's GPUs."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Protocol

from softmrc.errors import InputError
from softmrc.files import ends_its_last_line
from softmrc.workloads.file_summary import POINT_TO_POINT, FileSummary, HostNumbering
from softmrc.workloads.model import FlowColumns, FlowList, Workload
from softmrc.workloads.traces.dry_run import dry_run
from softmrc.workloads.traces.graph import Graph
from softmrc.workloads.traces.graph_program import GraphProgram
from softmrc.workloads.traces.placed import Placement


class Source(Protocol):
    """`keys` are the job's optional keys that mean something for its format."""

    format: str
    keys: tuple[str, ...]

    def gpus_needed(self, gpus_per_rank: int | None) -> int | None:
        """None if it takes as many as it is given."""

    def place(self, placement: Placement) -> Workload: ...


def require_gpus(path: Path, needed: int, placement: Placement, why: str, advice: str = "") -> None:
    if needed > len(placement.gpus):
        raise InputError(
            f"{path}: {why}, but the job has only {len(placement.gpus):,} GPUs; "
            f"raise fabric.gpus or the job's gpus{advice}"
        )


def doubts_of_last_size(path: Path, sizes: Sequence[int]) -> list[str]:
    """For a file that ends with a size. One that is cut there is still well formed, and lacks only some digits."""
    others = islice(sizes, len(sizes) - 1)
    if len(str(sizes[-1])) >= len(str(min(others, default=0))) or ends_its_last_line(path):
        return []
    return [f"it has no final newline, and its last size, {sizes[-1]}, is its shortest; is it cut short?"]


@dataclass
class FlowSource:
    """`first_lines` has the line on which each host is first named."""

    path: Path
    format: str
    flows: FlowColumns
    first_lines: dict[int, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    ports: Sequence[int] = ()
    keys: tuple[str, ...] = ("hosts",)

    def add(self, line: int, source: int, destination: int, size: int, start: int) -> None:
        self.first_lines.setdefault(source, line)
        self.first_lines.setdefault(destination, line)
        self.flows.add(source, destination, size, start)

    def gpus_needed(self, gpus_per_rank: int | None) -> int:
        return max(self.first_lines) + 1

    def place(self, placement: Placement) -> FlowList:
        hosts = range(len(placement.gpus)) if placement.hosts is None else placement.hosts
        gpus = dict(zip(hosts, placement.gpus, strict=False))
        for host, line in self.first_lines.items():
            if host not in gpus:
                known = f"the job's {len(gpus):,} GPUs are hosts 0 to {len(gpus) - 1}; raise fabric.gpus or its gpus"
                known = known if placement.hosts is None else "it is a switch, or not among the job's hosts"
                raise InputError(f"{self.path}, line {line}: there is no host {host}: {known}")
        flows = copy(self.flows)
        flows.gpus = gpus
        numbering = HostNumbering({gpus[host]: host for host in self.first_lines}, self.ports, flows.origin)
        traffic = {POINT_TO_POINT: sum(flows.sizes)}
        return FlowList(
            flows, FileSummary(self.format, len(self.first_lines), len(flows), traffic, self.notes, numbering)
        )


class GraphSource:
    """One that has passed a dry run, so it can end."""

    def __init__(self, path: Path, format: str, graph: Graph, keys: tuple[str, ...]) -> None:
        self.format = format
        self.keys = keys
        self._path = path
        self._graph = graph
        self._nics = 1 + max(max(rank.nics, default=0) for rank in graph.ranks)
        self._traffic: Counter[str] = graph.traffic()
        try:
            self._notes = graph.notes + dry_run(graph)
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None

    def gpus_needed(self, gpus_per_rank: int | None) -> int:
        return len(self._graph.ranks) * (gpus_per_rank or self._nics)

    def place(self, placement: Placement) -> GraphProgram:
        ranks, width, notes = len(self._graph.ranks), placement.gpus_per_rank or self._nics, list(self._notes)
        if 1 < width < self._nics:
            raise InputError(f"{self._path} uses nic {self._nics - 1}, so gpus_per_rank is 1, or {self._nics} or more")
        why, advice = f"it has {ranks:,} ranks", ""
        if width > 1:
            why, advice = f"{why} of {width} GPUs each", ", or set gpus_per_rank = 1 if a rank is one GPU"
        require_gpus(self._path, ranks * width, placement, why, advice)
        if placement.gpus_per_rank is None and width > 1:
            notes.append(
                f"each rank is taken for a server of {width} GPUs, by nic; if it is one, set gpus_per_rank = 1"
            )
        elif width < self._nics:
            notes.append("nic is ignored, as each rank is one GPU")
        if ranks < len(placement.gpus) and any(isinstance(each.group, range) for each in self._graph.collectives):
            notes.append(
                f"its collectives of all ranks span the {ranks:,} that have files, and the other GPUs are idle"
            )
        operations = sum(map(len, self._graph.ranks))
        return GraphProgram(
            self._graph, FileSummary(self.format, ranks, operations, self._traffic, notes), placement, width
        )
