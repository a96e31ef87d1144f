"""Another tool's topology, as parts of a scenario."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ImportedTopology:
    """`gpus` has our GPU for each of the file's hosts, by its number. `scale_up` has keys of a job."""

    fabric: dict[str, Any]
    notes: list[str]
    faults: list[dict[str, Any]] = field(default_factory=list)
    gpus: dict[int, int] = field(default_factory=dict)
    scale_up: dict[str, Any] = field(default_factory=dict)

    @property
    def is_in_order(self) -> bool:
        """Whether the hosts are our GPUs 0, 1, 2 and so on."""
        return all(gpu == place for place, gpu in enumerate(self.gpus.values()))
