"""Sparse and dense algebra as a list of steps on a kernel's buffer, and the adjoint of the whole list.

A tape is data: the one library of `tape_steps.py` runs any of them. Cells are offsets in the buffer of values, and the
same offsets in its twin hold the derivatives of the density by those values.
"""

import ctypes
from collections.abc import Callable

import numpy as np

from bayeswf.compiler.cholesky_steps import pattern
from bayeswf.compiler.entry import Filling, Slots, offsets
from bayeswf.compiler.tape_steps import address
from bayeswf.core.arrays import Floats, Ints
from bayeswf.stats.ordering import Ordering

REPEATS = 4  # products that are used so many times over are worked out beforehand...
COPIES = 8  # ...in so many cells each, as the adjoint's additions to one cell would all wait for each other


class Tape:
    """Its own cells lie from `one` to `size`, and are 0 when a run starts, but for `one`.

    A step's adjoint reads the values that the step read, so no later step may change them, unless it only summed them.
    """

    def __init__(self, start: int) -> None:
        self.one, self.size = start, start + 1
        self._steps: list[tuple[str, list[Filling]]] = []
        self._patterns: dict[Ordering, Slots] = {}

    def cells(self, count: int) -> Ints:
        self.size += count
        return np.arange(self.size - count, self.size)

    def clear(self, cells: Ints) -> None:
        self._steps.append(("clear", [len(cells), offsets(cells, self.size)]))

    def add(self, targets: Ints | int, weights: Floats | float, first: Ints | int, second: Ints | None = None) -> None:
        """`targets += weights * first * second`, item by item. Targets may repeat."""
        read = [first] if second is None else [first, second]
        weights, *cells = np.broadcast_arrays(np.atleast_1d(weights), targets, *read)
        own, *sources = (offsets(each, self.size) for each in cells)
        if second is not None and len(own) > COPIES * REPEATS:
            keys = (sources[0].astype(np.int64) * self.size + sources[1]) * COPIES + np.arange(len(own)) % COPIES
            _, distinct, which = np.unique(keys, return_index=True, return_inverse=True)
            if len(own) > REPEATS * len(distinct):
                products = self.cells(len(distinct))
                self.add(products, 1.0, cells[1][distinct], cells[2][distinct])
                self.add(cells[0], weights, products[which])
                return
        slots: list[Filling] = [len(own), own, np.array(weights, dtype=np.float64), *sources]
        self._steps.append(("sum" if second is None else "products", slots))

    def copy(self, cells: Ints) -> Ints:
        self.add(copies := self.cells(len(cells)), 1.0, cells)
        return copies

    def add_product(self, targets: Ints, matrix: Floats, sources: Ints) -> None:
        """`targets += matrix @ sources`, where each of the two is a run of cells."""
        height, width = matrix.shape
        first = self._first(targets, height), self._first(sources, width)
        self._steps.append(("matrix", [height, width, np.ascontiguousarray(matrix, dtype=np.float64), *first]))

    def factor(self, ordering: Ordering, entries: Ints, log_root: int) -> None:
        """Turns a matrix's entries into those of its Cholesky factor L, and takes log det L from a cell."""
        slots = self._lower(ordering, entries, self._first(np.array([log_root]), 1))
        self._steps.append(("factor", [*slots, self._first(self.cells(ordering.size), ordering.size)]))

    def solve(self, ordering: Ordering, lower: Ints, vector: Ints) -> None:
        """Multiplies the vector by the inverse of L."""
        self._steps.append(("solve", self._lower(ordering, lower, self._first(vector, ordering.size))))

    def colour(self, ordering: Ordering, lower: Ints, vector: Ints) -> None:
        """Multiplies the vector by the inverse of L'."""
        self._steps.append(("colour", self._lower(ordering, lower, self._first(vector, ordering.size))))

    def inverse(self, ordering: Ordering, lower: Ints) -> Ints:
        """The entries of the inverse of L L' in the pattern. It costs the cube of the size."""
        size = ordering.size
        root, entries = self.cells(size * size), self.cells(len(lower))
        self.add(root[:: size + 1], 1.0, self.one)
        self._steps.append(("colour_many", self._lower(ordering, lower, int(root[0]))))
        self._steps.append(("gram", self._lower(ordering, entries, int(root[0]))))
        return entries

    def _first(self, cells: Ints, count: int) -> int:
        first = int(cells[0]) if len(cells) else self.one
        if not np.array_equal(offsets(cells, self.size), first + np.arange(count)):
            raise ValueError(f"expected a run of {count} cells")
        return first

    def _lower(self, ordering: Ordering, entries: Ints, other: int) -> list[Filling]:
        if ordering not in self._patterns:
            self._patterns[ordering] = pattern(ordering)
        return [self._patterns[ordering], self._first(entries, len(ordering.rows)), other]

    def slots(self, values: Floats, adjoints: Floats) -> Slots:
        """The argument of the two `routines`."""
        if min(len(values), len(adjoints)) < self.size:
            raise ValueError(f"expected a buffer of {self.size} cells")
        steps: list[Filling] = []
        for kind, items in self._steps:
            steps += [address(kind), address(f"{kind}_adjoint"), Slots(items)]
        return Slots([values, adjoints, self.one, self.size, len(self._steps), Slots(steps)])

    def runner(self, values: Floats) -> Callable[[], object]:
        """A function that runs the steps forward on these values."""
        slots, forward = self.slots(values, values), ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(routines()[0])
        return lambda: forward(slots.address)


def routines() -> tuple[int, int]:
    """The addresses of the functions that run any tape forward, and its adjoint backward."""
    return address("forward"), address("backward")
