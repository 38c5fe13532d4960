"""What every run looks for without being asked: a design of deficient rank, and a prior far from the data."""

from collections.abc import Iterator, Mapping

import numpy as np

from bayeswf.core.arrays import ROUTINE_PRIOR_CELLS, Floats, draws_within
from bayeswf.core.errors import listing
from bayeswf.core.protocols.capabilities import LinearDesign, Slopes
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.results import Finding
from bayeswf.evaluate.checks.job import LEVEL
from bayeswf.evaluate.checks.scalars import Scalars, stacked
from bayeswf.stats.learning import PriorScale, conflict, normal_tails
from bayeswf.stats.power_scaling import made_finite
from bayeswf.stats.rank import Aliased, aliased

CONFLICT_LEVEL = 0.003  # lower than a check's level, since every model of every run is tested
LEAST_LEARNT = 0.15
"""The floor of `conflict`. A scale parameter can soak up a conflict, and leave a posterior as wide as its prior and
only a little moved. A lower floor sees more of those, and gives more false alarms on a handful of rows."""
PULL = 0.1  # a prior that moves a mean by fewer posterior SDs does no harm, however far off it is
LEAST_PRIOR_DRAWS, MOST_PRIOR_DRAWS = 1000, 4000  # the fewest still put three beyond the outer knots of a `PriorScale`
ANCHORED = 0.25
"""Levels such as `ability[person] ~ normal(0, 1)` are anchored by their prior on purpose. That is no fault while the
prior's slack makes less than this share of every posterior variance."""
MOST_SETS, MOST_NAMED = 3, 8  # the confounded sets that get a finding each, and the coefficients named in one

CONFLICT_ADVICE = "Check the prior's units and centre. Then widen it, or give it heavier tails, as with student_t."


def routine_findings(fit: Posterior, rng: np.random.Generator, conflicts: bool = True) -> list[Finding]:
    """Without `conflicts`, the priors are left to `prior_sensitivity`."""
    offers, found = fit.offers, list[Finding]()
    if offers.top_level_prior is None:
        return found
    draw_prior = offers.top_level_prior.top_level_prior
    count = max(1, len(draw_prior(1, rng)))
    prior = draw_prior(draws_within(ROUTINE_PRIOR_CELLS, count, LEAST_PRIOR_DRAWS, MOST_PRIOR_DRAWS), rng)
    if not prior:
        return found
    posterior = fit.parameters(defined=False)
    if offers.design:
        found += _confounded(fit, offers.design, prior, posterior)
    if conflicts and (shifts := _conflicts(fit, prior, posterior) | cut_off(fit)):
        found.append(_warning(fit, "prior-conflict", conflict_message(shifts), CONFLICT_ADVICE))
    return found


def cut_off(fit: Posterior) -> dict[str, float]:
    """The conflicts with the end of a prior's range. Their shifts are infinite, since the prior has no mass beyond."""
    ranges = fit.offers.prior_ranges
    return {name: side * np.inf for name, side in ranges.cut_off().items()} if ranges else {}


def conflict_message(shifts: Mapping[str, float]) -> str:
    """`shifts` holds each parameter's move from its prior, as `stats.learning.conflict` gives it."""
    worst = sorted(shifts, key=lambda label: -abs(shifts[label]))
    said = (f"{label} ({'higher' if shifts[label] > 0 else 'lower'})" for label in worst)
    return f"The data want values that the prior all but excludes, for {listing(said)}."


def _warning(fit: Posterior, code: str, message: str, advice: str) -> Finding:
    return Finding(code=code, severity="warning", model=fit.model.name, message=message, advice=advice)


@np.errstate(all="ignore")
def _conflicts(fit: Posterior, prior: Mapping[str, Floats], posterior: Mapping[str, Floats]) -> dict[str, float]:
    quantities = Scalars.of(fit.model, prior)
    draws = stacked({label: posterior[label] for label in prior})
    shifts = conflict(PriorScale.of(stacked(prior)).scores(draws), LEAST_LEARNT)
    far = np.flatnonzero(normal_tails(shifts) <= quantities.shares() * CONFLICT_LEVEL / LEVEL).tolist()
    if not far or fit.offers.prior_density is None:
        return {}
    densities = fit.offers.prior_density.log_prior()
    pulled = [at for at in far if _pull(draws[at], densities[quantities.families[at]]) >= PULL]
    return {quantities.labels[at]: float(shifts[at]) for at in pulled}


def _pull(draws: Floats, log_prior: Floats) -> float:
    """The rate at which the mean moves, in posterior SDs, as the prior is raised to a power near 1."""
    return float(abs(np.cov(draws, made_finite(log_prior))[0, 1]) / draws.std())


def _confounded(
    fit: Posterior, design: LinearDesign, prior: Mapping[str, Floats], posterior: Mapping[str, Floats]
) -> Iterator[Finding]:
    """A curved model can lose rank at one point by chance, so a second draw must agree."""
    slopes = design.slopes(fit.size - 1)
    if slopes.absent:
        message = f"No row lies in the cell of {listing(slopes.absent, MOST_NAMED)}, so the design lacks full rank."
        advice = "Drop the interaction, merge levels, or pool the cells, as in (1 | a:b)."
        yield _warning(fit, "confounded", message, advice)
    if not (sets := _aliased(slopes)):
        return
    again = {column for each in _aliased(design.slopes(0)) for column in each.columns.tolist()}
    sets = [each for each in sets if again.issuperset(each.columns.tolist())]
    sets = [each for each in sets if not _is_anchored(fit, slopes, each, prior, posterior)]
    if idle := [slopes.labels[each.columns[0]] for each in sets if len(each.columns) == 1]:
        message = f"The design lacks full rank: no row bears on {listing(idle, MOST_NAMED)}, so only the prior does."
        yield _warning(fit, "confounded", message, "Remove the term, or add rows in which it has an effect.")
    for each in [each for each in sets if len(each.columns) > 1][:MOST_SETS]:
        names = listing((slopes.labels[column] for column in each.columns), MOST_NAMED)
        size, rank = len(each.columns), len(each.columns) - each.null.shape[1]
        message = (
            f"The design has rank {rank} for the {size} coefficients {names}. The data fix only combinations of them, "
            "and the priors decide the rest."
        )
        advice = "Drop a redundant term, or pool a nested factor, as in (1 | group). Do not read these one by one."
        yield _warning(fit, "confounded", message, advice)


def _aliased(slopes: Slopes) -> list[Aliased]:
    usable = slopes.labels and all(np.isfinite(np.square(block.values).sum()) for block in slopes.blocks)
    return aliased(slopes.blocks, len(slopes.labels)) if usable else []


@np.errstate(all="ignore")
def _is_anchored(
    fit: Posterior, slopes: Slopes, tied: Aliased, prior: Mapping[str, Floats], posterior: Mapping[str, Floats]
) -> bool:
    """Judged as if the priors were normal and independent."""
    labels = [slopes.labels[column] for column in tied.columns]
    if slopes.unreferenced.isdisjoint(Scalars.of(fit.model, labels).families):
        return False
    low, high = np.quantile([prior[label] for label in labels], [0.16, 0.84], axis=1)
    scales = (high - low) / 2
    directions = np.linalg.qr(tied.null / scales[:, None])[0]
    slack = np.square(scales) * np.square(directions).sum(axis=1)
    return bool((slack < ANCHORED * np.var([posterior[label] for label in labels], axis=1)).all())
