"""Fitted curves and intervals over the data."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from bayeswf.report.html.canvas import BLUE, INK, Plot, finish, label, panels
from bayeswf.run.predict.fitted import FitPlot, Panel

MOST_FLATTENING = 10  # the most by which a shared scale may shrink the median panel's range
MANY_POINTS = 200  # more are drawn small and faint

_TITLES = {"curve": "{} along {}", "forecasts": "{} one step ahead, along {}", "rows": "{}, row by row"}


def plot(fitted: FitPlot) -> Plot:
    count = len(fitted.panels)
    across = 6 if count > 12 else 4
    figure, grid = panels(count, across, _panel_height(count), widest=9, sharex=True, sharey=_comparable(fitted))
    for axes in grid:  # or all that share a scale are rescaled for each thing drawn
        axes.set_autoscale_on(False)
    for axes, panel in zip(grid, fitted.panels, strict=True):
        draw = _bars if fitted.kind == "rows" else _bands
        draw(axes, panel, predicted=not fitted.levels)
        _points(axes, panel)
        axes.set_title(label(panel.title, 22), size=9, pad=3)
    for axes in grid:
        axes.autoscale()
        if fitted.levels:
            axes.set_yticks([0, 0.5, 1], [label(fitted.levels[0], 12), "0.5", label(fitted.levels[1], 12)])
    if fitted.dates:
        grid[0].xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=8 if count == 1 else 4))
        grid[0].xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    if fitted.ticks:
        names = [label(tick, 14) for tick in fitted.ticks]
        grid[0].set_xticks(fitted.panels[0].x, names, rotation=90 if max(map(len, names)) > 3 else 0, size=8)
    figure.supxlabel(label(fitted.along, 70), size="medium")
    figure.supylabel(label(fitted.response), size="medium")
    return finish(figure, _TITLES[fitted.kind].format(fitted.response, fitted.along), _caption(fitted))


def _panel_height(count: int) -> float:
    """In inches."""
    if count == 1:
        return 3.2
    return 2.4 if count <= 3 else 1.35


def _comparable(fitted: FitPlot) -> bool:
    """Panels share their vertical scale unless that would flatten most of them."""
    spans = [
        np.ptp(np.append(panel.data_y, np.nan_to_num(panel.predicted, posinf=0, neginf=0))) for panel in fitted.panels
    ]
    return bool(fitted.levels) or bool(max(spans) <= MOST_FLATTENING * np.median(spans))


def _caption(fitted: FitPlot) -> str:
    shape = "bar" if fitted.kind == "rows" else "band"
    mean = f"probability of {fitted.levels[1]}" if fitted.levels else "mean"
    parts = [f"Dots are the data. The dark {shape} is the 90% interval of the {mean}"]
    parts[0] += "." if fitted.levels else ", and the light one that of an observation."
    if any(panel.censored.any() for panel in fitted.panels):
        parts.append("Rings are censored values.")
    return " ".join([*parts, *fitted.remarks])


def _bands(axes: Axes, panel: Panel, predicted: bool) -> None:
    if predicted:
        axes.fill_between(panel.x, panel.predicted[0], panel.predicted[2], color=BLUE, alpha=0.14, linewidth=0)
    axes.fill_between(panel.x, panel.expected[0], panel.expected[2], color=BLUE, alpha=0.33, linewidth=0)
    axes.plot(panel.x, np.where(np.isfinite(panel.expected[1]), panel.expected[1], panel.predicted[1]), color=BLUE)


def _bars(axes: Axes, panel: Panel, predicted: bool) -> None:
    width = min(14, 420 / len(panel.x))
    if predicted:
        axes.vlines(panel.x, panel.predicted[0], panel.predicted[2], color=BLUE, alpha=0.16, linewidth=width)
    axes.vlines(panel.x, panel.expected[0], panel.expected[2], color=BLUE, alpha=0.45, linewidth=width)
    axes.scatter(panel.x, panel.expected[1], marker="_", s=width**2, color=BLUE)


def _points(axes: Axes, panel: Panel) -> None:
    many, exact = len(panel.data_x) > MANY_POINTS, ~panel.censored
    style: dict[str, Any] = {"s": 5 if many else 11, "alpha": 0.4 if many else 0.9, "zorder": 3}
    axes.scatter(panel.data_x[exact], panel.data_y[exact], color=INK, linewidths=0, **style)
    if not exact.all():
        axes.scatter(panel.data_x[~exact], panel.data_y[~exact], facecolors="none", edgecolors=INK, **style)
