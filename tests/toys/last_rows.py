"""A toy validation method: score the last few rows, each on its own, by a fit to the others."""

from bayeswf.core.errors import InputError
from bayeswf.core.protocols.needs import POINTWISE, REFITS
from bayeswf.evaluate.validation.job import score_models
from bayeswf.evaluate.validation.refit import refit_and_score
from bayeswf.evaluate.validation.summary import Attempt
from bayeswf.evaluate.validation.units import Units
from bayeswf.workflow.fields import whole
from bayeswf.workflow.spec import Method

NEEDS = (POINTWISE, REFITS)


class LastRows(Method):
    """Score the last rows by a fit to the others."""

    count: int = whole(2, 100, "The number of rows to hold out.", 5)


def precheck(method, workflow, study):
    if method.count >= len(study.rows):
        raise InputError("No row would be left to fit.", workflow.place("validation", method.name, "count"))
    return []


def evaluate(method, workflow, study, fits, context):
    earlier, last = study.rows[: -method.count], study.rows[-method.count :]

    def attempt(job):
        outcomes, _ = refit_and_score(job, earlier, job.units.all, "without the last rows")
        return Attempt(outcomes, refits=1)

    return score_models(method, study, fits, context, Units.of_rows(study, last), attempt)
