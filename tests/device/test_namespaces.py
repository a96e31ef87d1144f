"""Transfers in network namespaces of our own, with the kernel making the faults."""

import filecmp
import json
import subprocess
import sys

import pytest

from support.transfers import failure, make_file, summary, wait_until
from support.wire import decode_ethernet

ADDRESS = "127.0.0.1:7000"
SNIFFER = """
import socket, sys
tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
print(flush=True)
while len(frame := tap.recv(9000)) < 1000 or frame[23 if frame[14] >> 4 == 4 else 20] != 17:
    pass
print(frame.hex())
"""


@pytest.mark.parametrize(("hook", "mebibytes"), [("input", 64), ("output", 32)])
def test_a_file_survives_random_loss_and_then_a_dead_plane(namespace, start, tmp_path, output, hook, mebibytes):
    space = namespace()
    space.run(f"""
        nft add table inet faults
        nft add chain inet faults drops '{{ type filter hook {hook} priority 0; }}'
        nft add rule inet faults drops meta l4proto udp numgen random mod 100 lt 2 counter drop
        nft add rule inet faults drops ip daddr 127.0.1.4 quota over {mebibytes // 32} mbytes counter drop
    """)
    original = make_file(tmp_path / "original", mebibytes << 20)
    receiver = start("recv", output, "--listen", ADDRESS, prefix=space.prefix)
    sent = summary(start("send", original, ADDRESS, prefix=space.prefix))
    assert summary(receiver)["planes"] == sent["planes"]
    assert filecmp.cmp(original, output, shallow=False)
    carried = [plane["bytes"] for plane in sent["planes"]]
    assert len(carried) == 8
    assert 0 < carried[3] == min(carried) <= mebibytes // 32 << 20
    rules = [item["rule"] for item in json.loads(space.run("nft -j list ruleset"))["nftables"] if "rule" in item]
    dropped = [part["counter"]["packets"] for rule in rules for part in rule["expr"] if "counter" in part]
    assert dropped[0] > 0.015 * sent["packets"]["data"]
    assert dropped[1] > 0


def test_a_full_disk_is_an_error_at_both_ends_and_leaves_nothing(namespace, start, tmp_path, output):
    space = namespace()
    # `ip netns exec` gives the command mounts of its own, so the listing has to be made in there too.
    script = (
        f'mount -t tmpfs -o size=2m none {output.parent}; "$@"; s=$?; ls -A {output.parent} > {tmp_path}/left; exit $s'
    )
    receiver = start("recv", output, "--listen", ADDRESS, prefix=[*space.prefix, "sh", "-c", script, "sh"])
    sender = start("send", make_file(tmp_path / "original", 8 << 20), ADDRESS, prefix=space.prefix)
    for process in (sender, receiver):
        assert "no space left on device" in failure(process)
    assert (tmp_path / "left").read_text() == ""


@pytest.mark.parametrize(("network", "length"), [("10.9.{}.{}", 24), ("fd09:{}::{}", 64)])
def test_between_hosts_the_pmtu_fits_the_link_and_the_icrc_is_right_on_the_wire(
    namespace, start, tmp_path, output, network, length
):
    near, far = namespace(), namespace()
    for plane in range(2):
        near.run(f"ip link add p{plane} type veth peer name p{plane} netns {far.name}")
        for host, space in enumerate((near, far), start=1):
            no_wait = "nodad" if length == 64 else ""
            space.run(
                f"ip address add {network.format(plane, host)}/{length} dev p{plane} {no_wait}; ip link set p{plane} up"
            )
    wait_until(lambda: near.run("ip link").count("state UP") == 2)
    planes = [",".join(network.format(plane, host) for plane in range(2)) for host in (1, 2)]
    address = f"[{network.format(0, 2)}]:7000"
    with subprocess.Popen([*far.prefix, sys.executable, "-c", SNIFFER], stdout=subprocess.PIPE, text=True) as sniffer:
        try:
            sniffer.stdout.readline()
            original = make_file(tmp_path / "original", 2 << 20)
            receiver = start("recv", output, "--listen", address, "--planes", planes[1], prefix=far.prefix)
            sent = summary(start("send", original, address, "--planes", planes[0], prefix=near.prefix))
            summary(receiver)
            frame = decode_ethernet(bytes.fromhex(sniffer.stdout.readline()), ports=range(65536))
        finally:
            sniffer.kill()
    assert filecmp.cmp(original, output, shallow=False)
    assert all(plane["bytes"] > 0 for plane in sent["planes"])
    assert (frame.icrc, frame.packet.payload_length, frame.ip.traffic_class) == ("ok", 1024, 2)


def test_a_smaller_mtu_beyond_a_silent_router_is_found(namespace, start):
    near, router, far = namespace(), namespace(), namespace()
    for number, host in enumerate((near, far)):
        router.run(f"""
            ip link add to{number} mtu 9000 type veth peer name out mtu 9000 netns {host.name}
            ip address add 10.9.{number}.1/24 dev to{number}; ip link set to{number} up
        """)
        host.run(
            f"ip address add 10.9.{number}.2/24 dev out; ip link set out up; ip route add default via 10.9.{number}.1"
        )
    router.run("""
        echo 1 > /proc/sys/net/ipv4/ip_forward
        nft add table inet narrow
        nft add chain inet narrow drops '{ type filter hook forward priority 0; }'
        nft add rule inet narrow drops meta l4proto udp meta length gt 2500 drop
    """)
    server = start("perf", "write-bw", "--bind_source_ip", "10.9.1.2", prefix=far.prefix)
    assert summary(start("perf", "write-bw", "10.9.1.2", "-n", 20, prefix=near.prefix))["test_info"]["Mtu"] == 2048
    summary(server)
