"""What a posterior has learnt beyond its prior. Arrays are quantities by draws."""

import math
from statistics import NormalDist
from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record

# Normal scores of the knots; 1,000 prior draws still put three beyond each end.
_SCORES = np.array([-2.75, -2.25, *np.linspace(-1.8, 1.8, 13), 2.25, 2.75])
TAIL = 0.05  # the share of the draws to which an exponential tail is fitted: 20 of the 400 that a fit must be worth
UNLEARNT = 0.7  # a direction that keeps this share of its prior variance
TIED = 0.5  # the correlation along the unlearnt directions from which two parameters are named together
ENTANGLED = 3  # the factor by which knowing the other parameters would cut a parameter's variance
_SEARCHED = 40  # parameters searched for confounding; with their partners, few enough for the draws' covariance


@record
class PriorScale:
    """For each quantity, the increasing map under which its prior is standard normal, however heavy its tails."""

    knots: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, prior: Floats) -> Self:
        ordered = np.sort(prior, axis=1)
        shares = np.array([NormalDist().cdf(score) for score in _SCORES])
        defined = np.count_nonzero(~np.isnan(ordered), axis=1, keepdims=True)
        return cls(np.take_along_axis(ordered, (shares * defined).astype(np.int64), axis=1))

    @np.errstate(all="ignore")
    def scores(self, x: Floats) -> Floats:
        """Beyond the prior's draws a score grows as a logarithm, so that a heavy tail is not taken for a conflict."""
        inner = np.array([np.interp(row, knots, _SCORES) for row, knots in zip(x, self.knots, strict=True)])
        step = _SCORES[1] - _SCORES[0]
        for edge, inside, sign in ((0, 1, -1), (-1, -2, 1)):
            beyond = (x - self.knots[:, [edge]]) / (self.knots[:, [edge]] - self.knots[:, [inside]])
            inner += sign * np.log1p(step * np.nan_to_num(beyond, posinf=0).clip(min=0))
        return inner


def normal_tails(z: Floats) -> Floats:
    """The chance that a standard normal value is further from 0."""
    return np.vectorize(math.erfc, otypes=[float])(np.abs(z) / math.sqrt(2))


def conflict(scores: Floats, floor: float = 0.25) -> Floats:
    """How far each posterior has moved from its prior, in SDs of the move that data from the prior would cause.

    For a normal model this is the check of Evans and Moshonov (2006): the mean of the posterior's `scores` has
    variance 1 less their variance. That is only roughly so for others, hence the `floor` under it.
    """
    return scores.mean(axis=1) / np.sqrt(np.maximum(1 - scores.var(axis=1), floor))


@np.errstate(all="ignore")
def tail_chance(truths: Floats, ordered: Floats) -> Floats:
    """For each quantity, twice the share of its sorted draws beyond its truth: a two-sided chance, from 0 to 1.

    The outer `TAIL` of the draws is continued as an exponential tail, so the chance can fall below one draw's share.
    """
    size = ordered.shape[1]
    count, chances = max(2, round(TAIL * size)), []
    for values, truth in ((ordered, truths), (-ordered[:, ::-1], -truths)):
        edge = values[:, -count - 1]
        far = count / size * np.exp((edge - truth) / (values[:, -count:].mean(axis=1) - edge))
        chances.append(np.where(truth > edge, far, (values >= truth[:, None]).mean(axis=1)))
    return np.where(np.isfinite(truths) & np.isfinite(ordered).all(axis=1), np.minimum(2 * np.minimum(*chances), 1), 1)


def confounded(scores: Floats, prior: Floats, floors: Floats) -> list[Ints]:
    """Sets of parameters of which the data fix some combination, while another stays as wide as its prior.

    `scores` and `prior` are draws on the `PriorScale`. A parameter counts when the others predict it
    well and the unlearnt directions hold more of its prior variance than its floor.
    """
    usable = np.flatnonzero(scores.std(axis=1) > 0)
    if len(usable) < 2:
        return []
    chosen = usable[_suspects(scores[usable])]
    x = scores[chosen] - scores[chosen].mean(axis=1, keepdims=True)
    unlearnt = _unlearnt(x, prior[chosen])
    spread = np.diag(unlearnt)
    members = {at for at in np.flatnonzero(spread > 0.5 * x.var(axis=1)).tolist() if _inflation(x, at) > ENTANGLED}
    groups: list[set[int]] = []
    for at in members:
        if spread[at] > floors[chosen[at]]:
            tied = {other for other in members if unlearnt[at, other] ** 2 >= TIED**2 * spread[at] * spread[other]}
            overlapping = [group for group in groups if group & tied]
            groups = [group for group in groups if not group & tied]
            groups.append(tied.union(*overlapping))
    return [np.sort(chosen[list(group)]) for group in groups if len(group) > 1]


def _suspects(scores: Floats) -> Ints:
    """As many as the draws can support: the widest, and the closest partner of each."""
    if len(scores) <= 2 * _SEARCHED:
        return np.arange(len(scores))
    widest = np.argsort(-scores.var(axis=1))[:_SEARCHED]
    standard = (scores - scores.mean(axis=1, keepdims=True)) / scores.std(axis=1, keepdims=True)
    return np.union1d(widest, np.argsort(-np.abs(standard[widest] @ standard.T), axis=1)[:, 1])


def _unlearnt(x: Floats, prior: Floats) -> Floats:
    """The covariance along the wide directions. One half of the draws finds them, and the other measures them."""
    directions = np.linalg.eigh(np.cov(x[:, ::2]))[1]
    variances = (directions.T @ x[:, 1::2]).var(axis=1)
    wide = variances > UNLEARNT * np.maximum(np.nanvar(directions.T @ prior, axis=1), 1)
    return (directions * wide * variances) @ directions.T


def _inflation(x: Floats, at: int) -> float:
    """The variance inflation factor; among few parameters the regression is cubic, to follow a curved ridge."""
    others = np.delete(x, at, axis=0)
    others = others / others.std(axis=1, keepdims=True)
    powers = (1, 2, 3) if len(x) <= 20 else (1,)
    design = np.vstack([np.ones(x.shape[1]), *(others**power for power in powers)])
    residuals = x[at] - np.linalg.lstsq(design @ design.T, design @ x[at])[0] @ design
    return float(x[at].var() * (x.shape[1] - len(design)) / max(residuals @ residuals, 1e-300))
