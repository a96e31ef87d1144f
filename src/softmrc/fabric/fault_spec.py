"""A fault as users write it."""

from collections.abc import Mapping
from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from softmrc.fabric.faults import Fault
from softmrc.fabric.targets import Target
from softmrc.protocol.codes import NEVER
from softmrc.schema import KeyProblem, Table, Time
from softmrc.units import MICROSECOND


class FaultSpec(Table):
    # The keys that each kind needs, with an example; or may have, with none. No other kind may have them.
    needs: ClassVar[Mapping[str, Mapping[str, str]]] = {
        "loss": {"probability": "0.01"},
        "slow": {"factor": "0.25"},
        "flap": {"down_for": '"100us"', "period": '"1ms"'},
        "reboot": {"down_for": '"100us"'},
    }

    target: str
    kind: Literal["down", "blackhole", "loss", "slow", "flap", "reboot"]
    at: Time = 0
    duration: Time | None = None
    probability: float | None = Field(None, ge=0, le=1)
    factor: float | None = Field(None, ge=0.0001, le=1)
    down_for: Time | None = None
    period: Time | None = None
    per_minute: float | None = Field(None, gt=0, le=10**9)
    samples: int | None = Field(None, ge=0, le=1000)

    @field_validator("target")
    @classmethod
    def _check_target(cls, target: str) -> str:
        Target.parse(target)
        return target

    @model_validator(mode="after")
    def _check_keys_of_kind(self) -> Self:
        needs = self.needs.get(self.kind, {})
        if self.per_minute is not None:
            if self.kind != "flap" or self.period is not None:
                raise KeyProblem("per_minute", "it is for a 'flap' with no period; remove one of them")
            needs = {"down_for": '"2s"'}
        elif self.samples is not None:
            raise KeyProblem("samples", "it is for a 'flap' with per_minute; remove it")
        elif self.kind == "flap" and self.period is None:
            raise KeyProblem("period", "a 'flap' fault needs it, like period = \"1ms\"; or else per_minute = 6")
        for key in dict.fromkeys(key for keys in self.needs.values() for key in keys):
            if needs.get(key) and getattr(self, key) is None:
                raise KeyProblem(key, f"a '{self.kind}' fault needs it, like {key} = {needs[key]}")
            if key not in needs and getattr(self, key) is not None:
                owners = " or ".join(f"'{kind}'" for kind, keys in self.needs.items() if key in keys)
                raise KeyProblem(key, f"a '{self.kind}' fault has no use for it; remove it, or use {owners}")
        for key in ("duration", "down_for", "period"):
            if getattr(self, key) == 0:
                raise KeyProblem(key, "must be longer than 0")
        if self.period and self.period < MICROSECOND:
            raise KeyProblem("period", "must be at least 1us")
        if self.down_for and self.period and self.down_for >= self.period:
            raise KeyProblem("down_for", "must be shorter than period, or the link never comes back")
        if self.kind == "reboot" and self.down_for and self.duration and self.down_for > self.duration:
            raise KeyProblem("down_for", "must be no longer than duration, which covers the whole reboot")
        return self

    @property
    def can_be_bypassed(self) -> bool:
        """Whether it cuts a path, as against making it worse."""
        return self.kind not in ("loss", "slow")

    def schedule(self, unit: int = 1) -> Fault:
        """With its times in units of so many picoseconds."""
        return Fault(
            start=self.at // unit,
            end=NEVER if self.duration is None else (self.at + self.duration) // unit,
            period=max(self.period // unit, 1) if self.period else NEVER,
            down_for=NEVER if self.kind == "down" else (self.down_for or 0) // unit,
            probability=1.0 if self.kind in ("blackhole", "reboot") else self.probability or 0.0,
            factor=self.factor or 1.0,
        )
