# cython: boundscheck=False, cdivision=True
"""A zone is the nodes that run together for a round, on one process. Those of one kind form a stage."""

from array import array
from typing import Any

from softmrc.engines.packet.kernel import hints
from softmrc.fabric.faults import LinkFaults
from softmrc.protocol import codes
from softmrc.protocol.packet import Packet

BLOCK = 16
_BLOCK_BITS = 4


class Node:
    """A NIC, an egress port or a switch. `inbox` is a chain of the packets for its coming run, in order of arrival."""

    def __init__(self) -> None:
        self.inbox: Packet | None = None

    def advance(self, zone: "Zone", end: int) -> int:
        """Take the inbox, and do all else that falls before `end`. Returns when there is more to do."""
        raise NotImplementedError

    def prefetch(self) -> None:
        """In a large run: this NIC runs next."""

    def note_footprint(self, notes: bytearray | None) -> None:
        """In a large run: it has just run. After its last run of a round, `notes` takes what its next will need."""

    def discard_packets(self) -> None:
        """One at a time, since freeing a long chain at once would overflow the C stack."""
        while self.inbox is not None:
            self.inbox = self.inbox.next


class Stage:
    """Each node has a slot, and is made when it first has work. The stage's clock is `lag` behind the NICs'.

    `due` is when each node next has work of its own, and `block_due` the earliest of each BLOCK of them, so
    that idle ones cost next to nothing. `coming` has the packets, each for slot `hop`, in no order.
    `port_profile` is the builder's, for what the stage's ports share.
    """

    def __init__(self, slots: int, lag: int, first_port: int = 0, port_profile: Any = None) -> None:
        self.first_port = first_port
        self.port_profile = port_profile
        self.lag = lag
        self.coming: list[Packet] = []
        self.first_arrival = codes.NEVER
        self.cold = 0  # how many of those have been waiting since an earlier run
        self.footprint = hints.new_notes()  # of the nodes that last ran, and of their queues
        blocks = (slots + BLOCK - 1) // BLOCK
        self.nodes: list[Any] = [None] * (blocks * BLOCK)
        self.due = array("q", [codes.NEVER]) * (blocks * BLOCK)
        self.block_due = array("q", [codes.NEVER]) * blocks

    def post(self, slot: int, packet: Packet) -> None:
        packet.hop = slot
        self.coming.append(packet)
        self.first_arrival = min(self.first_arrival, packet.time)

    def wake(self, slot: int, time: int) -> None:
        self.due[slot] = min(self.due[slot], time)
        self.block_due[slot >> _BLOCK_BITS] = min(self.block_due[slot >> _BLOCK_BITS], time)

    def next_due(self) -> int:
        """On the NICs' clock."""
        soonest = self.first_arrival
        for block in range(len(self.block_due)):
            soonest = min(soonest, self.block_due[block])
        return soonest if soonest == codes.NEVER else soonest + self.lag


_UNUSED = Stage(0, 0)


class Zone:
    """A round runs `entry`, which takes the mail; then `downlinks` and `nics` by turns; and then `exit`.

    Ports are numbered through the whole fabric. `faults` has those of the zone's whose links have any, where the
    builder keeps them so.
    """

    def __init__(
        self,
        number: int,
        first_gpu: int,
        entry: Stage,
        downlinks: Stage = _UNUSED,
        nics: Stage = _UNUSED,
        exit: Stage = _UNUSED,
    ) -> None:
        self.number = number
        self.first_gpu = first_gpu
        self.entry = entry
        self.downlinks = downlinks
        self.nics = nics
        self.exit = exit
        self.stages = [stage for stage in (entry, downlinks, nics, exit) if stage is not _UNUSED]
        self.faults: dict[int, LinkFaults] = {}
