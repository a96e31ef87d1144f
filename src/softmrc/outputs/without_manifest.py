"""Recognises the files of softmrc 0.1.0, which wrote no manifest, by their names, openings and company.

The patterns describe that version, and must not follow the writers.
"""

import html
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from softmrc.outputs.manifest import NAME, RESULTS

_OPENING = 4096
_RUN_FILES = {
    "scenario.toml": rb"# Written by mrc sim, with every default filled in\.\n",
    "result.json": rb'\{\n  "format": 1,\n  "version": ',
    "flows.csv": rb"job,src,dst,size,delivered,start_us,end_us,fct_us,goodput_gbps,paths_used,status\n",
    "timeline.csv": rb"start_us,end_us,plane,throughput_gbps,max_queue_bytes,trimmed,dropped,pauses\n",
}
_FCT = rb"[0-9a-f]+ [0-9a-f]+( \d+){6}\n|\Z"
_SWEEP_FILES = {"sweep.json": rb'\{\n  "format": 1,\n  "vary": ', "sweep.csv": rb".*,job,status,time_us,step_time_us,"}
_REPORT = rb'<!doctype html>\n<html lang="en">\n<head>\n(<meta .*\n)+<title>softmrc: '
_RIVAL = re.compile(r"\d\d?-(mrc-published(-\d+-planes?)?|mrc-resilient-ours|roce-(1-qp|8-qps|adaptive))")
_SINGLE_EXPORTS = {
    "scenario": ("scenario.toml", rb"# Written by mrc plan"),
    "cabling": ("cabling.csv", rb"lower,lower_port,upper,upper_port,rate,link\n"),
}
_EXPORTED_NAME = re.compile(r"(gpu\d+|plane\d+-t\d-\d+|t\d-switch\d+)\.(json|conf|sh)|mrc\.clab\.yml")
_EXPORTED = (
    rb"#!/bin/sh\n# Configures \S+ Run it there, as root\.\n|hostname \S+\nipv6 forwarding\n|name: mrc\ntopology:\n"
    rb'|\{\n  "DEVICE_METADATA": \{\n    "localhost": \{"hostname"|\{\n "format": 1,\n "gpu": '
)


def recognised(directory: Path, kind: str) -> list[str]:
    if kind == RESULTS:
        return _results(directory)
    if kind in _SINGLE_EXPORTS:
        name, opening = _SINGLE_EXPORTS[kind]
        return [name] if _opens(directory / name, opening) else []
    paths = (directory / kind).glob("*")
    return [f"{kind}/{path.name}" for path in paths if _EXPORTED_NAME.fullmatch(path.name) and _opens(path, _EXPORTED)]


def _results(directory: Path) -> list[str]:
    names = _run(directory)
    if _opens(directory / "sweep.json", _SWEEP_FILES["sweep.json"]):
        names += _matching(directory, _SWEEP_FILES)
    has_report = _opens(directory / "report.html", _REPORT)
    reported = set(_design_folders(directory / "report.html")) if has_report else set()
    for folder in directory.glob("[1-9]*-*"):
        if (folder.name in reported or _RIVAL.fullmatch(folder.name)) and _is_design(folder):
            names += (f"{folder.name}/{name}" for name in _run(folder))
    return [*names, "report.html"] if names and has_report else names


def _is_design(folder: Path) -> bool:
    """One with a report is the --out of a run of its own."""
    return not any((folder / name).exists() for name in ("report.html", NAME)) and not folder.is_symlink()


def _run(directory: Path) -> list[str]:
    names = _matching(directory, _RUN_FILES)
    # A file by itself is a copy that someone took, except where a sweep was cut short.
    is_of_sweep = directory.parent.name == "runs" and re.fullmatch(r"[0-9a-f]{16}", directory.name)
    if len(names) < (1 if is_of_sweep else 2) or not {"scenario.toml", "timeline.csv"} & set(names):
        return []
    if "scenario.toml" in names:
        names += _copied_inputs(directory)
    if _opens(directory / "fct.txt", _FCT) and _opens(directory / "result.json", rb'(?s:.*)"slowdown": [\[{]', -1):
        names.append("fct.txt")
    return names


def _copied_inputs(directory: Path) -> Iterator[str]:
    # A scenario that has been edited out of shape names no copies.
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        table = tomllib.loads((directory / "scenario.toml").read_text(encoding="utf-8"))
        named = [("input-", table.get("transport", {}).get("denylist", ""))]
        for number, job in enumerate(table.get("jobs", ())):
            named += ((f"input{number}-", job.get(key, "")) for key in ("path", "groups", "cdf"))
        for prefix, name in named:
            if name.startswith(prefix) and "/" not in name:
                yield name
                # A Chakra trace is named by its first rank's file.
                if ranked := re.fullmatch(r"(.*\D)0+(\.et(?:\.gz)?)", name):
                    ranks = re.compile(rf"{re.escape(ranked[1])}\d+{re.escape(ranked[2])}")
                    yield from (path.name for path in directory.iterdir() if ranks.fullmatch(path.name))


def _design_folders(report: Path) -> Iterator[str]:
    names = re.findall(r"\n  <summary><b>([^<]*)</b>: <span", report.read_text(encoding="utf-8", errors="replace"))
    for number, name in enumerate(names, start=1):
        yield f"{number}-{re.sub(r'[^a-z0-9]+', '-', html.unescape(name).lower()).strip('-')[:60]}"


def _matching(directory: Path, openings: dict[str, bytes]) -> list[str]:
    return [name for name, opening in openings.items() if _opens(directory / name, opening)]


def _opens(path: Path, pattern: bytes, length: int = _OPENING) -> bool:
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                return re.match(pattern, file.read(length)) is not None
    return False
