"""Scoring units from one set of draws, with one rule for effects: those of a unit alone are integrated out."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import chain

import numpy as np

from bayeswf.core.arrays import Floats, Ints, blocks, members
from bayeswf.core.errors import listing
from bayeswf.core.protocols.capabilities import Effects, summed_log_lik
from bayeswf.core.protocols.censoring import censored_kinds
from bayeswf.core.protocols.model import Draws
from bayeswf.core.protocols.needs import EFFECTS, FRESH_EFFECTS, MEANS, POINTWISE, SIMULATION
from bayeswf.evaluate.validation.job import Job
from bayeswf.evaluate.validation.matrix import in_blocks
from bayeswf.evaluate.validation.units import PLAIN, Fault, Note, Outcomes
from bayeswf.stats import elpd, metrics
from bayeswf.stats.integrand import Integrand
from bayeswf.stats.integrate import integrate

type Estimator = Callable[[Floats], tuple[elpd.Estimates, Floats]]
"""From log-likelihoods (units by draws) to the estimates, and the weights of the draws that predict each unit."""

INTEGRAL_ERROR = 0.1  # in a unit's log score; an integral that is less accurate is reported as a fault
MANY_NEW_ROWS = 200  # with more rows of new levels, integrating every one would take longer than the fit
PRECISE = 0.03  # a plain score with a smaller Monte Carlo error would gain little from an integral
SLOW_INTEGRALS = 50  # more than this many take long enough to show their progress
BATCH_UNITS = 16  # rows integrated at once, which spreads the cost of a call; all get the rule of the hardest


def unseen(log_lik: Floats) -> tuple[elpd.Estimates, Floats]:
    """The estimator for draws that never saw the units."""
    return elpd.held_out(log_lik), np.full((1, log_lik.shape[1]), 1 / log_lik.shape[1])


def own_effects(draws: Draws, rows: Ints) -> dict[int, tuple[str, ...]]:
    integrable = draws.offers.effects
    return integrable.own_effects(rows) if integrable else {}


@np.errstate(all="ignore")
def integrand_of(effects: Effects) -> Integrand:
    return Integrand(effects.terms, effects.touches, len(effects.names))


def joint_log_lik(job: Job, draws: Draws, rows: Ints) -> tuple[Floats, Note]:
    """The log-likelihood of `rows` together in each draw, as a unit never seen."""
    integrable = draws.offers.effects
    if integrable is None or (effects := integrable.effects(rows)) is None:
        return summed_log_lik(POINTWISE.of(draws), rows), PLAIN
    integral = integrate(integrand_of(effects), draws.size, job.rng("integral", int(rows[0])))
    note = Note(levels=tuple(effects.names))
    if integral.undefined:
        names = listing(effects.names[at] for at in integral.undefined)
        detail = f"the model is undefined at many of the values that a new {names} could take"
        return integral.log_value, replace(note, fault=Fault.NO_PREDICTION, detail=detail)
    if not integral.error <= INTEGRAL_ERROR:
        note = replace(note, fault=Fault.INEXACT_INTEGRAL, detail=listing(effects.names))
    return integral.log_value, replace(note, error=integral.error)


def score_jointly(job: Job, draws: Draws, unit: int, estimator: Estimator) -> Outcomes:
    log_lik, note = joint_log_lik(job, draws, job.units.members[unit])
    estimates, weights = estimator(log_lik[None])
    return Outcomes.of(estimates, note, unit_errors(job, draws, unit, weights, note))


def score_conditionally(job: Job, draws: Draws, units: Ints, estimator: Estimator) -> Outcomes:
    """Score single rows in blocks, each given all effects as they were drawn."""
    blind = tied.blind_to_each() if (tied := draws.offers.tied_rows) else draws

    def score(block: Ints) -> Outcomes:
        rows = job.units.rows(block)
        estimates, weights = estimator(POINTWISE.of(draws).log_lik(rows))
        return Outcomes.of(estimates, errors=row_errors(job, [blind], rows, weights))

    return in_blocks(score, units, draws.size, job.context.map)


def score_unseen(job: Job, draws: Draws, units: Ints) -> Outcomes:
    """Score each unit on its own, from draws that saw none of them.

    The draws take a new level from its prior, so a row's plain score is unbiased, if noisier than its integral. Where
    very many rows have new levels, those that it already scores precisely keep it.
    """
    if job.units.kind != "row":
        return Outcomes.join(score_each(job, draws, units, unseen))
    rows, outcomes = job.units.rows(units), score_conditionally(job, draws, units, unseen)
    levels = own_effects(draws, rows)
    new = np.flatnonzero(np.isin(rows, list(levels)))
    outcomes.notes[new] = [Note(levels=levels[row]) for row in rows[new].tolist()]
    if len(new) > MANY_NEW_ROWS:
        new = new[~(outcomes.mcse[new] < PRECISE)]
    return outcomes.put(new, score_each(job, draws, units[new], unseen))


def score_each(job: Job, draws: Draws, units: Ints, estimator: Estimator) -> list[Outcomes]:
    """Many single rows go in batches."""
    is_slow = len(units) > SLOW_INTEGRALS
    label = job.progress("integrals") if is_slow and draws is job.posterior else ""
    batches = list(np.arange(len(units))[:, None])
    if is_slow and job.units.kind == "row":
        batches = _batches(draws, job.units.rows(units))
    scored = job.context.map(lambda batch: _score_batch(job, draws, units[batch], estimator), batches, label)
    by_place = dict(zip(chain.from_iterable(batches), chain.from_iterable(scored), strict=True))
    return [by_place[at] for at in range(len(units))]


def _batches(draws: Draws, rows: Ints) -> list[Ints]:
    """Places among the rows. Those of a batch lie far apart, and so are the least likely to share an effect.

    They own as many effects each, since a batch pays for its widest integral in every row.
    """
    levels, batches = own_effects(draws, rows), []
    for alike in members(np.array([len(levels.get(row, ())) for row in rows.tolist()])):
        count = math.ceil(len(alike) / BATCH_UNITS)
        batches += [alike[first::count] for first in range(count)]
    return batches


def _score_batch(job: Job, draws: Draws, units: Ints, estimator: Estimator) -> list[Outcomes]:
    """A batch that cannot be integrated as one is halved."""
    if len(units) == 1:
        return [score_jointly(job, draws, int(units[0]), estimator)]
    if (together := _integrals_apart(job, draws, job.units.rows(units))) is None:
        return [each for half in np.array_split(units, 2) for each in _score_batch(job, draws, half, estimator)]
    scored = []
    for unit, log_lik, note in zip(units.tolist(), *together, strict=True):
        estimates, weights = estimator(log_lik[None])
        scored.append(Outcomes.of(estimates, note, unit_errors(job, draws, unit, weights, note)))
    return scored


def _integrals_apart(job: Job, draws: Draws, rows: Ints) -> tuple[Floats, list[Note]] | None:
    """What `joint_log_lik` gives for each row alone. None if one has a fault, or the rows own an effect together."""
    levels = own_effects(draws, rows)
    if len(levels) < len(rows) or (effects := EFFECTS.of(draws).effects(rows)) is None:
        return None
    if sorted(effects.names) != sorted(name for names in levels.values() for name in names):
        return None
    integrand = integrand_of(effects)
    parts = integrand.part_of[integrand.touches[: len(rows)].max(axis=1)]
    if sorted(parts.tolist()) != list(range(len(integrand.parts))):
        return None
    integral = integrate(integrand, draws.size, job.rng("integral", int(rows[0])), apart=True)
    if integral.undefined or not integral.error <= INTEGRAL_ERROR:
        return None
    return integral.log_value[parts], [Note(levels=levels[row], error=integral.error) for row in rows.tolist()]


def full_lpd(job: Job) -> Floats:
    """Each unit's score under the fit to all rows, from which `p` is measured."""
    draws, units = POINTWISE.of(job.posterior), job.units
    if units.kind == "row":
        pieces = [units.rows(units.all[block]) for block in blocks(len(units), draws.size)]
        return np.concatenate(job.context.map(lambda rows: elpd.log_mean_exp(draws.log_lik(rows)), pieces))
    return np.array(job.context.map(lambda rows: elpd.log_mean_exp(summed_log_lik(draws, rows)), list(units.members)))


def unit_errors(job: Job, draws: Draws, unit: int, weights: Floats, note: Note) -> Floats:
    """What the metrics need of each row of one unit whose own effects are drawn afresh."""
    rows = job.units.members[unit]
    if job.metrics and note.levels:
        draws = FRESH_EFFECTS.of(draws).forget(rows)
    if job.metrics and (tied := draws.offers.tied_rows):
        draws = tied.blind_to(rows)
    if job.units.overlap and job.model.lags:
        return row_errors(job, [draws], rows, weights, forecast=True)
    pieces = [row_errors(job, [draws], rows[block], weights) for block in blocks(len(rows), draws.size)]
    return np.concatenate(pieces)


def no_errors(job: Job, count: int) -> Floats:
    return np.full((count, len(job.model.responses) if job.metrics else 0, len(metrics.KINDS)), np.nan)


def row_errors(job: Job, sets: list[Draws], rows: Ints, weights: Floats, forecast: bool = False) -> Floats:
    """Rows by responses by kinds, from sets of draws laid end to end.

    A `forecast` feeds its own lags back. Censored rows add nothing.
    """
    errors = no_errors(job, len(rows))
    if not job.metrics:
        return errors
    rng = job.rng("metrics", int(rows[0]), len(rows))
    replicates = [SIMULATION.of(draws).simulate(rows, rng, feedback=forecast) for draws in sets]
    means = replicates if forecast else [MEANS.of(draws).expectation(rows) for draws in sets]
    observed, censored = job.model.observed(rows), censored_kinds(job.model, rows)
    for at, name in enumerate(job.model.responses):
        mean = np.hstack([each[name] for each in means])
        replicate = np.hstack([each[name] for each in replicates])
        errors[:, at] = metrics.row_errors(observed[name], mean, replicate, weights, crps="crps" in job.metrics)
        if name in censored:
            errors[censored[name] != 0, at] = 0
    return errors
