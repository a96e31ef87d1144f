import re
from contextlib import suppress
from dataclasses import replace
from ipaddress import IPv4Address, IPv6Address, IPv6Network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from softmrc.protocol import codes
from softmrc.protocol.packet import Packet
from softmrc.wire import transport, usid
from softmrc.wire.errors import NotMrcError, WireError
from softmrc.wire.frame import Ethernet, Frame, decode_ip_packet
from softmrc.wire.ip import Ipv4Header, Ipv6Header, Srh

from support.engine import pair
from support.wire import decode_ethernet, encode_headers

BLOCK = IPv6Network("fcbb:bb00::/32")
V4 = Ipv4Header(IPv4Address("192.0.2.1"), IPv4Address("192.0.2.2"))
V6 = Ipv6Header(IPv6Address("fd00::1"), IPv6Address("fd00::2"))
OUTER = Ipv6Header(IPv6Address("fd00::1"), IPv6Address("fcbb:bb00:1:2:3::"))
SRH = Srh((IPv6Address("fcbb:bb00:7::"),), 1)
ETHERNET = Ethernet(bytes(range(6)), bytes(range(6, 12)))
STACKS = [
    {"ip": ip, "outer": outer, "srh": srh, "ethernet": ETHERNET}
    for ip in (V4, V6)
    for outer, srh in ((None, None), (OUTER, None), (OUTER, SRH))
]


def bits(width):
    return st.integers(0, 2**width - 1)


SIGNED = st.integers(-(2**15), 2**15 - 1)
STAMP = {"tx_timestamp": bits(16), "tsr": st.booleans(), "ftype": bits(4)}
IDS = {"spdcid": bits(16), "dpdcid": bits(16)}
WRITE = {"rqmsn": bits(16), "msn": bits(16), "va": bits(64), "r_key": bits(32), "dmalen": bits(32)}
WRITE |= {"payload": st.binary(max_size=40), "ts": st.just(True), **STAMP}
BODIES = {
    **dict.fromkeys((0xC6, 0xC7, 0xC8, 0xCA), WRITE),
    **dict.fromkeys((0xC9, 0xCB), WRITE | {"imm": bits(32)}),
    0xD1: {"syndrome": bits(8), "msn": bits(24)},
    0xD8: {"op": bits(2), "vendor_info": bits(8), "port_status_mask": bits(32), **STAMP},
    0xD9: {"op": bits(2), "tx_timestamp": bits(16)},
    0xDC: {"m": bits(2), "pr": st.booleans(), "ack_psn_offset": SIGNED, "entropy": bits(32), "cack_psn": bits(24)}
    | {"mpr": bits(8), "sack_offset": SIGNED, "sack_bitmap": bits(64), "tx_timestamp": bits(16), **IDS}
    | {"ooo_count": bits(15), "restore_cwnd": st.booleans(), "rcv_cwnd_pen": bits(7), "rcvd_bytes": bits(24)},
    0xDD: {"nack_reason": bits(8), "vendor_info": bits(8), "entropy": bits(32), "nack_psn": bits(24), **IDS}
    | {"tx_timestamp": bits(16), "trimmed_length": st.sampled_from([0, 4140])},
    0xDE: {"vendor_info": bits(8), "probe_id": bits(16), **IDS, **STAMP},
}
BTH = {"se": st.booleans(), "p_key": bits(16), "dqp": bits(24), "psn": bits(24), "ar": st.booleans()}
BTH |= {"rtx": st.booleans(), "ev": bits(16), "marked": st.booleans(), "dscp": st.integers(0, 3)}
FIELDS = st.one_of(st.fixed_dictionaries(BTH | body | {"opcode": st.just(opcode)}) for opcode, body in BODIES.items())


def packet_of(**fields):
    packet = Packet()
    for name, value in fields.items():
        setattr(packet, name, value)
    packet.payload_length = len(fields.get("payload", b""))
    packet.udp_length = 12 + len(encode_headers(packet)) + packet.payload_length + transport.pad_length(packet)
    return packet


def full_write():
    return packet_of(opcode=0xC7, psn=7, dqp=9, ev=0xABCDC001, dmalen=9000, payload=bytes(4096), dscp=1)


@given(FIELDS, st.sampled_from(STACKS))
def test_every_packet_survives_every_stack(fields, stack):
    data = Frame(packet_of(**fields), **stack).stamped().encode()
    frame = decode_ethernet(data)
    assert {name: getattr(frame.packet, name) for name in fields} == fields
    assert (frame.icrc, frame.srh, frame.encode()) == ("ok", stack["srh"], data)


@pytest.mark.parametrize(
    ("opcode", "length"),
    [(0xC6, 44), (0xC9, 48), (0xD1, 28), (0xD8, 40), (0xD9, 60), (0xDC, 60), (0xDD, 44), (0xDE, 40)],
)
def test_udp_lengths(opcode, length):
    assert packet_of(opcode=opcode).udp_length == length


def test_an_endpoint_response_has_its_op_and_timestamp_where_table_7_23_puts_them():
    eeth = encode_headers(packet_of(opcode=0xD9, op=1, tx_timestamp=0xBEEF))[12:]
    assert eeth == b"\0\x04" + bytes(26) + b"\xbe\xef" + bytes(6)


def test_the_worked_example_and_the_engines_own_sack_for_it(reference_data):
    blocks = re.findall(r"```text\n(.*?)```", (reference_data / "mrc/wire.md").read_text(), re.DOTALL)
    write, sack = (bytes.fromhex("".join(re.findall(r"\b[0-9a-f]{8}\b", block))) for block in blocks)
    frame, answer = decode_ip_packet(write), decode_ip_packet(sack)
    assert (frame.icrc, answer.icrc, frame.encode(), answer.encode()) == ("ok", "ok", write, sack)
    packet = frame.packet
    assert (packet.psn, packet.msn, packet.imm, packet.ev, packet.payload) == (102, 3, 42, 0xABCDC001, b"abc")
    assert (packet.ar, packet.tx_timestamp, packet.dqp, packet.va, packet.r_key) == (True, 0x1234, 0x22, 0x1000, 0x77)

    _, responder = pair()
    packet.dqp, packet.marked = 0x12, True
    (ours,) = responder.take([packet])
    ours.dpdcid, ours.ev = 0x22, 0xC002
    assert Frame(ours, answer.ip).stamped().encode() == sack


@pytest.mark.parametrize("ip", [V4, V6])
def test_scapy_computes_the_same_checksums(ip):
    from scapy.contrib.roce import BTH
    from scapy.layers.inet import IP
    from scapy.layers.l2 import Ether

    data = Frame(full_write(), ip, ETHERNET).stamped().encode()
    theirs = Ether(data)
    assert (theirs[BTH].opcode, theirs[BTH].dqpn, theirs[BTH].psn) == (0xC7, 9, 7)
    del theirs[BTH].icrc
    if IP in theirs:
        del theirs[IP].chksum
    assert bytes(theirs) == data


def test_the_icrc_covers_all_but_what_the_network_may_change():
    data = Frame(packet_of(opcode=0xCA, dmalen=4, payload=b"abcd"), V6).encode()
    unnoticed = []
    for index in range(len(data)):
        with suppress(WireError):
            if decode_ip_packet(data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]).icrc == "ok":
                unnoticed.append(index)
    assert unnoticed == [0, 1, 2, 3, 7, 46, 47, 52]  # class and label, hop limit, UDP checksum, BTH byte 4


@pytest.mark.parametrize("stack", STACKS)
def test_a_trimmed_frame_is_known_by_its_outermost_dscp_and_keeps_its_udp_length(stack):
    whole = Frame(full_write(), **stack).stamped()
    layer = "outer" if whole.outer else "ip"
    marked = replace(whole, **{layer: replace(getattr(whole, layer), traffic_class=16 << 2)})
    cut = replace(marked, kept=22).encode()
    for data in (cut, marked.encode()[: len(cut)], marked.encode()):
        frame = decode_ethernet(data)
        assert (frame.packet.dscp, frame.icrc) == (codes.DSCP_TRIMMED_LASTHOP, "absent")
        assert (frame.packet.psn, frame.packet.udp_length) == (7, 4140)
    assert decode_ethernet(cut).encode() == cut


def test_a_vlan_tag_and_ethernet_padding_are_passed_over():
    data = Frame(packet_of(opcode=0xD1, psn=5), V4, replace(ETHERNET, vlan_tag=b"\x60\x07")).encode()
    frame = decode_ethernet(data + bytes(9))
    assert (frame.packet.psn, frame.icrc, frame.encode()) == (5, "ok", data)


def test_other_traffic_is_told_from_broken_mrc():
    with pytest.raises(NotMrcError, match="UDP port 53"):
        decode_ip_packet(Frame(full_write(), V4, destination_port=53).encode())
    with pytest.raises(WireError, match="promises 4140 bytes"):
        decode_ip_packet(Frame(full_write(), V4).encode()[:200])


@given(FIELDS, st.sampled_from(STACKS), st.lists(st.tuples(bits(8), bits(8)), max_size=4), bits(8))
def test_damaged_bytes_raise_only_wire_errors(fields, stack, damage, length):
    data = bytearray(Frame(packet_of(**fields), **stack).stamped().encode())
    for index, value in damage:
        data[index % len(data)] = value
    with suppress(WireError):
        assert decode_ethernet(bytes(data[:length])).icrc in ("ok", "bad", "absent")


def shift(block, address, srh):
    """What a switch does: consume the first uSID, and take the SRH's next segment when none is left."""
    rest = (int(address) << 16) & int(block.hostmask)
    if rest == 0 and srh is not None:
        return srh.segments[srh.segments_left - 1], None
    return block.network_address + rest, srh


@pytest.mark.parametrize("block", [BLOCK, IPv6Network("fcbb::/16")])
@pytest.mark.parametrize("hops", [1, 6, 7, 12])
def test_shifting_visits_each_usid_in_turn(block, hops):
    address, srh = usid.encode_path(block, range(1, hops + 1))
    assert (srh is not None) == (hops > (128 - block.prefixlen) // 16)
    visited = []
    while address != block.network_address:
        visited.append(int(address) >> (112 - block.prefixlen) & 0xFFFF)
        address, srh = shift(block, address, srh)
    assert visited == list(range(1, hops + 1))
