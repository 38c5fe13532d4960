"""Which conclusions lean on the priors? Power-scaling of the top-level priors and of the likelihood."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import listing
from bayeswf.core.protocols.capabilities import summed_log_lik
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.needs import NORMALISED_PRIOR, POINTWISE, PRIOR_DENSITY, PRIOR_DRAWS
from bayeswf.core.results import Finding
from bayeswf.evaluate.checks.job import FIGURES, CheckJob, Outcome
from bayeswf.evaluate.checks.routine import CONFLICT_ADVICE, conflict_message, cut_off
from bayeswf.evaluate.checks.scalars import Scalars, stacked
from bayeswf.evaluate.checks.trials import prior_draws
from bayeswf.evaluate.parameters import top_level_names
from bayeswf.stats import psis
from bayeswf.stats.learning import conflict, normal_tails
from bayeswf.stats.power_scaling import THRESHOLD, made_finite, scaled_weights, sensitivity
from bayeswf.workflow.spec import CheckSpec

NEEDS = (
    PRIOR_DRAWS,
    NORMALISED_PRIOR,
    PRIOR_DENSITY,
    POINTWISE,
)

POWERS = {"weaker": 0.8, "stronger": 1.25}  # of the priors: near enough to 1 for importance sampling to reach
MOVED = 0.05  # a change in a hypothesis's probability that is worth a note
CONFLICT, PRIOR_LED, BOTH, NEITHER = "conflict", "prior-led", "prior and data", "data-led"


class PriorSensitivity(CheckSpec):
    """Which conclusions lean on the prior?"""

    name: Literal["prior_sensitivity"] = "prior_sensitivity"


def evaluate(job: CheckJob) -> Outcome:
    """Both sensitivities are high for any prior as strong as the data, so a conflict needs a calibrated test too."""
    if (fit := job.fit) is None:
        return job.unfitted()
    if not job.model.parameter_info:
        return job.without_parameters()
    densities, draws = PRIOR_DENSITY.of(fit).log_prior(), stacked(fit.parameters())
    log_prior = sum((made_finite(densities[name]) for name in top_level_names(job.model)), np.zeros(fit.size))
    prior, likelihood = sensitivity(draws, log_prior), sensitivity(draws, summed_log_lik(POINTWISE.of(fit), job.rows))
    labels, _, scale = prior_draws(job)
    quantities, shift = Scalars.of(job.model, labels), conflict(scale.scores(draws))
    leans, top = prior >= THRESHOLD, quantities.top_level
    clashes = leans & top & (normal_tails(shift) <= quantities.shares(top))
    beyond = cut_off(fit)
    clashes |= np.isin(labels, list(beyond))
    shifts = dict(zip(labels, shift.tolist(), strict=True)) | beyond
    diagnosis = np.select([clashes, leans & (likelihood < THRESHOLD), leans], [CONFLICT, PRIOR_LED, BOTH], NEITHER)
    claims = _hypotheses(job, fit, log_prior)
    findings = list(_findings(job, quantities, diagnosis, shifts, claims))
    summary = findings[0].message if findings else "No parameter or hypothesis leans on the priors."
    if any(method.name == "bayes_factor" for method in job.request.workflow.validation):
        summary += " Bayes factors lean on priors even where posteriors do not: see their table of rescaled priors."
    return job.outcome(
        summary,
        [*findings, *job.doubts()],
        header=("parameter", "prior", "likelihood", "diagnosis"),
        table=[
            (labels[at], f"{prior[at]:.3f}", f"{likelihood[at]:.3f}", diagnosis[at])
            for at in quantities.tabled(leans | clashes, prior + clashes)
        ],
        threshold=THRESHOLD,
        tested=len(labels),
        parameters={
            labels[at]: {
                "prior": prior[at],
                "likelihood": likelihood[at],
                "shift": shift[at],
                "diagnosis": diagnosis[at],
            }
            for at in quantities.shown(leans | clashes, prior + clashes, FIGURES)
        },
        hypotheses=claims,
    )


def _hypotheses(job: CheckJob, fit: Posterior, log_prior: Floats) -> dict[str, dict[str, float]]:
    """Each one's probability as it is, and under weaker and stronger priors: NaN where reweighting is unreliable."""
    weights = {"probability": np.full(fit.size, 1 / fit.size)}
    for name, power in POWERS.items():
        scaled, k = scaled_weights(log_prior, power)
        weights[name] = scaled if k <= psis.threshold(fit.size) else scaled * np.nan
    holds = {text: fit.evaluate(text) for text in job.request.claims}
    return {text: {name: min(float(each @ holds[text]), 1) for name, each in weights.items()} for text in holds}


def _findings(
    job: CheckJob,
    quantities: Scalars,
    diagnosis: np.ndarray,
    shifts: dict[str, float],
    claims: dict[str, dict[str, float]],
) -> Iterator[Finding]:
    if clashes := {label: shifts[label] for label in quantities.named(diagnosis == CONFLICT)}:
        yield job.failure("prior-conflict", conflict_message(clashes), CONFLICT_ADVICE)
    elif leaning := quantities.named(diagnosis != NEITHER):
        message = f"No prior conflicts with the data, but the priors have a say in {listing(leaning)}."
        yield job.note("prior-matters", message, "That is no fault if you can defend those priors; report them.")
    for text, found in claims.items():
        if any(abs(found[name] - found["probability"]) > MOVED / 2 for name in POWERS):
            moved = " and ".join(
                f"{found[name]:.2f} with {name} priors" for name in POWERS if not np.isnan(found[name])
            )
            message = f"The probability of {text} is {found['probability']:.2f}, but {moved}."
            yield job.note("hypothesis-leans-on-prior", message, "Report the range, or collect more data.")
