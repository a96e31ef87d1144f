"""A capture's frames, and a sum for each QP."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import ip_address
from itertools import groupby

from softmrc.protocol import codes
from softmrc.protocol.packet import is_write
from softmrc.wire.dissect import NAMES, ROCE_SERVICES, Fields
from softmrc.wire.frame import ROCE_PORT

# The JSON's keys, and the table's headings
COLUMNS = {
    "frames": "frames",
    "data": "data",
    "retransmissions": "resent",
    "trimmed": "trimmed",
    "marked": "marked",
    "sacks": "SACKs",
    "nacks": "NACKs",
    "evs": "EVs",
    "bad_icrcs": "bad ICRCs",
}
_UNIQUE_QPNS = 1 << 16  # a smaller one was probably counted out, and other NICs have it too
_FLAGS = ("ar", "rtx", "pr", "marked", "trimmed")
_SHOWN = ("payload_length", "imm", "cack_psn", "ooo_count", "nack_reason", "syndrome", "probe_id", "op")


@dataclass
class _QpTotal:
    destination: str
    counts: Counter[str] = field(default_factory=Counter)
    evs: set[tuple[str, int]] = field(default_factory=set)


class QpTotals:
    """By the QPN that frames are addressed to. So a connection has two rows: one for data, and one for its replies."""

    def __init__(self) -> None:
        self._sums: dict[tuple[int, bytes], _QpTotal] = {}

    def add(self, frame: Fields) -> None:
        dqp, destination = frame["dqp"], frame.get("destination", "")
        total = self._sums.setdefault((dqp, _owner(destination) if dqp < _UNIQUE_QPNS else b""), _QpTotal(destination))
        total.counts["frames"] += 1
        if frame["icrc"] == "bad" or "problem" in frame:
            total.counts["bad_icrcs"] += frame["icrc"] == "bad"
            return
        total.evs.add((frame["destination"], frame["ev"]))
        data = is_write(frame["opcode"])
        total.counts.update(
            data=data,
            retransmissions=data and frame["rtx"],
            trimmed=frame["trimmed"],
            marked=frame["marked"],
            sacks=frame["opcode"] == codes.SACK,
            nacks=frame["opcode"] == codes.NACK,
        )

    def rows(self) -> list[Fields]:
        return [
            {"dqp": dqp, "destination": total.destination}
            | {key: len(total.evs) if key == "evs" else int(total.counts[key]) for key in COLUMNS}
            for (dqp, _), total in self._sums.items()
        ]


@lru_cache(4096)
def _owner(destination: str) -> bytes:
    """What a NIC's addresses on all its planes share: IPv6's interface identifier."""
    return ip_address(destination).packed[-8:] if destination else b""


def roce_sentence(opcodes: Counter[int]) -> str:
    """What tells a NIC in RoCE mode from a capture on the wrong interface."""
    by_service = groupby(sorted(opcodes), ROCE_SERVICES.get)
    listed = "; ".join(f"{service} {', '.join(f'{code:#04x}' for code in group)}" for service, group in by_service)
    count = opcodes.total()
    return (
        f"{count:,} {'is' if count == 1 else 'are'} plain RoCEv2: UDP port {ROCE_PORT}, but with RoCE's opcodes "
        f"({listed}), where MRC's start at 0xc0"
    )


def frame_line(frame: Fields) -> str:
    name = NAMES.get(frame["opcode"], f"opcode {frame['opcode']:#04x}")
    words = [
        f"{frame['frame']:>6} {frame['time_us']:>12.3f} us  {name:<12} qp {frame['dqp']:#08x} psn {frame['psn']:<8}"
    ]
    if "ev" in frame:
        words.append(f"ev {frame['ev']:08x} to {frame['destination']}")
    words += [f"{key}={frame[key]}" for key in _SHOWN if key in frame]
    words += [flag for flag in _FLAGS if frame.get(flag)]
    if frame["icrc"] == "bad":
        words.append("BAD ICRC")
    if "problem" in frame:
        words.append(f"({frame['problem']})")
    return " ".join(words)
