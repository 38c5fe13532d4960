"""Moving posterior draws towards the posterior without one unit (Paananen, Piironen, Bürkner and Vehtari 2021).

Positions are unconstrained coordinates by draws.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.stats import psis

STEPS = 8  # each evaluates the whole density at every draw up to three times, so more would rival a refit
AIM = 0.5  # the Pareto k at which the steps stop, since below it the weights have a variance
ENOUGH = 0.6  # steps are chosen for their k, which flatters it, so a result must lie well inside the usual threshold
LEAST_ESS = 10  # weights worth no more draws than this can place a mean, but not a variance
AMPLE_ESS = 15  # for each coordinate: a covariance from so many draws adds little noise to the weights
GREAT_GAIN = 2  # a step that multiplies the effective draws by more was learnt from far poorer weights than the next
WIDENING = 0.5
"""Matched SDs grow by this share over the root of the number of coordinates. Leaving a unit out mostly lengthens a
tail, which equal moments would not cover. It costs about a quarter of the effective draws in any dimension."""

type Terms = Callable[[Floats, Ints], tuple[Floats, Floats]]
"""The log density with the unit, and the unit's log-likelihood, where the chosen draws stand at another position."""


@record
class Proposal:
    """Draws, the log density and the unit's log-likelihood at them, and their log ratios for leaving it out."""

    position: Floats
    density: Floats
    log_lik: Floats
    log_ratios: Floats


@record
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
def match(position: Floats, density: Floats, log_lik: Floats, terms: Terms) -> Proposal | None:
    """A proposal for leaving the unit out, or None where no affine map of the draws makes a good one.

    `density` and `log_lik` are the `terms` at `position`, which may be only some of the coordinates. The map is learnt
    from every other draw and moves the rest. One that is fitted to the draws that it moves evens out their weights by
    chance, which makes the score too high and hides that from its Pareto k and its error.
    """
    start, draws = Proposal(position, density, log_lik, -log_lik), np.arange(len(density))
    steps = _learn(start, draws[1::2], terms)
    return _split(start, draws[::2], draws[1::2], steps, terms) if steps else None


def _learn(start: Proposal, chosen: Ints, terms: Terms) -> list[_Affine]:
    """The maps that bring the draws near the posterior without the unit, in order; none if they stay too far."""
    position, density = start.position[:, chosen], start.density[chosen]

    def weigh(moved_density: Floats, log_lik: Floats) -> tuple[Floats, float]:
        log_weights, k = psis.smooth(_left_out(moved_density, log_lik) - density)
        return np.exp(log_weights), float(k)

    weights, k = weigh(density, start.log_lik[chosen])
    steps: list[_Affine] = []
    is_settled = False
    while len(steps) < STEPS and (k > AIM or not is_settled):
        for step in _steps(position, weights):
            moved = step.forward(position)
            new_weights, new_k = weigh(*terms(moved, chosen))
            if new_k < max(k, AIM):
                ess = _ess(new_weights)
                is_settled = ess < GREAT_GAIN * _ess(weights) or ess <= AMPLE_ESS * len(position)
                position, weights, k = moved, new_weights, new_k
                steps.append(step)
                break
        else:  # no map helps
            break
    return steps if k <= ENOUGH else []


def _ess(weights: Floats) -> float:
    return float(1 / (weights @ weights))


def _left_out(log_density: Floats, log_lik: Floats) -> Floats:
    return np.where(np.isfinite(log_density), log_density - log_lik, -np.inf)


def _steps(position: Floats, weights: Floats) -> Iterator[_Affine]:
    """Maps that match the weighted mean, then the variances too, then the covariance, as far as the weights allow.

    Where they allow the covariance with room to spare, that comes first.
    """
    origin, target = position.mean(axis=1, keepdims=True), (position @ weights)[:, None]
    size, ess, shift = len(position), _ess(weights), _Affine(origin, target, np.ones_like(origin))
    if np.isnan(ess) or ess <= LEAST_ESS:
        yield shift
        return
    plain = (position - origin) / np.sqrt(len(weights))
    weighted = (position - target) * np.sqrt(weights) * (1 + WIDENING / np.sqrt(size))
    is_ample = ess > AMPLE_ESS * size
    if is_ample:
        yield from _to_covariance(shift, plain, weighted)
    yield shift
    if size > 1 or not is_ample:
        yield replace(shift, linear=np.sqrt(np.vecdot(weighted, weighted) / np.vecdot(plain, plain))[:, None])
    if 1 < size < ess / 2 and not is_ample:
        yield from _to_covariance(shift, plain, weighted)


def _to_covariance(shift: _Affine, plain: Floats, weighted: Floats) -> list[_Affine]:
    """None where a covariance is singular."""
    try:
        have, want = (np.linalg.cholesky(centred @ centred.T) for centred in (plain, weighted))
    except np.linalg.LinAlgError:
        return []
    return [replace(shift, linear=want @ np.linalg.inv(have))]


def _split(start: Proposal, moving: Ints, staying: Ints, steps: list[_Affine], terms: Terms) -> Proposal:
    """Some draws moved, weighted as an even mixture: the score's numerator needs the others where they were."""
    moved, source = start.position[:, moving], start.position[:, staying]
    for step in steps:
        moved = step.forward(moved)
    for step in reversed(steps):
        source = step.backward(source)
    position, own = start.position.copy(), start.log_lik.copy()
    here, before = start.density.copy(), start.density.copy()
    position[:, moving] = moved
    here[moving], own[moving] = terms(moved, moving)
    before[staying] = terms(source, staying)[0]
    mixture = np.logaddexp(here, before - sum(step.log_jacobian for step in steps))
    return Proposal(position, here, np.where(np.isfinite(here), own, -np.inf), _left_out(here, own) - mixture)
