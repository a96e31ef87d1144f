"""Runs a scenario."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from softmrc.engines import flaps
from softmrc.engines.observer import Inspection, Observer
from softmrc.engines.packet import memory
from softmrc.engines.packet.parallel.ranks import RankGroup
from softmrc.engines.packet.partition import Partition
from softmrc.engines.packet.transports import design_of
from softmrc.errors import InputError
from softmrc.fabric.denylist import load_denylist
from softmrc.results.records import FlowRecord, RunRecord
from softmrc.results.result import Result
from softmrc.results.summary import summarise
from softmrc.results.timeline import Timeline
from softmrc.scenario.design import Design
from softmrc.scenario.file_jobs import FILE_KEYS
from softmrc.scenario.scenario import Scenario
from softmrc.units import MICROSECOND
from softmrc.workloads.file_summary import HostNumbering


@dataclass(frozen=True)
class Run:
    """A result, and the detail behind it (see RunRecord). The scenario has every default filled in."""

    scenario: Scenario
    result: Result
    flows: list[FlowRecord]
    timeline: Timeline
    heat: list[int]
    hurt: Counter[tuple[int, int, int]]
    numberings: dict[str, HostNumbering] = field(default_factory=dict)

    @classmethod
    def of(cls, design: Design, records: list[RunRecord]) -> "Run":
        whole, *others = records
        for record in others:
            whole.absorb(record)
        by_job = [job.flows_in_order() for job in whole.jobs]
        result = summarise(design, by_job, whole)
        timeline = whole.timeline.until(round(result.time_us * MICROSECOND))
        flows = [flow for its_flows in by_job for flow in its_flows]
        files = zip(design.scenario.jobs, (job.file for job in whole.jobs), strict=True)
        numberings = {job.name: file.numbering for job, file in files if file and file.numbering}
        return cls(design.scenario, result, flows, timeline, whole.heat, whole.hurt, numberings)


def simulate(scenario: Scenario) -> Result:
    """Run a scenario until its work is done, or can no longer be done."""
    return run_in_full(scenario).result


def inspect(scenario: Scenario) -> Inspection:
    """Read all that a run would, and no more."""
    design = design_of(scenario)
    return Inspection.of(design, design.workloads())


def run_in_full(
    scenario: Scenario, observer: Observer | None = None, run_once: Callable[[Design, Observer], Run] | None = None
) -> Run:
    """With the further runs that an estimate needs. `run_once` does each; by default in this process."""
    observer = observer or Observer()
    run_once = run_once or run_here

    def run_again(variant: Scenario) -> Result:
        # The last run's fabric, which a command otherwise keeps until it exits. It is young, and the rest may be large.
        gc.collect(1)
        observer.traces, observer.capture = False, None
        observer.runs_done += 1
        return run_once(design_of(variant), observer).result

    run = run_once(design_of(scenario), observer)
    return replace(run, result=flaps.with_estimate(run.scenario, run.result, run_again))


def run_here(design: Design, observer: Observer) -> Run:
    with _collector_paused(), ExitStack() as stack:
        if observer.capture is not None:
            from softmrc.transports.mrc.capture import capturing

            stack.enter_context(capturing(design, *observer.capture))
        return Run.of(design, [_prepare(design, None, observer).run()])


def run_part(design: Design, ranks: RankGroup, observer: Observer) -> RunRecord:
    """Every rank calls this."""
    with _collector_paused():
        with ranks.failing_together():
            partition = _prepare(design, ranks, observer)
        if len(set(ranks.share((_without_places(design.scenario), partition.total_bytes)))) > 1:
            raise InputError("the ranks were given different scenarios or workload files; give them all the same")
        with ranks.failing_together():
            return partition.run()


def run_as_rank(ranks: RankGroup, design: Design, observer: Observer) -> Run:
    """Every rank gets the result, but only the first gets the detail."""
    records = ranks.collect(run_part(design, ranks, observer))
    run = None if records is None else Run.of(design, records)
    result = ranks.share(None if run is None else run.result)[0]
    assert result is not None
    return run or Run(design.scenario, result, [], Timeline(0, [], [], [], [], []), [], Counter())


def _without_places(scenario: Scenario) -> str:
    """Files may lie in different places on different machines."""
    transport = scenario.transport
    classes = [Path(name).name for name in (transport.paths, transport.congestion)]
    places: Any = {"jobs": {"__all__": set(FILE_KEYS)}, "transport": {"paths", "congestion", "denylist"}}
    denied = transport.denylist and load_denylist(Path(transport.denylist)).targets
    return f"{classes} {denied} {scenario.model_dump_json(exclude=places)}"


def _prepare(design: Design, ranks: RankGroup | None, observer: Observer) -> Partition:
    processes = (ranks.neighbours, ranks.size) if ranks else (1, 1)
    memory.check(memory.least(design), *processes)
    workloads = design.workloads()
    if observer.understood is not None and observer.runs_done == 0:
        observer.understood(Inspection.of(design, workloads))
    need = memory.estimate(design, workloads)
    memory.check(need, *processes)
    if observer.admit is not None:
        observer.admit(need.on_machine(1, 1))
    return Partition(design, workloads, ranks, observer)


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
