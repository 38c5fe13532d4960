"""The whole report as sections, in the order in which the terminal shows them."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from bayeswf.core.results import Check, Finding, Results
from bayeswf.core.text import MISSING, decimals_for, fixed, significant
from bayeswf.evaluate.outcome import all_checks
from bayeswf.report import comparison, fits, gate, verdict
from bayeswf.report.sections import Item, Paragraph, Section, TextBlock, TextTable, Tone

type Cell = str | int | float | None

SEVERITIES: dict[str, Tone] = {"error": "bad", "warning": "warning", "note": "muted"}


def sections(results: Results, most: int = 8) -> list[Section]:
    """All that there is to say. The effects of a grouping are listed in full up to `most` members (3 or more)."""
    parts = [gate.section(results), fits.health(results)]
    parts += [fits.parameters(name, model, most) for name, model in results.models.items()]
    for method, validation in results.validation.items():
        parts += [comparison.comparison(method, results), comparison.pareto(method, validation)]
    others = [finding for finding in results.findings if not gate.owns(finding)]
    parts += [*effects(results), checks(results), findings(others), verdict.section(results)]
    return list(legends_once(section for section in parts if section.blocks))


def legends_once(parts: Iterable[Section]) -> Iterator[Section]:
    said: list[TextBlock] = []
    for section in parts:
        yield replace(section, blocks=[block for block in section.blocks if block not in said])
        said += [block for block in section.blocks if isinstance(block, Paragraph) and block.tone == "muted"]


def effects(results: Results) -> list[Section]:
    if not any(model.effects for model in results.models.values()):
        return []
    from bayeswf.report.effects import sections as of_column  # most runs have none, and need not load predictions
    from bayeswf.run.effects.recorded import from_results

    return [section for found in from_results(results) for section in of_column(found)]


def checks(results: Results) -> Section:
    return Section("checks", "Checks", [block for entry in all_checks(results) for block in check_blocks(*entry)])


def check_blocks(model: str | None, name: str, check: Check) -> Iterator[TextBlock]:
    tone: Tone = "good" if check.passed else "bad" if check.required else "warning"
    subject = name + (f" of {model}" if model else "") + (" (required)" if check.required else "")
    yield Item("passed" if check.passed else "FAILED", subject, check.summary, tone=tone)
    if check.header and check.table:
        yield _check_table(check.header, check.table)


def _check_table(titles: Sequence[str], rows: Sequence[Sequence[Cell]]) -> TextTable:
    """Without any column that has neither a title nor a value."""
    header: list[str] = []
    columns: list[list[str]] = []
    words: list[int] = []
    for title, column in zip(titles, zip(*rows, strict=True), strict=False):
        if not title and not any(column):
            continue
        if not columns or any(map(_is_word, column)):
            words.append(len(columns))
        header.append(title)
        columns.append(_cells(column))
    return TextTable(header, list(zip(*columns, strict=True)), words)


def _is_word(value: Cell) -> bool:
    return isinstance(value, str) and not re.fullmatch(r"[<>+-]?\d+(\.\d+)?%?|-", value)


def _cells(column: Sequence[Cell]) -> list[str]:
    """Three significant digits, but no more decimals than a column that is already rounded has."""
    numbers = [value for value in column if isinstance(value, float) and math.isfinite(value)]
    rounded = next((places for places in range(4) if all(round(value, places) == value for value in numbers)), None)

    def cell(value: Cell) -> str:
        if not isinstance(value, float):
            return MISSING if value is None else str(value)
        if rounded is None:
            return significant(value)
        return fixed(value, min(rounded, max(0, decimals_for(abs(value), 3))) if value else rounded)

    return [cell(value) for value in column]


def findings(found: Sequence[Finding]) -> Section:
    """The gravest first. Findings of one kind share their next step, and what several models share is said once."""
    kinds: dict[tuple[str, str, str], dict[str, list[str]]] = {}
    for finding in sorted(found, key=lambda finding: list(SEVERITIES).index(finding.severity)):
        messages = kinds.setdefault((finding.severity, finding.code, finding.advice), {})
        models = messages.setdefault(finding.message, [])
        if finding.model:
            models.append(finding.model)
    return Section("findings", "Findings", [_finding(*kind, messages) for kind, messages in kinds.items()])


def _finding(severity: str, code: str, advice: str, messages: Mapping[str, list[str]]) -> Item:
    lines = [f"{', '.join(dict.fromkeys(models))}: {text}" if models else text for text, models in messages.items()]
    if advice:
        lines.append(f"Next: {advice}")
    return Item(severity, code, lines[0], lines[1:], SEVERITIES[severity])
