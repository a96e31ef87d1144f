"""A zone: the nodes that run together for a round, and that belong to one process."""

from softmrc.engines.packet.kernel.stage import Stage
from softmrc.fabric.faults import LinkFaults

_UNUSED = Stage(0, 0)


class Zone:
    """A round runs `entry`, which takes the mail; then `downlinks` and `nics` by turns; and then `exit`.

    Ports are numbered through the whole fabric. `faults` has those of the zone's whose links have any, where the
    builder keeps them so.
    """

    def __init__(
        self,
        number: int,
        first_gpu: int,
        entry: Stage,
        downlinks: Stage = _UNUSED,
        nics: Stage = _UNUSED,
        exit: Stage = _UNUSED,
    ) -> None:
        self.number = number
        self.first_gpu = first_gpu
        self.entry = entry
        self.downlinks = downlinks
        self.nics = nics
        self.exit = exit
        self.stages = [stage for stage in (entry, downlinks, nics, exit) if stage is not _UNUSED]
        self.faults: dict[int, LinkFaults] = {}
