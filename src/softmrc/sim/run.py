"""Runs a scenario."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from softmrc.errors import InputError
from softmrc.fabric.denylist import load_denylist
from softmrc.sim import flaps, memory
from softmrc.sim.design import Design
from softmrc.sim.file_jobs import FILE_KEYS
from softmrc.sim.measures import summarise
from softmrc.sim.partition import Partition
from softmrc.sim.records import Account, FlowRecord
from softmrc.sim.result import Result
from softmrc.sim.scenario import Scenario
from softmrc.sim.team import Team
from softmrc.sim.timeline import Timeline
from softmrc.sim.transports import design_of
from softmrc.sim.watch import Inspection, Watch
from softmrc.units import MICROSECOND
from softmrc.workloads.reading import Listing


@dataclass(frozen=True)
class Run:
    """A result, and the detail behind it (see Account). The scenario has every default filled in."""

    scenario: Scenario
    result: Result
    flows: list[FlowRecord]
    timeline: Timeline
    heat: list[int]
    hurt: Counter[tuple[int, int, int]]
    listings: dict[str, Listing] = field(default_factory=dict)

    @classmethod
    def of(cls, design: Design, accounts: list[Account]) -> "Run":
        whole, *others = accounts
        for account in others:
            whole.absorb(account)
        by_job = [job.flows_in_order() for job in whole.jobs]
        result = summarise(design, by_job, whole)
        timeline = whole.timeline.until(round(result.time_us * MICROSECOND))
        flows = [flow for its_flows in by_job for flow in its_flows]
        readings = zip(design.scenario.jobs, (job.reading for job in whole.jobs), strict=True)
        listings = {job.name: reading.listing for job, reading in readings if reading and reading.listing}
        return cls(design.scenario, result, flows, timeline, whole.heat, whole.hurt, listings)


def simulate(scenario: Scenario) -> Result:
    """Run a scenario until its work is done, or can no longer be done."""
    return run_in_full(scenario).result


def inspect(scenario: Scenario) -> Inspection:
    """Read all that a run would, and no more."""
    design = design_of(scenario)
    return Inspection.of(design, design.workloads())


def run_in_full(
    scenario: Scenario, watch: Watch | None = None, run_once: Callable[[Design, Watch], Run] | None = None
) -> Run:
    """With the further runs that an estimate needs. `run_once` does each; by default in this process."""
    watch = watch or Watch()
    run_once = run_once or run_here

    def run_again(variant: Scenario) -> Result:
        # The last run's fabric, which a command otherwise keeps until it exits. It is young, and the rest may be large.
        gc.collect(1)
        watch.traces, watch.capture = False, None
        watch.runs_done += 1
        return run_once(design_of(variant), watch).result

    run = run_once(design_of(scenario), watch)
    return replace(run, result=flaps.with_estimate(run.scenario, run.result, run_again))


def run_here(design: Design, watch: Watch) -> Run:
    with _collector_paused(), ExitStack() as stack:
        if watch.capture is not None:
            from softmrc.sim.mrc.capture import capturing

            stack.enter_context(capturing(design, *watch.capture))
        return Run.of(design, [_prepare(design, None, watch).run()])


def run_part(design: Design, team: Team, watch: Watch) -> Account:
    """Every process of the team calls this."""
    with _collector_paused():
        with team.failing_together():
            partition = _prepare(design, team, watch)
        if len(set(team.share((_without_places(design.scenario), partition.total_bytes)))) > 1:
            raise InputError("the ranks were given different scenarios or workload files; give them all the same")
        with team.failing_together():
            return partition.run()


def run_as_rank(team: Team, design: Design, watch: Watch) -> Run:
    """Every rank gets the result, but only the first gets the detail."""
    accounts = team.collect(run_part(design, team, watch))
    run = None if accounts is None else Run.of(design, accounts)
    result = team.share(None if run is None else run.result)[0]
    assert result is not None
    return run or Run(design.scenario, result, [], Timeline(0, [], [], [], [], []), [], Counter())


def _without_places(scenario: Scenario) -> str:
    """Files may lie in different places on different machines."""
    transport = scenario.transport
    classes = [Path(name).name for name in (transport.paths, transport.congestion)]
    places: Any = {"jobs": {"__all__": set(FILE_KEYS)}, "transport": {"paths", "congestion", "denylist"}}
    denied = transport.denylist and load_denylist(Path(transport.denylist)).targets
    return f"{classes} {denied} {scenario.model_dump_json(exclude=places)}"


def _prepare(design: Design, team: Team | None, watch: Watch) -> Partition:
    processes = (team.neighbours, team.size) if team else (1, 1)
    memory.check(memory.least(design), *processes)
    workloads = design.workloads()
    if watch.understood is not None and watch.runs_done == 0:
        watch.understood(Inspection.of(design, workloads))
    need = memory.estimate(design, workloads)
    memory.check(need, *processes)
    if watch.admit is not None:
        watch.admit(need.on_machine(1, 1))
    return Partition(design, workloads, team, watch)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A run makes many lasting objects and no garbage cycles, so collections would only cost time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
