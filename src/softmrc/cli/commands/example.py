"""`mrc example`."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from softmrc.errors import InputError, suggest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def _scenarios() -> dict[str, Path]:
    return {path.stem: path for path in sorted(EXAMPLES.glob("*.toml"))}


def example(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="The example to print.", autocompletion=lambda: list(_scenarios())),
    ] = None,
) -> None:
    """List the example scenarios, or print one."""
    scenarios = _scenarios()
    if name is None:
        width = max(map(len, scenarios))
        for stem, path in scenarios.items():
            summary = path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
            print(f"{stem:<{width}}  {summary}")
        typer.echo("\nTo run one: mrc example NAME > my.toml && mrc sim my.toml", err=True)
        return
    path = (scenarios | {path.name: path for path in EXAMPLES.glob("*.*")}).get(name, EXAMPLES)
    if not path.is_file():
        raise InputError(f"there is no example '{name}'; {suggest(name, scenarios)}")
    # So that a saved copy finds the example's own files
    text = re.sub(r'(?m)^(path|cdf) = "(.+?)"', _with_full_path, path.read_text(encoding="utf-8"))
    print(text, end="")


def _with_full_path(key: re.Match[str]) -> str:
    return f"{key[1]} = {json.dumps(str(EXAMPLES / key[2]), ensure_ascii=False)}"
