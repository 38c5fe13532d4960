"""A Python model on its training rows, as the sampler needs it."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.fit import Encoding
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.records import record
from bayeswf.inference.chains import Chains
from bayeswf.inference.density import ModelDensity
from bayeswf.models.pymc.draws import BuiltModel, Points, PythonPosterior, built_for
from bayeswf.models.pytensor_config import graph_work
from bayeswf.store.cache import digest

if TYPE_CHECKING:
    from bayeswf.models.pymc.built import Built

WIDEST_SCATTER = 1.5  # powers of ten, by which a scattered point may lie further from the start than a chain's


@record(eq=False)
class PythonDensity(ModelDensity):
    """The parameterisation is the user's, so there is nothing to tune."""

    model: BuiltModel
    rows: Ints
    encoding: Encoding

    @cached_property
    def _built(self) -> "Built":
        return built_for(self.model, self.rows, self.encoding)

    @property
    def size(self) -> int:
        return len(self._built.graph.start)

    @property
    def key(self) -> str:
        """That of the fit to all rows is known without running any code."""
        facts = self.model.facts
        if not (self.model.is_fake or self.encoding.learnt) and self.rows.max() < facts.recipe.rows:
            return digest("python", facts.key, self.rows)
        with graph_work():
            return digest("python", self._built.likelihood.key, self.rows)

    def entry(self) -> Entry:
        return self._built.compiled.entry(self.rows)

    def start(self, rng: np.random.Generator, spread: float) -> Floats:
        start = self._built.graph.start
        return start + spread * rng.uniform(-1, 1, len(start))

    def scatter(self, rng: np.random.Generator, count: int) -> Floats:
        """Draws of the prior, and every third point round the start, for priors that are vague or cannot be drawn."""
        with graph_work():
            drawn = self._built.graph.prior_points
        position = drawn[:, rng.integers(drawn.shape[1], size=count)]
        for column in range(0, count, 3):
            position[:, column] = self.start(rng, 10 ** rng.uniform(0, WIDEST_SCATTER))
        return position

    def values(self, position: Floats) -> dict[str, Floats]:
        """Without the elements that cannot move, such as the diagonal of a correlation matrix."""
        values = Points(self.model, self.rows, position, self.encoding).parameters(defined=False)
        trial = self._built.graph.start[:, None] + np.random.default_rng(0).uniform(-1, 1, (len(position), 3))
        moved = Points(self.model, self.rows, trial, self.encoding).parameters(defined=False)
        constant = {name for name, draws in moved.items() if np.allclose(draws, draws[0], rtol=1e-14, atol=0)}
        return {name: draws for name, draws in values.items() if name not in constant}

    def within_one_turn(self) -> "PythonDensity":
        return _OneTurn(self.model, self.rows, self.encoding) if len(self._built.graph.angles) else self

    def posterior(self, chains: Chains) -> Posterior:
        return PythonPosterior(
            self.model,
            self.rows,
            chains.position,
            self.encoding,
            density=self,
            health=chains.health,
            sample_stats=chains.stats,
        )


class _OneTurn(PythonDensity):
    """Each angle lies between -pi and pi, and is its own coordinate there as before."""

    def entry(self) -> Entry:
        return _WalledEntry(**vars(super().entry()), angles=self._built.graph.angles)

    def start(self, rng: np.random.Generator, spread: float) -> Floats:
        point, angles = super().start(rng, spread), self._built.graph.angles
        point[angles] = (point[angles] + np.pi) % (2 * np.pi) - np.pi
        return point

    def scatter(self, rng: np.random.Generator, count: int) -> Floats:
        position, angles = super().scatter(rng, count), self._built.graph.angles
        position[angles] = rng.uniform(-np.pi, np.pi, (len(angles), count))
        return position


@record(eq=False, kw_only=True)
class _WalledEntry(Entry):
    """The walls stand in `evaluate` alone, which is all that the samplers without gradients call."""

    angles: Ints

    def evaluate(self, position: Floats, gradients: bool = True) -> tuple[Floats, Floats]:
        logp, slopes = super().evaluate(position, gradients)
        return np.where((np.abs(position[self.angles]) <= np.pi).all(axis=0), logp, -np.inf), slopes
