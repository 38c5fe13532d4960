"""The scalars that a check tests one by one: their shares of its level, and which of them to show."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from bayeswf.core.arrays import Bools, Floats
from bayeswf.core.protocols.model import Model
from bayeswf.core.records import record
from bayeswf.evaluate.checks.job import LEVEL

TABLE_ROWS = 12  # of a check's table, so that it fits on a screen
SAMPLE_LEVELS = 3  # that are shown though nothing is wrong with them


@record
class Scalars:
    """A model's reported scalars, each with the parameter that it is a level of."""

    labels: Sequence[str]
    families: Sequence[str]
    top_level: Bools

    @classmethod
    def of(cls, model: Model, labels: Iterable[str]) -> "Scalars":
        labels, top = list(labels), {info.name: info.top_level for info in model.parameter_info}
        families = [label if label in top else label.partition("[")[0] for label in labels]
        return cls(labels, families, np.array([top.get(family, False) for family in families], dtype=bool))

    @property
    def indexed(self) -> Bools:
        return np.array(self.labels) != np.array(self.families)

    def shares(self, among: Bools | None = None) -> Floats:
        """Each one's part of `LEVEL`: equal for each parameter, so that thousands of effects do not drown a slope."""
        sizes = Counter(family for at, family in enumerate(self.families) if among is None or among[at])
        return np.array([LEVEL / (len(sizes) * sizes[family] or 1) for family in self.families])

    def shown(self, flagged: Bools, concern: Floats, most: int) -> list[int]:
        """The flagged ones, the scalars, and then levels by falling concern."""
        ranking = np.where(flagged | self.indexed, -np.nan_to_num(concern), 0)
        return np.lexsort((ranking, ~flagged & self.indexed, ~flagged))[:most].tolist()

    def tabled(self, flagged: Bools, concern: Floats) -> list[int]:
        """For a terminal: as `shown`, with only a few levels that are not flagged."""
        return self.shown(flagged, concern, min(TABLE_ROWS, int((flagged | ~self.indexed).sum()) + SAMPLE_LEVELS))

    def named(self, chosen: Bools) -> list[str]:
        return [self.labels[at] for at in np.flatnonzero(chosen).tolist()]


def stacked(values: Mapping[str, Floats]) -> Floats:
    return np.array(list(values.values()), dtype=np.float64)
