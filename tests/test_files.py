"""Bytes become the same text however they were saved."""

import bz2
import gzip
import lzma

import pytest

from softmrc import InputError, files
from softmrc.files import lines, read_text

ENCODINGS = ["utf-8", "utf-8-sig", "cp1252", *(f"utf-{bits}{end}" for bits in (16, 32) for end in ("", "-le", "-be"))]
PACKERS = [gzip.compress, bz2.compress, lzma.compress]
ROWS = [f"{number},1,4096" for number in range(2000)]
TABLE = "\n".join(ROWS).encode()


# Statistical detectors misread the accented ones.
@pytest.mark.parametrize("text", ["1", "plane0\n# é", "plane0\n# ÉÈ\n", "# “a” \N{EN DASH} €\nplane0\n", "5 µs"])
def test_short_text_is_the_same_in_each_encoding(saved, text):
    assert {each: read_text(saved(text.encode(each)), 100) for each in ENCODINGS} == dict.fromkeys(ENCODINGS, text)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_letter_may_first_come_late_and_lie_across_two_chunks(saved, encoding):
    first = "x" * ((1 << 20) - 2)
    assert list(lines(saved(f"{first}\né\r\n".encode(encoding)))) == [first, "é"]


def test_joined_files_may_each_have_a_mark_an_encoding_or_gzip_of_their_own(saved):
    parts = ["1 µs\n".encode(each) for each in ("utf-8-sig", "cp1252", "utf-8-sig", "utf-8")]
    for data in (b"".join(parts), b"".join(map(gzip.compress, parts)), "1 µs\n".encode("utf-16") * 4):
        assert list(lines(saved(data))) == ["1 µs"] * 4


def test_a_comment_in_another_encoding_does_no_harm(saved):
    assert list(files.statements(saved("plane0 # 故障、交換\n".encode("shift-jis")))) == [(1, ["plane0"])]


@pytest.mark.parametrize("name", ["flows", "flows.gz", "flows.xz"])
def test_compression_is_told_by_content_and_not_by_name(saved, name):
    for pack in (bytes, *PACKERS):
        assert list(lines(saved(pack(TABLE), name))) == ROWS


@pytest.mark.parametrize("pack", PACKERS)
def test_a_cut_damaged_or_too_large_archive_is_refused_before_its_first_line(saved, monkeypatch, pack):
    data = pack(TABLE)
    monkeypatch.setattr(files, "_LARGEST_STREAMED", len(TABLE))
    for bad, message in (
        (data[:-20], "it is cut short"),
        (data[:-9] + b"\xff" * 9, "compressed data is damaged"),
        (data * 2, "too large"),
    ):
        with pytest.raises(InputError, match=message):
            next(lines(saved(bad)))
