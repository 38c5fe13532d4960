"""Scoring and ranking models, by the methods in `METHODS`.

A method is a module of this package, imported when a workflow names it, with these members:

    class Kfold(Method): ...       # its options
    NEEDS = (POINTWISE, REFITS)    # from `core.protocols.needs`; a model that cannot give one is refused
    def precheck(method, workflow, study) -> list[Finding]    # raises InputError; never samples
    def evaluate(method, workflow, study, fits, context) -> tuple[Validation, list[Finding]]

`method` holds the options given. `fits` holds each model's fit to all rows, and lacks a model whose fit
failed, in which case the Validation is not `trusted`. A method that scores rows, groups or origins hands
`job.score_models` a function that scores one model. One that scores the whole data builds its own Validation, of
Score or Evidence records.

Fits made elsewhere need no Model. `score_matrix` scores one of them from blocks of its log-likelihood, and `rank`
turns any scores of the same units into a Validation:

    score, findings = score_matrix("a", lambda rows: matrix[rows], len(matrix), draws=4000, chains=4, spread=pool.map)
    validation, findings = rank({"a": score, "b": other})
"""

from collections.abc import Mapping

from bayeswf.core.errors import InputError
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.results import Finding, Validation
from bayeswf.evaluate.outcome import DISPLAY_ONLY
from bayeswf.evaluate.ranking import rank
from bayeswf.evaluate.validation.matrix import score_matrix
from bayeswf.evaluate.validation.requirements import check_models
from bayeswf.workflow.registry import Registry
from bayeswf.workflow.spec import Method, Workflow

__all__ = ["METHODS", "evaluate", "precheck", "rank", "score_matrix"]


METHODS = Registry[Method](
    {
        "loo": "bayeswf.evaluate.validation.loo:Loo",
        "waic": "bayeswf.evaluate.validation.waic:Waic",
        "dic": "bayeswf.evaluate.validation.dic:Dic",
        "aic": "bayeswf.evaluate.validation.aic:Aic",
        "holdout": "bayeswf.evaluate.validation.holdout:Holdout",
        "kfold": "bayeswf.evaluate.validation.kfold:Kfold",
        "lgo": "bayeswf.evaluate.validation.lgo:Lgo",
        "lfo": "bayeswf.evaluate.validation.lfo:Lfo",
        "bayes_factor": "bayeswf.evaluate.validation.bayes_factor:BayesFactor",
    }
)


def precheck(workflow: Workflow, study: Study) -> list[Finding]:
    """Refuse what a method cannot do, and warn of what it would mislead about, without sampling."""
    if workflow.validation and (first := workflow.validation[0].name) in DISPLAY_ONLY:
        cause = f"The first method gives the verdict, and {first} is for display."
        raise InputError(cause, workflow.place("validation", first), "Put loo before it.")
    findings = []
    for method in workflow.validation:
        module = METHODS.module(method.name)
        findings += check_models(method, workflow, study, module.NEEDS)
        findings += module.precheck(method, workflow, study)
    return findings


def evaluate(
    method: Method, workflow: Workflow, study: Study, fits: Mapping[str, Posterior], context: Context
) -> tuple[Validation, list[Finding]]:
    """Score and rank the fitted models by one method."""
    return METHODS.module(method.name).evaluate(method, workflow, study, fits, context)
