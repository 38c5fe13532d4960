"""R-hat, effective sample sizes and Monte Carlo errors (Vehtari et al. 2021), for many quantities at once.

`x` is quantities by draws, chain by chain. A quantity that never changes, or is not finite, gives NaN.
"""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from bayeswf.arrays import Floats, blocks

MAD_TO_SD = 1.482602218505602


def _split(x: Floats, chains: int) -> Floats:
    """Quantities by half-chains by draws; the middle draw of an odd chain is left out."""
    x = x.reshape(len(x), chains, -1)
    half = x.shape[2] // 2
    return np.concatenate([x[:, :, :half], x[:, :, x.shape[2] - half :]], axis=1)


@lru_cache(maxsize=8)
def _scores(size: int) -> Floats:
    """The normal score of each whole and half rank, from 1 to `size`."""
    ranks = np.arange(2, 2 * size + 1) / 2
    return np.fromiter(map(NormalDist().inv_cdf, ((ranks - 0.375) / (size + 0.25)).tolist()), float)


def _rank_normalise(split: Floats) -> Floats:
    flat = split.reshape(len(split), -1)
    size, order = flat.shape[1], np.argsort(flat, axis=1)
    order += np.arange(0, flat.size, size)[:, None]
    ordered = flat.ravel()[order]
    starts = np.ones(flat.shape, dtype=bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=starts[:, 1:])
    first = np.flatnonzero(starts)
    lengths = np.diff(first, append=flat.size)
    scores = np.empty(flat.size)
    scores[order.ravel()] = np.repeat(_scores(size)[2 * (first % size) + lengths - 1], lengths)
    return scores.reshape(split.shape)


def _rhat(split: Floats) -> Floats:
    length = split.shape[2]
    between, within = split.mean(axis=2).var(axis=1, ddof=1), split.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between / within + (length - 1) / length)


def _ess(split: Floats) -> Floats:
    """Geyer's initial monotone sequence over the chains' combined autocorrelation."""
    count, chains, length = split.shape
    if length < 4:
        return np.full(count, np.nan)
    means = split.mean(axis=2, keepdims=True)
    padded = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(split - means, padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = np.fft.irfft(power, padded)[:, :length] / length
    variance = covariance[:, :1] + means.var(axis=1, ddof=1)
    rho = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / variance
    rho[:, 0] = 1
    evens = rho[:, 0 : length - 2 : 2]
    pairs = evens + rho[:, 1 : length - 1 : 2]
    kept = np.logical_and.accumulate(pairs > 0, axis=1)
    kept[:, -1] = False
    following = evens[np.arange(count), kept.sum(axis=1)]
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * kept).sum(axis=1) - 1 + np.maximum(following, 0)
    size = chains * length
    return np.where(variance[:, 0] > 0, size / np.maximum(time, 1 / np.log10(size)), np.nan)


def _usable(x: Floats, values: Floats) -> Floats:
    return np.where(np.isfinite(x).all(axis=1) & (x.max(axis=1) > x.min(axis=1)), values, np.nan)


@np.errstate(all="ignore")
def ess_mean(x: Floats, chains: int) -> Floats:
    return _usable(x, _ess(_split(x, chains)))


@np.errstate(all="ignore")
def ess_bulk(x: Floats, chains: int) -> Floats:
    return _usable(x, _ess(_rank_normalise(_split(x, chains))))


def rhat(x: Floats, chains: int) -> Floats:
    return summarise(x, chains)["rhat"]


@np.errstate(all="ignore")
def _summarise(x: Floats, chains: int) -> dict[str, Floats]:
    ordered, size = np.sort(x, axis=1), x.shape[1]
    q5, median, q95 = (_quantile(ordered, p) for p in (0.05, 0.5, 0.95))
    split = _split(x, chains)
    scores, distance = _rank_normalise(split), np.abs(x - median[:, None])
    folded = _rhat(_rank_normalise(_split(distance, chains)))
    tails = [_ess((split <= edge[:, None, None]).astype(float)) for edge in (q5, q95)]
    sd = x.std(axis=1, ddof=min(1, size - 1))
    return {
        "mean": x.mean(axis=1),
        "sd": sd,
        "median": median,
        "mad": MAD_TO_SD * _quantile(np.sort(distance, axis=1), 0.5),
        "q5": q5,
        "q95": q95,
        "mcse": np.where(ordered[:, 0] == ordered[:, -1], 0, sd / np.sqrt(_ess(split))),
        "rhat": _usable(x, np.fmax(_rhat(scores), folded)),
        "ess_bulk": _usable(x, _ess(scores)),
        "ess_tail": _usable(x, np.fmin(*tails)),
    }


def _quantile(ordered: Floats, p: float) -> Floats:
    whole, share = divmod(p * (ordered.shape[1] - 1), 1)
    below, above = ordered[:, int(whole)], ordered[:, min(int(whole) + 1, ordered.shape[1] - 1)]
    return np.where(np.isnan(ordered[:, -1]), np.nan, np.where(below == above, below, below + share * (above - below)))


def summarise(x: Floats, chains: int) -> dict[str, Floats]:
    """The fields of `results.Summary`, each with a value for every quantity."""
    parts = [_summarise(x[block], chains) for block in blocks(len(x), 4 * x.shape[1])]
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def ebfmi(energy: Floats, chains: int) -> Floats:
    """Each chain's estimated fraction of missing information (Betancourt 2016); under 0.3 is poor."""
    by_chain = energy.reshape(chains, -1)
    with np.errstate(all="ignore"):
        return (np.diff(by_chain, axis=1) ** 2).mean(axis=1) / by_chain.var(axis=1, ddof=1)
