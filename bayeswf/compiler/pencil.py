"""Dense normal vectors whose precisions are weighted sums of only two matrices, as in a regression on many predictors.

One change of basis makes both diagonal (Golub and Van Loan 2013, section 8.7), so that no draw needs a factorisation.
"""

import math

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record

BLAS_GAIN = 10  # how many multiplications of a matrix product take the time of one of ours
COORDINATE_WORK = 30  # in multiplications, for NumPy's passes over one coordinate


@record(eq=False)
class Pencil:
    """As `NormalVectors`, where x = `basis` u. Each of the rest is rows by the `used` weights, and gives one part of M.

    In terms of u, those are its diagonal, its last row, and its corner.
    """

    basis: Floats
    log_volume: float
    used: Ints
    diagonal: Floats
    last_row: Floats
    corner: Floats

    @classmethod
    def of(cls, size: int, one: Ints, other: Ints, weight_of: Ints, values: Floats) -> "Pencil | None":
        """From the items of M, in which the appended 1 is coordinate `size`. None unless x has just two weights."""
        low, high = np.minimum(one, other), np.maximum(one, other)
        used, column = np.unique(weight_of, return_inverse=True)
        if len(pair := np.unique(column[high < size])) != 2 or len(used) > size:
            return None
        edge, matrices = np.zeros((size + 1, len(used))), []
        np.add.at(edge, (low[high == size], column[high == size]), values[high == size])
        for each in pair:
            own = (high < size) & (column == each)
            upper = np.bincount(low[own] * size + high[own], values[own], size**2).reshape(size, size)
            matrices.append(upper + np.triu(upper, 1).T)
        first, second = matrices
        if not (shared := (first.diagonal() > 0) & (second.diagonal() > 0)).any():
            return None
        balance = np.median(first.diagonal()[shared] / second.diagonal()[shared])  # or rounding would swamp one
        try:
            whitening = np.linalg.inv(root := np.linalg.cholesky(first + balance * second))
        except np.linalg.LinAlgError:
            return None
        basis = whitening.T @ np.linalg.eigh(whitening @ first @ whitening.T)[1]
        diagonal = np.zeros((size, len(used)))
        for each, matrix in zip(pair, matrices, strict=True):
            diagonal[:, each] = np.maximum((basis * (matrix @ basis)).sum(axis=0), 0)
        return cls(basis, -float(np.log(root.diagonal()).sum()), used, diagonal, basis.T @ edge[:-1], edge[-1])

    @property
    def size(self) -> int:
        return len(self.basis)

    @property
    def work(self) -> float:
        return COORDINATE_WORK * self.size + self.size**2 / BLAS_GAIN

    def in_basis(self, weights: Floats) -> tuple[Floats, Floats]:
        """The means and the variances of u, each as coordinates by vectors."""
        variances = 1 / (self.diagonal @ weights[self.used])
        return -(self.last_row @ weights[self.used]) * variances, variances

    def means(self, weights: Floats) -> Floats:
        return self.basis @ self.in_basis(weights)[0]

    def integrate(self, weights: Floats, rng: np.random.Generator | None = None) -> tuple[Floats, Floats]:
        means, variances = self.in_basis(weights)
        logs = (np.log(2 * math.pi * variances) + means**2 / variances).sum(axis=0) - self.corner @ weights[self.used]
        drawn = self.basis @ rng.normal(means, np.sqrt(variances)) if rng else means[:0]
        return logs / 2 + self.log_volume, drawn
