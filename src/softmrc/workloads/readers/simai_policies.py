"""The steps that each of SimAI's policies makes of a workload's rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from softmrc.workloads.traces.layer_program import Step

RECOMPUTING = "HYBRID_TRANSFORMER_FWD_IN_BCKWD"
MOST_ROWS = 10_000_000
# What a policy leaves out. The collectives of these span all the GPUs.
OMISSIONS = {
    "MICRO": "issues only the first row's weight-gradient collective",
    "DATA": "issues only weight-gradient collectives",
    "MODEL": "issues no weight-gradient collective, and no input-gradient one for the first row",
}
POLICIES = (RECOMPUTING, "HYBRID_TRANSFORMER", *OMISSIONS)


class Row(NamedTuple):
    forward: Step
    input_gradient: Step
    weight_gradient: Step


def steps_of(policy: str, rows: Sequence[Row], checkpoints: Collection[int], initiates: Collection[int]) -> list[Step]:
    if policy not in OMISSIONS:
        return _hybrid(rows, set(checkpoints), set(initiates))
    if policy == "MICRO":
        steps = [replace(row.weight_gradient, compute=0) for row in rows[:1]]
    else:
        steps = _data(rows) if policy == "DATA" else _model(rows)
    group = "tensor" if policy == "MODEL" else "data"
    return [replace(step, group=group) if step.collective else step for step in steps]


def _data(rows: Sequence[Row]) -> list[Step]:
    """Nothing needs the first row's input gradient."""
    steps = [Step(row.forward.compute) for row in rows]
    for row in reversed(rows):
        steps += (row.weight_gradient, Step(row.input_gradient.compute))
    return steps[:-1]


def _model(rows: Sequence[Row]) -> list[Step]:
    steps = [row.forward for row in rows]
    steps += (replace(row.input_gradient, beside=row.weight_gradient.compute) for row in reversed(rows[1:]))
    steps += (Step(row.input_gradient.compute + row.weight_gradient.compute) for row in rows[:1])
    return steps


def _hybrid(rows: Sequence[Row], checkpoints: set[int], initiates: set[int]) -> list[Step]:
    """Forward, and then backward. A row that initiates has those since its checkpoint run forward again."""
    if max(checkpoints | initiates, default=-1) >= len(rows) or (
        initiates and min(checkpoints or [len(rows)]) > min(initiates)
    ):
        raise ValueError("expected the header's checkpoints to be rows, with one at or before each that initiates")
    steps = [row.forward for row in rows]
    for number in reversed(range(len(rows))):
        if number in initiates:
            checkpoint = next(each for each in range(number, -1, -1) if each in checkpoints)
            steps += (row.forward for row in rows[checkpoint:number])
            if len(steps) > 4 * MOST_ROWS:
                raise ValueError(f"expected its checkpoints to leave at most {4 * MOST_ROWS:,} steps")
        steps += (rows[number].input_gradient, rows[number].weight_gradient)
    return steps
