"""How well a set of lossy candidates accounts for the probes that were lost.

A candidate of weight w lets a packet by with probability exp(-w) each time that the packet is exposed to it, so along a
path the weights add up. The log-likelihood is then concave in them. Returned probes add a term that is linear in
each weight, so only the paths that lost some need to be kept.
"""

from dataclasses import dataclass, field
from math import expm1, log

# Any path may lose this share with no candidate to blame, or one stray loss would be proof of a fault.
BACKGROUND = 1e-4
DEAD = 20.0  # as a weight
_PRECISION = 1e-4
_MOST_STEPS = 50


@dataclass(slots=True, eq=False)
class LossyPath:
    """`weight` is the sum over its candidates, as they stand."""

    lost: int
    candidates: list["Candidate"] = field(default_factory=list)
    weight: float = BACKGROUND


@dataclass(slots=True, eq=False)
class Candidate:
    """A plane, a switch or a link: it has 0, 1 or 2 `ends`. It must bring `penalty` in log-likelihood to be named.

    `paths` has its lossy ones, each with its exposure. `passed` sums the exposure of the probes that returned.
    """

    ends: int
    penalty: float
    paths: list[tuple[LossyPath, int]] = field(default_factory=list)
    passed: int = 0
    weight: float = 0.0

    def best_weight(self) -> float:
        """With the other candidates' weights as they stand."""
        if self.passed == 0:
            return DEAD
        # The slope is zero where `pull` equals `passed`. Its logarithm is convex, so Newton never overshoots.
        weight = 0.0
        for _ in range(_MOST_STEPS):
            pull = bend = 0.0
            for path, exposure in self.paths:
                odds = 1 / expm1(min(path.weight + exposure * (weight - self.weight), 10 * DEAD))
                pull += path.lost * exposure * odds
                bend += path.lost * exposure * exposure * odds * (1 + odds)
            step = max(log(pull / self.passed), 0) * pull / bend
            weight += step
            if step <= _PRECISION * weight:
                break
        return weight

    def gain(self, weight: float) -> float:
        """What taking this weight would add to the log-likelihood, less the penalty of becoming a suspect."""
        change = weight - self.weight
        total = self.penalty * ((self.weight > 0) - (weight > 0)) - change * self.passed
        for path, exposure in self.paths:
            total += path.lost * log(expm1(-path.weight - exposure * change) / expm1(-path.weight))
        return total

    def take(self, weight: float) -> float:
        """Returns the gain."""
        gain = self.gain(weight)
        for path, exposure in self.paths:
            path.weight += exposure * (weight - self.weight)
        self.weight = weight
        return gain

    def neighbours(self) -> list["Candidate"]:
        """The other candidates on its lossy paths."""
        return list(dict.fromkeys(other for path, _ in self.paths for other in path.candidates if other is not self))
