"""One model's outcomes, unit by unit, summed into its Score."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.records import record
from bayeswf.core.results import Band, Finding, Pointwise, Record, Score, Trouble
from bayeswf.evaluate.validation.findings import fault_findings, optimism_findings
from bayeswf.evaluate.validation.units import Fault, Outcomes, Repair, Units
from bayeswf.stats.compare import total_se
from bayeswf.stats.elpd import Estimates, batch_error

DOUBT_ERRORS = 3  # a faulty unit may be off by at least this many of its Monte Carlo errors
NO_MEAN_K = 1  # from this Pareto k the weights have no mean (Vehtari et al. 2024)


@record
class Attempt:
    """A method's work on one model. `first` holds what importance sampling gave before any repair, if it was used."""

    outcomes: Outcomes
    first: Estimates | None = None
    threshold: float = math.nan
    refits: int = 0
    findings: tuple[Finding, ...] = ()


class Scored(Record):
    score: Score
    findings: tuple[Finding, ...]


@np.errstate(all="ignore")
def summarise(name: str, method: str, units: Units, attempt: Attempt) -> Scored:
    attempt = _with_faults(attempt)
    outcomes, k = attempt.outcomes, _final_k(attempt)
    notes = outcomes.notes[outcomes.noted]
    own_errors = math.hypot(*(note.error for note in notes if note.error))
    score = Score(
        elpd=outcomes.elpd.sum(),
        se=total_se(outcomes.elpd, units.overlap),
        p=(outcomes.lpd - outcomes.elpd).sum(),
        mcse=math.hypot(batch_error(outcomes.influence.sum(axis=0, dtype=np.float64)), own_errors),
        max_pareto_k=k.max() if len(k) else math.nan,
        refits=attempt.refits,
        reliable=not outcomes.faulty.any(),
        doubt=_doubt(outcomes),
        integrated=sum(bool(note.levels) for note in notes),
        tailless=int(np.count_nonzero(outcomes.k == 0)),
        bands=_bands(attempt, k),
        troubles=_troubles(units, attempt),
        pointwise=Pointwise(elpd=outcomes.elpd.tolist(), pareto_k=k.tolist()),
    )
    findings = *fault_findings(name, method, units, outcomes), *optimism_findings(name, method, units, outcomes)
    return Scored(score=score, findings=(*findings, *attempt.findings))


def _with_faults(attempt: Attempt) -> Attempt:
    outcomes = attempt.outcomes.blame(Fault.NOT_FINITE, ~np.isfinite(attempt.outcomes.elpd))
    if attempt.first is not None:
        outcomes = outcomes.blame(Fault.PARETO_K, ~(_final_k(attempt) <= attempt.threshold))
    return replace(attempt, outcomes=outcomes)


def _final_k(attempt: Attempt) -> Floats:
    """The Pareto k after repair. A refitted unit has no importance weights: it counts as 0 unless the refit failed."""
    if attempt.first is None:
        return np.empty(0)
    outcomes = attempt.outcomes
    return np.where(outcomes.refitted, np.where(outcomes.faulty, attempt.first.k, 0), outcomes.k)


def _doubt(outcomes: Outcomes) -> float:
    """How much higher the unreliable units, of those that are finite, could score.

    No unit scores better held out than it does in the fit to all rows. Where that score is unknown, the ceiling is
    the best unit's score.
    """
    finite = np.isfinite(outcomes.elpd)
    doubtful = outcomes.take(np.flatnonzero(outcomes.faulty & finite))
    stated = np.array([note.doubt for note in doubtful.notes], dtype=float)
    ceiling = np.where(np.isfinite(doubtful.lpd), doubtful.lpd, outcomes.elpd[finite].max(initial=-np.inf))
    unstated = np.fmax(ceiling - doubtful.elpd, DOUBT_ERRORS * doubtful.mcse)
    return float(np.where(np.isnan(stated), unstated, stated + np.fmax(doubtful.lpd - doubtful.elpd, 0)).sum())


def _bands(attempt: Attempt, k: Floats) -> tuple[Band, ...]:
    if (first := attempt.first) is None:
        return ()
    uppers: dict[Literal["good", "bad", "very bad"], float] = {
        "good": attempt.threshold,
        "bad": NO_MEAN_K,
        "very bad": math.inf,
    }
    cuts = [attempt.threshold, NO_MEAN_K]
    before, after = np.searchsorted(cuts, first.k), np.searchsorted(cuts, k)
    return tuple(
        Band(
            name=name,
            upper=uppers[name],
            count=int((before == band).sum()),
            min_ess=np.fmin.reduce(first.ess[before == band], initial=math.nan),
            count_after=int((after == band).sum()),
        )
        for band, name in enumerate(uppers)
    )


def _troubles(units: Units, attempt: Attempt) -> tuple[Trouble, ...]:
    """The units that needed more than the method's plain estimate, the unrepaired and the worst first."""
    outcomes, notes = attempt.outcomes, attempt.outcomes.notes
    before = outcomes.k if attempt.first is None else attempt.first.k
    routine = None, Repair.INTEGRATION, Repair.GROUP_INTEGRATION
    unsound = outcomes.whose_note(lambda note: note.fault not in (None, Fault.REFIT_UNHEALTHY))
    repaired = outcomes.whose_note(lambda note: note.repair not in routine)
    chosen = np.flatnonzero(unsound | (repaired & ~(before <= 0)) | (before > attempt.threshold))
    chosen = chosen[np.lexsort((outcomes.elpd[chosen], -before[chosen], ~unsound[chosen]))]
    return tuple(
        Trouble(
            unit=unit,
            label=label,
            k_before=before[unit],
            k_after=outcomes.k[unit],
            repair=None if notes[unit].fault or not notes[unit].repair else notes[unit].repair.value,
        )
        for unit, label in zip(chosen.tolist(), units.describe(chosen), strict=True)
    )
