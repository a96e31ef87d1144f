# cython: boundscheck=False, cdivision=True
"""The event loop: runs a round's zones one after another, and each zone stage by stage."""

from typing import Any

from softmrc.engines.packet.kernel import hints, pages
from softmrc.engines.packet.kernel import stage as stages
from softmrc.engines.packet.kernel.builder import Builder
from softmrc.engines.packet.kernel.calendar import Calendar, ZoneInbox
from softmrc.engines.packet.kernel.layout import Layout
from softmrc.engines.packet.kernel.sorter import Sorter
from softmrc.engines.packet.kernel.stage import Stage
from softmrc.engines.packet.kernel.zone import Zone
from softmrc.engines.packet.switches.trimming.port import TrimmingPort
from softmrc.protocol import codes
from softmrc.transports.mrc.nic import MrcNic

_BLOCK = stages.BLOCK
_RUNS_PER_SLICE = 4096
_RUNS_IN_CACHE = 512  # in a round. Up to about here, prefetching costs more than it saves


class EventLoop:
    def __init__(self, layout: Layout, calendar: Calendar, builder: Builder) -> None:
        self._calendar = calendar
        self._builder = builder
        self._sorter = Sorter(builder)
        self._round = layout.round
        self._step = layout.step
        self._waiting: list[ZoneInbox] = []
        self._end = 0
        self._runs = 0  # of nodes, in this round
        self._is_large = False

    def open_round(self, time: int) -> int:
        """Begin the round that holds `time`, and return its end."""
        self._end = (time // self._round + 1) * self._round
        self._waiting = self._calendar.take_round(self._end)
        self._is_large = self._runs > _RUNS_IN_CACHE
        self._runs = 0
        return self._end

    def run_slice(self) -> bool:
        """Run a few milliseconds' worth of the round. True if some is left."""
        enough = self._runs + _RUNS_PER_SLICE
        while self._waiting and self._runs < enough:
            inbox = self._waiting.pop()
            zone = self._builder.zone(inbox.zone)
            inbox.empty_into(zone.entry)
            self._run_zone(zone)
            if self._runs > _RUNS_IN_CACHE:
                pages.prefer_huge()
            for stage in zone.stages:
                self._calendar.wake(zone.number, stage.next_due())
        return len(self._waiting) > 0

    def _run_zone(self, zone: Zone) -> None:
        self._run_stage(zone, zone.entry, self._end)
        reached = self._end - self._round
        while reached < self._end:
            reached = min(reached + self._step, self._end)
            self._run_stage(zone, zone.downlinks, reached)
            self._run_stage(zone, zone.nics, reached)
        self._run_stage(zone, zone.exit, self._end)

    def _run_stage(self, zone: Zone, stage: Stage, reached: int) -> None:
        end = reached - stage.lag
        hints.prefetch_notes(stage.footprint, True)
        if stage.first_arrival < end:
            self._sorter.deliver(zone, stage, end)
        for block in range(len(stage.block_due)):
            if stage.block_due[block] < end:
                soonest = codes.NEVER
                for slot in range(block * _BLOCK, (block + 1) * _BLOCK):
                    if stage.due[slot] < end:
                        self._runs += 1
                        if stage.port_class is None:
                            stage.due[slot] = self._node(zone, stage, slot).advance(zone, end)
                        elif stage is zone.nics:
                            stage.due[slot] = self._run_nic(zone, stage, slot, end)
                        else:
                            stage.due[slot] = self._run_port(zone, stage, slot, end)
                    soonest = min(soonest, stage.due[slot])
                stage.block_due[block] = soonest

    def _node(self, zone: Zone, stage: Stage, slot: int) -> Any:
        node = stage.nodes[slot]
        return self._builder.add_node(zone, stage, slot) if node is None else node

    def _run_nic(self, zone: Zone, stage: Stage, slot: int, end: int) -> int:
        nic: MrcNic = self._node(zone, stage, slot)
        if not self._is_large:
            return nic.run(zone, end)
        following: MrcNic | None = stage.nodes[slot + 1] if slot + 1 < len(stage.nodes) else None
        if following is not None and stage.due[slot + 1] < end:
            following.prefetch()
        due = nic.run(zone, end)
        nic.note_footprint()
        if end == self._end:
            hints.note_object(stage.footprint, nic)
        return due

    def _run_port(self, zone: Zone, stage: Stage, slot: int, end: int) -> int:
        port: TrimmingPort = stage.nodes[slot]
        due = port.run(zone, end)
        if self._is_large and end + stage.lag == self._end:
            port.note_footprint(stage.footprint)
        return due
