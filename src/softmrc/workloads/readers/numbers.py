"""Numbers in other tools' files. Each function raises ValueError, saying what was expected."""

import re
from decimal import Decimal

from softmrc.files import quoted
from softmrc.units import MAX_TIME

_DECIMAL = re.compile(r"\+?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,2})?", re.ASCII)


def decimal(text: str, what: str) -> Decimal:
    if not _DECIMAL.fullmatch(text):
        raise ValueError(f"expected {what}, not {quoted(text)}" if text else f"expected {what}, and there is none")
    return Decimal(text)


def whole(text: str, what: str, most: int) -> int:
    """Scripts and spreadsheets may write one as 4096.0 or 1e6."""
    number = int(text) if text.isdecimal() and len(text) < 30 else decimal(text, what)
    if number > most or number != int(number):
        raise ValueError(f"expected {what}, a whole number up to {most:,}, not {quoted(text)}")
    return int(number)


def time(text: str, what: str, unit: int) -> int:
    picoseconds = round(decimal(text, what) * unit)
    if picoseconds > MAX_TIME:
        raise ValueError(f"expected {what}, and {quoted(text)} would be more than a day")
    return picoseconds
