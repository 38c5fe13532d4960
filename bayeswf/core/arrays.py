"""Array types, and the one layout: a row for each observation or quantity, a column for each draw.

Draws are ordered chain by chain, so `x.reshape(len(x), chains, -1)` separates the chains.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]

BLOCK_CELLS = 1 << 18


def blocks(count: int, draws: int) -> Iterator[slice]:
    """Cut `count` rows into slices whose rows-by-draws matrices stay in the processor's cache."""
    step = max(1, BLOCK_CELLS // max(1, draws))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def members(labels: NDArray[np.generic]) -> list[Ints]:
    """The positions that hold each distinct label, in sorted order of the labels."""
    order = np.argsort(labels, kind="stable")
    starts = np.unique(labels[order], return_index=True)[1]
    return np.split(order, starts[1:]) if len(labels) else []
