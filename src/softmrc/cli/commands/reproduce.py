"""`mrc reproduce`."""

import json as jsonlib
from typing import TYPE_CHECKING, Annotated

import typer

from softmrc.cli.output import JsonFlag, console
from softmrc.cli.progress import progress_bar
from softmrc.errors import InputError, suggest

if TYPE_CHECKING:
    from softmrc.studies.reproduce.finding import Finding


def reproduce(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Experiments, like fig10. The default is all.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Rerun the published experiments, shortened, and set each result beside the published one."""
    from softmrc.studies.reproduce.catalogue import EXPERIMENTS

    by_lower_case = {name.lower(): name for name in EXPERIMENTS}
    for name in names or ():
        if name.lower() not in by_lower_case:
            raise InputError(f"there is no experiment '{name}'; {suggest(name, EXPERIMENTS)}")
    chosen = list(dict.fromkeys(by_lower_case[name.lower()] for name in names or EXPERIMENTS))
    findings: list[Finding] = []
    with progress_bar("Reproducing") as update:
        for done, name in enumerate(chosen):
            update(done, len(chosen), name.__str__)
            findings += EXPERIMENTS[name]()
    if json:
        keys = ("name", "what", "published", "measured", "tolerance", "close", "agrees")
        print(jsonlib.dumps([{key: getattr(finding, key) for key in keys} for finding in findings], indent=2))
    else:
        _print(findings)
    raise typer.Exit(0 if all(finding.agrees for finding in findings if finding.close) else 1)


def _print(findings: "list[Finding]") -> None:
    from softmrc.report.text import table

    out = console()
    for close, title in (
        (True, "To match closely"),
        (False, "To match in shape, as they rest on unpublished settings"),
    ):
        rows = [
            (
                f"{one.name}: {one.what}",
                str(one.published),
                one.tolerance,
                f"{one.measured:.4g}",
                "agrees" if one.agrees else "DISAGREES",
            )
            for one in findings
            if one.close == close
        ]
        if rows:
            out.print(table((title, "published", "tolerance", "measured", ""), rows, wraps=True))
            out.print()
    differing = sum(not finding.agrees for finding in findings)
    out.print(
        f"{len(findings) - differing} of {len(findings)} agree."
        + " docs/reproduction.md explains the rest." * bool(differing)
    )
