"""What the predictive methods need of models and data, checked before any sampling."""

from collections.abc import Iterator

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import InputError, listing
from bayeswf.core.protocols.study import Study
from bayeswf.core.results import Finding
from bayeswf.workflow.spec import CrossValidation, Method, Workflow

SERVICES = {
    "log_lik": "a log-likelihood for each row",
    "new_rows": "predictions for rows of another file",
    "effects": "the effects of a group never seen",
    "expectation": "the mean of the response",
    "simulate": "simulated responses",
}


def check_models(method: Method, workflow: Workflow, study: Study, *needs: str) -> list[Finding]:
    """Refuse a model that lacks one of `needs`, or anything that the method's metrics need."""
    _require(study, workflow, method.name, ("log_lik", *needs), "Choose another validation method")
    if not isinstance(method, CrossValidation) or not method.metrics:
        return []
    _require(study, workflow, method.name, ("expectation", "simulate"), "Remove metrics")
    if labelled := {response for model in study.models.values() for response in model.categories}:
        cause = f"Metrics need a numeric response, and {listing(sorted(labelled))} holds categories."
        raise InputError(cause, workflow.place("validation", method.name, "metrics"), "Remove metrics; elpd serves.")
    return list(_censoring(method, study))


def check_training(study: Study, rows: Ints, where: str) -> None:
    """Refuse a set of training rows from which a model cannot learn its centres, knots or default priors."""
    for model in study.models.values():
        try:
            model.encode(rows)
        except InputError as error:
            cause = f"The model '{model.name}' cannot be fitted {where}. {error.cause}"
            raise InputError(cause, error.place, error.remedy) from error


def leak_findings(method: Method, study: Study) -> list[Finding]:
    """For the methods that leave rows out of the middle of a series."""
    return [
        Finding(
            code="future-leaks",
            severity="warning",
            model=name,
            message=f"This model uses lag, and {method.name} lets it learn from rows after those it predicts, "
            "so the future leaks into its score.",
            advice="To judge forecasts, use lfo, as in `validation: [{lfo: {min_history: 20}}]`.",
        )
        for name, model in study.models.items()
        if model.lags
    ]


def _require(study: Study, workflow: Workflow, method: str, needs: tuple[str, ...], remedy: str) -> None:
    for name, model in study.models.items():
        if lacking := [SERVICES[need] for need in needs if need in model.lacks]:
            cause = f"Here {method} needs {lacking[0]}, which the model '{name}' cannot give."
            remedy += ", or write the model as a formula or statements."
            raise InputError(cause, workflow.place("validation", method), remedy)


def _censoring(method: Method, study: Study) -> Iterator[Finding]:
    for name, model in study.models.items():
        rows = study.test_rows if method.name == "holdout" else study.rows
        if count := sum(np.count_nonzero(flags) for flags in model.censored(rows).values()):
            yield Finding(
                code="censored-metrics",
                severity="note",
                model=name,
                message=f"The metrics under {method.name} leave out {count} censored values, whose errors are unknown.",
                advice="Compare models by elpd, which counts censored rows.",
            )
