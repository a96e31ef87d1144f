"""Where each header has its reserved bits, and what the codec writes around a packet."""

from ipaddress import IPv4Address, IPv6Address

import pytest

from softmrc.protocol import codes
from softmrc.protocol.packet import Packet
from softmrc.wire import transport
from softmrc.wire.dscp import DscpMap
from softmrc.wire.errors import WireError
from softmrc.wire.frame import Frame, decode_ip_packet
from softmrc.wire.ip import Ipv4Header, Ipv6Header

from support.wire import encode_headers

V4 = Ipv4Header(IPv4Address("192.0.2.1"), IPv4Address("192.0.2.2"))
V6 = Ipv6Header(IPv6Address("fd00::1"), IPv6Address("fd00::2"))
# After the opcode, a one for each bit that has a meaning. The pad count and the version are left at 0.
BTH = "80ffff 00ffffff b0ffffff"
MEANINGFUL = {
    0xCB: "ffffffff ffff800f ffffffffffffffff ffffffff ffffffff ffffffff",
    0xD1: "ffffffff",
    0xD8: "000300ff ffffffff 00000000 ffff800f",
    0xD9: "000c" + "00" * 26 + "ffff" + "00" * 6,
    0xDC: "0062ffff ffffffff ffffffff 00ffffff 00ffffff ffffffffffffffff ffff7fff ffffffff",
    0xDD: "0000ffff ffffffff ffffffff 00ffffff 2000ffff",  # its cc_type is always 2
    0xDE: "000000ff ffff0000 ffffffff ffff800f",
}


def ack(**fields):
    packet = Packet()
    for name, value in {"opcode": codes.ACK, "udp_length": 28, "ev": 0xABCDC001, **fields}.items():
        setattr(packet, name, value)
    return packet


@pytest.mark.parametrize("opcode", MEANINGFUL)
def test_reserved_bits_are_ignored_and_sent_as_zero(opcode):
    expected = bytes([opcode]) + bytes.fromhex(BTH + MEANINGFUL[opcode])
    ones = bytes([opcode, 0xC0]).ljust(len(expected), b"\xff")
    assert encode_headers(transport.decode(memoryview(ones), len(ones))) == expected


def test_another_version_of_the_bth_is_refused():
    with pytest.raises(WireError, match="version is 1"):
        transport.decode(memoryview(bytes([codes.ACK, 1]) + bytes(14)), 16)


@pytest.mark.parametrize("port", [4791, 4971])
def test_udp_has_the_evs_port_and_no_checksum_and_either_default_port_is_read(port):
    data = Frame(ack(), V6, destination_port=port).encode()
    assert data[40:48] == b"\xc0\x01" + port.to_bytes(2) + b"\x00\x1c\x00\x00"
    assert decode_ip_packet(data).destination_port == port


@pytest.mark.parametrize(("ip", "ev"), [(V6, 0xABCDC001), (V4, 0xC001)])
def test_an_ev_is_the_flow_label_and_the_source_port_or_over_ipv4_the_port_alone(ip, ev):
    frame = decode_ip_packet(Frame(ack(), ip, outer=V6).stamped().encode())
    assert (frame.packet.ev, frame.outer.flow_label) == (ev, 0xABCD)


def test_each_class_takes_the_dscp_that_it_is_given_and_all_but_control_may_be_marked():
    dscps = DscpMap(no_trim=1, trimmable=2, trimmable_retx=3, control=4, trimmed=5, trimmed_lasthop=6)
    frames = [Frame(ack(dscp=role), V6).stamped(dscps).encode() for role in range(6)]
    classes = [divmod(int.from_bytes(data[:2]) >> 4 & 0xFF, 4) for data in frames]
    assert classes == [(1, 2), (2, 2), (3, 2), (4, 0), (5, 2), (6, 2)]
    assert [decode_ip_packet(data, dscps).packet.dscp for data in frames] == list(range(6))
