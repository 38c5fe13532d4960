"""The checks in `CHECKS`. Each is a module of this package, imported when a workflow names it, with these members:

    class Sbc(CheckSpec): ...                   # its options
    NEEDS = (SIMULATION,)                       # from `core.protocols.needs`; a model that cannot give one is refused
    def precheck(requests, workflow) -> None    # optional; raises InputError; never samples or imports PyMC
    def preflight(job) -> None                  # optional; the same, for what needs the model's densities
    def evaluate(job) -> Outcome

`requests` are those of all the models that share one entry of the workflow. A check that spans the models has
`ACROSS = True`, and `evaluate(jobs, study, fits)` instead, with a job for each model that names it.
"""

from collections.abc import Iterable, Mapping
from functools import partial

from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.needs import require
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.results import Check, Finding
from bayeswf.core.table import Table
from bayeswf.evaluate.checks.job import CheckJob, Outcome, Request
from bayeswf.store.cache import digest
from bayeswf.workflow.registry import Registry
from bayeswf.workflow.spec import CheckSpec, Workflow

CHECKS = Registry[CheckSpec](
    {
        "prior_predictive": "bayeswf.evaluate.checks.prior_predictive:PriorPredictive",
        "fake_data": "bayeswf.evaluate.checks.fake_data:FakeData",
        "sbc": "bayeswf.evaluate.checks.sbc:Sbc",
        "model_recovery": "bayeswf.evaluate.checks.model_recovery:ModelRecovery",
        "posterior_predictive": "bayeswf.evaluate.checks.posterior_predictive:PosteriorPredictive",
        "prior_sensitivity": "bayeswf.evaluate.checks.prior_sensitivity:PriorSensitivity",
    }
)


def _spans_models(name: str) -> bool:
    return getattr(CHECKS.module(name), "ACROSS", False)


def precheck(workflow: Workflow, study: Study) -> None:
    """Refuse a check that a model cannot serve, or whose options are wrong, without sampling."""
    shared: dict[tuple[str, ...], list[Request]] = {}
    for request in _requests(workflow, study):
        _refuse_lacking(request, study)
        shared.setdefault(request.keys, []).append(request)
    for requests in shared.values():
        if hook := getattr(CHECKS.module(requests[0].spec.name), "precheck", None):
            hook(requests, workflow)


def preflight(workflow: Workflow, study: Study, context: Context) -> None:
    """Refuse, before the first fit, what only a model's densities can show."""
    for request in _requests(workflow, study):
        if hook := getattr(CHECKS.module(request.spec.name), "preflight", None):
            hook(CheckJob(request, None, context))


def evaluate(
    workflow: Workflow, study: Study, fits: Mapping[str, Posterior], context: Context
) -> tuple[dict[str, dict[str, Check]], dict[str, Check], list[Finding]]:
    """The checks by model, those that span the models, and their findings."""
    requests = _requests(workflow, study)
    findings: list[Finding] = []
    thorough = {request.model.name for request in requests if request.spec.name == "prior_sensitivity"}
    for name, fit in fits.items():
        findings += _routine(fit, conflicts=name not in thorough, context=context)

    by_model: dict[str, dict[str, Check]] = {name: {} for name in study.models}
    spanning: dict[str, list[CheckJob]] = {}
    for request in requests:
        job, name = CheckJob(request, fits.get(request.model.name), context), request.spec.name
        if _spans_models(name):
            spanning.setdefault(name, []).append(job)
            continue
        outcome = context.remember(["check", _key(request)], Outcome, partial(CHECKS.module(name).evaluate, job))
        by_model[request.model.name][name] = outcome.check
        findings += outcome.findings

    across: dict[str, Check] = {}
    for name, jobs in spanning.items():
        rivals = [model.fingerprint for model in study.models.values()]
        cells = _cells(study.table, study.table.columns)  # a validation method may split the rows by any column
        key = digest([_key(job.request) for job in jobs], rivals, workflow.validation, cells)
        outcome = context.remember(["check", key], Outcome, partial(CHECKS.module(name).evaluate, jobs, study, fits))
        across[name] = outcome.check
        findings += outcome.findings
    return by_model, across, findings


def _routine(fit: Posterior, conflicts: bool, context: Context) -> list[Finding]:
    def compute() -> list[Finding]:
        from bayeswf.evaluate.checks.routine import routine_findings

        return routine_findings(fit, context.rng(fit.model.name, "routine"), conflicts)

    return context.remember(["routine", digest(fit.model.fingerprint, fit.rows, conflicts)], list[Finding], compute)


def _requests(workflow: Workflow, study: Study) -> list[Request]:
    """A model's own entry replaces a top-level one of the same name."""
    requests: list[Request] = []
    for name, model in study.models.items():
        by_check = {}
        for keys, specs in [(("checks",), workflow.checks), (("models", name, "checks"), workflow.models[name].checks)]:
            for spec in specs:
                by_check[spec.name] = Request(spec, (*keys, spec.name), model, study.rows, workflow)
        requests += by_check.values()
    return requests


def _refuse_lacking(request: Request, study: Study) -> None:
    name = request.spec.name
    remedy = "Name the check only under other models, or write this one as a formula or statements."
    for model in study.models.values() if _spans_models(name) else [request.model]:
        require(model, CHECKS.module(name).NEEDS, name, request.place(), remedy)


def _key(request: Request) -> str:
    """All that an outcome depends on. A statistic may read any column that its text names, and a finding any id."""
    table, options = request.model.table, request.spec.model_dump_json()
    named = [name for name in table.columns if any(name in text for text in request.expressions)]
    methods = [method.name for method in request.workflow.validation]
    cells = _cells(table, [*named, *table.id])
    return digest(options, request.model.fingerprint, request.rows, table.lines, request.claims, methods, cells)


def _cells(table: Table, names: Iterable[str]) -> str:
    columns = {name: table.column(name) for name in names}
    cells = (column.text if column.numbers is None else column.numbers for column in columns.values())
    return digest(table.id, list(columns), *cells)
