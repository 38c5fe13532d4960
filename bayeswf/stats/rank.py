"""Which columns of a sparse design are exact combinations of others."""

from collections.abc import Sequence

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.core.sparse import SparseRows

SUSPECT = 1e-9  # an eigenvalue of the scaled cross-products; their rounding error is far smaller
DEPENDENT = 1e-10  # the length of a combination of unit columns that only rounding keeps from 0
INVOLVED = 1e-8  # the least entry of the projection on the null space that is not rounding


@record
class Aliased:
    """Columns that are tied together, and a basis (those columns by vectors) of their combinations that give 0."""

    columns: Ints
    null: Floats


def aliased(design: Sequence[SparseRows], width: int) -> list[Aliased]:
    """The separate sets of dependent columns, among `width`. A column of zeros is a set by itself."""
    cross = np.zeros((width, width))
    for block in design:
        block.add_cross_products(cross)
    lengths = np.sqrt(np.where(cross.diagonal() > 0, cross.diagonal(), 1))
    null = _null_space(design, cross / lengths / lengths[:, None], lengths)
    found = []
    for columns in _tied(null):
        directions, sizes, _ = np.linalg.svd(null[columns], full_matrices=False)
        found.append(Aliased(columns, directions[:, sizes > 0.5] / lengths[columns, None]))
    return found


def _null_space(design: Sequence[SparseRows], cross: Floats, lengths: Floats) -> Floats:
    """An orthonormal basis for columns of unit length.

    Cross-products lose half the digits, so they only name suspects. The design itself then tells a dependence from a
    strong correlation, such as that of a year with its square.
    """
    try:
        np.linalg.cholesky(cross - SUSPECT * np.eye(len(cross)))
    except np.linalg.LinAlgError:
        eigenvalues, vectors = np.linalg.eigh(cross)
        suspects = vectors[:, eigenvalues < SUSPECT]
        square = np.zeros((suspects.shape[1], suspects.shape[1]))  # so that few rows still give every direction
        images = np.vstack([square, *(block.times(suspects / lengths[:, None]) for block in design)])
        _, sizes, directions = np.linalg.svd(images, full_matrices=False)
        return suspects @ directions[sizes < DEPENDENT].T
    return np.empty((len(cross), 0))


def _tied(null: Floats) -> list[Ints]:
    """The connected sets of columns in the projection on the null space, which no choice of basis changes."""
    involved = np.flatnonzero(np.square(null).sum(axis=1) > INVOLVED)
    linked = np.abs(null[involved] @ null[involved].T) > INVOLVED
    waiting, sets = np.ones(len(involved), dtype=bool), []
    while waiting.any():
        members = linked[waiting.argmax()]
        while (wider := linked[members].any(axis=0)).sum() > members.sum():
            members = wider
        sets.append(involved[members])
        waiting &= ~members
    return sets
