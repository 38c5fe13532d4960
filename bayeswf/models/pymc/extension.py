"""A fitted model carried over to a table with more rows.

The function is called on all the rows, with the summaries that it took of the first. The longer model is accepted only
if it gives the first rows, and the priors, the very densities that the fitted one gives them.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.errors import InputError, listing
from bayeswf.core.records import record
from bayeswf.core.table import Table
from bayeswf.models.pymc import appended, leaves, observations
from bayeswf.models.pymc.built import Built
from bayeswf.models.pymc.facts import Recipe
from bayeswf.models.pymc.graph import Graph
from bayeswf.models.pymc.proper import improper
from bayeswf.models.pymc.redraw import normal_conditional
from bayeswf.models.pytensor_config import graph_work

AGREEMENT = 1e-7  # between log densities that should be equal, one of which has been through a shift and back
REMEDY = (
    "Take each centre, scale and knot in your own file, with mean, std, median, min, max or quantile, which are kept "
    "from the fit, or write it as a number. A new level needs a parameter that grows with the levels, as through dims."
)


@record(eq=False)
class Extension:
    """`places` says where each coordinate of the fitted model lies among those of `built`."""

    built: Built
    places: Ints

    @cached_property
    def is_new(self) -> Bools:
        return ~np.isin(np.arange(len(self.built.graph.start)), self.places)

    @cached_property
    def grown(self) -> list[str]:
        """The variables that have new elements."""
        return [name for name, span in self.built.graph.coordinates.items() if self.is_new[span].any()]

    def position(self, fitted: Floats, rng: np.random.Generator) -> Floats:
        """Each draw, with the new coordinates drawn from their prior given the rest."""
        built = self.built
        position = np.repeat(built.graph.start[:, None], fitted.shape[1], axis=1)
        position[self.places] = fitted
        if not self.grown:
            return position
        if self._are_independent:
            return built.redraw.independently(position, self.is_new, rng)
        position = normal_conditional(built.compiled.entry(self.places[:0]), position, np.flatnonzero(self.is_new), rng)
        if np.isnan(position).any(axis=0).mean() > 0.5:
            raise self._refusal("given the fitted ones, their prior is neither independent nor normal")
        return position

    @cached_property
    def _are_independent(self) -> bool:
        sides = [name for name in self.built.graph.observed if name not in self.built.likelihood.variables]
        return self.built.redraw.are_independent(self.is_new) and not self._read_by(sides)

    def check(self) -> None:
        """Refuse new elements that cannot be drawn."""
        graph = self.built.graph
        if unknown := improper(graph.model).keys() & self.grown:
            raise self._refusal(improper(graph.model)[min(unknown)])
        if self._read_by([potential.name for potential in graph.model.potentials]):
            raise self._refusal("a Potential reads them")
        if not self._are_independent:
            self.position(graph.trial_point[self.places, None], np.random.default_rng(0))

    def _read_by(self, names: list[str]) -> bool:
        model = self.built.graph.model
        return not set(ancestors([model[name] for name in names])).isdisjoint(model[name] for name in self.grown)

    def _refusal(self, cause: str) -> InputError:
        return InputError(
            f"The new rows need new elements of {listing(self.grown)}, which cannot be drawn: {cause}.",
            self.built.caller.source.place,
            "Keep to the fitted levels, or build the variable from independent parts, as with cumsum of steps.",
        )


@graph_work()
def extend(fitted: Built, table: Table, recipe: Recipe) -> Extension:
    """`table` begins with the fitted model's rows."""
    source, raised = fitted.caller.source, None
    table, order = appended.filled(table, recipe), appended.order(table, recipe, source.place)
    places = np.argsort(order)[: recipe.rows]
    for tape in fitted.caller.tape.versions():
        caller = replace(fitted.caller, table=table, order=order, tape=tape)
        try:
            model = caller.run()[0]
            leaves.align(fitted.graph.model, model, places, len(order))
            graph = Graph(model, len(order))
            longer = Built.of(caller, graph, observations.observe_again(caller, graph, fitted.likelihood.observations))
        except InputError as error:
            raised = error
            continue
        except (LookupError, ValueError):
            continue
        for found in _matchings(fitted, longer):
            if _agree(fitted, longer, found):
                _check_codes(fitted, longer)
                extension = Extension(longer, found)
                extension.check()
                return extension
    if raised:
        raise InputError(
            f"{source.name} fails on the fitted rows with the new ones. {raised.cause}", raised.place, REMEDY
        )
    raise InputError(
        f"{source.name} gives the fitted rows another model once the new ones are added, so the fit does not apply to "
        "it. It learns something from the rows that cannot be kept, such as ranks, knots or a reference level.",
        source.place,
        REMEDY,
    )


def _matchings(fitted: Built, longer: Built) -> Iterator[Ints]:
    """Guesses at where the fitted coordinates lie: by their labels or first, and then by what the rows say of them."""
    small, large = fitted.graph, longer.graph
    if not set(small.sampled) <= set(large.sampled):
        return
    with suppress(LookupError, ValueError):
        yield _joined(large, {name: _by_label(small, large, name) for name in small.sampled})
    with suppress(LookupError, NotImplementedError, ValueError):
        slopes = [_slopes(built, fitted) for built in (fitted, longer)]
        parts = {
            name: (slopes[0][span], slopes[1][large.coordinates[name]]) for name, span in small.coordinates.items()
        }
        yield _joined(large, {name: _subsequence(*pair) for name, pair in parts.items()})


def _joined(graph: Graph, places: Mapping[str, Ints]) -> Ints:
    return np.concatenate([graph.coordinates[name].start + own for name, own in places.items()])


def _by_label(small: Graph, large: Graph, name: str) -> Ints:
    shape, wider = small.starts[name].shape, large.starts[name].shape
    axes = [np.arange(length) for length in shape]
    for axis, (old, new) in enumerate(zip(small.levels(name), large.levels(name), strict=True)):
        if old and new and len(shape) > axis and len(old) == shape[axis]:
            place = {label: at for at, label in enumerate(new)}
            axes[axis] = np.array([place[label] for label in old])
    return np.ravel(np.ravel_multi_index(np.ix_(*axes), wider)) if shape else np.zeros(1, dtype=np.int64)


def _slopes(built: Built, fitted: Built) -> Floats:
    """The gradient of a weighted sum of the fitted rows' terms, where all the elements of a variable are alike."""
    graph, count = built.graph, len(fitted.caller.table)
    total = (built.likelihood.log_lik[:count] * np.random.default_rng(0).uniform(1, 2, count)).sum()
    return graph.at([pt.grad(total, graph.position, disconnected_inputs="ignore")], graph.even_point(fitted.graph))[0]


def _subsequence(wanted: Floats, among: Floats) -> Ints:
    """New levels may come between the old ones, which keep their order."""
    if len(wanted) == len(among):
        return np.arange(len(among))
    places, at = [], 0
    for value in wanted:
        while not abs(among[at] - value) <= AGREEMENT * abs(value):
            at += 1
        places.append(at)
        at += 1
    return np.array(places, dtype=np.int64)


def _agree(fitted: Built, longer: Built, places: Ints) -> bool:
    small, large = fitted.graph, longer.graph
    point = large.trial_point.copy()
    point[places] = small.trial_point
    names = [*small.sampled, *(potential.name for potential in small.model.potentials)]
    if not (longer.likelihood.pointwise and large.factors.keys() >= set(names)):
        return False
    rows, *priors = small.at([fitted.likelihood.log_lik, *map(small.factors.get, names)], small.trial_point)
    more_rows, *more_priors = large.at([longer.likelihood.log_lik, *map(large.factors.get, names)], point)
    observed = fitted.likelihood.observed
    pairs = [(rows[observed], more_rows[: len(rows)][observed])]
    for name, old, new in zip(names, priors, more_priors, strict=True):
        if name not in small.starts or small.starts[name].shape == large.starts[name].shape:
            pairs += [(np.sum(old), np.sum(new))] if np.shape(old) == np.shape(new) else []
        elif np.shape(new) == large.starts[name].shape:
            pairs.append(
                (np.ravel(old), np.ravel(new)[places[small.coordinates[name]] - large.coordinates[name].start])
            )
    is_telling = np.isfinite(pairs[0][0]).any()
    return is_telling and all(np.allclose(old, new, AGREEMENT, AGREEMENT, equal_nan=True) for old, new in pairs)


def _check_codes(fitted: Built, longer: Built) -> None:
    """pandas codes an unknown label as -1, which as an index would silently pick the last level."""
    order, table = longer.caller.order, longer.caller.table
    is_new = order >= len(fitted.caller.table)
    for codes in leaves.indices(longer.graph.model):
        if codes.shape == order.shape and codes[~is_new].min() >= 0 > codes[is_new].min(initial=0):
            raise InputError(
                f"{longer.caller.source.name} has no parameter for a level in this row: it gives it the index -1.",
                table.place(int(order[is_new & (codes < 0)][0])),
                "Check the spelling. To allow new levels, take them from the data, as pd.factorize does.",
            )
