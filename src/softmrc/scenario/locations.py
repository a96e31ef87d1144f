"""Where the files that a scenario names are."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationInfo

from softmrc.files import quoted, reason


@dataclass(frozen=True)
class Locations:
    """Names are relative to the scenario. One typed on the command line is first tried from there."""

    directory: Path
    typed: Collection[object] = ()

    @staticmethod
    def of(info: ValidationInfo) -> "Locations":
        return info.context if isinstance(info.context, Locations) else Locations(Path())

    def find(self, name: str, value: str) -> Path:
        """The file `name`, which is all or part of the key's `value`."""
        try:
            path = Path(name).expanduser()
            path = (path if value in self.typed and path.exists() else self.directory / path).resolve()
            with suppress(FileNotFoundError, NotADirectoryError):
                path.stat()  # which raises for a name that is too long, or in a directory that is closed to us
        except (OSError, RuntimeError, ValueError) as error:
            cause = reason(error) if isinstance(error, OSError) else str(error).lower().rstrip(".")
            raise ValueError(f"cannot read {quoted(name)}: {cause}") from None
        return path

    def find_class(self, value: str) -> str:
        source, _, class_name = value.rpartition(":")
        if source.endswith(".py"):
            return f"{self.find(source, value)}:{class_name}"
        if source.isidentifier() and (module := self.find(f"{source}.py", value)).is_file():
            return f"{module}:{class_name}"
        return value
