"""A file transfer's summary on the terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from softmrc.device.transfer.session import Summary
from softmrc.report.text import sparkline
from softmrc.units import rounded_size


def print_transfer(console: Console, verb: str, summary: Summary, history: Sequence[Sequence[int]] = ()) -> None:
    """`history` has a row per plane, of the bytes that it carried in each stretch of time."""
    size = rounded_size(summary.bytes)
    console.print(
        f"{verb} {size} in {summary.seconds:.2f} s ({summary.goodput_gbps:.2f} Gb/s); the checksums agree",
        style="bold green",
    )
    packets = summary.packets
    console.print(
        f"{packets['data']:,} data packets: {packets['dropped']:,} dropped, {packets['retransmitted']:,} resent. "
        f"Longest stall: {summary.longest_stall_ms:.1f} ms"
    )
    if summary.bytes == 0:
        return
    width = max(len(plane.address) for plane in summary.planes)
    top = max((max(row) for row in history), default=0)
    for number, plane in enumerate(summary.planes):
        chart = sparkline(console, history[number], top) + " " if top else ""
        figures = f"{rounded_size(plane.bytes):>10} {plane.bytes / summary.bytes:6.1%}"
        console.print(Text.assemble(f"plane{number:<3}{plane.address:<{width}}  ", (chart, "cyan"), figures))
