"""Simulation-based calibration (Talts et al. 2018), with the log-likelihood as a quantity (Modrák et al. 2025)."""

from functools import partial
from typing import Literal

import numpy as np

from bayeswf.core.arrays import Floats, evenly_spaced
from bayeswf.core.errors import listing
from bayeswf.core.protocols.capabilities import summed_log_lik
from bayeswf.core.protocols.model import Draws
from bayeswf.core.protocols.needs import POINTWISE
from bayeswf.evaluate.checks.job import FIGURES, CheckJob, Outcome, p_text
from bayeswf.evaluate.checks.scalars import Scalars, stacked
from bayeswf.evaluate.checks.trials import LEAST_ESS, TRIAL_NEEDS, Trial, run_trials
from bayeswf.inference.samplers import caution
from bayeswf.stats.uniformity import GRID, Uniformity, counts_below, fractional_ranks
from bayeswf.workflow.fields import whole
from bayeswf.workflow.spec import CheckSpec

NEEDS = TRIAL_NEEDS

LOG_LIK = "log-likelihood"
RANK_DRAWS = LEAST_ESS - 1  # nearly independent, and with the truth they make a hundred ranks
SHIFT_OVER_SPREAD = 0.7  # a shift also spreads the ranks, so it is named even where it is the smaller departure
ADVICE = (
    "The draws do not follow the posterior that the simulation implies. Mend any unreliable fits with tighter priors "
    "or a higher {}. If every fit was sound and it fails with another seed too, report it as a bug."
)


class Sbc(CheckSpec):
    """Is the posterior calibrated? Simulation-based calibration."""

    name: Literal["sbc"] = "sbc"
    simulations: int = whole(2, 10_000, "The number of simulated data sets.", 100)


def evaluate(job: CheckJob) -> Outcome:
    if not job.model.parameter_info:
        return job.without_parameters()
    truths = job.prior(job.options(Sbc).simulations, job.rng("truths"))
    trials = run_trials(job, truths, partial(_ranks, job))
    findings = trials.findings(job)
    if not trials.enough:
        return job.outcome("Too few simulations could be fitted.", findings, fits=trials.counts)
    quantities = Scalars.of(job.model, [*truths.select(np.array([0])).parameters(), LOG_LIK])
    ranks, shares = np.array(trials.results).T, quantities.shares()
    test, counts = Uniformity(ranks.shape[1]), counts_below(ranks)
    gammas, inverse = np.unique(test.gamma(counts), return_inverse=True)
    p_values = np.array([test.p_value(gamma) for gamma in gammas])[inverse]
    failed, labels = p_values <= shares, quantities.labels
    shapes = [_shape(each) if bad else "uniform" for each, bad in zip(ranks, failed, strict=True)]
    summary = f"The ranks of {len(labels):,} quantities in {test.n:,} simulations are consistent with uniform."
    if failed.any():
        said = (f"{labels[at]} ({shapes[at]})" for at in quantities.shown(failed, -p_values, int(failed.sum())))
        summary = f"In {test.n:,} simulations the ranks of the truth are not uniform for {listing(said)}."
        findings.append(job.failure("sbc-miscalibrated", summary, ADVICE.format(caution(job.model.sampling))))
    coverage = (np.abs(ranks - 0.5) < 0.45).mean(axis=1)
    bands = {share: test.band(share) for share in set(shares.tolist())}
    return job.outcome(
        summary,
        findings,
        header=("quantity", "90% coverage", "p", "ranks"),
        table=[
            (labels[at], f"{coverage[at]:.0%}", p_text(p_values[at]), shapes[at])
            for at in quantities.tabled(failed, -p_values)
        ],
        fits=trials.counts,
        simulations=test.n,
        tested=len(labels),
        grid=GRID,
        quantities={
            labels[at]: {
                "passed": not failed[at],
                "p_value": p_values[at],
                "coverage": coverage[at],
                "ecdf": counts[at] / test.n,
                "lower": bands[shares[at]][0] / test.n,
                "upper": bands[shares[at]][1] / test.n,
            }
            for at in quantities.shown(failed, -p_values, FIGURES)
        },
    )


def _ranks(job: CheckJob, trial: Trial, number: int) -> Floats:
    def measured(draws: Draws) -> Floats:
        return np.vstack([stacked(draws.parameters()), summed_log_lik(POINTWISE.of(draws), job.rows)])

    thinned = trial.fit.select(evenly_spaced(trial.fit.size, RANK_DRAWS))
    truth, draws = measured(trial.truth)[:, 0], measured(thinned)
    # A quantity that never changes ties with its truth, whatever the rounding of a sum.
    constant = np.isclose(draws, truth[:, None], rtol=1e-12, atol=0).all(axis=1)
    return fractional_ranks(
        np.where(constant, 0, truth), np.where(constant[:, None], 0, draws), job.rng("ties", number)
    )


def _shape(ranks: Floats) -> str:
    """The larger of the ranks' departures in location and in spread."""
    location, spread = ranks.mean() - 0.5, 2 * np.abs(ranks - 0.5).mean() - 0.5
    if abs(location) > SHIFT_OVER_SPREAD * abs(spread):
        return "posterior too low" if location > 0 else "posterior too high"
    return "posterior too narrow" if spread > 0 else "posterior too wide"
