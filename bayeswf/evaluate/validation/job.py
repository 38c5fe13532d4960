"""The frame that the predictive methods share: score each model, or recall its score, and rank them."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.protocols.model import Model, Posterior
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.records import record
from bayeswf.core.results import Estimate, Finding, Number, Validation
from bayeswf.evaluate.ranking import rank
from bayeswf.evaluate.validation.findings import level_findings, metric_findings
from bayeswf.evaluate.validation.margins import levels_of, with_margins
from bayeswf.evaluate.validation.pairs import gain_by_pairs
from bayeswf.evaluate.validation.requirements import binary_outcomes
from bayeswf.evaluate.validation.summary import Attempt, Scored, summarise
from bayeswf.evaluate.validation.twins import twin_labels
from bayeswf.evaluate.validation.units import Outcomes, Units
from bayeswf.evaluate.validation.walls import blame_fixed_bounds, wall_units
from bayeswf.stats import metrics
from bayeswf.stats.compare import SMALL_DIFFERENCE, total_se
from bayeswf.store.cache import digest
from bayeswf.workflow.spec import CrossValidation, Method


@record
class Job:
    """One model under one method. `posterior` is its fit to all rows."""

    method: Method
    units: Units
    posterior: Posterior
    context: Context

    @property
    def model(self) -> Model:
        return self.posterior.model

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.method.metrics if isinstance(self.method, CrossValidation) else ()

    @cached_property
    def walls(self) -> Ints:
        """The units that bound a parameter."""
        return wall_units(self.posterior, self.units, self.context)

    def rng(self, *names: Hashable) -> np.random.Generator:
        return self.context.rng(self.model.name, self.method.name, *names)

    def progress(self, doing: str) -> str:
        return f"{self.model.name}: {self.method.name} {doing}"


class _Measured(Scored):
    """With what each unit adds to the error of each metric, which pairs it with another model's."""

    influences: dict[str, tuple[Number, ...]]


def score_models(
    method: Method,
    study: Study,
    fits: Mapping[str, Posterior],
    context: Context,
    units: Units,
    attempt: Callable[[Job], Attempt],
) -> tuple[Validation, list[Finding]]:
    """Rank the models by the outcomes that `attempt` gives for each. An unchanged model computes nothing."""
    key, scored = [method.model_dump_json(exclude={"by"}), _digest(study, units)], {}
    for name, posterior in fits.items():
        compute = partial(_score, Job(method, units, posterior, context), attempt)
        scored[name] = context.remember(["score", name, posterior.model.fingerprint, *key], _Measured, compute)
    options = method.model_dump(mode="json", exclude={"name"})
    validation, caveats = rank({name: each.score for name, each in scored.items()}, method.name, units.kind, options)
    influences = {name: each.influences for name, each in scored.items()}
    validation = with_margins(validation, influences, levels_of(method, study, units), units.overlap)
    trusted = validation.trusted and len(fits) == len(study.models)
    findings = [finding for each in scored.values() for finding in each.findings]
    return validation.model_copy(update={"trusted": trusted, **_identities(units)}), [*findings, *caveats]


def fit_doubt(posterior: Posterior) -> float:
    """How much a sound fit might add to the score: a little, and as much as the best chain's density leads by."""
    if posterior.health.reliable:
        return 0.0
    by_chain = posterior.sample_stats["lp"].reshape(posterior.health.chains, -1).mean(axis=1)
    return SMALL_DIFFERENCE + float(by_chain.max() - by_chain.mean())


def _score(job: Job, attempt: Callable[[Job], Attempt]) -> _Measured:
    made = attempt(job)
    made = replace(made, outcomes=blame_fixed_bounds(job.posterior, job.units, made.outcomes))
    scored = summarise(job.model.name, job.method.name, job.units, made)
    measured = _metrics(job, made.outcomes)
    errors = {name: total_se(each.influence, job.units.overlap) for name, each in measured.items()}
    estimates = {name: Estimate(value=each.value, se=errors[name]) for name, each in measured.items()}
    changes: dict[str, object] = {"metrics": estimates}
    if not job.posterior.health.reliable:
        doubt = scored.score.doubt + fit_doubt(job.posterior) + float(np.fmax(scored.score.p, 0))
        changes |= {"reliable": False, "doubt": doubt}
    intended = getattr(job.method, "group", None) is not None
    levels = level_findings(job.model, job.method.name, made.outcomes, intended)
    findings = (*scored.findings, *levels, *metric_findings(job.model, job.method.name, job.metrics, made.outcomes))
    influences = {name: tuple(each.influence.tolist()) for name, each in measured.items()}
    return _Measured(score=scored.score.model_copy(update=changes), findings=findings, influences=influences)


def _metrics(job: Job, outcomes: Outcomes) -> dict[str, metrics.Measured]:
    """With several responses, a metric is named as in `rmse[voles]`, and a binary one is given where it applies."""
    if not job.metrics:
        return {}
    found, responses = {}, job.model.responses
    errors, owners = outcomes.row_errors()
    binary = binary_outcomes(job.model, np.union1d(job.posterior.rows, job.units.rows(job.units.all)))
    for metric in job.metrics:
        for at, response in enumerate(responses):
            name = metric if len(responses) == 1 else f"{metric}[{response}]"
            if metric not in metrics.BINARY:
                found[name] = metrics.measure(metric, errors[:, at], owners)
            elif response in binary:
                twins = twin_labels(job.posterior, job.units, outcomes, response) if metric == "auc" else None
                found[name] = metrics.measure(metric, errors[:, at], owners, binary[response], twins)
                if twins is not None and job.method.name == "loo":
                    chances = errors[:, at, metrics.KINDS.index("mean")]
                    gain = gain_by_pairs(job.posterior, job.units, outcomes, response, chances, twins)
                    found[name] = replace(found[name], value=float(np.clip(found[name].value + gain, 0, 1)))
    return found


def _identities(units: Units) -> dict[str, object]:
    if units.kind == "row":
        return {"n": len(units), "rows": tuple(units.rows(units.all).tolist()), "split": units.split}
    members = tuple(tuple(rows.tolist()) for rows in units.members)
    return {"n": len(units), "labels": units.labels, "members": members, "sizes": tuple(map(len, members))}


def _digest(study: Study, units: Units) -> str:
    """What a stored score depends on beyond the model: the split, and all that names a row in its findings."""
    table = study.table
    naming = (table.column(name) for name in (*table.id, table.series, table.time) if name)
    cells = [column.numbers if column.text is None else column.text for column in naming]
    return digest(_identities(units), table.id, table.series, table.time, study.rows, table.lines, *cells)
