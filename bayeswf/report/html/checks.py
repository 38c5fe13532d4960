"""Plots of the checks, from the figures in their records."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayeswf.core.arrays import Floats
from bayeswf.core.results import Check
from bayeswf.report.html.canvas import BLUE, GREY, INK, ORANGE, RED, Plot, finish, label, panels

MOST_PANELS, MOST_BARS, MOST_SENSITIVE = 8, 20, 12  # what one plot can show and still be read
LARGEST_DRAWN = 1e100  # a vague prior's simulations are cut here, where Matplotlib's arithmetic is still safe
FAR_WIDER = 100  # simulations that reach this many times further than the data get a logarithmic scale

type Figures = Mapping[str, Any]
type Painter = Callable[[Axes], object]


def plots(name: str, check: Check) -> Iterator[Plot]:
    """A check that could not run has no figures, and so no plot."""
    if name in _PLOTS:
        yield from _PLOTS[name](check.model_extra or {})


def _numbers(figures: Figures, *keys: str) -> list[Floats]:
    return [np.array(figures[key], dtype=float) for key in keys]


def _grid(painters: Mapping[str, Painter], title: str, caption: str, height: float = 1.8) -> Iterator[Plot]:
    if shown := list(painters.items())[:MOST_PANELS]:
        figure, grid = panels(len(shown), 4, height, widest=3.6)
        for axes, (name, paint) in zip(grid, shown, strict=True):
            axes.set_title(label(name, 30))
            paint(axes)
        if len(shown) < len(painters):
            caption += f" The first {len(shown)} are shown."
        yield finish(figure, title, caption)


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


def _distribution(figures: Figures, limits: list[float] | None, axes: Axes) -> None:
    observed, lower, median, upper = _numbers(figures, "observed", "lower", "median", "upper")
    if "labels" in figures:
        names = [label(name, 14) for name in figures["labels"][:MOST_BARS]]
        places = np.arange(len(names))
        axes.hlines(places, lower[places], upper[places], color=BLUE, alpha=0.35, linewidth=6)
        axes.scatter(observed[places], places, color=INK, s=16, zorder=3)
        axes.set_yticks(places, names)
        axes.set(xlabel="share", ylim=(len(names) - 0.5, -0.5))
        return
    levels = figures["probabilities"]
    reach = np.nan_to_num([lower, upper]).clip(-LARGEST_DRAWN, LARGEST_DRAWN)
    axes.fill_between(levels, reach[0], reach[1], color=BLUE, alpha=0.22, linewidth=0)
    axes.plot(levels, median.clip(-LARGEST_DRAWN, LARGEST_DRAWN), color=BLUE, linewidth=1)
    axes.plot(levels, observed, color=INK)
    for limit in (limit for limit in limits or () if limit is not None):
        axes.axhline(limit, color=GREY, linestyle="--", linewidth=1)
    if (size := np.abs(observed).max()) > 0 and np.abs(reach).max() > FAR_WIDER * size:
        axes.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(size)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.get_major_locator().set_params(numticks=6)  # type: ignore[call-arg]
    axes.set_xlabel("quantile")


def _ecdf(figures: Figures, grid: list[float], axes: Axes) -> None:
    """The ECDF less the uniform one, in its simultaneous band."""
    ecdf, lower, upper = (np.pad(each - grid, 1) for each in _numbers(figures, "ecdf", "lower", "upper"))
    inside = ((lower <= ecdf) & (ecdf <= upper)).all()
    axes.fill_between([0, *grid, 1], lower, upper, color=BLUE, alpha=0.16, linewidth=0)
    axes.plot([0, *grid, 1], ecdf, color=INK if figures.get("passed", inside) else RED)
    axes.set(xlabel="rank", ylabel="ECDF difference")


def _acf(figures: Figures, axes: Axes) -> None:
    lags, values, limit = _numbers(figures, "lags", "acf", "limit")
    axes.bar(lags, 2 * limit, width=1, bottom=-limit, color=BLUE, alpha=0.16)
    axes.vlines(lags, 0, values, color=INK if figures.get("passed", True) else RED, linewidth=2)
    axes.locator_params(axis="x", integer=True)
    axes.set_xlabel("lag")


def _histogram(figures: Figures, axes: Axes) -> None:
    edges, counts = _numbers(figures["histogram"], "edges", "counts")
    if (np.abs(edges) < 1e300).all():
        axes.stairs(counts, edges, fill=True, color=BLUE, alpha=0.35)
    if figures["observed"] is not None:
        axes.axvline(figures["observed"], color=INK if figures.get("passed", True) else RED, linewidth=1.8)
    axes.set_yticks([])
    axes.spines.left.set_visible(False)


def _fake_data(figures: Figures) -> Iterator[Plot]:
    sound = ("recovered", "weak")
    found = _failed_first(figures.get("parameters", {}), lambda each: each["status"] in sound)
    painters = {
        name if each["status"] == "recovered" else f"{name}: {each['status']}": partial(_recovery, each, sound)
        for name, each in found.items()
    }
    caption = "Each bar is the 90% interval from one fake data set. About nine in ten should cross the dashed truth."
    yield from _grid(painters, "Recovery", caption)


def _recovery(figures: Figures, sound: tuple[str, ...], axes: Axes) -> None:
    truth, mean, low, high = _numbers(figures, "truth", "mean", "q5", "q95")
    x, name = (truth, "truth") if np.ptp(truth) else (np.arange(1.0, len(truth) + 1), "data set")
    colours = np.where((low <= truth) & (truth <= high), BLUE, ORANGE if figures["status"] in sound else RED)
    axes.vlines(x, low, high, colors=colours.tolist(), alpha=0.7)
    axes.scatter(x, mean, c=colours, s=10, zorder=3)
    if name == "truth":
        axes.plot(np.sort(truth), np.sort(truth), color=INK, linestyle="--", linewidth=0.9)
    else:
        axes.axhline(truth[0], color=INK, linestyle="--", linewidth=0.9)
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.set_xlabel(name)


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
    figure, (axes,) = panels(1, 1, 0.5 + 0.22 * len(found), widest=8)
    places = np.arange(len(found))
    for key, colour, shift in (("prior", ORANGE, -0.18), ("likelihood", BLUE, 0.18)):
        axes.barh(
            places + shift, np.array([each[key] for each in found.values()], float), 0.36, color=colour, label=key
        )
    axes.axvline(figures["threshold"], color=INK, linestyle="--", linewidth=0.9)
    names = [label(name) + (" (conflict)" if each["diagnosis"] == "conflict" else "") for name, each in found.items()]
    axes.set_yticks(places, names)
    axes.set(ylim=(len(found) - 0.4, -0.6), xlabel="sensitivity")
    figure.legend(loc="upper center", ncols=2)
    caption = "How far each posterior moves when the priors or the likelihood are raised to a power."
    yield finish(figure, "Power-scaling", caption + " A prior's bar beyond the dashed line means that it has a say.")


def _confusion(figures: Figures) -> Iterator[Plot]:
    if "wins" not in figures:
        return
    names, wins = [label(name, 18) for name in figures["models"][:MOST_BARS]], np.array(figures["wins"])
    shares = (wins / np.maximum(wins.sum(axis=1, keepdims=True), 1))[: len(names), : len(names)]
    figure, (axes,) = panels(1, 1, 1 + 0.4 * len(names), widest=2.4 + 0.8 * len(names))
    places = np.arange(len(names))
    axes.pcolormesh(places, places, shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
    for (row, column), share in np.ndenumerate(shares):
        axes.text(column, row, f"{share:.0%}", ha="center", va="center", color="white" if share > 0.55 else INK)
    axes.set_xticks(range(len(names)), names, rotation=25, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="winner", ylabel="true model", ylim=(len(names) - 0.5, -0.5))
    axes.spines[:].set_visible(False)
    yield finish(figure, "Which model wins", "A design that tells the models apart fills the diagonal.")


_PLOTS: Mapping[str, Callable[[Figures], Iterator[Plot]]] = {
    "prior_predictive": partial(_predictive, source="priors"),
    "posterior_predictive": partial(_predictive, source="posterior"),
    "fake_data": _fake_data,
    "sbc": _sbc,
    "prior_sensitivity": _sensitivity,
    "model_recovery": _confusion,
}
