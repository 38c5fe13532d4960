"""Are known parameters recovered from data simulated on this design, and which can it not identify?"""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Literal, Self

import numpy as np
from pydantic import Field

from bayeswf.core.arrays import Bools, Floats
from bayeswf.core.errors import listing
from bayeswf.core.protocols.model import Draws
from bayeswf.core.records import record
from bayeswf.core.results import Finding
from bayeswf.evaluate.checks.identification import Gaps, agreed, find_gaps
from bayeswf.evaluate.checks.job import FIGURES, CheckJob, Outcome, Request
from bayeswf.evaluate.checks.scalars import Scalars, stacked
from bayeswf.evaluate.checks.trials import TRIAL_NEEDS, Trial, prior_draws, run_trials
from bayeswf.evaluate.checks.truth import check_names, draw_truths, given
from bayeswf.stats.learning import tail_chance
from bayeswf.stats.uniformity import binomial_tails
from bayeswf.workflow.fields import MappingOr, whole
from bayeswf.workflow.spec import CheckSpec, Workflow

NEEDS = TRIAL_NEEDS

WEAK = 0.1  # the contraction below which the data have taught next to nothing
SETS_NAMED = 3  # of confounded parameters, in one message
STORED_REPEATS = 30  # whose intervals are kept for the plot


class FakeData(CheckSpec):
    """Are known parameters recovered from data simulated on this design?"""

    name: Literal["fake_data"] = "fake_data"
    truth: MappingOr[float, Literal["posterior", "prior"]] = Field(
        default="prior", description="True values by name, the rest drawn from the prior; or posterior."
    )
    repeats: int = whole(1, 1000, "The number of fake data sets.", 10)


@record
class Recovery:
    """For each quantity, and on a second axis for each repeat once they are joined.

    `chance` and `prior_chance` are the two-sided tail probabilities of the truth in the posterior and in the prior.
    """

    truth: Floats
    mean: Floats
    q5: Floats
    q95: Floats
    z: Floats
    contraction: Floats
    chance: Floats
    prior_chance: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, truth: Floats, draws: Floats, scores: Floats, ordered_prior: Floats) -> Self:
        """A derived quantity that never changes is not judged."""
        ordered, mean = np.sort(draws, axis=1), draws.mean(axis=1)
        varies = ordered[:, -1] - ordered[:, 0] > 1e-12 * np.abs(mean)
        q5, q95 = np.where(varies, np.quantile(ordered, [0.05, 0.95], axis=1), np.nan)
        z, contraction = np.where(varies, [(mean - truth) / draws.std(axis=1), 1 - scores.var(axis=1)], np.nan)
        chance = np.where(varies, tail_chance(truth, ordered), 1)
        return cls(truth, mean, q5, q95, z, contraction, chance, tail_chance(truth, ordered_prior))

    @classmethod
    def joined(cls, repeats: Sequence[Self]) -> Self:
        return cls(*(np.column_stack([getattr(each, field.name) for each in repeats]) for field in fields(cls)))

    @property
    def coverage(self) -> Floats:
        return 1 - ((self.truth < self.q5) | (self.q95 < self.truth)).mean(axis=1)


def precheck(requests: Sequence[Request], workflow: Workflow) -> None:
    """Under `--model`, a top-level name may belong to a model that is not run."""
    spec = requests[0].spec
    assert isinstance(spec, FakeData)
    sharing = sum(all(check.name != spec.name for check in model.checks) for model in workflow.models.values())
    if isinstance(spec.truth, dict) and (requests[0].keys[0] == "models" or len(requests) == sharing):
        check_names(requests, spec.truth)


def preflight(job: CheckJob) -> None:
    """Refuse a truth that the prior rules out."""
    if isinstance(job.options(FakeData).truth, dict):
        _truths(job)


def evaluate(job: CheckJob) -> Outcome:
    if not job.model.parameter_info:
        return job.without_parameters()
    if (truths := _truths(job)) is None:
        return job.unfitted()
    labels, prior, scale = prior_draws(job)
    quantities, ordered_prior = Scalars.of(job.model, labels), np.sort(prior, axis=1)
    prior_scores = scale.scores(prior[:, :1000])[quantities.top_level]

    def measure(trial: Trial, _: int) -> tuple[Recovery, Gaps]:
        truth, draws = stacked(trial.truth.parameters())[:, 0], stacked(trial.fit.parameters())
        scores = scale.scores(draws)
        gaps = find_gaps(job, trial, quantities, scores, prior, prior_scores)
        return Recovery.of(truth, draws, scores, ordered_prior), gaps

    trials = run_trials(job, truths, measure)
    if not trials.enough:
        return job.outcome("Too few fake data sets could be fitted.", trials.findings(job), fits=trials.counts)
    each, gaps = zip(*trials.results, strict=True)
    return _report(
        job, quantities, Recovery.joined(each), agreed(gaps, quantities), trials.findings(job), trials.counts
    )


def _missed(job: CheckJob, recovery: Recovery, shares: Floats) -> Bools:
    """Where at least half of the repeats put the truth further out than chance allows.

    Repeats that share a truth share its bias towards the prior, so their coverage is not nominal. There the miss must
    also be beyond what one repeat could show, or the truth must be one that the prior all but excludes.
    """
    repeats = recovery.chance.shape[1]
    half = repeats // 2 + 1
    typical, in_prior = (np.sort(each, axis=1)[:, half - 1] for each in (recovery.chance, recovery.prior_chance))
    missed = np.array(
        [
            chance < 0.5 and binomial_tails(repeats, chance)[1][half] <= share
            for chance, share in zip(typical, shares, strict=True)
        ]
    )
    if job.options(FakeData).truth == "posterior" or given(job, job.options(FakeData).truth):
        return missed & (np.minimum(typical * repeats / half, in_prior) <= shares / 2)
    return missed


def _report(
    job: CheckJob, quantities: Scalars, recovery: Recovery, gaps: Gaps, lost: list[Finding], counts: dict[str, int]
) -> Outcome:
    labels, repeats = quantities.labels, recovery.z.shape[1]
    z, contraction, coverage = recovery.z.mean(axis=1), recovery.contraction.mean(axis=1).clip(min=0), recovery.coverage
    status = np.where(contraction < WEAK, "weak", "recovered").astype(object)
    status[_missed(job, recovery, quantities.shares())] = "missed"
    status[[at for group in gaps.confounded for at in group]] = "confounded"
    status[gaps.inert] = "no effect"
    flagged, findings = ~np.isin(status, ["weak", "recovered"]), list(_findings(job, quantities, status, gaps, z))
    faults = [finding.message for finding in findings if finding.severity != "note"]
    summary = " ".join(faults) or _passed(repeats, coverage.mean())
    first = (recovery.truth[:, 0], recovery.q5[:, 0], recovery.q95[:, 0])
    return job.outcome(
        summary,
        [*findings, *lost],
        header=("parameter", "truth", "q5", "q95", "cover", "z", "contraction", ""),
        table=[
            (
                labels[at],
                *(each[at] for each in first),
                f"{coverage[at]:.0%}",
                f"{z[at]:+z.1f}",
                f"{contraction[at]:.2f}",
                "" if status[at] == "recovered" else status[at],
            )
            for at in quantities.tabled(flagged, np.abs(z))
        ],
        fits=counts,
        repeats=repeats,
        tested=len(labels),
        coverage=coverage.mean(),
        confounded=[[labels[at] for at in group] for group in gaps.confounded[:FIGURES]],
        parameters={
            labels[at]: {
                "status": status[at],
                "coverage": coverage[at],
                "z_score": z[at],
                "contraction": contraction[at],
            }
            | {key: getattr(recovery, key)[at, :STORED_REPEATS] for key in ("truth", "mean", "q5", "q95")}
            for at in quantities.shown(flagged, np.abs(z), FIGURES)
        },
    )


def _passed(repeats: int, coverage: float) -> str:
    held = f"90% intervals held {coverage:.0%} of the true values."
    if repeats == 1:
        return f"In 1 fake data set, {held}"
    return f"In {repeats} fake data sets, {held} The table's truth and interval are those of the first."


def _findings(job: CheckJob, quantities: Scalars, status: np.ndarray, gaps: Gaps, z: Floats) -> Iterator[Finding]:
    labels = quantities.labels
    if gaps.confounded:
        sets = [f"{labels[first]} from {listing(labels[at] for at in rest)}" for first, *rest in gaps.confounded]
        more = " and more" if len(sets) > SETS_NAMED else ""
        yield job.failure(
            "confounded",
            f"This design cannot separate {'; nor '.join(sets[:SETS_NAMED])}{more}: the data fix a "
            "combination of them, and the priors decide the rest.",
            "Keep one of them, model the combination as one parameter, or add rows in which their predictors differ.",
        )
    if gaps.inert:
        message = f"The data have no bearing on {listing(labels[at] for at in gaps.inert)}: the posterior is the prior."
        yield job.failure("not-identified", message, "Remove the parameter, or add rows in which it has an effect.")
    if len(missed := np.flatnonzero(status == "missed")):
        said = (f"{labels[at]} (z = {z[at]:+.1f})" for at in missed[np.argsort(-np.abs(z[missed]))])
        yield job.failure(
            "not-recovered",
            f"The fits miss the true {listing(said)} by more than chance allows.",
            "If the truth is plausible, widen the prior that pulls away from it. Otherwise run sbc to test the fits.",
        )
    if weak := quantities.named((status == "weak") & quantities.top_level):
        message = f"Data of this design remove under {WEAK:.0%} of the prior variance of {listing(weak)}."
        yield job.note(
            "weakly-identified", message, "Conclusions about these rest on their priors: choose those with care."
        )


def _truths(job: CheckJob) -> Draws | None:
    spec = job.options(FakeData)
    return draw_truths(job, spec.truth, spec.repeats)
