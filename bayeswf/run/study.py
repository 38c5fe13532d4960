"""A workflow and its data as models on one table, with every check that needs no sampling."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import InputError, nearest
from bayeswf.core.protocols.fit import Sampling
from bayeswf.core.protocols.study import Study
from bayeswf.core.results import Finding
from bayeswf.core.table import LabelUse, Table
from bayeswf.evaluate import validation
from bayeswf.language.parse import parse_expression, parse_statements
from bayeswf.models.pymc import Code
from bayeswf.models.statements.formulas.formula import check_named_columns, lower_formula
from bayeswf.models.statements.formulas.priors import PriorBook, WrittenPrior, check_priors, read_priors
from bayeswf.models.statements.model import StatementModel
from bayeswf.models.statements.structure import levels
from bayeswf.models.statements.structure.resolve import Source
from bayeswf.models.statements.structure.soundness import check_levels, check_scalar, check_structure
from bayeswf.models.statements.structure.structure import State
from bayeswf.models.statements.structure.support import Support
from bayeswf.run import agreement
from bayeswf.workflow.mentions import mentioned_names
from bayeswf.workflow.spec import Holdout, Kfold, Lgo, Workflow
from bayeswf.workflow.tables.data import append_rows, complete_rows, read_table, with_spellings
from bayeswf.workflow.tables.gaps import keep_rows


def build_study(
    workflow: Workflow, only: Sequence[str] = (), run_python: bool = True, table: Table | None = None
) -> tuple[Study, list[Finding]]:
    """Which rows count is settled by all the models, so `only` changes no score. `table` is that of a stored run."""
    for name in only:
        if name not in workflow.models:
            raise InputError(f"There is no model '{name}'.", workflow.place("models"), nearest(name, workflow.models))
    findings: list[Finding] = []
    code = Code(workflow, run=run_python and table is None)  # a stored run never runs anyone's code
    read = _read(workflow) if table is None else table
    models = _build_models(workflow, read)
    if table is None:
        for name, spec in workflow.models.items():
            check_named_columns(spec, read, partial(workflow.place, "models", name))
        uses = levels.label_uses([model.structure for model in models.values()], read, _groups(workflow))
        table, findings = _usable(with_spellings(read, uses), list(models.values()), workflow, code, uses)
    if table is not read:
        models = _build_models(workflow, table)
    pairs = ((dose, name) for m in models.values() for dose in m.structure.dose_columns for name in m.responses)
    if dosing := tuple(dict.fromkeys(pairs)):
        table = replace(table, dosing=dosing)
        models = {name: model.on(table) for name, model in models.items()}
    coded: dict[str, Any] = code.models(table, partial(sampling, workflow), _responses(models))
    agreement.check_responses(models | coded)
    scored = agreement.scored_rows(table, [model.structure for model in models.values()], workflow)
    is_test = table.files[scored] != table.files[0]
    rows, test_rows = scored[~is_test], scored[is_test]
    bins = agreement.binned_responses(models | coded if code.runs else models)
    models = {name: model.with_bins(bins) for name, model in models.items()}
    for model in models.values():
        _check_model(model, workflow, rows, scored)
    agreement.check_censoring(list(models.values()), scored)
    chosen = {name: (models | coded)[name] for name in workflow.models if name in only or not only}
    findings += [finding for name in coded if name in chosen for finding in coded[name].check(rows, bins)]
    findings += levels.notes([model.design for name, model in models.items() if name in chosen], rows)
    return Study(table, rows, test_rows, chosen), findings + agreement.notes(chosen, table, rows)


def _read(workflow: Workflow) -> Table:
    return read_table(workflow.data, workflow.path.parent, workflow.place("data"), mentioned_names(workflow))


def _groups(workflow: Workflow) -> list[str]:
    """The columns whose groups a method holds out whole."""
    return [method.group for method in workflow.validation if isinstance(method, Kfold | Lgo) and method.group]


def _responses(models: Mapping[str, Any]) -> list[str]:
    return list(dict.fromkeys(column for model in models.values() for column in model.responses))


def _usable(
    table: Table, models: Sequence[Any], workflow: Workflow, code: Code, uses: Mapping[str, LabelUse]
) -> tuple[Table, list[Finding]]:
    """The data and any test file, less the rows that lack a value which some model or method needs."""
    folder = workflow.path.parent
    doses = {column for model in models for column in model.structure.dose_columns}
    responses = {column for model in models for column in model.responses}
    needed = (name for model in models for name in model.columns if name not in model.structure.sparse_columns)
    columns = list(dict.fromkeys(name for name in needed if name not in doses))
    columns += [column for column in code.read_columns(table, sorted(responses)) if column not in columns]
    for column in validation.columns(workflow):
        table.column(column, workflow.place("validation"))
    size, lacking = len(table), [f"'{column}'" for column in columns if table.column(column).missing.any()]
    table = _complete(table, [*columns, *validation.columns(workflow)], doses, responses, workflow)
    dropped = size - len(table)
    for method in workflow.validation:
        if isinstance(method, Holdout):
            size = len(table := append_rows(table, workflow.data, folder / method.path, columns, uses))
            table = _complete(table, columns, doses, responses, workflow)
            dropped += size - len(table)
    message = f"{dropped:,} row{'s were' if dropped > 1 else ' was'} left out of every model for a missing value."
    message += f" The data have gaps in {', '.join(lacking)}." if lacking else ""
    advice = "Scores and estimates hold for the complete rows only."
    return table, [Finding(code="rows-dropped", severity="note", message=message, advice=advice)] if dropped else []


def _complete(table: Table, columns: Sequence[str], doses: set[str], responses: set[str], workflow: Workflow) -> Table:
    """A row that gives a dose needs no response: it stays, as context."""
    if not doses:
        return complete_rows(table, columns, workflow.data)
    dosed = np.any([np.nan_to_num(table.numbers(column)) for column in doses], axis=0)
    filled = {name: replace(table.column(name), numbers=np.where(dosed, 0, table.numbers(name))) for name in responses}
    numbered = table.with_columns(filled)
    kept = complete_rows(numbered, columns, workflow.data)
    keys = [each.lines * 2 + (each.files != table.files[0]) for each in (table, kept)]
    stays = np.isin(*keys)
    if len(lost := np.flatnonzero(dosed & ~stays)):
        raise InputError(
            "This row gives a dose and lacks another value. Dropping it would change every later state of its series.",
            table.place(lost[0], next((name for name in columns if numbered.column(name).missing[lost[0]]), None)),
            "Fill the value in, or remove the whole series.",
        )
    return keep_rows(table, stays)


def _written(workflow: Workflow, texts: Mapping[str, str], *keys: str) -> dict[str, WrittenPrior]:
    return read_priors(texts, {key: workflow.place(*keys, "priors", key) for key in texts})


def _build_models(workflow: Workflow, table: Table) -> dict[str, Any]:
    shared = _written(workflow, workflow.priors)
    books = {
        name: PriorBook(_written(workflow, spec.priors, "models", name), shared)
        for name, spec in workflow.models.items()
        if spec.formula
    }
    written = [name for name, spec in workflow.models.items() if not spec.python]
    sources = {name: _source(workflow, name, table, books.get(name)) for name in written}
    check_priors(books, shared)
    return {name: StatementModel.of(name, source, table, sampling(workflow, name)) for name, source in sources.items()}


def sampling(workflow: Workflow, name: str) -> Sampling:
    layers = (spec.model_dump(exclude_none=True) for spec in (workflow.sampling, workflow.models[name].sampling))
    return Sampling(**(next(layers) | next(layers)))


def _source(workflow: Workflow, name: str, table: Table, book: PriorBook | None) -> Source:
    spec, locate = workflow.models[name], partial(workflow.place, "models", name)
    derived = tuple((key, text, locate("derived", key)) for key, text in spec.derived.items())
    if book is not None:
        return Source(tuple(lower_formula(spec, table, book, locate)), locate(), derived=derived)
    statements = tuple(parse_statements(spec.model or "", locate("model")))
    if spec.ode is None:
        return Source(statements, locate(), derived=derived)
    if table.time is None:
        raise InputError("An ODE model needs each row's time.", locate("ode"), "Name its column in data.time.")
    states = tuple(
        State(
            key,
            parse_expression(state.initial, locate("ode", "states", key, "initial")),
            parse_expression(state.rate, locate("ode", "states", key, "rate")),
            tuple(dose.amount for dose in spec.ode.doses if dose.state == key),
            locate("ode", "states", key),
        )
        for key, state in spec.ode.states.items()
    )
    return Source(statements, locate(), states, spec.ode.start, derived)


def _check_model(model: StatementModel, workflow: Workflow, rows: Ints, scored: Ints) -> None:
    check_structure(model.structure)
    Support(model.design, scored, model.name).check_inputs()
    design = model.design.encoded(model.encode(rows))
    check_levels(design, scored)
    Support(design, scored, model.name).check()
    spec, locate = workflow.models[model.name], partial(workflow.place, "models", model.name)
    for key in spec.derived:
        check_scalar(design, model.structure.definitions[key].value, locate("derived", key))
    for text, place in workflow.hypotheses(model.name).items():
        model.hypothesis(text, place)
