"""Plots of a fit's draws, by arviz-plots: densities, traces, and pairs with the draws that the method marked."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import arviz_plots
import numpy as np
import xarray
from arviz_base.labels import MapLabeller

from bayeswf.core.arrays import Bools, Floats, thinned
from bayeswf.core.protocols.model import Stored
from bayeswf.core.results import Marks, Summary
from bayeswf.core.text import counted
from bayeswf.report.html.canvas import BLUE, RED, Plot, arviz_figure, few_ticks, finish, grid_size, label
from bayeswf.stats.thresholds import MAX_RHAT, MIN_ESS
from bayeswf.store.names import families

MOST_PARAMETERS, MOST_PAIRED, MOST_CHAINS, MOST_DRAWS = 8, 4, 6, 1000  # what one plot can show and still be read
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
    tree = _tree(values, marked, fit.health.chains)
    names = dict(zip(tree["posterior"].data_vars, values, strict=True))
    labeller = MapLabeller(var_name_map={key: label(name, 28) for key, name in names.items()})
    common: dict[str, Any] = {"labeller": labeller, "backend": "matplotlib"}
    some = f" These are {len(values)} of {len(summaries):,} quantities, any that mixed badly first."
    yield _densities(tree, common, some if len(values) < len(summaries) else "")
    yield _traces(tree, common, marks)
    if len(values) > 1 and (is_best or marked.any() or not fit.health.reliable):
        telling = sorted(names, key=lambda key: -_separation(values[names[key]], marked))
        yield _pairs(tree, common | {"var_names": telling[:MOST_PAIRED]}, marks)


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


def _tree(values: Mapping[str, Floats], marked: Bools, chains: int) -> xarray.DataTree:
    """Variables are numbered, so that no name can clash with a dimension. Long chains are thinned."""
    flags = marked.reshape(chains, -1)[:MOST_CHAINS]
    kept = np.union1d(thinned(np.arange(flags.shape[1]), MOST_DRAWS), np.flatnonzero(flags.any(axis=0))[:MOST_DRAWS])
    coordinates = {"chain": np.arange(len(flags)), "draw": kept}

    def dataset(variables: Mapping[str, np.ndarray]) -> xarray.Dataset:
        cut = {key: (("chain", "draw"), x.reshape(chains, -1)[:MOST_CHAINS, kept]) for key, x in variables.items()}
        return xarray.Dataset(cut, coordinates)

    posterior = dataset({f"p{at}": draws for at, draws in enumerate(values.values())})
    # arviz-plots draws its marks from the stat of this name, whatever they stand for.
    return xarray.DataTree.from_dict({"posterior": posterior, "sample_stats": dataset({"diverging": marked})})


def _wrapped(
    plot: Callable[..., arviz_plots.PlotCollection], tree: xarray.DataTree, title: str, caption: str, **options: object
) -> Plot:
    _, across, size = grid_size(len(tree["posterior"].data_vars), 4, 1.35, widest=3.6)
    figure = arviz_figure(plot(tree, col_wrap=across, **options))
    figure.set_size_inches(size)
    few_ticks(figure.axes)
    return finish(figure, title, caption)


def _densities(tree: xarray.DataTree, common: Mapping[str, object], remark: str) -> Plot:
    visuals = {"point_estimate_text": False}
    caption = "The dot is the median, and the bar is the central 90% interval." + remark
    options = {"kind": "kde", "point_estimate": "median", "ci_kind": "eti", "ci_prob": 0.9, "visuals": visuals}
    return _wrapped(arviz_plots.plot_dist, tree, "Posteriors", caption, **options, **common)


def _traces(tree: xarray.DataTree, common: Mapping[str, object], marks: Marks | None) -> Plot:
    caption = "A colour for each chain. Chains that mixed well overlap and show no drift."
    if marks and marks.count:
        caption += f" Black ticks mark {marks.noun}s."
    # Without antialiasing the image has few colours, and packs into a fraction of the bytes.
    visuals = {"trace": {"width": 0.4, "alpha": 0.5, "antialiased": False}, "xlabel": False}
    return _wrapped(arviz_plots.plot_trace, tree, "Traces", caption, visuals=visuals, **common)


def _pairs(tree: xarray.DataTree, common: Mapping[str, Any], marks: Marks | None) -> Plot:
    visuals: dict[Any, Any] = {
        "scatter": {"color": BLUE, "size": 4, "alpha": 0.25},
        "divergence": {"color": RED, "size": 18, "alpha": 1},
    }
    figure = arviz_figure(arviz_plots.plot_pair(tree, marginal_kind="kde", visuals=visuals, **common))
    figure.set_size_inches(0.6 + 2 * len(common["var_names"]), 0.6 + 1.3 * len(common["var_names"]))
    few_ticks(figure.axes)
    for axes in (axes for axes in figure.axes if axes.lines):  # a density's height is not on the row's scale
        axes.set_yticks([])
        axes.locator_params(axis="x", nbins=3)
    caption = "A narrow ridge means that the data tell only a combination of two parameters."
    if marks and marks.count:
        caption += f" Red marks {counted(marks.count, marks.noun)}: {marks.meaning}."
    elif marks:
        caption += f" {marks.all_clear}"
    return finish(figure, "Pairs", caption)
