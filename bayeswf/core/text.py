"""Numbers and names as a reader sees them."""

import math
from collections.abc import Sequence

MISSING = "-"


def printable(text: str, keep: str = "") -> str:
    """The text with control characters spelt out, so that a name cannot steer a terminal or break an XML file."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in keep else ascii(char)[1:-1] for char in text)


def fixed(value: float, decimals: int = 1) -> str:
    """The value to so many decimals; a negative count rounds to tens, hundreds and so on."""
    if not math.isfinite(value):
        return MISSING if math.isnan(value) else str(value)
    if value and (abs(value) >= 1e9 or decimals > 6):
        digits = math.floor(math.log10(abs(value))) + decimals
        return f"{value:.{min(max(digits, 0), 3 if abs(value) >= 1e9 else 8)}e}"
    return f"{round(value, decimals):z.{min(max(decimals, 0), 6)}f}"


def decimals_for(error: float, digits: int = 2) -> int:
    """The decimals that show so many significant digits of an error or spread."""
    return digits - 1 - math.floor(math.log10(error)) if math.isfinite(error) and error > 0 else 2


def significant(value: float, digits: int = 3) -> str:
    return fixed(value, max(0, decimals_for(abs(value), digits))) if value else "0"


def probability(value: float, decimals: int = 2) -> str:
    """A probability, which rounding never turns into a certainty."""
    least = 10.0**-decimals
    if value < least / 2:
        return f"<{least:.{decimals}f}"
    return f">{1 - least:.{decimals}f}" if value >= 1 - least / 2 else fixed(value, decimals)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def joined(names: Sequence[str], most: int = 4) -> str:
    """Names as in a sentence: a, b and c."""
    names = [*names[: most - 1], f"{len(names) - most + 1} others"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
