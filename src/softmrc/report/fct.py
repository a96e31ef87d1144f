"""Flow times, as HPCC and ConWeave write them for their plot scripts."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from softmrc.engines.packet.model import design_of
from softmrc.files import written_whole
from softmrc.results.run import Run
from softmrc.results.slowdown import time_alone
from softmrc.units import NANOSECOND

_FIRST_SOURCE_PORT = 10_000
_USUAL_PORT = 100


def write_fct(path: Path, run: Run) -> None:
    """Of the jobs that have a HostNumbering, in the order in which their flows ended."""
    if not run.numberings:
        return
    with written_whole(path) as file:
        file.writelines(line for _, line in sorted(_lines(run)))


def _lines(run: Run) -> Iterator[tuple[int, str]]:
    design = design_of(run.scenario)
    numbers: Counter[str] = Counter()
    opened: Counter[tuple[int, int]] = Counter()
    for flow in (flow for flow in run.flows if flow.job in run.numberings):
        numbering, pair = run.numberings[flow.job], (flow.source, flow.destination)
        ports = (
            (_FIRST_SOURCE_PORT + opened[pair]) % 2**16,
            numbering.ports[numbers[flow.job]] if numbering.ports else _USUAL_PORT,
        )
        numbers[flow.job] += 1
        opened[pair] += 1
        if flow.duration is not None and flow.started_at is not None:
            # Only HPCC's flows have ports, and only HPCC writes addresses.
            ends = (_address(numbering.hosts[gpu]) if numbering.ports else numbering.hosts[gpu] for gpu in pair)
            start = numbering.origin + flow.started_at
            times = (round(time / NANOSECOND) for time in (start, flow.duration, time_alone(design, flow)))
            yield start + flow.duration, " ".join(map(str, (*ends, *ports, flow.size, *times))) + "\n"


def _address(host: int) -> str:
    return f"{0x0B000001 + (host << 8):08x}"
