"""Moving posterior draws towards the posterior without one unit (Paananen, Piironen, Bürkner and Vehtari 2021).

Positions are unconstrained coordinates by draws.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from bayeswf.core.arrays import Bools, Floats
from bayeswf.stats import psis

STEPS = 8  # each evaluates the whole density at every draw up to three times, so more would rival a refit
AIM = 0.5  # the Pareto k at which the steps stop, since below it the weights have a variance
ENOUGH = 0.6  # steps are chosen for their k, which flatters it, so a result must lie well inside the usual threshold
LEAST_ESS = 10  # weights worth no more draws than this can place a mean, but not a variance

type AtDraws = Callable[[Floats], Floats]  # from a position to a value for each draw


@dataclass(frozen=True)
class Proposal:
    """Draws, the log density and the unit's log-likelihood at them, and their log ratios for leaving it out."""

    position: Floats
    density: Floats
    log_lik: Floats
    log_ratios: Floats


@dataclass(frozen=True)
class _Affine:
    """Takes `origin` to `target`. `linear` is a square matrix, or a column of scales."""

    origin: Floats
    target: Floats
    linear: Floats

    @property
    def log_jacobian(self) -> float:
        return float(np.log(self.linear if self.linear.shape[1] == 1 else self.linear.diagonal()).sum())

    def forward(self, x: Floats) -> Floats:
        x = x - self.origin
        return self.target + (self.linear * x if self.linear.shape[1] == 1 else self.linear @ x)

    def backward(self, x: Floats) -> Floats:
        x = x - self.target
        return self.origin + (x / self.linear if self.linear.shape[1] == 1 else np.linalg.solve(self.linear, x))


@np.errstate(all="ignore")
def match(position: Floats, density: Floats, log_density: AtDraws, log_lik: AtDraws) -> Proposal | None:
    """A proposal for leaving the unit out, or None where no affine map of the draws makes a good one.

    `density` is `log_density(position)`, the posterior with the unit; `log_lik` is the unit's own. The map is learnt
    from every other draw and moves the rest. One that is fitted to the draws that it moves evens out their weights by
    chance, which makes the score too high and hides that from its Pareto k and its error.
    """
    is_moved = np.arange(len(density)) % 2 == 0
    steps = _learn(position[:, ~is_moved], density[~is_moved], log_density, log_lik)
    return _split(position, density, is_moved, steps, log_density, log_lik) if steps else None


def _learn(position: Floats, density: Floats, log_density: AtDraws, log_lik: AtDraws) -> list[_Affine]:
    """The maps that bring the draws near the posterior without the unit, in order; none if they stay too far."""

    def weigh(moved: Floats, moved_density: Floats) -> tuple[Floats, float]:
        log_weights, k = psis.smooth(_left_out(moved_density, log_lik(moved)) - density)
        return np.exp(log_weights), float(k)

    weights, k = weigh(position, density)
    steps: list[_Affine] = []
    while len(steps) < STEPS and (k > AIM or not steps):
        for step in _steps(position, weights):
            moved = step.forward(position)
            new_weights, new_k = weigh(moved, log_density(moved))
            if new_k < k:
                position, weights, k = moved, new_weights, new_k
                steps.append(step)
                break
        else:  # no map helps
            break
    return steps if k <= ENOUGH else []


def _left_out(log_density: Floats, log_lik: Floats) -> Floats:
    return np.where(np.isfinite(log_density), log_density - log_lik, -np.inf)


def _steps(position: Floats, weights: Floats) -> Iterator[_Affine]:
    """Maps that match the weighted mean, then the variances too, then the covariance, as far as the weights allow."""
    origin, target = position.mean(axis=1, keepdims=True), (position @ weights)[:, None]
    yield _Affine(origin, target, np.ones_like(origin))
    ess = 1 / (weights @ weights)
    if np.isnan(ess) or ess <= LEAST_ESS:
        return
    plain, weighted = (position - origin) / np.sqrt(len(weights)), (position - target) * np.sqrt(weights)
    yield _Affine(origin, target, np.sqrt(np.vecdot(weighted, weighted) / np.vecdot(plain, plain))[:, None])
    if 1 < len(position) < ess / 2:
        try:
            have, want = (np.linalg.cholesky(centred @ centred.T) for centred in (plain, weighted))
        except np.linalg.LinAlgError:
            return
        yield _Affine(origin, target, want @ np.linalg.inv(have))


def _split(
    start: Floats, density: Floats, is_moved: Bools, steps: list[_Affine], log_density: AtDraws, log_lik: AtDraws
) -> Proposal:
    """Some draws moved, weighted as an even mixture: the score's numerator needs the others where they were."""
    moved, source = start[:, is_moved], start[:, ~is_moved]
    for step in steps:
        moved = step.forward(moved)
    for step in reversed(steps):
        source = step.backward(source)
    position, here, before = start.copy(), density.copy(), density.copy()
    position[:, is_moved], here[is_moved], before[~is_moved] = moved, log_density(moved), log_density(source)
    mixture = np.logaddexp(here, before - sum(step.log_jacobian for step in steps))
    own = log_lik(position)
    return Proposal(position, here, np.where(np.isfinite(here), own, -np.inf), _left_out(here, own) - mixture)
