"""A port's rate and its two queues, as commands for `tc`."""

from typing import NamedTuple

from softmrc.errors import InputError
from softmrc.fabric.spec import FabricSpec
from softmrc.fabric.topology import GPU, Link, Topology
from softmrc.lab.network import MTU, VethPort
from softmrc.units import NANOSECOND, SECOND, format_size

FRAMING = 24  # the FCS, preamble and gap that a wire would add
CONTROL_CLASS, DATA_CLASS = 0x1_0010, 0x1_0020
_FULL_FRAME = MTU + 14 + FRAMING
# A fabric's own BDP would be no guide here: its links have no latency, and its hosts pause for milliseconds.
_QUEUE_SECONDS = 0.010
_QUEUE_BYTES = (16 * _FULL_FRAME, 4 * 2**20)
# After a timer that fired late, a port may catch up by this much.
_BURST_SECONDS = 0.002
_SWITCH_SLACK = 3 * _FULL_FRAME
_LEAST_RATE = 10_000


class QueueDepths(NamedTuple):
    """In the nanoseconds that they take to drain, so that they follow a port's rate."""

    queue: int
    ecn_min: int
    ecn_max: int


def sized(fabric: FabricSpec) -> FabricSpec:
    """With the lab's defaults for the queue's size and its thresholds filled in."""
    queue = fabric.queue
    if queue is None:
        queue = min(max(int(fabric.link_rate / 8 * _QUEUE_SECONDS), _QUEUE_BYTES[0]), _QUEUE_BYTES[1])
    elif queue < _FULL_FRAME:
        raise InputError(f"fabric.queue: {format_size(queue)} holds no full packet; make it at least {_FULL_FRAME}")
    ecn_max = max(queue * 4 // 5, fabric.ecn_min or 0) if fabric.ecn_max is None else fabric.ecn_max
    ecn_min = min(queue // 5, ecn_max) if fabric.ecn_min is None else fabric.ecn_min
    return fabric.model_copy(update={"queue": queue, "ecn_min": ecn_min, "ecn_max": ecn_max})


def depths(fabric: FabricSpec) -> QueueDepths:
    """Of a fabric that has been `sized`."""
    sizes = (fabric.queue, fabric.ecn_min, fabric.ecn_max)
    return QueueDepths(*(min((size or 0) * 8 * 10**9 // fabric.link_rate, 2**46) for size in sizes))


def round_trip(fabric: FabricSpec) -> int:
    """For the hosts to assume. A window then outlasts their pauses, and NSCC's target delay still fits a queue."""
    return min(depths(fabric).queue * NANOSECOND, int(_QUEUE_SECONDS * SECOND)) // 2


def rate(topology: Topology, link: Link, factor: float) -> int:
    return max(round(topology.rate(link.sender.tier, link.receiver.tier) * factor), _LEAST_RATE)


def creation(port: VethPort, bits_per_second: int) -> list[str]:
    root = f"qdisc add dev {port.interface} root handle 1: htb default {DATA_CLASS & 0xFFFF:x}"
    return [root, *shaping(port, bits_per_second)]


def shaping(port: VethPort, bits_per_second: int) -> list[str]:
    """As in the simulator, control packets go first, but leave waiting data half of the link.

    Each bucket that runs dry costs a timer interrupt per packet, which is dearer than forwarding it. So data has no
    bucket of its own and only borrows, and a switch passes a NIC's whole burst on.
    """
    burst = max(int(bits_per_second / 8 * _BURST_SECONDS), _FULL_FRAME)
    if port.link.sender.tier != GPU:
        burst += _SWITCH_SLACK
    start = f"class replace dev {port.interface} parent"
    common = f"cburst {burst} overhead {FRAMING} quantum {_FULL_FRAME}"
    leaf = f"ceil {2 * bits_per_second}bit {common}"
    # A class that is within its own rate goes before any that borrows, whatever their priorities.
    control, data = (f"{start} 1:1 classid 1:{number & 0xFFFF:x} htb" for number in (CONTROL_CLASS, DATA_CLASS))
    return [
        f"{start} 1: classid 1:1 htb rate {bits_per_second}bit burst {burst} {common}",
        f"{control} rate {bits_per_second // 2}bit burst {burst} prio 1 {leaf}",
        f"{data} rate 8bit burst 1 prio 0 {leaf}",
    ]
