"""RoCE in the packet engine."""

from softmrc.engines.packet.model import PacketModel
from softmrc.engines.packet.switches.shared_buffer.builder import SharedBufferBuilder
from softmrc.engines.packet.switches.shared_buffer.layout import SharedBufferLayout
from softmrc.transports.roce.connections import RoceQpFactory
from softmrc.transports.roce.design import RoceDesign
from softmrc.transports.roce.nic import RoceNic

MODEL = PacketModel(RoceDesign, SharedBufferLayout, SharedBufferBuilder, RoceNic, RoceQpFactory)
