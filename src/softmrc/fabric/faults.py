"""Faults, as functions of time alone: every node can ask, and none needs to be told."""

from bisect import bisect_right

from softmrc.protocol import codes
from softmrc.protocol.randomness import RandomStream

_FEW = 8  # faults on one link, for which asking each is quicker than a Schedule
_PERIODS_KEPT = 16  # before the end of a lull


class Fault:
    """From `start` to `end`, a link is down for the first `down_for` of every `period`.

    For the rest of that time it drops with `probability`, and runs at `factor` times its rate. With
    `changes`, it goes down and comes up at those times by turns instead. `number` is its place in the scenario.
    """

    def __init__(self, start: int, end: int, period: int, down_for: int, probability: float, factor: float) -> None:
        self.start = start
        self.end = end
        self.period = period
        self.down_for = down_for
        self.probability = probability
        self.factor = factor
        self.number = 0
        self.changes: list[int] | None = None
        self.met = False  # some traffic felt it

    def is_active(self, time: int) -> bool:
        return self.start <= time < self.end

    def span(self) -> tuple[int, int]:
        """It has no effect before the first time, or from the second on."""
        if self.changes is None:
            return self.start, self.end
        return self.changes[0], self.changes[len(self.changes) - 1]

    def is_down(self, time: int) -> bool:
        if self.changes is not None:
            return bisect_right(self.changes, time) % 2 == 1
        return self.is_active(time) and (time - self.start) % self.period < self.down_for

    def next_link_change(self, time: int) -> int:
        """The first time after `time` at which `is_down` may change."""
        if self.changes is not None:
            later = bisect_right(self.changes, time)
            return self.changes[later] if later < len(self.changes) else codes.NEVER
        if self.down_for == 0 or time >= self.end:
            return codes.NEVER
        if time < self.start:
            return self.start
        phase = (time - self.start) % self.period
        wait = (self.down_for if phase < self.down_for else self.period) - phase
        return self.end if wait >= self.end - time else time + wait

    def next_felt_change(self, time: int, lull_end: int) -> int:
        """As `next_link_change`, but a periodic flap passes over all except its last few periods before `lull_end`."""
        if self.period != codes.NEVER and self.is_active(time):
            periods = (min(lull_end, self.end) - time) // self.period - _PERIODS_KEPT
            time += max(periods, 0) * self.period
        return self.next_link_change(time)


class Schedule:
    """Finds, among many faults, those that matter at a time: all that are under way, and the next to start.

    They come in the order in which they were given, as that decides which of them draws a random number first.
    """

    def __init__(self, faults: list[Fault]) -> None:
        self._faults = faults
        self._spans = sorted([(*fault.span(), place) for place, fault in enumerate(faults)])
        self._starts = [span[0] for span in self._spans]
        self._outlasted_by: list[int] = []  # for each span, the nearest earlier one that ends later; or -1
        for index, span in enumerate(self._spans):
            earlier = index - 1
            while earlier >= 0 and self._spans[earlier][1] <= span[1]:
                earlier = self._outlasted_by[earlier]
            self._outlasted_by.append(earlier)
        self._found: list[Fault] = []
        self._since = self._until = 0

    def at(self, time: int) -> list[Fault]:
        if not self._since <= time < self._until:
            self._find(time)
        return self._found

    def _find(self, time: int) -> None:
        started = bisect_right(self._starts, time)
        places = []
        self._since = self._starts[started - 1] if started else 0
        self._until = codes.NEVER
        if started < len(self._spans):
            self._until, _, place = self._spans[started]
            places.append(place)
        index = started - 1
        while index >= 0:
            _, end, place = self._spans[index]
            if time < end:
                self._until = min(self._until, end)
                places.append(place)
                index -= 1
            else:
                self._since = max(self._since, end)
                index = self._outlasted_by[index]
        self._found = [self._faults[place] for place in sorted(places)]


class LinkFaults:
    """The faults on one direction of one link."""

    def __init__(self, faults: list[Fault], random: RandomStream) -> None:
        self._faults = faults
        self._random = random
        self._all: Schedule | None = None
        self._outages: Schedule | None = None
        self._slowings: Schedule | None = None
        if len(faults) > _FEW:
            self._all = Schedule(faults)
            self._outages = Schedule([fault for fault in faults if fault.down_for])
            self._slowings = Schedule([fault for fault in faults if fault.factor < 1])

    def is_down(self, time: int) -> bool:
        """What a device at its end sees."""
        down = False
        for fault in self._at(self._outages, time):
            down = down or fault.is_down(time)
        return down

    def note_avoided(self, time: int) -> None:
        """Traffic went another way, which is how it meets a link that is down."""
        for fault in self._at(self._outages, time):
            fault.met = fault.met or fault.is_down(time)

    def next_link_change(self, time: int, lull_end: int) -> int:
        """No traffic is expected before `lull_end`, which may be 0."""
        soonest = codes.NEVER
        for fault in self._at(self._outages, time):
            soonest = min(soonest, fault.next_felt_change(time, lull_end))
        return soonest

    def rate_factor(self, time: int) -> float:
        factor = 1.0
        for fault in self._at(self._slowings, time):
            if fault.is_active(time):
                factor = min(factor, fault.factor)
        return factor

    def finish_time(self, time: int, duration: int) -> int:
        """When a packet is all sent that starts at `time`, and would take `duration` at the full rate."""
        left = float(duration)
        while True:
            factor = self.rate_factor(time)
            change = codes.NEVER
            for fault in self._at(self._slowings, time):
                if fault.factor < 1 and time < fault.end:
                    change = min(change, fault.start if time < fault.start else fault.end)
            needed = int(left / factor + 0.5)
            if needed <= change - time:
                return time + needed
            left -= (change - time) * factor
            time = change

    def culprit(self, time: int) -> Fault | None:
        """The fault that drops a packet sent at this time, if one does."""
        found = None
        for fault in self._at(self._all, time):
            if fault.is_down(time) or (fault.is_active(time) and fault.probability >= 1):
                fault.met = True
                found = found or fault
            elif fault.is_active(time) and fault.down_for == 0:
                fault.met = True
                if fault.probability > 0 and self._random.uniform() < fault.probability:
                    found = found or fault
        return found

    def _at(self, schedule: Schedule | None, time: int) -> list[Fault]:
        return self._faults if schedule is None else schedule.at(time)
