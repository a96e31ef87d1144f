"""A plan as a scenario's [fabric] table."""

from softmrc.errors import InputError
from softmrc.fabric.spec import FabricSpec
from softmrc.fabric.topology import Topology
from softmrc.schema import validating


def fabric_of(topology: Topology) -> FabricSpec:
    if topology.tiers > 3:
        raise InputError(
            f"this design has {topology.tiers} tiers, and scenarios and uSID routes have at most 3, so only its "
            "cabling can be exported; more planes need fewer tiers"
        )
    with validating("only this design's cabling can be exported; as a scenario, ", most=1):
        return FabricSpec.shaped_like(topology)
