"""Runs one process's part of a scenario, round by round, in step with the other processes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from softmrc.errors import InputError
from softmrc.plugins import blaming_user_code
from softmrc.protocol.codes import NEVER
from softmrc.sim.bypass import BypassLedger
from softmrc.sim.design import Design
from softmrc.sim.flow_player import FlowPlayer
from softmrc.sim.gates import make_gates
from softmrc.sim.heat import Heat
from softmrc.sim.program_player import ProgramPlayer
from softmrc.sim.records import Account
from softmrc.sim.team import Letter, Standing, Team
from softmrc.sim.timeline import Timeline
from softmrc.sim.traffic import Traffic
from softmrc.sim.watch import Watch, notes_of
from softmrc.units import format_time
from softmrc.workloads.model import FlowList, Workload

_ROUNDS_PER_REPORT = 8


class Partition:
    """With no team, the whole."""

    def __init__(self, design: Design, workloads: Sequence[Workload], team: Team | None, watch: Watch) -> None:
        self._team = team
        self._watch = watch
        self._topology = design.topology
        lookahead = design.topology.lookahead
        longest_round = min(filter(None, (_quickest_signal(each, lookahead) for each in workloads)), default=None)
        rank, size = (team.rank, team.size) if team else (0, 1)
        self.traffic = traffic = Traffic(design, rank, size, longest_round, watch.traces)
        self._network = traffic.network
        self._notes = notes_of(workloads)
        for number, (job, workload) in enumerate(zip(design.scenario.jobs, workloads, strict=True)):
            if isinstance(workload, FlowList):
                traffic.players.append(FlowPlayer(traffic, number, job.name, workload, lookahead))
            else:
                traffic.players.append(ProgramPlayer(traffic, number, job.name, workload))
        self.total_bytes = sum(player.total_bytes for player in traffic.players)
        self._ledger = BypassLedger(self._network.faults.tables)
        self._others_progress = 0
        self._reached = 0  # every zone has run until here
        self._round_end = 0

    def run(self) -> Account:
        try:
            with blaming_user_code():
                stopped = self._run_rounds()
        except InputError:
            if self._team is not None:
                self._confer(self._team, replace(self._standing(), has_failed=True))
            raise
        self._ledger.settle(NEVER)
        return self._account(stopped)

    def _run_rounds(self) -> bool:
        """True if it was stopped with work left."""
        layout, loop, tally = self._network.layout, self._network.loop, self._network.tally
        cut_short = False
        rounds = 0
        self._watch.has_begun = True
        self._report()
        while True:
            standing = self._close_round(cut_short)
            if standing.has_failed or not standing.has_work or standing.due == NEVER:
                return False
            if standing.wants_to_stop:
                return True
            self._round_end = loop.open_round(standing.due)
            self._reached = self._round_end - layout.round
            tally.reach(self._round_end + layout.most_lead)
            while (cut_short := loop.run_slice()) and not self._watch.wants_to_stop:
                self._report()
            rounds += 1
            if rounds % _ROUNDS_PER_REPORT == 0:
                self._report()

    def _close_round(self, cut_short: bool) -> Standing:
        """Pass on what the round left for others, and return how the whole run stands."""
        standing = self._standing()
        if cut_short:
            standing = replace(standing, due=self._reached, has_work=True)
        tally, traffic = self._network.tally, self.traffic
        if self._team is not None:
            standing = self._confer(self._team, standing)
        elif tally.mishaps or traffic.signals:
            self._ledger.unsettled += tally.mishaps
            traffic.hear([signal for signals in traffic.signals.values() for signal in signals])
            tally.mishaps, traffic.signals = [], {}
        traffic.lull.end = standing.lull_end
        if self._ledger.unsettled:
            self._ledger.settle(self._round_end - self._network.layout.most_lag)
        return standing

    def _standing(self) -> Standing:
        signals = self.traffic.signals
        # No one yet knows what a signal will start, so the next round runs in any case.
        due = self._round_end if signals else self._network.calendar.next_due()
        has_work = self.traffic.pending > 0 or bool(signals)
        return Standing(
            due,
            self.traffic.next_sending(self._round_end),
            has_work,
            self._progress(),
            self._watch.wants_to_stop,
            False,
        )

    def _confer(self, team: Team, ours: Standing) -> Standing:
        network, signals = self._network, self.traffic.signals
        letters = [Letter(ours, signals.get(None, []) + signals.get(rank, []), [], []) for rank in range(team.size)]
        for mishap in network.tally.mishaps:
            letters[network.owner_of(mishap[-1])].mishaps.append(mishap)
        network.tally.mishaps, self.traffic.signals = [], {}
        for parcel in network.calendar.take_parcels():
            letters[network.owners[parcel[0]]].parcels.append(parcel)
        letters = team.exchange(letters)
        for letter in letters:
            self._ledger.unsettled += letter.mishaps
            for parcel in letter.parcels:
                network.calendar.receive(*parcel)
        self.traffic.hear([signal for letter in letters for signal in letter.signals])
        standings = [letter.standing for letter in letters]
        progress = sum(each.progress for each in standings)
        self._others_progress = progress - ours.progress
        return Standing(
            due=min(each.due for each in standings),
            lull_end=min(each.lull_end for each in standings),
            has_work=any(each.has_work for each in standings),
            progress=progress,
            wants_to_stop=any(each.wants_to_stop for each in standings),
            has_failed=any(each.has_failed for each in standings),
        )

    def _progress(self) -> int:
        return self._network.tally.bytes_sent + self._network.tally.bytes_delivered

    def _report(self) -> None:
        if self._watch.progress is not None:
            self._watch.progress(self._progress() + self._others_progress, 2 * self.total_bytes, self._reached)

    def _account(self, stopped: bool) -> Account:
        network, tally = self._network, self._network.tally
        outboxes = [nic.endpoint.outbox for nic in network.builder.nics]
        packets = Counter(
            data=sum(outbox.data for outbox in outboxes),
            retransmitted=sum(outbox.retransmitted for outbox in outboxes),
            duplicates=sum(outbox.duplicates for outbox in outboxes),
            trimmed=sum(tally.trims),
            dropped=sum(tally.drops),
            ecn_marked=tally.marked,
            control_dropped=tally.control_dropped,
            pauses=sum(tally.pauses),
        )
        heat = Heat(self._topology)
        if self._watch.traces:
            network.builder.measure(heat)
        outlasted = [
            f"faults.{number}: flaps were drawn only until {format_time(until)}, and the run went on without them"
            for number, until in network.faults.flaps_until.items()
            if until < self._reached
        ]
        return Account(
            jobs=[player.account() for player in self.traffic.players],
            packets=packets,
            timeline=Timeline.of(tally),
            damage=self._ledger.damage,
            faults_met={fault.number for fault in network.faults.all() if fault.met},
            waits=network.builder.waits(),
            heat=list(heat.cells),
            hurt=Counter(tally.hurt),
            notes=self._notes + outlasted,
            has_outgrown_timers=any(outbox.outgrown for outbox in outboxes),
            interrupted_at=self._reached if stopped else None,
        )


def _quickest_signal(workload: Workload, lookahead: int) -> int | None:
    """The least time in which one of its GPUs affects another without a packet, if any does."""
    if not isinstance(workload, FlowList):
        return workload.least_bypass_time
    return lookahead if any(gate.gpu is None for gate in make_gates(workload.flows).values()) else None
