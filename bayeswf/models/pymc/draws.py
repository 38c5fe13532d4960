"""A Python model on its training rows: what the sampler needs of it, and the draws that come back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.capabilities import Limit
from bayeswf.core.protocols.fit import Encoding
from bayeswf.core.protocols.model import DrawsOffers, Model, Posterior
from bayeswf.core.results import Health
from bayeswf.inference.chains import Chains
from bayeswf.inference.density import ModelDensity
from bayeswf.models.pymc.compiled import Window
from bayeswf.models.pymc.compiled_graph import CompiledGraph
from bayeswf.models.pymc.effects import Dependence, Integrands, PythonEffects
from bayeswf.models.pymc.priors import top_level_prior
from bayeswf.models.pymc.proper import improper
from bayeswf.models.pymc.survey import Edge
from bayeswf.models.pytensor_config import graph_work
from bayeswf.models.quantities import Quantities
from bayeswf.stats.walls import presses
from bayeswf.store.cache import digest

LARGE_VARIABLE = 60  # coordinates; the sampler can afford to learn all the correlations within a shorter one
WIDEST_SCATTER = 1.5  # powers of ten, by which a scattered point may lie further from the start than a chain's


class BuiltModel(Model, Protocol):
    """A Python model whose code has run, as its draws and its density see it."""

    @property
    def compiled(self) -> CompiledGraph: ...

    @property
    def quantities(self) -> Quantities: ...

    @property
    def edges(self) -> Sequence[Edge]: ...


@dataclass(frozen=True, eq=False)
class PythonDensity(ModelDensity):
    """The parameterisation is the user's, so there is nothing to tune."""

    model: BuiltModel
    rows: Ints

    @property
    def size(self) -> int:
        return len(self.model.compiled.graph.start)

    @property
    def key(self) -> str:
        return digest("python", self.model.compiled.graph.key, self.rows)

    def entry(self) -> Entry:
        return self.model.compiled.entry(self.rows)

    def start(self, rng: np.random.Generator, spread: float) -> Floats:
        start = self.model.compiled.graph.start
        return start + spread * rng.uniform(-1, 1, len(start))

    def scatter(self, rng: np.random.Generator, count: int) -> Floats:
        """Draws of the prior, and every third point round the start, for priors that are vague or cannot be drawn."""
        with graph_work():
            drawn = self.model.compiled.graph.prior_points
        position = drawn[:, rng.integers(drawn.shape[1], size=count)]
        for column in range(0, count, 3):
            position[:, column] = self.start(rng, 10 ** rng.uniform(0, WIDEST_SCATTER))
        return position

    def values(self, position: Floats) -> dict[str, Floats]:
        """Without the elements that cannot move, such as the diagonal of a correlation matrix."""
        values = Points(self.model, self.rows, position).parameters(defined=False)
        trial = self.model.compiled.graph.start[:, None] + np.random.default_rng(0).uniform(-1, 1, (len(position), 3))
        moved = Points(self.model, self.rows, trial).parameters(defined=False)
        constant = {name for name, draws in moved.items() if np.allclose(draws, draws[0], rtol=1e-14, atol=0)}
        return {name: draws for name, draws in values.items() if name not in constant}

    def posterior(self, chains: Chains) -> Posterior:
        return PythonPosterior(self.model, self.rows, chains.position, health=chains.health, sample_stats=chains.stats)


@dataclass(frozen=True, eq=False)
class Points:
    """`Draws` at unconstrained positions. `source` is the fit that they came from."""

    model: BuiltModel
    rows: Ints
    position: Floats
    source: "Points | None" = None
    encoding: Encoding = field(default_factory=Encoding)

    @property
    def size(self) -> int:
        return self.position.shape[1]

    @property
    def offers(self) -> DrawsOffers:
        promised = self.model.offers
        return DrawsOffers(
            pointwise=self if promised.pointwise else None,
            simulation=self if promised.simulation else None,
            effects=self if promised.effects else None,
            prior_density=self,
        )

    @cached_property
    def values(self) -> Floats:
        outputs, first = self.model.compiled.outputs, self.model.compiled.graph.sampled[0]
        values = outputs.over(self.position, slice(outputs.spans["value", first].start, None))
        constant = np.isclose(values, values[:, :1], rtol=1e-15, atol=0).all(axis=1, keepdims=True)
        return np.where(constant, values[:, :1], values)  # a correlation matrix's diagonal is 1 up to rounding

    def parameters(self, defined: bool = True) -> dict[str, Floats]:
        return self.model.quantities.named(self.values, None if defined else self.model.compiled.graph.sampled)

    def evaluate(self, expression: str) -> Floats:
        return self.model.quantities.evaluate(expression, self.values, self.model.place)

    def at(self, position: Floats) -> "Points":
        return Points(self.model, self.rows, position, self.source or self)

    def select(self, draws: Ints) -> "Points":
        return self.at(self.position[:, draws])

    def log_prior(self) -> dict[str, Floats]:
        outputs, names = self.model.compiled.outputs, self.model.compiled.graph.sampled
        elements = np.array([outputs.spans["prior", name].start for name in names])
        return dict(zip(names, outputs.over(self.position, elements), strict=True))

    def log_lik(self, rows: Ints) -> Floats:
        return self._log_lik[np.asarray(rows)]

    def simulate(self, rows: Ints, rng: np.random.Generator, feedback: bool = True) -> dict[str, Floats]:
        return dict(zip(self.model.responses, self.model.compiled.simulate(self.position, rows, rng), strict=True))

    def own_effects(self, rows: Ints) -> dict[int, tuple[str, ...]]:
        own = {row: self._dependence.own(np.array([row])) for row in rows.tolist()}
        return {row: tuple(map(self._dependence.label, found)) for row, found in own.items() if found}

    def level_rows(self) -> list[Ints]:
        used = (terms[np.isin(terms, self.rows)] for terms in self._dependence.moves)
        return [rows for rows in used if len(rows) < len(self.rows)]

    def effects(self, rows: Ints) -> PythonEffects | None:
        return self._integrands.of(rows)

    @cached_property
    def _log_lik(self) -> Window:
        return Window(self.model.compiled.outputs, self.position, self.model.compiled.row_count)

    @cached_property
    def _dependence(self) -> Dependence:
        if self.source:
            return self.source._dependence
        return Dependence(self.model.compiled, self.position, self.rows, improper(self.model.compiled.graph.model))

    @cached_property
    def _integrands(self) -> Integrands:
        return Integrands(self._dependence, self.position)


@dataclass(frozen=True, eq=False, kw_only=True)
class PythonPosterior(Points):
    """The draws of a fit, with the density that they came from."""

    health: Health
    sample_stats: Mapping[str, Floats]

    @property
    def density(self) -> PythonDensity:
        return PythonDensity(self.model, self.rows)

    @property
    def offers(self) -> DrawsOffers:
        return replace(super().offers, density=self, limits=self, top_level_prior=self)

    def log_density(self, position: Floats) -> Floats:
        return self.model.compiled.log_density(position, self.rows)

    def limits(self) -> list[Limit]:
        values = self.parameters(defined=False) if self.model.edges else {}
        near = {each.row for each in self.model.edges if presses(np.abs(values[each.label] - each.bound)[None])}
        return [Limit(np.array([row]), relearnt=False) for row in sorted(near)]

    def top_level_prior(self, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        return top_level_prior(self.model.compiled.graph, size, rng)
