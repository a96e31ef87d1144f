"""Reads the workloads of SimAI, as AICB writes them."""

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from softmrc.errors import InputError, suggest
from softmrc.files import errors_at, quoted, statements
from softmrc.units import MAX_SIZE, MAX_TIME, NANOSECOND
from softmrc.workloads.readers.numbers import decimal, time, whole
from softmrc.workloads.readers.simai_policies import MOST_ROWS, OMISSIONS, POLICIES, RECOMPUTING, Row, steps_of
from softmrc.workloads.readers.source import require_gpus
from softmrc.workloads.traces.graph import MOST_RANKS
from softmrc.workloads.traces.layer_program import LayerProgram, Step
from softmrc.workloads.traces.placed import Placement

_COLLECTIVES = {
    "ALLREDUCE": "all-reduce",
    "ALLGATHER": "all-gather",
    "REDUCESCATTER": "reduce-scatter",
    "ALLTOALL": "all-to-all",
    "BROADCAST": "broadcast",
}
_GROUPS = {"_EP": "expert", "_DP_EP": "expert-data"}
_TP = "model_parallel_npu_group"
_SIZES = (_TP, "ep", "pp", "all_gpus")
_LISTS = ("checkpoints", "checkpoint_initiates")
_IN_THE_ROWS = ("vpp", "ga", "pp_comm")  # AICB has unrolled the first two, and the third goes with pp
_ROW = "a name, -1, three times 'compute_ns COLLECTIVE bytes', and an update time"


@dataclass
class SimaiSource:
    path: Path
    policy: str
    sizes: dict[str, int]
    steps: list[Step]
    notes: list[str]
    format: str = "SimAI"
    keys: tuple[str, ...] = ("scale_up",)

    def gpus_needed(self, gpus_per_rank: int | None) -> int | None:
        return self.sizes.get("all_gpus")

    def place(self, placement: Placement) -> LayerProgram:
        notes = list(self.notes)
        tp, ep = self.sizes.get(_TP, 1), self.sizes.get("ep", 1)
        gpus = self.sizes.get("all_gpus") or max(len(placement.gpus) // tp, 1) * tp
        if self.policy == "MODEL":
            tp = gpus
        require_gpus(self.path, gpus, placement, f"it needs {gpus:,} GPUs")
        if "all_gpus" not in self.sizes:
            notes.append(f"it gives no all_gpus, so it runs on {gpus:,} of the job's GPUs")
        if gpus % tp:
            raise InputError(f"{self.path}: model_parallel_NPU_group is {tp}, which must divide all_gpus, {gpus}")
        if gpus % (tp * ep) and any(step.group in _GROUPS.values() for step in self.steps):
            raise InputError(
                f"{self.path}: model_parallel_NPU_group x ep is {tp * ep}, which must divide its {gpus} GPUs"
            )
        return LayerProgram(self.steps, gpus, tp, ep, notes, placement)


def read_simai(path: Path) -> SimaiSource:
    lines = statements(path)
    line, header = next(lines, (1, [""]))
    rows: list[Row] = []
    with errors_at(path, lambda: line):
        policy, sizes, lists, notes = _read_header(header)
        line, words = next(lines, (line + 1, []))
        count = whole(" ".join(words), "the number of rows", MOST_ROWS)
        for line, words in islice(lines, count):  # noqa: B007
            rows.append(_read_row(words, f"row {len(rows) + 1:,} of {count:,}"))
        if len(rows) < count:
            raise ValueError(
                f"the file ends after {len(rows):,} rows; expected the {count:,} that it counts. "
                "If it is not cut short, correct the count"
            )
        steps = steps_of(policy, rows, *(lists.get(name, ()) for name in _LISTS))
    if sum(step.compute + step.beside + step.update for step in steps) > MAX_TIME:
        raise InputError(f"{path} would run for more than a day, which is the most; its times are in nanoseconds")
    unissued = sum(bool(step.collective) for row in rows for step in row) - sum(bool(step.collective) for step in steps)
    if unissued > 0:
        notes.append(f"{unissued:,} of its collectives are left out: as in SimAI, {policy} {OMISSIONS[policy]}")
    if surplus := sum(1 for _ in lines):
        notes.append(f"only the {count:,} rows that it counts are read, and not {surplus:,} more lines")
    if sizes.get("pp", 1) > 1:
        notes.append("pp and pp_comm are ignored: as on SimAI's own network, the GPUs form one stage")
    return SimaiSource(path, policy, sizes, steps, notes)


def _read_header(header: list[str]) -> tuple[str, dict[str, int], dict[str, list[int]], list[str]]:
    policy = header[0].upper()
    if policy not in POLICIES:
        raise ValueError(f"the policy {quoted(header[0])} is not supported; expected one of {', '.join(POLICIES)}")
    values: dict[str, list[str]] = {}
    for word in " ".join(header[1:]).lower().replace(":", " ").split():
        if word[0].isalpha():
            if word in values:
                raise ValueError(f"{quoted(word)} is given twice; give it once")
            values[word] = []
        elif values:
            values[next(reversed(values))].append(word)
        else:
            raise ValueError(f"expected 'key: value' after the policy, not {quoted(word)}")
    sizes = {key: whole(" ".join(values[key]), f"a number after {key}", MOST_RANKS) for key in _SIZES if key in values}
    if 0 in sizes.values():
        raise ValueError(f"{min(sizes, key=sizes.__getitem__)} must be above 0")
    if policy.startswith("HYBRID") and _TP not in sizes:
        raise ValueError("expected 'model_parallel_NPU_group: N' after the policy")
    notes = []
    if policy in OMISSIONS and max(sizes.pop(_TP, 1), sizes.pop("ep", 1)) > 1:
        notes.append(f"model_parallel_NPU_group and ep are ignored: under {policy}, collectives span all the GPUs")
    if policy != RECOMPUTING and any(values.get(key, [])[1:] for key in _LISTS):
        notes.append(f"its checkpoints are ignored: as in SimAI, only {RECOMPUTING} recomputes")
    lists = {}
    for key in (key for key in _LISTS if key in values and policy == RECOMPUTING):
        count, *lists[key] = [whole(word, f"a number after {key}", MOST_ROWS) for word in values[key] or [""]]
        if count != len(lists[key]):
            raise ValueError(f"expected {count} row numbers after '{key}: {count}', not {len(lists[key])}")
    unknown = [key for key in values if key not in (*_SIZES, *_LISTS, *_IN_THE_ROWS)]
    return policy, sizes, lists, notes + [f"the key {quoted(key)} is ignored" for key in unknown[:10]]


def _read_row(words: list[str], which: str) -> Row:
    if len(words) > 12 and words[-11] == "-1" and "-1" not in words[:-11]:  # a name with spaces
        words = words[-12:]
    if len(words) != 12:
        raise ValueError(f"expected {which}, with 12 fields ({_ROW}), not {len(words)}: {quoted(' '.join(words))}")
    update = time(words[11], "an update time in nanoseconds", NANOSECOND)
    return Row(_read_step(words[2:5], None), _read_step(words[5:8], None), _read_step(words[8:11], update))


def _read_step(words: list[str], update: int | None) -> Step:
    """Only a weight gradient has an `update`."""
    compute = time(words[0], "a compute time in nanoseconds", NANOSECOND)
    size = round(decimal(words[2], "a size in bytes"))
    if size > MAX_SIZE:
        raise ValueError(f"expected a size of at most {MAX_SIZE:,} bytes, not {quoted(words[2])}")
    name, suffix = re.findall(r"(.*?)((?:_DP)?_EP)?$", words[1].upper())[0]
    if name == "NONE":
        return Step(compute)
    if name not in _COLLECTIVES:
        raise ValueError(f"expected a collective, not {quoted(words[1])}; {suggest(name, ['NONE', *_COLLECTIVES])}")
    group = _GROUPS.get(suffix) or ("tensor" if update is None else "data")
    return Step(compute, _COLLECTIVES[name], group, size, overlaps=update is not None, update=update or 0)
