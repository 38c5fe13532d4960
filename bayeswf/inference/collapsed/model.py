"""What the collapsed sampler asks of a model. A *point* holds the scales alone, and a position all coordinates."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np

from bayeswf.core.arrays import MOST_DOUBLE_CELLS, Floats
from bayeswf.core.records import record
from bayeswf.store.cache import Arrays

HARMLESS_ROUNDING = 0.02  # in log density. No variance then changes by a thousandth, and no mean is biased


class Collapsed(Protocol):
    """A density of which most coordinates are one normal vector, given the others: its scales."""

    @property
    def size(self) -> int:
        """The number of coordinates in a point."""

    @property
    def work(self) -> float:
        """The cost of `log_density` at one point, in multiplications."""

    @property
    def rival_work(self) -> float:
        """That of one draw by a sampler which passes through the rows for each gradient."""

    @property
    def tuning(self) -> Arrays:
        """As `Density.tuning`, for the positions that `complete` gives."""

    def starts(self, rng: np.random.Generator, scattered: int) -> Floats:
        """Points from which to look for peaks: the likeliest first, and then so many from all over the prior."""

    def log_density(self, points: Floats) -> Floats:
        """With the vector integrated out, and every constant; -inf where it is undefined."""

    def complete(self, points: Floats, rng: np.random.Generator, position: Floats) -> None:
        """Fill `position` with these points, and with a draw of the vector given each."""

    @property
    def part_count(self) -> int:
        """Of the parts of the vector that can be drawn in turn, each given the rest; 0 if it does not come apart."""

    @property
    def sweep_work(self) -> float:
        """The cost of `given_rest` at one point, for all the parts together."""

    def first_vectors(self, count: int) -> Floats:
        """So many vectors from which to start, in a form that only the next three methods read."""

    def given_rest(
        self, part: int, points: Floats, vectors: Floats, rng: np.random.Generator | None
    ) -> tuple[Floats, Floats]:
        """For each point, the log density with this part integrated out, and with `rng` a vector with it drawn anew.

        The `vectors`, which give the rest, repeat until there is one for each point.
        """

    def balanced(self, point: Floats, vector: Floats) -> Floats:
        """One vector, with all the effects of each large factor shifted alike to where it is likeliest at this point.

        Where a prior pins the intercept, two factors offset each other, and parts drawn in turn are slow to undo that.
        """

    def position(self, points: Floats, vectors: Floats) -> Floats: ...

    def centred(self, point: Floats) -> "Collapsed":
        """The same density, in a form that loses few digits near this point."""

    def values(self, position: Floats, most: int) -> dict[str, Floats]:
        """As `Density.values`: every scale, and the so many levels of each other parameter that mix worst."""

    def log_joint(self, position: Floats) -> Floats:
        """The model's own log density of the parameters' values, with nothing integrated out."""

    def is_faithful(self, position: Floats, rng: np.random.Generator) -> bool:
        """Whether it agrees with the model's own density at some of these draws, among them some far out."""


def empty_position(model: Collapsed, size: int, count: int, few: Callable[[], Floats]) -> Floats:
    """Room for so many draws. If they are large it is in single precision, unless that harms a `few` such draws."""
    if size * count > MOST_DOUBLE_CELLS:
        exact = few()
        with np.errstate(all="ignore"):
            change = model.log_joint(exact.astype(np.float32).astype(np.float64)) - model.log_joint(exact)
        if np.abs(change).max() < HARMLESS_ROUNDING:
            return np.empty((size, count), dtype=np.float32)
    return np.empty((size, count))


@record
class Run:
    """Positions chain after chain, a log density of each, and the share of the proposals that was accepted."""

    position: Floats
    logp: Floats
    accepted: float


@runtime_checkable
class Collapsible(Protocol):
    """A density that may be conditionally normal."""

    @property
    def collapsed(self) -> Collapsed | None: ...
