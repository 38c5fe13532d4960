"""Spline bases with their penalties, and the change of basis that turns a penalty into independent normal effects.

They follow Wood (2017), Generalized Additive Models, chapter 5, and Wood, Scheipl and Faraway (2013).
Where those leave a scale open it is fixed as in mgcv, so that a prior on `sds` means what it does in brms.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats, blocks
from bayeswf.core.records import record

MOST_KNOTS = 500  # of a thin plate. Its few smoothest shapes hardly change with more, whose cost is cubic


@record
class Curves:
    """Cubics between `knots`, from their `values` and `slopes` there (knots by curves). Outside they go straight on."""

    knots: Floats
    values: Floats
    slopes: Floats

    def at(self, x: Floats, cyclic: bool = False) -> Floats:
        """Points by curves."""
        knots, first, last = self.knots[:, 0], self.knots[0, 0], self.knots[-1, 0]
        x = first + (x[:, 0] - first) % (last - first) if cyclic else x[:, 0]
        inside = np.clip(x, first, last)
        left = np.clip(np.searchsorted(knots, inside) - 1, 0, len(knots) - 2)
        gap = (knots[left + 1] - knots[left])[:, None]
        u = (inside - knots[left])[:, None] / gap
        rise = self.values[left + 1] - self.values[left]
        bend = gap * ((1 - u) * self.slopes[left] - u * self.slopes[left + 1]) + (2 * u - 1) * rise
        beyond = (x - inside)[:, None] * np.where(x[:, None] < first, self.slopes[0], self.slopes[-1])
        return self.values[left] + u * rise + u * (1 - u) * bend + beyond

    def times(self, matrix: Floats) -> Self:
        return replace(self, values=self.values @ matrix, slopes=self.slopes @ matrix)


@record
class Surfaces:
    """Thin plates over two variables: `weights` of the radial function at each knot, and a `plane` (3 by surfaces)."""

    knots: Floats
    weights: Floats
    plane: Floats

    def at(self, x: Floats, cyclic: bool = False) -> Floats:
        """Points by surfaces."""
        values = _planes(x) @ self.plane
        for block in blocks(len(x), len(self.knots)):
            values[block] += _radial(x[block], self.knots) @ self.weights
        return values

    def times(self, matrix: Floats) -> Self:
        return replace(self, weights=self.weights @ matrix, plane=self.plane @ matrix)


def _planes(x: Floats) -> Floats:
    return np.column_stack([np.ones(len(x)), x])


def _radial(x: Floats, knots: Floats) -> Floats:
    squares = sum((x[:, None, axis] - knots[:, axis]) ** 2 for axis in range(x.shape[1]))
    if x.shape[1] == 1:
        return np.power(squares, 1.5) / 12
    return squares * np.log(np.where(squares, squares, 1)) / (16 * np.pi)


def thin_plate(x: Floats, knots: Floats, size: int) -> tuple[Curves | Surfaces, Floats]:
    """The `size` smoothest functions, and their penalty (Wood 2003). `x` and `knots` are points by variables."""
    if len(knots) > MOST_KNOTS:
        chosen = np.linspace(0, len(knots) - 1, MOST_KNOTS).round().astype(int)
        if knots.shape[1] > 1:  # an even stride through a grid could miss whole lines of it
            chosen = np.random.default_rng(0).choice(len(knots), MOST_KNOTS, replace=False)
        knots = knots[chosen]
    radial, planes = _radial(knots, knots), _planes(knots)
    roots, vectors = np.linalg.eigh(radial)
    kept = np.sort(np.argsort(-np.abs(roots))[:size])[::-1]
    roots, vectors, flat = roots[kept], vectors[:, kept], planes.shape[1]
    free = np.linalg.qr(vectors[:, ::-1].T @ planes, "complete")[0][::-1, flat:]
    weights = np.pad(vectors @ free, ((0, 0), (0, flat)))
    plane = np.eye(flat, size, size - flat)
    penalty = np.pad(free.T * roots @ free, (0, flat))
    functions: Curves | Surfaces = Surfaces(knots, weights, plane)
    if knots.shape[1] == 1:
        gaps = knots - knots.T
        functions = Curves(knots, radial @ weights + planes @ plane, gaps * np.abs(gaps) / 4 @ weights + plane[1])
    sizes = np.sqrt(np.mean(functions.at(x) ** 2, axis=0))
    sizes[sizes == 0] = 1
    return functions.times(np.diag(1 / sizes)), penalty / np.outer(sizes, sizes)


def cubic(knots: Floats, cyclic: bool) -> tuple[Curves, Floats]:
    """The splines that are 1 at one knot and 0 at the others, and the integral of their squared second derivatives."""
    gaps = np.diff(knots)
    count = len(gaps) if cyclic else len(knots)
    values = np.eye(count)[np.arange(len(knots)) % count]
    starts, ends = values[:-1], values[1:]
    chords = (ends - starts) / gaps[:, None]
    kinks = (starts - ends).T @ chords
    weighted = (starts.T * gaps) @ (starts / 3 + ends / 6) + (ends.T * gaps) @ (ends / 3 + starts / 6)
    inner = slice(None) if cyclic else slice(1, -1)  # a natural spline is straight at its ends
    bends = np.zeros((count, count))
    bends[inner] = np.linalg.solve(weighted[inner, inner], kinks[inner])
    slopes = chords - gaps[:, None] * ((2 * starts + ends) @ bends) / 6
    last = chords[-1] + gaps[-1] * ((starts[-1] + 2 * ends[-1]) @ bends) / 6
    return Curves(knots[:, None], values, np.vstack([slopes, last])), kinks[inner].T @ bends[inner]


def summing_to_zero(columns: Floats) -> Floats:
    """An orthonormal basis of the coefficients whose function sums to 0 over the rows."""
    return np.linalg.qr(columns.sum(axis=0)[:, None], "complete")[0][:, 1:]


def whitened(columns: Floats, penalty: Floats, rank: int) -> tuple[Floats, Floats]:
    """Two changes of basis: to the functions without a penalty, and to those whose penalty is the identity.

    The first are as large over the rows as the second are on average.
    """
    roots, vectors = np.linalg.eigh(penalty)
    flat = len(roots) - rank
    free, penalised = vectors[:, :flat], vectors[:, flat:] / np.sqrt(np.abs(roots[flat:]))
    sizes = np.linalg.norm(columns @ free, axis=0)
    return free * np.linalg.norm(columns @ penalised) / np.sqrt(rank) / np.where(sizes, sizes, 1), penalised


def principal(columns: Floats) -> Floats:
    """The rotation that makes the columns orthogonal, largest first. Independent normal effects stay so."""
    return np.linalg.eigh(columns.T @ columns)[1][:, ::-1]
