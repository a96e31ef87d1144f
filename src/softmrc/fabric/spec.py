"""A scenario's [fabric] table. docs/scenario.md describes each key."""

from collections.abc import Mapping
from itertools import accumulate, chain
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from softmrc.errors import suggest
from softmrc.fabric.presets import PRESETS
from softmrc.fabric.topology import Topology
from softmrc.protocol.codes import MAX_PLANES
from softmrc.protocol.paths.path_set import MAX_ROUTES
from softmrc.schema import KeyProblem, Rate, Size, Table, Time
from softmrc.units import NANOSECOND, SECOND, format_rate

SWITCH_CAPACITY = 51_200 * 10**9
_MAX_GPUS = 2**21
_MAX_SWITCH_PORTS = 2**28
_MAX_PATHS = 2**16
_THIRD_TIER_KEYS = ("t1_down", "t1_up", "core_rate", "core_latency", "t2_latency")
_LINK_LATENCIES = ("link_latency", "uplink_latency", "core_latency")
_SWITCH_LATENCIES = ("switch_latency", "t1_latency", "t2_latency")
_RATES = ("link_rate", "uplink_rate", "core_rate")
_KEYS_BY_TIER = (_RATES, _LINK_LATENCIES, _SWITCH_LATENCIES)


class FabricSpec(Table):
    preset: str | None = None
    gpus: int = Field(ge=1, le=_MAX_GPUS)
    planes: int = Field(8, ge=1, le=MAX_PLANES)
    link_rate: Rate = 100 * 10**9
    tiers: Literal[2, 3] = 2
    t0_down: int | None = Field(None, ge=1, le=_MAX_GPUS)
    t0_up: int | None = Field(None, ge=1, le=MAX_ROUTES)
    t1_down: int | None = Field(None, ge=1, le=_MAX_GPUS)
    t1_up: int | None = Field(None, ge=1, le=MAX_ROUTES)
    link_latency: Time = 500 * NANOSECOND
    switch_latency: Time = 250 * NANOSECOND
    uplink_rate: Rate | None = None
    uplink_latency: Time | None = None
    t1_latency: Time | None = None
    core_rate: Rate | None = None
    core_latency: Time | None = None
    t2_latency: Time | None = None
    last_hop_ecn: bool = False
    trimming: bool = True
    queue: Size | None = None
    ecn_min: Size | None = None
    ecn_max: Size | None = None
    buffer: Size | None = None
    pause_at: Size | None = None
    resume_at: Size | None = None

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, data: Any) -> Any:
        preset = data.get("preset") if isinstance(data, Mapping) else None
        if not isinstance(preset, str):
            return data
        if preset not in PRESETS:
            raise KeyProblem("preset", f"'{preset}' is unknown; {suggest(preset, PRESETS)}")
        return {**PRESETS[preset], **data}

    @model_validator(mode="after")
    def _check(self) -> Self:
        for keys, least in ((_LINK_LATENCIES, 1), (_SWITCH_LATENCIES, 0)):
            for key in keys:
                latency = getattr(self, key)
                if latency is not None and not least * NANOSECOND <= latency <= SECOND:
                    raise KeyProblem(key, f"must be from {least}ns to 1s")
        for key in _THIRD_TIER_KEYS if self.tiers == 2 else ():
            if getattr(self, key) is not None:
                raise KeyProblem(key, "is for three tiers; remove it, or add tiers = 3")
        if self.ecn_min is not None and self.ecn_max is not None and self.ecn_min > self.ecn_max:
            raise KeyProblem("ecn_min", "must be no larger than ecn_max")
        if self.resume_at is not None and (self.pause_at is None or self.resume_at > self.pause_at):
            raise KeyProblem("resume_at", "needs pause_at, and must be no larger than that")
        topology = self.topology()
        if topology.t0_up > MAX_ROUTES:
            raise KeyProblem("t0_up", f"follows t0_down unless it is given; give it, as at most {MAX_ROUTES}")
        if topology.t1_up > MAX_ROUTES or topology.count(2) > _MAX_PATHS:
            raise KeyProblem(
                "t1_up", f"must be at most {min(MAX_ROUTES, _MAX_PATHS // topology.t0_up)} with this t0_up"
            )
        if (switch_ports := 2 * topology.total_links - self.planes * self.gpus) > _MAX_SWITCH_PORTS:
            raise ValueError(
                f"it would have {switch_ports:,} switch ports, and the most is {_MAX_SWITCH_PORTS:,}; "
                "lower gpus, planes or t0_up"
            )
        return self

    def topology(self) -> Topology:
        t0_down = self.t0_down or min(max(SWITCH_CAPACITY // self.link_rate // 2, 1), 256)
        t0_up = self.t0_up or t0_down
        t1_down = self.t1_down or (t0_down + t0_up) // 2
        ports = ((t0_down, t0_up), (t1_down, self.t1_up or t1_down))[: self.tiers - 1]
        return Topology(self.gpus, self.planes, ports, *map(self._by_tier, _KEYS_BY_TIER))

    @classmethod
    def shaped_like(cls, topology: Topology) -> Self:
        """With only its shape and its NICs' rate set."""
        size = {"gpus": topology.gpus, "planes": topology.planes, "link_rate": format_rate(topology.link_rate)}
        return cls.model_validate({**size, "tiers": max(topology.tiers, 2), **_shape(topology)})

    def filled(self) -> Self:
        """With the defaults of its shape filled in."""
        update = _shape(self.topology())
        for keys in _KEYS_BY_TIER:
            update |= zip(keys, self._by_tier(keys), strict=False)
        return self.model_copy(update=update)

    def _by_tier(self, keys: tuple[str, ...]) -> tuple[int, ...]:
        """Each tier is like the one below, unless it is given."""
        given = (getattr(self, key) for key in keys[: self.tiers])
        return tuple(accumulate(given, lambda below, own: below if own is None else own))


def _shape(topology: Topology) -> dict[str, Any]:
    # A scenario always has T1s. Above a lone T0 they carry nothing.
    ports = topology.ports or ((topology.gpus, 1),)
    return dict(zip(("t0_down", "t0_up", "t1_down", "t1_up"), chain(*ports), strict=False))
