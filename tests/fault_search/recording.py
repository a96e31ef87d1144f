"""Runs a scenario with a tap on every link, and keeps what each packet did."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from softmrc import Result, Scenario
from softmrc.engines.observer import Observer
from softmrc.engines.packet.model import design_of
from softmrc.engines.packet.partition import Partition
from softmrc.fabric.topology import GPU, Link
from softmrc.protocol import codes
from softmrc.protocol.packet import is_write
from softmrc.results.run import Run

# Only links with a fault are tapped, which keeps the tap off the simulator's hot path. This one does nothing.
_EVERY_LINK = {"target": "plane*", "kind": "slow", "factor": 1}
_MOST_HOPS = 1_500_000
_MOST_IDLE_REPORTS = 2_000_000


class EndlessRunError(Exception):
    pass


class TooLargeError(Exception):
    """It has more hops than are worth keeping."""


class Hop(NamedTuple):
    link: Link
    start: int
    end: int
    size: int
    is_lost: bool
    is_trimmed: bool
    is_late: bool  # sent after the run's end, while the fabric was emptied


class Journey:
    """A packet as it left its first port, and the links that it took. A NIC that reuses the object begins another."""

    def __init__(self, packet):
        self.source, self.destination, self.dqp = packet.source, packet.destination, packet.dqp
        self.plane, self.ev, self.opcode, self.psn = packet.plane, packet.ev, packet.opcode, packet.psn
        self.is_data = is_write(packet.opcode)
        self.rtx, self.payload_length = packet.rtx, packet.payload_length
        if packet.opcode == codes.SACK:
            self.cack_psn, self.sack_offset, self.sack_bitmap = packet.cack_psn, packet.sack_offset, packet.sack_bitmap
        self.is_marked = self.is_trimmed = False
        self.hops = []

    def __str__(self):
        ends = f"from gpu{self.source} to gpu{self.destination}"
        return f"opcode {self.opcode:#x}, PSN {self.psn}, {ends} at {self.hops[0].start} ps"


@dataclass
class Recording:
    """`result` is as the run ended. `settled` is the same run once the packets still on their way have arrived."""

    design: object
    layout: object
    result: Result
    settled: Run
    journeys: list[Journey]
    requesters: dict  # each connection's QP
    failed_at: dict  # when each connection that failed did so
    random_flaps: dict  # by upward link: for each fault, the times at which it goes down and comes up


def record(table):
    design = design_of(Scenario.from_dict(table | {"faults": [*table.get("faults", ()), _EVERY_LINK]}))
    tap = design.link_tap = _Tap()
    partition = Partition(design, design.workloads(), None, Observer(progress=tap.mind_progress))
    network = partition.traffic.network
    tap.link_of = cache(network.layout.link)
    requesters, failed_at = _watch_connections(partition.traffic)
    flaps = {
        link: [fault.changes for fault in network.faults.on(link) if fault.changes]
        for link in network.faults.flapping_links
    }
    result = Run.of(design, [partition.run()]).result

    # A port that flaps for ever would send Port Status Updates for ever.
    for fault in network.faults.all():
        fault.changes = []
    tap.is_late, tap.hops = True, 0
    partition.traffic.pending += 1
    settled = Run.of(design, [partition.run()])
    return Recording(design, network.layout, result, settled, tap.finish(), requesters, failed_at, flaps)


class _Tap:
    def __init__(self):
        self.link_of = None
        self.is_late = False
        self._journeys = []
        self._latest = {}  # by packet
        self.hops = self._idle_reports = 0

    def __call__(self, port, packet, start, end, is_lost):
        link = self.link_of(port)
        journey = self._latest.get(packet)
        if journey is None or link.sender.tier == GPU:
            journey = self._latest[packet] = Journey(packet)
            self._journeys.append(journey)
        journey.is_marked, journey.is_trimmed = packet.marked, packet.dscp >= codes.DSCP_TRIMMED
        journey.hops.append(Hop(link, start, end, packet.size, is_lost, journey.is_trimmed, self.is_late))
        self._idle_reports = 0
        self.hops += 1
        if self.hops > _MOST_HOPS:
            if self.is_late:
                raise EndlessRunError(f"packets still cross links at {start} ps, long after the work has ended")
            raise TooLargeError

    def mind_progress(self, done, total, now):
        self._idle_reports += 1
        if self._idle_reports > _MOST_IDLE_REPORTS:
            raise EndlessRunError(f"time passes, to {now} ps, and nothing is sent")

    def finish(self):
        # A header that is dropped in the switch that trimmed it shows on no link.
        for packet, journey in self._latest.items():
            if journey.hops[-1].link.receiver.tier != GPU:
                journey.is_trimmed = packet.dscp >= codes.DSCP_TRIMMED
        return self._journeys


def _watch_connections(traffic):
    requesters, failed_at, by_qpn = {}, {}, {}
    opener = traffic.network.qp_factory
    open_requester, complete = opener.open_requester, traffic.complete

    def opening(endpoint, connection):
        by_qpn[connection.source, connection.source_qpn] = connection
        requesters[connection] = open_requester(endpoint, connection)
        return requesters[connection]

    def completing(endpoint, completion, now):
        if completion.status.name != "SUCCESS":
            failed_at.setdefault(by_qpn[endpoint.outbox.node, completion.qpn], (now, completion.status))
        complete(endpoint, completion, now)

    opener.open_requester, traffic.complete = opening, completing
    return requesters, failed_at
