"""A trace's operations and their dependencies, in arrays: about 45 bytes an operation, and 8 a dependency."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from softmrc.workloads.collectives import Collective
from softmrc.workloads.file_summary import POINT_TO_POINT

COMPUTE, SEND, RECEIVE, COLLECTIVE = range(4)
ANY = -1  # as a receive's peer or tag
NO_LANE = 65_535
NO_EDGE = -1
MOST_OPERATIONS = 200_000_000
MOST_RANKS = 1 << 21


class Operations:
    """One rank's. Those of one lane take turns.

    An amount is a time or a size. A collective's peer is its number in the Graph. Each operation has two linked
    lists of edges, to those that wait for its start and for its end.
    """

    def __init__(self) -> None:
        self.kinds = array("B")
        self.amounts = array("q")
        self.peers = array("i")
        self.tags = array("q")
        self.lanes = array("H")
        self.nics = array("B")
        self.waits = array("I")
        self.after_start = array("i")
        self.after_end = array("i")
        self.edge_targets = array("I")
        self.next_edges = array("i")
        self._labels = bytearray()

    def __len__(self) -> int:
        return len(self.kinds)

    def add(self, label: str, kind: int, amount: int, peer: int, tag: int, lane: int, nic: int) -> int:
        number = len(self.kinds)
        self.kinds.append(kind)
        self.amounts.append(amount)
        self.peers.append(peer)
        self.tags.append(tag)
        self.lanes.append(lane)
        self.nics.append(nic)
        self.waits.append(0)
        self.after_start.append(NO_EDGE)
        self.after_end.append(NO_EDGE)
        self._labels += f"{label}\n".encode()
        return number

    def require(self, later: int, earlier: int, only_started: bool = False) -> None:
        heads = self.after_start if only_started else self.after_end
        self.next_edges.append(heads[earlier])
        heads[earlier] = len(self.edge_targets)
        self.edge_targets.append(later)
        self.waits[later] += 1

    def dependents(self, operation: int) -> Iterator[int]:
        for edge in (self.after_start[operation], self.after_end[operation]):
            while edge != NO_EDGE:
                yield self.edge_targets[edge]
                edge = self.next_edges[edge]

    def of_kind(self, kind: int) -> Iterator[int]:
        return (number for number, each in enumerate(self.kinds) if each == kind)

    def label(self, operation: int) -> str:
        """Slow, as only messages need it."""
        return self._labels.split(b"\n", operation + 1)[operation].decode()


@dataclass
class Graph:
    ranks: Sequence[Operations]
    collectives: Sequence[Collective] = ()
    notes: list[str] = field(default_factory=list)

    def traffic(self) -> Counter[str]:
        sizes: Counter[str] = Counter()
        for collective in self.collectives:
            sizes[collective.label] += collective.message_bytes
        for rank in self.ranks:
            if SEND in rank.kinds:
                sizes[POINT_TO_POINT] += sum(map(rank.amounts.__getitem__, rank.of_kind(SEND)))
        return sizes

    def describe(self, rank: int, operation: int) -> str:
        """A receive or a collective."""
        operations = self.ranks[rank]
        peer, tag = operations.peers[operation], operations.tags[operation]
        if operations.kinds[operation] == COLLECTIVE:
            return f"the {self.collectives[peer].kind} {operations.label(operation)}"
        source = "any rank" if peer == ANY else f"rank {peer}"
        return f"the receive {operations.label(operation)} (from {source}, {'any tag' if tag == ANY else f'tag {tag}'})"
