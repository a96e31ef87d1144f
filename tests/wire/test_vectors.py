"""Frames that other implementations assembled."""

from dataclasses import replace
from ipaddress import IPv6Address

import pytest

from softmrc.protocol import codes
from softmrc.wire import transport
from softmrc.wire.dscp import DscpMap

from support.wire import decode_ethernet, encode_headers

DSCPS = DscpMap(trimmed=47)
BTH = {"dqp": 0xC0FFEE, "psn": 0xFF01, "ar": True, "rtx": True, "ts": True}
HEADS = BTH | {"opcode": 0xCB, "rqmsn": 0x2468, "msn": 0xACE0, "tx_timestamp": 0x4567, "tsr": True, "ftype": 1}
WRITE = HEADS | {"va": 0x1111222233334444, "r_key": 0x789ABCDE, "dmalen": 5, "imm": 0xF00DCAFE, "payload": b"MRC!\x01"}
V6_WRITE = WRITE | {"ev": 0xBCDEE741, "marked": True}
IDS = {"spdcid": 0x1A1B, "dpdcid": 0x2A2B, "p_key": 0xABCD}
FIELDS = {
    "v4_write_only_imm": WRITE | {"ev": 0xC123, "marked": False},
    "v4_ack": {"opcode": 0xD1, "psn": 0xFF01, "syndrome": 0x1F, "msn": 0x01A2B3},
    "v4_sack": IDS
    | {"opcode": 0xDC, "rtx": True, "m": 2, "pr": True, "ack_psn_offset": -123, "entropy": 0x1234C0FF}
    | {"cack_psn": 0xFFFFFE, "mpr": 255, "sack_offset": 64, "sack_bitmap": 0x8001DEADBEEF0003, "tx_timestamp": 0xFEDC}
    | {"ooo_count": 0x5AA5, "restore_cwnd": True, "rcv_cwnd_pen": 0x55, "rcvd_bytes": 0x098765},
    "v4_probe": IDS | {"opcode": 0xDE, "vendor_info": 0x26, "probe_id": 0x1119, "tx_timestamp": 0x1234, "ftype": 1},
    "v4_endpoint_request": {"opcode": 0xD8, "dqp": 2, "psn": 0x7234, "op": 1, "vendor_info": 0x5A, "tsr": True},
    "v4_trimmed_write": HEADS | {"dscp": codes.DSCP_TRIMMED, "udp_length": 60},
    "v4_unknown_opcode": {"opcode": 0xC5, "psn": 0x012345, "ar": True},
    "v6_write_only_imm": V6_WRITE,
    "v6_nack_trimmed_lasthop": IDS
    | {"opcode": 0xDD, "nack_reason": 2, "vendor_info": 0xE3, "entropy": 0xC123, "nack_psn": 0x1234}
    | {"tx_timestamp": 0x31A2, "udp_length": 44, "trimmed_length": 0x42C},
    "v6_unknown_opcode": {"opcode": 0xC5, "psn": 0x012345},
    "v6_trimmed_write": HEADS | {"dscp": codes.DSCP_TRIMMED, "udp_length": 60},
    "srv6_usid_inner_v6_write": V6_WRITE,
    "srv6_srh_final_with_tlvs_write": V6_WRITE,
    "srv6_srh_at_sender_write": V6_WRITE,
}


def fields_of(packet, names):
    return {name: getattr(packet, name) for name in names}


@pytest.fixture(scope="module")
def vectors(reference_data):
    lines = [line for path in (reference_data / "mrc/vectors").glob("*.hex") for line in path.read_text().splitlines()]
    return {name: bytes.fromhex(digits) for name, digits in map(str.split, lines)}


def test_every_vector_is_covered(vectors):
    assert set(vectors) == {*FIELDS, "sack_body"}


@pytest.mark.parametrize("name", FIELDS)
def test_a_vector_decodes_to_its_fields_and_encodes_back(vectors, name):
    frame = decode_ethernet(vectors[name], DSCPS)
    assert fields_of(frame.packet, FIELDS[name]) == FIELDS[name]
    assert frame.icrc == ("absent" if name.endswith("trimmed_write") else "ok")
    assert frame.encode() == vectors[name]


def test_the_srv6_wrapping_is_read_and_can_be_removed(vectors):
    frame = decode_ethernet(vectors["srv6_srh_at_sender_write"])
    assert frame.outer.destination == IPv6Address("fcbb:bb00:55:66::")
    assert frame.srh.segments == (IPv6Address("fcbb:bb00:33:44::"), IPv6Address("fcbb:bb00:11:22::"))
    assert frame.srh.segments_left == 2
    assert replace(frame, outer=None, srh=None, ethernet=None).encode() == vectors["v6_write_only_imm"][14:]


def test_the_sack_body(vectors):
    data = bytes([codes.SACK]) + bytes(11) + vectors["sack_body"]
    packet = transport.decode(memoryview(data), len(data))
    expected = {"m": 1, "pr": False, "ack_psn_offset": -2, "entropy": 0x12345678, "spdcid": 0x9ABC, "dpdcid": 0xDEF0}
    expected |= {"cack_psn": 0x010203, "mpr": 2, "sack_offset": -64, "sack_bitmap": 0x8000000000000005}
    expected |= {"tx_timestamp": 0x1122, "ooo_count": 0x1234, "restore_cwnd": True, "rcv_cwnd_pen": 0x35}
    assert fields_of(packet, [*expected, "rcvd_bytes"]) == expected | {"rcvd_bytes": 0xABCDEF}
    assert encode_headers(packet) == data
