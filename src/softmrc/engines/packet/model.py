"""What a transport gives the packet engine."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from softmrc.engines.packet.connections import QpFactory
from softmrc.engines.packet.design import PacketDesign
from softmrc.engines.packet.kernel.builder import Builder
from softmrc.engines.packet.kernel.layout import Layout
from softmrc.engines.packet.kernel.zone import Node
from softmrc.fabric.topology import Topology
from softmrc.scenario.scenario import Scenario


@dataclass(frozen=True, slots=True)
class PacketModel:
    """`layout` and `builder` are those of one kind of switch, and `design` extends that kind's."""

    design: Callable[[Scenario], PacketDesign]
    layout: Callable[[Topology, int | None], Layout]
    builder: Callable[..., Builder]
    nic: Callable[..., Node]  # from the design, its GPU, its ports and the `application`
    qp_factory: Callable[[Any], QpFactory]
    capture: str | None = None  # names a context manager that records one GPU's packets. Codecs are slow to import


def model_of(scenario: Scenario) -> PacketModel:
    model: PacketModel = resolve_name(scenario.transport.packet_model)
    return model


def design_of(scenario: Scenario) -> PacketDesign:
    return model_of(scenario).design(scenario)
