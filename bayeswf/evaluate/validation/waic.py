"""The widely applicable information criterion, on the elpd scale."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.needs import POINTWISE
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.results import Finding, Validation
from bayeswf.evaluate.validation.findings import own_effect_findings
from bayeswf.evaluate.validation.job import Job, score_models
from bayeswf.evaluate.validation.matrix import waic_attempt
from bayeswf.evaluate.validation.requirements import check_gaps
from bayeswf.evaluate.validation.scoring import own_effects
from bayeswf.evaluate.validation.summary import Attempt
from bayeswf.evaluate.validation.units import Units
from bayeswf.evaluate.validation.walls import blame_reweighted
from bayeswf.workflow.spec import Method, Workflow

NEEDS = (POINTWISE,)


class Waic(Method):
    """The widely applicable information criterion."""

    name: Literal["waic"] = "waic"


def precheck(method: Waic, workflow: Workflow, study: Study) -> list[Finding]:
    return check_gaps(method, workflow, study)


def evaluate(
    method: Waic, workflow: Workflow, study: Study, fits: Mapping[str, Posterior], context: Context
) -> tuple[Validation, list[Finding]]:
    return score_models(method, study, fits, context, Units.of_rows(study, study.rows), _attempt)


def _attempt(job: Job) -> Attempt:
    posterior, rows = job.posterior, job.units.rows(job.units.all)
    attempt = waic_attempt(POINTWISE.of(posterior).log_lik, rows, posterior.size, job.context.map)
    findings = own_effect_findings(job.model.name, "waic", own_effects(posterior, rows))
    return replace(attempt, outcomes=blame_reweighted(attempt.outcomes, job.walls), findings=findings)
