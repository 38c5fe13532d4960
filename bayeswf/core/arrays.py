"""Array types, and the one layout: a row for each observation or quantity, a column for each draw.

Draws are ordered chain by chain, so `x.reshape(len(x), chains, -1)` separates the chains. Every budget of memory
or work is here too, counted in cells: the numbers in such a matrix, of 8 bytes each.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]

# How much is worked on at once. These set speed and memory, and change results only through the random streams.
BLOCK_CELLS = 1 << 18  # 2 MB, which stays in the processor's cache through several passes of arithmetic
FORECAST_CELLS = 1 << 19  # 4 MB of simulated paths, for all models and responses together
TASK_CELLS = 1 << 20  # 8 MB of replicated data, enough to repay handing it to a thread
PANEL_CELLS = 1 << 22  # 32 MB, where each piece is dear to start: a pass through a file, or solving equations anew
MEMO_CELLS = 1 << 24  # 128 MB of computed values, kept because the next block is likely to ask for them again
TEXT_BATCH_CELLS = 200_000  # of a table being read; each is a Python string, ten times the size of a number
COMPILED_CELLS = 5_000_000  # rows by draws, from which scoring them in compiled code repays compiling it
COPIED_ROWS = 200_000  # changed copies of a table's rows, handed to a model together

# How much work an effect may do, in rows by scenarios by draws. Past it there are fewer draws, down to a floor.
EFFECT_CELLS = 100_000_000  # for means and slopes, which are over every row: about a second
CURVE_CELLS = 30_000_000  # for a curve, which then takes a sample of the rows too
SKETCH_CELLS = 2_000_000  # the same, for each of a report's plots

# How much work a check may do. On larger problems it takes fewer draws, so the dearer a cell, the fewer there are.
ROUTINE_PRIOR_CELLS = 2_000_000  # parameters by prior draws, paid for in every run
TRIAL_PRIOR_CELLS = 4_000_000  # the same, for the checks that fit simulated data and are asked for
RESIDUAL_CELLS = 5_000_000  # rows by draws, each of which goes through every test of the residuals
PIT_CELLS = 20_000_000  # rows by draws, each of which needs only its distribution function and a weight
MOST_ALIGNED_CELLS = 200_000_000  # rows by rows that are gone, for the gate to find which those are; a bit each

# How large a thing may grow.
MOST_LOG_LIK_CELLS = 5_000_000  # 40 MB of pointwise log-likelihood in a run folder; more is computed on demand
MOST_EFFECT_CELLS = 20_000_000  # 160 MB of one model's averaged means by draws
MOST_BRIDGE_CELLS = 40_000_000  # coordinates by draws for a marginal likelihood, which makes several copies of them
MOST_TABLE_CELLS = 100_000_000  # 800 MB of data; a larger table is refused
MOST_FACTOR_CELLS = 10_000_000  # 80 MB of a Cholesky factor, which is held for several draws at once
MOST_DOUBLE_CELLS = 1 << 25  # 256 MB of a fit's draws; more are held in single precision, where that is harmless
MOST_FIT_CELLS = 200_000_000  # 1.6 GB of coordinates by draws, past which no remedy lengthens the chains


def blocks(count: int, draws: int, cells: int = BLOCK_CELLS) -> Iterator[slice]:
    """Cut `count` rows into slices whose rows-by-draws matrices stay in the processor's cache."""
    step = max(1, cells // max(1, draws))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def keep_freed_memory() -> None:
    """Once glibc has freed one large array, it stops handing smaller ones back to the system.

    Without this, page faults on each block's temporaries take as long as the arithmetic.
    """
    np.empty(12 * BLOCK_CELLS)


def draws_within(cells: int, cells_each: int, least: int, most: int) -> int:
    """How many draws a budget of `cells` pays for, but no fewer than `least` and no more than `most`."""
    return min(max(cells // cells_each, least), most)


def evenly_spaced(size: int, count: int) -> Ints:
    """So many of `size` positions, the first and the last among them. They repeat if there are too few."""
    return np.linspace(0, size - 1, count).astype(np.int64)


def thinned(positions: Ints, most: int) -> Ints:
    """At most so many of these positions, evenly spaced."""
    return positions[evenly_spaced(len(positions), min(most, len(positions)))]


def members(labels: NDArray[np.generic]) -> list[Ints]:
    """The positions that hold each distinct label, in sorted order of the labels."""
    order = np.argsort(labels, kind="stable")
    starts = np.unique(labels[order], return_index=True)[1]
    return np.split(order, starts[1:]) if len(labels) else []
