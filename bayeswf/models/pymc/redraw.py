"""Drawing some of a model's parameters afresh from their prior, given the others."""

from collections.abc import Callable
from functools import cache, cached_property

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pytensor.graph import Variable

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Bools, Floats, Ints, blocks
from bayeswf.models.pymc.compiled_graph import CompiledGraph
from bayeswf.models.pymc.graph import as_plain, like, spans, tensor
from bayeswf.models.pymc.interpret import evaluate, substituted
from bayeswf.models.pymc.program import Program
from bayeswf.models.pytensor_config import graph_work

NORMAL_MISFIT = 1e-4  # in a gradient in standard units; a density that misses by more is not normal
_SYMMETRIC = {"Normal", "StudentT", "Laplace", "Cauchy", "Logistic", "MvNormal", "MvStudentT", "ZeroSumNormal"}

type Fill = Callable[[Variable], Variable]


def _draw(rv: Variable) -> Variable:
    return rv


def _centre(rv: Variable) -> Variable:
    law = type(rv.owner.op).__name__.removesuffix("RV")
    if law == "LogNormal":
        return pt.exp(rv.owner.inputs[2])
    if law not in _SYMMETRIC:
        raise NotImplementedError
    return support_point(rv)


class Redraw:
    """Its `values` are the elements of the sampled variables, on their own scale, by draws."""

    def __init__(self, compiled: CompiledGraph) -> None:
        self._compiled, self._graph = compiled, compiled.graph
        self._programs = cache(self._compile)

    @cached_property
    @graph_work()
    def spans(self) -> dict[str, slice]:
        return spans({name: len(self._graph.labels[name]) for name in self._graph.sampled})

    def position(self, values: Floats, rng: np.random.Generator | None = None) -> Floats:
        """The position that has these values. With `rng`, each NaN is drawn from its prior given its parents."""
        drawn = frozenset(name for name, span in self.spans.items() if rng and np.isnan(values[span]).all(axis=1).any())
        return self._programs(drawn, _draw).over(values.T, np.zeros(0, dtype=np.int64), len(self._graph.start), rng)

    @graph_work()
    def _compile(self, names: frozenset[str], fill: Fill) -> Program:
        point, position = self._position(names, fill)
        return Program(point, pt.lvector(), position)

    def _position(self, names: frozenset[str], fill: Fill) -> tuple[Variable, Variable]:
        """A vector of values, and their position once `fill` has replaced each NaN in these variables."""
        model = self._graph.model
        point = pt.tensor("values", shape=(max(span.stop for span in self.spans.values()),), dtype="float64")
        swaps: dict[Variable, Variable] = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        coordinates = []
        for rv in model.free_RVs:
            (fresh,) = substituted([rv], swaps)
            value = point[self.spans[rv.name]].reshape(self._graph.shapes[rv.name])
            if rv.name in names:
                value = pt.switch(pt.isnan(value), tensor(fill(fresh)), value)
            swaps[rv], transform = like(rv, value), model.rvs_to_transforms[rv]
            coordinates.append(transform.forward(swaps[rv], *fresh.owner.inputs) if transform else swaps[rv])
        return point, pt.concatenate([each.ravel() for each in as_plain(coordinates, {})])

    def centred(self, position: Floats, names: frozenset[str]) -> Floats:
        """The position with these variables at the centres of their priors."""
        values = self._compiled.values(position, defined=False)
        for name in names:
            values[self.spans[name]] = np.nan
        return self._programs(names, _centre).over(values.T, np.zeros(0, dtype=np.int64), len(position))

    def centred_slowly(self, point: Floats, names: frozenset[str]) -> Floats | None:
        """As `centred`, for one point and without compiling. None if a prior has no plain centre."""
        graph = self._graph
        found = graph.at([graph.values[name] for name in graph.sampled], point)
        values = [
            np.ravel(each) * (np.nan if name in names else 1) for name, each in zip(graph.sampled, found, strict=True)
        ]
        try:
            given, position = self._position(names, _centre)
        except NotImplementedError:
            return None
        return evaluate([position], {given: np.concatenate(values)})[0]

    def are_independent(self, chosen: Bools) -> bool:
        """Whether these coordinates are whole draws of their variables' laws, and not parts of a joint one."""
        for rv in self._graph.model.free_RVs:
            own = chosen[self._graph.coordinates[rv.name]].reshape(self._graph.starts[rv.name].shape)
            with graph_work():
                joint = tuple(range(self._graph.factors[rv.name].ndim, own.ndim))
            if not np.array_equal(own.all(axis=joint), own.any(axis=joint)):
                return False
        return True

    def independently(self, position: Floats, chosen: Bools, rng: np.random.Generator) -> Floats:
        """The position with those coordinates redrawn. They must be independent, with no child that is not chosen."""
        values = self._compiled.values(position, defined=False)
        for name, span in self.spans.items():
            own = chosen[self._graph.coordinates[name]].reshape(self._graph.starts[name].shape)
            shape = self._graph.shapes[name]
            if own.any():
                batch = tuple(range(self._graph.factors[name].ndim, own.ndim))
                whole = own.any(axis=batch)
                wanted = np.broadcast_to(whole.reshape(whole.shape + (1,) * (len(shape) - whole.ndim)), shape)
                values[span][wanted.ravel()] = np.nan
        return np.where(chosen[:, None], self.position(values, rng), position)


def normal_conditional(entry: Entry, position: Floats, chosen: Ints, rng: np.random.Generator) -> Floats:
    """The position with these coordinates drawn given the others, as a random walk is continued or a gap in it filled.

    A normal density's gradient is linear, so its differences give the precision exactly. The coordinates are NaN in a
    draw where the gradient at the drawn point shows that the density is not normal.
    """
    found, count = position.copy(), len(chosen)
    for block in blocks(position.shape[1], (count + 1) * len(position)):
        points = np.repeat(position[:, block, None], count + 1, axis=2)
        points[chosen, :, np.arange(1, count + 1)] += 1
        slopes = entry.evaluate(points.reshape(len(position), -1))[1][chosen].reshape(count, -1, count + 1)
        precision = np.moveaxis(slopes[:, :, :1] - slopes[:, :, 1:], 1, 0)
        try:
            lower = np.linalg.cholesky(precision)
        except np.linalg.LinAlgError:
            found[chosen, block] = np.nan
            continue
        noise = rng.standard_normal((len(lower), count, 1))
        step = np.linalg.solve(precision, slopes[:, :, 0].T[:, :, None] + lower @ noise)
        found[chosen, block] += step[:, :, 0].T
        there = entry.evaluate(found[:, block])[1][chosen].T[:, :, None]
        is_normal = np.abs(np.linalg.solve(lower, there) + noise).max(axis=(1, 2)) < NORMAL_MISFIT
        found[chosen, block] = np.where(is_normal, found[chosen, block], np.nan)
    return found
