"""Cholesky factors of thousands of small matrices that share one sparse pattern, which LAPACK would take in turn.

A matrix is stored as entries by draws, the diagonal first. Vectors have their coordinates on the first axis.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations_with_replacement

import numpy as np

from bayeswf.core.arrays import Floats

LEAST_PIVOT = 1e-6  # a flat direction gets an SD of 1,000 prior SDs, and no division by zero


class Pattern:
    """Symmetric matrices that are zero off the diagonal except at `links`.

    Coordinates with few links are eliminated first, so effects nested in a group cost time linear in their number.
    """

    def __init__(self, size: int, links: Iterable[Sequence[int]]) -> None:
        linked: list[set[int]] = [set() for _ in range(size)]
        for one, other in links:
            linked[one].add(other)
            linked[other].add(one)
        self._entries = {(at, at): at for at in range(size)}
        self._columns: list[tuple[int, list[tuple[int, int]]]] = []  # each with the row and entry of what is below it
        for column in sorted(range(size), key=lambda at: len(linked[at])):
            rows = sorted(linked[column])
            for row in rows:
                linked[row].update(rows)
                linked[row] -= {row, column}
                self._entries[min(row, column), max(row, column)] = len(self._entries)
            self._columns.append((column, [(row, self.entry(row, column)) for row in rows]))
        self.size, self.entries = size, len(self._entries)

    def entry(self, one: int, other: int) -> int:
        return self._entries[min(one, other), max(one, other)]

    def factor(self, matrix: Floats) -> Floats:
        """L, where L L' is the matrix. A negative pivot changes sign, so that Newton's step still goes uphill."""
        lower = matrix.copy()
        for column, below in self._columns:
            lower[column] = np.sqrt(np.maximum(np.abs(lower[column]), LEAST_PIVOT))
            for _, entry in below:
                lower[entry] /= lower[column]
            entry_in = dict(below)
            for one, other in combinations_with_replacement(entry_in, 2):
                lower[self.entry(one, other)] -= lower[entry_in[one]] * lower[entry_in[other]]
        return lower

    def solve(self, lower: Floats, vector: Floats) -> Floats:
        """The inverse of L times the vector."""
        result = vector.copy()
        for column, below in self._columns:
            result[column] /= lower[column]
            for row, entry in below:
                result[row] -= lower[entry] * result[column]
        return result

    def colour(self, lower: Floats, white: Floats) -> Floats:
        """The inverse of L' times the vector: from standard normal points to those whose precision is the matrix."""
        result = np.empty((*white.shape[:-1], lower.shape[1]))
        for column, below in reversed(self._columns):
            result[column] = (white[column] - sum(lower[entry] * result[row] for row, entry in below)) / lower[column]
        return result

    def whiten(self, lower: Floats, vector: Floats) -> Floats:
        """L' times the vector, which undoes `colour`."""
        result = np.empty_like(vector)
        for column, below in self._columns:
            result[column] = lower[column] * vector[column] + sum(lower[entry] * vector[row] for row, entry in below)
        return result
