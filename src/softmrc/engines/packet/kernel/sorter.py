# cython: boundscheck=False, cdivision=True
"""Puts a stage's arrivals in their nodes' inboxes, in order."""

from array import array

from softmrc.engines.packet.kernel import hints
from softmrc.engines.packet.kernel.builder import Builder
from softmrc.engines.packet.kernel.zone import Node, Stage, Zone
from softmrc.protocol import codes
from softmrc.protocol.packet import Packet

_FEW = 12
_AHEAD = 24
_PACKETS_IN_CACHE = 2048
_LATER = -1


class Sorter:
    """A counting sort spreads the packets over short stretches of time, about two packets to each.

    Taken from the latest back, nearly every packet then belongs at the front of its inbox. Comparing packets
    with each other would cost several mispredicted branches apiece.
    """

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._make_room(64)

    def deliver(self, zone: Zone, stage: Stage, end: int) -> None:
        """The packets that arrive before `end`."""
        packets = stage.coming
        if len(packets) <= _FEW:
            self._deliver_few(zone, stage, end)
            return
        count = self._order_by_time(stage, end)
        for place in range(count - 1, -1, -1):
            if count > _PACKETS_IN_CACHE and place >= _AHEAD:
                hints.prefetch_item(packets, self._order[place - _AHEAD])
            self._put_in_inbox(zone, stage, packets[self._order[place]])

    def _deliver_few(self, zone: Zone, stage: Stage, end: int) -> None:
        packets = stage.coming
        stage.coming = []
        stage.first_arrival = codes.NEVER
        for position in range(len(packets) - 1, -1, -1):
            packet = packets[position]
            if packet.time < end:
                self._put_in_inbox(zone, stage, packet)
            else:
                stage.coming.append(packet)
                stage.first_arrival = min(stage.first_arrival, packet.time)

    def _put_in_inbox(self, zone: Zone, stage: Stage, packet: Packet) -> None:
        node: Node = stage.nodes[packet.hop]
        if node is None:
            node = self._builder.add_node(zone, stage, packet.hop)
        if node.inbox is None:
            stage.wake(packet.hop, packet.time)
            node.inbox = packet
        elif packet.time < node.inbox.time or _precedes(packet, node.inbox):
            packet.next = node.inbox
            node.inbox = packet
        else:
            _insert_after(node.inbox, packet)

    def _order_by_time(self, stage: Stage, end: int) -> int:
        """Leave only later packets in the stage. Returns how many there were besides, and fills `_order`."""
        packets = stage.coming
        count = len(packets)
        if count >= len(self._order):
            self._make_room(2 * count)
        start = stage.first_arrival
        stretches = count // 2 + 1
        scale = (stretches - 1) / float(end - start)
        later: list[Packet] = []
        stage.first_arrival = codes.NEVER
        for position in range(min(stage.cold, _AHEAD)):
            hints.prefetch_item(packets, position)
        for stretch in range(stretches):
            self._places[stretch] = 0
        for position in range(count):
            if position + _AHEAD < stage.cold:
                hints.prefetch_item(packets, position + _AHEAD)
            packet = packets[position]
            if packet.time < end:
                stretch = int((packet.time - start) * scale)
                self._places[stretch] += 1
            else:
                stretch = _LATER
                later.append(packet)
                stage.first_arrival = min(stage.first_arrival, packet.time)
            self._stretches[position] = stretch
        stage.coming = later
        stage.cold = len(later)
        arrived = 0
        for stretch in range(stretches):
            self._places[stretch], arrived = arrived, arrived + self._places[stretch]
        for position in range(count):
            stretch = self._stretches[position]
            if stretch != _LATER:
                self._order[self._places[stretch]] = position
                self._places[stretch] += 1
        return arrived

    def _make_room(self, count: int) -> None:
        self._stretches = array("i", [0]) * count
        self._places = array("i", [0]) * count
        self._order = array("i", [0]) * count


def _precedes(one: Packet, other: Packet) -> bool:
    # A port delivers one packet at a time, so this order is total.
    return one.time < other.time or (one.time == other.time and one.last_port < other.last_port)


def _insert_after(before: Packet, packet: Packet) -> None:
    while before.next is not None and _precedes(before.next, packet):
        before = before.next
    packet.next = before.next
    before.next = packet
