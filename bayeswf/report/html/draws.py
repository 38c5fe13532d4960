"""Plots of a fit's draws: densities, traces, and pairs with the draws that the method marked."""

from collections.abc import Iterator, Mapping
from itertools import cycle, islice

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints, thinned
from bayeswf.core.protocols.model import Stored
from bayeswf.core.results import Marks, Summary
from bayeswf.core.text import counted
from bayeswf.report.html.canvas import BLUE, COLOURS, INK, RED, Plot, finish, label, panels
from bayeswf.report.html.panel import Panel
from bayeswf.stats.thresholds import MAX_RHAT, MIN_ESS
from bayeswf.store.names import families

MOST_PARAMETERS, MOST_PAIRED, MOST_CHAINS, MOST_DRAWS = 8, 4, 6, 500  # what one plot can show and still be read
DENSITY_POINTS = 256
LARGEST_DRAW = 1e150  # a density estimate squares the draws
LEAST_RANGE = 1e-9  # relative to their size; draws that differ by less are a constant with rounding errors
LONG_TAIL = 30  # the ratio of the largest draws to the median beyond which a positive parameter is shown as a logarithm


def plots(fit: Stored, summaries: Mapping[str, Summary], is_best: bool) -> Iterator[Plot]:
    """Pairs are slow to draw, so they are for the best model and for those whose sampling had trouble."""
    everything = fit.parameters()
    values = dict(_readable(name, everything[name]) for name in _chosen(summaries, everything))
    if not values:
        return
    marks = fit.health.marks
    marked = fit.sample_stats[marks.stat].astype(bool) if marks else np.zeros(fit.size, dtype=bool)
    kept = _kept(marked, fit.health.chains)
    some = f" These are {len(values)} of {len(summaries):,} quantities, any that mixed badly first."
    yield _densities(values, some if len(values) < len(summaries) else "")
    yield _traces(values, kept, marked, marks)
    if len(values) > 1 and (is_best or marked.any() or not fit.health.reliable):
        telling = sorted(values, key=lambda name: -_separation(values[name], marked))[:MOST_PAIRED]
        yield _pairs({name: values[name] for name in telling}, kept, marked, marks)


def _chosen(summaries: Mapping[str, Summary], draws: Mapping[str, Floats]) -> list[str]:
    """The three that mixed worst, if badly; then scalars; then the first two levels of each indexed parameter."""
    poor = [name for name, s in summaries.items() if s.rhat > MAX_RHAT or min(s.ess_bulk, s.ess_tail) < MIN_ESS]
    found = families(summaries)
    order = [
        *sorted(poor, key=lambda name: -summaries[name].rhat)[:3],
        *(family.name for family in found if not family.labels),
        *(member for family in found if family.labels for member in family.members[:2]),
    ]
    usable = (name for name in dict.fromkeys(order) if name in draws and _has_density(draws[name]))
    return list(islice(usable, MOST_PARAMETERS))


def _has_density(draws: Floats) -> bool:
    largest = np.abs(draws).max()
    return bool(largest < LARGEST_DRAW and len(np.unique(draws)) > 2 and np.ptp(draws) > LEAST_RANGE * largest)


def _readable(name: str, draws: Floats) -> tuple[str, Floats]:
    if draws.min() > 0 and np.quantile(draws, 0.999) > LONG_TAIL * np.median(draws):
        return f"log10({name})", np.log10(draws)
    return name, draws


def _separation(draws: Floats, marked: Bools) -> float:
    """How far the marked draws' mean rank is from the middle."""
    return abs(np.argsort(np.argsort(draws))[marked].mean() / len(draws) - 0.5) if marked.any() else 0.0


def _kept(marked: Bools, chains: int) -> Ints:
    """The draws to show, chains by draws. Long chains are thinned, but keep the places of their marked draws."""
    every = np.arange(len(marked)).reshape(chains, -1)[:MOST_CHAINS]
    with_marks = np.flatnonzero(marked[every].any(axis=0))[:MOST_DRAWS]
    return every[:, np.union1d(thinned(np.arange(every.shape[1]), MOST_DRAWS), with_marks)]


def density(draws: Floats) -> tuple[Floats, Floats]:
    """A grid over the draws' range, and on it a Gaussian kernel estimate with the bandwidth of Silverman (1986).

    The kernel is reflected at both ends, so that a density which is highest at a bound does not fall there.
    """
    heights, edges = np.histogram(draws, DENSITY_POINTS, density=True)
    quartiles = np.quantile(draws, [0.25, 0.75])
    spread = min(draws.std(), (quartiles[1] - quartiles[0]) / 1.34 or np.inf)
    bandwidth = max(0.9 * spread * len(draws) ** -0.2 / (edges[1] - edges[0]), 0.5)  # in bins
    kernel = np.exp(-0.5 * (np.arange(-DENSITY_POINTS, DENSITY_POINTS + 1) / bandwidth) ** 2)
    smooth = np.convolve(np.pad(heights, DENSITY_POINTS, "symmetric"), kernel / kernel.sum(), "valid")
    return (edges[:-1] + edges[1:]) / 2, smooth


def _draw_density(panel: Panel, draws: Floats) -> None:
    grid, heights = density(draws)
    panel.line(grid, heights / heights.max(), BLUE)
    panel.y.start, panel.y.end = -0.08, 1.05
    panel.hide_y()


def _densities(values: Mapping[str, Floats], remark: str) -> Plot:
    sheet, grid = panels(len(values), 4, 1.35, widest=3.6)
    for panel, (name, draws) in zip(grid, values.items(), strict=True):
        _draw_density(panel, draws)
        panel.line(np.quantile(draws, [0.05, 0.5, 0.95]), 0, INK, marker="o", markevery=[1], markersize=4)
        panel.title = label(name, 28)
    return finish(sheet, "Posteriors", "The dot is the median, and the bar is the central 90% interval." + remark)


def _traces(values: Mapping[str, Floats], kept: Ints, marked: Bools, marks: Marks | None) -> Plot:
    sheet, grid = panels(len(values), 4, 1.35, widest=3.6, sharex=True)
    places = kept[0][marked[kept].any(axis=0)]
    for panel, (name, draws) in zip(grid, values.items(), strict=True):
        # Without antialiasing the image has few colours, and packs into a fraction of the bytes.
        for chain, colour in zip(draws[kept], cycle(COLOURS)):
            panel.line(kept[0], chain, colour, linewidth=0.4, alpha=0.5, antialiased=False)
        panel.rules_at_x(places, INK, height=0.06, linewidth=0.8)
        panel.title = label(name, 28)
    caption = "A colour for each chain. Chains that mixed well overlap and show no drift."
    if marks and marks.count:
        caption += f" Black ticks mark {marks.noun}s."
    return finish(sheet, "Traces", caption)


def _pairs(values: Mapping[str, Floats], kept: Ints, marked: Bools, marks: Marks | None) -> Plot:
    """Each pair once, in a triangle."""
    names, size = list(values), len(values) - 1
    sheet, grid = panels(size**2, size, 1.6 if size > 1 else 2.8, widest=2.6 if size > 1 else 4.5)
    plain, flagged = kept[~marked[kept]], kept[marked[kept]]
    sheet.panels = [panel for panel in grid if panel.column <= panel.row]
    for panel in sheet.panels:
        row, column = panel.row, panel.column
        x, y = values[names[column]], values[names[row + 1]]
        panel.dots(x[plain], y[plain], BLUE, 1.5, alpha=0.25)
        panel.dots(x[flagged], y[flagged], RED, 4)
        panel.has_x_labels, panel.has_y_labels = row == size - 1, column == 0
        panel.x_title = label(names[column], 28) if row == size - 1 else ""
        panel.y_title = label(names[row + 1], 20) if column == 0 else ""
    caption = "A narrow ridge means that the data tell only a combination of two parameters."
    if marks and marks.count:
        caption += f" Red marks {counted(marks.count, marks.noun)}: {marks.meaning}."
    elif marks:
        caption += f" {marks.all_clear}"
    return finish(sheet, "Pairs", caption)
