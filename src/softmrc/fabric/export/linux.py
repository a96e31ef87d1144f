"""Shell scripts for iproute2 and Linux, both 6.1 or later. Running one again changes nothing."""

from collections.abc import Iterator

from softmrc.fabric.addressing import BLOCK_BITS, LINK_PREFIX, SID_PREFIX, USID_BITS, Addressing
from softmrc.fabric.export.config import MTU, Interface, LogicalSwitchConfig, QosConfig, SwitchConfig
from softmrc.fabric.hosts import Host

_FIRST_VRF_TABLE = 1000
_PACKET = 4096
_LEAST_THRESHOLD = 128  # tc takes 0 to mean its own default
_ALMOST_ALWAYS = 0.9999  # tc keeps a probability times 2^32 in 32 bits, where 1 becomes 0
_MOST_RED_RATE = 32 * 10**9  # tc keeps it in 32 bits of bytes. It only sets how an idle queue's average decays


def lines(config: SwitchConfig) -> Iterator[str]:
    yield from _opening(config.name)
    yield "echo 1 >/proc/sys/net/ipv6/conf/all/forwarding"
    for table, logical in enumerate(config.logical_switches, start=_FIRST_VRF_TABLE):
        yield f"# {logical.name}"
        yield from _logical_switch(config, logical, table)
    ports = (port for logical in config.logical_switches for port in logical.interfaces)
    if marking := [port for port in ports if config.qos.marks(port.is_last_hop)]:
        yield from ("# ECN. Linux cannot trim, so a full queue drops.", "tc -batch - <<END")
        yield from (_red(port, config.qos) for port in marking)
        yield "END"


def host_lines(host: Host, scheme: Addressing) -> Iterator[str]:
    """A NIC's addresses, and in each plane the route to its T0."""
    yield from (*_opening(host.name), "ip -6 -batch - <<END")
    for port in host.ports:
        yield from _port(port.interface, str(port.address), None)
        yield f"route replace {scheme.sid(port.template.t0)}/{SID_PREFIX} via {port.gateway} dev {port.interface}"
    yield from (f"route replace blackhole {host.block}", "END")


def _opening(name: str) -> tuple[str, ...]:
    return "#!/bin/sh", f"# Configures {name}. Run it there, as root.", "set -e"


def _logical_switch(config: SwitchConfig, logical: LogicalSwitchConfig, table: int) -> Iterator[str]:
    # The SID needs a device that stays up whichever port goes down.
    anchor, kind = (logical.vrf, f"vrf table {table}") if logical.vrf else ("sr0", "dummy")
    in_table = f" table {table}" if logical.vrf else ""
    yield f"ip link show {anchor} >/dev/null 2>&1 || ip link add {anchor} type {kind}"
    yield from ("ip -6 -batch - <<END", f"link set {anchor} up")
    yield f"route replace blackhole {config.block}{in_table}"
    yield (
        f"route replace {logical.sid}/{SID_PREFIX} encap seg6local action End "
        f"flavors next-csid lblen {BLOCK_BITS} nflen {USID_BITS} dev {anchor}{in_table}"
    )
    for port in logical.interfaces:
        yield from _port(port.name, port.address, logical.vrf)
        yield f"route replace {port.prefix} via {port.next_hop} dev {port.name}{in_table}"
    yield "END"


def _port(name: str, address: str, vrf: str | None) -> Iterator[str]:
    yield f"link set dev {name}{f' master {vrf}' if vrf else ''} mtu {MTU} up"
    yield f"address replace {address}/{LINK_PREFIX} dev {name} nodad"


def _red(port: Interface, qos: QosConfig) -> str:
    """The least burst that tc takes keeps RED's average close to the queue's present length."""
    low = max(qos.ecn_min, _LEAST_THRESHOLD)
    high, rate = max(qos.ecn_max, low + 1), min(port.rate, _MOST_RED_RATE)
    packet = min(_PACKET, low // 2)  # tc finds no weight for the average unless a packet is well under the threshold
    return (
        f"qdisc replace dev {port.name} root red limit {qos.limit} min {low} max {high} "
        f"avpkt {packet} burst {low // packet + 1} probability {_ALMOST_ALWAYS} bandwidth {rate}bit ecn"
    )
