"""Says why a trace cannot end."""

from collections import Counter
from collections.abc import Sequence

from softmrc.workloads.traces.graph import ANY, COLLECTIVE, RECEIVE, SEND, Graph, Operations
from softmrc.workloads.traces.scheduler import RankScheduler

_MOST_NAMED = 8
_MOST_PER_RANK = 3


def explain_deadlock(graph: Graph, schedulers: Sequence[RankScheduler]) -> str:
    """Of schedulers that have gone as far as they can. A cause comes before what only follows from it."""
    stuck = [rank for rank, scheduler in enumerate(schedulers) if scheduler.left]
    for rank in stuck:
        if cycle := _find_cycle(graph.ranks[rank]):
            first, *others = (graph.ranks[rank].label(each) for each in cycle[:_MOST_NAMED])
            rest = [f"{len(cycle) - _MOST_NAMED:,} more, of which the last"] * (len(cycle) > _MOST_NAMED)
            chain = ", which requires ".join([*others, *rest, first]).replace("last, which", "last")
            return f"rank {rank} has a dependency cycle: {first} requires {chain}; remove one of these dependencies"
    sent = _count_sends(graph)
    for rank in stuck:
        if problem := _find_unsent(graph, rank, schedulers[rank], sent):
            return problem
    waits = [describe_wait(graph, rank, schedulers[rank]) for rank in _in_waiting_order(graph, schedulers, stuck[0])]
    more = [f"and {len(stuck) - len(waits):,} more"] * (len(stuck) > len(waits))
    return f"it deadlocks, as what these wait for can come only after them: {'; '.join(waits + more)}"


def describe_wait(graph: Graph, rank: int, scheduler: RankScheduler) -> str:
    waiting = sorted(each for each in scheduler.open if graph.ranks[rank].kinds[each] != SEND)
    named = [graph.describe(rank, each) for each in waiting[:_MOST_PER_RANK]] or ["a send"]
    named += [f"{len(waiting) - _MOST_PER_RANK:,} more"] * (len(waiting) > _MOST_PER_RANK)
    return f"rank {rank} waits in {' and '.join(named)}"


def _find_cycle(operations: Operations) -> list[int]:
    """Each requires the next, and the last the first."""
    waits = operations.waits[:]
    free = [number for number, count in enumerate(waits) if count == 0]
    while free:
        for later in operations.dependents(free.pop()):
            waits[later] -= 1
            if waits[later] == 0:
                free.append(later)
    # Whatever still waits requires another that does, so going back from any of them leads into a cycle.
    required = {later: each for each, count in enumerate(waits) if count for later in operations.dependents(each)}
    if not required:
        return []
    places: dict[int, int] = {}
    operation = min(required)
    while operation not in places:
        places[operation] = len(places)
        operation = required[operation]
    return list(places)[places[operation] :]


def _count_sends(graph: Graph) -> Counter[tuple[int, int, int]]:
    """By receiver, and by each source and tag that would match."""
    sent: Counter[tuple[int, int, int]] = Counter()
    wild = {rank for rank, operations in enumerate(graph.ranks) if ANY in operations.peers or ANY in operations.tags}
    for rank, operations in enumerate(graph.ranks):
        for send in operations.of_kind(SEND):
            peer, tag = operations.peers[send], operations.tags[send]
            sent[peer, rank, tag] += 1
            if peer in wild:
                sent.update([(peer, ANY, tag), (peer, rank, ANY), (peer, ANY, ANY)])
    return sent


def _find_unsent(graph: Graph, rank: int, scheduler: RankScheduler, sent: Counter[tuple[int, int, int]]) -> str | None:
    operations = graph.ranks[rank]
    wanted = Counter((operations.peers[each], operations.tags[each]) for each in operations.of_kind(RECEIVE))
    for receive in sorted(each for each in scheduler.open if operations.kinds[each] == RECEIVE):
        source, tag = operations.peers[receive], operations.tags[receive]
        if (count := sent[rank, source, tag]) < wanted[source, tag]:
            why = f"{wanted[source, tag]:,} receives like it have {count:,} to share" if count else "no send matches it"
            return f"rank {rank}: nobody sends to {graph.describe(rank, receive)}: {why}; add the send, or remove it"
    return None


def _in_waiting_order(graph: Graph, schedulers: Sequence[RankScheduler], first: int) -> list[int]:
    """A few ranks, found by following what each waits for."""
    found = [first]
    for rank in found:
        operations = graph.ranks[rank]
        for operation in sorted(schedulers[rank].open)[:_MOST_PER_RANK]:
            peer = operations.peers[operation]
            others: Sequence[int] = range(len(schedulers)) if peer == ANY else [peer]
            if operations.kinds[operation] == COLLECTIVE:
                others = graph.collectives[peer].group
            for other in others:
                if len(found) < _MOST_NAMED and schedulers[other].left and other not in found:
                    found.append(other)
    return found
