"""What the predictive methods need of models and data, checked before any sampling."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import InputError, listing
from bayeswf.core.protocols.censoring import censored_kinds
from bayeswf.core.protocols.model import Model
from bayeswf.core.protocols.needs import FRESH_EFFECTS, MEANS, REFITS, SIMULATION, Need, require
from bayeswf.core.protocols.study import Study
from bayeswf.core.results import Finding
from bayeswf.evaluate.validation.margins import levels_of
from bayeswf.evaluate.validation.units import Units
from bayeswf.stats.metrics import BINARY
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
    if len(rows := study.test_rows if method.test_file else study.rows):
        levels_of(method, study, Units.of_rows(study, rows), workflow.place("validation", method.name, "by"))
    if not isinstance(method, CrossValidation) or not method.metrics:
        return []
    for model in study.models.values():
        require(model, _needs_of_metrics(model), f"Here {method.name}", place, f"Remove metrics, {OR_REWRITE}")
        _check_responses(method, workflow, model, np.concatenate([study.rows, study.test_rows]))
    return list(_censoring(method, study))


def _check_responses(method: CrossValidation, workflow: Workflow, model: Model, rows: Ints) -> None:
    place = workflow.place("validation", method.name, "metrics")
    if labelled := [response for response, labels in model.categories.items() if len(labels) > 2]:
        cause = f"Metrics need a response of numbers or of two labels, and {listing(labelled)} holds categories."
        raise InputError(cause, place, "Remove metrics; elpd serves.")
    binary = [metric for metric in method.metrics if metric in BINARY]
    if binary and model.responses and not binary_outcomes(model, rows):
        cause = f"For {listing(binary)}, the response needs just two values, unlike {listing(model.responses)}."
        raise InputError(cause, place, "For counts and measurements, take rmse, mae, r2 or crps.")


def binary_outcomes(model: Model, rows: Ints) -> dict[str, tuple[float, float]]:
    """For each response that has two values in these rows, the failure's and the success's."""
    distinct = {response: np.unique(values) for response, values in model.observed(rows).items()}
    return {response: (values[0], values[1]) for response, values in distinct.items() if len(values) == 2}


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


def check_alike(method: Method, workflow: Workflow, study: Study, latent_gets: str) -> None:
    """Refuse to rank a model that is given the responses before each row against one that is given something else.

    The same autoregression can be written either way, and its two scores then differ by several standard errors.
    """
    lagged = [name for name, model in study.models.items() if model.lagged_responses]
    latent = [name for name, model in study.models.items() if name not in lagged]
    if lagged and (latent := [name for name in latent if _has_latent_series(study.models[name], study)]):
        raise InputError(
            f"Here {method.name} would not compare like with like: '{lagged[0]}' predicts a row from the responses "
            f"before it, and the latent series of '{latent[0]}' from {latent_gets}.",
            workflow.place("validation", method.name),
            "Use lfo, which gives every model the same past, as in `validation: [{lfo: {last: 20}}]`, or bayes_factor.",
        )


def series_kind(model: Model, study: Study) -> Literal["lagged", "latent"] | None:
    """How the model learns from a row's neighbours in time, if it does."""
    if model.lagged_responses:
        return "lagged"
    return "latent" if _has_latent_series(model, study) else None


def _has_latent_series(model: Model, study: Study) -> bool:
    """Whether it has linked levels along the time, or along any column that rises with it, such as a week's number."""
    table = study.table
    order = table.time_order[np.isin(table.time_order, study.rows)]
    in_one_series = np.diff(table.series_codes[order]) == 0
    for name in {name for info in model.parameter_info if info.linked for name in info.index}:
        if (numbers := table.column(name).numbers) is not None:
            steps = np.diff(numbers[order])[in_one_series]
            if steps.any() and (steps >= 0).all():
                return True
    return False


def check_gaps(method: Method, workflow: Workflow, study: Study) -> list[Finding]:
    """For the methods that leave rows out of the middle of a series."""
    check_alike(method, workflow, study, "those on both sides of it")
    return [
        Finding(
            code="future-leaks",
            severity="warning",
            model=name,
            message=f"This model uses lag, and {method.name} lets it learn from rows after those it predicts, "
            "so the future leaks into its score. A rival with a curve in time gains still more from those rows.",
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
