"""Sets and heals a running lab's faults."""

import secrets
import time
from collections.abc import Callable
from typing import Any

from softmrc.errors import InputError, RunError, prefixing
from softmrc.fabric.fault_spec import FaultSpec
from softmrc.fabric.targets import Target
from softmrc.files import explaining
from softmrc.lab import timer
from softmrc.lab.fault_scheduler import FaultScheduler, ScheduledFault
from softmrc.lab.running import Lab
from softmrc.schema import validating
from softmrc.units import MILLISECOND, format_time

# A process has to wake up and change each link in turn, which takes milliseconds.
SHORTEST_TIME = 10 * MILLISECOND


def make_table(target: str, kind: str, keys: dict[str, Any]) -> FaultSpec:
    for key in ("target", "kind", "samples"):
        if key in keys:
            raise InputError(f"{key}: this is no key of a lab's fault; remove it")
    with validating():
        table = FaultSpec.model_validate({"target": target, "kind": kind.lower(), **keys})
    up_for = table.period and table.period - (table.down_for or 0)
    for key, length in (("duration", table.duration), ("down_for", table.down_for), ("period - down_for", up_for)):
        if length and length < SHORTEST_TIME:
            raise InputError(
                f"{key}: the lab cannot change a link as quickly as {format_time(length)}; "
                f"make it at least {format_time(SHORTEST_TIME)}"
            )
    return table


def current(lab: Lab) -> list[ScheduledFault]:
    """Those that are not over."""
    return [fault for fault in _recorded(lab) if not fault.is_over(time.monotonic())]


def inject(lab: Lab, table: FaultSpec) -> None:
    """It takes the place of a fault of the same kind on the same target."""
    target = _checked(lab, table.target)
    table = table.model_copy(update={"target": str(target)})

    def change(faults: list[ScheduledFault]) -> list[ScheduledFault]:
        others = [fault for fault in faults if (fault.target, fault.table.kind) != (target, table.kind)]
        return [*others, ScheduledFault(table, time.monotonic(), secrets.randbits(63))]

    _change(lab, change)


def heal(lab: Lab, name: str) -> list[FaultSpec]:
    """End the faults that lie wholly within a target. Returns those."""
    target = _checked(lab, name)
    healed: list[FaultSpec] = []

    def change(faults: list[ScheduledFault]) -> list[ScheduledFault]:
        shares = [[target.touches(link) for link in lab.network.links_of(fault.target)] for fault in faults]
        healed.extend(fault.table for fault, share in zip(faults, shares, strict=True) if all(share))
        wider = [fault.table.target for fault, share in zip(faults, shares, strict=True) if any(share)]
        if wider and not healed:
            raise InputError(f"{target} has no fault of its own, but shares one of {wider[0]}; heal that")
        return [fault for fault, share in zip(faults, shares, strict=True) if not all(share)]

    _change(lab, change)
    return healed


def _change(lab: Lab, change: Callable[[list[ScheduledFault]], list[ScheduledFault]]) -> None:
    with timer.stopped(lab.handle), lab.handle.locked():
        before = _recorded(lab)
        faults = [fault for fault in before if not fault.is_over(time.monotonic())]
        try:
            faults = change(faults)
        finally:  # a refused change has stopped the timer too
            _apply(lab, faults, [fault for fault in before if fault not in faults])


def _apply(lab: Lab, faults: list[ScheduledFault], ended: list[ScheduledFault]) -> None:
    scheduler = FaultScheduler(lab, faults, ended)
    # Should this process die halfway, the record still names every link that may need mending.
    _record(lab, [*ended, *faults])
    with explaining("cannot change a link", RunError, f"see {lab.handle.command('status')}"):
        due = scheduler.step()
    _record(lab, faults)
    if due is not None:
        timer.start(lab.handle, scheduler.step)


def _checked(lab: Lab, name: str) -> Target:
    try:
        target = Target.parse(name)
    except ValueError as error:
        raise InputError(str(error)) from None
    with prefixing(f"'{name}' matches nothing; "):
        target.check(lab.network.topology)
    return target


def _recorded(lab: Lab) -> list[ScheduledFault]:
    entries = lab.handle.running()["faults"]
    return [ScheduledFault(FaultSpec.model_validate(each["table"]), each["since"], each["seed"]) for each in entries]


def _record(lab: Lab, faults: list[ScheduledFault]) -> None:
    entries = [
        {"table": fault.table.model_dump(exclude_defaults=True), "since": fault.since, "seed": fault.seed}
        for fault in faults
    ]
    lab.handle.write(lab.handle.running() | {"faults": entries})
