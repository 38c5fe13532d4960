"""Walking through draws in blocks, so that no rows-by-draws matrix is ever held."""

import math

import numpy as np

from bayeswf.core.arrays import TASK_CELLS, Ints


def draw_blocks(picks: Ints, rows: int, cells: int = TASK_CELLS) -> list[Ints]:
    """Cut draws into blocks, for work that needs all the rows at once."""
    count = math.ceil(len(picks) * rows / cells)
    return np.array_split(picks, min(count, len(picks)))
