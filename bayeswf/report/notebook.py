"""Results in a notebook: as DataFrames, and as a cell's output, which is HTML with no script and no style sheet."""

from collections.abc import Iterator, Sequence
from html import escape

import pandas as pd

from bayeswf.core.arguments import names, number, refuse
from bayeswf.core.results import Results
from bayeswf.core.text import counted, printable
from bayeswf.report import document, effects, tables, verdict
from bayeswf.report.markdown import FIRST
from bayeswf.report.sections import Item, Paragraph, Section, TextBlock, TextTable, Tone
from bayeswf.run.effects.answers import Effects
from bayeswf.run.finished import Run
from bayeswf.run.predict import Prediction

MOST_ROWS = 60  # of one table; pandas shows as many
# Readable on a light theme and on a dark one.
STYLES: dict[Tone, str] = {
    "plain": "",
    "muted": "opacity:0.7",
    "good": "color:#2e9150",
    "warning": "color:#b7791f",
    "bad": "color:#d64545",
}
# Jupyter's MathJax would typeset what stands between two dollar signs. Its versions 3 and 2 heed these classes.
NO_MATHEMATICS = "mathjax_ignore tex2jax_ignore"


def as_html(shown: Results | Run | Prediction | Effects) -> str:
    if isinstance(shown, Effects):
        parts = _effects(shown)
    else:
        parts = _prediction(shown) if isinstance(shown, Prediction) else _results(_results_of(shown))
    return f'<div class="bayeswf {NO_MATHEMATICS}">\n' + "\n".join(parts) + "\n</div>"


def as_text(shown: Results | Run | Prediction | Effects) -> str:
    if isinstance(shown, Prediction | Effects):
        return "\n".join([repr(shown.table), *(finding.message for finding in shown.findings)])
    return verdict.sentence(_results_of(shown))


def as_frame(shown: Results | Run, table: object, models: object, parameters: object, interval: object) -> pd.DataFrame:
    if not isinstance(table, str):
        refuse("table", table, "a table's name")
    view = tables.view_of(shown, names("models", models), names("parameters", parameters), number("interval", interval))
    return pd.DataFrame(tables.records(view, table))


def _results_of(shown: Results | Run) -> Results:
    return shown.results if isinstance(shown, Run) else shown


def _results(results: Results) -> Iterator[str]:
    """The verdict and what it rests on come first, and a click opens the rest."""
    sections = document.sections(results)
    leading = [section for kind in FIRST for section in sections if section.kind == kind]
    for section in leading:
        yield from _open(section)
    for section in sections:
        if section.kind not in FIRST:
            yield f"<details><summary>{_text(section.title)}</summary>"
            yield from map(_block, section.blocks)
            yield "</details>"


def _prediction(prediction: Prediction) -> Iterator[str]:
    yield prediction.table.to_html(index=False, max_rows=MOST_ROWS, escape=True, border=0)
    if prediction.findings:
        yield from _open(document.findings(prediction.findings))


def _effects(found: Effects) -> Iterator[str]:
    for section in [*document.legends_once(effects.sections(found)), document.findings(found.findings)]:
        if section.blocks:
            yield from _open(section)


def _open(section: Section) -> Iterator[str]:
    yield f"<h4>{_text(section.title)}</h4>"
    yield from map(_block, section.blocks)


def _text(text: str) -> str:
    return escape(printable(text, keep="\n")).replace("\n", "<br>")


def _block(block: TextBlock) -> str:
    match block:
        case Paragraph():
            return f'<p style="{STYLES[block.tone]}">{_text(block.text)}</p>'
        case Item():
            head = f'<b style="{STYLES[block.tone]}">{_text(block.label)}</b> {_text(block.subject)}'
            lines = [_text(line) for line in (block.text, *block.details) if line]
            return f"<p>{'<br>'.join([head, *lines])}</p>"
        case TextTable():
            return _table(block)


def _table(table: TextTable) -> str:
    def cells(tag: str, row: Sequence[str]) -> str:
        sides = ["left" if at in table.words else "right" for at in range(len(row))]
        pairs = zip(sides, row, strict=True)
        return "".join(f'<{tag} style="text-align:{side}">{_text(cell)}</{tag}>' for side, cell in pairs)

    shown = table.rows[:MOST_ROWS]
    rows = [f'<tr style="{STYLES[table.tone(at)]}">{cells("td", row)}</tr>' for at, row in enumerate(shown)]
    html = f"<table><thead><tr>{cells('th', table.header)}</tr></thead><tbody>{''.join(rows)}</tbody></table>"
    if hidden := len(table.rows) - len(shown):
        html += _block(Paragraph(f"Not shown: {counted(hidden, 'more row')}.", "muted"))
    return html
