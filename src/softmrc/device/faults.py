"""Injected faults, as users write them."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from pydantic import Field, field_validator

from softmrc.errors import InputError
from softmrc.fabric.fault_spec import FaultSpec
from softmrc.fabric.targets import Target
from softmrc.schema import Rate, Time, validating

FaultLike = str | Mapping[str, object]

_EXAMPLE = "target=plane3,kind=blackhole,at=50ms"
_BY_CHANCE = {"probability": "0.01"}
_NUMBERS = {"probability": float, "factor": float, "per_minute": float, "seed": int}


class DeviceFault(FaultSpec):
    """A scenario's fault, with the further kinds that a real network has, on a plane."""

    needs: ClassVar[Mapping[str, Mapping[str, str]]] = {
        **FaultSpec.needs,
        **dict.fromkeys(("corrupt", "duplicate", "trim", "mark"), _BY_CHANCE),
        "slow": {"rate": "100M"},
        "delay": {"delay": "1ms"},
        "reorder": {**_BY_CHANCE, "delay": ""},
    }

    target: str = "plane*"
    kind: Literal[  # type: ignore[assignment]
        "down", "blackhole", "loss", "slow", "flap", "reboot",
        "delay", "reorder", "duplicate", "corrupt", "trim", "mark",
    ]  # fmt: skip
    delay: Time | None = None
    rate: Rate | None = None
    seed: int = Field(0, ge=0, lt=2**63)

    @field_validator("target")
    @classmethod
    def _check_plane(cls, target: str) -> str:
        if Target.parse(target).ends:
            raise ValueError("a device sees only its planes; write plane3 or plane*")
        return target

    @field_validator("factor")
    @classmethod
    def _refuse_factor(cls, factor: float) -> float:
        raise ValueError("a socket has no rate to take a share of; give the rate itself, like rate=100M")

    @field_validator("per_minute")
    @classmethod
    def _refuse_per_minute(cls, per_minute: float) -> float:
        raise ValueError("it is for the simulator; give a period instead")

    @property
    def plane(self) -> int | None:
        """None for all."""
        return Target.parse(self.target).plane


def parse_fault(fault: FaultLike | DeviceFault, source: str = "fault") -> DeviceFault:
    """From KEY=VALUE pairs, or a mapping of the same. `source` is where the user gave it."""
    if isinstance(fault, DeviceFault):
        return fault
    with validating(f"{source} {fault}: ", most=1):
        return DeviceFault.model_validate(_pairs(fault, source) if isinstance(fault, str) else dict(fault))


def check_plane(fault: DeviceFault, planes: int) -> None:
    if (fault.plane or 0) >= planes:
        raise InputError(
            f"the fault on '{fault.target}' matches nothing; the planes are numbered from 0 to {planes - 1}"
        )


def _pairs(text: str, source: str) -> dict[str, object]:
    table: dict[str, object] = {}
    for pair in text.split(","):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"{source} {text}: '{pair}' is not KEY=VALUE; write it like {_EXAMPLE}")
        try:
            table[key] = _NUMBERS.get(key, str)(value)
        except ValueError:
            table[key] = value
    return table
