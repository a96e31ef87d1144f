"""A scenario's [transport] table. docs/scenario.md describes each key."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from softmrc.protocol.paths.path_set import MAX_EVS
from softmrc.protocol.settings import MAX_TIMEOUT, PMTUS
from softmrc.scenario.locations import Locations
from softmrc.schema import KeyProblem, Size, Table, Time

MAX_QPS = 64
_ROUTINGS = {"mrc": ("srv6", "ecmp", "structured"), "roce": ("ecmp", "adaptive")}
_ROCE_DEFAULTS = {"routing": "ecmp", "congestion": "dcqcn"}
OWN_KEYS = {
    "mrc": ("paths", "evs", "mpr", "sack_bytes", "give_up", "denylist", "path_options"),
    "roce": ("pfc", "reconverge", "retries"),
}


class Transport(Table):
    kind: Literal["mrc", "roce"] = "mrc"
    routing: Literal["srv6", "ecmp", "structured", "adaptive"] = "srv6"
    paths: str = "resilient"
    congestion: str = "nscc"
    qps: int = Field(1, ge=1, le=MAX_QPS)
    evs: int = Field(256, ge=1, le=MAX_EVS)
    pmtu: Size = 4096
    mpr: int = Field(32, ge=1, le=255)
    timeout: int | None = Field(None, ge=0, le=MAX_TIMEOUT)
    sack_bytes: Size = 16384
    give_up: Time | None = None
    denylist: str | None = Field(None, min_length=1)
    pfc: bool = True
    reconverge: Time = 10**12
    retries: int = Field(7, ge=0, le=7)
    path_options: dict[str, Any] = Field(default_factory=dict)
    congestion_options: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _default_by_kind(cls, data: Any) -> Any:
        return {**_ROCE_DEFAULTS, **data} if isinstance(data, Mapping) and data.get("kind") == "roce" else data

    @field_validator("paths", "congestion")
    @classmethod
    def _locate(cls, name: str, info: ValidationInfo) -> str:
        return Locations.of(info).find_class(name)

    @field_validator("denylist")
    @classmethod
    def _locate_denylist(cls, name: str | None, info: ValidationInfo) -> str | None:
        return name and str(Locations.of(info).find(name, name))

    @field_validator("timeout", mode="before")
    @classmethod
    def _explain_timeout(cls, timeout: Any, info: ValidationInfo) -> Any:
        if isinstance(timeout, str):
            unit = "4.096" if info.data.get("kind") == "roce" else "1.024"
            raise ValueError(f"is the exponent n of {unit} us x 2^n, from 0 to {MAX_TIMEOUT}, and not a time")
        return timeout

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.pmtu not in PMTUS:
            raise KeyProblem("pmtu", f"must be one of {', '.join(map(str, PMTUS))}, not {self.pmtu}")
        if self.give_up == 0:
            raise KeyProblem("give_up", "must be longer than 0")
        if self.routing not in _ROUTINGS[self.kind]:
            known = " or ".join(_ROUTINGS[self.kind])
            raise KeyProblem("routing", f"'{self.routing}' is for kind = \"{self._other}\"; {self.kind} takes {known}")
        if self.kind == "mrc" and self.congestion == "dcqcn":
            raise KeyProblem("congestion", "'dcqcn' is for kind = \"roce\"; mrc takes nscc, none or your own class")
        if self.kind == "roce" and self.congestion not in ("dcqcn", "none"):
            raise KeyProblem("congestion", f"roce takes dcqcn or none, and not '{self.congestion}'")
        if self.kind == "mrc" and self.denylist is not None and self.routing == "ecmp":
            raise KeyProblem("denylist", 'under ECMP a sender cannot choose its links; use routing = "srv6"')
        for key in OWN_KEYS[self._other]:
            if getattr(self, key) != type(self).model_fields[key].get_default(call_default_factory=True):
                raise KeyProblem(key, f'is for kind = "{self._other}", and {self.kind} has no use for it; remove it')
        return self

    @property
    def foreign_keys(self) -> tuple[str, ...]:
        return OWN_KEYS[self._other]

    @property
    def _other(self) -> str:
        return "roce" if self.kind == "mrc" else "mrc"
