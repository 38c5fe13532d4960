"""Effects whose covariance is known but for its scale, as from a phylogeny or a pedigree."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from bayeswf.compiler.graph import Node, log
from bayeswf.compiler.tape import Tape
from bayeswf.core.arrays import Floats, Ints
from bayeswf.models.statements.fields.dense import DenseField, Joint
from bayeswf.models.statements.fields.field import Precision, Sample
from bayeswf.models.statements.structure.covariances import Covariance
from bayeswf.models.statements.structure.laws import Law

ROUNDING = 1e-12  # a partial correlation this small is a 0 that was rounded, as most of a pedigree's are


class Related(DenseField):
    """The one factor is 1 over the scale. A new row's label that the file lacks is related to no other."""

    @property
    def _file(self) -> Covariance:
        return self.design.structure.covariances[self.parameter.law.option]

    @cached_property
    def _in_file(self) -> Ints:
        return self._file.find(self.design.labels(self.parameter.index, self.everywhere))

    @property
    def _typical_sd(self) -> float:
        """Unscaled, of a level of which the file says nothing."""
        return float(np.sqrt(self._file.matrix.diagonal().mean()))

    def _covariance(self, levels: Ints) -> Floats:
        places = self._in_file[levels]
        strangers = places < 0
        matrix = np.where(strangers[:, None] | strangers, 0, self._file.matrix[places[:, None], places])
        return matrix + np.diag(np.where(strangers, self._typical_sd**2, 0))

    @cached_property
    def _lower(self) -> Floats:
        return np.linalg.cholesky(self._covariance(self.levels))

    @cached_property
    def _inverse(self) -> Floats:
        root = np.linalg.inv(self._lower)
        return root.T @ root

    @property
    def content(self) -> tuple[object, ...]:
        return (self._covariance(self.levels),)

    @staticmethod
    def graphs(law: Law, arguments: Sequence[Node]) -> list[Node]:
        return [1 / arguments[0], -log(arguments[0])]

    @property
    def cases(self) -> tuple[Ints, Floats]:
        return self.sites[:1], np.zeros(1)

    def write(self, tape: Tape, cells: Sequence[Ints], total: int) -> Ints:
        tape.add(total, float(len(self.sites)), cells[1])
        return cells[0]

    def factors(self, sample: Sample) -> Floats:
        return 1 / self._argument(sample, 0)[None]

    @property
    def factor_count(self) -> int:
        return 1

    @cached_property
    def precision(self) -> Precision:
        roots = np.sqrt(self._inverse.diagonal())
        one, other = np.nonzero(np.tril(np.abs(self._inverse) > ROUNDING * np.outer(roots, roots)))
        return Precision.of(one, other, self._inverse[one, other], 0, 0)

    @property
    def roots(self) -> tuple[Ints, Floats]:
        return np.zeros(len(self.sites), dtype=np.int64), 1 / self._lower.diagonal()

    def rotation(self, information: Callable[[], Floats]) -> Floats:
        return self._lower @ np.linalg.eigh(self._lower.T @ information() @ self._lower)[1]

    def coloured(self, sample: Sample, z: Floats) -> Floats:
        return self._argument(sample, 0) * (self._lower @ z)

    def _pulls(self, sample: Sample, x: Floats) -> tuple[Floats, Floats]:
        return self._inverse @ x, self._inverse.diagonal()[:, None]

    def _joint(self, sample: Sample, levels: Ints) -> Joint:
        from scipy.linalg import solve_triangular

        others, x = self._given(sample, levels)
        lower, count = np.linalg.cholesky(self._covariance(np.concatenate([others, levels]))), len(others)
        slopes = solve_triangular(lower[:count, :count], lower[count:, :count].T, lower=True, trans="T")
        return Joint(slopes.T @ x, lower[None, count:, count:], self._argument(sample, 0))

    def unseen(self, sample: Sample, levels: Ints) -> Floats:
        """Strangers are drawn by themselves, since a table may have any number of them."""
        lacking = np.flatnonzero(
            (sample.known[self.name].find(np.arange(len(self._in_file))) < 0) & (self._in_file >= 0)
        )

        def drawn() -> Floats:
            return self._joint(sample, lacking).values(sample.noise(self.name, lacking), np.arange(sample.size))

        found, strangers = np.empty((len(levels), sample.size)), (levels < 0) | (self._in_file[levels.clip(min=0)] < 0)
        found[strangers] = self._typical_sd * self._argument(sample, 0) * sample.noise(self.name, levels[strangers])
        if not strangers.all():
            relatives = sample.remembered((self.name, "lacking"), drawn)
            found[~strangers] = relatives[np.searchsorted(lacking, levels[~strangers])]
        return found
