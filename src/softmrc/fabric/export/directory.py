"""The files of each export."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from softmrc.fabric.export import containerlab, frr, linux, sonic
from softmrc.fabric.export.settings import Configurer, Settings
from softmrc.fabric.export.wiring import Cable, Wiring
from softmrc.fabric.hosts import Host, build_host, host_text
from softmrc.files import written_whole

_SWITCH_FORMATS = {"sonic": ("json", sonic.lines), "frr": ("conf", frr.lines), "linux": ("sh", linux.lines)}


class Folder(NamedTuple):
    """One format's files. Their lines are made as they are written."""

    kind: str
    names: list[str]
    contents: Iterator[Iterable[str]]

    def write(self, directory: Path, progress: Callable[[int], None]) -> None:
        (directory / self.kind).mkdir()
        for done, (name, lines) in enumerate(zip(self.names, self.contents, strict=True), start=1):
            with (directory / self.kind / name).open("x", encoding="utf-8", newline="") as file:
                file.writelines(f"{line}\n" for line in lines)
            progress(done)


def folder(kind: str, configurer: Configurer) -> Folder:
    """Raises InputError for all that can be known before a file is written."""
    wiring = configurer.wiring
    gpus = [f"gpu{gpu}" for gpu in range(wiring.plan.clos.gpus)]
    if kind in _SWITCH_FORMATS:
        return Folder(kind, *_switch_files(configurer, *_SWITCH_FORMATS[kind]))
    host_names = [f"{gpu}.json" for gpu in gpus]
    host_files = ([host_text(host).rstrip()] for host in _hosts(configurer))
    if kind == "hosts":
        return Folder(kind, host_names, host_files)
    containerlab.check(wiring)
    host_scripts = (linux.host_lines(host, configurer.scheme) for host in _hosts(configurer))
    switch_names, switch_scripts = _switch_files(configurer, *_SWITCH_FORMATS["linux"])
    names = ["mrc.clab.yml", *switch_names, *(f"{gpu}.sh" for gpu in gpus), *host_names]
    return Folder(kind, names, chain([containerlab.lines(wiring)], switch_scripts, host_scripts, host_files))


def write_cabling(path: Path, wiring: Wiring) -> None:
    # No name has a comma or a quote, or opens like a formula.
    with written_whole(path) as file:
        file.writelines(",".join(row) + "\n" for row in chain([Cable._fields], wiring.all_cables()))


def _switch_files(
    configurer: Configurer, suffix: str, lines: Callable[[Settings], Iterable[str]]
) -> tuple[list[str], Iterator[Iterable[str]]]:
    boxes = configurer.wiring.boxes
    return [f"{box.name}.{suffix}" for box in boxes], (lines(configurer.settings(box)) for box in boxes)


def _hosts(configurer: Configurer) -> Iterator[Host]:
    for gpu in range(configurer.wiring.plan.clos.gpus):
        yield build_host(configurer.scheme, gpu, configurer.wiring.nic_ports.__getitem__)
