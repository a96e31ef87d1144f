"""How a model is split over the GPUs, and what each then computes and sends."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

from softmrc.workloads.scale_up import DomainLayout, ScaleUp
from softmrc.workloads.training.models import Model

BYTES_PER_VALUE = 2
KINDS = ("tensor", "expert", "pipeline", "data")


@dataclass(frozen=True)
class TrainingPlan:
    """Ranks go by tensor-parallel place first, then expert, then the rest of data, and last pipeline stage.

    Sizes are bytes, and times are picoseconds, for one microbatch and one layer on one rank. `hosts` numbers the
    `gpus` server by server.
    """

    model: Model
    gpus: Sequence[int]
    hosts: Sequence[int]
    tp: int
    pp: int
    dp: int
    ep: int
    micro_batch: int
    microbatches: int
    tflops: float
    scale_up: int
    scale_up_rate: int
    _widest: dict[str, range] = field(default_factory=dict)

    @property
    def layers(self) -> int:
        """Of each stage. The longest sets the pace, so all are as long."""
        return -(-self.model.layers // self.pp)

    @cached_property
    def activations(self) -> int:
        return BYTES_PER_VALUE * self.micro_batch * self.model.sequence * self.model.hidden

    @property
    def pipeline_size(self) -> int:
        return self.activations // self.tp

    @property
    def expert_size(self) -> int:
        return self.activations * self.model.top_k // self.tp if self.model.experts else 0

    @property
    def gradient_sizes(self) -> tuple[int, int]:
        """Of the weights that every data-parallel rank has, and of its own experts'."""
        model = self.model
        common = model.attention_weights + (0 if model.experts else model.mlp_weights)
        own = model.mlp_weights * model.experts // self.ep
        return BYTES_PER_VALUE * common // self.tp, BYTES_PER_VALUE * own // self.tp

    @cached_property
    def forward_times(self) -> tuple[int, int]:
        """Attention's and the MLP's. Going backward takes twice as long."""
        model = self.model
        attention = model.attention_weights + model.sequence * model.hidden  # causal, so half of the square
        mlp = model.mlp_weights * (model.top_k if model.experts else 1)
        per_weight = 2 * self.micro_batch * model.sequence / self.tp / self.tflops
        return round(attention * per_weight), round(mlp * per_weight)

    def group(self, rank: int, name: str) -> range:
        """The ranks that this one does a kind of collective with."""
        inner, size = {
            "tensor": ((), self.tp),
            "expert": ((self.tp,), self.ep),
            "common": ((self.tp,), self.dp),
            "own": ((self.tp, self.ep), self.dp // self.ep),
            "pipeline": ((self.tp, self.dp), self.pp),
        }[name]
        stride = prod(inner)
        first = rank - rank // stride % size * stride
        return range(first, first + size * stride, stride)

    def widest(self, name: str) -> range:
        """The group of a kind that spans the most domains, and so sets the pace."""
        if name not in self._widest:
            groups = dict.fromkeys(self.group(rank, name) for rank in range(len(self.gpus)))
            self._widest[name] = max(groups, key=lambda group: len(set(map(self.domains.domain, group))))
        return self._widest[name]

    def layout(self, name: str) -> DomainLayout:
        """Of the widest group of a kind."""
        return self.domains.layout(self.widest(name))

    @cached_property
    def domains(self) -> ScaleUp:
        return ScaleUp(self.hosts, self.scale_up, self.scale_up_rate)
