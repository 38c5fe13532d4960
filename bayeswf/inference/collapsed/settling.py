"""The peaks of the scales, where the vector is drawn in parts.

Where a prior and the data conflict, each factor whose effects can take up the gap makes a peak. Sweeps do not leave
the peak in which they start, and once one part holds the gap, no other part can tell that it would hold it better.
"""

from collections import deque
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Bools, Floats
from bayeswf.core.records import record
from bayeswf.inference.collapsed.model import Collapsed
from bayeswf.inference.collapsed.summit import RIVAL, Summit, climb, search

LEAST_SWEEPS, MOST_SWEEPS = 3, 15  # with the scales at their peak; two factors that share a gap take about six
APART = 5  # SDs of a scale. Other draws of the rest move a peak by less, and one proposal covers two that are nearer
MOST_STARTS = 24  # a few conflicts make fewer; with more, the peaks cannot be counted


@record
class Given:
    """The log density of the scales, with one part integrated out and the rest as in this one vector."""

    model: Collapsed
    part: int
    vector: Floats

    def __call__(self, points: Floats) -> Floats:
        return self.model.given_rest(self.part, points, self.vector, None)[0]


@record(eq=False)
class Peak:
    """A `point`, a `vector` drawn there, and the SD of each scale in the part that leaves it freest."""

    model: Collapsed
    point: Floats
    vector: Floats
    widths: Floats

    def given(self, part: int) -> Given:
        return Given(self.model, part, self.vector)

    def differs(self, point: Floats) -> Bools:
        """For each scale, whether it lies elsewhere at that point."""
        return np.abs(point - self.point) > APART * self.widths

    def holds(self, point: Floats) -> bool:
        return not self.differs(point).any()

    @cached_property
    def views(self) -> list[tuple[Summit, ...]]:
        """For each part, all the peaks that the scales have given the rest, the heaviest first."""
        parts = range(self.model.part_count) if self.model.size else ()
        summits = (search(self.given(part), self.point[:, None], within=np.inf) for part in parts)
        return [summit.modes if summit else () for summit in summits]

    @property
    def is_outweighed(self) -> bool:
        """The rest was drawn to suit this peak, so by Jensen's inequality a view of it understates any other."""
        for view in self.views:
            own = [mode.log_mass for mode in view if self.holds(mode.point)]
            if own and view[0].log_mass > max(own) + RIVAL:
                return True
        return False


def peaks_with_mass(model: Collapsed, start: Floats, rng: np.random.Generator) -> list[Peak]:
    """Empty if they cannot be counted. Each part goes first in turn, and every peak in view of one is visited."""
    todo = deque((start, model.first_vectors(1), part) for part in range(model.part_count))
    peaks: list[Peak] = []
    for _ in range(MOST_STARTS):
        if not todo:
            return _heaviest(model, [peak for peak in peaks if not peak.is_outweighed])
        point, vector, first = todo.popleft()
        if point is not start and any(peak.holds(point) for peak in peaks):
            continue
        if (found := _settled(model, point, vector, first, rng)) is None:
            break
        if not any(peak.holds(found.point) for peak in peaks):
            peaks.append(found)
            for part, view in enumerate(found.views):
                todo.extend((mode.point, found.vector, part) for mode in view if not found.holds(mode.point))
    return []


def _settled(model: Collapsed, point: Floats, vector: Floats, first: int, rng: np.random.Generator) -> Peak | None:
    """None if it does not come to rest."""
    order, widths = np.roll(range(model.part_count), -first).tolist(), np.zeros((model.part_count, model.size))
    for part in order:
        vector = model.given_rest(part, point[:, None], vector, rng)[1]
    for sweep in range(1, MOST_SWEEPS + 1):
        before = point
        for part in order:
            if model.size:
                if (summit := climb(Given(model, part, vector), point[:, None])) is None:
                    return None
                point, widths[part] = summit.point, np.linalg.norm(summit.root, axis=1)
            vector = model.given_rest(part, point[:, None], vector, rng)[1]
        vector = model.balanced(point, vector)
        if (peak := Peak(model, point, vector, widths.max(axis=0))).holds(before) and sweep >= LEAST_SWEEPS:
            return peak
    return None


def _heaviest(model: Collapsed, peaks: Sequence[Peak]) -> list[Peak]:
    """By the density with the whole vector integrated out, where there is one. It is too dear for more than heights."""
    if len(peaks) < 2 or not np.isfinite(model.work):
        return list(peaks)
    heights = model.log_density(np.column_stack([peak.point for peak in peaks]))
    if not np.isfinite(heights).all():
        return list(peaks)
    return [peaks[at] for at in np.argsort(-heights) if heights[at] > heights.max() - 2 * RIVAL]
