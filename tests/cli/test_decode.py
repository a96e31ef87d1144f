"""`mrc decode`, and the captures of the simulator and the device."""

import json
import subprocess
from ipaddress import ip_address

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, CookedLinux, CookedLinuxV2, Dot1AD, Dot1Q, Ether
from scapy.utils import RawPcapReader, rdpcap

from softmrc.protocol import codes

from support.captures import needs_tshark, tshark, write_pcap
from support.devices import Devices, Stepped
from support.runs import mrc, mrc_json

MACS = {"src": "02:00:00:00:00:01", "dst": "02:00:00:00:00:02"}
INCAST = """
fabric = {gpus = 16, planes = 2, t0_down = 4}
jobs = [{pattern = "incast", gpus = "4-15", to = 0, size = "128KiB"}]
"""


def frames_of(path):
    with RawPcapReader(str(path)) as reader:
        return [data for data, _ in reader]


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """An incast, as its receiver and one sender saw it."""
    directory = tmp_path_factory.mktemp("captures")
    (directory / "incast.toml").write_text(INCAST)
    paths = [directory / f"{gpu}.pcap" for gpu in (0, 9)]
    results = [mrc_json("sim", directory / "incast.toml", "--pcap", path, "--pcap-gpu", path.stem) for path in paths]
    assert results[0]["digest"] == mrc_json("sim", directory / "incast.toml")["digest"]
    return results[0], *paths


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A device's own capture, with its counters."""
    path = tmp_path_factory.mktemp("captures") / "device.pcap"
    with Devices() as devices:
        pair = Stepped(devices, faults="kind=loss,probability=0.1", pcap=path, size=1 << 18)
        pair.write()
        return path, pair.far.qp.number, {key: sum(pair.near.totals(key)) for key in ("sent", "received", "lost")}


def test_other_implementations_frames(reference_data, tmp_path):
    lines = (reference_data / "mrc/vectors/frames.hex").read_text().splitlines()
    vectors = {name: bytes.fromhex(digits) for name, digits in map(str.split, lines)}
    decoded = mrc_json("decode", write_pcap(tmp_path / "all.pcap", vectors.values()), "--trimmed-dscp", 47)
    frames = dict(zip(vectors, decoded, strict=True))
    for name, frame in frames.items():
        trimmed = name.endswith("trimmed_write")
        assert (frame["trimmed"], frame["icrc"]) == (trimmed, "absent" if trimmed else "ok")
    write = {"opcode": 0xCB, "dqp": 0xC0FFEE, "psn": 0xFF01, "r_key": 0x789ABCDE, "dmalen": 5, "imm": 0xF00DCAFE}
    for name in ("v4_write_only_imm", "srv6_usid_inner_v6_write", "srv6_srh_at_sender_write"):
        assert frames[name].items() >= write.items()
    assert frames["v4_sack"].items() >= {"sack_bitmap": 0x8001DEADBEEF0003, "ack_psn_offset": -123}.items()
    assert frames["v4_probe"]["destination_port"] == 4971


def test_a_simulated_nics_capture_sums_to_the_results_counters(simulated):
    result, at_receiver, _ = simulated
    rows, packets = mrc_json("decode", at_receiver, "--summary"), result["packets"]
    total = {key: sum(row[key] for row in rows) for key in ("data", "retransmissions", "trimmed", "nacks", "bad_icrcs")}
    assert packets["trimmed"] > 0
    assert len(rows) == 24  # though every sender has the same QPN
    assert total == {
        "data": packets["data"] + packets["retransmitted"],
        "retransmissions": packets["retransmitted"],
        "trimmed": packets["trimmed"],
        "nacks": packets["trimmed"],
        "bad_icrcs": 0,
    }


def test_a_devices_capture_sums_to_its_counters(recorded):
    path, qp, counters = recorded
    rows = {row["dqp"]: row for row in mrc_json("decode", path, "--summary")}
    assert sum(row["frames"] for row in rows.values()) == counters["sent"] + counters["received"]
    assert (rows[qp]["data"] - rows[qp]["retransmissions"], rows[qp]["evs"], rows[qp]["bad_icrcs"]) == (64, 32, 0)
    assert rows[qp]["retransmissions"] >= counters["lost"] > 0
    shown = mrc("decode", path)
    assert "WriteFirst" in shown.stdout
    assert f"{qp:#08x}" in shown.stdout.split("to QP")[1]


def test_a_flipped_bit_is_a_bad_icrc(simulated, tmp_path):
    frame = next(frame for frame in frames_of(simulated[2]) if len(frame) > 4000)
    bth = 14 + 40 + 40 + 8
    flipped = [
        frame[:at] + bytes([frame[at] ^ 1]) + frame[at + 1 :] for at in (*range(bth, bth + 4), bth + 11, -900, -1)
    ]
    decoded = mrc_json("decode", write_pcap(tmp_path / "bad.pcap", [frame, *flipped]))
    assert [frame["icrc"] for frame in decoded] == ["ok", *["bad"] * len(flipped)]


@pytest.mark.parametrize("kind", ["pcap", pytest.param("pcapng", marks=needs_tshark)])
def test_a_capture_cut_short_gives_its_whole_frames_and_a_warning(simulated, tmp_path, kind):
    whole, path = simulated[2], tmp_path / "cut"
    if kind == "pcapng":
        subprocess.run(["tshark", "-n", "-r", whole, "-F", kind, "-w", path], check=True, capture_output=True)
    path.write_bytes((path if kind == "pcapng" else whole).read_bytes()[:-9])
    done = mrc("decode", path, "--json")
    assert (done.returncode, json.loads(done.stdout)) == (0, mrc_json("decode", whole)[:-1])
    assert "cut short" in done.stderr


@pytest.mark.parametrize(
    ("link_type", "header"),
    [
        (1, Ether(**MACS) / Dot1Q(vlan=7, type=0x86DD)),
        (1, Ether(**MACS) / Dot1AD(vlan=7) / Dot1Q(vlan=8, type=0x86DD)),
        (113, CookedLinux(proto=0x86DD)),
        (276, CookedLinuxV2(proto=0x86DD)),
        (101, b""),
    ],
    ids=["vlan", "two vlans", "cooked", "cooked 2", "raw"],
)
def test_each_link_type(simulated, tmp_path, link_type, header):
    frames = frames_of(simulated[2])[:3]
    path = write_pcap(tmp_path / "other.pcap", [bytes(header) + frame[14:] for frame in frames], link_type)
    assert [(frame["psn"], frame["icrc"]) for frame in mrc_json("decode", path)] == [
        (int.from_bytes(frame[111:114]), "ok") for frame in frames
    ]


def test_other_traffic_is_passed_over(simulated, tmp_path):
    ip = Ether(**MACS) / IP(src="10.0.0.1", dst="10.0.0.2")
    arp = ARP(hwsrc=MACS["src"], psrc="10.0.0.1", pdst="10.0.0.2")
    others = [
        Ether(**MACS) / arp,
        ip / TCP(dport=4791),
        ip / UDP(dport=53),
        ip / UDP(dport=4791) / BTH(opcode=4),
        b"\1",
    ]
    path = write_pcap(tmp_path / "mixed.pcap", [*map(bytes, others), frames_of(simulated[2])[0]])
    assert [frame["frame"] for frame in mrc_json("decode", path)] == [6]


@pytest.mark.parametrize(("content", "message"), [(b"", "it is empty"), (b"hello, world", "neither pcap nor pcapng")])
def test_what_is_no_capture_exits_2(tmp_path, content, message):
    (tmp_path / "x").write_bytes(content)
    done = mrc("decode", tmp_path / "x", "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in " ".join(done.stderr.split())


@pytest.fixture(params=["simulated", "device"])
def ours(request, simulated, recorded):
    path = simulated[2] if request.param == "simulated" else recorded[0]
    return path, mrc_json("decode", path)


@needs_tshark
def test_tshark_agrees_on_every_header(ours):
    path, frames = ours
    version = "ip" if ip_address(frames[0]["source"]).version == 4 else "ipv6"
    bth = [f"infiniband.bth.{name}" for name in ("opcode", "destqp", "psn", "a")]
    rows = tshark(path, f"{version}.src", f"{version}.dst", "udp.srcport", "udp.dstport", *bth)
    for frame, (sources, destinations, *numbers) in zip(frames, rows, strict=True):
        assert (sources[-1], destinations[-1], destinations[0]) == (
            *(frame["source"], frame["destination"], frame.get("usids", frame["destination"])),
        )
        assert [int(cell.replace("True", "1").replace("False", "0"), 0) for (cell,) in numbers] == [
            frame["ev"] & 0xFFFF,
            *(frame[key] for key in ("destination_port", "opcode", "dqp", "psn", "ar")),
        ]


def test_scapy_agrees_on_the_bth_and_the_icrc(ours):
    path, frames = ours
    for frame, packet in zip(frames, rdpcap(str(path)), strict=True):
        if frame["opcode"] == codes.NACK:  # its UDP length is the trimmed packet's
            continue
        inner = packet.getlayer(IPv6, 2) or packet.getlayer(IP)
        udp, body = inner[UDP], bytes(inner[UDP].payload)
        udp.remove_payload()
        udp.add_payload(BTH(body))
        bth = inner[BTH]
        assert (bth.opcode, bth.dqpn, bth.psn) == (frame["opcode"], frame["dqp"], frame["psn"])
        assert bth.compute_icrc(None) == body[-4:]


def test_plain_roce_is_named_and_not_listed(simulated, tmp_path):
    def frame(opcode, port=4791, network=None, **bth):
        udp = UDP(sport=50000, dport=port) / BTH(opcode=opcode, dqpn=0x777, **bth) / bytes(16)
        return bytes(Ether(**MACS) / (network or IP(src="10.0.0.1", dst="10.0.0.2")) / udp)

    over_ipv6 = IPv6(src="fd00::1", dst="fd00::2")
    roce = [frame(0x0A), frame(0x11), frame(0x0A, icrc=0), frame(0x04, network=over_ipv6, icrc=0), frame(0x81)]
    done = mrc("decode", write_pcap(tmp_path / "roce.pcap", [*roce, frame(0x0A, port=53)]))
    assert (done.returncode, done.stdout) == (0, "")
    assert "0 of the 6 frames are MRC\n5 are plain RoCEv2" in done.stderr
    assert "(RC 0x04, 0x0a, 0x11; CNP 0x81)" in done.stderr

    ours = frames_of(simulated[1])[:3]
    assert "RoCE" not in mrc("decode", write_pcap(tmp_path / "other.pcap", [*ours, frame(0x0A, port=53)])).stderr
    done = mrc("decode", write_pcap(tmp_path / "both.pcap", [*ours, roce[0]]), "--json")
    assert (len(json.loads(done.stdout)), "1 is plain RoCEv2" in done.stderr) == (3, True)
