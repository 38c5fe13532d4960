"""Plots of a validation method: the comparison, the pointwise differences, and Pareto k. They need results alone."""

import math
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import arviz_plots
import numpy as np
import pandas as pd
import xarray
from matplotlib.axes import Axes

from bayeswf.core.arrays import Floats
from bayeswf.core.results import Evidence, Results, Score, Validation
from bayeswf.core.text import fixed
from bayeswf.evaluate.ranking import CLEAR_ELPD, CLEAR_ERRORS, CLEAR_LOG_BF, deficit
from bayeswf.report.html.canvas import BLUE, GREY, INK, RED, Plot, arviz_figure, finish, grid_size, label, panels

MOST_MODELS, MOST_PANELS, MOST_POINTS, NAMED_POINTS = 30, 6, 4000, 3  # what one plot can show and still be read
LARGEST_GAINS = MOST_POINTS // 8  # always drawn; the other points are a sample
NAMES_APART = 0.25  # of the largest gain, or two names would overlap
HIGHEST_K = 2.0  # a higher one is drawn here, or it would flatten the rest


def comparison(validation: Validation) -> Iterator[Plot]:
    """Each model less the best, with two errors either side."""
    gaps = {}
    for name, entry in validation.models.items():
        error = entry.log_bf_mcse if isinstance(entry, Evidence) else entry.se_diff
        gaps[label(name) if entry.reliable else f"{label(name)} (!)"] = (-deficit(entry), error)
    frame = pd.DataFrame(gaps.values(), index=list(gaps), columns=["elpd_diff", "dse"], dtype=float)
    frame = frame[np.isfinite(frame.elpd_diff)].head(MOST_MODELS)
    if len(frame) < 2:
        return
    visuals: dict[Any, Any] = {
        "title": False,
        "point_estimate": {"color": BLUE, "zorder": 3},
        "error_bar": {"color": BLUE},
    }
    frame = frame.assign(dse=CLEAR_ERRORS * frame.dse.fillna(0))
    plotted = arviz_plots.plot_compare(frame, backend="matplotlib", visuals=visuals)
    figure = arviz_figure(plotted)
    figure.set_size_inches(8, 0.7 + 0.28 * len(frame))
    figure.axes[0].set_ylim(0.4, len(frame) + 0.6)
    if validation.evidence():
        figure.axes[0].set_xlabel("log Bayes factor against the best")
        figure.axes[0].axvspan(-CLEAR_LOG_BF, 0, color=GREY, alpha=0.15, linewidth=0)
        yield finish(figure, "Evidence", "Bars span two Monte Carlo errors. In the shade, the Bayes factor is under 3.")
    else:
        figure.axes[0].set_xlabel("elpd difference from the best (higher is better)")
        figure.axes[0].axvspan(-CLEAR_ELPD, 0, color=GREY, alpha=0.15, linewidth=0)
        caption = "Bars span two standard errors. A bar across zero, or a dot in the shade, is too close to call."
        yield finish(figure, "Distance from the best", caption)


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
    figure, grid = panels(len(rivals), 3, 2.2, widest=8, sharex=True, sharey=True)
    for axes, name in zip(grid, rivals, strict=True):
        gains = best - scores[name]
        for unit in _scatter_gains(axes, gains):
            side = -1 if unit > len(gains) / 2 else 1
            where: dict[str, Any] = {
                "xytext": (4 * side, 0),
                "textcoords": "offset points",
                "ha": "left" if side > 0 else "right",
            }
            axes.annotate(_unit_name(validation, results, unit), (unit + 1, gains[unit]), size=8, va="center", **where)
        axes.set(title=f"against {label(name, 24)}: {fixed(gains.sum())} in all", xlabel=validation.unit)
    figure.supylabel("elpd gained", size="medium")
    caption = (
        f"Above zero, {validation.best} predicts that {validation.unit} better. "
        "A lead that rests on a few points is less sure than its standard error suggests."
    )
    if len(best) > MOST_POINTS:
        caption += " The largest differences are shown, with a sample of the rest."
    yield finish(figure, f"Where {validation.best} gains and loses", caption)


def _scatter_gains(axes: Axes, gains: Floats) -> list[int]:
    """Draw the points, and return the units to name: the largest, unless their names would overlap."""
    order = np.argsort(-np.abs(gains))
    order = order[np.isfinite(gains[order])]
    others = np.random.default_rng(0).permutation(order[LARGEST_GAINS:])
    shown = np.concatenate([order[:LARGEST_GAINS], others])[:MOST_POINTS]
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.scatter(shown + 1, gains[shown], s=10, c=np.where(gains[shown] >= 0, BLUE, RED), alpha=0.7, linewidths=0)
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
    values = xarray.DataArray(shown, dims=("fit", "unit"), coords={"fit": np.arange(len(scores))})
    threshold = max(score.bands[0].upper for score in scores.values())
    _, across, size = grid_size(len(scores), 4, 2.0, widest=8)
    plotted = arviz_plots.plot_khat(
        SimpleNamespace(pareto_k=values),
        hline_values=[threshold, 1.0],
        backend="matplotlib",
        visuals={"khat": {"color": BLUE, "size": 8, "alpha": 0.7}, "hlines": {"color": GREY}},
        cols=["fit"],
        col_wrap=across,
        figure_kwargs={"figsize": size, "figsize_units": "inches"},
    )
    figure, stride = arviz_figure(plotted), math.ceil(after.shape[1] / shown.shape[1])
    figure.set_size_inches(size)
    for at, (axes, (name, score)) in enumerate(zip(figure.axes, scores.items(), strict=False)):
        _mark_troubles(axes, score, stride)
        unit = validation.unit if stride == 1 else f"run of {stride} {validation.unit}s"
        axes.set(title=label(name), xlabel=unit, ylabel="" if at % across else "Pareto k")
    caption = f"Above the line at {threshold:.2g}, reweighting the draws cannot be trusted."
    if any(score.troubles for score in scores.values()):
        caption += " Rings show k before a repair, and crosses what was not repaired."
    if stride > 1:
        caption += " Each dot is the largest k of its run."
    yield finish(figure, "Pareto k", caption)


def _worst_of_each_run(k: Floats) -> Floats:
    stride = math.ceil(k.shape[1] / MOST_POINTS)
    return np.fmax.reduceat(k, np.arange(0, k.shape[1], stride), axis=1)


def _mark_troubles(axes: Axes, score: Score, stride: int) -> None:
    styles: dict[bool, Any] = {True: {"facecolors": "none", "edgecolors": INK}, False: {"marker": "x", "color": RED}}
    for repaired, style in styles.items():
        troubles = [each for each in score.troubles if (each.repair is not None) == repaired]
        heights = np.fmin([each.k_before for each in troubles], HIGHEST_K)
        axes.scatter([each.unit // stride for each in troubles], heights, s=26, linewidths=1, zorder=3, **style)
