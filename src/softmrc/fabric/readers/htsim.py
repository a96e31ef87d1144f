"""Reads htsim's topology files (.topo)."""

from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from re import fullmatch

from softmrc.errors import InputError, suggest
from softmrc.files import error_at, statements

_HEADER_KEYS = ("Nodes", "Tiers", "Podsize")
_TIER_KEYS = (
    "Downlink_speed_Gbps",
    "Downlink_Latency_ns",
    "Switch_Latency_ns",
    "Radix_Down",
    "Radix_Up",
    "Oversubscribed",
    "Bundle",
    "Queue_Down",
    "Queue_Up",
)
_BY_TIER = (
    ("Downlink_speed_Gbps", "G", ("link_rate", "uplink_rate", "core_rate")),
    ("Downlink_Latency_ns", "ns", ("link_latency", "uplink_latency", "core_latency")),
    ("Switch_Latency_ns", "ns", ("switch_latency", "t1_latency", "t2_latency")),
)
_MAY_BE_ZERO = ("Switch_Latency_ns", "Queue_Down", "Queue_Up", "Tier")


@dataclass
class _Block:
    """The header, or one tier."""

    path: Path
    name: str
    values: dict[str, Decimal] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)

    def get(self, key: str, default: int | None = None) -> Decimal:
        if key in self.values:
            return self.values[key]
        if default is None:
            raise InputError(f"{self.path}: {self.name} has no line '{key} N'")
        return Decimal(default)

    def require(self, key: str, holds: bool, rule: str) -> None:
        if not holds:
            where = f"{self.path}, line {self.lines[key]}" if key in self.lines else str(self.path)
            raise InputError(f"{where}: {key} is {self.get(key, 1)}, but {rule}")


def read_topology(path: Path) -> tuple[dict[str, object], list[str]]:
    """The file as a scenario's [fabric] table, of one plane, and notes on what was left out."""
    header, tiers = _read_blocks(path)
    nodes = header.get("Nodes")
    count = int(header.get("Tiers"))
    header.require("Tiers", count in (2, 3), "a fabric has two or three")
    if set(tiers) != set(range(count)):
        raise InputError(f"{path}: {count} tiers need the blocks 'Tier 0' to 'Tier {count - 1}', and no other")
    pod = header.get("Podsize", int(nodes) if count == 2 else None)
    header.require("Podsize", count == 3 or pod == nodes, f"two tiers are one pod of {nodes}")
    header.require("Podsize", nodes % pod == 0, f"it must divide the {nodes} nodes")
    leaf, spine = tiers[0], tiers[1]
    down, up = leaf.get("Radix_Down"), leaf.get("Radix_Up")
    leaf.require("Radix_Down", pod % down == 0, f"it must divide the {pod} nodes{' of a pod' * (count == 3)}")
    leaf.require("Bundle", leaf.get("Bundle", 1) == 1, "a host has one link")
    # Parallel links become separate logical switches, so Radix_Up counts them either way.
    bundle = spine.get("Bundle", 1)
    spine.require(
        "Radix_Down", spine.get("Radix_Down") == pod // down * bundle, f"the leaves need {pod // down * bundle}"
    )
    for tier in (tiers[number] for number in range(count - 1)):
        if "Oversubscribed" in tier.values:
            ports = (tier.get("Radix_Down"), tier.get("Radix_Up"))
            agrees = tier.get("Oversubscribed") == max(ports[0] // ports[1], 1)
            tier.require("Oversubscribed", agrees, f"Radix_Down / Radix_Up is {ports[0]} / {ports[1]}")

    fabric: dict[str, object] = {"gpus": int(nodes), "planes": 1, "t0_down": int(down), "t0_up": int(up)}
    if count == 3:
        spine.require("Radix_Up", spine.get("Radix_Up") % bundle == 0, f"it must be a multiple of Bundle, {bundle}")
        core_ports = nodes // pod * tiers[2].get("Bundle", 1)
        tiers[2].require("Radix_Down", tiers[2].get("Radix_Down") % core_ports == 0, f"the pods need {core_ports}")
        fabric |= {"tiers": 3, "t1_down": int(pod // down), "t1_up": int(spine.get("Radix_Up") // bundle)}
    for theirs, unit, ours in _BY_TIER:
        values = [f"{tiers[tier].get(theirs, 0 if theirs in _MAY_BE_ZERO else None)}{unit}" for tier in range(count)]
        # Left out where a tier is like the one below, so that --set of the lowest key changes them all.
        fabric |= {ours[tier]: value for tier, value in enumerate(values) if tier == 0 or value != values[tier - 1]}
    has_queues = any(key.startswith("Queue") for tier in tiers.values() for key in tier.values)
    note = f"{path}: Queue_Down and Queue_Up are ignored, as htsim_uec ignores them; set fabric.queue"
    return fabric, [note] if has_queues else []


def _read_blocks(path: Path) -> tuple[_Block, dict[int, _Block]]:
    header = block = _Block(path, "the header")
    tiers: dict[int, _Block] = {}
    for line, words in statements(path):
        where = f"{path}, line {line}"
        known = (*(_HEADER_KEYS if block is header else _TIER_KEYS), "Tier")
        key = next((key for key in known if key.lower() == words[0].lower()), None)
        if key is None:
            raise error_at(path, line, f"{block.name} has no key '{words[0]}'; {suggest(words[0], known)}")
        pattern = r"\d{1,9}(\.\d{1,9})?" if key.endswith(("_Gbps", "_ns")) else r"\d{1,12}"
        if len(words) != 2 or not fullmatch(pattern, words[1]):
            raise InputError(f"{where}: {key} takes one number with no unit, like '{key} 2'")
        value = Decimal(words[1])
        if value == 0 and key not in _MAY_BE_ZERO:
            raise InputError(f"{where}: {key} must be above 0")
        if key in block.values or (key == "Tier" and int(value) in tiers):
            raise InputError(f"{where}: '{' '.join(words)}' repeats an earlier line; give it once")
        if key == "Tier":
            block = tiers[int(value)] = _Block(path, f"Tier {value}")
        else:
            block.values[key] = value
            block.lines[key] = line
    return header, tiers
