"""A user's `pymc.Model` as graphs of one unconstrained vector, with names for what they compute."""

import itertools
import uuid
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pymc.logprob.transforms import CircularTransform
from pytensor.compile import SharedVariable
from pytensor.graph import Variable, clone_replace, rewrite_graph
from pytensor.graph.traversal import ancestors, graph_inputs

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.fit import ParameterInfo
from bayeswf.core.table import number_label
from bayeswf.models.pymc.digest import calls_python, graph_digest
from bayeswf.models.pymc.interpret import Values, evaluate, substituted
from bayeswf.models.pymc.pooling import pooled
from bayeswf.models.pymc.proper import improper
from bayeswf.models.pymc.rows import checked_by_element

MOST_BY_ROW = 100  # rows; on a longer table, a Deterministic with a value for each is not reported
NEAR = 0.1  # how far from the start, in each coordinate, two models are compared
PRIOR_POINTS = 128  # drawn once, for every search for modes to start from; PyMC draws them slowly


class Graph:
    """The graphs of a model for a table of `rows` rows. Building them compiles nothing.

    A `twin` has the same parameters and priors, and lends the starting points that it has found.
    """

    def __init__(self, model: pm.Model, rows: int, twin: "Graph | None" = None) -> None:
        self.model, self.rows, self._twin = model, rows, twin
        self.sampled = [rv.name for rv in model.free_RVs]

    @cached_property
    def observed(self) -> dict[str, Floats]:
        values = evaluate([self.model.rvs_to_values[rv] for rv in self.model.observed_RVs])
        return {
            rv.name: np.array(value, dtype=float) for rv, value in zip(self.model.observed_RVs, values, strict=True)
        }

    @cached_property
    def starts(self) -> dict[str, Floats]:
        """PyMC's initial value of each sampled variable, unconstrained."""
        if self._twin:
            return self._twin.starts
        point = make_initial_point_fn(model=self.model)(0)
        return {name: np.asarray(value, dtype=float) for name, value in zip(self.sampled, point.values(), strict=True)}

    @cached_property
    def start(self) -> Floats:
        return np.concatenate([value.ravel() for value in self.starts.values()])

    @cached_property
    def prior_points(self) -> Floats:
        """Coordinates by draws of the prior. A variable that cannot be drawn, as a flat one, keeps its start."""
        if self._twin:
            return self._twin.prior_points
        unknown = improper(self.model)
        drawn = {rv: "prior" for rv in self.model.free_RVs if rv.name not in unknown}
        try:
            point = make_initial_point_fn(model=self.model, overrides=drawn)
            with np.errstate(all="ignore"):
                draws = [np.concatenate([np.ravel(x) for x in point(seed).values()]) for seed in range(PRIOR_POINTS)]
        except (ArithmeticError, NotImplementedError, RuntimeError, ValueError):
            return self.start[:, None]
        points = np.column_stack(draws)
        return np.where(np.isfinite(points), points, self.start[:, None])

    @cached_property
    def coordinates(self) -> dict[str, slice]:
        """Where each sampled variable lies in the position."""
        return spans({name: value.size for name, value in self.starts.items()})

    @cached_property
    def angles(self) -> Ints:
        """The coordinates along which the density repeats with every turn, as those of a `pm.VonMises` do."""
        transforms = self.model.rvs_to_transforms
        circular = [rv.name for rv in self.model.free_RVs if isinstance(transforms[rv], CircularTransform)]
        return np.array([at for name in circular for at in range(len(self.start))[self.coordinates[name]]], np.int64)

    @cached_property
    def position(self) -> Variable:
        return pt.tensor("position", shape=self.start.shape, dtype="float64")

    @cached_property
    def factors(self) -> dict[str, Variable]:
        """The elementwise log density of each variable and Potential, with Jacobians, given the position."""
        model = self.model
        names = [variable.name for variable in (*model.free_RVs, *model.observed_RVs, *model.potentials)]
        return dict(zip(names, self.log_densities(model.logp(sum=False)), strict=True))

    def log_densities(self, graphs: Sequence[Variable]) -> list[Variable]:
        return checked_by_element(self.flat(graphs), self.shape)

    @cached_property
    def log_priors(self) -> list[Variable]:
        """Each sampled variable's log prior on its own scale."""
        return [graph.sum() for graph in self.flat(self.model.logp(self.model.free_RVs, jacobian=False, sum=False))]

    @cached_property
    def values(self) -> dict[str, Variable]:
        """The sampled variables on their own scale, then the Deterministics that are worth reporting."""
        variables = [*self.model.free_RVs, *self.model.deterministics]
        graphs = zip(variables, self.flat(self.model.replace_rvs_by_values(variables)), strict=True)
        return {key.name: graph for key, graph in graphs if key.name in self.sampled or self._shown(graph)}

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """That of each of `values`."""
        return {name: self.shape(graph) for name, graph in self.values.items()}

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        """The reported name of each element of each of `values`."""
        return {name: self._labels(name, shape) for name, shape in self.shapes.items()}

    @cached_property
    def parameter_info(self) -> list[ParameterInfo]:
        dims, lower = self.model.named_vars_to_dims, pooled(self.model)
        return [
            ParameterInfo(name, tuple(filter(None, dims.get(name, ()))), name not in lower) for name in self.sampled
        ]

    @cached_property
    def digest(self) -> str:
        """Covers the density, the reported values and their names, the starting point, and all data in them."""
        named = repr((list(self.factors), self.labels, self.start.tolist()))
        return graph_digest([*self.factors.values(), *self.values.values()], named)

    @cached_property
    def key(self) -> str:
        """What a fit is stored under. An edit to Python code that the graph calls cannot be seen, so none is reused."""
        return uuid.uuid4().hex if calls_python([*self.factors.values(), *self.values.values()]) else self.digest

    def flat(self, graphs: Sequence[Variable], swaps: Mapping[Variable, Variable] | None = None) -> list[Variable]:
        """The graphs as functions of `position` alone, with any `pm.Data` that is not in `swaps` at its value."""
        return as_plain(graphs, self._cut_position | dict(swaps or {}))

    @cached_property
    def _cut_position(self) -> dict[Variable, Variable]:
        return self.cut(self.position)

    def cut(self, point: Variable) -> dict[Variable, Variable]:
        """Each variable's coordinates, from a vector that begins with a position."""
        return {
            variable: like(variable, shaped(self.part(point, name), self.starts[name].shape))
            for name, variable in zip(self.sampled, self.model.value_vars, strict=True)
        }

    def part(self, point: Variable, name: str) -> Variable:
        """One variable's coordinates: a scalar, or else a vector."""
        span = self.coordinates[name]
        return point[span] if self.starts[name].ndim else point[span.start]

    def at(self, graphs: Sequence[Variable], point: Floats) -> list[Any]:
        """The values of functions of `position`, by slow means that need no compiling."""
        return evaluate(graphs, {self.position: point})

    def shape(self, graph: Variable) -> tuple[int, ...]:
        static = graph.type.shape
        return static if None not in static else np.shape(evaluate([graph], self._at_start)[0])

    @cached_property
    def _at_start(self) -> Values:
        return {self.position: self.start}

    @cached_property
    def trial_point(self) -> Floats:
        """A point near the start at which no two coordinates are alike."""
        return self.start + np.random.default_rng(0).uniform(-NEAR, NEAR, len(self.start))

    def even_point(self, other: "Graph") -> Floats:
        """A point at which all the elements of a variable are alike, near their start in the `other` model."""
        rng, point = np.random.default_rng(0), np.zeros(len(self.start))
        for name, start in other.starts.items():
            point[self.coordinates[name]] = start.sum() / max(1, start.size) + rng.uniform(NEAR, 2 * NEAR)
        return point

    def levels(self, name: str) -> list[list[str] | None]:
        """The labels along each axis of a variable, where it has distinct ones."""
        shape = self.shapes[name]
        dims = self.model.named_vars_to_dims.get(name) or [None] * len(shape)
        return [_levels(self.model.coords.get(dim), size) for dim, size in zip(dims, shape, strict=True)]

    def _shown(self, graph: Variable) -> bool:
        """A value for each row of a long table would swamp the results, and a random one is no function of a draw."""
        random = any(isinstance(leaf, SharedVariable) for leaf in graph_inputs([graph]))
        return not random and (self.rows <= MOST_BY_ROW or self.rows not in self.shape(graph))

    def _labels(self, name: str, shape: tuple[int, ...]) -> list[str]:
        axes = [levels or map(str, range(size)) for levels, size in zip(self.levels(name), shape, strict=True)]
        return [f"{name}[{','.join(index)}]" for index in itertools.product(*axes)] if shape else [name]


def spans[K](sizes: Mapping[K, int]) -> dict[K, slice]:
    """Where each of these parts lies when they are laid end to end."""
    ends = itertools.accumulate(sizes.values())
    return {key: slice(end - sizes[key], end) for key, end in zip(sizes, ends, strict=True)}


def as_plain(graphs: Sequence[Variable], swaps: Mapping[Variable, Variable]) -> list[Variable]:
    """The graphs with these swaps, as tensors without named axes, and with constants in place of other `pm.Data`."""
    data = (leaf for leaf in graph_inputs(graphs) if isinstance(leaf, SharedVariable) and hasattr(leaf.type, "dtype"))
    fixed = {shared: like(shared, pt.constant(shared.get_value())) for shared in data}
    found = [tensor(graph) for graph in substituted(graphs, fixed | dict(swaps))]
    if any(hasattr(part.type, "dims") for part in ancestors(found)):
        return list(rewrite_graph(clone_replace(found), include=("lower_xtensor",)))
    return found


def shaped(flat: Variable, shape: tuple[int, ...]) -> Variable:
    """Each operation that is spared here is one less to compile."""
    return flat if flat.type.shape == shape else flat.reshape(shape)


def tensor(variable: Variable) -> Variable:
    return pt.as_tensor(variable, allow_xtensor_conversion=True)


def like(variable: Variable, plain: Variable) -> Variable:
    """The tensor with the type of number, and any named axes, of the variable whose place it takes."""
    plain = plain.astype(variable.dtype)
    return variable.type.filter_variable(plain) if hasattr(variable.type, "dims") else plain


def _levels(coordinates: Sequence[object] | None, size: int) -> list[str] | None:
    labels = [number_label(value) if isinstance(value, float) else str(value) for value in coordinates or ()]
    return labels if len(set(labels)) == len(labels) == size else None
