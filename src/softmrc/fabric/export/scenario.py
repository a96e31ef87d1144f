"""A plan as a scenario's [fabric] table."""

from pydantic import ValidationError

from softmrc.errors import InputError
from softmrc.fabric.spec import FabricSpec
from softmrc.fabric.topology import Topology
from softmrc.schema import explain


def fabric_of(topology: Topology) -> FabricSpec:
    if topology.tiers > 3:
        raise InputError(
            f"this design has {topology.tiers} tiers, and scenarios and uSID routes have at most 3, so only its "
            "cabling can be exported; more planes need fewer tiers"
        )
    try:
        return FabricSpec.shaped_like(topology)
    except ValidationError as error:
        raise InputError(f"only this design's cabling can be exported; as a scenario, {explain(error)[0]}") from None
