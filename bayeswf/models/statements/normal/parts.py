"""The vector in parts that are each quick to factor, where crossed factors make the whole too dear.

Each part has one large factor, those in which it is nested, and the coefficients, with all of which it would otherwise
mix slowly (Papaspiliopoulos, Roberts and Zanella 2020). A small factor that crosses them all is in every part.
"""

import numpy as np

from bayeswf.compiler.normal_vectors import NormalVectors, WeightedSums
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.statements.normal.system import System
from bayeswf.models.statements.structure.structure import Index

SMALL = 40  # coordinates on an axis; so few add little to any part
NESTED = 2  # times the links that strict nesting would make, up to which two axes share a part


@record(eq=False)
class Part:
    """Some `coordinates` of the vector, given the rest.

    `outer` sums the cross-products with the rest, for each pair of a weight and a coordinate. Each sum is a further
    weight of `vectors`, once it is multiplied by that weight, and by that coordinate unless it is in the part.
    """

    coordinates: Ints
    vectors: NormalVectors
    outer: WeightedSums
    weight_of: Ints
    multiplier_of: Ints

    @classmethod
    def of(cls, system: System, coordinates: Ints) -> "Part | None":
        if (vectors := system.vectors_of(coordinates)) is None:
            return None
        cross, last = system.cross_products, system.size
        row_of = np.full(last + 1, len(coordinates))
        row_of[coordinates] = np.arange(len(coordinates))
        is_outside = np.append(row_of[:last] == len(coordinates), False)
        used = is_outside[cross.one] | is_outside[cross.other]
        one, other = cross.one[used], cross.other[used]
        near, far = np.where(is_outside[other], one, other), np.where(is_outside[other], other, one)
        twice = (row_of[near] == len(coordinates)) & (near != far)  # the corner has no mirror image
        keys, places = np.unique(system.weight_of[used] * (last + 1) + near, return_inverse=True)
        weight_of, near = np.divmod(keys, last + 1)
        outer = WeightedSums(len(keys), places, far, cross.values[used] * (1 + twice), last + 1)
        multiplier_of = np.where(is_outside[near], near, last)
        return cls(coordinates, vectors.with_pulls(row_of[near]), outer, weight_of, multiplier_of)

    def weights(self, weights: Floats, v: Floats) -> Floats:
        """The system's, and then the pulls of the rest of `v`. That has a 1 appended, and its columns repeat."""
        sums = self.outer(v) * v.take(self.multiplier_of, axis=0)
        return np.vstack([weights, _repeated(sums, weights.shape[1]) * weights.take(self.weight_of, axis=0)])

    def replaced(self, v: Floats, drawn: Floats) -> Floats:
        """`v`, whose columns repeat, with these values for the part."""
        sources = np.arange(len(v))
        sources[self.coordinates] = len(v) + np.arange(len(drawn))
        return np.vstack([_repeated(v, drawn.shape[1]), drawn]).take(sources, axis=0)


def _repeated(columns: Floats, count: int) -> Floats:
    """As `np.tile`. On so few columns that is slow, as is indexing with brackets."""
    return columns.repeat(count // columns.shape[1], axis=0).reshape(len(columns), count)


def parts_of(system: System) -> list[Part]:
    """Each coordinate is in at least one. There are none if the vector does not come apart."""
    structure, axes = system.layout.design.structure, dict[Index, int]()
    axis_of = np.empty(system.size, dtype=np.int64)
    widths: dict[int, int] = {}  # the parameters on each axis
    first = 0
    for term in system.terms.priors:
        axis, count = axes.setdefault(structure.index_of(term.name), len(axes)), len(system.layout.levels[term.name])
        axis_of[first : first + count], widths[axis] = axis, widths.get(axis, 0) + 1
        first += count
    sizes, links = np.bincount(axis_of), _links(system, axis_of)
    large = [axis for axis in np.argsort(-sizes).tolist() if sizes[axis] > SMALL and axis != axes.get(())]

    def are_nested(finer: int, coarser: int) -> bool:
        return bool(links[finer, coarser] <= NESTED * sizes[finer] * widths[coarser])

    families: list[list[int]] = []
    for axis in large:
        if own := next((each for each in families if all(are_nested(finer, axis) for finer in each)), None):
            own.append(axis)
        else:
            families.append([axis])
    if len(families) < 2:
        return []
    leaders = [own[0] for own in families]
    for axis in set(range(len(sizes))) - set(large):
        inner = [own for own, leader in zip(families, leaders, strict=True) if are_nested(leader, axis)]
        for own in families if axis == axes.get(()) or not inner else inner:
            own.append(axis)
    parts = [Part.of(system, np.flatnonzero(np.isin(axis_of, own))) for own in families]
    return [part for part in parts if part] if all(parts) else []


def balanced(system: System, weights: Floats, v: Floats) -> Floats:
    """`v`, which has a 1 appended, with a shift of each parameter that has many levels: those of least squares."""
    counts = np.array([*(len(system.layout.levels[term.name]) for term in system.terms.priors), 1])
    cross, owner = system.cross_products, np.repeat(np.arange(len(counts)), counts)
    values = cross.values * weights[system.weight_of] * np.where(cross.one == cross.other, 0.5, 1)
    one, other, size = owner[cross.one], owner[cross.other], len(counts)
    half = np.bincount(one * size + other, values, size**2).reshape(size, size)
    slopes = np.bincount(one, values * v[cross.other], size) + np.bincount(other, values * v[cross.one], size)
    large, shifts = np.flatnonzero(counts > SMALL), np.zeros(size)
    shifts[large] = np.linalg.solve((half + half.T)[np.ix_(large, large)], -slopes[large])
    return v + shifts[owner]


def _links(system: System, axis_of: Ints) -> Ints:
    """Axes by axes: how many cross-products join the two."""
    cross, count = system.cross_products, axis_of.max() + 1
    inner = (cross.one < system.size) & (cross.other < system.size)
    links = np.bincount(axis_of[cross.one[inner]] * count + axis_of[cross.other[inner]], minlength=count**2)
    return np.asarray(links.reshape(count, count) + links.reshape(count, count).T)
