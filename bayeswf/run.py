"""From a workflow to its results: fit every model, summarise it, score it by each method, and run the checks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bayeswf import __version__, checks, identity, validation
from bayeswf.context import Progress, RunContext
from bayeswf.health import fit_findings
from bayeswf.protocol import Context, FitError, Model, Posterior, Stored, Study
from bayeswf.results import DataRecord, Finding, Hypothesis, ModelResult, Results, Summary
from bayeswf.stats.diagnostics import summarise
from bayeswf.store.cache import digest, library_versions
from bayeswf.study import build_study
from bayeswf.workflow.load import load_workflow
from bayeswf.workflow.spec import Workflow


@dataclass(frozen=True)
class Prepared:
    """A workflow that has passed every check that needs no sampling."""

    workflow: Workflow
    study: Study
    findings: tuple[Finding, ...]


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


def prepare(path: Path, only: Sequence[str] = (), run_python: bool = True) -> Prepared:
    workflow = load_workflow(path)
    study, findings = build_study(workflow, only, run_python)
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
        by_model, across, found = checks.evaluate(workflow, study, fits, context, validation.evaluate)
        models = {name: result.model_copy(update={"checks": by_model[name]}) for name, result in models.items()}
        findings += found
    results = Results(
        rows=len(study.rows),
        seed=seed,
        versions={"bayeswf": __version__, **library_versions()},
        data=_data_record(workflow, study),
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
    described = {"statements": model.statements(rows), "was": spec.was}
    try:
        fit = context.fit(model, rows, "all rows")
    except FitError as error:
        advice = "Check that every scale is positive, every probability within 0 and 1, and every response possible."
        message = f"No draws could be made: {error}."
        failure = Finding(code="fit-failed", severity="error", model=model.name, message=message, advice=advice)
        return None, ModelResult().model_copy(update=described), [failure]
    claims = (*spec.hypotheses, *(workflow.gate.hypotheses.get(model.name, ()) if workflow.gate else ()))
    key = ["summary", model.fingerprint, digest(rows, claims)]
    result, findings = context.remember(key, tuple[ModelResult, list[Finding]], lambda: _summary(fit, claims))
    return fit, result.model_copy(update=described), findings


def _summaries(values: Mapping[str, np.ndarray], chains: int) -> dict[str, Summary]:
    table = summarise(np.array(list(values.values())), chains) if values else {}
    rows = zip(*(column.tolist() for column in table.values()), strict=True)
    return {name: Summary(**dict(zip(table, row, strict=True))) for name, row in zip(values, rows, strict=True)}


def _summary(fit: Posterior, claims: Sequence[str]) -> tuple[ModelResult, list[Finding]]:
    chains = fit.health.chains
    parameters = _summaries(fit.parameters(), chains)
    truths = _summaries({text: fit.evaluate(text) for text in claims}, chains)
    hypotheses = {text: Hypothesis(probability=truth.mean, mcse=truth.mcse) for text, truth in truths.items()}
    result = ModelResult(
        parameters=parameters, divergences=fit.health.divergences, health=fit.health, hypotheses=hypotheses
    )
    return result, fit_findings(fit, parameters)


def _data_record(workflow: Workflow, study: Study) -> DataRecord:
    first = next(iter(study.models.values()))
    used = [column for model in study.models.values() for column in model.columns] + validation.columns(workflow)
    counted = first.discrete >= set(first.responses)
    return identity.record(
        study.table, first.responses, [*dict.fromkeys(used)], "probability" if counted else "density"
    )
