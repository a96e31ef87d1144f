"""`mrc decode`."""

import json as jsonlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from softmrc.cli.output import JsonFlag, console, print_message, print_warnings
from softmrc.errors import InputError
from softmrc.files import opened

if TYPE_CHECKING:
    from softmrc.wire.dissect import Dissector, Fields

_FRAMES_SHOWN = 40


def decode(
    capture: Annotated[Path, typer.Argument(metavar="CAPTURE", help="A pcap or pcapng file.")],
    trimmed_dscp: Annotated[
        list[int] | None,
        typer.Option(metavar="N", min=0, max=63, help="A DSCP that means trimmed. Repeatable. Default: 12 and 16."),
    ] = None,
    port: Annotated[
        list[int] | None,
        typer.Option(metavar="N", min=1, max=65535, help="A UDP port of MRC's, besides 4791 and 4971. Repeatable."),
    ] = None,
    every: Annotated[bool, typer.Option("--all", help=f"List every frame, and not the first {_FRAMES_SHOWN}.")] = False,
    summary: Annotated[bool, typer.Option("--summary", help="List no frames, but only each QP's sums.")] = False,
    json: JsonFlag = False,
) -> None:
    """List the MRC frames of a capture, and sum up each QP."""
    from softmrc.report.decode import COLUMNS, QpTotals, frame_line
    from softmrc.report.text import table
    from softmrc.wire.dissect import Dissector

    sums, count = QpTotals(), 0
    for count, frame in enumerate(_frames(capture, Dissector(port or (), trimmed_dscp or ())), start=1):
        sums.add(frame)
        if json and not summary:
            print("[" if count == 1 else ",", jsonlib.dumps(frame))
        elif not summary and (every or count <= _FRAMES_SHOWN):
            print(frame_line(frame))
    if json:
        print(jsonlib.dumps(sums.rows(), indent=2) if summary else "]" if count else "[]")
    elif count:
        if count > _FRAMES_SHOWN and not (every or summary):
            print_message(f"and {count - _FRAMES_SHOWN:,} more frames, which --all lists", "dim")
        rows = (
            [f"{row['dqp']:#08x}", row["destination"], *(f"{row[key]:,}" for key in COLUMNS)] for row in sums.rows()
        )
        console().print(*[] if summary else [""], table(["to QP", "at", *COLUMNS.values()], rows))


def _frames(path: Path, dissector: "Dissector") -> Iterator["Fields"]:
    """Once it has given any, a damaged file is only a warning."""
    from softmrc.report.decode import roce_sentence
    from softmrc.wire.errors import WireError
    from softmrc.wire.pcap import DamagedCaptureError, read_capture

    number = found = began = 0
    try:
        with opened(path) as file:
            for number, record in enumerate(read_capture(file), start=1):
                began = record.time if number == 1 else began
                if (fields := dissector.dissect(record)) is not None:
                    found += 1
                    yield {"frame": number, "time_us": (record.time - began) / 1000, **fields}
    except DamagedCaptureError as error:
        print_warnings([f"{path}: {error}; the {number:,} whole frames before that were read"])
    except WireError as error:
        raise InputError(f"{path} is not a capture: {error}") from None
    if dissector.unknown_link_types:
        known = "Ethernet, Linux cooked and raw IP"
        print_warnings([f"{path} has link type {min(dissector.unknown_link_types)}, and only {known} are read"])
    if found < number or not found:
        print_message(f"{found:,} of the {number:,} frames are MRC", "dim")
    if dissector.roce:
        print_message(roce_sentence(dissector.roce), "dim" if found else "")
