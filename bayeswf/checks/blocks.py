"""Walking through a model's rows or draws in blocks, so that no rows-by-draws matrix is ever held."""

import numpy as np

from bayeswf.arrays import Floats, Ints, blocks
from bayeswf.protocol import Draws

DRAW_CELLS = 1 << 20


def total_log_lik(draws: Draws, rows: Ints) -> Floats:
    start = np.zeros(draws.size)
    return sum((draws.log_lik(rows[block]).sum(axis=0) for block in blocks(len(rows), draws.size)), start)


def spaced(size: int, count: int) -> Ints:
    """So many positions, spread evenly over `size`; they repeat if there are too few."""
    return np.arange(count) * size // count


def draw_blocks(picks: Ints, rows: int, cells: int = DRAW_CELLS) -> list[Ints]:
    """Cut draws into blocks, for work that needs all the rows at once."""
    return np.array_split(picks, min(len(picks), -(-len(picks) * rows // cells)))
