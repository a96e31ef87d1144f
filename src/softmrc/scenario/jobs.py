"""A scenario's [[jobs]] tables, one class per pattern."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from softmrc.errors import suggest
from softmrc.scenario.file_jobs import FileJob, PoissonJob
from softmrc.scenario.job_spec import SCALE_UP_RATE, Hosts, JobContext, JobSpec, Tflops, host_numbers
from softmrc.schema import KeyProblem, Rate, Size, Table, Time
from softmrc.workloads import gpu_lists, patterns
from softmrc.workloads.benchmark import BENCHMARKS, CollectiveBenchmark
from softmrc.workloads.collectives import ALGORITHMS
from softmrc.workloads.model import Flow, FlowList, Workload
from softmrc.workloads.training.models import PRESETS, Model

PATTERNS = ("flows", "permutation", "incast", *BENCHMARKS, "training", "file", "poisson")
_MOST_STEPS = 1_000_000


def _check_gpu(key: str, gpu: int, fabric_gpus: int) -> None:
    try:
        gpu_lists.check_gpu(gpu, fabric_gpus)
    except ValueError as error:
        raise KeyProblem(key, str(error)) from None


class FlowSpec(Table):
    src: int = Field(ge=0)
    dst: int = Field(ge=0)
    size: Size
    start: Time = 0


class FlowsJob(JobSpec):
    pattern: Literal["flows"]
    flows: list[FlowSpec] = Field(min_length=1)

    def check(self, fabric_gpus: int) -> None:
        members = set(self.members(fabric_gpus))
        for number, flow in enumerate(self.flows):
            for end, gpu in (("src", flow.src), ("dst", flow.dst)):
                _check_gpu(f"flows.{number}.{end}", gpu, fabric_gpus)
                if gpu not in members:
                    raise KeyProblem(f"flows.{number}.{end}", f"GPU {gpu} is not among the job's, {self.gpus}")

    def workload(self, setting: JobContext) -> Workload:
        return FlowList([Flow(flow.src, flow.dst, flow.size, flow.start) for flow in self.flows])


class PermutationJob(JobSpec):
    pattern: Literal["permutation"]
    size: Size
    shift: int | None = None

    def check(self, fabric_gpus: int) -> None:
        count = len(self.members(fabric_gpus))
        if count < 2:
            raise KeyProblem("gpus", 'a permutation needs at least two GPUs; give a range like "0-7"')
        if self.shift is not None and self.shift % count == 0:
            raise KeyProblem("shift", f"each GPU would send to itself; use a shift from 1 to {count - 1}")

    def workload(self, setting: JobContext) -> Workload:
        if self.shift is None:
            return patterns.random_permutation(self.members(setting.gpus), self.size, setting.random)
        return patterns.shifted_permutation(self.members(setting.gpus), self.size, self.shift)


class IncastJob(JobSpec):
    pattern: Literal["incast"]
    size: Size
    to: int = Field(ge=0)

    def check(self, fabric_gpus: int) -> None:
        _check_gpu("to", self.to, fabric_gpus)
        if self.members(fabric_gpus) == [self.to]:
            raise KeyProblem("gpus", "these are the senders, so name at least one GPU other than the receiver")

    def workload(self, setting: JobContext) -> Workload:
        return patterns.incast(self.members(setting.gpus), self.to, self.size)


class CollectiveJob(JobSpec):
    pattern: Literal["all-reduce", "all-gather", "reduce-scatter", "all-to-all"]
    size: Size
    algorithm: str | None = None
    iterations: int = Field(1, ge=1, le=_MOST_STEPS)

    @model_validator(mode="after")
    def _check_algorithm(self) -> Self:
        if self.algorithm not in (None, *ALGORITHMS[self.pattern]):
            advice = suggest(self.algorithm or "", ALGORITHMS[self.pattern])
            raise KeyProblem("algorithm", f"{self.pattern} has no '{self.algorithm}'; {advice}")
        return self

    def filled(self, fabric_gpus: int) -> Self:
        algorithm = self.algorithm or ALGORITHMS[self.pattern][0]
        return super().filled(fabric_gpus).model_copy(update={"algorithm": algorithm})

    def workload(self, setting: JobContext) -> Workload:
        algorithm = self.algorithm or ALGORITHMS[self.pattern][0]
        return CollectiveBenchmark(self.pattern, algorithm, self.members(setting.gpus), self.size, self.iterations)


class TrainingJob(JobSpec):
    pattern: Literal["training"]
    model: Model
    tp: int = Field(1, ge=1)
    pp: int = Field(1, ge=1)
    dp: int | None = Field(None, ge=1)
    ep: int = Field(1, ge=1)
    micro_batch: int = Field(1, ge=1, le=4096)
    microbatches: int | None = Field(None, ge=1, le=100_000)
    tflops: Tflops = 1000.0
    hosts: Hosts = None
    scale_up: int = Field(8, ge=1)
    scale_up_rate: Rate = SCALE_UP_RATE
    steps: int = Field(1, ge=1, le=_MOST_STEPS)
    scale: float = Field(1.0, gt=0, le=1)

    @field_validator("model", mode="before")
    @classmethod
    def _look_up(cls, model: Any) -> Any:
        if isinstance(model, str) and model not in PRESETS:
            raise ValueError(f"'{model}' is no preset; {suggest(model, PRESETS)} (Or give a table of dimensions.)")
        return PRESETS[model] if isinstance(model, str) else model

    def filled(self, fabric_gpus: int) -> Self:
        dp = self.dp or len(self.members(fabric_gpus)) // (self.tp * self.pp)
        gpus = self.gpus or f"0-{self.tp * self.pp * dp - 1}"
        return self.model_copy(update={"gpus": gpus, "dp": dp, "microbatches": self.microbatches or 4 * self.pp})

    def check(self, fabric_gpus: int) -> None:
        count, replica = len(self.members(fabric_gpus)), self.tp * self.pp
        if self.dp is None and count % replica:
            raise KeyProblem("tp", f"tp x pp is {replica}, which must divide the job's {count} GPUs")
        dp = self.dp or count // replica
        if replica * dp > count or (self.gpus is not None and replica * dp != count):
            raise KeyProblem("dp", f"tp x pp x dp is {replica * dp}, but the job has {count} GPUs; make them agree")
        if (hosts := host_numbers(self.hosts)) is not None and len(hosts) != replica * dp:
            raise KeyProblem("hosts", f"there are {len(hosts)} of them, but the job has {replica * dp} ranks")
        if self.pp > self.model.layers:
            raise KeyProblem("pp", f"must be at most the model's {self.model.layers} layers")
        if self.ep > 1 and not self.model.experts:
            raise KeyProblem("ep", "the model has no experts; remove it, or use a mixture-of-experts model")
        if dp % self.ep or self.model.experts % self.ep:
            raise KeyProblem("ep", f"must divide both dp, which is {dp}, and the {self.model.experts} experts")

    def workload(self, setting: JobContext) -> Workload:
        from softmrc.workloads.scale_up import ScaleUp
        from softmrc.workloads.training.plan import TrainingPlan
        from softmrc.workloads.training.step import Training

        job = self.filled(setting.gpus)
        shape = job.model_dump(include={"tp", "pp", "dp", "ep", "micro_batch", "microbatches", "tflops"})
        gpus = job.members(setting.gpus)
        scale_up = ScaleUp(host_numbers(self.hosts) or gpus, self.scale_up, self.scale_up_rate)
        plan = TrainingPlan(self.model, gpus, scale_up, **shape)
        return Training(plan, self.steps, self.scale, setting.network)


Job = Annotated[
    FlowsJob | PermutationJob | IncastJob | CollectiveJob | TrainingJob | FileJob | PoissonJob,
    Field(discriminator="pattern"),
]
