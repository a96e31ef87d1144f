"""MRC in the packet engine."""

from softmrc.engines.packet.model import PacketModel
from softmrc.engines.packet.switches.trimming.builder import TrimmingBuilder
from softmrc.engines.packet.switches.trimming.layout import TrimmingLayout
from softmrc.transports.mrc.connections import MrcQpFactory
from softmrc.transports.mrc.design import MrcDesign
from softmrc.transports.mrc.nic import MrcNic

_CAPTURE = "softmrc.transports.mrc.capture:capturing"
MODEL = PacketModel(MrcDesign, TrimmingLayout, TrimmingBuilder, MrcNic, MrcQpFactory, _CAPTURE)
