"""A lab's name, and the directory that holds what is known of it."""

import fcntl
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from softmrc.errors import InputError, NewerFormatError
from softmrc.files import reason, write_text

FORMAT = 1
ROOT = Path("/run/softmrc")


@dataclass(frozen=True)
class LabHandle:
    """The record is written before anything is made, so that all of it can be found after a crash."""

    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}", self.name):
            raise InputError(f"a lab's name is up to 32 letters, digits, - and _, not {self.name!r:.60}")

    @property
    def directory(self) -> Path:
        return ROOT / self.name

    @property
    def pins(self) -> Path:
        """Where its BPF file system is mounted."""
        return self.directory / "bpf"

    @property
    def host_names(self) -> Path:
        return self.directory / "hosts"

    @property
    def mark(self) -> str:
        """The alias of the loopback interface in each of its namespaces."""
        return f"softmrc lab {self.name}"

    def host_file(self, host: str) -> Path:
        return self.directory / f"{host}.json"

    def namespace(self, node: str) -> str:
        return f"mrc-{self.name}-{node}"

    def command(self, words: str) -> str:
        """For advice: a command that acts on this lab."""
        verb, *rest = words.split()
        return f"`{' '.join(['mrc lab', verb, *(['--lab', self.name] if self.name != 'default' else []), *rest])}`"

    def write(self, record: dict[str, Any]) -> None:
        write_text(self.directory / "lab.json", json.dumps({"format": FORMAT} | record, indent=1))

    def read(self) -> dict[str, Any]:
        """Empty if there is no record, or it is damaged."""
        try:
            record = json.loads((self.directory / "lab.json").read_bytes())
        except (OSError, ValueError):
            return {}
        if not isinstance(record, dict) or not isinstance(record.get("format"), int):
            return {}
        if record["format"] > FORMAT:
            raise NewerFormatError(
                f"the lab '{self.name}' has format {record['format']}, and this softmrc reads up to {FORMAT}; "
                "use the softmrc that made it"
            )
        return record

    def running(self) -> dict[str, Any]:
        """The record of a lab that is up."""
        record = self.read()
        if record.get("identity") and self.pins.is_mount():
            return record
        if self.directory.exists():
            raise InputError(f"the lab '{self.name}' is not whole; remove what is left with {self.command('down')}")
        others = sorted(path.parent.name for path in ROOT.glob("*/lab.json"))
        choice = f", or choose one of {', '.join(others)} with --lab" if others else ""
        raise InputError(f"no lab named '{self.name}' is up; start it with {self.command('up SCENARIO.toml')}{choice}")

    @contextmanager
    def locked(self, create: bool = False) -> Iterator[None]:
        """Commands that change a lab take turns. One that has no directory has nothing to guard."""
        while True:
            try:
                if create:
                    self.directory.mkdir(parents=True, exist_ok=True)
                descriptor = os.open(self.directory, os.O_RDONLY | os.O_DIRECTORY)
            except OSError as error:
                if create or not isinstance(error, FileNotFoundError):
                    raise InputError(f"cannot use {self.directory}: {reason(error)}") from None
                descriptor = None
            if descriptor is None:
                yield
                return
            try:
                # Should we be killed, the `ip` that we started keeps the lock until it too has stopped.
                os.set_inheritable(descriptor, True)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                # The holder may have been taking the lab down.
                if self.directory.exists() and os.path.samestat(os.fstat(descriptor), self.directory.stat()):
                    yield
                    return
            finally:
                os.close(descriptor)
