"""The operator's side of a device: which EVs and ports may be used, and how they fare."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING

from softmrc.device.nic import Nic
from softmrc.device.verbs.binding import Binding
from softmrc.device.verbs.profiles import Ev
from softmrc.errors import InputError
from softmrc.protocol import codes
from softmrc.units import SECOND

if TYPE_CHECKING:
    from softmrc.device.verbs.queue_pair import QueuePair

_EVENTS_KEPT = 4096
_FATES = ("lost", "timed_out", "trimmed", "marked")


class EvState(Enum):
    GOOD = codes.GOOD
    ASSUMED_BAD = codes.ASSUMED_BAD
    DENIED = codes.DENIED
    UNKNOWN = codes.NONE  # the policy keeps no states


@dataclass(frozen=True)
class EvCounters:
    """Data packets that one QP sent on an EV. `entropy` is the EV on the wire."""

    ev: Ev
    entropy: int
    state: EvState
    sent: int
    lost: int
    timed_out: int
    trimmed: int
    marked: int


@dataclass(frozen=True)
class PlaneCounters:
    plane: int
    address: str
    up: bool
    sent: int
    received: int
    bytes_sent: int
    bytes_placed: int
    lost: int
    timed_out: int
    trimmed: int
    marked: int
    bad_icrc: int
    malformed: int
    foreign: int
    stale: int
    injected: int


@dataclass(frozen=True)
class EvEvent:
    """`dropped` events came just before this one, and found the queue full."""

    qp: "QueuePair"
    ev: Ev
    state: EvState
    dropped: int


class Controller:
    """What it denies holds for all of the device's QPs, present and future."""

    def __init__(self, nic: Nic) -> None:
        self._nic = nic
        self._bindings: dict[QueuePair, Binding] = {}
        self._denied: set[Ev] = set()
        self._events: deque[EvEvent] = deque()
        self._dropped = 0
        self._retired: Counter[tuple[int, str]] = Counter()  # the counts of QPs that have gone

    def deny(self, *evs: Ev) -> None:
        self._set_denied(evs, True)

    def allow(self, *evs: Ev) -> None:
        self._set_denied(evs, False)

    def disable_port(self, plane: int) -> None:
        """It reads as down, and peers are told so."""
        with self._nic:
            self._nic.pump.enabled_ports &= ~(1 << self._checked(plane))
            self._nic.poll()

    def enable_port(self, plane: int) -> None:
        with self._nic:
            self._nic.pump.enabled_ports |= 1 << self._checked(plane)
            self._nic.poll()

    def planes(self) -> list[PlaneCounters]:
        nic = self._nic
        with nic:
            fates = sum(map(_fates, self._bindings.values()), self._retired)
            return [
                PlaneCounters(
                    plane,
                    address,
                    nic.endpoint.ports >> plane & 1 == 1,
                    *(counts.sent, counts.received, counts.bytes_sent, counts.bytes_placed),
                    *(fates[plane, "lost"], fates[plane, "timed_out"], fates[plane, "trimmed"], fates[plane, "marked"]),
                    *(counts.bad_icrc, counts.malformed, counts.foreign, counts.stale),
                    nic.injector.struck[plane],
                )
                for plane, (address, counts) in enumerate(zip(nic.carrier.names(), nic.pump.counts, strict=True))
            ]

    def evs(self, qp: "QueuePair") -> list[EvCounters]:
        with self._nic:
            binding = self._binding_of(qp)
            counts = binding.counts
            return [
                EvCounters(
                    ev,
                    self._nic.carrier.entropy(*ev),
                    _visible(binding.state(number)),
                    *(counts.sent[number], counts.lost[number], counts.timed_out[number]),
                    *(counts.trimmed[number], counts.marked[number]),
                )
                for ev, number in binding.numbers.items()
            ]

    def poll_events(self) -> list[EvEvent]:
        """Each change of an EV between GOOD and ASSUMED_BAD since the last call."""
        with self._nic:
            events, self._events = self._events, deque()
        return list(events)

    def probe(self, qp: "QueuePair", evs: Iterable[Ev] | None = None, timeout: float = 0.1) -> dict[Ev, float | None]:
        """Send one EV probe on each of the QP's EVs, denied or not. Gives round trips in seconds, or None."""
        nic, pump = self._nic, self._nic.pump
        with nic:
            binding = self._binding_of(qp)
            chosen = list(binding.numbers if evs is None else dict.fromkeys(Ev(*ev) for ev in evs))
            if unknown := [ev for ev in chosen if ev not in binding.numbers]:
                raise InputError(f"{unknown[0]} is not one of this QP's EVs; controller.evs(qp) lists them")
            request, peer = binding.engine.context.send_endpoint_request, binding.peer.number
            keys = {ev: (peer, request(codes.EV_PROBE, binding.numbers[ev], 0)) for ev in chosen}
            pump.probes.update(dict.fromkeys(keys.values(), codes.NONE))
            sent_at = pump.tick()
            nic.transmit()
        try:
            nic.wait_until(lambda: all(pump.probes[key] != codes.NONE for key in keys.values()), timeout)
        finally:
            with nic.lock:
                answers = {ev: pump.probes.pop(key) for ev, key in keys.items()}
        return {ev: None if at == codes.NONE else max(at - sent_at, 0) / SECOND for ev, at in answers.items()}

    def _checked(self, plane: int) -> int:
        if not 0 <= plane < self._nic.carrier.planes:
            raise InputError(f"there is no plane {plane}; they are numbered from 0 to {self._nic.carrier.planes - 1}")
        return plane

    def _set_denied(self, given: Iterable[Ev], denied: bool) -> None:
        evs = {Ev(self._checked(plane), path) for plane, path in given}
        with self._nic:
            self._denied = self._denied | evs if denied else self._denied - evs
            for binding in self._bindings.values():
                binding.deny(evs, denied)
            self._nic.transmit()

    def _binding_of(self, qp: "QueuePair") -> Binding:
        if qp not in self._bindings:
            raise InputError("the QP has no EVs: it is not connected, or is another device's")
        return self._bindings[qp]

    def _adopt(self, qp: "QueuePair", binding: Binding) -> None:
        self._bindings[qp] = binding
        binding.deny(self._denied, True)

    def _retire(self, qp: "QueuePair") -> None:
        self._retired += _fates(self._bindings.pop(qp))

    def _observer(self, qp: "QueuePair") -> Callable[[Ev, int, int], None]:
        def note(ev: Ev, before: int, after: int) -> None:
            if codes.DENIED in (before, after) or _visible(before) is _visible(after):
                return
            if len(self._events) == _EVENTS_KEPT:
                self._dropped += 1
            else:
                self._events.append(EvEvent(qp, ev, _visible(after), self._dropped))
                self._dropped = 0

        return note


def _visible(state: int) -> EvState:
    return EvState.GOOD if state == codes.SKIP else EvState(state)


def _fates(binding: Binding) -> Counter[tuple[int, str]]:
    totals: Counter[tuple[int, str]] = Counter()
    for fate in _FATES:
        counts = getattr(binding.counts, fate)
        for ev, number in binding.numbers.items():
            totals[ev.plane, fate] += counts[number]
    return totals
