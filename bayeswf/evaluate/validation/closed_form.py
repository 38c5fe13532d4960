"""Leaving rows out of a conditionally normal model: its coefficients and effects exactly, its scales by reweighting."""

import math
from dataclasses import replace
from functools import cache
from statistics import NormalDist

import numpy as np

from bayeswf.core.arrays import Floats, Ints, blocks
from bayeswf.core.protocols.capabilities import Predictive, RowsLeftOut
from bayeswf.core.protocols.needs import EFFECTS
from bayeswf.evaluate.validation import large
from bayeswf.evaluate.validation.job import Job
from bayeswf.evaluate.validation.matcher import MATCHED_ERROR
from bayeswf.evaluate.validation.matrix import in_blocks
from bayeswf.evaluate.validation.repair import MOST_MATCHES, SUSPECT_K, mildest_first
from bayeswf.evaluate.validation.scoring import no_errors
from bayeswf.evaluate.validation.units import PLAIN, Note, Outcomes, Repair
from bayeswf.evaluate.validation.within_group import ROW_P
from bayeswf.stats import elpd, metrics, psis
from bayeswf.stats.thresholds import UNMIXED_RHAT

EVEN = 0.25
"""An SD of a row's log ratios. Large data get few draws of the scales, from which a tail's shape is mostly noise; but
those scales are nearly normal, and ratios as even as this then have no tail to fit."""

LEAST_REPLICATES = 1000  # of a row, at evenly spaced quantiles; they place the ends of its interval within 0.1%

LEVEL = 0.7
"""A range of a row's log ratios: no draw of thousands has twice the weight of another. With one or two scales the
largest ratios can bunch at a peak, which a fit to the tail takes for a k of 2 or more."""

SCALES_P = 0.25
"""The part of a row's p that is owed to the scales. Without such a row they can have a tail that no draw reached,
and then k does not show it."""
EFFECTIVE = 0.85  # the share of the draws. Weights that keep more are too even for that p

LIGHT = 0.01
"""A share of the weight. If no new draw has more, a high k may come of a bump where the proposal is a little thin. It
is then believed only if the first draws had one too."""


def rows_left_out(job: Job) -> RowsLeftOut | None:
    offered = job.posterior.offers.leaving_out
    return offered.rows_left_out(job.rng("mixings"), job.context.map) if offered else None


def score_in_closed_form(job: Job, rows: RowsLeftOut, wanted: Ints) -> Outcomes:
    def errors(units: Ints, given_others: Floats) -> Floats:
        if not job.metrics:
            return no_errors(job, len(units))
        own, weights = job.units.rows(units), elpd.leave_out(given_others, job.posterior.health.chains)[1]
        parts = blocks(len(own), max(rows.size, LEAST_REPLICATES))
        return np.concatenate([_errors(job, own[part], rows.predictive(own[part]), weights[part]) for part in parts])

    def score(units: Ints) -> Outcomes:
        given_others, lpd = rows.log_densities(job.units.rows(units))
        chains, whole = job.posterior.health.chains, len(job.units) * rows.size
        if rows.size == job.posterior.size:
            estimates = large.leave_out(given_others, chains, whole)
            if len(level := np.flatnonzero((estimates.k > SUSPECT_K) & (np.ptp(given_others, axis=1) < LEVEL))):
                estimates = estimates.put(level, [_unsmoothed(given_others[level])])
        else:
            estimates, uneven = _unsmoothed(given_others), np.flatnonzero(~(given_others.std(axis=1) < EVEN))
            if len(uneven):
                estimates = estimates.put(uneven, [elpd.leave_out(given_others[uneven], chains)[0]])
        return Outcomes.of(replace(estimates, lpd=lpd), errors=errors(units, given_others))

    return in_blocks(score, wanted, rows.size, job.context.map)


def _errors(job: Job, rows: Ints, predictive: Predictive, weights: Floats) -> Floats:
    """As `scoring.row_errors`. Where the draws of the scales are few, each gives several replicates."""
    (observed,), means = job.model.observed(rows).values(), predictive.means()
    repeats = math.ceil(LEAST_REPLICATES / weights.shape[1])
    draws = np.repeat(np.arange(weights.shape[1]), repeats)
    deviates = job.rng("metrics", int(rows[0])).permutation(_normal_quantiles(len(draws)))
    replicates, shares = predictive.replicates(draws, deviates), weights[:, draws] / repeats
    errors = metrics.row_errors(observed, means[:, draws], replicates, shares, crps="crps" in job.metrics)
    errors[:, metrics.KINDS.index("noise")] *= repeats  # a repeated mean is no further draw
    return errors[:, None]


@cache
def _normal_quantiles(count: int) -> Floats:
    return np.array([NormalDist().inv_cdf((at + 0.5) / count) for at in range(count)])


def score_units_in_closed_form(job: Job) -> Outcomes | None:
    """Each unit jointly, with no errors for the metrics. None if the model has no such form."""
    offered = job.posterior.offers.leaving_out
    if offered is None or (units := offered.units_left_out(len(job.units), job.rng("mixings"))) is None:
        return None

    def score(rows: Ints) -> Outcomes:
        effects = EFFECTS.of(job.posterior).effects(rows)
        estimates = elpd.leave_out(units.log_density(rows)[None], job.posterior.health.chains)[0]
        return Outcomes.of(
            estimates, Note(levels=tuple(effects.names)) if effects else PLAIN, no_errors(job, len(rows))
        )

    outcomes = Outcomes.join(job.context.map(score, list(job.units.members)))
    return outcomes if np.isfinite(outcomes.elpd).all() else None


def _unsmoothed(log_lik: Floats) -> elpd.Estimates:
    """Plain importance sampling, with a k of 0."""
    inverse = elpd.held_out(-log_lik)
    return replace(inverse, elpd=-inverse.elpd, k=np.zeros(len(log_lik)), influence=-inverse.influence)


def redraw_scales(job: Job, rows: RowsLeftOut, outcomes: Outcomes) -> Outcomes:
    """Score each row that moves the scales too far for reweighting, from draws of the scales that are made for it.

    That costs far less than a refit, so rows with a small p get it too. Reweighting can flatter one by 0.3.
    """
    if job.posterior.health.max_rhat > UNMIXED_RHAT:
        return outcomes

    def redrawn(unit: int) -> Outcomes:
        before = outcomes.take(np.array([unit]))
        own = job.units.members[unit]
        if (drawn := rows.reweighed(int(own[0]), job.rng("scales", unit))) is None:
            return before
        log_lik, log_ratios, predictive = drawn
        found, weights = elpd.weighted(log_lik[None], log_ratios[None], chains=1)
        threshold = psis.threshold(len(log_lik))
        if found.k[0] > threshold and weights.max() < LIGHT:
            found = replace(found, k=np.minimum(before.k, found.k))
        if not (found.k[0] <= threshold and found.mcse[0] <= MATCHED_ERROR):
            return replace(before, k=np.maximum(before.k, found.k))  # a tail in either calls for a refit
        note = replace(before.notes[0], repair=Repair.SCALES, error=float(found.mcse[0]))
        estimates = replace(found, lpd=before.lpd, influence=0 * found.influence)
        return Outcomes.of(estimates, note, _errors(job, own, predictive, weights) if job.metrics else None)

    suspects = mildest_first(job, outcomes, ROW_P)[::-1]
    others = np.setdiff1d(_moving_the_scales(job, rows, outcomes), suspects, assume_unique=True)
    chosen = np.concatenate([suspects, others])[:MOST_MATCHES]
    first = [redrawn(unit) for unit in chosen[:1].tolist()]  # alone, since it makes what all of them share
    rest = job.context.map(redrawn, chosen[1:].tolist(), job.progress("draws of the scales"))
    return outcomes.put(chosen, first + rest)


def _moving_the_scales(job: Job, rows: RowsLeftOut, outcomes: Outcomes) -> Ints:
    """The units over `SCALES_P`, those with the least even weights first."""
    uneven = np.flatnonzero((outcomes.lpd - outcomes.elpd > SCALES_P) & (outcomes.ess < EFFECTIVE * rows.size))
    uneven = uneven[np.argsort(outcomes.ess[uneven])[:MOST_MATCHES]]
    if not len(uneven):
        return uneven
    given_others, _ = rows.log_densities(job.units.rows(uneven))
    return uneven[elpd.log_mean_exp(given_others) - outcomes.elpd[uneven] > SCALES_P]
