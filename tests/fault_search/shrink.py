"""Makes a failing scenario small."""

import re

from softmrc import InputError

_NEEDED = {"seed", "fabric", "gpus", "jobs", "pattern", "kind", "target"}
_NEVER_SMALLER = {"seed", "give_up"}  # any connection fails if it gives up soon enough
_TIME = re.compile(r"(\d+)ns")


def shrink(table, fails):
    """Take any one simplification that still `fails`, until there is none."""

    def still_fails(candidate):
        try:
            return fails(candidate)
        except InputError:
            return False

    tried = 0
    while True:
        candidates = list(_simpler(table))
        # Going on from the last success spares trying the hopeless ones first each time.
        order = [*range(min(tried, len(candidates)), len(candidates)), *range(min(tried, len(candidates)))]
        tried = next((place for place in order if still_fails(candidates[place])), None)
        if tried is None:
            return table
        table = candidates[tried]


def _simpler(value):
    """Copies with one item or key fewer, or one number smaller."""
    if isinstance(value, dict):
        yield from ({name: value[name] for name in value if name != key} for key in value if key not in _NEEDED)
        for key in value:
            yield from (value | {key: simpler} for simpler in _simpler(value[key]) if key not in _NEVER_SMALLER)
    elif isinstance(value, list):
        if len(value) > 3:
            yield from (value[: len(value) // 2], value[len(value) // 2 :])
        yield from (value[:place] + value[place + 1 :] for place in range(len(value)) if len(value) > 1)
        for place, item in enumerate(value):
            yield from ([*value[:place], simpler, *value[place + 1 :]] for simpler in _simpler(item))
    elif isinstance(value, str) and (match := _TIME.fullmatch(value)):
        yield from (f"{smaller}ns" for smaller in _simpler(int(match[1])))
    elif isinstance(value, int) and not isinstance(value, bool):
        rounded = int(str(value)[0].ljust(len(str(value)), "0"))
        yield from sorted({value // 16, value // 2, rounded, value - 1 if value < 10 else value} - {value, -1})
