"""Score the rows of a separate test file, each on its own, from the fit to the data file."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from bayeswf.core.errors import InputError
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.needs import POINTWISE, TEST_ROWS
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.results import Finding, Validation
from bayeswf.evaluate.validation.job import Job, score_models
from bayeswf.evaluate.validation.refit import score_held_out
from bayeswf.evaluate.validation.requirements import check_alike
from bayeswf.evaluate.validation.summary import Attempt
from bayeswf.evaluate.validation.units import Units
from bayeswf.workflow.fields import Text
from bayeswf.workflow.spec import CrossValidation, Workflow

NEEDS = (
    POINTWISE,
    TEST_ROWS,
)


class Holdout(CrossValidation):
    """Score a separate test file."""

    name: Literal["holdout"] = "holdout"
    path: Text = Field(description="The test file, relative to the workflow.")

    @property
    def test_file(self) -> str:
        return self.path


def precheck(method: Holdout, workflow: Workflow, study: Study) -> list[Finding]:
    place, folder = workflow.place("validation", "holdout", "path"), workflow.path.parent
    if (folder / method.path).resolve() == (folder / workflow.data.path).resolve():
        remedy = "Give a file of rows that the models are not fitted to, or use loo or kfold."
        raise InputError("The test file is the data file, so its score would flatter every model.", place, remedy)
    if not len(study.test_rows):
        raise InputError(f"{method.path} has no row that can be scored.", place, "Give a file with complete rows.")
    check_alike(method, workflow, study, "the data file alone")
    return []


def evaluate(
    method: Holdout, workflow: Workflow, study: Study, fits: Mapping[str, Posterior], context: Context
) -> tuple[Validation, list[Finding]]:
    return score_models(method, study, fits, context, Units.of_rows(study, study.test_rows), _attempt)


def _attempt(job: Job) -> Attempt:
    return Attempt(score_held_out(job, job.posterior, job.units.all, "all rows"))
