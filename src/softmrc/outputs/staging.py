"""Files are written out of sight, and then take their places all together or not at all."""

import fcntl
import os
import shutil
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_AREA = ".softmrc.part"


@contextmanager
def _signals_held() -> Iterator[None]:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def made_if_used(directory: Path) -> Iterator[None]:
    """Makes it, with its parents, and afterwards removes those of them that it made and are empty."""
    missing = [path for path in (directory, *directory.parents) if not os.path.lexists(path)]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for path in missing:
            with suppress(OSError):
                path.rmdir()


class Staging:
    """Files go in `new`, under the names that they will have in the directory."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._area = directory / _AREA
        self.new, self._old = self._area / "new", self._area / "old"

    @contextmanager
    def opened(self) -> Iterator[None]:
        """One process at a time has it, so whatever it holds at the start was left by one that was killed."""
        with ExitStack() as stack:
            self._take_turn(stack)
            stack.callback(self._remove)
            for path in (self.new, self._old):
                shutil.rmtree(path, ignore_errors=True)
                path.mkdir()
            yield

    def names(self) -> list[str]:
        start = len(str(self.new)) + 1
        return [f"{folder}/{name}"[start:] for folder, _, names in os.walk(self.new) for name in names]

    def swap(self, leaving: Sequence[str], entering: Sequence[str]) -> None:
        """All leave before any enters, so that not even a killed process leaves a mixture."""
        moves = [(self._directory / name, self._old / str(number)) for number, name in enumerate(leaving)]
        moves += ((self.new / name, self._directory / name) for name in entering)
        done = []
        with _signals_held(), ExitStack() as stack:
            try:
                for folder in {(self._directory / name).parent for name in entering}:
                    stack.enter_context(made_if_used(folder))
                for source, target in moves:
                    source.rename(target)
                    done.append((source, target))
            except BaseException:
                for source, target in reversed(done):
                    target.rename(source)
                raise
            for folder in {(self._directory / name).parent for name in leaving} - {self._directory}:
                with suppress(OSError):  # it holds something else too
                    folder.rmdir()

    def _take_turn(self, stack: ExitStack) -> None:
        while True:
            with suppress(FileExistsError):
                self._area.mkdir()
            # Its last holder removes it, perhaps while this process waits.
            with suppress(FileNotFoundError):
                descriptor = os.open(self._area, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                stack.callback(os.close, descriptor)
                with suppress(OSError):  # some cluster file systems have no locks
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
                if os.path.samestat(os.fstat(descriptor), self._area.stat()):
                    return

    def _remove(self) -> None:
        with _signals_held():
            shutil.rmtree(self._area, ignore_errors=True)
