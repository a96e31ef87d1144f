"""IPv4, IPv6, the segment routing header (RFC 8754) and UDP."""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address
from struct import Struct, unpack

from softmrc.wire.errors import NotMrcError, WireError

IN_IPV4, IN_UDP, IN_IPV6, IN_SRH = 4, 17, 41, 43  # next-header values
UDP = Struct("!HHHH")  # source port, destination port, length, checksum

_IPV4 = Struct("!BBHHHBBH4s4s")
_IPV6 = Struct("!IHBB16s16s")
_SRH = Struct("!BBBBBBH")
_DONT_FRAGMENT = 0x4000
_SEGMENT_ROUTING = 4


def require(data: memoryview, size: int, what: str) -> None:
    if len(data) < size:
        raise WireError(f"{what} needs {size} bytes, and {len(data)} are left")


@dataclass(frozen=True, slots=True)
class Ipv4Header:
    source: IPv4Address
    destination: IPv4Address
    traffic_class: int = 0
    hop_limit: int = 64
    identification: int = 0
    dont_fragment: bool = True
    options: bytes = b""

    def encode(self, next_header: int, payload_length: int) -> bytes:
        size = _IPV4.size + len(self.options)
        start = (0x40 | size // 4, self.traffic_class, size + payload_length, self.identification)
        middle = (_DONT_FRAGMENT * self.dont_fragment, self.hop_limit, next_header)
        addresses = (self.source.packed, self.destination.packed)
        total = sum(unpack(f"!{size // 2}H", _IPV4.pack(*start, *middle, 0, *addresses) + self.options))
        while total >> 16:
            total = (total & 0xFFFF) + (total >> 16)
        return _IPV4.pack(*start, *middle, total ^ 0xFFFF, *addresses) + self.options


@dataclass(frozen=True, slots=True)
class Ipv6Header:
    source: IPv6Address
    destination: IPv6Address
    traffic_class: int = 0
    hop_limit: int = 64
    flow_label: int = 0

    def encode(self, next_header: int, payload_length: int) -> bytes:
        first = 6 << 28 | self.traffic_class << 20 | self.flow_label
        return _IPV6.pack(
            first, payload_length, next_header, self.hop_limit, self.source.packed, self.destination.packed
        )


IpHeader = Ipv4Header | Ipv6Header


@dataclass(frozen=True, slots=True)
class IpLayer:
    """A decoded IP header, and where it sits. `payload` is shorter than `payload_length` if it was cut."""

    header: IpHeader
    raw: memoryview
    next_header: int
    payload_length: int
    payload: memoryview


def decode_ip(data: memoryview) -> IpLayer:
    require(data, 1, "an IP header")
    header: IpHeader
    if data[0] >> 4 == 6:
        require(data, _IPV6.size, "an IPv6 header")
        first, length, next_header, hop_limit, source, destination = _IPV6.unpack_from(data)
        size = _IPV6.size
        header = Ipv6Header(
            IPv6Address(source), IPv6Address(destination), (first >> 20) & 0xFF, hop_limit, first & 0xFFFFF
        )
    elif data[0] >> 4 == 4:
        size = (data[0] & 0x0F) * 4
        require(data, max(size, _IPV4.size), "an IPv4 header")
        _, tos, total, ident, fragment, ttl, next_header, _, source, destination = _IPV4.unpack_from(data)
        if not _IPV4.size <= size <= total:
            raise WireError(f"an IPv4 header of {size} bytes cannot open a packet of {total}")
        if fragment & 0x3FFF:
            raise NotMrcError("an IPv4 fragment")
        length = total - size
        options = bytes(data[_IPV4.size : size])
        header = Ipv4Header(
            IPv4Address(source), IPv4Address(destination), tos, ttl, ident, bool(fragment & _DONT_FRAGMENT), options
        )
    else:
        raise NotMrcError(f"IP version {data[0] >> 4}")
    return IpLayer(header, data[:size], next_header, length, data[size : size + length])


@dataclass(frozen=True, slots=True)
class Srh:
    """`segments` are in wire order, the last to be visited first."""

    segments: tuple[IPv6Address, ...]
    segments_left: int
    flags: int = 0
    tag: int = 0
    tlvs: bytes = b""

    def encode(self, next_header: int) -> bytes:
        body = b"".join(segment.packed for segment in self.segments) + self.tlvs
        last_entry = len(self.segments) - 1
        fields = (len(body) // 8, _SEGMENT_ROUTING, self.segments_left, last_entry, self.flags, self.tag)
        return _SRH.pack(next_header, *fields) + body


def encapsulate(outer: Ipv6Header, srh: Srh | None, packet: bytes) -> bytes:
    """An IP packet within SRv6's outer header."""
    inner = IN_IPV6 if packet[0] >> 4 == 6 else IN_IPV4
    payload = (srh.encode(inner) if srh else b"") + packet
    return outer.encode(IN_SRH if srh else inner, len(payload)) + payload


def decode_srh(data: memoryview) -> tuple[Srh, int, memoryview]:
    """The header, its next-header value, and what follows it."""
    require(data, _SRH.size, "an SRH")
    next_header, words, kind, segments_left, last_entry, flags, tag = _SRH.unpack_from(data)
    if kind != _SEGMENT_ROUTING:
        raise NotMrcError(f"a routing header of type {kind}")
    size = _SRH.size + 8 * words
    require(data, size, "the SRH")
    segments_end = _SRH.size + 16 * (last_entry + 1)
    if segments_end > size:
        raise WireError(f"an SRH of {size} bytes cannot hold {last_entry + 1} segments")
    segments = tuple(IPv6Address(bytes(data[at : at + 16])) for at in range(_SRH.size, segments_end, 16))
    return Srh(segments, segments_left, flags, tag, bytes(data[segments_end:size])), next_header, data[size:]
