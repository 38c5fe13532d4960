"""From a workflow to its results: fit every model, summarise it, score it by each method, and run the checks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from pathlib import Path

import numpy as np

from bayeswf.core.arrays import Floats, keep_freed_memory
from bayeswf.core.protocols.study import Study
from bayeswf.core.records import record
from bayeswf.core.results import DataRecord, Finding, Results, Validation
from bayeswf.core.version import VERSION
from bayeswf.evaluate import checks, validation
from bayeswf.evaluate.neighbours import with_unlike_untrusted
from bayeswf.run.agreement import censoring
from bayeswf.run.context import Progress, RunContext
from bayeswf.run.finished import Run
from bayeswf.run.fitting import FittedModel, fit_model
from bayeswf.run.study import build_study
from bayeswf.run.vocabulary import VOCABULARY
from bayeswf.store import digests
from bayeswf.store.cache import library_versions
from bayeswf.store.digests import row_folds
from bayeswf.workflow.load import load_workflow
from bayeswf.workflow.spec import Workflow
from bayeswf.workflow.written import Written


@record
class Prepared:
    """A workflow that has passed every check that needs no sampling.

    `inherited` holds, by model, the hypotheses of a baseline's gate. They are evaluated where they still make sense.
    """

    workflow: Workflow
    study: Study
    findings: tuple[Finding, ...]
    inherited: Mapping[str, Sequence[str]] = field(default_factory=dict)


@record
class RunOptions:
    seed: int | None = None
    jobs: int | None = None
    reuse: bool = True
    scheduler: str | None = None


def prepare(source: Path | Written, only: Sequence[str] = (), run_code: bool = True) -> Prepared:
    workflow = load_workflow(source, VOCABULARY)
    study, findings = build_study(workflow, only, run_code)
    findings += validation.precheck(workflow, study)
    checks.precheck(workflow, study)
    if workflow.effects:
        from bayeswf.run.effects import recorded

        recorded.precheck(workflow, study)
    return Prepared(workflow, study, tuple(findings))


def run(prepared: Prepared, options: RunOptions, progress: Callable[[Progress], None] | None = None) -> Run:
    workflow, study = prepared.workflow, prepared.study
    seed = workflow.seed if options.seed is None else options.seed
    findings = list(prepared.findings)
    keep_freed_memory()
    with RunContext(seed, options.jobs, options.reuse, options.scheduler, progress) as context:
        checks.preflight(workflow, study, context)

        def fit(name: str) -> FittedModel:
            return fit_model(study.models[name], workflow, study, context, prepared.inherited.get(name, ()))

        fitted = dict(zip(study.models, context.map(fit, list(study.models), "Fitting"), strict=True))
        fits = {name: each.fit for name, each in fitted.items() if each.fit}
        findings += [finding for each in fitted.values() for finding in each.findings]

        validations = {}
        for method in workflow.validation:
            validations[method.name], found = validation.evaluate(method, workflow, study, fits, context)
            findings += found

        own_checks, shared_checks, found = checks.evaluate(workflow, study, fits, context)
        findings += found
        results = Results(
            rows=len(study.rows),
            seed=seed,
            versions={"bayeswf": VERSION, **library_versions()},
            data=data_record(workflow, study, validations),
            models={name: each.result.model_copy(update={"checks": own_checks[name]}) for name, each in fitted.items()},
            validation=validations,
            checks=shared_checks,
            thresholds=workflow.gate.model_dump(mode="json") if workflow.gate else {},
            findings=tuple(dict.fromkeys(findings)),
        )
        finished = Run(workflow, study, with_unlike_untrusted(results, [results]), fits)
        if not workflow.effects:
            return finished
        from bayeswf.run.effects import recorded

        return recorded.with_effects(finished, context)


def data_record(workflow: Workflow, study: Study, validations: Mapping[str, Validation]) -> DataRecord | None:
    """What a later run needs to know these rows again. The models agree on responses and scale, so any can tell."""
    models, table = list(study.models.values()), study.table
    responses = study.responses
    if not responses:  # as of a program that is a density and nothing else
        return None
    used = [column for model in models for column in model.columns] + workflow.method_columns
    all_counts = models[0].discrete.issuperset(responses)
    folds = row_folds(validations["kfold"], len(table)) if "kfold" in validations else None
    return digests.record(table, responses, used, "probability" if all_counts else "density", _censoring(study), folds)


def _censoring(study: Study) -> Floats:
    """As `agreement.censoring`, for every row of the table.

    The models that can tell their censoring agree on it, and so do those that can tell their point masses.
    """
    models = list(study.models.values())
    tellers = [model for model in models if model.offers.censoring][:1] or models
    scored = np.concatenate([study.rows, study.test_rows])
    for teller in tellers:
        if (of_scored := censoring(teller, scored)).any():
            break
    of_all = np.zeros((len(of_scored), len(study.table)))
    of_all[:, scored] = of_scored
    return of_all
