"""A program's text with its includes put in, and the file and line that each of its lines came from."""

import re
from pathlib import Path

from bayeswf.core.errors import InputError, Place
from bayeswf.core.records import record

MOST_LINES = 100_000  # with the includes; a stated limit, since files that include each other twice grow fast
_COMMENT_OR_STRING = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_INCLUDE = re.compile(r"""\s*\#include\s+(?:"([^"]+)"|<([^>]+)>|'([^']+)'|(\S+))(.*)""")


@record
class Source:
    """`text` has no comments, so that an edit to one costs no fit. `origins` has a place for each of its lines."""

    text: str
    origins: tuple[Place, ...]

    @classmethod
    def kept(cls, text: str, name: str) -> "Source":
        """From the text that a saved run kept."""
        return cls(text, (Place(name),) * (text.count("\n") + 1))

    @property
    def file(self) -> Place:
        return Place(self.origins[0].file)

    @property
    def lines(self) -> tuple[str, ...]:
        """Those that say something."""
        return tuple(line.rstrip() for line in self.text.split("\n") if line.strip())

    def line(self, number: int) -> Place:
        return self.origins[min(max(number, 1), len(self.origins)) - 1]

    def place(self, offset: int) -> Place:
        return self.line(self.text.count("\n", 0, offset) + 1)


def read_source(path: Path, asked_at: Place) -> Source:
    lines: list[tuple[str, Place]] = []
    _read_into(lines, (path,), asked_at)
    return Source("\n".join(text for text, _ in lines), tuple(place for _, place in lines))


def read_text(path: Path, asked_at: Place) -> str:
    """Stan's code is ASCII, so a byte that is not UTF-8 can only stand in a comment, where it does no harm."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        remedy = "Give its path from the folder of the file that names it."
        raise InputError(f"{path} cannot be read: {error.strerror}.", asked_at, remedy) from None


def _read_into(lines: list[tuple[str, Place]], within: tuple[Path, ...], asked_at: Place) -> None:
    """`within` runs from the program to the file that is read. An include is sought beside the first, then the last."""
    path = within[-1]
    text = _COMMENT_OR_STRING.sub(_without_comment, read_text(path, asked_at))
    for number, line in enumerate(text.split("\n"), 1):
        place = Place(str(path), number)
        if len(lines) > MOST_LINES:
            raise InputError(f"The program has more than {MOST_LINES:,} lines.", place, "Look for repeated includes.")
        if not (include := _INCLUDE.fullmatch(line)):
            lines.append((line, place))
            continue
        name = next(group for group in include.groups() if group).lstrip("/")
        beside = within[0].parent / name
        found = beside if beside.exists() else path.parent / name
        if found.resolve() in [each.resolve() for each in within]:
            raise InputError(f"{name} includes itself.", place, "Remove this #include.")
        lines.append(("", place))
        _read_into(lines, (*within, found), place)
        lines.append((include[5], place))


def _without_comment(found: re.Match[str]) -> str:
    return found[0] if found[0].startswith('"') else " " + "\n" * found[0].count("\n")
