"""Switches, NICs and optics, as the planner knows them. docs/planning.md describes each figure."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from softmrc.errors import InputError, suggest
from softmrc.protocol.codes import MAX_PLANES
from softmrc.schema import Rate, Table, validating

LANE_RATE = 100 * 10**9
OPTIC_RATE = 800 * 10**9
GIVEN = "given"
ASSUMED = "assumption"

_PAPER = "arXiv 2605.04333"
_IP_INFUSION = "IP Infusion's Tomahawk 5 page"
_GAZETTABYTE = "Gazettabyte, 3 June 2025"
_TECHINSIGHTS = "TechInsights, 'Nvidia Reveals 51Tbps Ethernet Switch'"
_NADDOD = "NADDOD, 'What is NDR OSFP?'"
_SRV6_MD = "srv6.md, 'MRC and SRv6'"

Amount = Annotated[float, Field(ge=0, le=10**9)]


class Component(Table):
    name: str
    watts: Amount
    usd: Amount


class SwitchModel(Component):
    tbps: float = Field(ge=0.1, le=10_000)
    ports: int = Field(ge=1, le=4096)
    port_rate: Rate

    @property
    def lanes(self) -> int:
        return round(self.tbps * 10**12) // LANE_RATE


class NicModel(Component):
    rate: Rate
    planes: int = Field(ge=1, le=MAX_PLANES)
    paths: int = Field(ge=1)


class Hardware(Table):
    switch: SwitchModel
    infiniband: SwitchModel
    nic: NicModel
    optic: Component


class SourcedValue(NamedTuple):
    value: Any
    source: str


class TrimSettings(NamedTuple):
    """The bytes that a switch keeps of a packet under SONiC, and the queue that sends them. `caveat` is for users."""

    size: int = 256
    queue: int = 6
    caveat: str | None = None


@dataclass(frozen=True, slots=True)
class Preset:
    """`sourced` has the figures that each source gives."""

    name: str
    sourced: dict[str, dict[str, Any]]

    def figures(self) -> dict[str, SourcedValue]:
        return {
            key: SourcedValue(value, source) for source, values in self.sourced.items() for key, value in values.items()
        }


ETHERNET = {
    "tomahawk5": Preset("Tomahawk 5", {
        _PAPER: {"tbps": 51.2, "ports": 512, "port_rate": "800G"},
        f"{_IP_INFUSION}: UfiSpace S9321-64E": {"watts": 913},
        ASSUMED: {"usd": 35_000},
    }),
    "tomahawk6": Preset("Tomahawk 6", {
        _GAZETTABYTE: {"tbps": 102.4},
        ASSUMED: {"ports": 1024, "port_rate": "1600G", "watts": 1600, "usd": 65_000},
    }),
    "spectrum4": Preset("Spectrum-4", {
        _TECHINSIGHTS: {"tbps": 51.2, "ports": 256, "port_rate": "800G"},
        ASSUMED: {"watts": 940, "usd": 45_000},
    }),
    "spectrum5": Preset("Spectrum-5", {
        ASSUMED: {"tbps": 51.2, "ports": 512, "port_rate": "800G", "watts": 940, "usd": 50_000},
    }),
}  # fmt: skip
# By the switch's name, from the packet trimming tests of sonic-mgmt b4ba9de3
TRIMS = {
    ETHERNET["tomahawk5"].name: TrimSettings(206, 4, (
        "the queue for trimmed packets is fixed by the hardware SKU: 4 on Arista's 7060X6-64PE-B-C512S2 and -C448O16, "
        "and 7 on its -P32O64 and -P32V128; give yours with --trim-queue"
    )),
    ETHERNET["tomahawk6"].name: TrimSettings(caveat=(
        "SONiC's tests do not cover trimming, so ask your vendor what it takes"
    )),
    ETHERNET["spectrum4"].name: TrimSettings(
        caveat="trimming needs SAI_ADAPTIVE_ROUTING_CIRCULATION_PORT in sai.profile"
    ),
    ETHERNET["spectrum5"].name: TrimSettings(),
}  # fmt: skip
INFINIBAND = {
    "quantum2": Preset("Quantum-2", {
        _NADDOD: {"tbps": 25.6, "ports": 128, "port_rate": "400G"},
        ASSUMED: {"watts": 750, "usd": 30_000},
    }),
    "quantum-x800": Preset("Quantum-X800", {
        ASSUMED: {"tbps": 115.2, "ports": 144, "port_rate": "800G", "watts": 2900, "usd": 120_000},
    }),
}  # fmt: skip
SWITCHES = ETHERNET | INFINIBAND
NICS = {
    "connectx8": Preset("ConnectX-8", {
        _PAPER: {"rate": "800G", "planes": 8},
        ASSUMED: {"paths": 256, "watts": 50, "usd": 2000},
    }),
    "pollara": Preset("Pollara", {
        _PAPER: {"rate": "400G", "planes": 4, "paths": 256},
        ASSUMED: {"watts": 35, "usd": 1200},
    }),
    "vulcano": Preset("Vulcano", {
        _SRV6_MD: {"rate": "800G"},
        ASSUMED: {"planes": 8, "paths": 256, "watts": 50, "usd": 2000},
    }),
    "thor-ultra": Preset("Thor Ultra", {
        "Network World, 'Broadcom drops the hammer on AI networking'": {"rate": "800G", "planes": 8},
        ASSUMED: {"paths": 128, "watts": 50, "usd": 2000},
    }),
}  # fmt: skip
OPTIC = Preset("800G optic", {"NVIDIA's MMS4X00-NM manual": {"watts": 17}, ASSUMED: {"usd": 700}})


def lanes_for(rate: int) -> int:
    return -(-rate // LANE_RATE)


def find_preset(flag: str, name: str, presets: Mapping[str, Preset]) -> Preset:
    """However its name is spaced or capitalised."""

    def bare(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower()))

    for key, preset in presets.items():
        if bare(key) == bare(name):
            return preset
    raise InputError(f"{flag}: '{name}' is unknown; {suggest(name, presets)}")


def assemble(presets: Mapping[str, Preset], overrides: Mapping[str, Any]) -> tuple[Hardware, dict[str, SourcedValue]]:
    """The hardware, and its figures by dotted key. `presets` has one for each field of Hardware."""
    figures = {f"{part}.{key}": figure for part, preset in presets.items() for key, figure in preset.figures().items()}
    for key, value in overrides.items():
        if key not in figures:
            raise InputError(f"--set {key}: no figure has that name; {suggest(key, figures)}")
        figures[key] = SourcedValue(value, GIVEN)
    parts: dict[str, dict[str, Any]] = {part: {"name": preset.name} for part, preset in presets.items()}
    for key, figure in figures.items():
        part, _, field = key.partition(".")
        parts[part][field] = figure.value
    with validating("--set "):
        return Hardware.model_validate(parts), figures
