"""Finds the files of a Chakra trace: one for each rank, and perhaps one of process groups."""

import re
from dataclasses import dataclass
from pathlib import Path

from softmrc.errors import InputError
from softmrc.files import explaining

_RANKED = re.compile(r"(|.*\D)(\d{1,7})((?:\.[a-z]+)*?)(\.(?:gz|bz2|xz|zst))?", re.IGNORECASE | re.ASCII)
_GROUP_FILES = ("comm_group.json", "comm_groups.json")


@dataclass(frozen=True)
class RankFiles:
    """Rank r's is named `prefix`, r and `suffix`."""

    paths: list[Path]
    prefix: str
    suffix: str

    def missing(self, rank: int) -> str:
        return f"rank {rank}'s file is missing; expected {self.paths[0].with_name(f'{self.prefix}{rank}{self.suffix}')}"

    def group_file(self) -> Path | None:
        """One that lies beside them, under a customary name."""
        names = (f"{self.prefix.rstrip('._-')}.json", *_GROUP_FILES)
        return next((path for name in names if (path := self.paths[0].with_name(name)).is_file()), None)


def names_a_trace(path: Path) -> bool:
    """As its directory or its prefix, or as a rank's file that may itself be missing or empty."""
    return bool(_families(path))


def siblings(path: Path) -> list[Path]:
    """The files that are named like this rank's, itself included."""
    return [each for family in _families(path, any_suffix=True).values() for each in family.values()]


def rank_files(path: Path) -> RankFiles:
    families = _families(path, any_suffix=path.is_file())
    if not families:
        return RankFiles([path], f"{path.stem}.", path.suffix)
    if len(families) > 1:
        names = ", ".join(f"{prefix}*{suffix}" for prefix, suffix in sorted(families)[:5])
        raise InputError(f"{path} holds several Chakra traces ({names}); name a file of the one that you mean")
    ((prefix, suffix), paths), *_ = families.items()
    files = RankFiles([paths[rank] for rank in sorted(paths)], prefix, suffix)
    if (named := _RANKED.fullmatch(path.name)) and named[1] == prefix and not path.exists():
        paths.setdefault(int(named[2]), path)
    if len(paths) <= max(paths) or len(paths) > len(files.paths):
        absent = next(rank for rank in range(len(paths) + 1) if rank not in paths or not paths[rank].exists())
        raise InputError(files.missing(absent))
    return files


def _families(path: Path, any_suffix: bool = False) -> dict[tuple[str, str], dict[int, Path]]:
    """Each rank's file, by prefix and suffix."""
    directory, named = path if path.is_dir() else path.parent, _RANKED.fullmatch(path.name)
    own = (named[1], named[3]) if named and (any_suffix or named[3].lower() == ".et") else None
    if not directory.is_dir() or (own is None and path.is_file()):
        return {}
    families: dict[tuple[str, str], dict[int, Path]] = {}
    with explaining(f"cannot read {directory}"):
        names = sorted((each.name for each in directory.iterdir()), reverse=True)  # so that x.et replaces x.et.gz
    for match in filter(None, map(_RANKED.fullmatch, names)):
        family = (match[1], match[3])
        is_meant = match[3].lower() == ".et" and (path.is_dir() or match[1] in (path.name, f"{path.name}."))
        if family == own or (own is None and is_meant):
            families.setdefault(family, {})[int(match[2])] = directory / match[0]
    return families
