"""Plays a job that is a list of flows, each started by its time or its trigger."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from softmrc.protocol.codes import NEVER
from softmrc.protocol.completion import Status
from softmrc.sim.connections import Connection
from softmrc.sim.gates import Gate, make_gates
from softmrc.sim.player import Signal
from softmrc.sim.records import FlowRecord, JobAccount
from softmrc.sim.sink import Delivery
from softmrc.sim.traffic import Traffic
from softmrc.workloads.model import Flow, FlowList, Trigger


@dataclass(slots=True)
class _Channel:
    """The QPs that some flows share. The last flow frees the requesters; a responder may still see duplicates."""

    connections: tuple[Connection, ...]
    flows_left: int = 0


@dataclass(slots=True)
class _Supply:
    """An endless flow's messages. None is added from the time `until`."""

    size: int
    under_way: int
    until: int
    status: Status = Status.SUCCESS


class FlowPlayer:
    """It keeps only the flows that this process's GPUs send or receive. A signal between GPUs takes one lookahead."""

    def __init__(self, traffic: Traffic, job: int, name: str, workload: FlowList, lookahead: int) -> None:
        self.total_bytes = sum(flow.endless.expected_size if flow.endless else flow.size for flow in workload.flows)
        self._traffic = traffic
        self._job = job
        self._name = name
        self._lookahead = lookahead
        self._reading = workload.reading
        self._records: dict[int, FlowRecord] = {}
        self._deliveries: dict[int, Delivery] = {}
        self._sending: dict[int, tuple[_Channel, Gate | None]] = {}
        self._receiving: dict[int, tuple[int | None, Gate | None]] = {}  # with each one's size, if it has one
        self._supplies: dict[int, _Supply] = {}
        gates = make_gates(workload.flows)
        self._gates = list(gates.values())
        between: dict[tuple[int, int], dict[Hashable, _Channel]] = defaultdict(dict)
        for number, flow in enumerate(workload.flows):
            known = between[flow.source, flow.destination]
            if flow.connection not in known:
                known[flow.connection] = self._plan_channel(flow, len(known))
            self._add(number, flow, known[flow.connection], gates)

    def resume(self, endpoint: Any, item: int, now: int) -> None:
        if item < 0:
            self._supplies[~item].until = now
            return
        record = self._records[item]
        record.started_at = now
        if (supply := self._supplies.get(item)) is None:
            self._send(endpoint, item, record.size, now)
            return
        record.size = supply.under_way * supply.size
        for _ in range(supply.under_way):
            self._send(endpoint, item, supply.size, now)

    def sent(self, endpoint: Any, item: int, status: Status, now: int) -> None:
        record = self._records[item]
        if (supply := self._supplies.get(item)) is not None:
            if supply.status in (Status.SUCCESS, Status.FLUSHED) and status is not Status.SUCCESS:
                supply.status = status
            status = supply.status
            if status is Status.SUCCESS and now < supply.until:
                record.size += supply.size
                self._send(endpoint, item, supply.size, now)
                return
            supply.under_way -= 1
            if supply.under_way:
                return
        record.status, record.ended_at = status, now
        channel, gate = self._sending.pop(item)
        channel.flows_left -= 1
        for connection in channel.connections if channel.flows_left == 0 else ():
            if (qp := endpoint.find(connection.source_qpn)) is not None:
                endpoint.remove(qp)
        if status is Status.SUCCESS or (gate is not None and gate.trigger.counts_failures):
            self._signal(gate, item, now)

    def delivery(self, source: int, destination: int, flow: int) -> Delivery:
        return self._deliveries[flow]

    def received(self, source: int, destination: int, flow: int, tag: int, size: int, now: int) -> None:
        whole, gate = self._receiving[flow]
        if self._deliveries[flow].delivered == whole:
            self._deliveries[flow].paths_seen = None
            del self._receiving[flow]
            self._signal(gate, flow, now)

    def hear(self, signal: Signal) -> None:
        time, _, _, gate = signal
        self._release(self._gates[gate], time + self._lookahead, is_running=False)

    def account(self) -> JobAccount:
        account = JobAccount.of(self._records, self._deliveries)
        account.reading = self._reading
        return account

    def _send(self, endpoint: Any, flow: int, size: int, now: int) -> None:
        self._traffic.send(endpoint, self._sending[flow][0].connections, (flow, 0), size, self, flow, now)

    def _plan_channel(self, flow: Flow, earlier: int) -> _Channel:
        directory, qps = self._traffic.directory, self._traffic.qps
        ordinals = range(earlier * qps, (earlier + 1) * qps)
        connections = tuple(directory.count_off(self._job, flow.source, flow.destination, each) for each in ordinals)
        for connection in connections if self._traffic.owns(flow.destination) else ():
            directory.expect(connection)
        return _Channel(connections)

    def _add(self, number: int, flow: Flow, channel: _Channel, gates: dict[Trigger, Gate]) -> None:
        if self._traffic.owns(flow.destination):
            self._deliveries[number] = Delivery()
            self._receiving[number] = (None if flow.endless else flow.size, _gate(gates, flow.signals_when_received))
        if self._traffic.owns(flow.source):
            channel.flows_left += 1
            self._sending[number] = (channel, _gate(gates, flow.signals_when_sent))
            record = self._records[number] = FlowRecord(self._name, flow.source, flow.destination, flow.size)
            if (endless := flow.endless) is not None:
                until = NEVER if isinstance(endless.until, Trigger) else endless.until
                self._supplies[number] = _Supply(flow.size, endless.messages, until)
            if flow.waits_for is None:
                self._traffic.schedule(flow.source, flow.start, self, number, is_running=False)
            else:
                record.waits_for = flow.waits_for.name

    def _signal(self, gate: Gate | None, flow: int, now: int) -> None:
        if gate is None:
            return
        if gate.gpu is None:
            self._traffic.signal(None, (now, self._job, flow, gate.number))
        else:
            self._release(gate, now, is_running=True)

    def _release(self, gate: Gate, time: int, is_running: bool) -> None:
        for item in gate.signal():
            if (flow := max(item, ~item)) in self._records:
                self._traffic.schedule(self._records[flow].source, time, self, item, is_running)


def _gate(gates: dict[Trigger, Gate], trigger: Trigger | None) -> Gate | None:
    return None if trigger is None else gates[trigger]
