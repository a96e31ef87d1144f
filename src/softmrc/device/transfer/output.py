"""The received file, which appears whole or not at all."""

import os
from pathlib import Path

from softmrc.errors import InputError, TransferError
from softmrc.files import reason, temporary_beside


class OutputFile:
    """Until `commit` it has no name at all where Linux allows, so that even a killed receiver leaves nothing.

    A device or a pipe, such as /dev/null, is written in place.
    """

    def __init__(self, path: Path) -> None:
        if path.is_dir():
            raise InputError(f"{path} is a directory; name the file to write, like {path / 'copy.bin'}")
        self._name = path
        self._in_place = path.exists() and not path.is_file()
        self._path = path.resolve()
        self._temporary = temporary_beside(self._path)
        self._unnamed = False
        try:
            self._descriptor = os.open(path, os.O_WRONLY) if self._in_place else self._create()
        except OSError as error:
            raise InputError(f"cannot write {path}: {reason(error)}") from None

    def write(self, data: memoryview) -> None:
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
        except OSError as error:
            raise TransferError(f"cannot write {self._name}: {reason(error)}") from None

    def flush(self) -> None:
        try:
            if not self._in_place:
                os.fsync(self._descriptor)
        except OSError as error:
            raise TransferError(f"cannot write {self._name}: {reason(error)}") from None

    def commit(self) -> None:
        try:
            if self._unnamed:
                descriptors = os.open("/proc/self/fd", os.O_RDONLY)
                try:
                    os.link(str(self._descriptor), self._temporary, src_dir_fd=descriptors)
                finally:
                    os.close(descriptors)
            if not self._in_place:
                self._temporary.replace(self._path)
        except OSError as error:
            raise TransferError(f"cannot write {self._name}: {reason(error)}") from None

    def close(self) -> None:
        os.close(self._descriptor)
        if not self._in_place:
            self._temporary.unlink(missing_ok=True)

    def _create(self) -> int:
        if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
            try:
                descriptor = os.open(self._path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
            except OSError:
                pass  # not every file system has it
            else:
                self._unnamed = True
                return descriptor
        return os.open(self._temporary, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666)
