"""A linear change of coordinates that makes the posterior nearly round, from its curvature at pilot draws.

It centres and scales predictors, and separates group effects from the coefficients that they offset, for any model.
The curvature among the scalars and small plates is kept whole. A large plate keeps a block for each level, and the
largest its ties to the scalars too, so that the map costs little beside the density.
"""

from collections.abc import Sequence

import numpy as np

from bayeswf.compiler.entry import Affine, Entry
from bayeswf.core.arrays import Floats, Ints

MAX_DENSE = 200  # coordinates whose curvature is kept whole; the map costs the square of this in every gradient
MAX_TIES = 40  # scalars to which each level of the largest plate is tied
LEAST_TIE = 0.05  # a weaker tie, in squared SDs summed over the levels, gains less than it costs
MAX_SPREAD = 3.0  # coordinates are in units of their prior, and no posterior is much wider


class Curvature:
    """Minus the Hessian of the log density, by differences of its gradient, averaged over some points."""

    def __init__(self, entry: Entry, points: Floats) -> None:
        self.entry, self.points = entry, points
        self.gradient = entry.evaluate(points)[1]
        size = np.sqrt(np.mean(self.gradient**2, axis=1))  # near 1 / the conditional SD
        above_rounding = 1e-12 * np.abs(points).max(axis=1)
        self.step = np.maximum(1e-3 / np.maximum(np.nan_to_num(size), 1), above_rounding)

    def along(self, coordinates: Ints) -> Floats:
        """H times the step in these coordinates, for every coordinate."""
        step = np.zeros((len(self.step), 1))
        step[coordinates, 0] = self.step[coordinates]
        logp, slopes = self.entry.evaluate(np.hstack([self.points - step, self.points + step]))
        usable = np.isfinite(logp).reshape(2, -1).all(axis=0)
        behind, ahead = np.hsplit(slopes, 2)
        change = (behind - ahead)[:, usable]
        return np.nan_to_num(change.sum(axis=1) / (2 * max(1, int(usable.sum()))), posinf=0, neginf=0)

    def blocks(self, plate: Ints) -> Floats:
        """Levels by parameters by parameters. Levels share no row, so one step serves them all."""
        return np.stack([self.along(each)[plate] / self.step[each, None] for each in plate.T], axis=2)

    def columns(self, coordinates: Ints) -> Floats:
        """The whole column of the curvature for each of these coordinates."""
        columns = [self.along(each[None]) / self.step[each] for each in coordinates]
        return np.array(columns).reshape(-1, len(self.step)).T


def _root_of_inverse(precision: Floats) -> Floats:
    """Lower triangular A with A A' near the inverse of each matrix, also where noise has made it indefinite."""
    precision = (precision + precision.mT) / 2
    scale = 1 / np.sqrt(np.maximum(np.abs(precision.diagonal(axis1=-2, axis2=-1)), MAX_SPREAD**-2))[..., None]
    values, vectors = np.linalg.eigh(precision * scale * scale.mT)
    axes, lengths, _ = np.linalg.svd(scale * vectors / np.sqrt(np.maximum(np.abs(values), 1e-16))[..., None, :])
    return np.linalg.qr((axes * np.minimum(lengths, MAX_SPREAD)[..., None, :]).mT, mode="r").mT


def _partition(size: int, plates: Sequence[Ints]) -> tuple[Ints, list[Ints]]:
    """The coordinates whose curvature is kept whole, and the large plates, largest first."""
    wide = sorted((plate for plate in plates if plate.size), key=lambda plate: -plate.size)
    while len(wide) > 1 and size - sum(plate.size for plate in wide[:-1]) <= MAX_DENSE:
        wide.pop()
    is_dense = np.ones(size, dtype=bool)
    for plate in wide:
        is_dense[plate] = False
    return np.flatnonzero(is_dense), wide


def precondition(entry: Entry, plates: Sequence[Ints], points: Floats) -> Affine:
    """The map from round coordinates, centred on `points`: a block Cholesky factor of the inverse curvature."""
    curvature = Curvature(entry, points)
    dense, wide = _partition(entry.size, plates)
    roots = [_root_of_inverse(curvature.blocks(plate)) for plate in wide]
    parts = [(plate[:, :, None], plate[:, None, :], root) for plate, root in zip(wide, roots, strict=True)]
    if len(dense):
        columns = curvature.columns(dense)
        ties = roots[0].mT @ columns[wide[0]] if wide else np.zeros((0, 1, len(dense)))
        flat = ties.reshape(-1, len(dense))
        root = _root_of_inverse(columns[dense] - flat.T @ flat)
        parts.append((dense[:, None], dense[None, :], root))
        if wide:
            strength = ((flat @ root) ** 2).sum(axis=0)
            kept = np.argsort(-strength)[: min(MAX_TIES, np.count_nonzero(strength > LEAST_TIE))]
            parts.append((wide[0][:, :, None], dense[None, None, kept], -roots[0] @ ties @ root[:, kept]))
    return _assembled(points.mean(axis=1), parts)


def _assembled(centre: Floats, parts: Sequence[tuple[Ints, Ints, Floats]]) -> Affine:
    """From blocks of the matrix, each as rows, columns and weights that broadcast together."""
    rows, columns, weights = [], [], []
    for part in parts:
        part_rows, part_columns, part_weights = np.broadcast_arrays(*part)
        used = part_weights != 0
        rows.append(part_rows[used])
        columns.append(part_columns[used])
        weights.append(part_weights[used])
    return Affine(centre, np.concatenate(rows), np.concatenate(columns), np.concatenate(weights))


def log_volume(affine: Affine) -> float:
    """The log of the map's determinant."""
    return float(np.log(np.abs(affine.weights[affine.rows == affine.columns])).sum())


def transposed(affine: Affine) -> Affine:
    """The linear part's transpose, which takes a gradient to the round coordinates."""
    return Affine(np.zeros_like(affine.centre), affine.columns, affine.rows, affine.weights)


def undo(affine: Affine, position: Floats) -> Floats:
    """The inverse of `affine.apply`, by substitution: each pass solves the rows that wait for no other."""
    on_diagonal = affine.rows == affine.columns
    diagonal = np.empty((len(position), 1))
    diagonal[affine.rows[on_diagonal], 0] = affine.weights[on_diagonal]
    rows, columns, weights = (part[~on_diagonal] for part in (affine.rows, affine.columns, affine.weights))
    rest = position - affine.centre[:, None]
    while len(rows):
        waiting = np.zeros(len(rest), dtype=bool)
        waiting[rows] = True
        ready = ~waiting[columns]
        solved = columns[ready]
        np.subtract.at(rest, rows[ready], weights[ready, None] * rest[solved] / diagonal[solved])
        rows, columns, weights = rows[~ready], columns[~ready], weights[~ready]
    return rest / diagonal
