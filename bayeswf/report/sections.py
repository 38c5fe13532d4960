"""A report before it has a format. Every string is plain text, which a renderer must escape."""

from collections.abc import Sequence
from typing import Literal

from bayeswf.core.records import record
from bayeswf.core.text import MISSING

type Tone = Literal["plain", "muted", "good", "warning", "bad"]


@record
class Paragraph:
    text: str
    tone: Tone = "plain"


@record
class TextTable:
    """A table of rounded cells. `words` are the columns of text; the others hold numbers. `tones` is by row."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: Sequence[int] = (0,)
    tones: Sequence[Tone] = ()

    def tone(self, row: int) -> Tone:
        return self.tones[row] if self.tones else "plain"

    def without_blank_columns(self) -> "TextTable":
        kept = [at for at in range(len(self.header)) if at == 0 or any(row[at] != MISSING for row in self.rows)]
        header, *rows = ([row[at] for at in kept] for row in (self.header, *self.rows))
        return TextTable(header, rows, [place for place, at in enumerate(kept) if at in self.words], self.tones)


@record
class Item:
    """An entry of a list: a label such as "warning", what it is about, and lines of detail. Line breaks count."""

    label: str
    subject: str
    text: str
    details: Sequence[str] = ()
    tone: Tone = "plain"


type TextBlock = Paragraph | TextTable | Item


@record
class Section:
    """A titled run of blocks; one with no blocks is not shown.

    `kind` is one of fits, parameters, comparison, pareto, checks, findings, gate and verdict. `subject` is the model
    or method, where there is a section for each.
    """

    kind: str
    title: str
    blocks: Sequence[TextBlock]
    subject: str | None = None
