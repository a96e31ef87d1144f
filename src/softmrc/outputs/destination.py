"""Writes a run's files in place of an earlier run's, and of nothing else."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from posixpath import basename, dirname, splitext

from softmrc.errors import InputError
from softmrc.files import WriteError, explaining, reason
from softmrc.outputs.manifest import NAME, RESULTS, Manifest, digest
from softmrc.outputs.ownership import EarlierOutputs, NotOursError
from softmrc.outputs.staging import Staging, made_if_used

_INTERRUPTED, _DISPLACED = "interrupted", "displaced"


@dataclass(frozen=True)
class StagedFolder:
    """Files are written in `path`, and then moved to `home`."""

    path: Path
    home: Path

    def folder(self, name: str) -> "StagedFolder":
        (self.path / name).mkdir()
        return StagedFolder(self.path / name, self.home / name)


Writer = Callable[[StagedFolder], None]


class OutputDirectory:
    """A directory for some `kinds` of output. The files of other kinds, like the user's own, are left alone.

    `inputs` are the files that the run reads. `home` is where its files last went.
    """

    def __init__(
        self, path: Path, force: bool = False, inputs: Iterable[Path] = (), kinds: Sequence[str] = (RESULTS,)
    ) -> None:
        self.path = path
        self.home: Path | None = None
        self._force = force
        self._inputs = [Path(os.path.realpath(each)) for each in inputs]
        self._kinds = kinds
        self._claimed: Collection[str] = ()
        self._written: dict[str, str] = {}

    def check(self, names: Iterable[str]) -> None:
        """Find out before the work, and not after it, that these files could not be written."""
        self._claimed = dict.fromkeys(names)
        self._earlier(self.path, self._claimed).refuse_losses(self._force)

    @contextmanager
    def made(self) -> Iterator[None]:
        """The directory exists meanwhile. A new one that gets no files is removed again."""
        with ExitStack() as stack:
            with explaining(f"--out: cannot make the directory {self.path}"):
                stack.enter_context(made_if_used(self.path))
            if not os.access(self.path, os.W_OK | os.X_OK):
                raise InputError(f"--out: cannot write in {self.path}; choose another directory")
            yield

    def replace(self, write: Writer) -> None:
        """If this fails, the directory is as it was."""
        self._commit(self.path, write, interrupted=False)

    def keep(self, write: Writer, interrupted: bool) -> None:
        """For results, which took long to get: those that may not replace what is there go in a folder beside it.

        A run may keep what it has so far as `interrupted`, again and again.
        """
        if interrupted and self.home is None:
            earlier = self._earlier(self.path, self._claimed)
            home = self._beside(_INTERRUPTED) if earlier.has_finished_work or any(earlier.losses()) else self.path
        else:
            home = self.home if interrupted and self.home else self.path
        try:
            self._commit(home, write, interrupted)
        except NotOursError as error:
            home = self._beside(_INTERRUPTED if interrupted else _DISPLACED)
            self._commit(home, write, interrupted)
            if not interrupted:
                loss = str(error).partition("; ")[0]
                raise NotOursError(
                    f"{self.path} changed during the run, so the results are in {home}: {loss}"
                ) from None
        if not interrupted:
            self._remove_interrupted()

    def reuse(self, folder: str, draft: StagedFolder) -> bool:
        """Links a folder, which this run has kept before, into a draft. False if it must be written again."""
        names = [name for name in self._written if dirname(name) == folder]
        if self.home is None or not names or any(digest(self.home / name) != self._written[name] for name in names):
            return False
        (draft.path / folder).mkdir()
        try:
            for name in names:
                (draft.path / name).hardlink_to(self.home / name)
        except OSError:  # not every file system has links
            for name in names:
                (draft.path / name).unlink(missing_ok=True)
            (draft.path / folder).rmdir()
            return False
        return True

    def _commit(self, home: Path, write: Writer, interrupted: bool) -> None:
        staging = Staging(home)
        try:
            with made_if_used(home), staging.opened():
                write(StagedFolder(staging.new, home))
                files = {name: digest(staging.new / name) for name in staging.names()}
                earlier = self._earlier(home, files)
                earlier.refuse_losses(self._force)
                kept = {name: earlier.files[name] or digest(home / name) for name in earlier.kept}
                entering = [*self._write_manifests(staging.new, earlier.manifest, files, kept, interrupted), *files]
                # A directory in the place of an earlier file is the user's, and even --force leaves it.
                stale = [name for name in earlier.stale if not (home / name).is_dir()]
                leaving = dict.fromkeys([*stale, *(name for name in entering[::-1] if os.path.lexists(home / name))])
                staging.swap(list(leaving), entering)
                self.home, self._written = home, files
        except WriteError as error:
            path = home / error.path.relative_to(staging.new)
            raise InputError(f"cannot write {path}: {error.cause}; nothing in {home} was changed") from None
        except OSError as error:
            raise InputError(f"cannot write in {home}: {reason(error)}; nothing there was changed") from None

    def _write_manifests(
        self, root: Path, manifest: Manifest, files: dict[str, str], kept: dict[str, str], interrupted: bool
    ) -> list[str]:
        """Returns their names."""
        listed = {name: value for name, value in (files | kept).items() if value}
        if RESULTS not in self._kinds:
            for kind in self._kinds:  # an export is a folder or a file that is named after its kind
                manifest.outputs[kind] = {n: v for n, v in listed.items() if splitext(dirname(n) or n)[0] == kind}
            manifest.save(root)
            return [NAME]
        Manifest(manifest.outputs | {RESULTS: listed}, interrupted).save(root)
        folders = {dirname(name) for name in listed} - {""}
        for folder in folders:
            (root / folder).mkdir(exist_ok=True)
            Manifest({RESULTS: {basename(n): v for n, v in listed.items() if dirname(n) == folder}}).save(root / folder)
        return [NAME, *(f"{folder}/{NAME}" for folder in folders)]

    def _earlier(self, home: Path, names: Collection[str]) -> EarlierOutputs:
        root = Path(os.path.realpath(home))
        inputs = {path.relative_to(root).as_posix() for path in self._inputs if path.is_relative_to(root)}
        return EarlierOutputs(home, self._kinds, names, inputs)

    def _beside(self, name: str) -> Path:
        paths = (self.path / (name if number == 1 else f"{name}-{number}") for number in count(1))
        return next(path for path in paths if not os.path.lexists(path))

    def _remove_interrupted(self) -> None:
        """A run that ends supersedes those that did not, unless the user has made something of them."""
        for folder in self.path.glob(f"{_INTERRUPTED}*"):
            if folder.name.removeprefix(_INTERRUPTED).lstrip("-0123456789") or folder.is_symlink():
                continue
            with suppress(OSError, InputError):
                earlier = self._earlier(folder, ())
                is_spare = earlier.manifest.interrupted and list(earlier.manifest.outputs) == [RESULTS]
                if is_spare and not earlier.kept and not any(earlier.losses()):
                    staging = Staging(folder)
                    with staging.opened():
                        staging.swap([*earlier.stale, NAME], [])
                    folder.rmdir()
