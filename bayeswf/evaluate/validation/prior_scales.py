"""How far the Bayes factors move when the priors are made narrower and wider."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import listing
from bayeswf.core.protocols.model import Model, Posterior
from bayeswf.core.protocols.needs import PRIOR_DENSITY, PRIOR_DRAWS, RESCALING, Need
from bayeswf.core.protocols.study import Context
from bayeswf.core.results import Estimate, Finding
from bayeswf.evaluate.parameters import first_point, top_level_names
from bayeswf.evaluate.ranking import CLEAR_LOG_BF
from bayeswf.evaluate.validation.marginal import Marginal, refitted

TO_RESCALE: tuple[Need, ...] = (RESCALING, PRIOR_DRAWS, PRIOR_DENSITY)  # the last two show which priors moved
FACTORS = {"half as wide": 0.5, "twice as wide": 2.0}
BEYOND_NOISE = 3  # Monte Carlo errors; a smaller move may be chance, as there are several to look at

type Moved = dict[str, dict[str, Estimate]]


def sensitivity(
    best: str, found: Mapping[str, Marginal], fits: Mapping[str, Posterior], context: Context
) -> tuple[Moved, list[Finding]]:
    """By model and rescaling, the log Bayes factor against `best` with the priors of both models rescaled."""
    sound = {name: entry for name, entry in found.items() if not entry.fault}
    if len(sound) < 2:
        return {}, []
    stuck = {name: _unscaled(fits[name], context) for name in sound}
    movable = [name for name in sound if stuck[name] != top_level_names(fits[name].model)]
    jobs = [(name, label) for name in movable for label in FACTORS]
    estimates = context.map(lambda job: _rescaled(fits[job[0]], job[1], context), jobs, "Rescaled priors")
    rescaled = dict(zip(jobs, estimates, strict=True))
    moved: Moved = {
        name: {
            label: _log_bf(rescaled.get((name, label), sound[name]), rescaled.get((best, label), sound[best]))
            for label in FACTORS
        }
        for name in sound
        if name != best and (name in movable or best in movable)
    }
    return moved, [*_left_alone(stuck), *_failures(rescaled), *_hinges(best, sound, moved)]


def _unscaled(fit: Posterior, context: Context) -> list[str]:
    """The top-level priors that widening leaves as they are: those whose density stays the same at a posterior draw."""
    model = fit.model
    if not all(need.is_met(model) for need in TO_RESCALE):
        return top_level_names(model)
    point = first_point(fit.select(np.array([0])))

    def log_prior(variant: Model) -> dict[str, Floats]:
        draws = PRIOR_DRAWS.of(variant).prior(fit.rows, 1, context.rng("prior scales"), point)
        return PRIOR_DENSITY.of(draws).log_prior()

    before, after = log_prior(model), log_prior(RESCALING.of(model).widened(2))
    return [name for name in top_level_names(model) if np.array_equal(before[name], after[name])]


def _rescaled(fit: Posterior, label: str, context: Context) -> Marginal:
    return refitted(
        RESCALING.of(fit.model).widened(FACTORS[label]), fit.rows, f"priors {label}", context, fit.health.draws
    )


def _log_bf(model: Marginal, best: Marginal) -> Estimate:
    if model.fault or best.fault:
        return Estimate(value=math.nan, se=math.nan)
    return Estimate(value=model.value - best.value, se=math.hypot(model.mcse, best.mcse))


def _left_alone(stuck: Mapping[str, list[str]]) -> Iterator[Finding]:
    for model, names in stuck.items():
        if names:
            yield Finding(
                code="bf-priors-not-rescaled",
                severity="note",
                model=model,
                message=f"The priors of {listing(names)} could not be rescaled, so how much the Bayes factors lean on "
                "them is not known.",
                advice="Add a copy of the model with other priors that you could defend, and compare the two.",
            )


def _failures(rescaled: Mapping[tuple[str, str], Marginal]) -> Iterator[Finding]:
    for (model, label), entry in rescaled.items():
        if entry.fault:
            yield Finding(
                code="bf-rescaled-unreliable",
                severity="note",
                model=model,
                message=f"With priors {label} the marginal likelihood is left out as unreliable: {entry.fault}.",
                advice="Raise sampling.draws to fill the gap in the table.",
            )


def _hinges(best: str, found: Mapping[str, Marginal], moved: Moved) -> Iterator[Finding]:
    """Warn where a rescaling changes which of two models is clearly favoured, by more than Monte Carlo error."""
    for name, estimates in moved.items():
        written = found[name].value - found[best].value
        changed = [
            f"{entry.value:.2f} with priors {label}"
            for label, entry in estimates.items()
            if _side(entry.value) != _side(written) and abs(entry.value - written) > BEYOND_NOISE * entry.se
        ]
        if changed:
            yield Finding(
                code="bf-prior-sensitive",
                severity="warning",
                model=name,
                message=f"The conclusion hinges on the priors: the log Bayes factor against {best} is {written:.2f} "
                f"as written, but {' and '.join(changed)}.",
                advice="Report the range, and justify the priors' widths; or rank the models by loo.",
            )


def _side(log_bf: float) -> int:
    """1 or -1 where one model is clearly favoured, and otherwise 0."""
    if log_bf > CLEAR_LOG_BF:
        return 1
    return -1 if log_bf < -CLEAR_LOG_BF else 0
