"""Changes text by the word and by the line. Changes to single bytes seldom get past a file's first check."""

import re
from collections.abc import Iterable
from random import Random

_WORD = re.compile(rb'"[^"\n]*"|[\d.]+|[A-Za-z_]+|[^\w\s]')
_EDGES = [2**bits + step for bits in (8, 16, 21, 31, 32, 50, 63, 64) for step in (-1, 0)]
_AWKWARD = [
    str(value).encode()
    for value in (
        *(0, 1, 2, 3, 7, -1, *_EDGES, 10**12, 10**400, "9" * 5000, "0.5", "1e-99", "1e99", "1e999", ".", "1,000"),
        *("nan", "inf", "NaN", "Infinity", "true", "null", "[]", "{}", "[[1]]", '""', '"~x"', '"\\u0000"', '"\\ud800"'),
        *("1979-05-27", "[" * 2000, "\N{SUPERSCRIPT TWO}", "\N{ARABIC-INDIC DIGIT THREE}", "\u0130", "\x1c", "\x85"),
    )
]


class Editor:
    def __init__(self, seeds: Iterable[bytes]) -> None:
        self._lines = sorted({line for seed in seeds for line in seed.splitlines(keepends=True)})
        self._words = sorted({word for line in self._lines for word in _WORD.findall(line)})

    def edit(self, text: bytes, random: Random) -> bytes:
        words = list(_WORD.finditer(text))
        if words and random.random() < 0.7:
            word = random.choice(words)
            return text[: word.start()] + random.choice(random.choice([_AWKWARD, self._words])) + text[word.end() :]
        lines = text.splitlines(keepends=True)
        at = random.randrange(len(lines) + 1)
        lines[at : at + random.randrange(2)] = random.choices(lines + self._lines[:: random.randint(1, 9)], k=at % 3)
        return b"".join(lines)
