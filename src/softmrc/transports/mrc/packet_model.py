"""MRC in the packet engine."""

from contextlib import AbstractContextManager
from pathlib import Path

from softmrc.engines.packet.model import PacketModel
from softmrc.engines.packet.switches.trimming.builder import TrimmingBuilder
from softmrc.engines.packet.switches.trimming.layout import TrimmingLayout
from softmrc.transports.mrc.connections import MrcQpFactory
from softmrc.transports.mrc.design import MrcDesign
from softmrc.transports.mrc.nic import MrcNic


def _capture(design: MrcDesign, gpu: int, path: Path) -> AbstractContextManager[None]:
    from softmrc.transports.mrc.capture import capturing  # the codec is slow to import

    return capturing(design, gpu, path)


MODEL = PacketModel(MrcDesign, TrimmingLayout, TrimmingBuilder, MrcNic, MrcQpFactory, _capture)
