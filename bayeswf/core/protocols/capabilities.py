"""What only some models can do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayeswf.core.arrays import Floats, Ints, blocks
from bayeswf.core.sparse import Block


@dataclass(frozen=True)
class Slopes:
    """A model's design: how its predictors move with the top-level scalars, whose `labels` name the columns.

    `unreferenced` are the indexed parameters that have no reference level. `absent` are coefficients that the model
    asks for and that no row uses, as in an empty cell.
    """

    labels: Sequence[str]
    blocks: Sequence[Block]
    unreferenced: frozenset[str]
    absent: Sequence[str]


@dataclass(frozen=True)
class Limit:
    """A bound that the equal responses of `rows` set. If it is `relearnt`, a fit without those rows moves it."""

    rows: Ints
    relearnt: bool


class Effects(Protocol):
    """The effects that belong to one unit of rows alone, in unconstrained coordinates whose prior is near N(0, 1).

    The integral of `exp(terms(z).sum(0))` over z is the unit's likelihood as a unit never seen. The terms are the
    rows' log-likelihoods, in order, then the effects' conditional log priors; NaN where the model is undefined.
    """

    @property
    def names(self) -> Sequence[str]:
        """A label for each coordinate, such as `theta[9]`."""

    @property
    def touches(self) -> Ints:
        """For each term, the coordinates on which it depends, padded with -1. A coordinate keeps to one column."""

    def terms(self, z: Floats, draws: Ints) -> Floats:
        """Terms by draws, for `z` of coordinates by draws. `draws` may repeat, to try many points for one draw."""


class Pointwise(Protocol):
    """Draws that can score rows one at a time."""

    @property
    def size(self) -> int: ...

    def log_lik(self, rows: Ints) -> Floats:
        """Rows by draws, on the scale of the raw responses, which count jointly; NaN where the model is undefined."""


def summed_log_lik(draws: Pointwise, rows: Ints) -> Floats:
    """The log-likelihood of these rows together in each draw, without holding a rows-by-draws matrix."""
    start = np.zeros(draws.size)
    return sum((draws.log_lik(rows[block]).sum(axis=0) for block in blocks(len(rows), draws.size)), start)
