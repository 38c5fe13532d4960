"""Compiled functions of one position, and their values over many draws."""

import math
import threading
from collections.abc import Hashable, Mapping

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayeswf.core.arrays import MEMO_CELLS, Floats, Ints
from bayeswf.models.pymc.graph import Graph, spans
from bayeswf.models.pymc.program import Program

LOOK_BACK = 8  # one part in so many of a stretch lies before the block that asked for it, for threads that lag


class Stacked[K: Hashable]:
    """Named graphs, compiled into one function that lays their elements end to end."""

    def __init__(self, graph: Graph, parts: Mapping[K, Variable]) -> None:
        self.shapes = {key: graph.shape(part) for key, part in parts.items()}
        self.spans = spans({key: math.prod(shape) for key, shape in self.shapes.items()})
        self.size = sum(map(math.prod, self.shapes.values()))
        joined = pt.concatenate(
            [part.ravel().astype("float64") for part in parts.values()] or [pt.constant(np.zeros(0))]
        )
        elements = pt.lvector("elements")
        self._program = Program(graph.position, elements, joined[elements])

    def over(self, position: Floats, elements: Ints | slice) -> Floats:
        """These elements by draws. NaN where the model is undefined."""
        return self._program.over(position.T, np.arange(self.size)[elements])


class Window:
    """The first `size` elements over fixed draws. Each call computes them all, so a stretch is kept for the next."""

    def __init__[K: Hashable](self, function: Stacked[K], position: Floats, size: int) -> None:
        self._over, self._position, self._size = function.over, position, size
        self._width = max(1, MEMO_CELLS // position.shape[1])
        self._start, self._values, self._lock = 0, np.zeros((0, position.shape[1])), threading.Lock()

    def __getitem__(self, elements: Ints) -> Floats:
        if not len(elements) or self._are_scattered(elements):
            return self._over(self._position, elements)
        with self._lock:
            if elements.min() < self._start or elements.max() >= self._start + len(self._values):
                self._start = max(0, min(int(elements.min()) - self._width // LOOK_BACK, self._size - self._width))
                stretch = slice(self._start, min(self._start + self._width, self._size))
                self._values = np.ascontiguousarray(self._over(self._position, stretch))
            return self._values[elements - self._start]

    def _are_scattered(self, elements: Ints) -> bool:
        """Whether a stretch, which cannot hold all the elements, might not hold these either."""
        half = self._width // 2
        return half < self._size // 2 and half < int(np.ptp(elements))
