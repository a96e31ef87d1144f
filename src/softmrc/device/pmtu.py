"""How much payload fits in a packet."""

from softmrc.errors import InputError
from softmrc.protocol import codes
from softmrc.protocol.packet import Packet
from softmrc.protocol.settings import PMTUS

MTU_PROBE_QPN = 0  # no QP has it
_LONGEST_HEADERS = codes.WRITE_LENGTH + 8  # from UDP's on, with a timestamp and an immediate


def largest_pmtu(room: int) -> int:
    """Given the longest UDP length that a path takes."""
    if room - _LONGEST_HEADERS < PMTUS[0]:
        raise InputError(
            f"a plane's MTU leaves room for {room - _LONGEST_HEADERS} bytes, and MRC needs {PMTUS[0]}; raise it"
        )
    return max(pmtu for pmtu in PMTUS if pmtu <= room - _LONGEST_HEADERS)


def mtu_probe(peer: int, plane: int, pmtu: int) -> Packet:
    """The longest packet of this PMTU, to see whether it gets through."""
    packet = Packet()
    packet.destination, packet.plane, packet.dqp = peer, plane, MTU_PROBE_QPN
    packet.opcode, packet.ts = codes.WRITE_ONLY_IMM, True
    packet.payload_length = packet.dmalen = pmtu
    packet.udp_length = pmtu + _LONGEST_HEADERS
    return packet
