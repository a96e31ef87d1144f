"""SRv6 micro-segments (RFC 9800, §9.3.5)."""

from collections.abc import Sequence
from ipaddress import IPv6Address, IPv6Network

from softmrc.wire.ip import Srh

_USID_BITS = 16


def encode_path(block: IPv6Network, usids: Sequence[int]) -> tuple[IPv6Address, Srh | None]:
    """The outer destination, and an SRH if the uSIDs overflow it.

    `block` is the locator: a /32 for format F3216, or a /16 for F1616.
    """
    if block.prefixlen not in (16, 32):
        raise ValueError(f"a uSID block is a /32 or a /16, not {block}")
    slots = (128 - block.prefixlen) // _USID_BITS
    if not 0 < len(usids) <= 2 * slots or not all(0 < usid <= 0xFFFF for usid in usids):
        raise ValueError(f"a path is from 1 to {2 * slots} uSIDs, each from 1 to 0xffff")
    first, rest = _container(block, usids[:slots]), usids[slots:]
    return first, Srh((_container(block, rest),), segments_left=1) if rest else None


def _container(block: IPv6Network, usids: Sequence[int]) -> IPv6Address:
    value = int(block.network_address)
    for slot, usid in enumerate(usids, start=1):
        value |= usid << (128 - block.prefixlen - slot * _USID_BITS)
    return IPv6Address(value)
