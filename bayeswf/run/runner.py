"""From a workflow to its results: fit every model, summarise it, score it by each method, and run the checks."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bayeswf.core.errors import InputError
from bayeswf.core.protocols.fit import FitError
from bayeswf.core.protocols.model import Model, Posterior, Stored
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.results import DataRecord, Finding, Hypothesis, ModelResult, Number, Results, Summary, Validation
from bayeswf.core.version import VERSION
from bayeswf.evaluate import checks, validation
from bayeswf.evaluate.gate.surprise import lean, par
from bayeswf.inference.findings import fit_findings
from bayeswf.run.agreement import censoring
from bayeswf.run.context import Progress, RunContext
from bayeswf.run.study import build_study
from bayeswf.run.vocabulary import VOCABULARY
from bayeswf.stats.diagnostics import summarise
from bayeswf.store import digests
from bayeswf.store.cache import digest, library_versions
from bayeswf.store.digests import row_folds
from bayeswf.workflow.load import load_workflow
from bayeswf.workflow.spec import Workflow


@dataclass(frozen=True)
class Prepared:
    """A workflow that has passed every check that needs no sampling.

    `inherited` holds, by model, the hypotheses of a baseline's gate. They are evaluated where they still make sense.
    """

    workflow: Workflow
    study: Study
    findings: tuple[Finding, ...]
    inherited: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class RunOptions:
    seed: int | None = None
    jobs: int | None = None
    reuse: bool = True
    scheduler: str | None = None


@dataclass(frozen=True)
class Run:
    """`fits` lacks a model whose fit failed."""

    workflow: Workflow
    study: Study
    results: Results
    fits: Mapping[str, Stored]


def prepare(path: Path, only: Sequence[str] = (), run_code: bool = True) -> Prepared:
    workflow = load_workflow(path, VOCABULARY)
    study, findings = build_study(workflow, only, run_code)
    findings += validation.precheck(workflow, study)
    checks.precheck(workflow, study)
    return Prepared(workflow, study, tuple(findings))


def run(prepared: Prepared, options: RunOptions, progress: Callable[[Progress], None] | None = None) -> Run:
    workflow, study, findings = prepared.workflow, prepared.study, list(prepared.findings)
    seed = workflow.seed if options.seed is None else options.seed
    with RunContext(seed, options.jobs, options.reuse, options.scheduler, progress) as context:
        checks.preflight(workflow, study, context)
        outcomes = context.map(lambda model: _fit(model, prepared, context), list(study.models.values()), "Fitting")
        fits = {name: fit for name, (fit, _, _) in zip(study.models, outcomes, strict=True) if fit}
        models = {name: result for name, (_, result, _) in zip(study.models, outcomes, strict=True)}
        findings += [finding for *_, found in outcomes for finding in found]
        validations = {}
        for method in workflow.validation:
            validations[method.name], found = validation.evaluate(method, workflow, study, fits, context)
            findings += found
        by_model, across, found = checks.evaluate(workflow, study, fits, context)
        models = {name: result.model_copy(update={"checks": by_model[name]}) for name, result in models.items()}
        findings += found
    results = Results(
        rows=len(study.rows),
        seed=seed,
        versions={"bayeswf": VERSION, **library_versions()},
        data=data_record(workflow, study, validations),
        models=models,
        validation=validations,
        checks=across,
        thresholds=workflow.gate.model_dump(mode="json") if workflow.gate else {},
        findings=tuple(dict.fromkeys(findings)),
    )
    return Run(workflow, study, results, fits)


def _fit(model: Model, prepared: Prepared, context: Context) -> tuple[Posterior | None, ModelResult, list[Finding]]:
    workflow, rows = prepared.workflow, prepared.study.rows
    spec = workflow.models[model.name]
    described = {"statements": model.statements(rows), "was": spec.was, "columns": model.columns}
    try:
        fit = context.fit(model, rows, "all rows")
    except FitError as error:
        advice = "Check that every scale is positive, every probability within 0 and 1, and every response possible."
        message = f"No draws could be made: {error}."
        failure = Finding(code="fit-failed", severity="error", model=model.name, message=message, advice=advice)
        return None, ModelResult().model_copy(update=described), [failure]
    claims = tuple(workflow.hypotheses(model.name))
    key = ["summary", model.fingerprint, digest(rows, claims)]
    result, findings = context.remember(key, tuple[ModelResult, list[Finding]], lambda: _summary(fit, claims))
    hypotheses = dict(result.hypotheses)
    for text in prepared.inherited.get(model.name, ()):
        with suppress(InputError):
            hypotheses |= _hypotheses(fit, [text])
    key = ["par and lean", model.fingerprint, digest(rows, prepared.study.test_rows)]
    by_row: dict[str, tuple[float, ...]] = {}
    if workflow.validation:
        by_row = context.remember(key, dict[str, tuple[Number, ...]], lambda: _by_row(fit, prepared.study))
    gated = {"hypotheses": hypotheses, **by_row, "group_effects": _group_effects(model, result.parameters)}
    return fit, result.model_copy(update=described | gated), findings


def _by_row(fit: Posterior, study: Study) -> dict[str, tuple[float, ...]]:
    (pars, leans), rows = np.full((2, len(study.table)), np.nan), np.r_[study.rows, study.test_rows]
    pars[rows], leans[rows] = par(fit, rows), lean(fit, rows)
    return {"par": tuple(pars.round(2).tolist()), "lean": tuple(leans.round(6).tolist())}


def _group_effects(model: Model, parameters: Mapping[str, Summary]) -> tuple[str, ...]:
    """The indexed names, other than those of parameters that have a prior of their own, as a factor's levels do."""
    own = {info.name.partition("[")[0] for info in model.parameter_info if info.top_level or not info.index}
    indexed = dict.fromkeys(name.partition("[")[0] for name in parameters if name.endswith("]"))
    return tuple(name for name in indexed if name not in own)


def _hypotheses(fit: Posterior, claims: Sequence[str]) -> dict[str, Hypothesis]:
    truths = _summaries({text: fit.evaluate(text) for text in claims}, fit.health.chains)
    return {text: Hypothesis(probability=truth.mean, mcse=truth.mcse) for text, truth in truths.items()}


def _summaries(values: Mapping[str, np.ndarray], chains: int) -> dict[str, Summary]:
    table = summarise(np.array(list(values.values())), chains) if values else {}
    rows = zip(*(column.tolist() for column in table.values()), strict=True)
    return {name: Summary(**dict(zip(table, row, strict=True))) for name, row in zip(values, rows, strict=True)}


def _summary(fit: Posterior, claims: Sequence[str]) -> tuple[ModelResult, list[Finding]]:
    chains = fit.health.chains
    parameters = _summaries(fit.parameters(), chains)
    hypotheses = _hypotheses(fit, claims)
    result = ModelResult(parameters=parameters, divergences=fit.health.marked, health=fit.health, hypotheses=hypotheses)
    return result, fit_findings(fit, parameters)


def data_record(workflow: Workflow, study: Study, validations: Mapping[str, Validation]) -> DataRecord:
    first = next(iter(study.models.values()))
    used = [column for model in study.models.values() for column in model.columns] + workflow.method_columns
    counted = first.discrete >= set(first.responses)
    table, rows = study.table, np.r_[study.rows, study.test_rows]
    censored = np.zeros((2 * len(first.responses), len(table)))
    censored[:, rows] = max((censoring(model, rows) for model in study.models.values()), key=np.count_nonzero)
    folds = row_folds(validations["kfold"], len(table)) if "kfold" in validations else None
    return digests.record(table, first.responses, used, "probability" if counted else "density", censored, folds)
