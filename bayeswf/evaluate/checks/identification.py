"""Which top-level parameters a design cannot identify, judged from fits to fake data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.protocols.model import Draws
from bayeswf.core.protocols.needs import POINTWISE, PRIOR_DENSITY
from bayeswf.evaluate.checks.job import Job
from bayeswf.evaluate.checks.quantities import Quantities
from bayeswf.evaluate.checks.trials import Trial, point
from bayeswf.stats.learning import UNLEARNT, confounded

SCALAR_FLOOR, LEVEL_FLOOR = 0.1, 0.35  # a level shares a little with the intercept in any sound model
NO_EFFECT = 1e-3
MOST_TRIED = 10


@dataclass(frozen=True)
class Gaps:
    """Positions among the quantities: sets that are confounded, and parameters on which the data have no bearing."""

    confounded: list[list[int]]
    inert: list[int]


def find_gaps(
    job: Job, trial: Trial, quantities: Quantities, scores: Floats, prior: Floats, prior_scores: Floats
) -> Gaps:
    """`scores` and `prior` are draws of all the quantities, and `prior_scores` of the top-level ones."""
    top = np.flatnonzero(quantities.top_level)
    floors = np.where(quantities.indexed[top], LEVEL_FLOOR, SCALAR_FLOOR)
    groups = [top[group].tolist() for group in confounded(scores[top], prior_scores, floors)]
    variances = scores[top].var(axis=1)
    widest = [int(top[at]) for at in np.argsort(-variances)[:MOST_TRIED] if variances[at] > UNLEARNT]
    return Gaps(groups, [at for at in widest if _inert(job, trial.truth, quantities, at, prior[at])])


def agreed(found: Sequence[Gaps], quantities: Quantities) -> Gaps:
    """What most repeats show. They vote on parameters, since each may have looked at different levels."""

    def families(members: Sequence[int]) -> set[str]:
        return {quantities.families[at] for at in members}

    def majority(ballots: list[set[str]]) -> set[str]:
        return {
            name for name, votes in Counter(name for each in ballots for name in each).items() if 2 * votes > len(found)
        }

    tangled = majority([families([at for group in gaps.confounded for at in group]) for gaps in found])
    kept = ([[at for at in group if families([at]) <= tangled] for group in gaps.confounded] for gaps in found)
    groups = max(([group for group in each if len(group) > 1] for each in kept), key=lambda each: sum(map(len, each)))
    inert = majority([families(gaps.inert) for gaps in found])
    return Gaps(sorted(groups), sorted({at for gaps in found for at in gaps.inert if families([at]) <= inert}))


@np.errstate(all="ignore")
def _inert(job: Job, truth: Draws, quantities: Quantities, at: int, prior: Floats) -> bool:
    """Whether moving a parameter across its prior changes neither a row's likelihood nor an effect's prior."""
    low, high = (
        job.prior(1, job.rng("inert"), point(truth) | {quantities.labels[at]: float(value)})
        for value in np.nanquantile(prior, [0.1, 0.9])
    )
    change = np.abs(POINTWISE.of(high).log_lik(job.rows) - POINTWISE.of(low).log_lik(job.rows)).sum()
    if effects := [info.name for info in job.model.parameter_info if not info.top_level]:
        if not PRIOR_DENSITY.is_met(job.model):
            return False
        before, after = PRIOR_DENSITY.of(low).log_prior(), PRIOR_DENSITY.of(high).log_prior()
        change += sum(np.abs(after[name] - before[name]).sum() for name in effects)
    return bool(change < NO_EFFECT)
