"""The received file, which appears whole or not at all."""

import os
from contextlib import suppress
from pathlib import Path

from softmrc.errors import InputError, TransferError
from softmrc.files import explaining, temporary_beside


class OutputFile:
    """Until `commit` it has no name at all where Linux allows, so that even a killed receiver leaves nothing.

    A device or a pipe, such as /dev/null, is written in place.
    """

    def __init__(self, path: Path) -> None:
        if path.is_dir():
            raise InputError(f"{path} is a directory; name the file to write, like {path / 'copy.bin'}")
        self._problem = f"cannot write {path}"
        self._in_place = path.exists() and not path.is_file()
        self._path = path.resolve()
        self._temporary = temporary_beside(self._path)
        self._unnamed = False
        with explaining(self._problem):
            self._descriptor = os.open(path, os.O_WRONLY) if self._in_place else self._create()

    def write(self, data: memoryview) -> None:
        with explaining(self._problem, TransferError):
            while data:
                data = data[os.write(self._descriptor, data) :]

    def flush(self) -> None:
        if not self._in_place:
            with explaining(self._problem, TransferError):
                os.fsync(self._descriptor)

    def commit(self) -> None:
        with explaining(self._problem, TransferError):
            if self._unnamed:
                descriptors = os.open("/proc/self/fd", os.O_RDONLY)
                try:
                    os.link(str(self._descriptor), self._temporary, src_dir_fd=descriptors)
                finally:
                    os.close(descriptors)
            if not self._in_place:
                self._temporary.replace(self._path)

    def close(self) -> None:
        os.close(self._descriptor)
        if not self._in_place:
            self._temporary.unlink(missing_ok=True)

    def _create(self) -> int:
        if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
            with suppress(OSError):  # not every file system has it
                descriptor = os.open(self._path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
                self._unnamed = True
                return descriptor
        return os.open(self._temporary, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666)
