"""LOO-PIT: each row's place in its predictive distribution given the other rows, which should be uniform."""

import numpy as np

from bayeswf.core.arrays import PIT_CELLS, Floats, Ints, blocks, draws_within, evenly_spaced
from bayeswf.core.protocols.model import Draws, Posterior
from bayeswf.core.protocols.needs import CDFS, EFFECTS, FRESH_EFFECTS, POINTWISE
from bayeswf.evaluate.checks.job import CheckJob
from bayeswf.evaluate.checks.scalars import Scalars
from bayeswf.evaluate.checks.verdicts import Verdict
from bayeswf.evaluate.validation.scoring import integrand_of
from bayeswf.stats import psis
from bayeswf.stats.integrate import integrate
from bayeswf.stats.residuals import randomised_pit
from bayeswf.stats.uniformity import GRID, Uniformity, counts_below

LEAST_DRAWS = 400  # fewer leave too short a tail for Pareto smoothing
MOST_INTEGRATED = 200  # rows with an effect of their own, each of which costs an integral for every draw
LEAST_PITS = 5  # fewer values cannot be told from uniform ones


def loo_pit(job: CheckJob, fit: Posterior) -> dict[str, tuple[Floats, int]]:
    """By response: the values, and how many of them rest on unreliable weights.

    A row's own effect is integrated out, for a random choice of such rows if they are many. A row whose own effect
    is not pooled says nothing about anything but that effect's prior, and is left out.
    """
    own = fit.offers.effects.own_effects(job.rows) if fit.offers.effects else {}
    plain = job.rows[~np.isin(job.rows, list(own))]
    draws = fit.select(evenly_spaced(fit.size, draws_within(PIT_CELLS, len(job.rows), LEAST_DRAWS, fit.size)))
    pieces = [plain[block] for block in blocks(len(plain), draws.size)]
    done = job.context.map(lambda rows: _weighted(job, draws, rows, POINTWISE.of(draws).log_lik(rows)), pieces)
    few = fit.select(evenly_spaced(fit.size, min(fit.size, LEAST_DRAWS)))
    done += job.context.map(lambda row: _integrated(job, few, np.array([row])), _pooled(job, own))
    if not done:
        return {}
    found = {}
    for name in done[0]:
        pits, doubtful = np.hstack([each[name] for each in done])
        defined = ~np.isnan(pits)
        if defined.sum() >= LEAST_PITS:
            found[name] = pits[defined], int(doubtful[defined].sum())
    return found


def _pooled(job: CheckJob, own: dict[int, tuple[str, ...]]) -> list[int]:
    if not own or not FRESH_EFFECTS.is_met(job.model):
        return []
    effects = Scalars.of(job.model, {label for labels in own.values() for label in labels})
    unpooled = set(effects.named(effects.top_level))
    rows = [row for row, labels in own.items() if unpooled.isdisjoint(labels)]
    return job.rng("own effects").permutation(rows)[:MOST_INTEGRATED].tolist()


def _integrated(job: CheckJob, draws: Draws, row: Ints) -> dict[str, Floats]:
    effects = EFFECTS.of(draws).effects(row)
    assert effects is not None
    log_lik = integrate(integrand_of(effects), draws.size, job.rng("integral", int(row[0]))).log_value
    return _weighted(job, FRESH_EFFECTS.of(draws).forget(row), row, log_lik[None])


@np.errstate(all="ignore")
def _weighted(job: CheckJob, draws: Draws, rows: Ints, log_lik: Floats) -> dict[str, Floats]:
    """By response: a row of the values, and one that is 1 where the weights are unreliable."""
    log_weights, k = psis.smooth(-log_lik)
    weights, doubtful, rng = np.exp(log_weights), ~(k <= psis.threshold(draws.size)), job.rng("pit", int(rows[0]))
    return {
        name: np.array([np.vecdot(weights, randomised_pit(*cdf, rng.random((len(rows), 1)))), doubtful])
        for name, cdf in CDFS.of(draws).log_cdf(rows).items()
    }


def pit_verdict(response: str, pits: Floats, doubtful: int) -> Verdict:
    """Each unreliable value might lie anywhere, so it excuses one count of any departure."""
    test, counts = Uniformity(len(pits)), counts_below(pits)
    excess = counts - GRID * test.n
    excused = counts - (np.sign(excess) * np.minimum(np.floor(np.abs(excess)), doubtful)).astype(np.int64)
    chance = test.p_value(float(test.gamma(excused)))
    inner, outer = (float((np.abs(pits - 0.5) < half).mean()) for half in (0.25, 0.45))
    fault = (
        f"Leave-one-out predictions of {response} are not calibrated: their 50% and 90% intervals hold {inner:.0%} "
        f"and {outer:.0%} of the rows, and {(pits < 0.5).mean():.0%} lie below the median."
    )
    return Verdict("loo-pit", chance, fault, {"observed": np.abs(excess).max() / test.n, "p_value": chance})


def pit_figures(pits: Floats, doubtful: int, level: float) -> dict[str, object]:
    """The band is that of the test, so it is wider by the unreliable values."""
    size, (lower, upper) = len(pits), Uniformity(len(pits)).band(level)
    return {
        "rows": size,
        "unreliable": doubtful,
        "grid": GRID,
        "ecdf": counts_below(pits) / size,
        "lower": np.maximum(lower - doubtful, 0) / size,
        "upper": np.minimum(upper + doubtful, size) / size,
    }
