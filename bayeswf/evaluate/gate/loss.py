"""How much one score loses to another on the same units, and whether that is enough to fail."""

import math
from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import InputError
from bayeswf.core.records import record
from bayeswf.core.results import Evidence, Score, Validation
from bayeswf.evaluate.gate.limits import GateLimits
from bayeswf.evaluate.pairing import Pairing
from bayeswf.evaluate.ranking import forecast_overlap
from bayeswf.stats.compare import total_se

# A shortfall within this many Monte Carlo standard errors may be noise, and never fails the gate.
NOISE_ERRORS = 4


def by_unit(entry: Score | Evidence, count: int) -> Floats:
    if isinstance(entry, Evidence):
        return np.array([entry.log_marginal_likelihood])
    if entry.pointwise is None or len(entry.pointwise.elpd) != count:
        raise InputError("The pointwise scores in these results are damaged.", remedy="Make that run again.")
    return np.array(entry.pointwise.elpd)


@record
class Loss:
    """`parts` is the reference's log score minus the model's for each unit, so a positive `amount` is a loss.

    `se` is the standard error of the paired difference, 0 for a single unit, and `noise` is what Monte Carlo error
    could account for, together with any doubt as to which rows are shared. `premise` words what was assumed of those.
    """

    parts: Floats
    se: float
    noise: float
    measure: str
    unpaired: bool = False
    premise: str = ""

    @classmethod
    def between(
        cls, old: Validation, reference: str, new: Validation, model: str, pairing: Pairing | None = None
    ) -> Self:
        """Any `pairing` is exact."""
        first, second = old.models[reference], new.models[model]
        before, after = by_unit(first, old.n), by_unit(second, new.n)
        parts = before - after if pairing is None else before[pairing.old] - after[pairing.new]
        return cls.of(parts, first, second, new)

    @classmethod
    def of(cls, parts: Floats, first: Score | Evidence, second: Score | Evidence, validation: Validation) -> Self:
        se = total_se(parts, forecast_overlap(validation.options))
        noise = NOISE_ERRORS * math.hypot(*(entry.mcse for entry in (first, second) if math.isfinite(entry.mcse)))
        measure = "elpd" if isinstance(second, Score) else "log marginal likelihood"
        return cls(parts, se if math.isfinite(se) else 0.0, noise, measure)

    @property
    def amount(self) -> float:
        return float(self.parts.sum())

    def __str__(self) -> str:
        return f"{abs(self.amount):.1f} {self.measure}" + (f" (se {self.se:.1f})" if len(self.parts) > 1 else "")

    def breach(self, limits: GateLimits) -> str:
        """The limit that this loss exceeds, or nothing."""
        max_loss, se, hard_loss = map(limits.of, ("max_loss", "se", "hard_loss"))
        if self.amount > max_loss and self.amount > se * self.se:
            errors = f" and {se:g} standard errors" if self.se else ""
            return f"more than max_loss ({max_loss:g}){errors}"
        return f"more than hard_loss ({hard_loss:g})" if self.amount > hard_loss else ""

    def judged(self, limits: GateLimits) -> tuple[bool, str]:
        """Whether it passes, and the words that say why."""
        if not (breach := self.breach(limits)):
            return True, "within the limits"
        if self.amount <= self.noise:
            if self.unpaired:
                return True, f"{breach}, but within the allowance for rows that could not be paired ({self.noise:.1f})"
            return True, f"{breach}, but within Monte Carlo noise ({self.noise:.1f}); more draws would settle it"
        return False, breach
