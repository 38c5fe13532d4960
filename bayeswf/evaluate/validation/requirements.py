"""What the predictive methods need of models and data, checked before any sampling."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import InputError, listing
from bayeswf.core.protocols.censoring import censored_kinds
from bayeswf.core.protocols.model import Model
from bayeswf.core.protocols.needs import FRESH_EFFECTS, MEANS, REFITS, SIMULATION, Need, require
from bayeswf.core.protocols.study import Study
from bayeswf.core.results import Finding
from bayeswf.workflow.spec import CrossValidation, Method, Workflow

OR_REWRITE = "or write the model as a formula or statements."


def check_models(method: Method, workflow: Workflow, study: Study, needs: Sequence[Need]) -> list[Finding]:
    """Refuse a model that cannot give one of `needs`, or anything that the method's metrics need."""
    place = workflow.place("validation", method.name)
    for model in study.models.values():
        can_be_ranked = model.offers.pointwise or model.offers.density
        instead = (
            "Choose another validation method" if can_be_ranked else "Set `validation: none` to fit without ranking"
        )
        require(model, needs, f"Here {method.name}", place, f"{instead}, {OR_REWRITE}")
    if not isinstance(method, CrossValidation) or not method.metrics:
        return []
    for model in study.models.values():
        require(model, _needs_of_metrics(model), f"Here {method.name}", place, f"Remove metrics, {OR_REWRITE}")
    if labelled := {response for model in study.models.values() for response in model.categories}:
        cause = f"Metrics need a numeric response, and {listing(sorted(labelled))} holds categories."
        raise InputError(cause, workflow.place("validation", method.name, "metrics"), "Remove metrics; elpd serves.")
    return list(_censoring(method, study))


def _needs_of_metrics(model: Model) -> tuple[Need, ...]:
    """A row's error is that of a prediction in which the effects that were integrated out are drawn afresh."""
    return (MEANS, SIMULATION, FRESH_EFFECTS) if model.offers.effects else (MEANS, SIMULATION)


def check_training(study: Study, rows: Ints, where: str) -> None:
    """Refuse a set of training rows from which a model cannot learn its centres, knots or default priors."""
    for model in study.models.values():
        try:
            REFITS.of(model).encode(rows)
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


def _censoring(method: Method, study: Study) -> Iterator[Finding]:
    for name, model in study.models.items():
        rows = study.test_rows if method.name == "holdout" else study.rows
        if count := sum(np.count_nonzero(flags) for flags in censored_kinds(model, rows).values()):
            yield Finding(
                code="censored-metrics",
                severity="note",
                model=name,
                message=f"The metrics under {method.name} leave out {count} censored values, whose errors are unknown.",
                advice="Compare models by elpd, which counts censored rows.",
            )
