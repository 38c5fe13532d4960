"""Leave one group out, and score its rows jointly as a group never seen.

The group's effects are integrated out for each draw of the full fit. What is left of its likelihood moves only the
shared parameters, and that little, so importance sampling can leave it out.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from bayeswf.core.arrays import members
from bayeswf.core.errors import InputError
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.needs import EFFECTS, POINTWISE, REFITS
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.results import Finding, Validation
from bayeswf.evaluate.validation.closed_form import score_units_in_closed_form
from bayeswf.evaluate.validation.job import Job, score_models
from bayeswf.evaluate.validation.margins import levels_of
from bayeswf.evaluate.validation.refit import refit_without
from bayeswf.evaluate.validation.repair import left_out, refit_the_rest, repair
from bayeswf.evaluate.validation.requirements import check_gaps
from bayeswf.evaluate.validation.scoring import full_lpd, score_each
from bayeswf.evaluate.validation.summary import Attempt
from bayeswf.evaluate.validation.units import Outcomes, Units
from bayeswf.stats import psis
from bayeswf.workflow.fields import Text
from bayeswf.workflow.spec import CrossValidation, Workflow

NEEDS = (
    POINTWISE,
    EFFECTS,
    REFITS,
)


class Lgo(CrossValidation):
    """Leave one group out, and score it jointly as a group never seen."""

    name: Literal["lgo"] = "lgo"
    group: Text = Field(description="The column of group labels.")
    exact: bool = Field(default=False, description="Refit for every group.")

    @property
    def groups(self) -> list[str]:
        return [self.group]


def precheck(method: Lgo, workflow: Workflow, study: Study) -> list[Finding]:
    groups = _groups(method, workflow, study)
    levels_of(method, study, groups, workflow.place("validation", "lgo", "by"))
    series = study.table.series_codes
    whole_series = sum(len(np.unique(series[rows])) for rows in groups.members) == len(np.unique(series[study.rows]))
    return [] if whole_series else check_gaps(method, workflow, study)


def evaluate(
    method: Lgo, workflow: Workflow, study: Study, fits: Mapping[str, Posterior], context: Context
) -> tuple[Validation, list[Finding]]:
    groups = _groups(method, workflow, study)
    return score_models(method, study, fits, context, groups, _exact if method.exact else _from_full_fit)


def _groups(method: Lgo, workflow: Workflow, study: Study) -> Units:
    place = workflow.place("validation", "lgo", "group")
    column = study.table.column(method.group, place).take(study.rows)
    levels, codes = column.factor
    if len(levels) < 2:
        cause = f"The column '{method.group}' has one level, so no rows are left when it is held out."
        raise InputError(cause, place, "Name a column with several groups.")
    rows = [study.rows[group] for group in members(codes)]
    # A baseline's groups pair by these labels, so 007 must have the one that a workbook's 7 has.
    stored = tuple(column.plain_labels[np.unique(codes, return_index=True)[1]].tolist())
    return Units("group", rows, lambda at: [f"{method.group}={level}" for level in levels[at]], stored)


def _from_full_fit(job: Job) -> Attempt:
    """The metrics need weights for whole draws, which the closed form does not give. They change no score."""
    if (first := score_units_in_closed_form(job)) is None:
        first = _reweighted(job)
        outcomes, refits = repair(job, first, len(job.units))
    else:
        errors = repair(job, _reweighted(job), len(job.units))[0].errors if job.metrics else first.errors
        outcomes, refits = refit_the_rest(job, replace(first, errors=errors), len(job.units))
    return Attempt(replace(outcomes, lpd=full_lpd(job)), first, psis.threshold(job.posterior.size), refits)


def _reweighted(job: Job) -> Outcomes:
    return Outcomes.join(score_each(job, job.posterior, job.units.all, left_out(job)))


def _exact(job: Job) -> Attempt:
    scored = job.context.map(lambda unit: refit_without(job, unit), job.units.all.tolist(), job.progress("refits"))
    return Attempt(replace(Outcomes.join(scored), lpd=full_lpd(job)), refits=len(scored))
