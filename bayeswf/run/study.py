"""A workflow and its data as models on one table, with every check that needs no sampling.

Each candidate says what it reads. That settles the table and its rows, to which each is then bound.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from bayeswf.core.errors import InputError, nearest
from bayeswf.core.protocols.model import Model
from bayeswf.core.protocols.study import Study
from bayeswf.core.results import Finding
from bayeswf.core.table import Table
from bayeswf.inference.samplers import SAMPLERS
from bayeswf.models import ADAPTERS
from bayeswf.models.candidate import Adapter, BringsData, Candidate, CommonGround, FirstLook, ModelEntry, Reading
from bayeswf.run import agreement, weights
from bayeswf.run.rows import final_table, lag_notes, scored_rows, with_dosing
from bayeswf.workflow.spec import ModelSpec, Workflow
from bayeswf.workflow.tables.data import read_table

type Candidates = Mapping[str, Candidate[ModelSpec]]


def build_study(workflow: Workflow, only: Sequence[str] = (), run_code: bool = True) -> tuple[Study, list[Finding]]:
    """Which rows count is settled by all the models, so `only` changes no score."""
    chosen = _chosen(workflow, only)
    candidates, ground, findings = _settle(workflow, run_code)
    study, notes = _bind(candidates, chosen, ground)
    return study, findings + notes


def restore_study(workflow: Workflow, only: Sequence[str], table: Table, bins: frozenset[str]) -> Study:
    """The study of a saved run, whose table and unit bins were settled when it ran. Nobody's code is run."""
    candidates = _candidates(workflow, FirstLook(table, may_run_code=False, is_saved=True))
    readings = _readings(candidates)
    ground = _common_ground(with_dosing(table, readings), readings, workflow)
    study, _ = _bind(candidates, _chosen(workflow, only), replace(ground, bins=bins))
    return study


def explain_models(workflow: Workflow, only: Sequence[str] = ()) -> dict[str, list[str]]:
    """By model, lines of YAML that spell it out. Nobody's code is run."""
    chosen = _chosen(workflow, only)
    candidates, ground, _ = _settle(workflow, run_code=False)
    return {name: candidates[name].explain(ground) for name in chosen}


def _chosen(workflow: Workflow, only: Sequence[str]) -> list[str]:
    for name in only:
        if name not in workflow.models:
            raise InputError(f"There is no model '{name}'.", workflow.place("models"), nearest(name, workflow.models))
    return [name for name in workflow.models if name in only or not only]


def _settle(workflow: Workflow, run_code: bool) -> tuple[Candidates, CommonGround, list[Finding]]:
    _check_samplers(workflow)
    as_read = _read_data(workflow) if workflow.data.path else _own_table(workflow, run_code)
    candidates = _candidates(workflow, FirstLook(as_read, may_run_code=run_code))
    agreement.check_responses(list(candidates.values()))
    readings = _readings(candidates)
    weighting = weights.shared_column(list(candidates.values()))
    table, findings = final_table(as_read, readings, workflow)
    if weighting:
        table, note = weights.written_out(table, weighting)
        findings.append(note)
    return candidates, _common_ground(table, readings, workflow), findings


def _read_data(workflow: Workflow) -> Table:
    names, held = workflow.mentioned_names(), workflow.held(workflow.data.path)
    return read_table(workflow.data, workflow.path.parent, workflow.place("data"), names, held)


def _own_table(workflow: Workflow, run_code: bool) -> Table:
    """Without `data`, every model must be of a kind that can bring its own, and the first response makes the table."""
    kinds = [key for key in ADAPTERS if _entries(workflow, key)]
    adapters = [ADAPTERS.module(key) for key in kinds]
    for key, adapter in zip(kinds, adapters, strict=True):
        if not isinstance(adapter, BringsData):
            cause = f"The key 'data' is missing, and the model '{_entries(workflow, key)[0].name}' reads a table."
            raise InputError(cause, workflow.place("data"), "Name the data file, as in `data: sales.csv`.")
    tables: list[Table] = []
    for key, adapter in zip(kinds, adapters, strict=True):
        tables.append(adapter.own_table(_entries(workflow, key), run_code))
        if tables[-1].columns:
            return tables[-1]
    return max(tables, key=len)


def _entries(workflow: Workflow, key: str) -> list[ModelEntry[ModelSpec]]:
    return [ModelEntry(name, spec, workflow) for name, spec in workflow.models.items() if key in spec.own_keys()]


def _check_samplers(workflow: Workflow) -> None:
    settings = {("models", name): spec.sampling for name, spec in workflow.models.items()}
    for keys, sampling in [((), workflow.sampling), *settings.items()]:
        if sampling.method is not None and sampling.method not in SAMPLERS:
            place = workflow.place(*keys, "sampling", "method")
            raise InputError(f"There is no sampler '{sampling.method}'.", place, nearest(sampling.method, SAMPLERS))


def _candidates(workflow: Workflow, look: FirstLook) -> Candidates:
    """In the workflow's order. An adapter is imported only if a model has its key."""
    found: dict[str, Candidate[ModelSpec]] = {}
    for key in ADAPTERS:
        if not (entries := _entries(workflow, key)):
            continue
        adapter: Adapter = ADAPTERS.module(key)
        for candidate in adapter.candidates(entries, replace(look, responses=_responses(_readings(found)))):
            found[candidate.entry.name] = candidate
    return {name: found[name] for name in workflow.models}


def _readings(candidates: Candidates) -> list[Reading]:
    return [candidate.reading for candidate in candidates.values()]


def _responses(readings: Sequence[Reading]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(response for reading in readings for response in reading.responses))


def _common_ground(table: Table, readings: Sequence[Reading], workflow: Workflow) -> CommonGround:
    rows, test_rows = scored_rows(table, readings, workflow)
    return CommonGround(table, _responses(readings), rows, test_rows, agreement.binned_responses(readings))


def _bind(candidates: Candidates, chosen: Collection[str], ground: CommonGround) -> tuple[Study, list[Finding]]:
    models: dict[str, Model] = {}
    findings: list[Finding] = []
    for name in chosen:
        models[name], notes = candidates[name].bind(ground)
        findings += notes
        if candidates[name].reading.responses:
            agreement.check_bins(models[name], ground.bins)
    findings += agreement.check_point_masses(list(models.values()), ground.scored)
    agreement.check_censoring(list(models.values()), ground.scored)
    for model in models.values():
        findings += agreement.scale_notes(model, ground.rows)
    if any(model.lags for model in models.values()):
        findings += lag_notes(ground.table, ground.rows)
    columns = frozenset(column for reading in _readings(candidates) for column in reading.columns)
    study = Study(ground.table, ground.rows, ground.test_rows, models, columns)
    return study, list(dict.fromkeys(findings))  # a column means the same to every model, so its note is given once
