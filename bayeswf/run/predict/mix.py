"""Which models predict, and the draws that each gives."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import InputError, listing, nearest
from bayeswf.core.results import Finding, Results, Score
from bayeswf.core.table import Table
from bayeswf.evaluate import outcome
from bayeswf.models.statements.draws import Sample
from bayeswf.models.statements.posterior import Restored
from bayeswf.models.statements.structure.design import REFERENCE
from bayeswf.run.runner import Run

LEAST_WEIGHT = 1e-4  # a lighter model would give no draw, and should not ask for its columns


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
        scores = {name: score for name, score in validation.models.items() if isinstance(score, Score)}
        weights = {name: score.weight for name, score in scores.items() if score.weight >= LEAST_WEIGHT}
        if weights and method not in outcome.DISPLAY_ONLY:
            return {name: weight / math.fsum(weights.values()) for name, weight in weights.items()}
    raise InputError("The run has no stacking weights.", remedy="Add loo or kfold to its validation, or give --model.")


def fit_of(run: Run, name: str) -> Sample:
    if name not in run.fits:
        raise InputError(f"The fit of '{name}' failed, so it cannot predict.", remedy="Choose another with --model.")
    if not isinstance(fit := run.fits[name], Sample):
        cause = f"'{name}' is a python: model, whose data are part of its code, so it knows no new rows."
        raise InputError(cause, remedy="Choose another with --model, or use pymc.sample_posterior_predictive.")
    return fit


def moved(fit: Sample, table: Table, seed: int = 0) -> Sample:
    """The same draws and encoding, on the fit's table with rows appended. `seed` draws the levels that are new."""
    assert isinstance(fit, Restored)
    return replace(fit.model.on(table).restore(fit.arrays()), seed=seed)


def share_out(
    fits: Mapping[str, Sample], weights: Mapping[str, float], size: int | None, rng: np.random.Generator
) -> dict[str, Sample]:
    """`size` draws in all, or as many as there can be. Systematic sampling keeps each model within one of its share."""
    most = math.floor(min(fit.size / weights[name] for name, fit in fits.items()))
    if size is not None and not 0 < size <= most:
        raise InputError(f"The run can give from 1 to {most:,} draws.", remedy="For more, raise sampling.draws.")
    size = size or min(most, max(fit.size for fit in fits.values()))
    edges = np.minimum(np.cumsum([0, *weights.values()]), 1) * size
    counts = np.diff(np.floor(edges + rng.uniform(1e-6, 1 - 1e-6))).astype(int).tolist()
    return {
        name: fit if count >= fit.size else fit.select(np.sort(rng.choice(fit.size, count, replace=False)))
        for (name, fit), count in zip(fits.items(), counts, strict=True)
        if count
    }


def doubts(results: Results, weights: Mapping[str, float], named: bool, verdict: str) -> Iterator[Finding]:
    """What the run itself says against these predictions. `named` is true where the user chose the model."""
    for name in weights:
        if (health := results.models[name].health) and not health.reliable:
            message = f"The fit is unreliable, and so are its predictions: {'; '.join(health.faults)}."
            advice = "Mend the fit as the run's findings say, or choose another --model."
            yield Finding(
                code="predicted-from-unreliable", severity="error", model=name, message=message, advice=advice
            )
    if not named and len(results.models) > 1 and not outcome.trusted(results):
        advice = "Mend the comparison as the run's findings say, or choose with --model."
        yield Finding(code="unreliable-choice", severity="warning", message=verdict, advice=advice)


def new_levels(sample: Sample, rows: Ints) -> Iterator[Finding]:
    """Name the levels that no training row has, apart for pooled and unpooled parameters."""
    design, found = sample.design, dict[bool, dict[str, None]]()
    for name, parameter in design.structure.parameters.items():
        if parameter.index:
            firsts = design.representatives(parameter.index, rows)
            levels = design.levels(parameter.index, firsts)
            unseen = firsts[(sample.known[name].find(levels) < 0) & (levels != REFERENCE)]
            columns = ",".join(name for item in parameter.index for name in sorted(design.structure.facts(item).read))
            labels = (f"{columns} {label}" for label in design.labels(parameter.index, unseen))
            found.setdefault(parameter.top_level, {}).update(dict.fromkeys(labels))
    if pooled := found.get(False):
        message = f"Not in the data, so drawn from the fitted population of levels: {listing(pooled)}."
        advice = "If you meant known levels, check their spelling."
        yield Finding(code="new-level", severity="note", model=sample.model.name, message=message, advice=advice)
    if unpooled := found.get(True):
        message = f"Not in the data and not pooled, so drawn from the prior alone: {listing(unpooled)}."
        advice = "Check their spelling. To learn about new levels from the known ones, pool them."
        code = "predicted-from-prior"
        yield Finding(code=code, severity="warning", model=sample.model.name, message=message, advice=advice)
