"""What a sampler asks of a model on its training rows: a log density over unconstrained coordinates.

A `position` is coordinates by points, as draws are everywhere.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.fit import Encoding
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.records import record
from bayeswf.inference.chains import Chains
from bayeswf.inference.probing import probe
from bayeswf.inference.sparsity import Sparsity
from bayeswf.store.cache import Arrays

PROBED_SPREADS = (0.5, 0.2, 0.05, 0.01, 1)  # none is 0, where a product of coordinates would hide their link


@record
class Audit:
    """A fault in a density's own numerics, such as too loose a solver, and any stricter density to try."""

    fault: str
    stricter: "Density | None"


class Density(ABC):
    """A subclass gives `size`, `entry` and `values`. The rest are hints, whose defaults are safe."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of coordinates."""

    @abstractmethod
    def entry(self) -> Entry:
        """The log density and its gradient as a C function, for one thread. `NumpyDensity` makes one from Python."""

    @abstractmethod
    def values(self, position: Floats) -> dict[str, Floats]:
        """Each sampled scalar on its own scale, by reported name. R-hat and ESS are those of these values."""

    def start(self, rng: np.random.Generator, spread: float) -> Floats:
        """A random point where the prior is at home; a `spread` under 1 draws it nearer the middle."""
        return spread * rng.uniform(-1, 1, self.size)

    def scatter(self, rng: np.random.Generator, count: int) -> Floats:
        """Points from all over the prior and somewhat beyond, for finding modes. By default, spreads of 1 to 30."""
        return np.column_stack([self.start(rng, 10 ** rng.uniform(0, 1.5)) for _ in range(count)])

    def rivals(self, draw: Floats) -> list[Floats]:
        """Points where the model's form suggests other modes than that of this draw."""
        return []

    @cached_property
    def sparsity(self) -> Sparsity:
        """Which coordinates share a term. By default it is probed, at the first start where the gradient is finite."""
        entry, rng = self.entry(), np.random.default_rng(0)
        points = np.column_stack([self.start(rng, spread) for spread in PROBED_SPREADS])
        logp, gradient = entry.evaluate(points)
        return probe(entry, points[:, np.argmax(np.isfinite(logp) & np.isfinite(gradient).all(axis=0))])

    @property
    def starts_far_out(self) -> bool:
        """Whether `start` knows nothing of the prior, so that the posterior may lie very many of its SDs away."""
        return False

    @property
    def is_regression(self) -> bool:
        """Whether the likelihood is known to be log-concave given its scales, so that a second mode is unlikely."""
        return False

    def within_one_turn(self) -> "Density":
        """The density with a finite mass, where it repeats for ever along an angle. NUTS does better without."""
        return self

    @property
    def tuning(self) -> Arrays:
        """What `retuned` and `audit` have changed, without which the coordinates of the draws mean nothing."""
        return {}

    def retuned(self, position: Floats) -> tuple["Density", Floats]:
        """The parameterisation that suits these draws, and the draws in it."""
        return self, position

    def audit(self, position: Floats) -> Audit | None:
        """What is wrong with the density's own numerics at these draws, if anything."""
        return None

    def refined(self, chains: Chains) -> Audit | None:
        """As `audit`, after any sampler has finished, where the stricter density has other coordinates."""
        return None

    @property
    def resolution(self) -> Arrays:
        """What `refined` has changed. It joins the tuning of the chains, so that any of the densities can read them."""
        return {}


class ModelDensity(Density):
    """The density of a model on its training rows. A run needs these two members, and no sampler does."""

    @property
    @abstractmethod
    def key(self) -> str:
        """A digest of everything that the draws and their names depend on, under which they are cached."""

    @abstractmethod
    def posterior(self, chains: Chains) -> Posterior:
        """The model's draws, from those of the coordinates."""


@runtime_checkable
class Fittable(Protocol):
    """A model that can be sampled."""

    @property
    def name(self) -> str: ...

    def density_on(self, rows: Ints, encoding: Encoding | None = None) -> ModelDensity:
        """Its density given these rows, with what `encoding` has learnt, or else what the rows themselves teach."""


@runtime_checkable
class AlreadyFitted(Protocol):
    """A model whose draws were made elsewhere."""

    def given_posterior(self, rows: Ints) -> Posterior:
        """The draws, which stand for a fit to all the rows of the run."""


@runtime_checkable
class Sampled(Protocol):
    """A posterior that still has its coordinates, and the density in them."""

    @property
    def density(self) -> Density: ...

    @property
    def position(self) -> Floats: ...
