"""`show`: any table of a run in full, as sections for a reader or as records for a program."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from rich.console import Console

from bayeswf.core.controls import to_json
from bayeswf.core.errors import InputError, listing, nearest
from bayeswf.core.records import record
from bayeswf.core.results import Results
from bayeswf.core.text import fixed
from bayeswf.report import (
    comparison,
    document,
    fits,
    gate,
    latex,
    margins,
    markdown,
    spreadsheet,
    terminal,
    tidy,
    verdict,
)
from bayeswf.report.fits import STORED_INTERVAL, Intervals
from bayeswf.report.narrowing import narrowed
from bayeswf.report.sections import Section, TextTable
from bayeswf.run.intervals import Source, parameter_ends, results_of, run_of

if TYPE_CHECKING:
    from bayeswf.run.effects.answers import Effects


@record
class View:
    """The part of a run's `results` that was asked for, and the verdict on the whole."""

    results: Results
    intervals: Intervals
    verdict: Section
    usual: Sequence[str]  # the tables to give where none is named
    effects: "Callable[[], Sequence[Effects]]"  # at any but the stored interval, they are worked out again


def _posteriors(view: View) -> Iterator[Section]:
    for name, model in view.results.models.items():
        yield Section("parameters", f"Posterior of {name}", fits.in_full(name, model, view.intervals), name)


def _hypotheses(view: View) -> Iterator[Section]:
    for name, model in view.results.models.items():
        yield Section("hypotheses", f"Hypotheses of {name}", fits.hypotheses(model), name)


def _rankings(view: View) -> Iterator[Section]:
    return (comparison.ranking(method, view.results) for method in view.results.validation)


def _metrics(view: View) -> Iterator[Section]:
    for method, validation in view.results.validation.items():
        yield Section("metrics", f"Metrics ({method})", margins.metrics(validation), method)


def _by_level(view: View) -> Iterator[Section]:
    for method, validation in view.results.validation.items():
        title = f"Differences by {validation.options.get('by')} ({method})"
        yield Section("by", title, margins.by_level(validation), method)


def _pareto(view: View) -> Iterator[Section]:
    for method, validation in view.results.validation.items():
        yield Section("pareto", f"Pareto k ({method})", comparison.bands(validation), method)


def _repairs(view: View) -> Iterator[Section]:
    for method, validation in view.results.validation.items():
        yield Section("repairs", f"Repairs ({method})", comparison.repairs(validation, in_full=True), method)


def _pointwise(view: View) -> Iterator[Section]:
    results = view.results
    for method, validation in results.validation.items():
        scores = {name: score.pointwise.elpd for name, score in validation.scores().items() if score.pointwise}
        rows = [
            (str(tidy.unit_name(results, method, unit)), *(fixed(elpd, 2) for elpd in of_unit))
            for unit, of_unit in enumerate(zip(*scores.values(), strict=True))
        ]
        heading = "line" if results.data and validation.unit == "row" else validation.unit
        blocks = [TextTable((heading, *scores), rows)] if rows else []
        yield Section("pointwise", f"Pointwise elpd ({method})", blocks, method)


def _effects(view: View) -> Iterator[Section]:
    for found in view.effects():
        from bayeswf.report.effects import sections as of_column

        yield from of_column(found)


def _effect_rows(view: View) -> Iterator[tidy.Row]:
    return ({"column": found.question.column, **row} for found in view.effects() for row in found.records)


def _effects_of(source: Source, results: Results, interval: float) -> "Sequence[Effects]":
    if not any(model.effects for model in results.models.values()):
        return []
    from bayeswf.run.effects import recorded

    if interval == STORED_INTERVAL:
        return recorded.from_results(results)
    return recorded.at_interval(run_of(source), results, interval)


def _findings(view: View) -> list[Section]:
    return [document.findings([finding for finding in view.results.findings if not gate.owns(finding)])]


@record
class Shown:
    """One table in both its forms."""

    sections: Callable[[View], Iterable[Section]]
    rows: Callable[[View], Iterable[tidy.Row]]


TABLES = {
    "gate": Shown(lambda view: [gate.section(view.results)], lambda view: tidy.gate(view.results)),
    "fits": Shown(lambda view: [fits.health(view.results)], lambda view: tidy.fits(view.results)),
    "parameters": Shown(_posteriors, lambda view: tidy.parameters(view.results, view.intervals)),
    "hypotheses": Shown(_hypotheses, lambda view: tidy.hypotheses(view.results)),
    "comparison": Shown(_rankings, lambda view: tidy.comparison(view.results)),
    "metrics": Shown(_metrics, lambda view: tidy.metrics(view.results)),
    "by": Shown(_by_level, lambda view: tidy.by_level(view.results)),
    "pareto": Shown(_pareto, lambda view: tidy.pareto(view.results)),
    "repairs": Shown(_repairs, lambda view: tidy.repairs(view.results)),
    "pointwise": Shown(_pointwise, lambda view: tidy.pointwise(view.results)),
    "effects": Shown(_effects, _effect_rows),
    "checks": Shown(lambda view: [document.checks(view.results)], lambda view: tidy.checks(view.results)),
    "findings": Shown(_findings, lambda view: tidy.findings(view.results)),
}
USUAL = [name for name in TABLES if name != "pointwise"]  # that one is as long as the data


def _check_names(names: Sequence[str]) -> None:
    for name in names:
        if name not in TABLES:
            raise InputError(f"There is no table '{name}'.", remedy=f"Choose from {listing(TABLES, len(TABLES))}.")


def _none(view: View, name: str) -> InputError:
    held = [other for other, table in TABLES.items() if any(section.blocks for section in table.sections(view))]
    return InputError(f"There is nothing in the table '{name}'.", remedy=f"There is in {listing(held, len(TABLES))}.")


def sections(view: View, names: Sequence[str]) -> list[Section]:
    """The tables named, or else all the usual ones and the verdict."""
    _check_names(names)
    found: list[Section] = []
    for name in names or view.usual:
        own = [section for section in TABLES[name].sections(view) if section.blocks]
        if names and not own:
            raise _none(view, name)
        found += own
    return list(document.legends_once(found if names or view.usual != USUAL else [*found, view.verdict]))


def records(view: View, name: str) -> list[dict[str, object]]:
    """Every record has every key, and None for what is missing or not finite."""
    _check_names([name])
    rows = list(TABLES[name].rows(view))
    keys = dict.fromkeys(key for row in rows for key in row)
    return [{key: _finite(row.get(key)) for key in keys} for row in rows]


def _finite(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(view: View, names: Sequence[str]) -> str:
    """An array of records under each table's name, with a line for each record."""
    members = []
    for name in names or view.usual:
        lines = ",".join(f"\n {to_json(row)}" for row in records(view, name))
        members.append(f"{to_json(name)}: [{lines}]")
    return "{" + ",\n".join(members) + "}\n"


def as_csv(view: View, names: Sequence[str]) -> str:
    """One table, by default the parameters."""
    if len(names) > 1:
        raise InputError("A CSV file holds one table.", remedy="Ask for each in turn, or take the format json.")
    name = names[0] if names else "parameters"
    if not (rows := records(view, name)):
        raise _none(view, name)
    return spreadsheet.of_records(rows)


FORMATS: dict[str, Callable[[View, Sequence[str]], str]] = {
    "table": lambda view, names: terminal.render(sections(view, names), Console()),
    "csv": as_csv,
    "json": as_json,
    "markdown": lambda view, names: markdown.whole(sections(view, names)),
    "latex": lambda view, names: latex.render(sections(view, names)),
}


def render(view: View, names: Sequence[str], form: str) -> str:
    if form not in FORMATS:
        raise InputError(f"There is no format '{form}'.", remedy=nearest(form, FORMATS))
    return FORMATS[form](view, names)


def view_of(source: Source, models: Sequence[str], patterns: Sequence[str], interval: float) -> View:
    """Draws are read only for an interval that the results do not hold."""
    if not 0 < interval < 1:
        raise InputError(f"The interval is {interval:g}, and must lie between 0 and 1.", remedy="For 95%, write 0.95.")
    whole = results_of(source)
    results = narrowed(whole, models, patterns)
    ends = {} if interval == STORED_INTERVAL else parameter_ends(source, results, interval)
    usual, effects = ["parameters"] if patterns else USUAL, cache(lambda: _effects_of(source, results, interval))
    return View(results, Intervals(interval, ends), verdict.section(whole), usual, effects)
