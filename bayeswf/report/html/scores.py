"""Plots of a validation method: the comparison, the pointwise differences, and Pareto k. They need results alone."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.results import Evidence, Results, Score, Validation
from bayeswf.core.text import fixed
from bayeswf.evaluate.ranking import CLEAR_ELPD, CLEAR_ERRORS, CLEAR_LOG_BF, clear_errors, deficit
from bayeswf.report.html.canvas import BLUE, GREY, INK, RED, Plot, finish, label, panels
from bayeswf.report.html.lettering import Style
from bayeswf.report.html.panel import Note, Panel

MOST_MODELS, MOST_PANELS, MOST_POINTS, NAMED_POINTS = 30, 6, 4000, 3  # what one plot can show and still be read
LARGEST_GAINS = MOST_POINTS // 8  # always drawn; the other points are a sample
NAMES_APART = 0.25  # of the largest gain, or two names would overlap
HOPELESS = 8  # a model that trails by this many times the reach of all the better ones is left off the scale
HIGHEST_K = 2.0  # a higher one is drawn here, or it would flatten the rest


class _Gap(NamedTuple):
    """How far a model trails the best, and the length of its bar on either side."""

    name: str
    deficit: float
    bar: float


def comparison(validation: Validation) -> Iterator[Plot]:
    """Each model less the best, with bars that a clear lead would have to exceed."""
    is_evidence = bool(validation.evidence())
    errors = CLEAR_ERRORS if is_evidence else clear_errors(max(len(validation.models), 2))
    gaps = []
    for name, entry in validation.models.items():
        error = entry.log_bf_mcse if isinstance(entry, Evidence) else entry.se_diff
        if math.isfinite(deficit(entry)):
            marked = label(name) if entry.reliable else f"{label(name)} (!)"
            gaps.append(_Gap(marked, deficit(entry), errors * error if math.isfinite(error) else 0))
    if len(gaps) < 2:
        return
    shown = sorted(gaps, key=lambda gap: gap.deficit)[:MOST_MODELS]
    shade = CLEAR_LOG_BF if is_evidence else CLEAR_ELPD
    on_scale = _on_scale(shown, shade)
    sheet, (panel,) = panels(1, 1, 0.3 + 0.26 * len(shown), widest=8)
    _draw_gaps(panel, shown, on_scale, shade)
    if is_evidence:
        panel.x_title = "log Bayes factor against the best"
        title, caption = "Evidence", "Bars span two Monte Carlo errors. In the shade, the Bayes factor is under 3."
    else:
        panel.x_title = "elpd difference from the best (higher is better)"
        title, caption = "Distance from the best", f"Bars span {errors:.2g} standard errors"
        caption += f", which allows for trying {len(validation.models)} models." if errors >= 2.05 else "."
        caption += " A bar across zero, or a dot in the shade, is too close to call."
    if on_scale < len(shown):
        caption += " Arrows point to models that are far off the scale."
    if len(shown) < len(gaps):
        caption += f" These are the best {len(shown)} of {len(gaps)}."
    yield finish(sheet, title, caption)


def _on_scale(gaps: Sequence[_Gap], shade: float) -> int:
    """How many of the best share the axis. One hopeless model would flatten the differences between the others."""
    for count in range(2, len(gaps)):
        reach = max(shade, *(gap.deficit + gap.bar for gap in gaps[:count]))
        is_clear = all(gap.deficit - gap.bar > reach for gap in gaps[count:])
        if is_clear and gaps[count].deficit + gaps[count].bar > HOPELESS * reach:
            return count
    return len(gaps)


def _draw_gaps(panel: Panel, gaps: Sequence[_Gap], on_scale: int, shade: float) -> None:
    x, bars = np.array([(-gap.deficit, gap.bar) for gap in gaps[:on_scale]]).T
    rows = np.arange(on_scale)
    panel.shade(-shade, 0, GREY, alpha=0.15)
    panel.rules_at_x(0, GREY, linewidth=0.8)
    panel.segments((x - bars, x + bars), (rows, rows), BLUE)
    panel.dots(x, rows, BLUE, 6.3)
    for place, gap in list(enumerate(gaps))[on_scale:]:
        text = f"\N{LEFTWARDS ARROW} \N{MINUS SIGN}{fixed(gap.deficit)} \N{PLUS-MINUS SIGN} {fixed(gap.bar)}"
        panel.notes.append(Note(text, None, place, Style("left", colour=RED), shift=(5, 0)))
    panel.y.name_rows([gap.name for gap in gaps], padding=0.6)


def _pointwise(validation: Validation) -> dict[str, Score]:
    return {name: score for name, score in validation.scores().items() if score.pointwise and score.pointwise.elpd}


def _unit_name(validation: Validation, results: Results, unit: int) -> str:
    if validation.labels:
        return label(validation.labels[unit], 20)
    if results.data and validation.rows:
        return f"line {results.data.lines[validation.rows[unit]]}"
    return str(unit + 1)


def differences(validation: Validation, results: Results) -> Iterator[Plot]:
    scores = {name: np.array(s.pointwise.elpd) for name, s in _pointwise(validation).items() if s.pointwise}
    if validation.best not in scores or len(scores) < 2 or validation.n < 2:
        return
    best = scores.pop(validation.best)
    rivals = list(scores)[:MOST_PANELS]
    spans = [np.abs(np.nan_to_num(best - scores[name], posinf=0, neginf=0)).max() for name in rivals]
    sheet, grid = panels(len(rivals), 3, 2.2, widest=8, sharex=True, sharey=bool(max(spans) <= HOPELESS * min(spans)))
    for panel, name in zip(grid, rivals, strict=True):
        gains = best - scores[name]
        for unit in _scatter_gains(panel, gains):
            across, shift = ("right", -4) if unit > len(gains) / 2 else ("left", 4)
            text = _unit_name(validation, results, unit)
            panel.notes.append(Note(text, unit + 1, gains[unit], Style(across, size=8), shift=(shift, 0)))
        panel.title, panel.title_size = f"against {label(name, 24)}: {fixed(gains.sum())} in all", 9
    sheet.x_title = validation.unit
    sheet.y_title = "elpd gained"
    caption = (
        f"Above zero, {validation.best} predicts that {validation.unit} better. "
        "A lead that rests on a few points is less sure than its standard error suggests."
    )
    if len(best) > MOST_POINTS:
        caption += " The largest differences are shown, with a sample of the rest."
    yield finish(sheet, f"Where {validation.best} gains and loses", caption)


def _scatter_gains(panel: Panel, gains: Floats) -> list[int]:
    """Draw the points, and return the units to name: the largest, unless their names would overlap."""
    order = np.argsort(-np.abs(gains))
    order = order[np.isfinite(gains[order])]
    others = np.random.default_rng(0).permutation(order[LARGEST_GAINS:])
    shown = np.concatenate([order[:LARGEST_GAINS], others])[:MOST_POINTS]
    panel.rule_at_y(0, GREY, linewidth=0.8)
    for units, colour in ((shown[gains[shown] >= 0], BLUE), (shown[gains[shown] < 0], RED)):
        panel.dots(units + 1, gains[units], colour, 3.2, alpha=0.7)
    named: list[int] = []
    for unit in order[:NAMED_POINTS].tolist():
        if all(abs(gains[unit] - gains[other]) > NAMES_APART * abs(gains[order[0]]) for other in named):
            named.append(unit)
    return named


def pareto(validation: Validation) -> Iterator[Plot]:
    scores = {name: s for name, s in _pointwise(validation).items() if s.bands and s.pointwise and s.pointwise.pareto_k}
    scores = dict(list(scores.items())[:MOST_PANELS])
    if not scores:
        return
    after = np.array([score.pointwise.pareto_k for score in scores.values() if score.pointwise])
    shown = _worst_of_each_run(np.clip(after, -1, HIGHEST_K))
    threshold, stride = max(score.bands[0].upper for score in scores.values()), math.ceil(after.shape[1] / MOST_POINTS)
    sheet, grid = panels(len(scores), 4, 2.0, widest=8, sharex=True, sharey=True)
    for panel, k, (name, score) in zip(grid, shown, scores.items(), strict=True):
        panel.dots(stride * np.arange(len(k)) + 1, k, BLUE, 2.5, alpha=0.7)
        panel.rule_at_y(threshold, GREY, linewidth=1, linestyle="--")
        _mark_troubles(panel, score)
        panel.title = label(name)
    sheet.x_title = validation.unit
    sheet.y_title = "Pareto k"
    caption = f"Above the line at {threshold:.2g}, reweighting the draws cannot be trusted."
    if any(score.troubles for score in scores.values()):
        caption += " Rings show k before a repair, and crosses what was not repaired."
    if stride > 1:
        caption += f" Each dot is the largest k of {stride} {validation.unit}s."
    yield finish(sheet, "Pareto k", caption)


def _worst_of_each_run(k: Floats) -> Floats:
    stride = math.ceil(k.shape[1] / MOST_POINTS)
    return np.fmax.reduceat(k, np.arange(0, k.shape[1], stride), axis=1)


def _mark_troubles(panel: Panel, score: Score) -> None:
    for repaired, colour, marker in ((True, INK, "o"), (False, RED, "x")):
        troubles = [each for each in score.troubles if (each.repair is not None) == repaired]
        heights = np.fmin([each.k_before for each in troubles], HIGHEST_K)
        places = [each.unit + 1 for each in troubles]
        panel.dots(places, heights, colour, 5.1, marker=marker, markerfacecolor="none", markeredgewidth=1)
