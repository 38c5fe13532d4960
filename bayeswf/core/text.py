"""Numbers and names as a reader sees them."""

import math
from collections.abc import Sequence

MISSING = "-"
VAST = 1e9  # from here, and past `MOST_DECIMALS`, digits are too many to count, so a number gets an exponent
MOST_DECIMALS = 6  # a millionth


class Rounded(str):
    """A number's text, which keeps the `value` behind it for the formats that programs read."""

    value: float


def rounded(text: str, value: float) -> Rounded:
    figure = Rounded(text)
    figure.value = value
    return figure


def printable(text: str, keep: str = "") -> str:
    """The text with control characters spelt out, so that a name cannot steer a terminal or break an XML file."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in keep else ascii(char)[1:-1] for char in text)


def fixed(value: float, decimals: int = 1) -> str:
    """The value to so many decimals; a negative count rounds to tens, hundreds and so on."""
    return rounded(_digits(value, decimals), value)


def _digits(value: float, decimals: int) -> str:
    if not math.isfinite(value):
        return MISSING if math.isnan(value) else str(value)
    is_vast = abs(value) >= VAST
    if value and (is_vast or decimals > MOST_DECIMALS):
        digits = math.floor(math.log10(abs(value))) + decimals
        most_digits = 3 if is_vast else 8
        return f"{value:.{min(max(digits, 0), most_digits)}e}"
    return f"{round(value, decimals):z.{min(max(decimals, 0), MOST_DECIMALS)}f}"


def decimals_for(error: float, digits: int = 2) -> int:
    """The decimals that show so many significant digits of an error or spread."""
    return digits - 1 - math.floor(math.log10(error)) if math.isfinite(error) and error > 0 else 2


def significant(value: float, digits: int = 3) -> str:
    return fixed(value, max(0, decimals_for(abs(value), digits))) if value else rounded("0", value)


def probability(value: float, decimals: int = 2) -> str:
    """A probability, which rounding never turns into a certainty."""
    least = 10.0**-decimals
    if value < least / 2:
        return rounded(f"<{least:.{decimals}f}", value)
    return rounded(f">{1 - least:.{decimals}f}", value) if value >= 1 - least / 2 else fixed(value, decimals)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def joined(names: Sequence[str], most: int = 4) -> str:
    """Names as in a sentence: a, b and c."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} others"]
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"
