"""The draws of a Python model, from its prior or its posterior."""

from collections.abc import Callable, Mapping
from dataclasses import field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from bayeswf.core.arrays import MOST_LOG_LIK_CELLS, Floats, Ints
from bayeswf.core.protocols.capabilities import Effects, Limit
from bayeswf.core.protocols.fit import Encoding
from bayeswf.core.protocols.model import DrawsOffers, Model
from bayeswf.core.records import record
from bayeswf.core.results import Health
from bayeswf.inference.density import ModelDensity
from bayeswf.language.syntax import bare
from bayeswf.models.pymc.facts import Facts
from bayeswf.models.pymc.forecaster import RECIPE, Fitted, PythonForecaster
from bayeswf.models.quantities import Quantities
from bayeswf.stats.walls import presses
from bayeswf.store.cache import Cache, digest

if TYPE_CHECKING:
    from bayeswf.models.pymc.built import Built
    from bayeswf.models.pymc.extension import Extension
    from bayeswf.models.pymc.located import Located

REPLICATES_A_MEAN = 16  # stand in for a mean with no closed form; metrics then average them over all the draws


class BuildsOf(Protocol):
    def on_data(self, encoding: Encoding) -> "Built": ...

    def with_tests(self, encoding: Encoding) -> "Extension": ...


class BuiltModel(Model, Protocol):
    """A Python model whose code has been appraised, as its draws and its density see it."""

    @property
    def facts(self) -> Facts: ...

    @property
    def builds(self) -> BuildsOf: ...

    @property
    def quantities(self) -> Quantities: ...

    @property
    def is_fake(self) -> bool: ...

    def requantified(self, labels: Mapping[str, list[str]]) -> Quantities: ...


def built_for(model: BuiltModel, rows: Ints, encoding: Encoding) -> "Built":
    """The model that a fit to these rows samples. They include a test row only when its score is bridged."""
    has_tests = rows.max(initial=0) >= model.facts.recipe.rows
    return model.builds.with_tests(encoding).built if has_tests else model.builds.on_data(encoding)


@record(eq=False)
class Points:
    """`Draws` at unconstrained positions. `source` is the fit that they came from.

    `longer` is their position in the model that has the test rows too, if that is not simply to be drawn.
    `exact` has the values that were asked for, which a way through the coordinates and back would round.
    """

    model: BuiltModel
    rows: Ints
    position: Floats
    encoding: Encoding
    source: "Points | None" = None
    longer: Floats | None = None
    exact: Mapping[int, float] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.position.shape[1]

    @property
    def offers(self) -> DrawsOffers:
        promised, facts = self.model.offers, self.model.facts
        forecaster = PythonForecaster.of(self.model, facts.recipe, self.size, self._fitted)
        return DrawsOffers(
            pointwise=self if promised.pointwise else None,
            means=self if promised.means else None,
            simulation=self if promised.simulation else None,
            effects=self if promised.effects else None,
            fresh_effects=self if promised.fresh_effects else None,
            new_rows=forecaster if promised.new_rows else None,
            prior_density=self,
        )

    def _fitted(self) -> Fitted:
        return Fitted(self.built, self.position)

    @cached_property
    def built(self) -> "Built":
        return built_for(self.model, self.rows, self.encoding)

    @cached_property
    def _on_data(self) -> "Located":
        from bayeswf.models.pymc.located import Located

        return Located(self.built, self.position, self.rows, self.source._on_data if self.source else None)

    @cached_property
    def _with_tests(self) -> "Located":
        from bayeswf.models.pymc.located import Located

        extension, position = self.model.builds.with_tests(self.encoding), self.longer
        if position is None:
            position = extension.position(self.position, self._rng("test rows"))
        return Located(extension.built, position, self.rows, self.source._with_tests if self.source else None)

    def _for(self, rows: Ints) -> "Located":
        is_beyond = np.max(rows, initial=0) >= len(self.built.caller.table)
        return self._with_tests if is_beyond else self._on_data

    def _rng(self, *names: object) -> np.random.Generator:
        return np.random.default_rng(int(digest(self.position[:, 0], *names), 16))

    @cached_property
    def values(self) -> Floats:
        values = self.built.compiled.values(self.position)
        for at, value in self.exact.items():
            values[at] = value
        constant = np.isclose(values, values[:, :1], rtol=1e-15, atol=0).all(axis=1, keepdims=True)
        return np.where(constant, values[:, :1], values)  # a correlation matrix's diagonal is 1 up to rounding

    @cached_property
    def _quantities(self) -> Quantities:
        if self.rows.max(initial=0) < self.model.facts.recipe.rows:
            return self.model.quantities
        return self.model.requantified(self.built.labels)

    def parameters(self, defined: bool = True) -> dict[str, Floats]:
        return self._quantities.named(self.values, None if defined else [x.name for x in self.model.parameter_info])

    def evaluate(self, expression: str) -> Floats:
        return self._quantities.evaluate(expression, self.values, self.model.place)

    def at(self, position: Floats) -> "Points":
        return Points(self.model, self.rows, position, self.encoding, self.source or self)

    def select(self, draws: Ints) -> "Points":
        has_tests = len(self.model.table) > len(self.built.caller.table)
        longer = self._with_tests.position[:, draws] if has_tests else None
        return replace(self.at(self.position[:, draws]), longer=longer, exact=self.exact)

    def log_prior(self) -> dict[str, Floats]:
        return self._on_data.log_prior()

    def log_lik(self, rows: Ints) -> Floats:
        return self._for(rows).log_lik[np.asarray(rows)]

    def simulate(self, rows: Ints, rng: np.random.Generator, feedback: bool = True) -> dict[str, Floats]:
        located = self._for(rows)
        if feedback and self.model.facts.recipe.feeds_back:
            return {name: x.drawn for name, x in located.built.paths.follow(located.position, rows, rows, rng).items()}
        return located.built.predictive.simulate(located.points, rows, rng)

    def expectation(self, rows: Ints) -> dict[str, Floats]:
        located = self._for(rows)
        if self.model.facts.recipe.has_means:
            return {name: each.expected for name, each in located.built.predictive.means(located.points, rows).items()}
        rng = self._rng("means", rows)
        replicates = [self.simulate(rows, rng, feedback=False) for _ in range(REPLICATES_A_MEAN)]
        return {name: np.mean([each[name] for each in replicates], axis=0) for name in self.model.responses}

    def own_effects(self, rows: Ints) -> dict[int, tuple[str, ...]]:
        dependence = self._for(rows).dependence
        own = {row: dependence.own(np.array([row])) for row in rows.tolist()}
        return {row: tuple(map(dependence.label, found)) for row, found in own.items() if found}

    def level_rows(self) -> list[Ints]:
        used = (terms[np.isin(terms, self.rows)] for terms in self._on_data.dependence.moves)
        return [rows for rows in used if len(rows) < len(self.rows)]

    def effects(self, rows: Ints) -> Effects | None:
        return self._for(rows).integrands.of(rows)

    def forget(self, rows: Ints) -> "Points":
        located = self._for(rows)
        position = located.forgetting(rows, self._rng("fresh", rows))
        if located is self._on_data:
            return self.at(position)
        return replace(self.at(position[self.model.builds.with_tests(self.encoding).places]), longer=position)


def prior_points(
    model: BuiltModel, rows: Ints, encoding: Encoding, size: int, rng: np.random.Generator, fixed: Mapping[str, float]
) -> Points:
    """As `PriorDraws.prior`."""
    wanted, exact = {bare(key): value for key, value in fixed.items()}, dict[int, float]()
    labels = [(info.name, label) for info in model.parameter_info for label in model.facts.labels[info.name]]
    values = np.full((len(labels), size), np.nan)
    for at, (name, label) in enumerate(labels):
        if (value := wanted.get(bare(label), wanted.get(bare(name)))) is not None:
            values[at] = exact[at] = value
    return Points(model, rows, model.builds.on_data(encoding).redraw.position(values, rng), encoding, exact=exact)


@record(eq=False, kw_only=True)
class PythonPosterior(Points):
    """The draws of a fit, with the density that they came from."""

    density: ModelDensity
    health: Health
    sample_stats: Mapping[str, Floats]

    @property
    def offers(self) -> DrawsOffers:
        sources = {RECIPE: self.model.facts.recipe.model_dump_json()}
        return replace(super().offers, density=self, limits=self, top_level_prior=self, sources=sources)

    @property
    def _is_saved(self) -> bool:
        """Whether this is the fit that goes into the run folder, which a rerun must write without PyMC."""
        return not (self.model.is_fake or self.encoding.learnt) and int(self.rows.max()) < self.model.facts.recipe.rows

    def _recalled(self, what: str, compute: Callable[[], Floats]) -> Floats:
        key = digest(what, self.density.key, self.position)
        return Cache().fetch("fits", key, lambda: {what: compute()})[what]

    @cached_property
    def values(self) -> Floats:
        plain = self.at(self.position)
        return self._recalled("values", lambda: plain.values) if self._is_saved else plain.values

    @cached_property
    def _log_lik(self) -> Floats:
        return self._recalled("log_lik", lambda: self._on_data.log_lik[np.arange(self.model.facts.recipe.rows)])

    def log_lik(self, rows: Ints) -> Floats:
        count = self.model.facts.recipe.rows
        if self._is_saved and np.max(rows, initial=0) < count and count * self.size <= MOST_LOG_LIK_CELLS:
            return self._log_lik[rows]
        return super().log_lik(rows)

    def log_density(self, position: Floats) -> Floats:
        return self.built.compiled.log_density(position, self.rows)

    def limits(self) -> list[Limit]:
        edges = self.model.facts.edges
        values = self.parameters(defined=False) if edges else {}
        near = {each.row: each.relearnt for each in edges if presses(np.abs(values[each.label] - each.bound)[None])}
        return [Limit(np.array([row]), relearnt) for row, relearnt in sorted(near.items())]

    def top_level_prior(self, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        graph = self.built.graph
        from bayeswf.models.pymc.priors import top_level_prior

        return top_level_prior(graph, size, rng)
