"""Where a density's curvature may be other than zero, and the parts into which that splits its coordinates."""

from collections.abc import Sequence
from dataclasses import field
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Bools, Ints
from bayeswf.core.records import record
from bayeswf.stats.ordering import Ordering, TooFull

MAX_DENSE = 200  # coordinates whose curvature is kept whole; the map costs the square of this in every gradient
MOST_COLOURS = 100  # each costs a difference of gradients at every point where curvature is measured

# A sparse factor may have so many entries for each coordinate, and for each link within a plate. That is room for
# levels nested several deep and for the fill of a band, but not for crossed factors, whose every row is a link.
ENTRIES_A_COORDINATE, ENTRIES_A_LINK = 10, 3


def _no_links() -> Ints:
    return np.empty((2, 0), dtype=np.int64)


@record(eq=False)
class Sparsity:
    """Two coordinates of the `plates` share a term of the density only if they are linked. Others may share any.

    Each plate has the coordinates of the parameters on one axis, as levels by parameters. `links` is 2 by any number,
    with each pair once. Of the `tangled` coordinates nothing is known but that they are too many to keep whole.
    A link that is missing slows the sampler, and leaves it no less right.
    """

    size: int
    plates: Sequence[Ints] = ()
    links: Ints = field(default_factory=_no_links)
    tangled: Ints = field(default_factory=lambda: np.empty(0, dtype=np.int64))

    @cached_property
    def partition(self) -> "Partition":
        """Plates join the first part that can take them, largest first."""
        parts: list[Part] = []
        tangled, is_dense = [self.tangled], ~self._among(np.concatenate([self.tangled, *map(np.ravel, self.plates)]))
        for plate in sorted((plate for plate in self.plates if plate.size), key=lambda plate: -plate.size):
            if parts and (joined := self.part([*parts[0].plates, plate])):
                parts[0] = joined
            elif not parts and (first := self.part([plate])):
                parts.append(first)
            elif np.count_nonzero(is_dense) + plate.size <= MAX_DENSE:
                is_dense[plate] = True
            elif own := self.part([plate]):
                parts.append(own)
            else:
                tangled.append(plate.ravel())
        return Partition(np.flatnonzero(is_dense), parts, np.concatenate(tangled))

    def part(self, plates: Sequence[Ints]) -> "Part | None":
        """These plates as one part, unless its factor would be too full."""
        coordinates = np.concatenate([plate.ravel() for plate in plates])
        place = np.full(self.size, -1)
        place[coordinates] = np.arange(len(coordinates))
        one, other = place[self.links[:, (place[self.links] >= 0).all(axis=0)]]
        plate_of = np.repeat(np.arange(len(plates)), [plate.size for plate in plates])
        within = int(np.count_nonzero(plate_of[one] == plate_of[other]))
        most = ENTRIES_A_COORDINATE * len(coordinates) + ENTRIES_A_LINK * within
        if len(one) + len(coordinates) > most:
            return None
        try:
            ordering = Ordering.of(len(coordinates), one, other, most=most)
        except TooFull:
            return None
        return Part(plates, coordinates, ordering) if np.diff(ordering.starts).max() <= MOST_COLOURS else None

    def _among(self, coordinates: Ints) -> Bools:
        chosen = np.zeros(self.size, dtype=bool)
        chosen[coordinates] = True
        return chosen


@record(eq=False)
class Part:
    """Plates whose curvature has a sparse factor. `ordering` counts from 0 along `coordinates`."""

    plates: Sequence[Ints]
    coordinates: Ints
    ordering: Ordering

    @cached_property
    def colours(self) -> Ints:
        """For each coordinate, such that no column of the factor has two of one colour.

        The rows below a column's diagonal all lie in the column of the first of them, and so differ already.
        """
        rows, starts = self.ordering.rows.tolist(), self.ordering.starts.tolist()
        colours = [0] * self.ordering.size
        for column in np.flatnonzero(np.diff(self.ordering.starts) > 1)[::-1].tolist():
            own, *below = rows[starts[column] : starts[column + 1]]
            taken = {colours[row] for row in below}
            while colours[own] in taken:
                colours[own] += 1
        return np.array(colours)


@record(eq=False)
class Partition:
    """The `dense` coordinates keep their whole curvature, and their ties to the first of the `parts`.

    Ties between parts are not measured, and of the `tangled` coordinates only the diagonal is.
    """

    dense: Ints
    parts: Sequence[Part]
    tangled: Ints

    @property
    def is_complete(self) -> bool:
        return len(self.parts) < 2 and not len(self.tangled)
