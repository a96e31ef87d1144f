"""The two ends of the codec that the product has no use for."""

from dataclasses import replace

from softmrc.wire import transport
from softmrc.wire.cursor import Cursor
from softmrc.wire.dscp import DEFAULT_DSCPS
from softmrc.wire.errors import NotMrcError
from softmrc.wire.frame import MRC_PORTS, Ethernet, decode_ip_packet
from softmrc.wire.ip import require


def encode_headers(packet):
    """Everything from the BTH up to the payload."""
    body = packet.payload_length + transport.pad_length(packet) if transport.carries_payload(packet.opcode) else 0
    out = Cursor(bytearray(64 + body))
    transport.put(out, packet)
    return bytes(out.view[: out.at - body])


def decode_ethernet(data, dscps=DEFAULT_DSCPS, ports=MRC_PORTS):
    """A frame without its FCS."""
    tagged = data[12:14] == b"\x81\x00"
    size = 18 if tagged else 14
    require(memoryview(data), size, "an Ethernet header")
    if data[size - 2 : size] not in (b"\x08\x00", b"\x86\xdd"):
        raise NotMrcError(f"EtherType 0x{data[size - 2 : size].hex()}")
    ethernet = Ethernet(data[:6], data[6:12], data[14:16] if tagged else b"")
    return replace(decode_ip_packet(data[size:], dscps, ports), ethernet=ethernet)
