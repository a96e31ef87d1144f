"""The files of each export."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from softmrc.fabric.export import containerlab, frr, linux, sonic
from softmrc.fabric.export.cabling import Cable, Cabling
from softmrc.fabric.export.config import ConfigBuilder, SwitchConfig
from softmrc.fabric.hosts import Host, build_host, host_text
from softmrc.files import written_whole

_SWITCH_FORMATS = {"sonic": ("json", sonic.lines), "frr": ("conf", frr.lines), "linux": ("sh", linux.lines)}


class FileSet(NamedTuple):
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


def file_set(kind: str, builder: ConfigBuilder) -> FileSet:
    """Raises InputError for all that can be known before a file is written."""
    cabling = builder.cabling
    gpus = [f"gpu{gpu}" for gpu in range(cabling.plan.topology.gpus)]
    if kind in _SWITCH_FORMATS:
        return FileSet(kind, *_switch_files(builder, *_SWITCH_FORMATS[kind]))
    host_names = [f"{gpu}.json" for gpu in gpus]
    host_files = ([host_text(host).rstrip()] for host in _hosts(builder))
    if kind == "hosts":
        return FileSet(kind, host_names, host_files)
    assert kind == "containerlab", kind
    containerlab.check(cabling)
    host_scripts = (linux.host_lines(host, builder.scheme) for host in _hosts(builder))
    switch_names, switch_scripts = _switch_files(builder, *_SWITCH_FORMATS["linux"])
    names = ["mrc.clab.yml", *switch_names, *(f"{gpu}.sh" for gpu in gpus), *host_names]
    return FileSet(kind, names, chain([containerlab.lines(cabling)], switch_scripts, host_scripts, host_files))


def write_cabling(path: Path, cabling: Cabling) -> None:
    # No name has a comma or a quote, or opens like a formula.
    with written_whole(path) as file:
        file.writelines(",".join(row) + "\n" for row in chain([Cable._fields], cabling.all_cables()))


def _switch_files(
    builder: ConfigBuilder, suffix: str, lines: Callable[[SwitchConfig], Iterable[str]]
) -> tuple[list[str], Iterator[Iterable[str]]]:
    switches = builder.cabling.switches
    return [f"{chassis.name}.{suffix}" for chassis in switches], map(lines, map(builder.config, switches))


def _hosts(builder: ConfigBuilder) -> Iterator[Host]:
    for gpu in range(builder.cabling.plan.topology.gpus):
        yield build_host(builder.scheme, gpu, builder.cabling.nic_ports.__getitem__)
