"""Do the priors allow only plausible data?"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import InputError, listing
from bayeswf.core.protocols.censoring import censored_kinds
from bayeswf.core.protocols.needs import NORMALISED_PRIOR, PRIOR_DRAWS, SIMULATION
from bayeswf.core.results import Finding
from bayeswf.evaluate.checks.job import LEVEL, CheckJob, Outcome, Request
from bayeswf.evaluate.checks.replicates import (
    Compared,
    Statistic,
    band,
    category_shares,
    distributions,
    of_response,
    replicate,
    titled,
)
from bayeswf.evaluate.checks.trials import LARGEST_VALUE
from bayeswf.workflow.faults import BadKeyError
from bayeswf.workflow.fields import MaybeInfinite
from bayeswf.workflow.spec import CheckSpec, DataSpec, Workflow

NEEDS = (
    PRIOR_DRAWS,
    NORMALISED_PRIOR,
    SIMULATION,
)

DRAWS_A_RESPONSE = 2000  # enough for the most extreme of them to be beyond the level of each test
ALLOWED = 0.05  # the share of simulated values that may be implausible
MARGIN = 2.6  # Monte Carlo standard errors: half of LEVEL
EXCLUSION_LEVEL = 0.8 * LEVEL  # for priors that exclude the data; the rest is left to the test of overflow
ADVICE = (
    "Tighten or move the priors that reach furthest; on a log or logit scale, a prior SD of 1 or 2 is already wide."
)


class PriorPredictive(CheckSpec):
    """Do the priors allow only plausible data?"""

    name: Literal["prior_predictive"] = "prior_predictive"
    range: tuple[MaybeInfinite, MaybeInfinite] | None = Field(
        default=None, description="The lowest and highest plausible response."
    )

    def faults(self, data: DataSpec) -> Iterator[BadKeyError]:
        if self.range and not self.range[0] < self.range[1]:
            yield BadKeyError(("range",), "'range' must be [low, high], with low below high.")


def precheck(requests: Sequence[Request], workflow: Workflow) -> None:
    for request in requests:
        if getattr(request.spec, "range", None) and not _numeric(request):
            cause = f"A range needs a numeric response, and {listing(request.model.responses)} holds labels."
            raise InputError(cause, request.place("range"), "Remove range.")


def evaluate(job: CheckJob) -> Outcome:
    model, limits, numeric = job.model, job.options(PriorPredictive).range, _numeric(job.request)
    draws = job.prior(DRAWS_A_RESPONSE * len(model.responses), job.rng("draws"))
    statistics = {
        titled(key, name, model): each for name in model.responses for key, each in _summaries(job, name).items()
    }
    shares = {f"outside {name}": _outside(name, limits if name in numeric else None) for name in model.responses}
    found = replicate(job, draws, np.arange(draws.size), statistics | shares, feedback=True)
    outside = {name: found[f"outside {name}"].replicated for name in model.responses}
    findings = list(_implausible(job, outside, limits))
    censored = [name for name, side in censored_kinds(model, job.rows).items() if side.any()]
    if not limits:
        findings += _excluding(job, found, [name for name in model.responses if name not in censored])
    shown = distributions(job, draws)
    summary = " ".join(finding.message for finding in findings) or _passed(outside, limits)
    if not limits and not findings:
        if censored:
            summary += f" The censored {listing(censored)} could not be held against them."
        if numeric:
            summary += " Give a range to test that they allow no absurd data."
    if (defaults := model.offers.default_priors) and defaults.default_priors(job.rows):
        summary += " Some priors are defaults or are scaled from the data."
    figures = {name: found[name].figures() for name in statistics}
    return job.outcome(
        summary,
        findings,
        header=("statistic", "observed", "prior q5", "median", "q95"),
        table=[
            (name, *(each[key] for key in ("observed", "lower", "median", "upper"))) for name, each in figures.items()
        ],
        draws=draws.size,
        range=limits,
        outside={name: values.mean() for name, values in outside.items()},
        statistics=figures,
        responses=shown,
    )


def _numeric(request: Request) -> list[str]:
    return [name for name in request.model.responses if name not in request.model.categories]


def _summaries(job: CheckJob, response: str) -> dict[str, Statistic]:
    if labels := job.model.categories.get(response):
        return {"largest share": lambda values: category_shares(response, labels)(values).max(axis=0)}
    return {"mean": of_response(response, np.mean), "sd": of_response(response, np.std)}


def _outside(response: str, limits: tuple[float, float] | None) -> Statistic:
    """The share of values beyond the limits. One that overflows or is undefined is beyond any."""

    def share(values: Mapping[str, Floats]) -> Floats:
        x = values[response]
        low, high = limits if limits else (-math.inf, math.inf)
        return 1 - ((low <= x) & (x <= high) & (np.abs(x) < LARGEST_VALUE)).mean(axis=0)

    return share


def _implausible(job: CheckJob, outside: Mapping[str, Floats], limits: tuple[float, float] | None) -> Iterator[Finding]:
    for name, shares in outside.items():
        if shares.mean() - MARGIN * shares.std() / math.sqrt(len(shares)) > ALLOWED:
            what = f"lie outside {limits[0]:g} to {limits[1]:g}" if limits else "overflow or are undefined"
            message = f"Under the priors, {shares.mean():.0%} of the values of {name} {what}."
            yield job.failure("prior-implausible", message, ADVICE)


def _excluding(job: CheckJob, found: Mapping[str, Compared], responses: Sequence[str]) -> Iterator[Finding]:
    """With no range to say what is plausible, the data stand in for it."""
    tests = [(key, name) for name in responses for key in _summaries(job, name)]
    for key, name in tests:
        compared = found[titled(key, name, job.model)]
        if compared.chance <= EXCLUSION_LEVEL / len(tests):
            message = (
                f"The priors almost never make the {key} of {name} as {'low' if compared.p_value > 0.5 else 'high'} as "
                f"the data's {compared.observed[0]:.3g}; a typical one is {band(compared.replicated)['median']:.3g}."
            )
            yield job.failure("prior-excludes-data", message, ADVICE)


def _passed(outside: Mapping[str, Floats], limits: tuple[float, float] | None) -> str:
    share = max(values.mean() for values in outside.values())
    if limits:
        return f"Under the priors, {share:.1%} of the values lie outside {limits[0]:g} to {limits[1]:g}."
    lost = f", though {share:.1%} of their values overflow or are undefined" if share else ""
    return f"The priors allow data like these{lost}."
