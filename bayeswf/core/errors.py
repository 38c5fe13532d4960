"""The error for faults that the user can mend, and the words that lead to the remedy."""

from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches

from bayeswf.core.records import record


@record
class Place:
    """Where in a file something stands. `key` is a dotted path of YAML keys, or a column."""

    file: str
    line: int | None = None
    key: str | None = None

    def below(self, lines: int) -> "Place":
        return self if self.line is None else replace(self, line=self.line + lines)

    def __str__(self) -> str:
        line = "" if self.line is None else f", line {self.line}"
        return f"{self.file}{line}" + (f" ({self.key})" if self.key else "")


class InputError(Exception):
    """Bad usage, workflow or data: what is wrong, where, and what to do about it."""

    def __init__(self, cause: str, place: Place | None = None, remedy: str = "") -> None:
        super().__init__(cause, place, remedy)
        self.cause, self.place, self.remedy = cause, place, remedy

    def __str__(self) -> str:
        located = self.cause if self.place is None else f"{self.place}: {self.cause}"
        return f"{located}\n{self.remedy}" if self.remedy else located


def nearest(word: str, choices: Iterable[str]) -> str:
    """A remedy for a word that is not among the choices: the closest one, or else the list."""
    by_fold = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(word.casefold(), by_fold, n=1):
        return f"Did you mean '{by_fold[close[0]]}'?"
    return f"The choices are: {listing(by_fold.values(), 30)}." if by_fold else ""


def listing(items: Iterable[str], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    items = list(items)
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
