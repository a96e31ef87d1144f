"""The parts that differ between MRC and RoCE. Each is imported only if it is used."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from softmrc.engines.packet.kernel.builder import Builder
from softmrc.engines.packet.kernel.layout import Layout
from softmrc.engines.packet.traffic.connections import QpFactory
from softmrc.fabric.topology import Topology
from softmrc.scenario.design import Design
from softmrc.scenario.scenario import Scenario


@dataclass(frozen=True, slots=True)
class Parts:
    design: Callable[[Scenario], Design]
    layout: Callable[[Topology, int | None], Layout]
    builder: Callable[..., Builder]
    qp_factory: Callable[[Any], QpFactory]


def parts_of(scenario: Scenario) -> Parts:
    if scenario.transport.kind == "roce":
        from softmrc.engines.packet.switches.shared_buffer.builder import SharedBufferBuilder
        from softmrc.engines.packet.switches.shared_buffer.layout import SharedBufferLayout
        from softmrc.transports.roce.connections import RoceQpFactory
        from softmrc.transports.roce.design import RoceDesign

        return Parts(RoceDesign, SharedBufferLayout, SharedBufferBuilder, RoceQpFactory)
    from softmrc.engines.packet.switches.trimming.builder import TrimmingBuilder
    from softmrc.engines.packet.switches.trimming.layout import TrimmingLayout
    from softmrc.transports.mrc.connections import MrcQpFactory
    from softmrc.transports.mrc.design import MrcDesign

    return Parts(MrcDesign, TrimmingLayout, TrimmingBuilder, MrcQpFactory)


def design_of(scenario: Scenario) -> Design:
    return parts_of(scenario).design(scenario)
