"""What the sampler asks of a model on its training rows, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats, Ints, evenly_spaced
from bayeswf.core.protocols.fit import Encoding
from bayeswf.core.protocols.model import Model, Posterior
from bayeswf.core.results import Health
from bayeswf.store.cache import Arrays, as_array


def evenly(position: Floats, count: int) -> Floats:
    """So many of these draws, evenly spaced from the first to the last."""
    return position[:, evenly_spaced(position.shape[1], count)]


@dataclass(frozen=True)
class Fit:
    """`position` is coordinates by draws, and `tuning` is what the problem needs to make sense of those coordinates."""

    position: Floats
    stats: Mapping[str, Floats]
    health: Health
    tuning: Arrays

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"position": self.position, "health": as_array(self.health.model_dump_json().encode())}
        arrays |= {f"stats.{name}": values for name, values in self.stats.items()}
        return arrays | {f"tuning.{name}": values for name, values in self.tuning.items()}

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        def group(prefix: str) -> dict[str, np.ndarray]:
            return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}

        health = Health.model_validate_json(arrays["health"].tobytes())
        return cls(arrays["position"], group("stats."), health, group("tuning."))


class HasFit:
    """The part of `protocol.Stored` that comes from the sampler's record."""

    fit: Fit

    @property
    def health(self) -> Health:
        return self.fit.health

    @property
    def sample_stats(self) -> Mapping[str, Floats]:
        return self.fit.stats


class Problem(Protocol):
    """A log density over unconstrained coordinates, which may adapt its own parameterisation."""

    @property
    def key(self) -> str:
        """A digest of everything that the draws and their names depend on."""

    @property
    def tuning(self) -> Arrays: ...

    @property
    def plates(self) -> Sequence[Ints]:
        """For each set of levels, its coordinates as levels by parameters. No row may use two levels of one plate."""

    @property
    def is_regression(self) -> bool:
        """Whether the likelihood is known to be log-concave given its scales, so that a second mode is unlikely."""

    def entry(self) -> Entry:
        """A new entry, for one thread."""

    def start(self, rng: np.random.Generator, spread: float) -> Floats:
        """A random point where the prior is at home; a `spread` under 1 draws it nearer the middle."""

    def scatter(self, rng: np.random.Generator, count: int) -> Floats:
        """Coordinates by points, from all over the prior and somewhat beyond, for finding modes."""

    def retuned(self, position: Floats) -> tuple["Problem", Floats]:
        """The parameterisation that suits these draws, and the draws in it."""

    def audit(self, position: Floats) -> tuple[str, "Problem | None"] | None:
        """A fault in the density's own numerics at these draws, if any, and a stricter problem to try, if any."""

    def monitored(self, position: Floats) -> dict[str, Floats]:
        """Each sampled scalar on its own scale, by reported name."""

    def posterior(self, fit: Fit) -> Posterior: ...


class Sampled(Posterior, Protocol):
    @property
    def problem(self) -> Problem:
        """The problem in the coordinates of these draws."""


class Fittable(Model, Protocol):
    def problem(self, rows: Ints, encoding: Encoding | None = None) -> Problem: ...
