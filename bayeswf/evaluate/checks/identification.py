"""Which top-level parameters a design cannot identify, judged from fits to fake data."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.protocols.model import Draws
from bayeswf.core.protocols.needs import POINTWISE, PRIOR_DENSITY
from bayeswf.core.records import record
from bayeswf.evaluate.checks.job import CheckJob
from bayeswf.evaluate.checks.scalars import Scalars
from bayeswf.evaluate.checks.trials import Trial
from bayeswf.evaluate.parameters import first_point, pooled_names
from bayeswf.stats.learning import UNLEARNT, confounded

SCALAR_FLOOR, LEVEL_FLOOR = 0.1, 0.35  # a level shares a little with the intercept in any sound model
NO_EFFECT = 1e-3  # a change in the log density, over all rows, that no fit could detect
MOST_TRIED = 10  # of the parameters that learnt least; each costs two passes over the rows


@record
class Gaps:
    """Positions among the quantities: sets that are confounded, and parameters on which the data have no bearing."""

    confounded: list[list[int]]
    inert: list[int]


def find_gaps(
    job: CheckJob, trial: Trial, quantities: Scalars, scores: Floats, prior: Floats, prior_scores: Floats
) -> Gaps:
    """`scores` and `prior` are draws of all the quantities, and `prior_scores` of the top-level ones."""
    top = np.flatnonzero(quantities.top_level)
    floors = np.where(quantities.indexed[top], LEVEL_FLOOR, SCALAR_FLOOR)
    groups = [top[group].tolist() for group in confounded(scores[top], prior_scores, floors)]
    variances = scores[top].var(axis=1)
    widest = [int(top[at]) for at in np.argsort(-variances)[:MOST_TRIED] if variances[at] > UNLEARNT]
    return Gaps(groups, [at for at in widest if _inert(job, trial.truth, quantities, at, prior[at])])


def agreed(found: Sequence[Gaps], quantities: Scalars) -> Gaps:
    """What most repeats show. They vote on parameters, since each may have looked at different levels."""
    families = quantities.families

    def majority(ballots: list[list[int]]) -> set[str]:
        votes = Counter(name for ballot in ballots for name in {families[at] for at in ballot})
        return {name for name, count in votes.items() if 2 * count > len(found)}

    tangled = majority([list(chain.from_iterable(gaps.confounded)) for gaps in found])

    def agreed_sets(gaps: Gaps) -> list[list[int]]:
        kept = ([at for at in group if families[at] in tangled] for group in gaps.confounded)
        return [group for group in kept if len(group) > 1]

    fullest = max(map(agreed_sets, found), key=lambda groups: sum(map(len, groups)))
    inert = majority([gaps.inert for gaps in found])
    return Gaps(sorted(fullest), sorted({at for gaps in found for at in gaps.inert if families[at] in inert}))


@np.errstate(all="ignore")
def _inert(job: CheckJob, truth: Draws, quantities: Scalars, at: int, prior: Floats) -> bool:
    """Whether moving a parameter across its prior changes neither a row's likelihood nor an effect's prior."""

    def moved_to(value: float) -> Draws:
        return job.prior(1, job.rng("inert"), first_point(truth) | {quantities.labels[at]: value})

    low, high = map(moved_to, np.nanquantile(prior, [0.1, 0.9]).tolist())
    change = np.abs(POINTWISE.of(high).log_lik(job.rows) - POINTWISE.of(low).log_lik(job.rows)).sum()
    if effects := pooled_names(job.model):
        if not PRIOR_DENSITY.is_met(job.model):
            return False
        before, after = PRIOR_DENSITY.of(low).log_prior(), PRIOR_DENSITY.of(high).log_prior()
        change += sum(np.abs(after[name] - before[name]).sum() for name in effects)
    return bool(change < NO_EFFECT)
