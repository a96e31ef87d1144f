"""Takes a lab down, however much of it was made."""

import shutil
from dataclasses import dataclass

from softmrc.errors import RunError
from softmrc.files import explaining
from softmrc.lab import namespaces, system, timer
from softmrc.lab.handle import LabHandle

_DETACH = 2


@dataclass(frozen=True)
class TeardownResult:
    """`survivors` are the processes that were still in the lab, each with its namespace."""

    existed: bool
    namespaces: list[str]
    foreign: list[str]
    survivors: dict[int, str]


def take_down(handle: LabHandle) -> TeardownResult:
    system.require(system.missing("ip"))
    with timer.stopped(handle), handle.locked():
        return remove(handle)


def remove(handle: LabHandle) -> TeardownResult:
    """The caller holds the lab's lock."""
    record = handle.read()
    planned = {handle.namespace(node) for node in record.get("nodes", ())}
    unmarked = set() if record.get("is_ready") else planned
    ours = [name for name in namespaces.names() if _is_ours(handle, name, name in planned, name in unmarked)]
    foreign = sorted(planned.intersection(namespaces.names()).difference(ours))
    result = TeardownResult(bool(ours) or handle.directory.exists(), ours, foreign, namespaces.processes_in(ours))
    if record:
        handle.write(record | {"identity": None})  # whoever still uses the lab learns at once that it is going
    if ours:
        system.batch("ip", None, (f"netns delete {name}" for name in ours))
    with explaining(f"cannot remove {handle.directory}", RunError):
        if handle.pins.is_mount():
            system.call("umount2", bytes(handle.pins), _DETACH)
        if handle.directory.exists():
            shutil.rmtree(handle.directory)
    return result


def _is_ours(handle: LabHandle, name: str, planned: bool, may_lack_mark: bool) -> bool:
    """A name proves nothing. Ours bear our mark, unless `up` died just after making them, and they are unused."""
    if not name.startswith(handle.namespace("")):
        return False
    if not namespaces.is_live(name):
        return planned
    try:
        interfaces = namespaces.interfaces(name)
    except RunError:  # it has just gone, as another lab's may
        return False
    if "ifalias" in interfaces["lo"]:
        return bool(interfaces["lo"]["ifalias"] == handle.mark)
    return may_lack_mark and not any("UP" in each["flags"] for each in interfaces.values())
