"""The exports of `mrc plan`. Everything is checked before anything is written."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import tomli_w

from softmrc.cli.plan_request import Outcome
from softmrc.cli.progress import progress_bar
from softmrc.errors import InputError
from softmrc.fabric.addressing import DEFAULT_BLOCK, Addressing, parse_block
from softmrc.fabric.export import directory, sonic
from softmrc.fabric.export.port_names import PortNames
from softmrc.fabric.export.scenario import fabric_of
from softmrc.fabric.export.settings import Configurer, Queues
from softmrc.fabric.export.wiring import Cable, Wiring
from softmrc.fabric.hardware import TRIMS, Trim
from softmrc.fabric.table import Fabric
from softmrc.files import make_directory, opens_with, write_text
from softmrc.sim.mrc.design import MrcDesign
from softmrc.sim.scenario import Scenario
from softmrc.sim.transport_table import Transport
from softmrc.wire.dscp import DEFAULT_DSCPS

_LINUX_PORTS = "eth{port+1}"
_SONIC_PORTS = "Ethernet{lane}"
_SCENARIO_HEADING = "# Written by mrc plan, which would replace it. Remove this line to make it your own.\n"


def export(
    outcome: Outcome,
    kinds: list[str],
    out: Path,
    block: str | None,
    ports: str | None,
    nic_ports: str | None,
    trim_queue: int | None = None,
) -> list[str]:
    """Returns a sentence about each."""
    plan = outcome.plan
    if plan.design != "MRC" and kinds != ["cabling"]:
        raise InputError(f"{plan.switch.name} is an InfiniBand switch, so only its cabling can be exported")
    if "sonic" in kinds:
        sonic.check(plan)
    prefix = DEFAULT_BLOCK if block is None else parse_block(block)
    usual = _SONIC_PORTS if "sonic" in kinds else _LINUX_PORTS
    names = PortNames(usual if ports is None else ports, "--ports")
    nic_names = PortNames(_LINUX_PORTS if nic_ports is None else nic_ports, "--nic-ports")
    wiring = cache(lambda: Wiring(plan, names, nic_names))

    steps = []
    for kind in kinds:
        if kind == "scenario":
            write = partial(write_text, text=_scenario_text(outcome))
            steps.append(_file_step(out / "scenario.toml", _SCENARIO_HEADING, write))
        elif kind == "cabling":
            write = partial(directory.write_cabling, wiring=wiring())
            steps.append(_file_step(out / "cabling.csv", ",".join(Cable._fields), write))
        else:
            fabric = _fabric(outcome)
            scheme = Addressing(fabric.topology(), prefix)
            trim = TRIMS[plan.switch.name]
            trim = trim._replace(queue=trim_queue or trim.queue)
            configurer = Configurer(wiring(), scheme, queues_of(fabric, outcome.scenario, trim))
            steps.append(partial(_write_folder, directory.folder(out, kind, configurer)))
    make_directory(out)
    return [step() for step in steps]


def caveats(outcome: Outcome, kinds: list[str], trim_queue: int | None) -> list[str]:
    """What the files take for granted about the switches."""
    plan, found = outcome.plan, []
    if "frr" in kinds and plan.is_shared:
        found.append(
            "logical switches that share a physical one need SRv6 within VRFs, which FRR has in 10.7 but not in 10.3; "
            "--sharing none avoids that"
        )
    if "sonic" in kinds and _fabric(outcome).trimming and trim_queue is None:
        trim = TRIMS[plan.switch.name]
        if trim.caveat is not None:
            found.append(
                f"the files trim to {trim.size} bytes, on queue {trim.queue}. On {plan.switch.name}, {trim.caveat}"
            )
    return found


def queues_of(fabric: Fabric, scenario: Scenario | None, trim: Trim | None = None) -> Queues:
    """Those that the simulator would give this fabric under MRC, but for how the real switch trims."""
    given = fabric.model_dump(exclude_none=True, exclude={"buffer", "pause_at", "resume_at"})
    transport = {} if scenario is None else {"pmtu": scenario.transport.pmtu}
    design, dscps = MrcDesign(Scenario.from_dict({"fabric": given, "transport": transport})), DEFAULT_DSCPS
    return Queues(
        limit=design.queue,
        ecn_min=design.ecn_min,
        ecn_max=design.ecn_max,
        last_hop_ecn=fabric.last_hop_ecn,
        trimming=fabric.trimming,
        trim=trim or Trim(),
        trimmable=(dscps.trimmable, dscps.trimmable_retx),
        control=dscps.control,
        trimmed=dscps.trimmed,
        trimmed_last_hop=dscps.trimmed_lasthop,
    )


def _fabric(outcome: Outcome) -> Fabric:
    return fabric_of(outcome.plan.clos) if outcome.scenario is None else outcome.scenario.fabric


def _scenario_text(outcome: Outcome) -> str:
    if outcome.scenario is not None:
        raise InputError("--export scenario is for a fabric sized with --gpus; this one is a scenario already")
    fabric = _fabric(outcome)
    table: dict[str, Any] = {
        "format": 1,
        "fabric": fabric.model_dump(exclude_unset=True),
        "transport": {"evs": min(outcome.plan.hardware.nic.paths, Transport().evs)},
    }
    job = '\n[[jobs]]\npattern = "permutation"\nsize = "1MiB"\n' if fabric.gpus > 1 else ""
    return _SCENARIO_HEADING + tomli_w.dumps(table) + job


def _file_step(path: Path, our_opening: str, write: Callable[[Path], None]) -> Callable[[], str]:
    if path.exists() and not opens_with(path, our_opening):
        raise InputError(f"--out would overwrite your own {path}; choose another directory")

    def step() -> str:
        write(path)
        return f"Wrote {path}"

    return step


def _write_folder(folder: directory.Folder) -> str:
    with progress_bar(folder.path.name) as update:
        folder.write(lambda done: update(done, folder.total, lambda: f"{done:,} of {folder.total:,} files"))
    return f"Wrote {folder.total:,} file{'s' * (folder.total > 1)} to {folder.path}"
