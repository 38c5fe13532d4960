"""R-hat, effective sample sizes and Monte Carlo errors (Vehtari et al. 2021), for many quantities at once.

`x` is quantities by draws, chain by chain. A quantity that never changes, or is not finite, gives NaN.
"""

from collections.abc import Callable
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayeswf.core.arrays import Bools, Floats, Ints, blocks

MAD_TO_SD = 1.482602218505602  # 1 over the upper quartile of the standard normal
FEW_LAGS = 20  # summed directly; only a quantity still correlated beyond them pays for an FFT


def _split(x: Floats, chains: int) -> Floats:
    """Quantities by half-chains by draws; the middle draw of an odd chain is left out."""
    x = x.reshape(len(x), chains, -1)
    half, is_odd = divmod(x.shape[2], 2)
    return (np.delete(x, half, axis=2) if is_odd else x).reshape(len(x), 2 * chains, half)


@lru_cache(maxsize=8)
def _scores(size: int) -> Floats:
    """The normal score of each whole and half rank, from 1 to `size`, with the offsets of Blom (1958)."""
    ranks = np.arange(2, 2 * size + 1) / 2
    return np.fromiter(map(NormalDist().inv_cdf, ((ranks - 0.375) / (size + 0.25)).tolist()), float)


class _Sorted(NamedTuple):
    """Each quantity's draws in rising order, and the place of each in the flattened array that they came from."""

    values: Floats
    places: Ints

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, x: Floats) -> "_Sorted":
        """Twice as quick as `argsort`: each draw's position replaces its last few bits, and is sorted along."""
        flat = np.asarray(x, dtype=np.float64).reshape(len(x), -1)
        last_bits = (1 << flat.shape[1].bit_length()) - 1
        keys = (flat - flat.min(axis=1, keepdims=True)).view(np.int64)  # the bits of positive numbers sort as they do
        keys &= ~last_bits
        keys |= np.arange(flat.shape[1])
        keys.sort(axis=1)
        keys &= last_bits
        found = cls._in_order(flat, keys)
        is_sorted = (found.values[:, 1:] >= found.values[:, :-1]).all()  # unless two differ only in those bits
        return found if is_sorted else cls._in_order(flat, np.argsort(flat, axis=1))

    @classmethod
    def _in_order(cls, flat: Floats, order: Ints) -> "_Sorted":
        order += np.arange(len(flat))[:, None] * flat.shape[1]
        return cls(flat.take(order), order)

    def folded(self, centres: Floats) -> "_Sorted":
        """The distances from these centres. They fall and then rise, so a stable sort has only to merge two runs."""
        distances = np.abs(self.values - centres[:, None])
        merged = self._in_order(distances, np.argsort(distances, axis=1, kind="stable"))
        return _Sorted(merged.values, self.places.take(merged.places))

    def scores(self, shape: tuple[int, ...]) -> Floats:
        """Each draw replaced by the normal score of its rank among all draws of its quantity."""
        size, scores = self.values.shape[1], np.empty(self.values.size)
        scores[self.places] = _scores(size)[::2]
        is_tied = np.zeros(self.values.shape, dtype=bool)  # with the next
        np.equal(self.values[:, 1:], self.values[:, :-1], out=is_tied[:, :-1])
        if is_tied.any():  # a run of equal values takes the score of its mean rank
            edges = np.flatnonzero(np.diff(is_tied.ravel(), prepend=False))
            first, last = edges[::2], edges[1::2]
            lengths = last - first + 1
            cells = np.arange(lengths.sum()) + np.repeat(last + 1 - lengths.cumsum(), lengths)
            scores[self.places.take(cells)] = np.repeat(_scores(size)[first % size + last % size], lengths)
        return scores.reshape(shape)


def _rhat(scores: Floats) -> Floats:
    """Of normal scores, which lie so near 0 that a variance can be taken from their plain squares."""
    length, means = scores.shape[2], scores.mean(axis=2)
    within = np.maximum(np.vecdot(scores, scores) - length * means**2, 0).mean(axis=1) / (length - 1)
    return np.sqrt(means.var(axis=1, ddof=1) / within + (length - 1) / length)


def _ess(split: Floats | Bools) -> Floats:
    """Geyer's initial monotone sequence over the chains' combined autocorrelation.

    For most quantities that sequence ends within a few lags, which cost far less than all of them.
    """
    count, chains, length = split.shape
    if length < 4:
        return np.full(count, np.nan)
    means, lags = split.mean(axis=2, keepdims=True), min(FEW_LAGS, length)
    spaced = np.empty((count, chains, length + lags))  # with zeros between the chains, one product sums over them all
    spaced[:, :, length:] = 0
    centred = np.subtract(split, means, out=spaced[:, :, :length])
    lagged = sliding_window_view(spaced.reshape(count, -1), spaced[0].size - lags + 1, axis=1)
    ess, ended = _geyer(np.vecdot(lagged[:, :1], lagged) / (chains * length), means, length)
    if not ended.all():
        padded = 1 << (2 * length - 1).bit_length()
        spectrum = np.fft.rfft(centred[~ended], padded)
        power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
        ess[~ended] = _geyer(np.fft.irfft(power, padded)[:, :length] / length, means[~ended], length)[0]
    return ess


def _geyer(covariance: Floats, means: Floats, length: int) -> tuple[Floats, Bools]:
    """From the autocovariances, quantities by lags: the ESS, and whether the sequence ended within those lags."""
    count, chains, _ = means.shape
    variance = covariance[:, :1] + means.var(axis=1, ddof=1)
    rho = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / variance
    rho[:, 0] = 1
    lags = rho.shape[1]
    evens = rho[:, 0 : lags - 2 : 2]
    pairs = evens + rho[:, 1 : lags - 1 : 2]
    kept = np.logical_and.accumulate(pairs > 0, axis=1)
    ended = ~kept[:, -1]
    kept[:, -1] = False
    following = evens[np.arange(count), kept.sum(axis=1)]
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * kept).sum(axis=1) - 1 + np.maximum(following, 0)
    size = chains * length
    return np.where(variance[:, 0] > 0, size / np.maximum(time, 1 / np.log10(size)), np.nan), ended


def _usable(x: Floats, values: Floats) -> Floats:
    """The values, but NaN for a quantity that is constant or not finite."""
    low, high = x.min(axis=1), x.max(axis=1)
    return np.where(np.isfinite(low) & np.isfinite(high) & (high > low), values, np.nan)


@np.errstate(all="ignore")
def ess_mean(x: Floats, chains: int) -> Floats:
    """For each quantity, how many independent draws would give its mean as precisely. It may exceed their number."""
    return _usable(x, _ess(_split(x, chains)))


@np.errstate(all="ignore")
def ess_bulk(x: Floats, chains: int) -> Floats:
    """The same for the normal scores of the ranks, which exist even where the mean does not."""
    split = _split(x, chains)
    return _usable(x, _ess(_Sorted.of(split).scores(split.shape)))


def rhat(x: Floats, chains: int) -> Floats:
    """For each quantity, the larger of the rank-normalised and the folded split R-hat: 1 if the chains agree."""
    return convergence(x, chains)["rhat"]


@np.errstate(all="ignore")
def _convergence(split: Floats, ranked: _Sorted, ordered: Floats) -> dict[str, Floats]:
    q5, median, q95 = (_quantile(ordered, p) for p in (0.05, 0.5, 0.95))
    scores, folded = ranked.scores(split.shape), ranked.folded(median).scores(split.shape)
    tails = [_ess(split <= edge[:, None, None]) for edge in (q5, q95)]
    found = {"rhat": np.fmax(_rhat(scores), _rhat(folded)), "ess_bulk": _ess(scores), "ess_tail": np.fmin(*tails)}
    return {name: _usable(ordered[:, [0, -1]], values) for name, values in found.items()}


@np.errstate(all="ignore")
def _summarise(split: Floats, ranked: _Sorted, ordered: Floats) -> dict[str, Floats]:
    q5, median, q95 = (_quantile(ordered, p) for p in (0.05, 0.5, 0.95))
    sd = ordered.std(axis=1, ddof=min(1, ordered.shape[1] - 1))
    return {
        "mean": ordered.mean(axis=1),
        "sd": sd,
        "median": median,
        "mad": MAD_TO_SD * _median_distance(ordered, median),
        "q5": q5,
        "q95": q95,
        "mcse": np.where(ordered[:, 0] == ordered[:, -1], 0, sd / np.sqrt(_ess(split))),
        **_convergence(split, ranked, ordered),
    }


def _median_distance(ordered: Floats, centres: Floats) -> Floats:
    """The n draws that are nearest to a centre are neighbours, so the nth distance is the least reach of such a run."""
    gaps, size = ordered - centres[:, None], ordered.shape[1]
    middle = [np.maximum(-gaps[:, : size - at], gaps[:, at:]).min(axis=1) for at in ((size - 1) // 2, size // 2)]
    return np.abs(middle[0] + middle[1]) / 2


def _quantile(ordered: Floats, p: float) -> Floats:
    """NumPy's linear quantile of each row, from rows that are already sorted."""
    whole, share = divmod(p * (ordered.shape[1] - 1), 1)
    below, above = ordered[:, int(whole)], ordered[:, min(int(whole) + 1, ordered.shape[1] - 1)]
    return np.where(np.isnan(ordered[:, -1]), np.nan, np.where(below == above, below, below + share * (above - below)))


def _in_blocks(measure: Callable[..., dict[str, Floats]], x: Floats, chains: int) -> dict[str, Floats]:
    """`measure` gets the half-chains, those sorted, and all the draws sorted, which are more if the chains are odd."""
    parts = []
    for block in blocks(len(x), 2 * x.shape[1]):
        own = np.asarray(x[block], dtype=np.float64)
        split = _split(own, chains)
        ranked = _Sorted.of(split)
        parts.append(measure(split, ranked, ranked.values if split[0].size == x.shape[1] else np.sort(own)))
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def convergence(x: Floats, chains: int) -> dict[str, Floats]:
    """`rhat`, `ess_bulk` and `ess_tail`, each with a value for every quantity."""
    return _in_blocks(_convergence, x, chains)


def summarise(x: Floats, chains: int) -> dict[str, Floats]:
    """The fields of `results.Summary`, each with a value for every quantity."""
    return _in_blocks(_summarise, x, chains)


def ebfmi(energy: Floats, chains: int) -> Floats:
    """Each chain's estimated fraction of missing information (Betancourt 2016); under 0.3 is poor."""
    by_chain = energy.reshape(chains, -1)
    with np.errstate(all="ignore"):
        return (np.diff(by_chain, axis=1) ** 2).mean(axis=1) / by_chain.var(axis=1, ddof=1)
