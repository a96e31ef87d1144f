"""frr.conf, for FRR 10.3 or later. FRR has no say in queues."""

from collections.abc import Iterator

from softmrc.fabric.addressing import BLOCK_BITS, LINK_PREFIX, SID_PREFIX, USID_BITS
from softmrc.fabric.export.config import LogicalSwitchConfig, SwitchConfig


def lines(config: SwitchConfig) -> Iterator[str]:
    yield from (f"hostname {config.name}", "ipv6 forwarding")
    yield "! A path that this switch does not know must not follow a default route."
    yield f"ipv6 route {config.block} blackhole"
    for logical in config.logical_switches:
        yield f"! {logical.name}"
        yield from _logical_switch(logical)
    yield from ("segment-routing", " srv6", "  locators")
    for logical in config.logical_switches:
        yield f"   locator {logical.locator}"
        yield f"    prefix {logical.sid}/{SID_PREFIX} block-len {BLOCK_BITS} node-len {USID_BITS} func-bits 0"
        yield from ("    behavior usid", "   exit")
    yield from ("  exit", "  static-sids")
    for logical in config.logical_switches:
        yield f"   sid {logical.sid}/{SID_PREFIX} locator {logical.locator} behavior uN"
    yield from ("  exit", " exit", "exit")


def _logical_switch(logical: LogicalSwitchConfig) -> Iterator[str]:
    in_vrf = f" vrf {logical.vrf}" if logical.vrf else ""
    for port in logical.interfaces:
        yield from (f"interface {port.name}{in_vrf}", f" ipv6 address {port.address}/{LINK_PREFIX}", "exit")
    for port in logical.interfaces:
        yield f"ipv6 route {port.prefix} {port.next_hop} {port.name}{in_vrf}"
