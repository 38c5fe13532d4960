"""The normalising constant of a density from its draws, by Warp-III bridge sampling.

Meng and Wong (1996) give the optimal bridge, Meng and Schilling (2002) the warp, Frühwirth-Schnatter (2004) the error.
"""

from collections.abc import Callable

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.records import record
from bayeswf.stats.diagnostics import ess_mean
from bayeswf.stats.elpd import log_mean_exp
from bayeswf.stats.psis import MAX_PARETO_K, pareto_k

type LogDensity = Callable[[Floats], Floats]

FOLDS = 5  # the fewest with which each can be served by two others, and none serves one that serves it
MIN_DRAWS = 100  # 20 to a fold
MAX_MCSE = 0.3  # the error estimate saturates near 1 however wrong the value is, so a few tenths is already a fault
UNSEEN_DRAWS = 3  # the rule of three: a region that none of n draws met may still hold 3 / n of the mass
FULL_RANK = 600  # up to so many coordinates the proposal has a full covariance, whose cost grows as their cube
LOW_RANK = 100  # the principal axes that it keeps beyond that
MOST_ITERATIONS = 200  # half steps reach `SETTLED` in a few dozen wherever the two samples overlap
SETTLED = 1e-7  # a step in the log of the constant that is far below any Monte Carlo error
FEW_CARRIERS = 25  # terms are bounded, so their tail matters only where fewer than so many of the largest make the sum


@record
class BridgeEstimate:
    """A log normalising constant and its Monte Carlo error. `fault` says why it is not to be trusted, or is empty.

    `ceiling` bounds the true value from above even then, provided that the draws are right.
    """

    value: float
    mcse: float
    fault: str = ""
    ceiling: float = np.inf

    @property
    def reliable(self) -> bool:
        return not self.fault


@record(eq=False)
class _Normal:
    """A normal distribution which, in units of `scale`, has SD `spread` along `axes` and `rest` across them."""

    mean: Floats
    scale: Floats
    axes: Floats
    spread: Floats
    rest: float

    def whiten(self, x: Floats) -> Floats:
        return self._stretch((x - self.mean) / self.scale, -1)

    def colour(self, z: Floats) -> Floats:
        return self.mean + self.scale * self._stretch(z, 1)

    def log_density(self, z: Floats) -> Floats:
        """At the points whose whitened coordinates are `z`."""
        across = (len(z) - len(self.spread)) * np.log(self.rest)
        log_volume = np.log(self.scale).sum() + np.log(self.spread).sum() + across
        return -0.5 * (np.square(z).sum(0) + len(z) * np.log(2 * np.pi)) - log_volume

    def _stretch(self, x: Floats, power: int) -> Floats:
        return x * self.rest**power + (self.axes * (self.spread**power - self.rest**power)) @ (self.axes.T @ x)


def log_normaliser(position: Floats, log_density: LogDensity, chains: int, rng: np.random.Generator) -> BridgeEstimate:
    """The log of the integral of `exp(log_density)`, from its draws: unconstrained coordinates by draws.

    `log_density` takes coordinates by points and is -inf or NaN where undefined. It is asked for four points a draw.
    """
    if not len(position):
        return BridgeEstimate(float(log_density(position[:, :1])[0]), 0.0)
    if position.shape[1] < MIN_DRAWS:
        return BridgeEstimate(np.nan, np.nan, f"there are fewer than {MIN_DRAWS} draws")
    folds = np.array_split(position, FOLDS, axis=1)
    if not all(np.all(np.ptp(fold, axis=1) > 0) for fold in folds):
        return BridgeEstimate(np.nan, np.nan, "a chain is stuck")
    with np.errstate(all="ignore"):
        at_draws, at_proposals = np.hstack([_log_ratios(folds, at, log_density, rng) for at in range(FOLDS)])
    if not (np.isfinite(at_draws).all() and np.isfinite(at_proposals.max())):
        return BridgeEstimate(np.nan, np.nan, "the density is not finite where it should be")
    return _bridge(at_draws, at_proposals, chains)


def _log_ratios(folds: list[Floats], at: int, log_density: LogDensity, rng: np.random.Generator) -> Floats:
    """Log target over proposal at one fold's draws (row 0) and at as many draws from the proposal (row 1).

    The proposal is fitted to the two folds before. Every draw is then used, and no two folds serve each other: halves
    that swap roles make nearly the same error twice, which the error estimate would count as independent.
    """
    proposal = _fit(np.hstack([folds[at - 2], folds[at - 1]]))
    draws, noise = folds[at], rng.standard_normal(folds[at].shape)
    at_draws = _symmetrised(log_density, draws, proposal.mean) - proposal.log_density(proposal.whiten(draws))
    at_proposals = _symmetrised(log_density, proposal.colour(noise), proposal.mean) - proposal.log_density(noise)
    return np.array([at_draws, at_proposals])


def _symmetrised(log_density: LogDensity, x: Floats, centre: Floats) -> Floats:
    """The mean of the density and its mirror image, which has the same integral and no skew."""
    both = np.array([log_density(np.ascontiguousarray(side)) for side in (x, 2 * centre - x)])
    return np.logaddexp(*np.where(np.isnan(both), -np.inf, both)) - np.log(2)


def _fit(draws: Floats) -> _Normal:
    """A normal fit whose variance along each principal axis is cross-validated (Bartz 2016).

    That undoes the noise of a sample covariance in many dimensions, whatever the autocorrelation. Unlike shrinkage
    towards the diagonal, it keeps the narrow directions, such as an intercept plus the mean of its group effects.
    """
    mean, scale = draws.mean(1, keepdims=True), draws.std(1, keepdims=True)
    z = (draws - mean) / scale
    rank = len(z) if len(z) <= FULL_RANK else min(LOW_RANK, z.shape[1] // 2)
    parts = np.array_split(z, 4, axis=1)
    held_out = [_axes(np.hstack(parts[:at] + parts[at + 1 :]), rank).T @ part for at, part in enumerate(parts)]
    variances = np.square(np.hstack(held_out)).mean(1)
    rest = 1.0 if rank == len(z) else np.sqrt((len(z) - variances.sum()) / (len(z) - rank))
    return _Normal(mean, scale, _axes(z, rank), np.sqrt(variances), rest)


def _axes(z: Floats, rank: int) -> Floats:
    """The leading principal axes, as columns. Short of full rank they are sought within a sketch of the draws."""
    if rank == len(z):
        return np.linalg.eigh(z @ z.T)[1]
    basis = np.linalg.qr(z @ (z.T @ z[:, :: z.shape[1] // rank][:, :rank]))[0]
    return basis @ _axes(basis.T @ z, rank)


def _bridge(at_draws: Floats, at_proposals: Floats, chains: int) -> BridgeEstimate:
    """Solve the bridge equation, weighing the draws by their effective number."""
    log_share = np.log(_effective(at_draws, chains) / len(at_proposals))
    value = float(np.median(at_draws))
    ceiling = float(at_draws.mean() + at_draws.std())  # the mean is the truth plus a Kullback-Leibler divergence
    for _ in range(MOST_ITERATIONS):
        above = -np.logaddexp(log_share, value - at_proposals)
        below = -np.logaddexp(log_share + at_draws - value, 0)
        step = float(log_mean_exp(above) - log_mean_exp(below))
        value += step / 2  # a whole step swings for ever where the two samples do not overlap
        if abs(step) < SETTLED:
            mcse = np.sqrt(_relative_variance(above, None) + _relative_variance(below, chains))
            return BridgeEstimate(value, float(mcse), _fault(mcse, above, below), ceiling)
    return BridgeEstimate(value, np.nan, "the iteration did not converge", ceiling)


def _effective(values: Floats, chains: int) -> float:
    """The effective number of draws, and never more than there are."""
    return float(np.fmin(ess_mean(values[None], chains)[0], len(values)))


def _relative_variance(log_terms: Floats, chains: int | None) -> float:
    """The squared relative error of the terms' mean. They are independent unless they come from chains."""
    terms = np.exp(log_terms - log_mean_exp(log_terms))
    count = _effective(terms, chains) if chains else len(terms)
    unseen = UNSEEN_DRAWS / count if chains else 0  # nearly equal terms say nothing of a tail that the chains missed
    return float(terms.var() / count + unseen**2)


def _fault(mcse: float, *log_terms: Floats) -> str:
    """Why an estimate with this error and these terms is not to be trusted, or nothing."""
    if mcse > MAX_MCSE:
        return "the proposal hardly overlaps the posterior"
    return "its terms are heavy-tailed" if any(map(_heavy_tailed, log_terms)) else ""


def _heavy_tailed(log_terms: Floats) -> bool:
    carriers = len(log_terms) * np.exp(log_mean_exp(log_terms) - log_terms.max())
    return bool(carriers < FEW_CARRIERS and not pareto_k(log_terms[None])[0] <= MAX_PARETO_K)
