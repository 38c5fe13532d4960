"""A Gaussian process. Its values at some of its levels, the knots, have the exact prior at every length scale.

With few levels, all are knots. Otherwise the rest are interpolated with fixed weights, so that the model stays linear
in a short vector; `refinement.py` judges that after the fit. New points beyond the knots' reach are drawn given them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayeswf.compiler.graph import Node, log, square, where
from bayeswf.compiler.tape import Tape
from bayeswf.core.arrays import Bools, Floats, Ints, blocks
from bayeswf.models.statements.fields.dense import DenseField, Joint
from bayeswf.models.statements.fields.field import DISTANCE, Precision, Sample
from bayeswf.models.statements.fields.knots import Kriging, correlation, correlations, distances, farthest_first
from bayeswf.models.statements.structure.covariances import JITTER
from bayeswf.models.statements.structure.fields import learnt_key, positions
from bayeswf.models.statements.structure.laws import Law
from bayeswf.stats.ordering import Ordering

ALL_KNOTS = 1.55  # with up to this many levels for each knot asked for, an exact process costs little more
FIRST_SCALES = (4, 8, 32)  # for which the weights are made before any fit, in distances from a level to its knot
SCALE_QUANTILES = (0.02, 0.5, 0.98)  # of the draws of the length scale, for which they are made afterwards
REACH = 2  # a new point is interpolated if it is left no more than this times the variance of the worst training level
NEGLIGIBLE = 10 * JITTER  # a share of the variance
MOST_FURTHER = 200  # knots among new points. Past these, what is left at each point is drawn as if it were independent
MOST_REPORTED = 1000  # levels. Of a process with more, the results show the knots


class Process(DenseField):
    """The factors are the entries of the inverse correlation matrix, then 1 over the variance, then the roots.

    What is learnt of it is the number of knots, and then any length scales for which the weights are made.
    """

    @property
    def kernel(self) -> str:
        return self.parameter.law.option

    @cached_property
    def points(self) -> Floats:
        """Levels by inputs."""
        return np.column_stack([positions(self.design, item, self.everywhere) for item in self.parameter.index])

    @cached_property
    def _chosen(self) -> tuple[Ints, float]:
        count = int(self.design.encoding.learnt[learnt_key(self.name)][0])
        if len(self.trained) <= ALL_KNOTS * count:
            return np.arange(len(self.trained)), 0.0
        return farthest_first(self.points[self.levels_of(self.trained)], count)

    @property
    def spacing(self) -> float:
        """About the distance between neighbouring knots, where there is interpolation."""
        return 2 * self._chosen[1]

    @cached_property
    def sites(self) -> Ints:
        return self.trained[self._chosen[0]]

    @property
    def reported(self) -> Ints:
        return self.trained if len(self.trained) <= MOST_REPORTED else self.sites

    @cached_property
    def between_knots(self) -> Ints:
        """The training levels that are interpolated."""
        return np.setdiff1d(self.levels_of(self.trained), self.levels)

    @cached_property
    def kriging(self) -> Kriging:
        scales = self.design.encoding.learnt[learnt_key(self.name)][1:]
        return Kriging(
            self.kernel, scales or [self._chosen[1] * each for each in FIRST_SCALES], self.points[self.levels]
        )

    @cached_property
    def interpolation(self) -> Floats:
        if not len(self.between_knots):
            return np.empty((0, len(self.sites)))
        return self.kriging.weights(self.points[self.between_knots])

    @cached_property
    def is_free(self) -> Bools:
        """Where there is interpolation, a knot moves its neighbours."""
        defined = np.isfinite(self.points).all(axis=1)
        if not len(self.between_knots):
            return defined
        left = self.kriging.left(np.nan_to_num(self.points))
        return defined & (left > max(REACH * left[self.between_knots].max(), NEGLIGIBLE))

    def places(self, levels: Ints) -> Ints:
        interpolated = len(self.levels) + np.searchsorted(self.between_knots, levels)
        return np.where(np.isin(levels, self.levels), np.searchsorted(self.levels, levels), interpolated)

    @property
    def content(self) -> tuple[object, ...]:
        return self.points[self.levels_of(self.trained)], list(self.design.encoding.learnt[learnt_key(self.name)])

    @cached_property
    def _ordering(self) -> Ordering:
        return Ordering.of(len(self.sites), *np.tril_indices(len(self.sites)), last=np.arange(len(self.sites)))

    @cached_property
    def _apart(self) -> Floats:
        return distances(self.points[self.levels], self.points[self.levels])

    @staticmethod
    def graphs(law: Law, arguments: Sequence[Node]) -> list[Node]:
        sd, scale = arguments
        return [where(DISTANCE > 0, correlation(law.option, DISTANCE / scale), 1 + JITTER), 1 / square(sd), -log(sd)]

    @property
    def cases(self) -> tuple[Ints, Floats]:
        rows, columns = self._ordering.rows, self._ordering.columns
        return self.sites[rows], self._apart[rows, columns]

    def write(self, tape: Tape, cells: Sequence[Ints], total: int) -> Ints:
        lower = tape.copy(cells[0])
        tape.factor(self._ordering, lower, total)
        tape.add(total, float(len(self.sites)), cells[2][0])
        return np.append(tape.inverse(self._ordering, lower), cells[1][0])

    def length_scales(self, sample: Sample) -> Floats:
        return self._argument(sample, 1)

    def sds(self, sample: Sample) -> Floats:
        return self._argument(sample, 0)

    def _lowers(self, sample: Sample, apart: Floats) -> Iterator[tuple[int, Floats]]:
        """Each draw, and the Cholesky factor of the correlations at these distances, which is NaN if it has none."""
        from scipy.linalg.lapack import dpotrf

        scales, jitter = self.length_scales(sample), JITTER * np.eye(len(apart))
        for part in blocks(sample.size, apart.size):
            matrices = correlations(self.kernel, apart / scales[part, None, None]) + jitter
            for draw, matrix in enumerate(matrices, part.start):
                lower, failed = dpotrf(matrix.T, lower=True, overwrite_a=True)
                yield draw, np.full_like(lower, np.nan) if failed else lower

    def _inverses(self, sample: Sample) -> Iterator[tuple[int, Floats, Floats]]:
        """Each draw, the diagonal of the knots' Cholesky factor, and the lower triangle of the inverse correlations."""
        from scipy.linalg.lapack import dpotri

        for draw, lower in self._lowers(sample, self._apart):
            yield draw, lower.diagonal(), dpotri(lower, lower=True)[0]

    @np.errstate(all="ignore")
    def factors(self, sample: Sample) -> Floats:
        found, count, sds = np.empty((sample.size, self.factor_count)), len(self._ordering.rows), self.sds(sample)
        entries = self._ordering.columns * len(self.sites) + self._ordering.rows
        for draw, diagonal, inverse in self._inverses(sample):
            found[draw, :count], found[draw, count + 1 :] = inverse.ravel("F")[entries], 1 / (sds[draw] * diagonal)
        found[:, count] = sds**-2.0
        return found.T

    @property
    def factor_count(self) -> int:
        return len(self._ordering.rows) + 1 + len(self.sites)

    @cached_property
    def precision(self) -> Precision:
        count = len(self._ordering.rows)
        return Precision.of(self._ordering.rows, self._ordering.columns, 1.0, np.arange(count), count)

    @property
    def roots(self) -> tuple[Ints, Floats]:
        return len(self._ordering.rows) + 1 + np.arange(len(self.sites)), np.ones(len(self.sites))

    def coloured(self, sample: Sample, z: Floats) -> Floats:
        return self.sds(sample) * np.array([lower @ z[:, draw] for draw, lower in self._lowers(sample, self._apart)]).T

    def _pulls(self, sample: Sample, x: Floats) -> tuple[Floats, Floats]:
        pull, diagonal = np.empty_like(x), np.empty_like(x)
        for draw, _, inverse in self._inverses(sample):
            diagonal[:, draw] = inverse.diagonal()
            pull[:, draw] = inverse @ x[:, draw] + x[:, draw] @ inverse - diagonal[:, draw] * x[:, draw]
        return pull, diagonal

    def _regressions(self, sample: Sample, levels: Ints) -> Iterator[tuple[int, Floats, Floats]]:
        """Each draw, these levels' mean given the others, and the root of their unscaled covariance."""
        from scipy.linalg.blas import dtrsv

        others, x = self._given(sample, levels)
        points, count = self.points[np.concatenate([others, levels])], len(others)
        padded = np.vstack([x, np.zeros((len(levels), sample.size))]).T
        for draw, lower in self._lowers(sample, distances(points, points)):
            white = dtrsv(lower, padded[draw], lower=True)[:count]
            yield draw, lower[count:, :count] @ white, lower[count:, count:]

    def _joint(self, sample: Sample, levels: Ints) -> Joint:
        means, roots = np.empty((len(levels), sample.size)), np.empty((sample.size, len(levels), len(levels)))
        for draw, mean, root in self._regressions(sample, levels):
            means[:, draw], roots[draw] = mean, root
        return Joint(means, roots, self.sds(sample))

    def unseen(self, sample: Sample, levels: Ints) -> Floats:
        found, free = np.empty((len(levels), sample.size)), self.is_free[levels]
        if not free.all():
            is_trained = np.isin(levels[~free], self.between_knots).all()
            near = levels[~free]
            weights = (
                self.interpolation[np.searchsorted(self.between_knots, near)]
                if is_trained
                else self.kriging.weights(np.nan_to_num(self.points[near]))
            )
            found[~free] = weights @ self._given(sample, levels[:0])[1]
        if free.any():
            found[free] = self._beyond(sample, levels[free])
        return found

    def _beyond(self, sample: Sample, levels: Ints) -> Floats:
        """Further knots are drawn among all the free levels that the sample lacks, and the rest interpolated."""
        others, x = self._given(sample, levels[:0])
        scales = np.quantile(self.length_scales(sample), SCALE_QUANTILES).tolist()
        kriging = Kriging(self.kernel, scales, self.points[others])

        def chosen() -> Floats:
            lacking = np.setdiff1d(np.flatnonzero(self.is_free), others)
            return lacking[kriging.further(self.points[lacking], NEGLIGIBLE, MOST_FURTHER)].astype(np.float64)

        def drawn() -> Floats:
            values, sds = sample.noise(self.name, further), self.sds(sample)
            for draw, mean, root in self._regressions(sample, further) if len(further) else ():
                values[:, draw] = mean + sds[draw] * (root @ values[:, draw])
            return values

        further = sample.remembered((self.name, "further knots"), chosen).astype(np.int64)
        at_further = sample.remembered((self.name, "at further knots"), drawn)
        wider = replace(kriging, knots=self.points[np.concatenate([others, further])])
        found, left = wider.weights(self.points[levels]) @ np.vstack([x, at_further]), wider.left(self.points[levels])
        if (rough := left > 2 * NEGLIGIBLE).any():
            found[rough] += np.sqrt(left[rough, None]) * self.sds(sample) * sample.noise(self.name, levels[rough])
        is_knot = np.isin(levels, further)
        found[is_knot] = at_further[np.searchsorted(further, levels[is_knot])]
        return found
