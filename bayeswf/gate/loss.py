"""How much one score loses to another on the same units, and whether that is enough to fail."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeswf.arrays import Floats, Ints
from bayeswf.errors import InputError
from bayeswf.results import Evidence, Score, Validation
from bayeswf.stats.compare import total_se
from bayeswf.workflow.spec import GateSpec

# A shortfall within this many Monte Carlo standard errors may be noise, and never fails the gate.
NOISE_ERRORS = 4


def total(entry: Score | Evidence) -> float:
    return entry.elpd if isinstance(entry, Score) else entry.log_marginal_likelihood


def by_unit(entry: Score | Evidence, count: int) -> Floats:
    if isinstance(entry, Evidence):
        return np.array([entry.log_marginal_likelihood])
    if entry.pointwise is None or len(entry.pointwise.elpd) != count:
        raise InputError("The pointwise scores in these results are damaged.", remedy="Make that run again.")
    return np.array(entry.pointwise.elpd)


@dataclass(frozen=True)
class Loss:
    """`parts` is the reference's log score minus the model's for each unit, so a positive `amount` is a loss.

    `se` is the standard error of the paired difference, 0 for a single unit, and `noise` is what Monte Carlo error
    could account for.
    """

    parts: Floats
    se: float
    noise: float
    measure: str

    @classmethod
    def between(
        cls, old: Validation, reference: str, new: Validation, model: str, units: tuple[Ints, Ints] | None = None
    ) -> Self:
        first, second = old.models[reference], new.models[model]
        old_units, new_units = units or (slice(None), slice(None))
        parts = by_unit(first, old.n)[old_units] - by_unit(second, new.n)[new_units]
        horizon = new.options.get("horizon")
        se = total_se(parts, horizon - 1 if isinstance(horizon, int) else 0)
        noise = NOISE_ERRORS * math.hypot(*(entry.mcse for entry in (first, second) if math.isfinite(entry.mcse)))
        measure = "elpd" if isinstance(second, Score) else "log marginal likelihood"
        return cls(parts, se if math.isfinite(se) else 0.0, noise, measure)

    @property
    def amount(self) -> float:
        return float(self.parts.sum())

    def __str__(self) -> str:
        return f"{abs(self.amount):.1f} {self.measure}" + (f" (se {self.se:.1f})" if len(self.parts) > 1 else "")

    def breach(self, limits: GateSpec) -> str:
        """The limit that this loss exceeds, or nothing."""
        if self.amount > limits.max_loss and self.amount > limits.se * self.se:
            errors = f" and {limits.se:g} standard errors" if self.se else ""
            return f"more than max_loss ({limits.max_loss:g}){errors}"
        return f"more than hard_loss ({limits.hard_loss:g})" if self.amount > limits.hard_loss else ""

    def judged(self, limits: GateSpec) -> tuple[bool, str]:
        """Whether it passes, and the words that say why."""
        if not (breach := self.breach(limits)):
            return True, "within the limits"
        if self.amount <= self.noise:
            return True, f"{breach}, but within Monte Carlo noise ({self.noise:.1f}); more draws would settle it"
        return False, breach
