"""Looks for the set of candidates whose log-likelihood, less their penalties, is greatest."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heapify, heappop, heappush

from softmrc.mapper.likelihood import Candidate

_MOST_ROUNDS = 10
_MOST_SWEEPS = 30
_SETTLED = 0.01  # as a gain in log-likelihood
_FEW_PATHS = 256


def explain(candidates: list[Candidate]) -> None:
    """Give those candidates their weights.

    A greedy choice can take a switch for what turn out to be a few of its links, or the reverse, so each is reviewed.
    """
    for _ in range(_MOST_ROUNDS):
        changed = _add_greedily(candidates, len(candidates)) > 0
        chosen = sorted((each for each in candidates if each.weight > 0), key=lambda each: -each.penalty)
        _refit(chosen)
        for candidate in chosen:
            changed |= candidate.weight == 0 or _do_without(candidate)
        if not (changed or _merge(chosen)):
            break


def _add_greedily(candidates: Sequence[Candidate], most: int) -> float:
    """Returns the gain. Each one's only falls as others are added, so it is computed anew when it seems greatest."""
    queue = [(-_offer(candidate)[0], index) for index, candidate in enumerate(candidates) if candidate.weight == 0]
    queue = [entry for entry in queue if entry[0] < 0]
    heapify(queue)
    total = 0.0
    while queue and most > 0:
        _, index = heappop(queue)
        gain, weight = _offer(candidates[index])
        if gain > 0 and queue and gain < -queue[0][0]:
            heappush(queue, (-gain, index))
        elif gain > 0:
            total += candidates[index].take(weight)
            most -= 1
    return total


def _offer(candidate: Candidate) -> tuple[float, float]:
    """Its greatest gain, and the weight that brings it."""
    weight = candidate.best_weight()
    return candidate.gain(weight), weight


def _refit(candidates: Sequence[Candidate]) -> float:
    """Returns the gain. A candidate whose weight falls to 0 stays out."""
    total = 0.0
    for _ in range(_MOST_SWEEPS):
        gain = sum(candidate.take(candidate.best_weight()) for candidate in candidates if candidate.weight > 0)
        total += gain
        if gain < _SETTLED:
            break
    return total


def _do_without(candidate: Candidate) -> bool:
    """Drop it if others do better: the remaining suspects, one new one, or any number of smaller ones."""
    near = _near(candidate)
    smaller = [other for other in near if other.ends > candidate.ends]
    trades = (((), 0), (near, 1), (smaller, len(smaller)))
    return any(_try_trade([candidate], newcomers, most, near) for newcomers, most in trades)


def _merge(chosen: Sequence[Candidate]) -> bool:
    """Try each larger candidate in place of the suspects that lie within it."""
    within = defaultdict(list)
    for candidate in chosen:
        for larger in candidate.paths[0][0].candidates:
            if larger.ends < candidate.ends and all(larger in path.candidates for path, _ in candidate.paths):
                within[larger].append(candidate)
    merged = False
    for larger, inside in within.items():
        leaving = [candidate for candidate in inside if candidate.weight > 0]
        if len(leaving) > 1 and larger.weight == 0:
            merged |= _try_trade(leaving, [larger, *leaving], len(leaving), [larger, *_near(larger)])
    return merged


def _near(candidate: Candidate) -> list[Candidate]:
    """Its neighbours, but for those on far more paths than it, which would hardly move and take long to fit."""
    return [other for other in candidate.neighbours() if len(other.paths) <= max(4 * len(candidate.paths), _FEW_PATHS)]


def _try_trade(
    leaving: Sequence[Candidate], newcomers: Sequence[Candidate], most: int, near: Sequence[Candidate]
) -> bool:
    """It is undone unless it gains. The newcomers are among the `near`, whose weights may shift to suit."""
    earlier = {candidate: candidate.weight for candidate in (*leaving, *near)}
    gain = sum(candidate.take(0) for candidate in leaving) + _refit(near)
    gain += _add_greedily(newcomers, most) + _refit(near)
    if gain <= _SETTLED:
        for candidate, weight in earlier.items():
            if candidate.weight != weight:
                candidate.take(weight)
    return gain > _SETTLED
