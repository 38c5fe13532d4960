"""Each model's log marginal likelihood, from as many draws as the differences between the models call for."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import MOST_BRIDGE_CELLS, Ints
from bayeswf.core.protocols.fit import FitError
from bayeswf.core.protocols.model import Model, Posterior
from bayeswf.core.protocols.needs import DENSITY
from bayeswf.core.protocols.study import Context
from bayeswf.core.results import Number, Record
from bayeswf.evaluate.validation.criterion import total_log_lik
from bayeswf.inference.density import Sampled
from bayeswf.inference.smc import own_normaliser
from bayeswf.stats.bridge import BridgeEstimate, log_normaliser
from bayeswf.stats.thresholds import UNMIXED_RHAT

GROWTH, ROUNDS = 4, 2  # each further fit has four times the draws, which halves the error
MAX_DRAWS = 200_000  # fifty times a default fit
LEAST_ERROR = 0.02  # 2% of a Bayes factor, which no reader needs more exactly
SHARE_OF_GAP = 0.05  # an error under this share of the gap to the best rival cannot change the conclusion
HOPELESS = 5.0  # a log Bayes factor: odds of 150 to 1, which Kass and Raftery (1995) call very strong


class Marginal(Record):
    """A log marginal likelihood. Where `fault` says why it is unreliable, `ceiling` is the most that it could be."""

    value: Number
    mcse: Number
    draws: int
    fault: str = ""
    ceiling: Number = math.nan


def marginals(fits: Mapping[str, Posterior], context: Context) -> dict[str, Marginal]:
    """Estimate from the fits at hand, then refit with more draws where the error is not small against the gaps."""
    estimates = context.map(lambda fit: _from_fit(fit, context), list(fits.values()), "Bridge sampling")
    found = dict(zip(fits, estimates, strict=True))
    for growth in (GROWTH**step for step in range(1, ROUNDS + 1)):
        wanting = [name for name in found if _wants_more(name, found) and _affordable(fits[name], growth)]
        found |= _from_longer_fits({name: fits[name] for name in wanting}, growth, found, context)
    return found


def refitted(model: Model, rows: Ints, label: str, context: Context, draws: int | None = None) -> Marginal:
    """The estimate from a new fit with this many draws a chain."""
    sampling = replace(model.sampling, draws=draws or model.sampling.draws)

    def compute() -> Marginal:
        try:
            return _estimate(context.fit(model, rows, label, sampling=sampling), label, context)
        except FitError as error:
            return Marginal(value=math.nan, mcse=math.nan, draws=0, fault=f"the fit failed ({error})")

    return context.remember(_key(model, rows, label, sampling.draws), Marginal, compute)


def normaliser(fit: Posterior, rng: np.random.Generator) -> BridgeEstimate:
    """The log marginal likelihood: the sampler's own if it gives one, and else by bridge sampling from the draws."""
    density = DENSITY.of(fit)
    if fit.health.reliable and isinstance(fit, Sampled) and (own := own_normaliser(fit.health)):
        value, mcse = own
        draw = density.position[:, :1]
        dropped = density.log_density(draw) - fit.density.entry().evaluate(draw)[0]  # Stan samples without constants
        return BridgeEstimate(value + float(dropped[0]), mcse)
    return log_normaliser(density.position, density.log_density, fit.health.chains, rng)


def contenders(found: Mapping[str, Marginal]) -> list[str]:
    """The models that could have the highest marginal likelihood if their numbers were right."""
    floor = max((entry.value for entry in found.values() if not entry.fault), default=-math.inf) - HOPELESS
    at_most = {name: entry.ceiling if entry.fault else entry.value for name, entry in found.items()}
    return [name for name, value in at_most.items() if not value < floor]  # one that is NaN stays in


def _key(model: Model, rows: Ints, label: str, draws: int) -> list[str]:
    return ["bayes_factor", model.name, model.fingerprint, rows.tobytes().hex(), label, str(draws)]


def _from_fit(fit: Posterior, context: Context) -> Marginal:
    key = _key(fit.model, fit.rows, "", fit.size)
    return context.remember(key, Marginal, lambda: _estimate(fit, "", context))


def _from_longer_fits(
    fits: Mapping[str, Posterior], growth: int, found: Mapping[str, Marginal], context: Context
) -> dict[str, Marginal]:
    """The new estimates. One that shows a fault replaces one that showed none, as more draws see more."""

    def longer(fit: Posterior) -> Marginal:
        return refitted(fit.model, fit.rows, f"bridge x{growth}", context, growth * fit.health.draws)

    again = context.map(longer, list(fits.values()), "More draws for Bayes factors" if fits else "")
    return {name: new if new.draws else found[name] for name, new in zip(fits, again, strict=True)}


def _estimate(fit: Posterior, label: str, context: Context) -> Marginal:
    rng = context.rng("bridge", fit.model.name, label)
    bridge = normaliser(fit, rng)
    fault = bridge.fault if fit.health.reliable else f"the sampler has faults ({'; '.join(fit.health.faults)})"
    ceiling = bridge.ceiling if _chains_agree(fit) else math.inf
    if (
        fault and fit.offers.pointwise
    ):  # the marginal likelihood is an average of the likelihood, so never above its peak
        ceiling = min(ceiling, float(np.max(total_log_lik(fit))))
    return Marginal(value=bridge.value, mcse=bridge.mcse, draws=fit.size, fault=fault, ceiling=ceiling)


def _wants_more(name: str, found: Mapping[str, Marginal]) -> bool:
    entry = found[name]
    if entry.fault:
        return name in contenders(found)
    rivals = [other.value for key, other in found.items() if key != name and math.isfinite(other.value)]
    gap = abs(max(rivals) - entry.value) if rivals else 0
    return entry.mcse > max(LEAST_ERROR, SHARE_OF_GAP * gap)


def _affordable(fit: Posterior, growth: int) -> bool:
    """More draws are not tried past the bounds, nor for chains that still disagree after the sampler's remedies."""
    within = growth * fit.size <= MAX_DRAWS and growth * DENSITY.of(fit).position.size <= MOST_BRIDGE_CELLS
    return within and _chains_agree(fit)


def _chains_agree(fit: Posterior) -> bool:
    return fit.health.max_rhat < UNMIXED_RHAT and not fit.health.unweighed_modes
