"""Log predictive densities from draws, with their Monte Carlo errors. Inputs are units by draws, on the log scale."""

import math
from collections.abc import Sequence
from dataclasses import fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.stats import psis

BATCHES = 64  # of consecutive draws: each outlasts their autocorrelation, and the error is known to about a tenth
NEARLY_INDEPENDENT = 0.7  # batch means are too noisy to tell a relative efficiency above this from 1
UNDERFLOW = 1e-250  # a share of the likelihood so small that products of it lose their digits


@record
class Estimates:
    """A value for each unit. `lpd` is the unweighted score, and `k` and `ess` describe the importance weights.

    Both scores are log predictive densities, so higher is better.

    `influence` (units by batches) is what each batch of consecutive draws adds to the error of `elpd`. Summed over
    units before it is squared, it gives a total's error, allowing for autocorrelation and for shared draws.
    """

    elpd: Floats
    lpd: Floats
    k: Floats
    ess: Floats
    influence: NDArray[np.float32]

    @property
    def mcse(self) -> Floats:
        return batch_error(self.influence)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @classmethod
    def gather(cls, parts: Sequence[Self], units: Sequence[Ints]) -> Self:
        """In the order of the units, from `parts` that each hold those which `units` lists for it."""
        return cls.join(parts).take(np.argsort(np.concatenate(units)))

    def take(self, units: Ints) -> Self:
        return type(self)(*(getattr(self, field.name)[units] for field in fields(self)))

    def put(self, units: Ints, parts: Sequence[Self]) -> Self:
        """These estimates with those of `units` replaced by `parts`, in order."""
        source = np.arange(len(self.elpd))
        source[units] = len(source) + np.arange(len(units))
        return self.join([self, *parts]).take(source) if parts else self


def batch_error(influence: NDArray[np.floating]) -> Floats:
    """The Monte Carlo standard error that batch influences (on the last axis) imply. It saturates near 1."""
    return np.sqrt(np.square(influence, dtype=np.float64).sum(axis=-1) * BATCHES / (BATCHES - 1))


def log_mean_exp(log_values: Floats) -> Floats:
    """The log of the mean of `exp(log_values)` along the last axis, without overflow."""
    return _shares(log_values)[1] - math.log(log_values.shape[-1])


def relative_efficiency(values: Floats, chains: int) -> Floats:
    """Effective draws per draw for the mean of each row, by batch means within chains: one pass, and no FFT.

    It only sets the length of a tail, so what cannot be told from independent draws counts as 1.
    """
    length = values.shape[1] // chains
    size = max(1, math.isqrt(length))
    by_chain = values[:, : chains * length].reshape(len(values), chains, length)
    means = by_chain[:, :, : length - length % size].reshape(len(values), chains, -1, size) @ np.full(size, 1 / size)
    with np.errstate(all="ignore"):
        variance = np.vecdot(values, values) / values.shape[1] - values.mean(axis=1) ** 2
        efficiency = variance / (size * means.var(axis=(1, 2)))
    return np.where((efficiency > 0) & (efficiency < NEARLY_INDEPENDENT), efficiency, 1)


@np.errstate(all="ignore")
def weighted(log_values: Floats, log_ratios: Floats, chains: int) -> tuple[Estimates, Floats]:
    """The log of the mean of `exp(log_values)` under smoothed importance ratios, and the normalised weights."""
    shares, log_total = _shares(log_values)
    r_eff = relative_efficiency(shares, chains)
    log_weights, k = psis.smooth(log_ratios, r_eff)
    weights = np.exp(log_weights)
    terms, elpd = _shares(log_weights + log_values)
    lpd, ess = log_total - math.log(log_values.shape[1]), r_eff / np.vecdot(weights, weights)
    return Estimates(elpd, lpd, k, ess, _influence(terms - weights)), weights


@np.errstate(all="ignore")
def leave_out(log_lik: Floats, chains: int) -> tuple[Estimates, Floats]:
    """PSIS-LOO (Vehtari, Gelman and Gabry 2017) from draws that saw each unit, and the normalised weights.

    It equals `weighted(log_lik, -log_lik)`, with one exponential a cell where that takes five.
    """
    shares, log_total = _shares(log_lik)
    least = shares.min(axis=1, keepdims=True)
    r_eff, weights = relative_efficiency(shares, chains), least / shares
    k = psis.smooth_in_place(weights, r_eff)
    weights *= 1 / weights.sum(axis=1, keepdims=True)
    terms = np.multiply(shares, weights, out=shares)
    total = terms.sum(axis=1)
    terms *= 1 / total[:, None]
    terms -= weights
    lpd, ess = log_total - math.log(log_lik.shape[1]), r_eff / np.vecdot(weights, weights)
    estimates = Estimates(log_total + np.log(total), lpd, k, ess, _influence(terms))
    if (underflowed := np.flatnonzero(least < UNDERFLOW)).size:
        exact, weights[underflowed] = weighted(log_lik[underflowed], -log_lik[underflowed], chains)
        estimates = estimates.put(underflowed, [exact])
    return estimates, weights


@np.errstate(all="ignore")
def held_out(log_lik: Floats) -> Estimates:
    """The score from draws that never saw the units. `k` is NaN, as there are no importance weights."""
    shares, log_total = _shares(log_lik)
    elpd, ess = log_total - math.log(log_lik.shape[1]), 1 / np.vecdot(shares, shares)
    shares -= 1 / log_lik.shape[1]
    return Estimates(elpd, elpd, np.full(len(elpd), np.nan), ess, _influence(shares))


@np.errstate(all="ignore")
def waic(log_lik: Floats) -> Estimates:
    """WAIC (Watanabe 2010) on the elpd scale: the lpd less the variance of the log-likelihood."""
    plain, draws = held_out(log_lik), log_lik.shape[1]
    squares = np.square(log_lik - log_lik.mean(axis=1, keepdims=True)) / (draws - 1)
    p = squares.sum(axis=1)
    influence = plain.influence - _influence(squares - p[:, None] / draws)
    return Estimates(plain.lpd - p, plain.lpd, plain.k, plain.ess, influence)


@np.errstate(all="ignore")
def _shares(log_values: Floats) -> tuple[Floats, Floats]:
    """Each value's share of its row's sum, and the log of that sum."""
    top = log_values.max(axis=-1, keepdims=True)
    top = np.where(np.isneginf(top), 0, top)
    shares = np.subtract(log_values, top, dtype=np.float64)
    total = np.exp(shares, out=shares).sum(axis=-1, keepdims=True)
    shares *= 1 / total
    return shares, (top + np.log(total))[..., 0]


def batch_sums(values: Floats) -> Floats:
    """Units by `BATCHES`."""
    if values.shape[1] < BATCHES:
        values = np.pad(values, ((0, 0), (0, BATCHES - values.shape[1])))
    return np.add.reduceat(values, np.arange(BATCHES) * values.shape[1] // BATCHES, axis=1)


def _influence(terms: Floats) -> NDArray[np.float32]:
    return batch_sums(terms).astype(np.float32)
