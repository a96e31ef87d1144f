"""Which of a directory's files an earlier run wrote, and so may be replaced."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from posixpath import basename, dirname

from softmrc.errors import InputError
from softmrc.outputs.manifest import NAME, RESULTS, Manifest, digest
from softmrc.outputs.without_manifest import recognised


class NotOursError(InputError):
    """Writing would cost the user a file."""


class EarlierOutputs:
    """What a directory holds of some kinds of output, when `names` are to be written there.

    `files` has each one's digest when it was written, or None if that is not known. `inputs` are the names that the
    run reads.
    """

    def __init__(
        self, directory: Path, kinds: Collection[str], names: Collection[str], inputs: Collection[str]
    ) -> None:
        self._directory = directory
        self._kinds = kinds
        self._names = names
        self._inputs = inputs
        self.manifest = Manifest.load(directory)
        self.files: dict[str, str | None] = {}
        for kind in kinds:
            self.files |= _listed(directory, self.manifest, kind)
        if RESULTS in kinds:
            # A design's folder has its own manifest, as it may be moved, or be another run's --out.
            for folder in {dirname(name) for name in (*self.files, *names)} - {""}:
                inner = Manifest.load(directory / folder)
                for name, written in _listed(directory / folder, inner, RESULTS).items():
                    if written is not None or f"{folder}/{name}" not in self.files:
                        self.files[f"{folder}/{name}"] = written
                self.files[f"{folder}/{NAME}"] = None
        self.files = {name: written for name, written in self.files.items() if self._is_there(name)}
        # An input stays where it is, for the next time that the command is given.
        self.kept = [name for name in self.files if name in inputs and name not in names]
        self.stale = [name for name in self.files if name not in inputs and name not in names]

    @property
    def has_finished_work(self) -> bool:
        """An interrupted comparison has the designs that it finished."""
        return bool(self.files) and (not self.manifest.interrupted or any(map(dirname, self.files)))

    def refuse_losses(self, force: bool) -> None:
        for name in self._names:
            if (path := self._directory / name).is_dir() and not path.is_symlink():
                raise NotOursError(f"--out: cannot write {path}, which is a directory; move it, or choose another")
        for folder in {dirname(name) for name in self._names} - {""}:
            if os.path.lexists(path := self._directory / folder) and not path.is_dir():
                raise NotOursError(f"--out: cannot make the directory {path}, as a file has that name; move it")
        if not force and (stray := next(self._strays(), None)):
            raise NotOursError(
                f"--out: your own {stray} would be taken for part of the export; move it, or give --force to keep it"
            )
        if not force and (losses := list(self.losses())):
            more = f" (and {len(losses) - 1:,} more)" * (len(losses) > 1)
            raise NotOursError(f"--out would {losses[0]}{more}; choose another directory, or give --force")

    def losses(self) -> Iterator[str]:
        for name in filter(self._is_there, self._names):
            path = self._directory / name
            # A saved scenario may be rerun in place, since the one that replaces it says the same.
            if name in self._inputs and basename(name) != "scenario.toml":
                yield f"replace {path}, which is this run's input"
            elif name not in self.files:
                is_another_kinds = any(name in files for files in self.manifest.outputs.values())
                yield f"replace {path}, which another command wrote" if is_another_kinds else f"replace your own {path}"
            elif self._has_changed(name):
                yield f"replace your own changes to {path}"
        yield from (
            f"remove your own changes to {self._directory / name}" for name in self.stale if self._has_changed(name)
        )

    def _strays(self) -> Iterator[Path]:
        """An export's folder is deployed whole."""
        for kind in set(self._kinds) - {RESULTS}:
            for path in sorted((self._directory / kind).glob("*")):
                if (name := f"{kind}/{path.name}") not in self.files and name not in self._names:
                    yield path

    def _is_there(self, name: str) -> bool:
        return os.path.lexists(self._directory / name)

    def _has_changed(self, name: str) -> bool:
        path, written = self._directory / name, self.files[name]
        return not path.is_file() or path.is_symlink() or (written is not None and written != digest(path))


def _listed(directory: Path, manifest: Manifest, kind: str) -> dict[str, str | None]:
    if kind in manifest.outputs or manifest.is_damaged:
        return dict(manifest.outputs.get(kind, {}))
    return dict.fromkeys(recognised(directory, kind))
