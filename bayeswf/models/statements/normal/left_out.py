"""Each row's density given the other rows and the scales, in closed form: `capabilities.LeavingOut`.

Given the scales and all rows, let a row's residual over its SD have mean r and variance h, which is its leverage.
Given only the other rows, that residual has mean r / (1 - h), and a new one has variance 1 / (1 - h) about it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import MEMO_CELLS, Floats, Ints, blocks, evenly_spaced
from bayeswf.inference.collapsed.attempt import CHEAP, MOST_SCALES, pilot_size
from bayeswf.inference.collapsed.proposal import Proposal, adapt
from bayeswf.inference.collapsed.summit import climb
from bayeswf.models.statements.normal.collapsed import CollapsedModel
from bayeswf.models.statements.normal.residuals import Residuals
from bayeswf.models.statements.normal.system import System
from bayeswf.models.statements.values import Values

LEAST_DRAWS = 64  # so many serve only for large data, in which no one row moves the scales
WORK = 1.5e9  # multiplications, within which every draw is used
MOST_WORK = 3e10  # for the least draws; past it, the general way is quicker
CELL_WORK = 150  # for a row in a draw, with the estimator's share
INVERSE_WORK = 3  # of a factor and its inverse, in factors
AUDITED_DRAWS = 4
LEAST_SLACK = 1e-9  # of 1 - h; a smaller one has lost its digits
PIECES = 8  # of the draws, for the threads
REWEIGHED_POINTS = 4000  # they leave an error near 0.01


@dataclass(frozen=True, eq=False)
class Moments:
    """Given each draw of the scales: the factors, the vector's mean with a 1 appended, and its covariances.

    Those are kept for the pairs of coordinates in `keys`.
    """

    factors: Floats
    means: Floats
    keys: Ints
    covariances: Floats

    @classmethod
    def of(cls, system: System, factors: Floats, keys: Ints) -> "Moments":
        assert system.vectors
        places = system.vectors.ordering.places(*np.divmod(keys, system.size + 1))
        means, covariances = system.vectors.moments(system.weights(factors), places)
        return cls(factors, np.vstack([means, np.ones(factors.shape[1])]), keys, covariances)

    @classmethod
    def join(cls, parts: Sequence["Moments"]) -> "Moments":
        factors, means = np.hstack([part.factors for part in parts]), np.hstack([part.means for part in parts])
        return cls(factors, means, parts[0].keys, np.hstack([part.covariances for part in parts]))

    def between(self, one: Ints, other: Ints) -> Floats:
        return self.covariances[np.searchsorted(self.keys, _keys(one, other, len(self.means)))]

    @np.errstate(all="ignore")
    def log_densities(self, rows: Residuals) -> tuple[Floats, Floats]:
        """Rows by draws: given the other rows, and given all."""
        squares, leverage = rows.at(self.factors, self.means) ** 2, self._leverages(rows)
        height, slack = rows.constant[:, None] + np.log(self.factors[rows.root]), 1 - leverage
        slack[slack < LEAST_SLACK] = np.nan
        leverage += 1
        return height + (np.log(slack) - squares / slack) / 2, height - (np.log(leverage) + squares / leverage) / 2

    def _leverages(self, rows: Residuals) -> Floats:
        values, factor, coordinate = rows.steady
        own, total = self.factors[factor], np.zeros((len(rows), self.means.shape[1]))
        for draws in blocks(total.shape[1], max(len(rows), len(factor)) * len(factor)):
            matrices = self.covariances[:, draws].T[:, self._steady_places(coordinate)]
            matrices *= own[:, draws].T[:, None] * own[:, draws].T[:, :, None]
            total[:, draws] = np.einsum("dik,ik->id", values @ matrices, values)
        if not rows.unsteady:
            return total
        moving = np.flatnonzero(coordinate < rows.size)
        earlier = [(values[:, [at]] * own[at], coordinate[[at]]) for at in moving]
        for each in rows.unsteady:
            slope = each.values[:, None] * self.factors[each.factor]
            shared = slope * self.between(each.coordinate, each.coordinate) / 2
            for other_slope, other in earlier:
                shared += other_slope * self.between(each.coordinate, other)
            total += 2 * slope * shared
            earlier.append((slope, each.coordinate))
        return total

    @cached_property
    def _known_places(self) -> dict[bytes, Ints]:
        return {}

    def _steady_places(self, coordinate: Ints) -> Ints:
        if (key := coordinate.tobytes()) not in self._known_places:
            self._known_places[key] = np.searchsorted(
                self.keys, _keys(coordinate[:, None], coordinate, len(self.means))
            )
        return self._known_places[key]


def _keys(one: Ints, other: Ints, count: int) -> Ints:
    return np.minimum(one, other) * count + np.maximum(one, other)


def _pairs_read(rows: Residuals) -> Ints:
    cross = rows.cross_products()
    return np.unique(_keys(cross.one, cross.other, rows.size + 1))


@dataclass(frozen=True, eq=False)
class NormalRows:
    """`capabilities.RowsLeftOut`."""

    system: System
    moments: Moments

    @classmethod
    def of(
        cls,
        system: System,
        sample: Values,
        rng: np.random.Generator,
        spread: Callable[[Callable[[Ints], Moments], Sequence[Ints]], Iterable[Moments]],
    ) -> "NormalRows | None":
        """From as many of the draws as are worth their cost. None where a row has several terms, or rounding harms."""
        if len(system.terms.likelihoods) > 1 or system.vectors is None:
            return None
        rows = system.residuals[-1]
        cell_work = CELL_WORK + 10 * len(rows.unsteady) * len(rows.products) + len(rows.products) ** 2 / 7
        work = INVERSE_WORK * system.vectors.work + system.weight_work + len(rows) * cell_work
        if work * LEAST_DRAWS > max(MOST_WORK, len(rows) * sample.size * CELL_WORK):
            return None
        few = sample.select(evenly_spaced(sample.size, AUDITED_DRAWS))
        mixings = system.mixings_given(few, rng)
        system = system.centred(system.factors.at(few, mixings)[:, :1])
        if not system.is_faithful(few, mixings):
            return None
        keys = _pairs_read(system.residuals[-1])
        count = max(LEAST_DRAWS, int(min(WORK / work, MEMO_CELLS / (len(keys) + system.factors.count))))
        if count < sample.size:
            sample = sample.select(evenly_spaced(sample.size, count - count % LEAST_DRAWS))
        factors = system.factors.at(sample, system.mixings_given(sample, rng))
        pieces = np.array_split(np.arange(sample.size), PIECES if system.vectors.work > CHEAP else 1)
        return cls(system, Moments.join(list(spread(lambda own: Moments.of(system, factors[:, own], keys), pieces))))

    @property
    def size(self) -> int:
        return self.moments.means.shape[1]

    @property
    def integrates_all(self) -> bool:
        return not any(map(self.system.layout.design.structure.index_of, self.system.terms.scales))

    @cached_property
    def _sorter(self) -> Ints:
        return np.argsort(self.system.layout.rows)

    def _residuals(self, rows: Ints) -> Residuals:
        places = self._sorter[np.searchsorted(self.system.layout.rows, rows, sorter=self._sorter)]
        return self.system.residuals[-1].take(places)

    def log_densities(self, rows: Ints) -> tuple[Floats, Floats]:
        return self.moments.log_densities(self._residuals(rows))

    @cached_property
    def _model(self) -> CollapsedModel:
        return CollapsedModel(self.system)

    @cached_property
    def _whole(self) -> Proposal | None:
        """For the scales given all rows."""
        model, rng = self._model, np.random.default_rng(0)
        if not 0 < model.size <= MOST_SCALES or model.work > CHEAP:
            return None
        return _proposal(model, model.log_density, rng)

    def reweighed(self, row: int, rng: np.random.Generator) -> tuple[Floats, Floats] | None:
        model, own = self._model, self._residuals(np.array([row]))
        if self._whole is None:
            return None
        keys = _pairs_read(own)

        def log_lik(points: Floats) -> Floats:
            parts = (model.scales(points[:, part]).factors for part in model.parts(points.shape[1], self.system.size))
            return np.concatenate([Moments.of(self.system, each, keys).log_densities(own)[0][0] for each in parts])

        @np.errstate(all="ignore")
        def without(points: Floats) -> Floats:
            logp = model.log_density(points) - log_lik(points)
            return np.where(np.isfinite(logp), logp, -np.inf)

        if (proposal := _proposal(model, without, rng)) is None:
            return None
        both = proposal.mixed(self._whole, 0.5)
        points = both.draw(REWEIGHED_POINTS, rng)
        values, heights = log_lik(points), model.log_density(points)
        defined = np.isfinite(values) & np.isfinite(heights)
        return values[defined], heights[defined] - values[defined] - both.log_density(points[:, defined])


def _proposal(
    model: CollapsedModel, log_density: Callable[[Floats], Floats], rng: np.random.Generator
) -> Proposal | None:
    summit = climb(log_density, model.starts(rng, 2))
    if summit is None or not summit.is_alone:
        return None
    try:
        return adapt(log_density, summit.point, summit.root, pilot_size(model), rng)
    except np.linalg.LinAlgError:  # the weights rest on too few points
        return None
