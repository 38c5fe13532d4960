"""Repairing the units that importance sampling from the full fit cannot leave out, by the cheapest means that works."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayeswf.core.arrays import Bools, Ints
from bayeswf.core.errors import InputError
from bayeswf.core.protocols.needs import REFITS
from bayeswf.evaluate.validation import large
from bayeswf.evaluate.validation.job import Job
from bayeswf.evaluate.validation.matcher import Matcher, is_rough
from bayeswf.evaluate.validation.refit import refit_without, without
from bayeswf.evaluate.validation.scoring import Estimator
from bayeswf.evaluate.validation.units import Fault, Outcomes, Repair
from bayeswf.evaluate.validation.walls import blame_reweighted
from bayeswf.evaluate.validation.within_group import ROW_P, integrate_given_peers
from bayeswf.stats import elpd, psis
from bayeswf.stats.thresholds import UNMIXED_RHAT

SUSPECT_P, SUSPECT_K = 1.0, 0.4
"""A unit over both is repaired too. The Pareto k of an extreme row sometimes falls under the threshold by chance, but
its pointwise p still shows it."""

WAVE = 16  # units matched at once: enough to fill the threads, and few enough to stop early
LEAST_MATCHED = 0.25  # the share of a wave that must succeed, since the next wave's units are harder still
MOST_MATCHES = 256  # each evaluates the density at every draw several times, so many cost more than kfold
DRAWS_A_COORDINATE = 4  # with fewer, the moments that would be matched are mostly noise
_REDRAWN = Repair.MOMENT_MATCHING, Repair.SCALES


def left_out(job: Job) -> Estimator:
    """Only the metrics read the weights, and a large job is much quicker without them."""
    chains, whole = job.posterior.health.chains, len(job.units) * job.posterior.size
    if job.metrics:
        return partial(elpd.leave_out, chains=chains)
    return lambda log_lik: (large.leave_out(log_lik, chains, whole), np.empty((len(log_lik), 0)))


def repair(job: Job, outcomes: Outcomes, max_refits: int) -> tuple[Outcomes, int]:
    """The outcomes after repair, and the number of refits. Chains that have not mixed are past repair."""
    if job.posterior.health.max_rhat > UNMIXED_RHAT:
        return outcomes, 0
    if job.units.kind == "row":
        outcomes = integrate_given_peers(job, outcomes, np.union1d(mildest_first(job, outcomes), _flattered(outcomes)))
    return refit_the_rest(job, _match_moments(job, outcomes), max_refits)


def refit_the_rest(job: Job, outcomes: Outcomes, max_refits: int) -> tuple[Outcomes, int]:
    """The last step of `repair`."""
    if job.posterior.health.max_rhat > UNMIXED_RHAT:
        return outcomes, 0
    outcomes = _demand_refits(outcomes, np.union1d(_holding_a_reference(job), job.walls))
    allowed = max_refits if job.model.offers.refits else 0
    worst_first = mildest_first(job, outcomes)[::-1]
    chosen = np.concatenate([worst_first, _roughly_matched(outcomes)])[:allowed]
    refitted = job.context.map(partial(_refit, job, outcomes), chosen.tolist(), job.progress("refits"))
    return blame_reweighted(outcomes.put(chosen, refitted), job.walls), len(chosen)


def _holding_a_reference(job: Job) -> Ints:
    """The units that hold every row of a factor's reference level. Only a refit can score that level as a new one."""
    references, rows = job.posterior.encoding.references, job.units.rows(job.units.all)
    if not references or not job.model.offers.refits:
        return job.units.all[:0]
    unit_of, found = job.units.owners, set[int]()
    for name in job.model.columns:
        column = job.model.table.column(name).take(rows)
        order = column.factor[1] if column.numbers is None else column.numbers
        first = np.flatnonzero(order == order.min())
        if len(first) and np.ptp(unit_of[first]) == 0 and column.take(first).labels[0] in references.values():
            found.add(unit_of[first[0]])
    return np.array([unit for unit in sorted(found) if _recodes(job, unit)], dtype=np.int64)


def _recodes(job: Job, unit: int) -> bool:
    try:
        return (
            REFITS.of(job.model).encode(without(job, np.array([unit]))).references != job.posterior.encoding.references
        )
    except InputError:
        return False


def _demand_refits(outcomes: Outcomes, units: Ints) -> Outcomes:
    k = np.where(np.isin(np.arange(len(outcomes.k)), units), np.inf, outcomes.k)
    return replace(outcomes, k=k).amend(lambda note: replace(note, repair=None), units)


def _too_high(job: Job, outcomes: Outcomes) -> Bools:
    return ~(outcomes.k <= psis.threshold(job.posterior.size))


def mildest_first(job: Job, outcomes: Outcomes, suspect_p: float = SUSPECT_P) -> Ints:
    suspect = (outcomes.lpd - outcomes.elpd > suspect_p) & (outcomes.k > SUSPECT_K)
    settled = outcomes.whose_note(lambda note: note.repair in _REDRAWN) | outcomes.faulty
    chosen = np.flatnonzero((_too_high(job, outcomes) | suspect) & ~settled)
    return chosen[np.argsort(outcomes.k[chosen])]


def _flattered(outcomes: Outcomes) -> Ints:
    """Rows that outweigh the rest of their group. Those whose draws missed the tail score high, with a low k and p.

    Each is off by only about 0.02, but among many groups that adds up to several Monte Carlo errors of the sum.
    A row with an effect of its own is passed over, since its group's integral has a dimension for every row.
    """
    passed_over = outcomes.faulty | outcomes.whose_note(lambda note: bool(note.levels))
    return np.flatnonzero((outcomes.lpd - outcomes.elpd > ROW_P) & (outcomes.k > SUSPECT_K) & ~passed_over)


def _roughly_matched(outcomes: Outcomes) -> Ints:
    """The least certain first."""
    matched = np.flatnonzero(outcomes.whose_note(lambda note: note.repair is Repair.MOMENT_MATCHING))
    rough = matched[is_rough(outcomes.take(matched))]
    return rough[np.argsort(-outcomes.take(rough).mcse)]


def _match_moments(job: Job, outcomes: Outcomes) -> Outcomes:
    """Work up from the mildest units, in waves, until a wave mostly fails."""
    density, chosen = job.posterior.offers.density, mildest_first(job, outcomes)[:MOST_MATCHES]
    if not len(chosen) or density is None or len(density.position) > job.posterior.size / DRAWS_A_COORDINATE:
        return outcomes
    rescore = partial(Matcher(job).rescore, outcomes)
    for wave in np.split(chosen, range(WAVE, len(chosen), WAVE)):
        tried = job.context.map(rescore, wave.tolist(), job.progress("moment matching"))
        matched = [outcome for outcome in tried if outcome is not None]
        outcomes = outcomes.put(wave[[outcome is not None for outcome in tried]], matched)
        if len(matched) < LEAST_MATCHED * len(wave):
            break
    return outcomes


def _refit(job: Job, outcomes: Outcomes, unit: int) -> Outcomes:
    """A refit that went wrong replaces no estimate that was only suspect, and one that failed replaces none."""
    before, after = outcomes.take(np.array([unit])), refit_without(job, unit)
    if after.faulty[0] and not _too_high(job, before)[0]:
        return before
    if after.notes[0].fault is Fault.REFIT_FAILED:
        return before.amend(lambda note: replace(note, detail=f"a refit failed ({after.notes[0].detail.rstrip('.')})"))
    return after.amend(lambda note: replace(note, repair=note.repair or Repair.REFIT))
