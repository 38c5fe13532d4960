"""A user's PyMC model on a table. Its code is run only for what its facts and the cache cannot answer."""

from collections.abc import Callable, Mapping
from dataclasses import field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Self

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.protocols.fit import Encoding, FitError
from bayeswf.core.protocols.model import ModelOffers
from bayeswf.core.records import record
from bayeswf.core.table import Column, Table
from bayeswf.models.pymc.density import PythonDensity
from bayeswf.models.pymc.draws import Points, prior_points
from bayeswf.models.pymc.facts import Facts, Recipe
from bayeswf.models.pymc.outline import Outline, as_observed
from bayeswf.models.pytensor_config import graph_work
from bayeswf.models.quantities import Quantities
from bayeswf.store.cache import digest

if TYPE_CHECKING:
    from bayeswf.models.pymc.built import Built
    from bayeswf.models.pymc.extension import Extension

TAUGHT_BY = "rows that it learns from"  # the key of an encoding. An empty one stands for all of the data file
KEPT = 32  # sets of training rows whose model is kept, for the fits to fake data that use the same ones


class Builds:
    """The model for each set of rows that it learns from, on the data file and with the test file too."""

    def __init__(self, first: Callable[[], "Built"], table: Table, recipe: Recipe) -> None:
        self._first, self._table, self._recipe = first, table, recipe
        self._on_data, self._with_tests = lru_cache(KEPT)(self._build), lru_cache(KEPT)(self._extend)

    @graph_work()
    def on_data(self, encoding: Encoding) -> "Built":
        return self._on_data(tuple(encoding.learnt.get(TAUGHT_BY, ())))

    @graph_work()
    def with_tests(self, encoding: Encoding) -> "Extension":
        return self._with_tests(tuple(encoding.learnt.get(TAUGHT_BY, ())))

    def _build(self, rows: tuple[float, ...]) -> "Built":
        first = self._first()
        if not rows:
            return first
        from bayeswf.models.pymc.refits import for_refit

        return for_refit(first, np.array(rows, dtype=np.int64), self._recipe.in_order)

    def _extend(self, rows: tuple[float, ...]) -> "Extension":
        built = self._on_data(rows)
        from bayeswf.models.pymc.extension import extend

        return extend(built, self._table, self._recipe)


class FakeBuilds(Builds):
    """The real ones, with the responses of another table."""

    def __init__(self, real: Builds, table: Table, recipe: Recipe) -> None:
        super().__init__(real._first, table, recipe)
        self._real = real

    def _build(self, rows: tuple[float, ...]) -> "Built":
        return self._real._on_data(rows).with_responses(self._table, bool(self._recipe.lags))

    def _extend(self, rows: tuple[float, ...]) -> "Extension":
        real = self._real._with_tests(rows)
        return replace(real, built=real.built.with_responses(self._table, bool(self._recipe.lags)))


@record(eq=False, kw_only=True)
class PythonModel(Outline):
    """`lines` are the function, with what it uses of the user's own. `rows` are all that the study fits.

    A model on fake data has the numbers of any labels in its table, and the labels themselves in `real_categories`.
    """

    facts: Facts
    builds: Builds
    lines: tuple[str, ...]
    rows: Ints
    real_categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    is_fake: bool = False

    @cached_property
    def offers(self) -> ModelOffers:
        facts = self.facts
        predicts = facts.recipe.no_new_rows is None
        can_be_drawn = facts.normalised_prior and (facts.is_generative or not facts.simulation or not self.lags)
        return ModelOffers(
            refits=self if facts.pointwise else None,
            point_masses=self,
            prior_draws=self if can_be_drawn else None,
            fake_responses=self if facts.is_generative else None,
            test_rows=facts.pointwise,
            normalised_prior=facts.normalised_prior,
            prior_faults=facts.prior_faults,
            no_new_rows=facts.recipe.no_new_rows,
            pointwise=facts.pointwise,
            means=facts.is_generative,
            simulation=facts.simulation,
            prior_density=True,
            effects=facts.pointwise,
            fresh_effects=facts.pointwise,
            new_rows=predicts,
            density=True,
        )

    @property
    def categories(self) -> Mapping[str, tuple[str, ...]]:
        return self.real_categories or super().categories

    @cached_property
    def fingerprint(self) -> str:
        """The code counts beside the graph, since it also decides what a refit learns."""
        derived, keys = self.workflow.models[self.name].derived, (self.facts.key, self.facts.test_key)
        cells = (part for name in self.columns for part in self.table.column(name).content)
        return digest(self.name, self.sampling, self.responses, keys, derived, self.lines, *cells)

    def at_point_mass(self, rows: Ints) -> dict[str, Bools] | None:
        hurdles = self.facts.hurdles
        return None if hurdles is None else {name: self.table.numbers(name)[rows] == 0 for name in hurdles}

    def statements(self, rows: Ints) -> tuple[str, ...]:
        """The code, by which the gate shows what changed. It holds no number that comes from the data."""
        return self.lines

    def requantified(self, labels: Mapping[str, list[str]]) -> Quantities:
        return Quantities(labels, self.table, self.workflow, self.name)

    def encode(self, rows: Ints) -> Encoding:
        """The rows themselves, and any that are history only: the function is asked when a fit needs it."""
        held_out = np.setdiff1d(self.rows, rows)
        if not len(held_out):
            return Encoding()
        known = np.setdiff1d(np.arange(self.facts.recipe.rows), held_out)
        if self.table.time:
            times = self.table.numbers(self.table.time)
            known = known[times[known] <= times[rows].max()]
        return Encoding({TAUGHT_BY: tuple(known.tolist())})

    def density_on(self, rows: Ints, encoding: Encoding | None = None) -> PythonDensity:
        rows = np.ascontiguousarray(rows, dtype=np.int64)
        if self.facts.observes_predictors and rows.max(initial=0) >= self.facts.recipe.rows:
            raise FitError("the predictors of all the test rows would be fitted too")
        return PythonDensity(self, rows, self.encode(rows) if encoding is None else encoding)

    def prior(
        self,
        rows: Ints,
        size: int,
        rng: np.random.Generator,
        fixed: Mapping[str, float] | None = None,
        encoding: Encoding | None = None,
    ) -> Points:
        return prior_points(self, rows, self.encode(rows) if encoding is None else encoding, size, rng, fixed or {})

    def with_responses(self, rows: Ints, values: Mapping[str, Floats]) -> Self:
        columns = {name: as_observed(self.table.column(name)).copy() for name in self.responses}
        for name, new in values.items():
            columns[name][rows] = new
        table = self.table.with_columns({name: Column(numbers) for name, numbers in columns.items()})
        builds = FakeBuilds(self.builds, table, self.facts.recipe)
        return replace(self, table=table, builds=builds, real_categories=self.categories, is_fake=True)
