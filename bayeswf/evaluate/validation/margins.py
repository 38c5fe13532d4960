"""Why a model wins: each model against the best, metric by metric and level by level of a column."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayeswf.core.arrays import Ints, members
from bayeswf.core.errors import InputError, Place
from bayeswf.core.protocols.study import Study
from bayeswf.core.results import Estimate, Score, Share, Validation
from bayeswf.evaluate.validation.units import Units
from bayeswf.stats.compare import difference, total_se
from bayeswf.workflow.spec import CrossValidation, Method

type Influences = Mapping[str, Sequence[float]]
"""By metric, what each unit adds to its error: see `stats.metrics.Measured`."""

NO_LEVEL = "(missing)"


def levels_of(method: Method, study: Study, units: Units, place: Place | None = None) -> dict[str, Ints]:
    """The units in each level of the method's `by`, in the column's order. Empty without `by`."""
    if not isinstance(method, CrossValidation) or method.by is None:
        return {}
    rows, owners = units.rows(units.all), units.owners
    labels, codes = study.table.column(method.by, place).take(rows).factor
    of_units = codes[np.searchsorted(owners, units.all)]
    if len(mixed := np.flatnonzero(of_units[owners] != codes)):
        (unit,) = units.describe(owners[mixed[:1]])
        cause = f"{method.name} scores the rows of {unit} together, and '{method.by}' varies among them."
        raise InputError(cause, place, f"Name a column that is constant in each {units.kind}, or use loo or kfold.")
    if not any(labels):
        raise InputError(f"None of the scored rows has a value of '{method.by}'.", place, "Name another column.")
    if 2 * len(labels) > len(rows) and method.by not in method.groups:
        cause = f"'{method.by}' has {len(labels):,} values in {len(rows):,} rows, too many to split the rows by."
        raise InputError(cause, place, "Name a column of labels. For a measurement, add a column of its bands.")
    return {label or NO_LEVEL: level for label, level in zip(labels.tolist(), members(of_units), strict=True)}


def with_margins(
    validation: Validation, influences: Mapping[str, Influences], levels: Mapping[str, Ints], overlap: int
) -> Validation:
    """The ranking, with `metric_diffs` and `by` filled in for each model."""
    scores = validation.scores()
    if validation.best is None:
        return validation
    best, of_best = scores[validation.best], influences[validation.best]
    models = {}
    for name, score in scores.items():
        diffs = {}
        for metric, estimate in score.metrics.items():
            se = total_se(np.subtract(influences[name][metric], of_best[metric]), overlap)
            diffs[metric] = Estimate(value=estimate.value - best.metrics[metric].value, se=se)
        models[name] = score.model_copy(update={"metric_diffs": diffs, "by": _shares(score, best, levels, overlap)})
    return validation.model_copy(update={"models": models})


@np.errstate(invalid="ignore")
def _shares(score: Score, best: Score, levels: Mapping[str, Ints], overlap: int) -> dict[str, Share]:
    assert score.pointwise is not None and best.pointwise is not None
    own, target = np.array(score.pointwise.elpd), np.array(best.pointwise.elpd)
    shares = {}
    for level, units in levels.items():
        change = difference(own[units], target[units], overlap)
        shares[level] = Share(n=len(units), elpd_diff=change.elpd_diff, se_diff=change.se_diff)
    return shares
