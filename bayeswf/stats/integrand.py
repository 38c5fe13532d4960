"""A log integrand that is a sum of terms, each of which depends on few coordinates, for many draws at once.

Points are coordinates by points by draws, and the last axis always lines up with an array of draw numbers.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints, blocks, members
from bayeswf.stats.cholesky import Pattern

type Terms = Callable[[Floats, Ints], Floats]


class Integrand:
    """`terms(z, draws)` is terms by draws. `touches` (terms by parameters) holds each term's coordinates, or -1.

    Coordinates that no chain of terms links are separate `parts`, whose integrals multiply. All parts are worked on
    in the same calls, so a hundred independent effects cost as many calls as one.
    """

    def __init__(self, terms: Terms, touches: Ints, size: int) -> None:
        self._terms, self.size = terms, size
        self.touches = touches[:, (touches >= 0).any(axis=0)]
        self.part_of = _parts(self.touches, size)
        self.parts = members(self.part_of)
        self._terms_of_part = members(self.part_of[self.touches.max(axis=1).clip(0)])
        self.axes = np.array([np.isin(np.arange(size), column) for column in self.touches.T], dtype=float).T
        self._pairs = [pair for pair in combinations(range(self.axes.shape[1]), 2) if self._sharing(pair)]
        self.pattern = Pattern(size, [link for pair in self._pairs for link, _ in self._sharing(pair)])

    @property
    def width(self) -> int:
        """The most coordinates in one part."""
        return max(map(len, self.parts))

    def without(self, dropped: Ints) -> Self:
        """The same integrand with these terms set to 0."""

        def terms(z: Floats, draws: Ints) -> Floats:
            values = self._terms(z, draws)
            values[dropped] = 0
            return values

        other = copy(self)
        other._terms = terms
        return other

    def terms(self, z: Floats, draws: Ints) -> Floats:
        """Terms by points by draws."""
        values = self._terms(np.ascontiguousarray(z).reshape(self.size, -1), np.tile(draws, z.shape[1]))
        return values.reshape(len(values), *z.shape[1:])

    def log_value(self, z: Floats, draws: Ints) -> Floats:
        """Parts by points by draws. Where the model is undefined, the integrand is 0."""
        pieces = blocks(z.shape[1], len(self.touches) * len(draws))
        return np.concatenate([self._total(self.terms(z[:, piece], draws)) for piece in pieces], axis=1)

    def by_part(self, values: Floats) -> Floats:
        """Sum what is given for each coordinate."""
        return _sums(values, self.parts)

    def derivatives(self, z: Floats, step: Floats, draws: Ints) -> tuple[Floats, Floats, Floats]:
        """Each part's value, the gradient, and the entries of minus the Hessian, at `z` (coordinates by draws).

        All levels of one parameter take their central difference together, since no term depends on two of them.
        """
        values = self.terms(z[:, None] + self._stencil[:, :, None] * step[:, None], draws)
        up, down = np.split(values[:, 1:], 2, axis=1)
        slopes, bends = (up - down) / 2, 2 * values[:, :1] - up - down
        gradient, curvature = np.zeros_like(z), np.zeros((self.pattern.entries, len(draws)))
        for axis, sharing in enumerate(self._singles):
            for coordinates, terms in sharing:
                at = coordinates[0]
                gradient[at] = slopes[terms, axis].sum(axis=0) / step[at]
                curvature[at] = bends[terms, axis].sum(axis=0) / step[at] ** 2
        for number, pair in enumerate(self._pairs):
            together = len(self._singles) + number  # the move of the stencil along both axes at once
            mixed = (bends[:, together] - bends[:, pair[0]] - bends[:, pair[1]]) / 2
            for coordinates, terms in self._doubles[number]:
                one, other = coordinates
                curvature[self.pattern.entry(one, other)] = mixed[terms].sum(axis=0) / (step[one] * step[other])
        return self._total(values[:, 0]), gradient, curvature

    def _total(self, terms: Floats) -> Floats:
        total = _sums(terms, self._terms_of_part)
        return np.where(total < np.inf, total, -np.inf)

    @cached_property
    def _stencil(self) -> Floats:
        """Coordinates by moves: none, then up each axis and each linked pair of axes, then down the same."""
        moves = np.column_stack([self.axes, *(self.axes[:, pair].sum(axis=1) for pair in self._pairs)])
        return np.column_stack([np.zeros(self.size), moves, -moves])

    @cached_property
    def _singles(self) -> list[list[tuple[list[int], Ints]]]:
        return [self._sharing([axis]) for axis in range(self.axes.shape[1])]

    @cached_property
    def _doubles(self) -> list[list[tuple[list[int], Ints]]]:
        return [self._sharing(pair) for pair in self._pairs]

    def _sharing(self, parameters: Sequence[int]) -> list[tuple[list[int], Ints]]:
        """Each choice of one coordinate from each of these parameters, with the terms that depend on them all."""
        touched = self.touches[:, parameters]
        terms = np.flatnonzero((touched >= 0).all(axis=1))
        groups = members(np.ravel_multi_index(tuple(touched[terms].T), (self.size,) * len(parameters)))
        return [(touched[terms[group[0]]].tolist(), terms[group]) for group in groups]


def lay_out(moves: Bools) -> Ints:
    """`touches` from coordinates by terms: each coordinate in the first column where it shares no term with another."""
    columns: list[Ints] = []
    for coordinate, touched in enumerate(moves):
        free = next((column for column in columns if (column[touched] < 0).all()), None)
        if free is None:
            free = np.full(len(touched), -1)
            columns.append(free)
        free[touched] = coordinate
    return np.column_stack(columns)


def _sums(values: Floats, groups: Sequence[Ints]) -> Floats:
    if len(groups) == 1:
        return values.sum(axis=0, keepdims=True)
    return np.array([values[group].sum(axis=0) for group in groups])


def _parts(touches: Ints, size: int) -> Ints:
    """Number the connected sets of coordinates, by passing the least label along the terms until none changes."""
    labels = np.arange(size + 1)
    while True:
        before = labels.copy()
        np.minimum.at(labels, touches, labels[touches].min(axis=1, keepdims=True).repeat(touches.shape[1], axis=1))
        labels[size] = size
        if (labels == before).all():
            return np.unique(labels[:size], return_inverse=True)[1]
