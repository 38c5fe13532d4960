"""Leave the future out (Bürkner, Gabry and Vehtari 2020): from each origin, score the next time points jointly.

A fit to the past serves the following origins too, its draws weighted by the rows that have arrived since, until the
weights grow too uneven and the model is fitted again.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import InputError
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.needs import POINTWISE, REFITS
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.records import record
from bayeswf.core.results import Finding, Validation
from bayeswf.evaluate.validation.job import Job, score_models
from bayeswf.evaluate.validation.margins import levels_of
from bayeswf.evaluate.validation.refit import blame_health, refit_and_score
from bayeswf.evaluate.validation.requirements import check_training
from bayeswf.evaluate.validation.scoring import joint_log_lik, own_effects, score_jointly
from bayeswf.evaluate.validation.summary import Attempt
from bayeswf.evaluate.validation.units import Outcomes, Repair, Units
from bayeswf.stats import elpd, psis
from bayeswf.workflow.faults import BadKeyError
from bayeswf.workflow.fields import whole
from bayeswf.workflow.spec import CrossValidation, DataSpec, Workflow

NEEDS = (
    POINTWISE,
    REFITS,
)

REWEIGHTED_ERROR = 0.1  # an origin whose reweighted score has a larger Monte Carlo error is refitted


class Lfo(CrossValidation):
    """Leave the future out: score forecasts from each origin."""

    name: Literal["lfo"] = "lfo"
    min_history: int | None = whole(1, 10**9, "The time points before the first prediction.")
    last: int | None = whole(1, 10**9, "The number of origins, counted from the end.")
    horizon: int = whole(1, 10_000, "The time points that are scored jointly from each origin.", 1)
    exact: bool = Field(default=False, description="Refit at every origin.")

    def faults(self, data: DataSpec) -> Iterator[BadKeyError]:
        if self.min_history and self.last:
            yield BadKeyError(("last",), "'min_history' and 'last' both set the first origin.", "Remove one of them.")


@record
class Timeline:
    """The fitted rows in time order, and how many of them come before each origin."""

    rows: Ints
    known: Ints
    origins: Units

    def past(self, origin: int) -> Ints:
        return np.sort(self.rows[: self.known[origin]])

    def arrivals(self, origin: int) -> Ints:
        """The rows that this origin knows and the one before it did not."""
        return self.rows[self.known[origin - 1] : self.known[origin]]


def precheck(method: Lfo, workflow: Workflow, study: Study) -> list[Finding]:
    timeline = _timeline(method, workflow, study)
    levels_of(method, study, timeline.origins, workflow.place("validation", "lfo", "by"))
    check_training(study, timeline.past(0), f"to the rows before {timeline.origins.labels[0]}")
    return []


def evaluate(
    method: Lfo, workflow: Workflow, study: Study, fits: Mapping[str, Posterior], context: Context
) -> tuple[Validation, list[Finding]]:
    timeline = _timeline(method, workflow, study)
    attempt = partial(_exact if method.exact else _reweighted, timeline)
    return score_models(method, study, fits, context, timeline.origins, attempt)


def _timeline(method: Lfo, workflow: Workflow, study: Study) -> Timeline:
    """An origin is named by the first time point that it predicts. Rows that are history only count as time points."""
    table, place = study.table, workflow.place("validation", "lfo")
    if table.time is None:
        raise InputError("lfo needs to know the order of the rows.", place, "Set data.time to the column of times.")
    times = table.column(table.time).take(np.setdiff1d(np.arange(len(table)), study.test_rows))
    labels, points = times.factor[0], np.unique(np.asarray(times.numbers))
    rows = study.rows[np.argsort(table.numbers(table.time)[study.rows], kind="stable")]
    before = np.append(np.searchsorted(table.numbers(table.time)[rows], points), len(rows))
    starts = _starts(method, workflow, before)
    starts = starts[before[starts + method.horizon] > before[starts]]
    windows = [rows[before[start] : before[start + method.horizon]] for start in starts]
    names = labels[starts]

    def describe(origins: Ints) -> list[str]:
        return [f"{table.time}={name}" for name in names[origins]]

    origins = Units("origin", windows, describe, tuple(names.tolist()), overlap=method.horizon - 1)
    return Timeline(rows, before[starts], origins)


def _starts(method: Lfo, workflow: Workflow, before: Ints) -> Ints:
    """The origins as time points, given the number of fitted rows before each time point and after the last."""
    if not (method.min_history or method.last):
        remedy = (
            "Give the time points before the first forecast, as in `lfo: {min_history: 20}`, or `last: 20` origins."
        )
        raise InputError("lfo needs min_history or last.", workflow.place("validation", "lfo"), remedy)
    earliest, latest = int(np.argmax(before > 0)), len(before) - 1 - method.horizon
    first = method.min_history or latest + 1 - (method.last or 0)
    if not earliest <= first <= latest:
        if method.min_history:
            key, low, high = "min_history", earliest, latest
        else:
            key, low, high = "last", 1, latest + 1 - earliest
        lacking = "forecast" if first > latest else "fit before the first forecast"
        cause = f"With {len(before) - 1} time points and a horizon of {method.horizon}, no rows are left to {lacking}."
        remedy = f"Choose {key} from {low} to {high}." if low <= high else "Choose a shorter horizon."
        raise InputError(cause, workflow.place("validation", "lfo", key), remedy)
    return np.arange(first, latest + 1)


def _refit(timeline: Timeline, job: Job, origin: int) -> tuple[Outcomes, Posterior | None]:
    return refit_and_score(job, timeline.past(origin), np.array([origin]), f"before {job.units.labels[origin]}")


def _exact(timeline: Timeline, job: Job) -> Attempt:
    scored = job.context.map(lambda at: _refit(timeline, job, at)[0], job.units.all.tolist(), job.progress("refits"))
    return Attempt(Outcomes.join(scored), refits=len(scored))


def _reweighted(timeline: Timeline, job: Job) -> Attempt:
    """Each refit depends on the one before, so progress is shown for the whole pass."""
    return job.context.map(partial(_move_forward, timeline), [job], job.progress("forecasts"))[0]


def _move_forward(timeline: Timeline, job: Job) -> Attempt:
    """The first origin, and any that is refitted whatever its weights, counts as having had a k of 0."""
    threshold, refits = psis.threshold(job.posterior.size), 0
    first, final = [], []
    onward: Iterator[Outcomes] = iter(())
    for origin in range(len(job.units)):
        outcome = tried = next(onward, None)
        if outcome is None or not (outcome.k[0] <= threshold and outcome.mcse[0] <= REWEIGHTED_ERROR):
            outcome, refit = _refit(timeline, job, origin)
            outcome = outcome.amend(lambda note: replace(note, repair=note.repair or Repair.REFIT))
            onward, refits = _onward(timeline, job, refit, origin), refits + 1
        first.append(replace(outcome, k=np.zeros(1)) if tried is None else tried)
        final.append(outcome)
    outcomes = replace(Outcomes.join(final), lpd=np.full(len(final), np.nan))
    return Attempt(outcomes, Outcomes.join(first), threshold, refits)


def _weights_can_update(refit: Posterior) -> bool:
    """Whether the scores of new rows hold all that those rows teach.

    A discrete parameter is summed out given the refit's own rows alone, and the model of a predictor's true values
    learns from recorded values, which have no score.
    """
    return not (refit.offers.tied_rows or any(info.true_values for info in refit.model.parameter_info))


def _onward(timeline: Timeline, job: Job, refit: Posterior | None, fitted: int) -> Iterator[Outcomes]:
    """The origins after `fitted`, by weights, until one predicts a level of which only the new rows tell."""
    if refit is None or not _weights_can_update(refit):
        return
    log_ratios, learnt = np.zeros((1, refit.size)), set[str]()
    are_linked = any(info.linked for info in job.model.parameter_info)
    for origin in range(fitted + 1, len(job.units)):
        if are_linked and own_effects(refit, timeline.arrivals(origin)):
            return
        gained, note = joint_log_lik(job, refit, timeline.arrivals(origin))
        log_ratios += gained
        learnt.update(note.levels)
        estimator = partial(elpd.weighted, log_ratios=log_ratios, chains=refit.health.chains)
        outcome = score_jointly(job, refit, origin, estimator)
        if note.fault or learnt.intersection(outcome.notes[0].levels):
            return
        yield blame_health(job, refit, np.array([origin]), outcome)
