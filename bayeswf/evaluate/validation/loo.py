"""Leave one row out, by Pareto-smoothed importance sampling from the full fit, with repair."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import InputError
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.needs import POINTWISE
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.results import Finding, Validation
from bayeswf.evaluate.validation.closed_form import redraw_scales, rows_left_out, score_in_closed_form
from bayeswf.evaluate.validation.findings import own_effect_findings
from bayeswf.evaluate.validation.job import Job, score_models
from bayeswf.evaluate.validation.repair import left_out, refit_the_rest, repair
from bayeswf.evaluate.validation.requirements import check_gaps
from bayeswf.evaluate.validation.scoring import own_effects, score_conditionally, score_each
from bayeswf.evaluate.validation.summary import Attempt
from bayeswf.evaluate.validation.units import Note, Outcomes, Repair, Units
from bayeswf.evaluate.validation.walls import blame_reweighted
from bayeswf.evaluate.validation.within_group import integrate_influential
from bayeswf.stats import psis
from bayeswf.workflow.fields import whole
from bayeswf.workflow.spec import CrossValidation, Workflow

NEEDS = (POINTWISE,)


class Loo(CrossValidation):
    """Leave one row out, by Pareto-smoothed importance sampling."""

    name: Literal["loo"] = "loo"
    repair: bool = Field(default=True, description="Score rows with a high Pareto k by other means.")
    max_refits: int = whole(0, 1000, "The most refits for each model.", 20)


def precheck(method: Loo, workflow: Workflow, study: Study) -> list[Finding]:
    if len(study.rows) < 2:
        cause = "loo predicts each row from the others, and there is only one row to score."
        remedy = "Give more rows, or set `validation: none` to fit without ranking."
        raise InputError(cause, workflow.place("validation", "loo"), remedy)
    return check_gaps(method, workflow, study)


def evaluate(
    method: Loo, workflow: Workflow, study: Study, fits: Mapping[str, Posterior], context: Context
) -> tuple[Validation, list[Finding]]:
    return score_models(method, study, fits, context, Units.of_rows(study, study.rows), partial(_attempt, method))


def _attempt(method: Loo, job: Job) -> Attempt:
    """Without repair, the score is that of plain importance sampling, as other tools give it."""
    return (_in_closed_form(method, job) if method.repair else None) or _reweighted(method, job)


def _once_each(job: Job, score: Callable[[Ints], Outcomes]) -> Outcomes:
    """The equal rows that a weight stands for have one line, and one score."""
    lines = job.model.table.lines[job.units.rows(job.units.all)]
    is_first = np.append(True, np.diff(lines) != 0)
    scored = score(np.flatnonzero(is_first))
    return scored if is_first.all() else scored.take(np.cumsum(is_first) - 1)


def _in_closed_form(method: Loo, job: Job) -> Attempt | None:
    if (exact := rows_left_out(job)) is None:
        return None
    first, rows = _once_each(job, partial(score_in_closed_form, job, exact)), job.units.rows(job.units.all)
    own = own_effects(job.posterior, rows)
    if not np.isfinite(first.elpd).all() or (own and not exact.integrates_all):
        return None
    outcomes = first.take(job.units.all)
    for unit in np.flatnonzero(np.isin(rows, list(own))):
        outcomes.notes[unit] = Note(Repair.INTEGRATION, levels=own[rows[unit]])
    outcomes, refits = refit_the_rest(job, redraw_scales(job, exact, outcomes), method.max_refits)
    return Attempt(replace(outcomes, lpd=first.lpd), first, psis.threshold(job.posterior.size), refits)


def _reweighted(method: Loo, job: Job) -> Attempt:
    """Every row with its own effect is integrated, whatever its k: repairing only the high ones biases the sum."""
    posterior, threshold = job.posterior, psis.threshold(job.posterior.size)
    first = _once_each(job, lambda units: score_conditionally(job, posterior, units, left_out(job)))
    rows = job.units.rows(job.units.all)
    own = own_effects(posterior, rows)
    if not method.repair:
        findings = own_effect_findings(job.model.name, "loo without repair", own)
        return Attempt(blame_reweighted(first, job.walls), first, threshold, findings=findings)
    integrated = np.flatnonzero(np.isin(rows, list(own)))
    outcomes = first.put(integrated, score_each(job, posterior, integrated, left_out(job)))
    outcomes = outcomes.amend(lambda note: replace(note, repair=Repair.INTEGRATION), integrated)
    outcomes, refits = repair(job, integrate_influential(job, outcomes), method.max_refits)
    return Attempt(replace(outcomes, lpd=first.lpd), first, threshold, refits)
