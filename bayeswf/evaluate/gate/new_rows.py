"""The rows, groups or origins that the baseline lacks, held against each model's own uncertainty."""

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import listing
from bayeswf.core.results import GateOutcome, Results, Validation
from bayeswf.evaluate.gate import pattern, surprise
from bayeswf.evaluate.gate.loss import Loss, by_unit
from bayeswf.evaluate.pairing import Pairing, unit_labels
from bayeswf.evaluate.ranking import forecast_overlap
from bayeswf.stats.compare import total_se
from bayeswf.store.digests import CENSORING, cells_of

WORST_NAMED = 3  # units that a failure names
ADVICE = (
    "Check the new rows for another unit or coding, a bad join or a drift. If right, the model no longer fits them."
)
UNPAIRED_ERRORS = 3  # other rows score differently by chance: within this many standard errors, a loss never fails


def judge(old: Results, new: Results, method: str, pairing: Pairing, reference: str, name: str) -> GateOutcome:
    """The baseline's `reference` shows what is usual. Both it and the model `name` have finite scores."""
    before, after, added = old.validation[method], new.validation[method], pairing.added
    earlier, scores = _per_row(before, reference), _per_row(after, name)
    usual = float(np.median(earlier))
    pars = _pars(new, after, name)
    surprises, expected = surprise.surprises(scores, pars, usual), surprise.expected(scores, pars)
    mean = float(expected[added].mean())
    excess = surprise.excess(surprises[added], surprises[pairing.new], surprise.outlier(earlier), mean)
    units = f"the {len(added):,} new {after.unit}s" if len(added) > 1 else f"the new {after.unit}"
    message = f"{name} predicts {units} far worse than its own uncertainty allows."
    if excess.passed and (found := _pattern(new, after, pairing, name)):
        return GateOutcome(rule="new rows", model=name, passed=False, message=message, details=(found, ADVICE))
    if excess.passed:
        message = f"{name} predicts {units} about as well as its own uncertainty allows."
        return GateOutcome(rule="new rows", model=name, passed=True, message=message)
    worst = added[np.argsort(-surprises[added], kind="stable")[: min(excess.count, WORST_NAMED)]]
    labels = unit_labels(after, new.data, worst)
    named = listing(f"{label} ({score:.1f})" for label, score in zip(labels, scores[worst], strict=True))
    details = (
        f"A row scored about {usual:.1f} in the baseline, and a new one scores {scores[added].mean():.1f} on average. "
        f"The worst: {named}.",
        ADVICE,
    )
    return GateOutcome(rule="new rows", model=name, passed=False, message=message, details=details)


def _pattern(results: Results, validation: Validation, pairing: Pairing, name: str) -> str:
    """How the rows of the new units err together, or nothing. It needs the run's rows.json."""
    model, data = results.models[name], results.data
    if data is None or not data.cells or not model.lean or not (validation.rows or validation.members):
        return ""
    leans, pars = np.array(model.lean), np.array(model.par)
    added = _rows(validation, pairing.added)
    added = added[np.isfinite(leans[added])]
    known = np.setdiff1d(np.flatnonzero(np.isfinite(leans)), added)
    if not len(added):
        return ""
    censored = cells_of(data)[CENSORING] != 0
    masses = np.zeros(len(leans))
    if validation.unit == "row":
        masses[list(validation.rows)] = np.exp(np.minimum(_per_row(validation, name), 0))
    if data.scale == "density":
        masses[~censored] = 0
    errors = pattern.lean_errors(leans[added], masses[added], leans[known])
    if pattern.censored_otherwise(censored[added], censored[known], errors):
        return (
            f"{censored[added].mean():.0%} of them are censored, against {censored[known].mean():.0%} of the others, "
            "and the model does not account for that. Their censoring flag may be inverted."
        )
    if pattern.one_sided(leans[added], errors):
        return f"Together they lie far {'above' if leans[added].sum() > 0 else 'below'} their predictions."
    if np.allclose(pars[np.r_[added, known]], 0) and pattern.unrelated(leans[added]):
        return "Their labels do not follow the predictions, as when they are inverted or a predictor is shuffled."
    return ""


def _rows(validation: Validation, units: Ints) -> Ints:
    if validation.unit == "row":
        return np.array(validation.rows)[units]
    return np.unique(np.concatenate([validation.members[unit] for unit in units]))


def unpaired(old: Results, new: Results, method: str, reference: str, name: str) -> Loss:
    """The run's units against what as many rows scored in the baseline, for runs that share too few to pair.

    A group whose rows changed is held against its own earlier mean.
    """
    before, after = old.validation[method], new.validation[method]
    if after.unit == "group":
        _, was, now = np.intersect1d(before.labels, after.labels, return_indices=True)
        parts = (_per_row(before, reference)[was] - _per_row(after, name)[now]) * np.array(after.sizes)[now]
        se = float(np.nan_to_num(total_se(parts)))
        return Loss(parts, se, UNPAIRED_ERRORS * se, "elpd", unpaired=True)
    earlier = _per_row(before, reference)
    parts = (earlier.mean() - _per_row(after, name)) * np.array(after.sizes or 1)
    overlap, rows = forecast_overlap(after.options), sum(after.sizes) or after.n
    errors = np.nan_to_num([total_se(parts, overlap), total_se(earlier, overlap) * rows / before.n])
    se = float(np.hypot(*errors))
    return Loss(parts, se, UNPAIRED_ERRORS * se, "elpd", unpaired=True)


def _per_row(validation: Validation, name: str) -> Floats:
    return by_unit(validation.models[name], validation.n) / np.array(validation.sizes or 1)


def _pars(results: Results, validation: Validation, name: str) -> Floats:
    """The mean par of each unit's rows; NaN without the run's rows.json."""
    par = np.array(results.models[name].par)
    if len(par) and validation.unit == "row":
        return par[list(validation.rows)]
    if len(par) and validation.members:
        return np.array([par[list(rows)].mean() for rows in validation.members])
    return np.full(validation.n, np.nan)
