"""Draws whose groups are not simply those of the fit: typical ones, or ones whose own predictors have been changed."""

from collections.abc import Mapping
from dataclasses import field, fields
from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.statements.densities.random import Numeric
from bayeswf.models.statements.structure.design import REFERENCE
from bayeswf.models.statements.structure.structure import Structure
from bayeswf.models.statements.values import Values
from bayeswf.store.cache import digest

_SYMMETRIC = ("normal", "student_t", "cauchy", "laplace", "logistic")


def is_pooled(structure: Structure, name: str) -> bool:
    """Whether a parameter has a value for each group of a population."""
    parameter = structure.parameters.get(name)
    return parameter is not None and bool(parameter.index) and not (parameter.top_level or parameter.numeric_items)


@record(eq=False)
class Regrouped(Values):
    """`fixed` has the discrete parameters that are set to one value in every row."""

    fixed: Mapping[str, float] = field(default_factory=dict)

    @property
    def averages_discrete(self) -> bool:
        """Whether a mean is over the prior of the groups' discrete parameters, and not at their values."""
        structure = self.design.structure
        return any(each.index and _has_predictors(structure, name) for name, each in structure.discrete.items())

    def value(self, name: str, rows: Ints) -> Floats:
        return np.full((1, 1), self.fixed[name]) if name in self.fixed else super().value(name, rows)

    @classmethod
    def of(cls, draws: Values) -> Self:
        return cls(**{each.name: getattr(draws, each.name) for each in fields(draws) if each.init})

    def _law(self, name: str, rows: Ints) -> tuple[Numeric, tuple[int, int]]:
        """A parameter's distribution at these rows, and its shape: one row, if it is the same in all."""
        dist = self.model.program.priors[name].dist
        arguments = self.compute(list(dist.nodes()), rows)
        shape = (max(map(len, arguments)), self.size)
        return Numeric.of(dist, arguments, shape), shape

    def _true_values(self, name: str, column: str, rows: Ints) -> Floats:
        """A copy of a row has that row's true value, and a change to the column is a change to that."""
        if (copies := self.design.table.copies) is None:
            return super().value(name, rows)
        origins = copies.origins[rows]
        true = np.where(
            self._is_free(name, origins), super().value(name, origins), self.design.numbers(column)[origins, None]
        )
        if column not in copies.moves:
            return true
        factor, shift = copies.moves[column]
        return factor[rows, None] * true + shift[rows, None]

    def _is_free(self, name: str, rows: Ints) -> np.ndarray:
        """As a column, false for a row whose effect a contrast fixes at 0."""
        return (self.design.levels(self.design.structure.index_of(name), rows) != REFERENCE)[:, None]


class TypicalGroups(Regrouped):
    """Each pooled effect is at the median of its population, given the row's predictors and typical parents.

    A discrete one is drawn from that population.
    """

    @property
    def averages_discrete(self) -> bool:
        return any(each.index for each in self.design.structure.discrete.values())

    def value(self, name: str, rows: Ints) -> Floats:
        parameter = self.design.structure.parameters.get(name)
        if parameter and parameter.stands_for:
            return self._true_values(name, parameter.stands_for, rows)
        if name in self.fixed or not is_pooled(self.design.structure, name):
            return super().value(name, rows)
        if name in self.design.structure.discrete:
            return self.draw_prior(name, rows, np.random.default_rng(int(digest(self.seed, name, rows), 16)))
        law, shape = self._law(name, rows)
        is_symmetric = law.dist.name in _SYMMETRIC and not law.dist.truncated
        centre = law(law.dist.standard()[0]) if is_symmetric else law.median()
        return np.where(self._is_free(name, rows), centre.reshape(shape), 0)


class FollowingGroups(Regrouped):
    """A group's effect follows the predictors in its prior, as `a[county] ~ normal(g * uranium, tau)` does uranium.

    It keeps its standardised distance from its prior's location, on the unbounded scale, just as it would if the model
    were written non-centred. That distance is measured in the first row of the table that has the group.
    """

    def value(self, name: str, rows: Ints) -> Floats:
        structure = self.design.structure
        if name in structure.parameters and (column := structure.parameters[name].stands_for):
            return self._true_values(name, column, rows)
        is_effect = name in structure.parameters and name not in structure.discrete and structure.index_of(name)
        if not (is_effect and _has_predictors(structure, name)):
            return super().value(name, rows)
        first = self._first_sites(name, rows)
        was, now = self._placement(name, first), self._placement(name, rows)
        standardised = (_unbounded(super().value(name, first), *was[2:]) - was[0]) / was[1]
        return np.where(self._is_free(name, rows), _bounded(now[0] + now[1] * standardised, *now[2:]), 0)

    def _first_sites(self, name: str, rows: Ints) -> Ints:
        index = self.design.structure.index_of(name)

        def firsts() -> Floats:
            sites = self.design.in_each_view(index, np.arange(len(self.design.table))).T.ravel()
            return sites[np.unique(self.design.cells(index, sites), return_index=True)[1]].astype(float)

        return self.remembered(("first sites", index), firsts)[self.design.cells(index, rows)].astype(np.int64)

    def _placement(self, name: str, rows: Ints) -> list[Floats]:
        """The prior's location, scale and bounds."""
        prior = self.model.program.priors[name]
        bounds = [
            self.compute([node], rows)[0] if node else np.array(far)
            for node, far in zip(prior.dist.bounds(), (-np.inf, np.inf), strict=True)
        ]
        return [*self.compute([prior.location, prior.scale], rows), *bounds]


def _has_predictors(structure: Structure, name: str) -> bool:
    if name in structure.fields:
        return False
    facts = structure.facts(*structure.parameters[name].law.expressions())
    parents = facts.unknowns & structure.parameters.keys()
    return bool(facts.columns) or any(_has_predictors(structure, parent) for parent in parents - {name})


def _unbounded(x: Floats, low: Floats, high: Floats) -> Floats:
    if np.isinf(high).all():
        return x if np.isinf(low).all() else np.log(x - low)
    return np.log(high - x) if np.isinf(low).all() else np.log(x - low) - np.log(high - x)


def _bounded(free: Floats, low: Floats, high: Floats) -> Floats:
    if np.isinf(high).all():
        return free if np.isinf(low).all() else low + np.exp(free)
    return high - np.exp(free) if np.isinf(low).all() else low + (high - low) / (1 + np.exp(-free))
