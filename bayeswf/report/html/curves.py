"""Fitted curves and intervals over the data."""

import numpy as np

from bayeswf.report.html.canvas import BLUE, INK, Plot, finish, label, panels
from bayeswf.report.html.panel import Panel
from bayeswf.run.predict.fitted import FitPlot
from bayeswf.run.predict.fitted import Panel as Group

MOST_FLATTENING = 10  # the most by which a shared scale may shrink the median panel's range
MANY_POINTS = 200  # more are drawn small and faint

_TITLES = {"curve": "{} along {}", "forecasts": "{} one step ahead, along {}", "rows": "{}, row by row"}


def plot(fitted: FitPlot) -> Plot:
    count = len(fitted.panels)
    across = 6 if count > 12 else 4
    sheet, grid = panels(count, across, _panel_height(count), widest=9, sharex=True, sharey=_comparable(fitted))
    for panel, group in zip(grid, fitted.panels, strict=True):
        draw = _bars if fitted.kind == "rows" else _bands
        draw(panel, group, predicted=not fitted.levels)
        _points(panel, group)
        panel.title, panel.title_size = label(group.title, 22), 9
    if fitted.levels:
        grid[0].y.name([0, 0.5, 1], [label(fitted.levels[0], 12), "0.5", label(fitted.levels[1], 12)])
    if fitted.dates:
        grid[0].x.use_dates(8 if count == 1 else 4)
    if fitted.ticks:
        names = [label(tick, 14) for tick in fitted.ticks]
        grid[0].x.name(fitted.panels[0].x, names, angle=90 if max(map(len, names)) > 3 else 0, size=8)
    sheet.x_title = label(fitted.along, 70)
    sheet.y_title = label(fitted.response)
    return finish(sheet, _TITLES[fitted.kind].format(fitted.response, fitted.along), _caption(fitted))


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


def _bands(panel: Panel, group: Group, predicted: bool) -> None:
    if predicted:
        panel.band(group.x, group.predicted[0], group.predicted[2], BLUE, alpha=0.14)
    panel.band(group.x, group.expected[0], group.expected[2], BLUE, alpha=0.33)
    panel.line(group.x, np.where(np.isfinite(group.expected[1]), group.expected[1], group.predicted[1]), BLUE)


def _bars(panel: Panel, group: Group, predicted: bool) -> None:
    x, width = (group.x, group.x), min(14, 420 / len(group.x))
    if predicted:
        panel.segments(x, (group.predicted[0], group.predicted[2]), BLUE, alpha=0.16, linewidth=width)
    panel.segments(x, (group.expected[0], group.expected[2]), BLUE, alpha=0.45, linewidth=width)
    panel.dots(group.x, group.expected[1], BLUE, width, marker="_", markeredgewidth=1.4)


def _points(panel: Panel, group: Group) -> None:
    size, alpha = (2.2, 0.4) if len(group.data_x) > MANY_POINTS else (3.3, 0.9)
    x, y, censored = group.data_x, group.data_y, group.censored
    panel.dots(x[~censored], y[~censored], INK, size, alpha=alpha)
    panel.dots(x[censored], y[censored], INK, size, alpha=alpha, markerfacecolor="none", markeredgewidth=1)
