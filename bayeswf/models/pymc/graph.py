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
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable, clone_replace
from pytensor.graph.traversal import graph_inputs

from bayeswf.core.arrays import Floats
from bayeswf.core.protocols.fit import ParameterInfo
from bayeswf.core.table import number_label
from bayeswf.models.pymc.digest import calls_python, graph_digest
from bayeswf.models.pymc.pooling import pooled
from bayeswf.models.pymc.proper import improper
from bayeswf.models.pymc.rows import checked_by_row

MOST_BY_ROW = 100  # rows; on a longer table, a Deterministic with a value for each is not reported
PRIOR_POINTS = 128  # drawn once, for every search for modes to start from; PyMC draws them slowly


class Graph:
    """The graphs of a model for a table of `rows` rows. Building them compiles nothing."""

    def __init__(self, model: pm.Model, rows: int) -> None:
        self.model, self.rows = model, rows
        self.sampled = [rv.name for rv in model.free_RVs]

    @cached_property
    def observed(self) -> dict[str, Floats]:
        values = {rv.name: _tensor(self.model.rvs_to_values[rv]) for rv in self.model.observed_RVs}
        return {name: np.asarray(_evaluated(value), dtype=float) for name, value in values.items()}

    @cached_property
    def starts(self) -> dict[str, Floats]:
        """PyMC's initial value of each sampled variable, unconstrained."""
        point = make_initial_point_fn(model=self.model)(0)
        return {name: np.asarray(value, dtype=float) for name, value in zip(self.sampled, point.values(), strict=True)}

    @cached_property
    def start(self) -> Floats:
        return np.concatenate([value.ravel() for value in self.starts.values()])

    @cached_property
    def prior_points(self) -> Floats:
        """Coordinates by draws of the prior. A variable that cannot be drawn, as a flat one, keeps its start."""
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
    def position(self) -> Variable:
        return pt.tensor("position", shape=self.start.shape, dtype="float64")

    @cached_property
    def factors(self) -> dict[str, Variable]:
        """The elementwise log density of each variable and Potential, with Jacobians, given the position."""
        model = self.model
        names = [variable.name for variable in (*model.free_RVs, *model.observed_RVs, *model.potentials)]
        graphs = self.flat(model.logp(sum=False))
        return {name: checked_by_row(graph, self.has_rows) for name, graph in zip(names, graphs, strict=True)}

    @cached_property
    def pointwise(self) -> bool:
        """Whether the likelihood has a term for each row, which a multivariate one lacks."""
        return all(self.shape(self.factors[name]) == (self.rows,) for name in self.observed)

    @cached_property
    def log_lik(self) -> Variable:
        """A term for each row, the responses jointly; no terms unless `pointwise`."""
        first, *others = (self.factors[name] for name in self.observed)
        return sum(others, first) if self.pointwise else pt.constant(np.zeros(0))

    @cached_property
    def other_factors(self) -> dict[str, Variable]:
        """All of the density but `log_lik`."""
        return {name: graph for name, graph in self.factors.items() if not (self.pointwise and name in self.observed)}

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

    @property
    def replicates(self) -> list[Variable]:
        """Each observed variable as a random function of the position."""
        model = self.model
        given = {rv: model.rvs_to_values[rv] for rv in model.free_RVs}
        return self.flat(
            replace_rvs_by_values(model.observed_RVs, rvs_to_values=given, rvs_to_transforms=model.rvs_to_transforms)
        )

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        """The reported name of each element of each of `values`."""
        return {name: self._labels(name, self.shape(graph)) for name, graph in self.values.items()}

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

    def flat(self, graphs: Sequence[Variable]) -> list[Variable]:
        """The graphs as functions of `position` alone, with any `pm.Data` fixed at its value."""
        swaps = {
            variable: _like(variable, self.position[self.coordinates[name]].reshape(self.starts[name].shape))
            for name, variable in zip(self.sampled, self.model.value_vars, strict=True)
        }
        for shared in graph_inputs(graphs):
            if isinstance(shared, SharedVariable) and hasattr(shared.type, "dtype"):
                swaps[shared] = _like(shared, pt.constant(shared.get_value()))
        return [_tensor(graph) for graph in clone_replace(list(graphs), swaps, rebuild_strict=False)]

    def at(self, graph: Variable | list[Variable], point: Floats) -> Any:
        """The values of functions of `position`, by slow means that need no compiling."""
        return _evaluated(graph, {self.position: point})

    def shape(self, graph: Variable) -> tuple[int, ...]:
        static = graph.type.shape
        return static if None not in static else tuple(self.at(graph.shape, self.start).tolist())

    def has_rows(self, graph: Variable) -> bool:
        return graph.ndim > 0 and self.shape(graph)[0] == self.rows

    def _shown(self, graph: Variable) -> bool:
        """A value for each row of a long table would swamp the results, and a random one is no function of a draw."""
        random = any(isinstance(leaf, SharedVariable) for leaf in graph_inputs([graph]))
        return not random and (self.rows <= MOST_BY_ROW or self.rows not in self.shape(graph))

    def _labels(self, name: str, shape: tuple[int, ...]) -> list[str]:
        dims = self.model.named_vars_to_dims.get(name) or [None] * len(shape)
        axes = [_levels(self.model.coords.get(dim), size) for dim, size in zip(dims, shape, strict=True)]
        return [f"{name}[{','.join(index)}]" for index in itertools.product(*axes)] if shape else [name]


def spans[K](sizes: Mapping[K, int]) -> dict[K, slice]:
    """Where each of these parts lies when they are laid end to end."""
    ends = itertools.accumulate(sizes.values())
    return {key: slice(end - sizes[key], end) for key, end in zip(sizes, ends, strict=True)}


def _tensor(variable: Variable) -> Variable:
    return pt.as_tensor(variable, allow_xtensor_conversion=True)


def _like(variable: Variable, tensor: Variable) -> Variable:
    """The tensor with the type of number, and any named axes, of the variable whose place it takes."""
    tensor = tensor.astype(variable.dtype)
    return variable.type.filter_variable(tensor) if hasattr(variable.type, "dims") else tensor


def _evaluated(graph: Variable | list[Variable], inputs: Mapping[Variable, Floats] | None = None) -> Any:
    if isinstance(graph, Constant):
        return graph.data
    function = pm.compile(list(inputs or ()), graph, mode="FAST_COMPILE", on_unused_input="ignore")
    with np.errstate(all="ignore"):
        return function(*(inputs or {}).values())


def _levels(coordinates: Sequence[object] | None, size: int) -> list[str]:
    """An axis's labels, or its positions from 0 where it has no distinct ones."""
    labels = [number_label(value) if isinstance(value, float) else str(value) for value in coordinates or ()]
    return labels if len(set(labels)) == len(labels) == size else [str(at) for at in range(size)]
