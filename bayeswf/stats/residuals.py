"""Tests on quantile residuals (Dunn and Smyth 1996), which are rows by posterior draws.

At a draw from the posterior of a correct model the residuals are independent and standard normal (Yuan and Johnson
2012), so a discrepancy's replicated distribution is known and needs no simulation. Each test returns, for each draw,
the discrepancy and the chance that a replicate's is at least as large. NaN means that there is nothing to test.
"""

import numpy as np
from scipy import special

from bayeswf.core.arrays import Floats, Ints

LARGEST = 8.0  # beyond 8 SDs a probability cannot be told from 1 in double precision
LEAST_NEIGHBOURS = 12  # a polynomial follows any pattern in fewer values
ROUNDING = 1e-10  # the mean square of a combination of polynomials that is 0 but for rounding

type Tested = tuple[Floats, Floats]


def randomised_pit(log_below: Floats, log_upto: Floats, uniform: Floats) -> Floats:
    """A point between P(Y < y) and P(Y <= y), which differ for counts and censored values."""
    below = np.exp(log_below)
    return below + uniform * (np.exp(log_upto) - below)


def rank_pit(observed: Floats, replicates: Floats, uniform: Floats) -> Floats:
    """The same from each row's rank among its replicates (rows by replicates), with ties broken at random."""
    below, tied = (replicates < observed[:, None]).sum(axis=1), (replicates == observed[:, None]).sum(axis=1)
    return (below + uniform * (tied + 1)) / (replicates.shape[1] + 1)


def quantile_residuals(pit: Floats) -> Floats:
    """The standard normal quantile of each probability: positive where the response lies above its prediction."""
    return np.clip(special.ndtri(pit.clip(0, 1)), -LARGEST, LARGEST)


def spread(z: Floats) -> Tested:
    """The root mean square."""
    squares = np.square(z).sum(axis=0)
    return np.sqrt(squares / len(z)), special.chdtrc(len(z), squares)


def largest(z: Floats) -> Tested:
    """The largest residual in either direction."""
    size = np.abs(z).max(axis=0)
    return size, -np.expm1(len(z) * np.log1p(-special.erfc(size / np.sqrt(2))))


def sizes(z: Floats) -> Floats:
    """The centred cube root of each square, which is close to normal (Wilson and Hilferty 1931)."""
    roots = np.cbrt(np.square(z))
    return roots - roots.mean(axis=0)


def centred_ranks(x: Floats) -> Floats:
    """Within each column; ties share their mean rank."""
    ranks = np.empty(x.shape)
    for at, column in enumerate(x.T):
        _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks[:, at] = (np.cumsum(counts) - counts / 2 - len(x) / 2)[inverse]
    return ranks


@np.errstate(all="ignore")
def correlation(x: Floats, y: Floats, freedom: int) -> Tested:
    """The correlation about 0 of each pair of columns, by Student's t."""
    r = (x * y).sum(axis=0) / np.sqrt(np.square(x).sum(axis=0) * np.square(y).sum(axis=0))
    return r, special.stdtr(freedom, -r * np.sqrt(freedom / np.maximum(1 - r**2, 1e-16)))


@np.errstate(all="ignore")
def curve(z: Floats, x: Floats, degree: int) -> Tested:
    """The F ratio of a polynomial in `x` against a constant mean. `x` has one column, or one for each draw.

    Ties may leave `x` too few values for the degree, which then counts for less.
    """
    low, high = x.min(axis=0), x.max(axis=0)
    unit = np.nan_to_num(2 * (x - low) / (high - low) - 1)
    basis = np.polynomial.legendre.legvander(unit.T, degree)[:, :, 1:]  # columns of x by rows by degrees
    basis -= basis.mean(axis=1, keepdims=True)
    lengths, directions = np.linalg.eigh(basis.mT @ basis)
    real = lengths > ROUNDING * len(z)
    along = (z.T[:, None, :] @ basis @ directions)[:, 0]
    explained, terms = np.where(real, np.square(along) / lengths, 0).sum(axis=1), real.sum(axis=1)
    rest, freedom = np.maximum(len(z) * z.var(axis=0) - explained, 0), len(z) - 1 - terms
    ratio = explained / terms * freedom / rest
    return ratio, special.fdtrc(terms, freedom, ratio)


def neighbours(centred: Floats, x: Floats) -> Tested:
    """The correlation of residuals at neighbouring values of `x`, which a wave of any short period raises.

    Tied rows are summed, so the order of the file counts for nothing.
    """
    values, codes = np.unique(x, return_inverse=True)
    if len(values) < LEAST_NEIGHBOURS:
        return np.full(centred.shape[1], np.nan), np.full(centred.shape[1], np.nan)
    sums = group_sums(centred, codes)
    return correlation(sums[:-1], sums[1:], len(values) - 2)


def group_sums(x: Floats, codes: Ints) -> Floats:
    """Groups by draws, each sum divided by the root of its count. `codes` run from 0 with no gap."""
    sums = np.column_stack([np.bincount(codes, column) for column in x.T])
    return sums / np.sqrt(np.bincount(codes))[:, None]


@np.errstate(all="ignore")
def between_groups(centred: Floats, codes: Ints) -> Tested:
    """The F ratio of a one-way analysis of variance: on `sizes`, Levene's test."""
    groups, between = int(codes.max()) + 1, np.square(group_sums(centred, codes)).sum(axis=0)
    within = np.square(centred).sum(axis=0) - between
    ratio = between / (groups - 1) * (len(codes) - groups) / within
    return ratio, special.fdtrc(groups - 1, len(codes) - groups, ratio)
