"""Packets as bytes, to pass between the processes of one run. Compiled, packet_bytes.pxd copies them whole."""

from functools import cache
from struct import Struct

from softmrc.protocol.packet import Packet


@cache
def _layout() -> tuple[list[str], Struct]:
    fields = {name: value for name, value in vars(Packet()).items() if value is not None}
    codes = (
        "?" if isinstance(value, bool) else "Q" if name == "sack_bitmap" else "q" for name, value in fields.items()
    )
    return list(fields), Struct("=" + "".join(codes))


def append(images: bytearray, packet: Packet) -> None:
    names, layout = _layout()
    images += layout.pack(*(getattr(packet, name) for name in names))


def load(images: bytearray, offset: int, packet: Packet) -> int:
    """Fill in a new packet from the image at `offset`, and return the next one's offset."""
    names, layout = _layout()
    vars(packet).update(zip(names, layout.unpack_from(images, offset), strict=True), next=None, payload=None)
    return offset + layout.size
