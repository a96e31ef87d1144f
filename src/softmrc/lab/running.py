"""A lab that is up."""

from dataclasses import dataclass
from typing import Self

from softmrc.fabric.spec import FabricSpec
from softmrc.lab import bpf, system
from softmrc.lab.handle import LabHandle
from softmrc.lab.network import LabNetwork


@dataclass(frozen=True)
class Lab:
    """`identity` tells it from a later lab of the same name."""

    handle: LabHandle
    network: LabNetwork
    identity: str

    @classmethod
    def find(cls, name: str) -> Self:
        handle = LabHandle(name)
        system.require(system.missing("ip", "tc") or bpf.missing())
        record = handle.running()
        return cls(handle, LabNetwork(FabricSpec.model_validate(record["fabric"])), record["identity"])
