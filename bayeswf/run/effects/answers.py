"""What is asked of the models, and what they answer."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.display import Displayed
from bayeswf.core.held import Source
from bayeswf.core.records import record
from bayeswf.core.results import Finding
from bayeswf.core.table import number_label

if TYPE_CHECKING:
    import pandas as pd

type Quantity = Literal["mean", "difference", "ratio", "slope", "curve"]

GROUPS = ("observed", "typical", "new")
MIX = "(stacked)"  # what stands for the models' mix among their names
MOST_UNDEFINED = 0.01  # the share of an estimate's draws that may be set aside, as in predictions


@record
class Question:
    """With no `column`, the answer is the mean response alone. `at` has, by column, the values to set it to.

    `data` holds the rows to average over in place of the fitted ones, and `weights` names their column of weights.
    """

    column: str | None = None
    by: str | None = None
    at: Mapping[str, Sequence[str]] = field(default_factory=dict)
    groups: str = "observed"
    data: Source | None = None
    weights: str | None = None
    interval: float = 0.9


@record
class Estimand:
    """One number. `outcome` is a response, or the chance of one of its categories, as in `P(grade=A)`.

    `given` has the columns of `at` and `by`, each with its value. `level` is the value of the column in question,
    which a difference or ratio holds against `reference`. On a curve it is the number `x`, rounded.
    """

    outcome: str
    given: tuple[tuple[str, str], ...]
    quantity: Quantity
    level: str = ""
    reference: str = ""
    x: float | None = None

    @property
    def name(self) -> str:
        if self.quantity in ("difference", "ratio"):
            return f"{self.level} {'-' if self.quantity == 'difference' else '/'} {self.reference}"
        if self.quantity == "slope":
            return "slope"
        return f"mean at {self.level}" if self.level else "mean"


@record
class Answer:
    """One model's posterior of an estimand. `low` and `high` end a central interval. All are NaN if it is undefined."""

    model: str
    of: Estimand
    mean: float
    sd: float
    median: float
    low: float
    high: float
    p_positive: float

    @classmethod
    def from_draws(cls, model: str, of: Estimand, draws: Floats, interval: float) -> Self:
        kept = draws[np.isfinite(draws)]
        if len(kept) < (1 - MOST_UNDEFINED) * len(draws):
            return cls(model, of, *[np.nan] * 6)
        low, median, high = np.quantile(kept, [(1 - interval) / 2, 0.5, (1 + interval) / 2]).tolist()
        return cls(model, of, float(kept.mean()), float(kept.std(ddof=1)), median, low, high, float((kept > 0).mean()))


@record(eq=False)
class Effects(Displayed):
    """The answers of each model, best first, and of their mix with these `weights`, which is called "(stacked)".

    `rows` is the number of rows averaged over. `dates` is true if the curves run along dates.
    """

    question: Question
    answers: Sequence[Answer]
    weights: Mapping[str, float]
    rows: int
    findings: tuple[Finding, ...] = ()
    dates: bool = False

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(answer.model for answer in self.answers))

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.records)

    @property
    def records(self) -> list[dict[str, object]]:
        """One for each answer, with None for what is undefined. A column whose name is taken gains an underscore."""
        records = []
        for answer in self.answers:
            of = answer.of
            level = of.level if of.x is None or self.dates else number_label(of.x)
            labels = {"quantity": of.quantity, "level": level or None, "reference": of.reference or None}
            numbers = {name: getattr(answer, name) for name in ("mean", "sd", "median", "low", "high", "p_positive")}
            numbers = {name: None if np.isnan(value) else value for name, value in numbers.items()}
            taken = {"model", "outcome", *labels, *numbers}
            given = {f"{name}_" if name in taken else name: value for name, value in of.given}
            records.append({"model": answer.model, "outcome": of.outcome, **given, **labels, **numbers})
        return records
