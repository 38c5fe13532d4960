"""A linear change of coordinates that makes the posterior nearly round, from its curvature at pilot draws.

It centres and scales predictors, and separates group effects from the coefficients that they offset, for any model.
The curvature among the scalars is kept whole. Nested levels and the steps of a series get a sparse Cholesky factor,
and the strongest of their ties to the scalars, so that the map costs little beside the density. Large crossed factors
have no sparse factor: each gets its own, and the few directions in which they offset each other are then stretched.
"""

import numpy as np

from bayeswf.compiler.affine import Affine, Shears
from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats, Ints
from bayeswf.inference.curvature import MAX_SPREAD, STEP, Curvature
from bayeswf.inference.sparsity import Part, Sparsity

MAX_TIES = 40  # scalars to which each level of the largest part is tied
LEAST_TIE = 0.05  # a weaker tie, in squared SDs summed over the levels, gains less than it costs
SEARCHED_DIRECTIONS = 40  # Lanczos steps. The few curvatures that lie far from all the rest are found first
MOST_STRETCHES = 10  # each costs three steps for every coordinate
LEAST_STRETCH = 1.7  # in SDs, either way; less would not halve a trajectory


def precondition(entry: Entry, sparsity: Sparsity, points: Floats) -> Affine:
    """The map from round coordinates, centred on `points`: a square root of the inverse curvature."""
    curvature, partition = Curvature(entry, points), sparsity.partition
    dense, tangled, scale = partition.dense, partition.tangled, np.empty(entry.size)
    factors, shears = [curvature.factor(part) for part in partition.parts], []
    for part, (_, lower) in zip(partition.parts, factors, strict=True):
        scale[part.coordinates] = 1 / lower[part.ordering.diagonal]
        shears.append(_substitution(part, lower))
    if len(tangled):
        widest = MAX_SPREAD * curvature.unit[tangled]
        scale[tangled] = np.maximum(np.abs(curvature.rough_diagonal(tangled)), widest**-2) ** -0.5
    if len(dense):
        columns = curvature.columns(dense)
        ties = np.zeros((0, len(dense)))
        if factors:
            tied, (cholesky, lower) = partition.parts[0].coordinates, factors[0]
            ties = cholesky.solve(lower, columns[tied])
        root = _root_of_inverse(columns[dense] - ties.T @ ties, curvature.unit[dense])
        scale[dense] = root.diagonal()
        if factors:
            kept = _strongest(ties @ root)
            weights = -cholesky.colour(lower, ties @ root[:, kept]) / scale[dense[kept]]
            shears.append(_rectangle(tied, dense[kept], weights))
        shears.append(_triangle(dense, root / scale[dense]))
    affine = Affine(points.mean(axis=1), scale, Shears.of(*shears))
    return affine if partition.is_complete else _stretched(affine, curvature)


def _root_of_inverse(precision: Floats, unit: Floats) -> Floats:
    """Lower triangular A with A A' near the matrix's inverse, also where noise has made it indefinite."""
    precision = (precision + precision.T) / 2 * np.outer(unit, unit)
    scale = 1 / np.sqrt(np.maximum(np.abs(precision.diagonal()), MAX_SPREAD**-2))[:, None]
    values, vectors = np.linalg.eigh(precision * scale * scale.T)
    axes, lengths, _ = np.linalg.svd(scale * vectors / np.sqrt(np.maximum(np.abs(values), 1e-16)))
    root = np.linalg.qr((axes * np.minimum(lengths, MAX_SPREAD)).T, mode="r").T
    return unit[:, None] * root * np.sign(root.diagonal())


def _strongest(ties: Floats) -> Ints:
    strength = (ties**2).sum(axis=0)
    return np.argsort(-strength)[: min(MAX_TIES, np.count_nonzero(strength > LEAST_TIE))]


def _substitution(part: Part, lower: Floats) -> Shears:
    """The inverse of L', once each coordinate has been divided by its pivot."""
    ordering = part.ordering
    below = np.flatnonzero(ordering.rows != ordering.columns)[::-1]
    solved, known = ordering.columns[below], ordering.rows[below]
    return Shears(part.coordinates[solved], part.coordinates[known], -lower[below] / lower[ordering.diagonal[solved]])


def _rectangle(rows: Ints, columns: Ints, weights: Floats) -> Shears:
    """Along diagonals, so that no step waits for the one before it, nor does in the transpose."""
    row = np.arange(len(rows))
    column = (np.arange(len(columns))[:, None] + row) % max(len(columns), 1)
    return Shears.of((rows, columns[column], weights[row, column]))


def _triangle(coordinates: Ints, unit_lower: Floats) -> Shears:
    """Along antidiagonals from the last, for the same reason. Each coordinate is then read before it is changed."""
    row, column = np.tril_indices(len(coordinates), -1)
    order = np.argsort(-(row + column), kind="stable")
    return Shears(coordinates[row[order]], coordinates[column[order]], unit_lower[row, column][order])


def _stretched(affine: Affine, curvature: Curvature) -> Affine:
    """With the directions that the map leaves much too wide or too narrow set right."""
    values, directions = _extreme_curvatures(affine, curvature)
    widths = np.linalg.norm(affine.linear().apply(directions) / curvature.unit[:, None], axis=0)
    factors = np.maximum(np.abs(values), np.minimum(widths / MAX_SPREAD, 1) ** 2) ** -0.5
    worst = np.argsort(-np.abs(np.log(factors)))[:MOST_STRETCHES]
    worst = worst[np.abs(np.log(factors[worst])) > np.log(LEAST_STRETCH)]
    stretches = Shears.of(*(_stretch(directions[:, each], factors[each]) for each in worst))
    return Affine(affine.centre, affine.scale, Shears.of(stretches.scaled(affine.scale), affine.shears))


def _extreme_curvatures(affine: Affine, curvature: Curvature) -> tuple[Floats, Floats]:
    """Approximate eigenvalues and eigenvectors of the curvature in the map's coordinates, by Lanczos's method."""
    size, linear, transposed = len(affine.scale), affine.linear(), affine.transposed()
    length = STEP * np.sqrt(size)
    basis, images = np.zeros((2, min(SEARCHED_DIRECTIONS, size), size))
    rng = np.random.default_rng(0)
    following = rng.normal(size=size)
    for count in range(len(basis)):
        for _ in range(2):  # once leaves too much rounding
            following = following - (basis @ following) @ basis
        basis[count] = following / np.linalg.norm(following)
        change = curvature.times(linear.apply(length * basis[count, :, None])[:, 0])
        images[count] = transposed.apply(change[:, None])[:, 0] / length
        following = images[count] + 1e-9 * rng.normal(size=size)  # or it could lie wholly within the basis
    projected = basis @ images.T
    values, vectors = np.linalg.eigh((projected + projected.T) / 2)
    return values, basis.T @ vectors


def _stretch(direction: Floats, factor: float) -> Shears:
    """u + (factor - 1) e (e . u), for a unit vector e. Its largest coordinate holds the product meanwhile."""
    pivot = int(np.abs(direction).argmax())
    others = np.delete(np.arange(len(direction)), pivot)
    ratios = direction[others] / direction[pivot]
    return Shears.of(
        (pivot, others, ratios),
        (others, pivot, (factor - 1) * direction[others] * direction[pivot]),
        (pivot, pivot, factor - 1),
        (pivot, others, -ratios),
    )
