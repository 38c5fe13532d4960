"""Do replicated data look like the real data? Several tests share the check's level, by their weights."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bayeswf.core.arrays import Floats, evenly_spaced
from bayeswf.core.errors import listing
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.needs import CDFS, SIMULATION
from bayeswf.evaluate.checks.job import LEVEL, CheckJob, Outcome, Request, p_text
from bayeswf.evaluate.checks.replicates import (
    Compared,
    Statistic,
    category_shares,
    distributions,
    of_response,
    replicate,
    titled,
)
from bayeswf.evaluate.checks.statistics import written_statistics
from bayeswf.evaluate.checks.verdicts import ADVICE, EXACT_ZEROS, Verdict, weight
from bayeswf.workflow.fields import Expressions
from bayeswf.workflow.spec import CheckSpec, Workflow

NEEDS = (SIMULATION,)

LEAST_REPLICATES = 4000  # one for each draw of a default fit
REPLICATES_A_LEVEL = 2.1  # the least two-sided p-value from n replicates is 2 / (n + 1), which must be under the level
FEW_ZEROS, FEW_ZEROS_SHARE = 5, 0.03  # a continuous response with fewer exact zeros than either is not tested for them
SUMMARIES: dict[str, tuple[str, Callable[..., Floats]]] = {
    "sd": ("spread", np.std),
    "min": ("tails", np.min),
    "max": ("tails", np.max),
}


class PosteriorPredictive(CheckSpec):
    """Do replicated data look like the real data?"""

    name: Literal["posterior_predictive"] = "posterior_predictive"
    statistics: Expressions = Field(default={}, description="Statistics by name, such as sum(y == 0).")


def precheck(requests: Sequence[Request], workflow: Workflow) -> None:
    for request in requests:
        if request.model.responses:  # those of a Python model are not known until its code has run
            _written(request)


def evaluate(job: CheckJob) -> Outcome:
    # The residual tests import SciPy, which `validate` does not need.
    from bayeswf.evaluate.checks.loo_pit import loo_pit, pit_figures, pit_verdict
    from bayeswf.evaluate.checks.residuals import residual_verdicts, simulated_mean_verdicts

    if (fit := job.fit) is None:
        return job.unfitted()
    offers = fit.offers
    pits = loo_pit(job, fit) if offers.cdfs and offers.pointwise else {}
    analytic = residual_verdicts(job, fit) if offers.cdfs else {}
    analytic |= {titled("loo_pit", name, job.model): pit_verdict(name, *found) for name, found in pits.items()}
    with_cdf = CDFS.of(fit.select(evenly_spaced(fit.size, 1))).log_cdf(job.rows[:1]) if offers.cdfs else {}
    without_cdf = [name for name in job.model.responses if name not in with_cdf]
    analytic |= simulated_mean_verdicts(job, fit, without_cdf)
    own, built_in, unit = _simulated(job, fit, sum(weight(each.kind) for each in analytic.values()))
    verdicts = own | {
        f"{name} (built in)" if name in own else name: each for name, each in (built_in | analytic).items()
    }
    failed = {name: each for name, each in verdicts.items() if each.chance <= unit * weight(each.kind)}
    findings = [
        job.failure(f"misfit-{each.kind}", each.fault, each.advice or ADVICE[each.kind]) for each in failed.values()
    ]
    summary = f"Replicated data differ from the real data in {listing(failed, 8)}."
    if not failed:
        summary = f"None of {len(verdicts)} tests tells replicated data from the real data."
    if without_cdf:
        summary += f" Most tests of residuals need a CDF, which the model does not give for {listing(without_cdf)}."
    return job.outcome(
        summary,
        [*findings, *job.doubts()],
        header=("statistic", "observed", "replicated q5", "q95", "p", ""),
        table=[_row(name, each.figures, name in failed) for name, each in verdicts.items()],
        statistics={name: {**each.figures, "passed": name not in failed} for name, each in verdicts.items()},
        responses=distributions(job, fit, impute=True),
        loo_pit={name: pit_figures(*found, unit * weight("loo-pit")) for name, found in pits.items()},
    )


def _row(name: str, figures: Mapping[str, Any], failed: bool) -> tuple[object, ...]:
    numbers = (float(figures.get(key, math.nan)) for key in ("observed", "lower", "upper"))
    shown = [int(number) if number.is_integer() and abs(number) < 1e9 else number for number in numbers]
    return name, *shown, p_text(figures["p_value"]), "misfit" if failed else "ok"


def _simulated(job: CheckJob, fit: Posterior, others: int) -> tuple[dict[str, Verdict], dict[str, Verdict], float]:
    """The workflow's statistics, the built-in ones, and the level for each unit of weight.

    There are enough replicates for any test to fail. Built-in statistics take one step from the observed lags.
    """
    written, kinds, ours = _written(job.request), {}, {}
    for name, entry in _built_in(job):
        kinds[name], ours[name] = entry
    unit = LEVEL / (others + len(written) * weight("statistic") + sum(weight(kind) for kind in kinds.values()))
    picks = evenly_spaced(fit.size, max(LEAST_REPLICATES, math.ceil(REPLICATES_A_LEVEL / unit)))
    theirs = {f"statistics.{name}": statistic for name, statistic in written.items()}
    if job.model.lags:
        found = replicate(job, fit, picks, ours, feedback=False, impute=True)
        found |= replicate(job, fit, picks, theirs, feedback=True, impute=True)
    else:
        found = replicate(job, fit, picks, ours | theirs, feedback=False, impute=True)
    own = {name: _verdict(name, "statistic", found[key]) for name, key in zip(written, theirs, strict=True)}
    built_in = {name: _verdict(name, kind, found[name]) for name, kind in kinds.items()}
    for response in set(job.model.responses) - job.model.discrete:
        if (name := titled("zeros", response, job.model)) in built_in:
            built_in[name] = _excess_zeros(response, found[name])
    return own, built_in, unit


def _built_in(job: CheckJob) -> Iterator[tuple[str, tuple[str, Statistic]]]:
    model = job.model
    for response, values in model.observed(job.rows).items():
        if response in model.categories:
            yield titled("shares", response, model), ("shares", category_shares(response, model.categories[response]))
            continue
        binary = response in model.discrete and np.isin(values, (0, 1)).all()
        for name, (kind, reduce) in SUMMARIES.items():
            if not (binary and name == "min"):
                yield titled(name, response, model), (kind, of_response(response, reduce))
        if response in model.discrete:
            yield titled("zeros", response, model), ("zeros", _zeros(response, step=math.ulp(0)))
        elif max(FEW_ZEROS, FEW_ZEROS_SHARE * len(values)) <= np.count_nonzero(values == 0) < len(values):
            yield titled("zeros", response, model), ("zeros", _zeros(response, np.abs(values[values != 0]).min()))


def _zeros(response: str, step: float) -> Statistic:
    """The count of values nearer 0 than `step`. Whatever is smaller than any recorded value may be recorded as 0."""
    return lambda values: (np.abs(values[response]) < step).sum(axis=0).astype(np.float64)


def _excess_zeros(response: str, compared: Compared) -> Verdict:
    """For a continuous response, where the replicates' count is generous and so only an excess is a fault."""
    figures = compared.figures()
    fault = (
        f"{response} is exactly 0 in {figures['observed']:.0f} rows, where rounding would explain "
        f"{figures['upper']:.0f} at most in 95% of replicates."
    )
    return Verdict("zeros", compared.chance_of_excess, fault, figures, EXACT_ZEROS)


def _verdict(name: str, kind: str, compared: Compared) -> Verdict:
    if kind == "shares":
        distance = _distance(compared.observed, compared.replicated)
        fault = "The labels' shares differ from the data's."
        return Verdict(kind, distance.chance_of_excess, fault, distance.figures())
    figures = compared.figures()
    observed, lower, upper = _told_apart(figures["observed"], figures["lower"], figures["upper"])
    fault = f"The data's {name} is {observed}, where 90% of replicates have {lower} to {upper}."
    return Verdict(kind, compared.chance, fault, figures)


def _told_apart(*numbers: float) -> list[str]:
    """With four digits, or as many more as it takes for numbers that differ to read differently."""
    for digits in range(4, 13):
        texts = [f"{number:.{digits}g}" for number in numbers]
        if len(set(texts)) == len(set(map(float, numbers))):
            break
    return texts


def _distance(observed: Floats, replicated: Floats) -> Compared:
    """The squared Hellinger distance of the labels' shares from their mean over the replicates."""
    centre = np.sqrt(replicated.mean(axis=1, keepdims=True))
    return Compared(*(np.square(np.sqrt(shares) - centre).sum(axis=0) / 2 for shares in (observed, replicated)))


def _written(request: Request) -> dict[str, Statistic]:
    assert isinstance(request.spec, PosteriorPredictive)
    return written_statistics(request, request.spec.statistics)
