"""What can be changed when a fit is unreliable, as values."""

from enum import Enum

from bayeswf.core.records import record


class Change(Enum):
    """Each has the words that report it."""

    RETUNED = "parameterisation chosen again from the draws"
    TOLERANCE = "tighter ODE tolerance"
    RESTARTED = "restarted chains that were stuck where the posterior has no mass"
    SPREAD = "chains started in each mode"
    TEMPERED = "switched to smc, as NUTS met {}"
    SMALLER_STEPS = "smaller steps (target_accept {:g})"
    MORE_DRAWS = "more draws ({:.0f} a chain)"


@record
class Remedy:
    change: Change
    setting: float | str | None = None  # the new value or the cause, where the change has one

    def __str__(self) -> str:
        return self.change.value.format(self.setting)
