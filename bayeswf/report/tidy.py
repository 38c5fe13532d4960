"""A run's tables for programs: a record for each row, with the unrounded numbers and the names of results.json."""

import math
from collections.abc import Iterator, Mapping

from bayeswf.core.results import Record, Results, Score
from bayeswf.evaluate.outcome import all_checks
from bayeswf.report.fits import Intervals

type Row = Mapping[str, object]


def _plain(record: Record) -> dict[str, object]:
    """The fields that hold one value."""
    return {name: value for name, value in record if isinstance(value, str | int | float | None)}


def _scores(results: Results) -> Iterator[tuple[Row, Score]]:
    for method, validation in results.validation.items():
        for name, score in validation.scores().items():
            yield {"method": method, "model": name}, score


def parameters(results: Results, intervals: Intervals) -> Iterator[Row]:
    headings = [f"q{percent}" for percent in intervals.percents]
    for name, model in results.models.items():
        for parameter, summary in model.parameters.items():
            centre = {key: getattr(summary, key) for key in ("mean", "sd", "median", "mad")}
            ends = dict(zip(headings, intervals.of(name, parameter, summary), strict=True))
            diagnostics = {key: getattr(summary, key) for key in ("mcse", "rhat", "ess_bulk", "ess_tail")}
            yield {"model": name, "parameter": parameter, **centre, **ends, **diagnostics}


def hypotheses(results: Results) -> Iterator[Row]:
    for name, model in results.models.items():
        for text, hypothesis in model.hypotheses.items():
            yield {"model": name, "hypothesis": text, **_plain(hypothesis)}


def fits(results: Results) -> Iterator[Row]:
    for name, model in results.models.items():
        health = model.health
        if health is None:
            yield {"model": name, "reliable": False}
        else:
            words = {"remedies": "; ".join(health.remedies), "faults": "; ".join(health.faults)}
            yield {"model": name, "reliable": health.reliable, **_plain(health), **words}


def comparison(results: Results) -> Iterator[Row]:
    for method, validation in results.validation.items():
        for name, entry in validation.models.items():
            figures = {key: value for key, value in _plain(entry).items() if key != "pointwise"}
            yield {"method": method, "model": name, **figures}


def metrics(results: Results) -> Iterator[Row]:
    for keys, score in _scores(results):
        for metric, estimate in score.metrics.items():
            paired = score.metric_diffs.get(metric)
            diff = {"diff": paired.value, "se_diff": paired.se} if paired else {"diff": None, "se_diff": None}
            yield {**keys, "metric": metric, **_plain(estimate), **diff}


def by_level(results: Results) -> Iterator[Row]:
    for keys, score in _scores(results):
        column = results.validation[str(keys["method"])].options.get("by")
        for level, share in score.by.items():
            yield {**keys, "column": column, "level": level, **_plain(share)}


def pareto(results: Results) -> Iterator[Row]:
    for keys, score in _scores(results):
        yield from ({**keys, **_plain(band)} for band in score.bands)


def repairs(results: Results) -> Iterator[Row]:
    for keys, score in _scores(results):
        for trouble in score.troubles:
            yield {**keys, **_plain(trouble), "unit": unit_name(results, str(keys["method"]), trouble.unit)}


def pointwise(results: Results) -> Iterator[Row]:
    for keys, score in _scores(results):
        if score.pointwise is None:
            continue
        for unit, elpd in enumerate(score.pointwise.elpd):
            k = score.pointwise.pareto_k[unit] if score.pointwise.pareto_k else math.nan
            yield {**keys, "unit": unit_name(results, str(keys["method"]), unit), "elpd": elpd, "pareto_k": k}


def unit_name(results: Results, method: str, unit: int) -> str | int:
    """The label of a group or origin, or a row's line in its file. The rows of other tools' fits count from 1."""
    validation = results.validation[method]
    if validation.labels:
        return validation.labels[unit]
    return results.data.lines[validation.rows[unit]] if results.data and validation.rows else unit + 1


def checks(results: Results) -> Iterator[Row]:
    """A check's own table is laid out long, a record for each of its cells, since each check has other columns."""
    for model, name, check in all_checks(results):
        about = {"model": model, "check": name, "passed": check.passed, "summary": check.summary}
        if not check.table:
            yield about
        for first, *cells in check.table:
            for heading, value in zip(check.header[1:], cells, strict=False):
                yield {**about, "row": first, "column": heading, "value": value}


def findings(results: Results) -> Iterator[Row]:
    return map(_plain, results.findings)


def gate(results: Results) -> Iterator[Row]:
    return ({**_plain(outcome), "details": " ".join(outcome.details)} for outcome in results.gate)
