"""The exports of `mrc plan`. Everything is checked before anything is written."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import tomli_w

from softmrc.cli.commands.plan_request import Outcome
from softmrc.cli.progress import progress_bar, tidying_on_sigterm
from softmrc.errors import InputError
from softmrc.fabric.addressing import DEFAULT_BLOCK, Addressing, parse_block
from softmrc.fabric.export import directory, sonic
from softmrc.fabric.export.port_names import PortNames
from softmrc.fabric.export.scenario import fabric_of
from softmrc.fabric.export.settings import Configurer, Queues
from softmrc.fabric.export.wiring import Wiring
from softmrc.fabric.hardware import TRIMS, Trim
from softmrc.fabric.table import Fabric
from softmrc.files import write_text
from softmrc.outputs.destination import Destination, Draft
from softmrc.report.words import counted
from softmrc.scenario.scenario import Scenario
from softmrc.scenario.transport import Transport
from softmrc.transports.mrc.design import MrcDesign
from softmrc.wire.dscp import DEFAULT_DSCPS

_LINUX_PORTS = "eth{port+1}"
_SONIC_PORTS = "Ethernet{lane}"
_SCENARIO_HEADING = "# Written by mrc plan.\n"


def export(
    outcome: Outcome,
    kinds: list[str],
    out: Path,
    block: str | None,
    ports: str | None,
    nic_ports: str | None,
    trim_queue: int | None = None,
    force: bool = False,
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

    files: dict[str, Callable[[Path], None]] = {}
    folders = []
    for kind in kinds:
        if kind == "scenario":
            files["scenario.toml"] = partial(write_text, text=_scenario_text(outcome))
        elif kind == "cabling":
            files["cabling.csv"] = partial(directory.write_cabling, wiring=wiring())
        else:
            fabric = _fabric(outcome)
            scheme = Addressing(fabric.topology(), prefix)
            trim = TRIMS[plan.switch.name]
            trim = trim._replace(queue=trim_queue or trim.queue)
            configurer = Configurer(wiring(), scheme, queues_of(fabric, outcome.scenario, trim))
            folders.append(directory.folder(kind, configurer))
    _write(Destination(out, force, kinds=kinds), files, folders)
    return [
        *(f"Wrote {out / name}" for name in files),
        *(f"Wrote {counted(len(folder.names), 'file')} to {out / folder.kind}" for folder in folders),
    ]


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


def _write(destination: Destination, files: dict[str, Callable[[Path], None]], folders: list[directory.Folder]) -> None:
    """All of them together, so that no switch of another design is left among these."""

    def write(draft: Draft) -> None:
        for name, write_file in files.items():
            write_file(draft.path / name)
        for folder in folders:
            _write_folder(folder, draft.path)

    with tidying_on_sigterm(), destination.made():
        destination.check([*files, *(f"{folder.kind}/{name}" for folder in folders for name in folder.names)])
        destination.replace(write)


def _write_folder(folder: directory.Folder, path: Path) -> None:
    total = len(folder.names)
    with progress_bar(folder.kind) as update:
        folder.write(path, lambda done: update(done, total, lambda: f"{done:,} of {total:,} files"))
