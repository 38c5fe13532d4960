"""Plots of the checks, from the figures in their records."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.results import Check
from bayeswf.report.html.canvas import BLUE, GREY, INK, ORANGE, RED, Plot, finish, label, panels
from bayeswf.report.html.lettering import Style
from bayeswf.report.html.panel import Note, Panel

MOST_PANELS, MOST_BARS, MOST_SENSITIVE = 8, 20, 12  # what one plot can show and still be read
LARGEST_DRAWN = 1e100  # a vague prior's simulations are cut here, where Matplotlib's arithmetic is still safe
FAR_WIDER = 100  # simulations that reach this many times further than the data get a logarithmic scale
CELL = 0.49  # half the side of a cell in a grid, which leaves a line between two

type Figures = Mapping[str, Any]
type Painter = Callable[[Panel], object]


def plots(name: str, check: Check) -> Iterator[Plot]:
    """A check that could not run has no figures, and so no plot."""
    if name in _PLOTS:
        yield from _PLOTS[name](check.model_extra or {})


def _numbers(figures: Figures, *keys: str) -> list[Floats]:
    return [np.array(figures[key], dtype=float) for key in keys]


def _grid(painters: Mapping[str, Painter], title: str, caption: str, height: float = 1.8) -> Iterator[Plot]:
    if shown := list(painters.items())[:MOST_PANELS]:
        sheet, grid = panels(len(shown), 4, height, widest=3.6)
        for panel, (name, paint) in zip(grid, shown, strict=True):
            panel.title = label(name, 30)
            paint(panel)
        if len(shown) < len(painters):
            caption += f" The first {len(shown)} are shown."
        yield finish(sheet, title, caption)


def _failed_first(entries: Mapping[str, Figures], passed: Callable[[Figures], bool]) -> dict[str, Figures]:
    return dict(sorted(entries.items(), key=lambda item: passed(item[1])))


def _predictive(figures: Figures, source: str) -> Iterator[Plot]:
    statistics = _failed_first(figures.get("statistics", {}), lambda each: each.get("passed", True))
    whole = {
        name: partial(_distribution, each, figures.get("range")) for name, each in figures.get("responses", {}).items()
    }
    pits = {f"LOO-PIT of {n}": partial(_ecdf, each, each["grid"]) for n, each in figures.get("loo_pit", {}).items()}
    acfs = {name: partial(_acf, each) for name, each in statistics.items() if "acf" in each}
    caption = f"Black is the data, and blue holds 90% of the data sets simulated from the {source}."
    if figures.get("range"):
        caption += " Dashed lines are the plausible range."
    if pits:
        caption += " LOO-PIT should stay inside its band."
    if acfs:
        caption += " Autocorrelations should mostly stay inside theirs."
    yield from _grid({**whole, **pits, **acfs}, "Data and simulations", caption, 2.2)
    counted = {name: partial(_histogram, s) for name, s in statistics.items() if s.get("histogram", {}).get("counts")}
    caption = (
        f"Bars are data sets simulated from the {source}, and the line is the real one: red where the test failed."
    )
    yield from _grid(counted, "Statistics", caption, 1.3)


def _distribution(figures: Figures, limits: list[float] | None, panel: Panel) -> None:
    observed, lower, median, upper = _numbers(figures, "observed", "lower", "median", "upper")
    if "labels" in figures:
        names = [label(name, 14) for name in figures["labels"][:MOST_BARS]]
        places = np.arange(len(names))
        panel.segments((lower[places], upper[places]), (places, places), BLUE, alpha=0.35, linewidth=6)
        panel.dots(observed[places], places, INK, 5.2)
        panel.y.name_rows(names)
        panel.x_title = "share"
        return
    levels = figures["probabilities"]
    reach = np.nan_to_num([lower, upper]).clip(-LARGEST_DRAWN, LARGEST_DRAWN)
    panel.band(levels, reach[0], reach[1], BLUE, alpha=0.22)
    panel.line(levels, median.clip(-LARGEST_DRAWN, LARGEST_DRAWN), BLUE, linewidth=1)
    panel.line(levels, observed, INK)
    for limit in (limit for limit in limits or () if limit is not None):
        panel.rule_at_y(limit, GREY, linestyle="--", linewidth=1)
    if (size := np.abs(observed).max()) > 0 and np.abs(reach).max() > FAR_WIDER * size:
        panel.y.use_logarithms(beyond=10 ** np.ceil(np.log10(size)))
    panel.x_title = "quantile"


def _ecdf(figures: Figures, grid: list[float], panel: Panel) -> None:
    """The ECDF less the uniform one, in its simultaneous band."""
    ecdf, lower, upper = (np.pad(each - grid, 1) for each in _numbers(figures, "ecdf", "lower", "upper"))
    inside = ((lower <= ecdf) & (ecdf <= upper)).all()
    panel.band([0, *grid, 1], lower, upper, BLUE, alpha=0.16)
    panel.line([0, *grid, 1], ecdf, INK if figures.get("passed", inside) else RED)
    panel.x_title, panel.y_title = "rank", "ECDF difference"


def _acf(figures: Figures, panel: Panel) -> None:
    lags, values, limit = _numbers(figures, "lags", "acf", "limit")
    reach = np.repeat(np.broadcast_to(limit, lags.shape), 2)
    panel.band(np.add.outer(lags, [-0.5, 0.5]).ravel(), -reach, reach, BLUE, alpha=0.16)
    panel.segments((lags, lags), (0, values), INK if figures.get("passed", True) else RED, linewidth=2)
    panel.x.use_whole_numbers()
    panel.x_title = "lag"


def _histogram(figures: Figures, panel: Panel) -> None:
    edges, counts = _numbers(figures["histogram"], "edges", "counts")
    if (np.abs(edges) < 1e300).all():
        panel.band(np.repeat(edges, 2)[1:-1], 0, np.repeat(counts, 2), BLUE, alpha=0.35)
    if figures["observed"] is not None:
        panel.rules_at_x(figures["observed"], INK if figures.get("passed", True) else RED, linewidth=1.8)
    panel.y.start = 0
    panel.hide_y()


def _fake_data(figures: Figures) -> Iterator[Plot]:
    sound = ("recovered", "weak")
    found = _failed_first(figures.get("parameters", {}), lambda each: each["status"] in sound)
    painters = {
        name if each["status"] == "recovered" else f"{name}: {each['status']}": partial(_recovery, each, sound)
        for name, each in found.items()
    }
    caption = "Each bar is the 90% interval from one fake data set. About nine in ten should cross the dashed truth."
    yield from _grid(painters, "Recovery", caption)


def _recovery(figures: Figures, sound: tuple[str, ...], panel: Panel) -> None:
    truth, mean, low, high = _numbers(figures, "truth", "mean", "q5", "q95")
    x, name = (truth, "truth") if np.ptp(truth) else (np.arange(1.0, len(truth) + 1), "data set")
    covers = (low <= truth) & (truth <= high)
    for own, colour in ((covers, BLUE), (~covers, ORANGE if figures["status"] in sound else RED)):
        panel.segments((x[own], x[own]), (low[own], high[own]), colour, alpha=0.7)
        panel.dots(x[own], mean[own], colour, 4.3)
    if name == "truth":
        panel.line(np.sort(truth), np.sort(truth), INK, linestyle="--", linewidth=0.9)
    else:
        panel.rule_at_y(truth[0], INK, linestyle="--", linewidth=0.9)
        panel.x.use_whole_numbers()
    panel.x_title = name


def _sbc(figures: Figures) -> Iterator[Plot]:
    found = _failed_first(figures.get("quantities", {}), lambda each: each["passed"])
    caption = (
        "The ranks of the truth among the draws should be uniform, which keeps the line inside its simultaneous band. "
        "A hump means a biased posterior, and a wave one of the wrong width."
    )
    yield from _grid({name: partial(_ecdf, each, figures["grid"]) for name, each in found.items()}, "Ranks", caption)


def _sensitivity(figures: Figures) -> Iterator[Plot]:
    if not (found := dict(list(figures.get("parameters", {}).items())[:MOST_SENSITIVE])):
        return
    sheet, (panel,) = panels(1, 1, 0.5 + 0.22 * len(found), widest=8)
    for key, colour, shift in (("prior", ORANGE, -0.36), ("likelihood", BLUE, 0)):
        for place, each in enumerate(found.values()):
            panel.band([0, each[key]], place + shift, place + shift + 0.36, colour, alpha=1)
        sheet.keys.append((key, {"color": colour, "linewidth": 6, "solid_capstyle": "butt"}))
    panel.rules_at_x(figures["threshold"], INK, linestyle="--", linewidth=0.9)
    names = [label(name) + (" (conflict)" if each["diagnosis"] == "conflict" else "") for name, each in found.items()]
    panel.y.name_rows(names, padding=0.6)
    panel.x.start, panel.x_title = 0, "sensitivity"
    caption = "How far each posterior moves when the priors or the likelihood are raised to a power."
    yield finish(sheet, "Power-scaling", caption + " A prior's bar beyond the dashed line means that it has a say.")


def _confusion(figures: Figures) -> Iterator[Plot]:
    if "wins" not in figures:
        return
    names, wins = [label(name, 18) for name in figures["models"][:MOST_BARS]], np.array(figures["wins"])
    shares = (wins / np.maximum(wins.sum(axis=1, keepdims=True), 1))[: len(names), : len(names)]
    sheet, (panel,) = panels(1, 1, 1 + 0.4 * len(names), widest=2.4 + 0.8 * len(names))
    for (row, column), share in np.ndenumerate(shares):
        panel.band([column - CELL, column + CELL], row - CELL, row + CELL, BLUE, alpha=0.04 + 0.96 * share)
        panel.notes.append(Note(f"{share:.0%}", column, row, Style(colour="white" if share > 0.65 else INK)))
    panel.x.name(range(len(names)), names, angle=25)
    panel.x.start, panel.x.end = -0.5, len(names) - 0.5
    panel.y.name_rows(names)
    panel.x_title, panel.y_title = "winner", "true model"
    panel.has_x_line = panel.has_y_line = False
    yield finish(sheet, "Which model wins", "A design that tells the models apart fills the diagonal.")


_PLOTS: Mapping[str, Callable[[Figures], Iterator[Plot]]] = {
    "prior_predictive": partial(_predictive, source="priors"),
    "posterior_predictive": partial(_predictive, source="posterior"),
    "fake_data": _fake_data,
    "sbc": _sbc,
    "prior_sensitivity": _sensitivity,
    "model_recovery": _confusion,
}
