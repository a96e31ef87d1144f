"""What the mapper found, on the terminal and as JSON."""

from typing import Any

from rich.console import Console

from softmrc.fabric.targets import Target
from softmrc.fabric.topology import GPU
from softmrc.mapper.localiser import Suspect
from softmrc.mapper.scan import ScanResult
from softmrc.report.text import table

FORMAT = 1
_MOST_ROWS = 40


def kind_of(target: Target) -> str:
    if target.ends and target.ends[0].tier == GPU:
        return "NIC link"
    return ("plane", "switch", "link")[len(target.ends)]


def loss_of(suspect: Suspect) -> str:
    percent = 100 * suspect.loss
    return f"{percent:.2f}%" if percent < 1 else "100%" if percent == 100 else f"{min(percent, 99.9):.1f}%"


def to_document(scan: ScanResult) -> dict[str, Any]:
    suspects = [
        {"target": str(suspect.target), "kind": kind_of(suspect.target), "loss": float(f"{suspect.loss:.4g}")}
        for suspect in scan.suspects
    ]
    probes = {"sent": scan.sent, "returned": scan.returned}
    return {"format": FORMAT, "suspects": suspects, "links": scan.links, "probes": probes}


def print_scan(console: Console, scan: ScanResult, where: str) -> None:
    lost = scan.sent - scan.returned
    console.print(f"Probed {scan.links:,} links {where}: {scan.sent:,} probes, {lost:,} lost", soft_wrap=True)
    if not scan.suspects:
        console.print("No suspects" + ": too few were lost to blame any one part" * (lost > 0), style="bold green")
        return
    console.print()
    rows = ((str(each.target), kind_of(each.target), loss_of(each)) for each in scan.suspects[:_MOST_ROWS])
    console.print(table(("suspect", "kind", "loss"), rows))
    if (more := len(scan.suspects) - _MOST_ROWS) > 0:
        console.print(f"and {more:,} more; --json and --denylist-out have them all")
