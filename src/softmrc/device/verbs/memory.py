"""Memory that a peer may write to."""

import secrets
from dataclasses import dataclass
from pickle import PickleBuffer
from typing import Any

from softmrc.device.nic import SoftNic
from softmrc.device.verbs.closing import Closeable
from softmrc.errors import InputError
from softmrc.protocol.receive.memory import Regions

Buffer = Any  # anything with the buffer protocol, which Python 3.11 has no type for


def as_bytes(buffer: Buffer) -> memoryview:
    """A flat view, whatever the buffer's shape and element type."""
    if isinstance(buffer, MemoryRegion):
        return buffer.view
    try:
        return PickleBuffer(buffer).raw()
    except BufferError:
        raise InputError("the buffer is not contiguous; copy it first, as numpy.ascontiguousarray does") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"this {type(buffer).__name__} cannot be used as a buffer ({error})") from None


@dataclass(frozen=True)
class RemoteRegion:
    """What a peer needs to write to a region: three numbers, to be sent by any means."""

    address: int
    r_key: int
    length: int


class MemoryRegion(Closeable):
    """A buffer under a secret key, and at a made-up address. `view` is its bytes."""

    def __init__(self, pd: "ProtectionDomain", view: memoryview) -> None:
        while (r_key := secrets.randbits(32)) in pd._regions:
            pass
        self.view = view
        self.remote = RemoteRegion(secrets.randbits(40) << 20, r_key, len(view))
        self._pd = pd

    def close(self) -> None:
        """Deregister it. No byte of it changes after this returns."""
        pd = self._pd
        with pd._nic.lock:
            if pd._regions.get(self.remote.r_key) is self:
                del pd._regions[self.remote.r_key]
                pd._memory.deregister(self.remote.r_key)
                self.view = memoryview(b"")  # lets go of the buffer, so that an mmap can close


class ProtectionDomain(Closeable):
    """The peers of its QPs can write to its regions, and to no others."""

    def __init__(self, nic: SoftNic, siblings: set["ProtectionDomain"]) -> None:
        self._nic = nic
        self._memory = Regions()
        self._regions: dict[int, MemoryRegion] = {}
        self._users: set[Closeable] = set()  # its QPs
        self._siblings = siblings
        siblings.add(self)

    def register(self, buffer: Buffer) -> MemoryRegion:
        """Let peers write to a buffer, in place. The source of a write needs no registering."""
        view = as_bytes(buffer)
        if view.readonly:
            raise InputError(f"this {type(buffer).__name__} is read-only; register a bytearray, an array or an mmap")
        with self._nic:
            self._check_open()
            region = MemoryRegion(self, view)
            self._regions[region.remote.r_key] = region
            self._memory.register(region.remote.r_key, region.remote.address, view)
        return region

    def close(self) -> None:
        """Closes its QPs and regions too."""
        with self._nic.lock:
            for member in (*self._users, *self._regions.values()):
                member.close()
            self._siblings.discard(self)

    def _check_open(self) -> None:
        if self not in self._siblings:
            raise InputError("the protection domain is closed")
