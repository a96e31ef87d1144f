"""The record, in a directory, of the files that were written there."""

import hashlib
import json
import stat
from dataclasses import dataclass, field
from pathlib import Path

from softmrc.documents import refuse_newer
from softmrc.files import write_text

NAME = ".softmrc-manifest.json"
FORMAT = 1
RESULTS = "results"  # the kind of output of sim, compare and sweep. Each of plan's exports is a kind of its own


@dataclass
class Manifest:
    """For each kind of output, its files' SHA-256 by their names. `interrupted` is said of the results."""

    outputs: dict[str, dict[str, str]] = field(default_factory=dict)
    interrupted: bool = False
    is_damaged: bool = False

    @classmethod
    def load(cls, directory: Path) -> "Manifest":
        """An empty one, if there is none."""
        path = directory / NAME
        try:
            document = json.loads(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except (ValueError, RecursionError):
            return cls(is_damaged=True)
        refuse_newer(document, FORMAT, f"{path}: ")
        match document:
            case {"outputs": dict(outputs), "interrupted": bool(interrupted)} if all(map(_is_list, outputs.values())):
                return cls(outputs, interrupted)
        return cls(is_damaged=True)

    def save(self, directory: Path) -> None:
        document = {"format": FORMAT, "interrupted": self.interrupted, "outputs": self.outputs}
        write_text(directory / NAME, json.dumps(document, indent=1, sort_keys=True) + "\n")


def digest(path: Path) -> str:
    """Empty for anything but a plain file that can be read."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            return ""
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def _is_list(files: object) -> bool:
    """What is listed may be removed, so no name may lead out of the directory."""
    return isinstance(files, dict) and all(
        isinstance(value, str) and value and "\0" not in name and not {"", ".", ".."} & set(name.split("/"))
        for name, value in files.items()
    )
