"""Scoring and ranking models, by the methods in `METHODS`.

A method is a module of this package, imported when a workflow names it, with a constant and two functions:

    NEEDS = (POINTWISE, REFITS)    # from `core.protocols.needs`; a model that cannot give one is refused
    def precheck(method, workflow, study) -> list[Finding]    # raises InputError; never samples
    def evaluate(method, workflow, study, fits, context) -> tuple[Validation, list[Finding]]

`method` is its record in `workflow.spec`. `fits` holds each model's fit to all rows, and lacks a model whose fit
failed, in which case the Validation is not `trusted`. A method that scores rows, groups or origins hands
`job.score_models` a function that scores one model. One that scores the whole data builds its own Validation, of
Score or Evidence records.

Fits made elsewhere need no Model. `score_matrix` scores one of them from blocks of its log-likelihood, and `rank`
turns any scores of the same units into a Validation:

    score, findings = score_matrix("a", lambda rows: matrix[rows], len(matrix), draws=4000, chains=4, spread=pool.map)
    validation, findings = rank({"a": score, "b": other})
"""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.results import Finding, Validation
from bayeswf.evaluate.ranking import rank
from bayeswf.evaluate.validation.matrix import score_matrix
from bayeswf.evaluate.validation.requirements import check_models
from bayeswf.workflow.spec import Method, Workflow

__all__ = ["METHODS", "columns", "evaluate", "precheck", "rank", "score_matrix"]


@dataclass(frozen=True)
class Entry:
    """A method's module, and those of its options that name a data column."""

    module: str
    column_options: tuple[str, ...] = ()

    def load(self) -> ModuleType:
        return import_module(f"{__name__}.{self.module}")


METHODS = {
    "loo": Entry("loo"),
    "waic": Entry("waic"),
    "holdout": Entry("holdout"),
    "kfold": Entry("kfold", ("stratify", "group", "folds")),
    "lgo": Entry("lgo", ("group",)),
    "lfo": Entry("lfo"),
    "dic": Entry("dic"),
    "aic": Entry("aic"),
    "bayes_factor": Entry("bayes_factor"),
}


def columns(workflow: Workflow) -> list[str]:
    """The data columns that the workflow's methods read."""
    named = (getattr(method, key) for method in workflow.validation for key in METHODS[method.name].column_options)
    return list(dict.fromkeys(filter(None, named)))


def precheck(workflow: Workflow, study: Study) -> list[Finding]:
    """Refuse what a method cannot do, and warn of what it would mislead about, without sampling."""
    findings = []
    for method in workflow.validation:
        module = METHODS[method.name].load()
        findings += check_models(method, workflow, study, module.NEEDS)
        findings += module.precheck(method, workflow, study)
    return findings


def evaluate(
    method: Method, workflow: Workflow, study: Study, fits: Mapping[str, Posterior], context: Context
) -> tuple[Validation, list[Finding]]:
    """Score and rank the fitted models by one method."""
    return METHODS[method.name].load().evaluate(method, workflow, study, fits, context)
