"""What was understood of a job's file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

POINT_TO_POINT = "point-to-point"


@dataclass(frozen=True, slots=True)
class HostNumbering:
    """How a list of flows names things, so that results can be given in its terms.

    `hosts` has the number of each GPU's host, `ports` each flow's destination port if it has one, and `origin` the
    file's time at which the run begins.
    """

    hosts: Mapping[int, int]
    ports: Sequence[int] = ()
    origin: int = 0


@dataclass(frozen=True, slots=True)
class FileSummary:
    """`traffic` is the bytes to send, by kind. `notes` say what was ignored or assumed."""

    format: str
    ranks: int
    operations: int
    traffic: Mapping[str, int]
    notes: Sequence[str] = field(default_factory=list)
    numbering: HostNumbering | None = None
