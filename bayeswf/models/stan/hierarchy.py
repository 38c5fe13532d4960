"""Finding a program's effects, and their scales and means, from how its density bends at some draws."""

import math
import re
from functools import cached_property

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Bools, Floats, Ints, evenly_spaced
from bayeswf.inference.curvature import Curvature
from bayeswf.models.stan.centring import Centring
from bayeswf.models.stan.layout import ELEMENTWISE
from bayeswf.models.stan.scope import Scope
from bayeswf.models.stan.syntax import Declaration
from bayeswf.models.stan.twist import Twist

FEW = 8  # elements; a parameter with no more may be the scale or the mean of others
MOST_SCALES = 24  # each costs some hundred gradients to try
LEAST_EFFECTS = 3  # elements; fewer make no funnel
POINTS = 4  # the draws at which curvature is measured
NUDGE = 0.25  # in the log of a scale
TINY = 1e-4  # a step in a correlation's coordinate, for a derivative
LEAST_TWIST, MOST_TWIST = 0.1, 1.5  # less is not worth its cost. Effects that the data pin down have a weight near 1
CORRELATIONS = ("cholesky_factor_corr", "corr_matrix")
UNDONE = 0.5  # the most that may be left of what a multiplier does to the likelihood, once its effects have shrunk


@np.errstate(all="ignore")
def twisted(scope: Scope, position: Floats) -> Twist | None:
    """The twist for these draws of the program's coordinates; None where no effects move with a correlation."""
    blocks, declared = scope.fitted_layout.blocks, scope.program.flow.parameters
    factors = [block.coordinates.ravel() for name, block in blocks.items() if declared[name].kind in CORRELATIONS]
    if not factors:
        return None
    parts: list[Twist] = []
    for name, block in blocks.items():
        if _is_free(declared[name]) and (effects := _Block(scope, position, block.coordinates)).stand_apart():
            parts += effects.twists(np.concatenate(factors)[:MOST_SCALES])
    return Twist.joined(parts) if parts else None


def _is_free(declared: Declaration) -> bool:
    return declared.kind in ELEMENTWISE and not re.search("lower|upper", declared.bounds)


@np.errstate(all="ignore")
def suited(scope: Scope, position: Floats) -> Centring | None:
    """The centring for these draws of the program's coordinates; None where it has no effects with a scale."""
    free, scales = list[Ints](), list[int]()
    for name, block in scope.fitted_layout.blocks.items():
        declared, coordinates = scope.program.flow.parameters[name], block.coordinates.ravel()
        if _is_free(declared):
            free.append(block.coordinates)
        elif declared.is_positive and len(coordinates) <= FEW:
            scales += coordinates.tolist()
    parts: list[Centring] = []
    for shaped in sorted(free, key=np.size, reverse=True):
        coordinates = shaped.ravel()
        is_parent = any(np.isin(coordinates, part.parent).any() for part in parts)
        if scales and len(coordinates) >= LEAST_EFFECTS and not is_parent:
            taken = {at for part in parts for at in part.effect.tolist()} | set(coordinates.tolist())
            parents = [at for each in free if each.size <= FEW for at in each.ravel().tolist() if at not in taken]
            effects = _Block(scope, position, shaped)
            if effects.stand_apart() and (part := effects.centring(np.array(scales[:MOST_SCALES]), parents)):
                parts.append(part)
    return Centring.joined(parts) if parts else None


class _Block:
    """One parameter's `coordinates`. Arrays are its elements by points."""

    def __init__(self, scope: Scope, position: Floats, shaped: Ints) -> None:
        self.position, self.coordinates, self.shaped = position, shaped.ravel(), shaped
        self.points = position[:, evenly_spaced(position.shape[1], POINTS)]
        self.whole = scope.narrow(scope.program.flow.text).entry()
        self.prior = scope.narrow(scope.program.prior_density).entry()

    def centring(self, scales: Ints, parents: list[int]) -> Centring | None:
        precision, each = self._prior_here[0], np.arange(len(self.coordinates))
        widening = np.array([np.log(precision / self._prior(self._moved(at, 1))[0]).mean(axis=1) / 2 for at in scales])
        widening = np.nan_to_num(widening).round(6)
        best = np.abs(widening).argmax(axis=0)
        in_prior, in_likelihood = widening[best, each], np.zeros(len(each))
        if not in_prior.any():
            best, in_likelihood = self._multipliers(scales)
        usual = self.position[scales[best]].mean(axis=1)
        rise = self.points[scales[best]] - usual[:, None]
        precision = precision * np.exp(2 * in_prior[:, None] * rise)
        parent, shift, slope = self._prior_mean(np.array([scales[0], *parents]))
        information = (self._marginal_information() * np.exp(-2 * in_likelihood[:, None] * rise)).mean(axis=1).clip(0)
        multiplier = np.exp(in_likelihood[:, None] * (self.position[scales[best]] - usual[:, None]))
        slopes = (self.whole.evaluate(self.position)[1] - self.prior.evaluate(self.position)[1])[self.coordinates]
        pull = (slopes / multiplier + information[:, None] * multiplier * self.position[self.coordinates]).mean(axis=1)
        found = Centring(
            effect=self.coordinates,
            parent=np.where(slope != 0, parent, scales[best]),
            scale=scales[best],
            usual=usual,
            shift=shift,
            slope=slope,
            precision=precision.mean(axis=1),
            in_prior=in_prior,
            pull=pull,
            information=information,
            in_likelihood=in_likelihood,
        )
        is_normal = np.ptp(precision, axis=1) < 1e-4 * precision.min(axis=1)
        kept: Bools = is_normal & (in_prior + in_likelihood != 0) & np.isfinite(shift + pull + information)
        return Centring(*(values[kept] for values in found.arrays().values())) if kept.any() else None

    def _moved(self, at: Ints | int, by: float) -> Floats:
        moved = self.points.copy()
        moved[at] += by
        return moved

    def stand_apart(self) -> bool:
        """In the prior. The steps of a series do not, and taken one by one they mix worse."""
        return self._are_unlinked(self.prior, self.coordinates[::2], self.coordinates[1::2])

    @cached_property
    def _kinds(self) -> Ints | None:
        """Places among the elements, as kinds of effect by levels, if the parameter is a matrix with a short side."""
        if self.shaped.ndim != 2 or not 1 < min(self.shaped.shape) <= FEW:
            return None
        return np.moveaxis(np.arange(self.shaped.size).reshape(self.shaped.shape), np.argmin(self.shaped.shape), 0)

    def _covariances(self, kinds: Ints) -> Floats:
        """Points by levels by kinds by kinds: those of each level's effects, given all else."""
        found, coordinates = [], self.coordinates[kinds]
        for point in self.points.T[:, :, None]:
            curvature = Curvature(self.whole, point)
            found.append(
                np.array([curvature.along(kind)[coordinates] / curvature.step[kind] for kind in coordinates]).T
            )
        return np.linalg.pinv(np.nan_to_num(found, posinf=0, neginf=0))

    def _marginal_information(self) -> Floats:
        """With the other effects of its level integrated out."""
        if self._kinds is None:
            return self._information(self.points)
        found = np.empty((len(self.coordinates), self.points.shape[1]))
        found[self._kinds] = 1 / self._covariances(self._kinds).diagonal(axis1=2, axis2=3).T
        return found - self._prior_here[0]

    def twists(self, correlations: Ints) -> list[Twist]:
        """For each correlation, how the best value of one kind of effect moves with it, by regression on another."""
        if self._kinds is None:
            return []
        kinds, covariances = self.coordinates[self._kinds], self._covariances(self._kinds)
        effects, before = self.points[kinds].T.reshape(-1, len(kinds)), self.whole.evaluate(self.points)[1]
        found = []
        for at in correlations:
            pushes = (self.whole.evaluate(self._moved(at, TINY))[1] - before)[kinds].T / TINY
            moves = np.nan_to_num(covariances @ pushes[..., None], posinf=0, neginf=0).reshape(effects.shape)
            weights = np.tril(np.linalg.lstsq(effects, moves)[0].T, -1)
            target, source = np.unravel_index(np.abs(weights).argmax(), weights.shape)
            if abs(weight := weights[target, source]) > LEAST_TWIST:
                each = np.ones(kinds.shape[1], dtype=np.int64)
                usual, weight = self.position[at].mean(), np.clip(weight, -MOST_TWIST, MOST_TWIST)
                found.append((target, Twist(kinds[target], kinds[source], at * each, usual * each, weight * each)))
        return [twist for _, twist in sorted(found, key=lambda pair: pair[0])]

    def _are_unlinked(self, density: Entry, some: Ints, others: Ints) -> bool:
        before, after = (density.evaluate(each)[1] for each in (self.points, self._moved(some, 1)))
        return np.allclose(before[others], after[others])

    def _prior(self, points: Floats) -> tuple[Floats, Floats]:
        """The precision and the mean, as if the prior were normal."""
        ahead = points.copy()
        ahead[self.coordinates] += 1
        here, there = (self.prior.evaluate(each)[1][self.coordinates] for each in (points, ahead))
        return here - there, points[self.coordinates] + here / (here - there)

    @cached_property
    def _prior_here(self) -> tuple[Floats, Floats]:
        return self._prior(self.points)

    def _prior_mean(self, parents: Ints) -> tuple[Ints, Floats, Floats]:
        """Each element's parent, and the shift and slope that give its mean from that. NaN unless they do so."""
        mean, each = self._prior_here[1], np.arange(len(self.coordinates))
        slopes = np.array([(self._prior(self._moved(at, 1))[1] - mean).mean(axis=1) for at in parents]).round(6)
        best = np.abs(slopes).argmax(axis=0)
        shifts = mean - slopes[best, each, None] * self.points[parents[best]]
        is_all = np.ptp(shifts, axis=1) < 1e-5 * (1 + np.abs(mean).max(axis=1))
        return parents[best], np.where(is_all, shifts[:, 0], np.nan), slopes[best, each]

    def _information(self, points: Floats) -> Floats:
        """The curvature of the log-likelihood."""
        curvatures = [Curvature(self.whole, point).rough_diagonal(self.coordinates) for point in points.T[:, :, None]]
        return np.column_stack(curvatures) - self._prior(points)[0]

    def _multipliers(self, scales: Ints) -> tuple[Ints, Floats]:
        """For each element, the scale that most raises its information, and 1 if the two are read as a product."""
        here = self._information(self.points[:, :1])
        gains = np.nan_to_num([self._information(self._moved(at, NUDGE)[:, :1]) / here for at in scales])[:, :, 0]
        best, powers = gains.argmax(axis=0), np.zeros(len(self.coordinates))
        for at in np.unique(best):
            powers[best == at] = self._is_product(scales[at], self.coordinates[best == at])
        return best, powers

    def _is_product(self, scale: int, coordinates: Ints) -> bool:
        """It is not where the scale is a precision, which sharpens all effects alike."""
        larger = self._moved(scale, 1)
        offset = larger.copy()
        offset[coordinates] /= math.e
        here, alone, together = (
            self.whole.evaluate(each, gradients=False)[0] - self.prior.evaluate(each, gradients=False)[0]
            for each in (self.points, larger, offset)
        )
        return bool(np.abs(together - here).sum() < UNDONE * np.abs(alone - here).sum())
