"""Reading what users typed, and writing what they keep."""

import codecs
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import BinaryIO, TextIO

from softmrc.errors import InputError

_CHUNK = 1 << 20
_LONGEST_LINE = 4_000_000
_LARGEST_STREAMED = 32 << 30
_FREELY_UNPACKED = 16 << 20
_MOST_EXPANSION = 200
_LONGEST_QUOTE = 60
_LONG_WORD = re.compile(rf"(\S{{{_LONGEST_QUOTE}}})\S{{38,}}(\S\S)")
_GZIP = b"\x1f\x8b"
_AS_WINDOWS = "softmrc-cp1252"


def reason(error: OSError) -> str:
    """The system's words for an error, to end a sentence with."""
    text = error.strerror or str(error) or type(error).__name__
    return text[0].lower() + text[1:]


@contextmanager
def explaining(problem: str, kind: type[Exception] = InputError, advice: str = "") -> Iterator[None]:
    """Makes an error of the system's a sentence for the user."""
    try:
        yield
    except OSError as error:
        raise kind(f"{problem}: {reason(error)}" + (f"; {advice}" if advice else "")) from None


def quoted(text: str) -> str:
    """A piece of a user's file, short enough for a message."""
    text = " ".join(text[: 10 * _LONGEST_QUOTE].split())
    return f"'{text[:_LONGEST_QUOTE]}{'...' * (len(text) > _LONGEST_QUOTE)}'"


def error_at(path: Path | str, line: int, problem: object) -> InputError:
    """A word of the file that the problem quotes may be of any length."""
    return InputError(f"{path}, line {line}: " + _LONG_WORD.sub(r"\1...\2", str(problem)))


@contextmanager
def errors_at(path: Path, line: Callable[[], int]) -> Iterator[None]:
    """Gives a ValueError the line that the reader has reached by then. An InputError has its place already."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise error_at(path, line(), error) from None


def read_text(path: Path, largest: int) -> str:
    """A text file's content, however an editor saved it, with plain line ends and spaces."""
    with opened(path) as file:
        data = file.read(largest + 1)
    if len(data) > largest:
        raise InputError(f"{path} is too large: a file of this kind has at most {largest >> 20} MiB")
    if data.startswith(_GZIP):
        raise InputError(f"{path}, line 1: this is gzipped, and a file of this kind must be plain text; gunzip it")
    return "".join(_decoded(path, BytesIO(data)))


def chunks(path: Path) -> Iterator[bytes]:
    """A file of any size, piece by piece, unpacked if it is compressed."""
    with _unpacked(path) as stream:
        while chunk := stream.read(_CHUNK):
            yield chunk


def first_chunk(path: Path) -> bytes:
    with _unpacked(path, checks_size=False) as stream:
        return stream.read(_CHUNK)


def as_text(path: Path, data: bytes) -> str | None:
    """None if this part of the file is not text."""
    try:
        return "".join(_decoded(path, BytesIO(data)))
    except InputError:
        return None


def lines(path: Path) -> Iterator[str]:
    """As `read_text` would give them, without their ends, from a file of any size that may be compressed."""
    rest, count = "", 0
    with _unpacked(path) as stream:
        for text in _decoded(path, stream):
            *whole, rest = (rest + text).split("\n")
            if len(whole[0] if whole else rest) > _LONGEST_LINE:
                raise error_at(path, count + 1, f"a line has at most {_LONGEST_LINE:,} characters, and this has more")
            count += len(whole)
            yield from whole
    if rest:
        yield rest


def ends_its_last_line(path: Path) -> bool:
    with _unpacked(path, checks_size=False) as stream:
        return "".join(text[-1:] for text in _decoded(path, stream)).endswith("\n")


def statements(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the words of each line that holds more than a # comment."""
    for number, line in enumerate(lines(path), start=1):
        if words := line.partition("#")[0].split():
            yield number, words


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    with explaining(f"cannot read {path}"), path.open("rb") as file:
        yield file


@contextmanager
def _unpacked(path: Path, checks_size: bool = True) -> Iterator[BinaryIO]:
    from xopen import xopen  # slow to import, and most runs stream no file

    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device, and it must be read more than once; save it as a file")
    # Given a file's name, xopen would trust it over the content.
    with opened(path) as named, open(named.fileno(), "rb", closefd=False) as file:
        _check_size(path, path.stat().st_size)
        stream = xopen(file, "rb", threads=0)
        if stream is file:
            yield file
            return
        try:
            if checks_size:
                _check_expansion(path, file, stream)
            yield stream
        except EOFError:
            raise InputError(f"{path}, offset {file.tell()}: it is cut short; expected more compressed data") from None
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each format's library has a class of its own
            raise InputError(f"{path}, before offset {file.tell()}: its compressed data is damaged ({error})") from None


def _check_size(path: Path, size: int) -> None:
    if size > _LARGEST_STREAMED:
        raise InputError(f"{path} is too large: a file holds at most {_LARGEST_STREAMED >> 30} GiB")


def _check_expansion(path: Path, packed: BinaryIO, stream: BinaryIO) -> None:
    """Unpacking is far quicker than parsing, so a first pass finds an endless file at once."""
    size, line = 0, 1
    while chunk := stream.read(_CHUNK):
        size += len(chunk)
        if size > _FREELY_UNPACKED + _MOST_EXPANSION * packed.tell():
            place = f"offset {size}" if 0 in chunk else f"line {line}"
            problem = f"by here it unpacks to more than {_MOST_EXPANSION} times its size"
            raise InputError(f"{path}, {place}: {problem}; if it should, unpack it")
        _check_size(path, size)
        line += chunk.count(b"\n")
    stream.seek(0)


def _decoded(path: Path, stream: BinaryIO) -> Iterator[str]:
    # This goes by the byte order mark or the zero bytes. Statistical detectors take some short files for UTF-16.
    encoding, line = json.detect_encoding(stream.read(4)), 1
    stream.seek(0)
    with TextIOWrapper(stream, encoding, _AS_WINDOWS if encoding.startswith("utf-8") else "replace") as reader:
        while text := reader.read(_CHUNK):
            if "\0" in text:
                line += text.count("\n", 0, text.index("\0"))
                raise InputError(f"{path} is not a text file: line {line} has a zero byte")
            line += text.count("\n")
            # Files that were joined have a byte order mark at each seam.
            yield text.replace("\N{NO-BREAK SPACE}", " ").replace("\ufeff", "")


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8 most likely come from Windows. Joined files have both, which no detector allows for."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", errors="replace"), error.end


codecs.register_error(_AS_WINDOWS, _as_windows)


def temporary_beside(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.part")


class WriteError(InputError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"cannot write {self.path}: {self.cause}"


@contextmanager
def written_whole(path: Path) -> Iterator[TextIO]:
    """A text file that takes its name only once it is complete. A device or a pipe is written in place."""
    real = Path(os.path.realpath(path))
    in_place = path.exists() and not path.is_file()
    target = path if in_place else temporary_beside(real)
    try:
        # The text may quote a file's name that is not UTF-8.
        with target.open("w" if in_place else "x", encoding="utf-8", errors="replace", newline="") as file:
            yield file
        if not in_place:
            target.replace(real)
    except OSError as error:
        raise WriteError(path, reason(error)) from None
    finally:
        if not in_place:
            target.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with written_whole(path) as file:
        file.write(text)


def copy_file(original: Path, path: Path) -> None:
    with opened(original) as source, written_whole(path) as file:
        shutil.copyfileobj(source, file.buffer)
