"""Scoring units from a fit that never saw them, and checking each such score's own error.

A refit is not automatically exact: for a gross outlier, no draw comes near the parameters that would explain it, and
the mean of the likelihoods can be too low by hundreds. Such a unit is scored as a ratio of marginal likelihoods.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import InputError
from bayeswf.core.protocols.capabilities import summed_log_lik
from bayeswf.core.protocols.fit import FitError
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.needs import POINTWISE
from bayeswf.core.results import Health
from bayeswf.evaluate.validation.job import Job, fit_doubt
from bayeswf.evaluate.validation.marginal import normaliser
from bayeswf.evaluate.validation.scoring import no_errors, score_unseen
from bayeswf.evaluate.validation.units import Fault, Note, Outcomes, Repair
from bayeswf.inference.convergence import is_mixed
from bayeswf.inference.samplers import caution
from bayeswf.stats.bridge import BridgeEstimate

ROUGH = 0.2
NOISY = 0.3
"""A score whose error exceeds `ROUGH` is bridged. That error saturates near 1, so over `NOISY` it bounds nothing."""

BRIDGES_A_REFIT = 3
BRIDGES_A_MODEL = 20
"""Each bridge costs a further fit. A model's refits share its allowance, but each may always bridge its worst few."""

WALLED_DRAWS = 4
"""A unit that some draws call impossible puts a wall in the posterior when it is put back. Paths that hit the wall
are marked as trouble. They are rightly rejected, so no remedy helps, but the chains need this many times the draws."""


def refit_and_score(
    job: Job, train: Ints, units: Ints, label: str, refits: int = BRIDGES_A_MODEL
) -> tuple[Outcomes, Posterior | None]:
    """Fit to `train` and score `units`. This is one of `refits` such fits, which share the allowance of bridges."""
    try:
        refit = job.context.fit(job.model, train, label)
    except (FitError, InputError) as error:
        note = Note(fault=Fault.REFIT_FAILED, detail=error.cause if isinstance(error, InputError) else str(error))
        return Outcomes.unscored(note, no_errors(job, len(units))), None
    outcomes = score_held_out(job, refit, units, label, max(BRIDGES_A_REFIT, BRIDGES_A_MODEL // refits))
    return blame_health(job, refit, units, outcomes), refit


def refit_without(job: Job, unit: int) -> Outcomes:
    units = np.array([unit])
    return refit_and_score(job, without(job, units), units, f"without {job.units.describe(units)[0]}")[0]


def without(job: Job, units: Ints) -> Ints:
    return np.setdiff1d(job.posterior.rows, job.units.rows(units))


def score_held_out(job: Job, fit: Posterior, units: Ints, label: str, bridges: int = BRIDGES_A_MODEL) -> Outcomes:
    """Score each unit on its own, bridging up to `bridges` of the roughest."""
    outcomes = score_unseen(job, fit, units)
    error = np.where(np.isneginf(outcomes.elpd), np.inf, outcomes.mcse)
    rough = np.flatnonzero((error > ROUGH) & ~outcomes.faulty)
    if len(rough) and fit.health.reliable and fit.offers.density and job.model.offers.refits:
        outcomes = _bridged(job, fit, units, label, outcomes, rough[np.argsort(-error[rough])[:bridges]])
    return replace(outcomes.blame(Fault.NOISY, outcomes.mcse > NOISY), lpd=np.full(len(units), np.nan))


def blame_health(job: Job, refit: Posterior, units: Ints, outcomes: Outcomes) -> Outcomes:
    """Mark what an unhealthy refit scored, each unit with its share of the doubt."""
    if refit.health.reliable:
        return outcomes
    doubt = fit_doubt(refit) * len(job.units.rows(units)) / len(units) / len(refit.rows)
    sound = ~outcomes.faulty & np.isfinite(outcomes.elpd)
    detail = "; ".join(fault.rstrip(".") for fault in refit.health.faults)
    blamed = partial(
        replace, fault=Fault.REFIT_UNHEALTHY, detail=detail, doubt=doubt, caution=caution(job.model.sampling)
    )
    return outcomes.amend(blamed, sound)


def _bridged(job: Job, fit: Posterior, units: Ints, label: str, outcomes: Outcomes, chosen: Ints) -> Outcomes:
    """p(unit | training rows) = p(unit, training rows) / p(training rows), where that beats the plain mean."""
    below = _evidence(job, fit, label)
    if not below.reliable:
        return outcomes

    def bridge(at: int) -> Outcomes:
        plain, unit = outcomes.take(np.array([at])), units[at : at + 1]
        above = _evidence_with(job, fit, job.units.rows(unit), f"{label}, with {job.units.describe(unit)[0]}")
        error = math.hypot(above.mcse, below.mcse)
        if not above.reliable or error > np.fmin(plain.mcse[0], NOISY):
            return plain
        bridged = replace(plain, elpd=np.array([above.value - below.value]), influence=np.zeros_like(plain.influence))
        return bridged.amend(lambda note: replace(note, repair=Repair.BRIDGE, error=error))

    return outcomes.put(chosen, job.context.map(bridge, chosen.tolist()))


def _evidence_with(job: Job, fit: Posterior, rows: Ints, label: str) -> BridgeEstimate:
    """The evidence with `rows` put back, under the priors and centres that were learnt without them."""
    both, full = np.union1d(fit.rows, rows), job.posterior
    try:
        same = np.array_equal(both, np.sort(full.rows)) and fit.encoding == full.encoding
        walled = not same and bool(np.isneginf(summed_log_lik(POINTWISE.of(fit), rows)).any())
        sampling = job.model.sampling
        if walled:
            sampling = replace(sampling, draws=WALLED_DRAWS * sampling.draws, remedies=0)
        wider = full if same else job.context.fit(job.model, both, label, fit.encoding, sampling)
    except FitError as error:
        return BridgeEstimate(math.nan, math.nan, str(error))
    return _evidence(job, wider, label, walled)


def _only_marked(health: Health) -> bool:
    return is_mixed(health) and health.marked > 0 and len(health.faults) == 1


def _evidence(job: Job, fit: Posterior, label: str, walled: bool = False) -> BridgeEstimate:
    if not (fit.health.reliable or (walled and _only_marked(fit.health))):
        return BridgeEstimate(math.nan, math.nan, fit.health.faults[0])
    return normaliser(fit, job.rng("bridge", label))
