"""What the collapsed sampler asks of a model. A *point* holds the scales alone, and a position all coordinates."""

from typing import Protocol, runtime_checkable

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.store.cache import Arrays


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

    def centred(self, point: Floats) -> "Collapsed":
        """The same density, in a form that loses few digits near this point."""

    def values(self, position: Floats, most: int) -> dict[str, Floats]:
        """As `Density.values`: every scale, and at most so many levels of each other parameter."""

    def is_faithful(self, position: Floats, rng: np.random.Generator) -> bool:
        """Whether it agrees with the model's own density at these few draws."""


@runtime_checkable
class Collapsible(Protocol):
    """A density that may be conditionally normal."""

    @property
    def collapsed(self) -> Collapsed | None: ...
