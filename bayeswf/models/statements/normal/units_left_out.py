"""The joint density of any few rows given the others and the scales: `capabilities.UnitsLeftOut`.

It is the integral over the vector with all rows, divided by that without these. The cross-products of the rest are
summed anew, since subtracting would lose a vague prior to rounding.
"""

from functools import cached_property

import numpy as np

from bayeswf.core.arrays import MEMO_CELLS, Floats, Ints, evenly_spaced
from bayeswf.core.records import record
from bayeswf.models.statements.normal.system import System
from bayeswf.models.statements.values import Values

WORK = 5e9  # multiplications, for all the units together
LEAST_DRAWS = 1000  # a whole unit moves the scales, so its ratios have a tail to fit
SUMMING_WORK = 200  # for one product of a row, to be sorted and summed


@record(eq=False)
class NormalUnits:
    system: System
    factors: Floats

    @classmethod
    def of(cls, system: System, sample: Values, count: int, rng: np.random.Generator) -> "NormalUnits | None":
        """For so many units. None if they would take long, or one might have levels that are not in the vector."""
        if not system.has_all_levels or (checked := system.checked(sample, rng)) is None or checked.vectors is None:
            return None
        summing = SUMMING_WORK * sum(len(each) * len(each.products) for each in checked.residuals)
        draws = min(
            (WORK / count - summing) / (checked.vectors.work + checked.weight_work), MEMO_CELLS / checked.weight_work
        )
        if draws < min(LEAST_DRAWS, sample.size):
            return None
        if draws < sample.size:
            sample = sample.select(evenly_spaced(sample.size, int(draws - draws % LEAST_DRAWS)))
        return cls(checked, checked.factors.at(sample, checked.mixings_given(sample, rng)))

    @cached_property
    def _whole(self) -> Floats:
        return self.system.log_integral(self.factors)

    def log_density(self, rows: Ints) -> Floats:
        return self._whole - self.system.without(rows).log_integral(self.factors)
