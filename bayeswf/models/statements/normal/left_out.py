"""Each row's density given the other rows and the scales, in closed form: `capabilities.LeavingOut`.

Given the scales and all rows, let a row's residual over its SD have mean r and variance h, which is its leverage.
Given only the other rows, that residual has mean r / (1 - h), and a new one has variance 1 / (1 - h) about it.
"""

from functools import cached_property

import numpy as np

from bayeswf.core.arrays import MEMO_CELLS, Floats, Ints, evenly_spaced
from bayeswf.core.records import record
from bayeswf.inference.collapsed.arms import ARM_SHARE, missed_arms
from bayeswf.inference.collapsed.attempt import MOST_SCALES
from bayeswf.inference.collapsed.model import Collapsed
from bayeswf.inference.collapsed.proposal import Proposal, adapt
from bayeswf.inference.collapsed.walks import CHEAP, MOST_TRIES, is_surveyed, pilot_size, summit_from
from bayeswf.models.statements.normal.collapsed import CollapsedModel
from bayeswf.models.statements.normal.moments import Leverages, Moments, Spread
from bayeswf.models.statements.normal.predictive import NormalPredictive
from bayeswf.models.statements.normal.residuals import Residuals
from bayeswf.models.statements.normal.system import System
from bayeswf.models.statements.regression import is_regression
from bayeswf.models.statements.values import Values

LEAST_DRAWS = 32  # so many serve only for large data, in which no one row moves the scales
WORK = 1.5e9  # multiplications, within which every draw is used
MOST_WORK = 3e10  # for the least draws; past it, the general way is quicker
CELL_WORK = 100  # for a row in a draw, with the estimator's share
LEAST_SLACK = 1e-9  # of 1 - h; a smaller one has lost its digits
PIECES = 8  # of the draws, for the threads
REWEIGHED_POINTS, LEAST_REWEIGHED = 4000, 2000  # they leave an error of 0.01 to 0.05
HEAVIEST = 30  # times the mean weight: where a point would have more, the proposal is too thin
MOST_REWEIGHED_WORK = 1e6  # for a point. A refit costs more even so, since an outlier's score must then be bridged


@np.errstate(all="ignore")
def _standing(leverages: Leverages, moments: Moments, rows: Residuals) -> tuple[Floats, Floats, Floats]:
    """Rows by draws: r, 1 - h, and 1 over the part of the SD that the scales give, of which one row may serve all."""
    slack = 1 - leverages.at(moments, rows)
    slack[slack < LEAST_SLACK] = np.nan
    return rows.at(moments.factors, moments.means), slack, moments.factors[rows.root]


@np.errstate(all="ignore")
def _given_others(rows: Residuals, residual: Floats, slack: Floats, root: Floats) -> Floats:
    """The log densities, as rows by draws."""
    return np.asarray((np.log(slack) - np.square(residual) / slack) / 2 + np.log(root) + rows.constant[:, None])


@np.errstate(all="ignore")
def _given_all(rows: Residuals, residual: Floats, slack: Floats, root: Floats) -> Floats:
    """The log of each row's mean density. A new residual has variance 1 + h about r."""
    precision = 1 / (2 - slack)
    exponents = np.square(residual) * precision / -2
    top = exponents.max(axis=1)
    exponents -= top[:, None]
    densities = np.exp(exponents, out=exponents) * np.sqrt(precision, out=precision)
    return np.asarray(np.log(np.vecdot(densities, root) / densities.shape[1]) + top + rows.constant)


@record(eq=False)
class _Covered:
    """A density of the scales, a proposal for it, and the modes that this covers, as coordinates by points."""

    model: Collapsed
    proposal: Proposal
    modes: Floats

    @classmethod
    def of(cls, model: CollapsedModel, starts: Floats, rng: np.random.Generator) -> "_Covered | None":
        centred, summit = summit_from(model, starts)
        if summit is None or not is_surveyed(summit, is_regression(model.system.layout.design.structure)):
            return None
        try:
            proposal = adapt(centred.log_density, summit, pilot_size(model), rng)
        except np.linalg.LinAlgError:  # the weights rest on too few points
            return None
        return cls(centred, proposal, np.column_stack([mode.point for mode in summit.modes]))

    def weighed(self, proposal: Proposal, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Points where the density is defined, and their log ratios. They are drawn again if an arm was missed."""
        for _ in range(MOST_TRIES):
            points = proposal.draw(count, rng)
            heights = self.model.log_density(points)
            points, heights = points[:, np.isfinite(heights)], heights[np.isfinite(heights)]
            log_ratios = heights - proposal.log_density(points)
            if not (arms := missed_arms(self.model.log_density, proposal, points, log_ratios, HEAVIEST)):
                break
            proposal = proposal.mixed(arms, ARM_SHARE)
        return points, log_ratios


@record(eq=False)
class NormalRows:
    """`capabilities.RowsLeftOut`."""

    system: System
    leverages: Leverages
    moments: Moments

    @classmethod
    def of(
        cls,
        system: System,
        sample: Values,
        rng: np.random.Generator,
        spread: Spread,
    ) -> "NormalRows | None":
        """From as many of the draws as are worth their cost. None where a row has several terms, or rounding harms."""
        if len(system.terms.likelihoods) > 1 or not system.vectors or not (checked := system.checked(sample, rng)):
            return None
        system, rows = checked, checked.residuals[-1]
        leverages = Leverages.of(system, rows)
        work = leverages.work(rows) + len(rows) * CELL_WORK
        if work * LEAST_DRAWS > max(MOST_WORK, len(rows) * sample.size * CELL_WORK):
            return None
        count = max(LEAST_DRAWS, int(min(WORK / work, MEMO_CELLS / (len(leverages.keys) + system.factors.count))))
        if count < sample.size:
            sample = sample.select(evenly_spaced(sample.size, count - count % LEAST_DRAWS))
        factors = system.factors.at(sample, system.mixings_given(sample, rng))
        step = -(-sample.size // PIECES) if sample.size >= LEAST_DRAWS and work > CHEAP else sample.size
        pieces = [slice(start, start + step) for start in range(0, sample.size, step)]
        return cls(system, leverages, leverages.in_pieces(factors, pieces, spread))

    @property
    def size(self) -> int:
        return self.moments.means.shape[1]

    @property
    def integrates_all(self) -> bool:
        return self.system.has_all_levels

    @cached_property
    def _sorter(self) -> Ints:
        return np.argsort(self.system.layout.rows)

    def _residuals(self, rows: Ints) -> Residuals:
        places = self._sorter[np.searchsorted(self.system.layout.rows, rows, sorter=self._sorter)]
        return self.system.residuals[-1].take(places)

    def log_densities(self, rows: Ints) -> tuple[Floats, Floats]:
        own = self._residuals(rows)
        standing = _standing(self.leverages, self.moments, own)
        return _given_others(own, *standing), _given_all(own, *standing)

    def predictive(self, rows: Ints) -> NormalPredictive:
        return NormalPredictive.of(self.system, rows, *_standing(self.leverages, self.moments, self._residuals(rows)))

    @cached_property
    def _model(self) -> CollapsedModel:
        return CollapsedModel(self.system)

    @cached_property
    def _whole(self) -> _Covered | None:
        """The scales given all rows."""
        model, rng = self._model, np.random.default_rng(0)
        if not 0 < model.size <= MOST_SCALES or model.work > MOST_REWEIGHED_WORK:
            return None
        return _Covered.of(model, model.starts(rng, 2), rng)

    def reweighed(self, row: int, rng: np.random.Generator) -> tuple[Floats, Floats, NormalPredictive] | None:
        model, own = self._model, self._residuals(np.array([row]))
        if self._whole is None:
            return None
        without = _Covered.of(CollapsedModel(self.system.without(np.array([row]))), self._whole.modes, rng)
        if without is None:
            return None
        count = int(np.clip(REWEIGHED_POINTS * CHEAP / model.work, LEAST_REWEIGHED, REWEIGHED_POINTS))
        points, log_ratios = without.weighed(without.proposal.mixed(self._whole.proposal, 0.5), count, rng)
        leverages = Leverages.of(self.system, own)
        factors = (model.scales(points[:, part]).factors for part in model.runs(len(log_ratios), self.system.size))
        parts = [_standing(leverages, leverages.moments(each), own) for each in factors]
        there = [np.hstack(each) for each in zip(*parts, strict=True)]
        values = _given_others(own, *there)[0]
        defined = np.isfinite(values)
        predictive = NormalPredictive.of(self.system, np.array([row]), *(each[:, defined] for each in there))
        return values[defined], log_ratios[defined], predictive
