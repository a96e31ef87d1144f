"""Whole frames: Ethernet, an optional SRv6 header and SRH, IP, UDP and MRC (§7.5.5, §9.3.5)."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from softmrc.protocol import codes
from softmrc.protocol.packet import Packet
from softmrc.wire import datagram, icrc, transport
from softmrc.wire.cursor import Cursor
from softmrc.wire.dscp import DEFAULT_DSCPS, DscpMap, is_marked
from softmrc.wire.errors import MalformedError, NotMrcError, WireError
from softmrc.wire.ip import (
    IN_IPV4,
    IN_IPV6,
    IN_SRH,
    IN_UDP,
    UDP,
    IpHeader,
    IpLayer,
    Ipv6Header,
    Srh,
    decode_ip,
    decode_srh,
    encapsulate,
    require,
)

ROCE_PORT = 4791
MRC_PORTS = (ROCE_PORT, 4971)  # the specification prints both
_ETHERTYPE_IPV4, _ETHERTYPE_IPV6, _ETHERTYPE_VLAN = b"\x08\x00", b"\x86\xdd", b"\x81\x00"


Check = Literal["ok", "bad", "absent"]


@dataclass(frozen=True, slots=True)
class Ethernet:
    destination: bytes
    source: bytes
    vlan_tag: bytes = b""  # its two bytes of priority and identifier


@dataclass(frozen=True, slots=True)
class Frame:
    """A packet and all that wraps it. With no `ethernet`, the bytes start at the outermost IP header.

    `kept` is how much of the UDP payload a trimming switch left. `icrc` is what decoding found.
    """

    packet: Packet
    ip: IpHeader
    ethernet: Ethernet | None = None
    outer: Ipv6Header | None = None
    srh: Srh | None = None
    destination_port: int = ROCE_PORT
    kept: int | None = None
    icrc: Check = "ok"

    def stamped(self, dscps: DscpMap = DEFAULT_DSCPS) -> "Frame":
        """With the packet's EV, class and mark in its IP headers. Both get the label, as either may be read."""
        traffic_class, label = dscps.traffic_class(self.packet.dscp, self.packet.marked), self.packet.ev >> 16
        ip = replace(self.ip, traffic_class=traffic_class)
        return replace(
            self,
            ip=replace(ip, flow_label=label) if isinstance(ip, Ipv6Header) else ip,
            outer=self.outer and replace(self.outer, traffic_class=traffic_class, flow_label=label),
        )

    def encode(self) -> bytes:
        packet = self.packet
        ip_header = self.ip.encode(IN_UDP, packet.udp_length)
        stated_length = packet.trimmed_length if packet.opcode == codes.NACK else 0
        udp_header = UDP.pack(packet.ev & 0xFFFF, self.destination_port, stated_length or packet.udp_length, 0)
        data = udp_header + datagram.sealed(packet, icrc.start(ip_header, udp_header))[: self.kept]
        # A switch that trims rewrites only the outermost length.
        if self.outer is None:
            data = self.ip.encode(IN_UDP, len(data)) + data
        else:
            data = encapsulate(self.outer, self.srh, ip_header + data)
        if self.ethernet is None:
            return data
        tag = self.ethernet.vlan_tag and _ETHERTYPE_VLAN + self.ethernet.vlan_tag
        ethertype = _ETHERTYPE_IPV6 if data[0] >> 4 == 6 else _ETHERTYPE_IPV4
        return self.ethernet.destination + self.ethernet.source + tag + ethertype + data


def decode_ip_packet(data: bytes, dscps: DscpMap = DEFAULT_DSCPS, ports: Collection[int] = MRC_PORTS) -> Frame:
    """With or without the SRv6 header. A bad ICRC is reported in the frame, and raises nothing."""
    outermost = decode_ip(memoryview(data))
    outer, srh, inner = _unwrap(outermost)
    if inner.next_header != IN_UDP:
        raise NotMrcError(f"IP protocol {inner.next_header}")
    require(inner.payload, UDP.size, "a UDP header")
    source_port, destination_port, stated_length, _ = UDP.unpack_from(inner.payload)
    if destination_port not in ports:
        raise NotMrcError(f"UDP port {destination_port}")

    # Only its DSCP tells a trimmed packet. Any other takes its extent from IP, as a trim NACK's UDP length lies.
    role = dscps.role(outermost.header.traffic_class)
    trimmed = role >= codes.DSCP_TRIMMED
    udp_length = stated_length if trimmed else inner.payload_length
    body = inner.payload[UDP.size : udp_length]
    if not trimmed and len(inner.payload) < udp_length:
        problem = f"the IP header promises {udp_length} bytes, and {len(inner.payload)} follow"
        raise MalformedError(problem, bytes(body), "bad")
    length = max(udp_length - UDP.size - icrc.SIZE, 0)
    check: Check = "absent"
    if not trimmed:
        good = datagram.has_good_icrc(Cursor(bytearray(body)), icrc.start(inner.raw, inner.payload[: UDP.size]))
        check = "ok" if good else "bad"
    try:
        packet = transport.decode(body[:length], length)
    except WireError as error:
        raise MalformedError(str(error), bytes(body), check) from None
    packet.udp_length = udp_length
    packet.trimmed_length = stated_length if packet.opcode == codes.NACK and stated_length != udp_length else 0
    packet.dscp = role
    packet.marked = is_marked(outermost.header.traffic_class) or is_marked(inner.header.traffic_class)
    label = inner.header.flow_label if isinstance(inner.header, Ipv6Header) else 0
    packet.ev = (label & 0xFFFF) << 16 | source_port

    return Frame(packet, inner.header, None, outer, srh, destination_port, len(body) if trimmed else None, check)


def _unwrap(layer: IpLayer) -> tuple[Ipv6Header | None, Srh | None, IpLayer]:
    if not isinstance(layer.header, Ipv6Header) or layer.next_header not in (IN_IPV4, IN_IPV6, IN_SRH):
        return None, None, layer
    srh, next_header, rest = None, layer.next_header, layer.payload
    if next_header == IN_SRH:
        srh, next_header, rest = decode_srh(rest)
    if next_header not in (IN_IPV4, IN_IPV6):
        raise NotMrcError(f"IP protocol {next_header} after an SRH")
    return layer.header, srh, decode_ip(rest)
