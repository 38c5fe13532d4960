"""Which models predict, and the draws that each gives."""

import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from bayeswf.core.errors import InputError, listing, nearest
from bayeswf.core.protocols.prediction import Excuse, Forecaster
from bayeswf.core.results import Finding, Results
from bayeswf.evaluate import outcome
from bayeswf.run.finished import Run

LEAST_WEIGHT = 1e-4  # a lighter model would give no draw, and should not ask for its columns
ROUNDING = 1e-6  # the margin that keeps rounding in the sum of the weights from costing a draw


def choose(results: Results, model: str | None, stack: bool) -> dict[str, float]:
    """Each chosen model's share of the draws."""
    if model is not None and stack:
        raise InputError("Give a model or ask for the stacked mix, not both.")
    if stack:
        return _stacking_weights(results)
    if model is not None and model not in results.models:
        raise InputError(f"The run has no model '{model}'.", remedy=nearest(model, results.models))
    return {model or _best(results): 1.0}


def _best(results: Results) -> str:
    method = outcome.verdict_method(results.validation)
    if method and (best := results.validation[method].best):
        return best
    if len(results.models) == 1:
        return next(iter(results.models))
    raise InputError("The run has no best model.", remedy=f"Choose one with --model: {listing(results.models, 30)}.")


def _stacking_weights(results: Results) -> dict[str, float]:
    for method, validation in results.validation.items():
        weights = {name: score.weight for name, score in validation.scores().items() if score.weight >= LEAST_WEIGHT}
        if weights and method not in outcome.DISPLAY_ONLY:
            return {name: weight / math.fsum(weights.values()) for name, weight in weights.items()}
    raise InputError("The run has no stacking weights.", remedy="Add loo or kfold to its validation, or give --model.")


def forecaster_of(run: Run, name: str, groups: str = "observed") -> Forecaster:
    """Under "typical" `groups` it gives those. Under "new" it can give them, once the rows are relabelled."""
    if name not in run.fits:
        raise InputError(f"The fit of '{name}' failed, so it cannot predict.", remedy="Choose another with --model.")
    fit = run.fits[name]
    if fit.offers.new_rows is None:
        excuse = fit.model.offers.no_new_rows or Excuse()
        raise InputError(f"'{name}' {excuse.cause}.", remedy=excuse.remedy)
    forecaster = fit.offers.new_rows.typical() if groups == "typical" else fit.offers.new_rows
    if forecaster is None:
        cause = f"'{name}' does not show which of its parameters are the effects of groups, so it has no typical group."
        raise InputError(cause, remedy="Leave out --groups typical, or choose another with --model.")
    if groups != "observed":
        _refuse_unpooled(run, name, fit.offers.new_rows, groups)
    return forecaster


def group_columns(model: Forecaster) -> list[str]:
    """Those that do nothing but tell its pooled groups apart."""
    roles, typical = model.needs.roles, model.typical()
    own_ends = set(typical.needs.columns if typical else roles.numbers)
    if model.needs.lags or model.needs.has_states:  # then the series' column is read for the order of the rows too
        own_ends &= roles.numbers
    return sorted(roles.groups - own_ends)


def _refuse_unpooled(run: Run, name: str, model: Forecaster, groups: str) -> None:
    """A model that keeps apart the groups that a rival pools would answer for the observed ones, as if for others."""
    rivals = [fit.offers.new_rows for fit in run.fits.values() if fit.offers.new_rows]
    roles = model.needs.roles
    apart = roles.labels.intersection(model.needs.columns) - roles.groups - model.needs.noise
    if unpooled := [column for rival in rivals for column in group_columns(rival) if column in apart]:
        cause = f"'{name}' does not pool the levels of {unpooled[0]}, so it knows no {groups} one."
        raise InputError(cause, remedy=f"Leave out --groups {groups}, or choose a model that pools them with --model.")


def share_out(
    models: Mapping[str, Forecaster], weights: Mapping[str, float], size: int | None, rng: np.random.Generator
) -> dict[str, Forecaster]:
    """`size` draws in all, or as many as there can be. Systematic sampling keeps each model within one of its share."""
    most = math.floor(min(model.size / weights[name] for name, model in models.items()))
    if size is not None and not 0 < size <= most:
        raise InputError(f"The run can give from 1 to {most:,} draws.", remedy="For more, raise sampling.draws.")
    size = size or min(most, max(model.size for model in models.values()))
    edges = np.minimum(np.cumsum([0, *weights.values()]), 1) * size
    offset = rng.uniform(ROUNDING, 1 - ROUNDING)
    counts = np.diff(np.floor(edges + offset)).astype(int).tolist()
    shares = {}
    for (name, model), count in zip(models.items(), counts, strict=True):
        if count >= model.size:
            shares[name] = model
        elif count:
            shares[name] = model.select(np.sort(rng.choice(model.size, count, replace=False)))
    return shares


def unreliable(results: Results, names: Iterable[str]) -> Iterator[Finding]:
    for name in names:
        if (health := results.models[name].health) and not health.reliable:
            message = f"The fit is unreliable, and so are its predictions: {'; '.join(health.faults)}."
            advice = "Mend the fit as the run's findings say, or choose another --model."
            yield Finding(
                code="predicted-from-unreliable", severity="error", model=name, message=message, advice=advice
            )


def doubts(results: Results, weights: Mapping[str, float], named: bool, verdict: str) -> Iterator[Finding]:
    """What the run itself says against these predictions. `named` is true where the user chose the model."""
    yield from unreliable(results, weights)
    if not named and len(results.models) > 1 and not outcome.trusted(results):
        advice = "Mend the comparison as the run's findings say, or choose with --model."
        yield Finding(code="unreliable-choice", severity="warning", message=verdict, advice=advice)
