"""Compiled functions of one position, and their values over many draws."""

import math
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayeswf.core.arrays import MEMO_CELLS, Floats, Ints
from bayeswf.models.pymc.graph import Graph, spans
from bayeswf.models.pytensor_config import graph_work

LOOK_BACK = 8  # one part in so many of a stretch lies before the block that asked for it, for threads that lag


def jit(inputs: Sequence[Variable], outputs: Variable | Sequence[Variable]) -> Callable[..., Any]:
    """The bare numba function, which keeps no state and so serves all threads. It returns a tuple."""
    with graph_work():
        return pm.compile(inputs, outputs, mode="NUMBA", on_unused_input="ignore").vm.jit_fn


class Stacked[K: Hashable]:
    """Named graphs, compiled into one function that lays their elements end to end."""

    def __init__(self, graph: Graph, parts: Mapping[K, Variable]) -> None:
        self.shapes = {key: graph.shape(part) for key, part in parts.items()}
        self.spans = spans({key: math.prod(shape) for key, shape in self.shapes.items()})
        self.size = sum(map(math.prod, self.shapes.values()))
        joined = pt.concatenate(
            [part.ravel().astype("float64") for part in parts.values()] or [pt.constant(np.zeros(0))]
        )
        self._function = jit([graph.position], [joined])

    def __call__(self, point: Floats) -> Floats:
        """NaN where the model is undefined, as when a matrix has no Cholesky factor."""
        try:
            return self._function(np.array(point))[0]
        except (ArithmeticError, AssertionError, ValueError):
            return np.full(self.size, np.nan)

    def over(self, position: Floats, elements: Ints | slice) -> Floats:
        """These elements by draws."""
        values = np.empty((position.shape[1], len(np.arange(self.size)[elements])))
        for at, point in enumerate(position.T):
            values[at] = self(point)[elements]
        return values.T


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
