"""Refuse, before any sampling, a model whose parts do not fit each other or the data's layout."""

from collections.abc import Iterable, Sequence

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.language.functions import is_reduction
from bayeswf.language.syntax import Call, Expr, Name, Text, label, unparse, walk
from bayeswf.models.statements.structure.axis import rows_of
from bayeswf.models.statements.structure.bases import BASES
from bayeswf.models.statements.structure.design import NEW, Design
from bayeswf.models.statements.structure.laws import CHAINS
from bayeswf.models.statements.structure.structure import Index, Parameter, Structure, index_label, is_read_through
from bayeswf.models.statements.structure.views import check_shared_labels

MAX_UNKNOWNS = 1_000_000  # 4,000 draws of so many take 32 GB


def check_structure(structure: Structure) -> None:
    for expr, place in structure.density_expressions():
        if structure.facts(expr).summary:
            raise InputError(
                f"'{unparse(expr)}' picks or summarises a parameter's levels, which only a reported quantity may do.",
                place,
                "Index the parameter by its column, as where it was declared.",
            )
    for expr, place in structure.expressions():
        bases = (node for node in walk(expr) if isinstance(node, Call) and node.function in BASES)
        _require_data(structure, bases, place, "scale(), poly(), bs(), s() and t2() take")
    for likelihood in structure.likelihoods:
        _require_data(
            structure,
            filter(None, [likelihood.target, *likelihood.flags, likelihood.interval_end]),
            likelihood.place,
            "A response takes",
        )
        counts = (arg for _, arg, domain in likelihood.law.domains() if domain == "count")
        counts = (arg for arg in counts if not structure.facts(arg).unknowns <= structure.discrete.keys())
        _require_data(structure, counts, likelihood.place, "A number of trials takes")
    for parameter in structure.parameters.values():
        what = f"The prior of '{parameter.name}'"
        _forbid(structure, [*parameter.index, *parameter.law.expressions()], parameter.place, what, states=True)
    for state in structure.states.values():
        _forbid(structure, [state.initial], state.place, f"The initial value of '{state.name}'", states=True)
        _forbid(structure, [state.rate], state.place, f"The rate of '{state.name}'", states=False)
    for owner in structure.named_quantities:
        if (facts := structure.facts(*owner.index)).unknowns or facts.learnt:
            raise InputError(f"The index of '{owner.name}' must be made of columns alone.", owner.place)


def _require_data(structure: Structure, expressions: Iterable[Expr], place: Place, what: str) -> None:
    for expr in expressions:
        if unknowns := structure.facts(expr).unknowns:
            raise InputError(f"{what} data only, and '{unparse(expr)}' depends on '{min(unknowns)}'.", place)


def _forbid(structure: Structure, expressions: Sequence[Expr], place: Place, what: str, states: bool) -> None:
    facts = structure.facts(*expressions)
    if leaked := facts.columns & set(structure.responses):
        raise InputError(
            f"{what} reads the response '{min(leaked)}', so every score would have seen its own answer.",
            place,
            "Use a parameter or another column in its place.",
        )
    if facts.reach:
        raise InputError(f"{what} cannot use lag().", place)
    if states and (used := facts.unknowns & structure.states.keys()):
        raise InputError(f"{what} cannot depend on the state '{min(used)}'.", place)


def check_levels(design: Design, rows: Ints) -> None:
    """What has one value for each level, or for each series, may read only what is constant there."""
    structure, table = design.structure, design.table
    for owner in structure.named_quantities:
        for item in owner.index:
            check_shared_labels(owner.name, item, table, owner.place)
    for parameter in structure.parameters.values():
        if parameter.name in structure.fields:
            _check_field_scales(design, rows, parameter)
        _check_constant(design, rows, parameter.name, parameter.index, parameter.law.expressions(), parameter.place)
    for each in structure.definitions.values():
        if each.index and not each.hidden:
            _check_constant(design, rows, each.name, each.index, [each.value], each.place)
    for state in structure.states.values():
        index = (Name(table.series),) if table.series else ()
        _check_constant(design, rows, state.name, index, [state.initial], state.place)
        _check_constant(design, rows, state.name, index, [state.rate], state.place, varying=table.time)
    for expr, place in structure.expressions():
        check_labels(design, expr, place)
    count = sum(len(design.representatives(each.index, rows)) for each in structure.parameters.values())
    if count > MAX_UNKNOWNS:
        raise InputError(
            f"The model has {count:,} parameters, and the limit is {MAX_UNKNOWNS:,}.", structure.likelihoods[0].place
        )


def _check_field_scales(design: Design, rows: Ints, parameter: Parameter) -> None:
    """A chain's arguments may differ between its series. Those of the other fields are one number each."""
    index = parameter.index[:-1] if parameter.law.name in CHAINS else ()
    try:
        _check_constant(design, rows, parameter.name, index, parameter.law.expressions(), parameter.place)
    except InputError:
        each = f"each {' and '.join(map(index_label, index))}" if index else f"all the levels of '{parameter.name}'"
        cause = f"The arguments of {parameter.law.name}() must be the same for {each}."
        remedy = "To let its size vary, multiply it by something in the likelihood."
        raise InputError(cause, parameter.place, remedy) from None


def _check_constant(
    design: Design,
    rows: Ints,
    name: str,
    index: Index,
    expressions: Iterable[Expr],
    place: Place,
    varying: str | None = None,
) -> None:
    structure = design.structure
    facts, is_state = structure.facts(*expressions), name in structure.states
    inputs: dict[str, Index] = {column: (Name(column),) for column in sorted(facts.columns - {varying})}
    inputs |= {other: structure.index_of(other) for other in sorted(facts.unknowns) if structure.index_of(other)}
    if not is_state and (states := facts.unknowns & structure.states.keys()):
        raise InputError(f"'{name}' has an index, and the state '{min(states)}' changes with time.", place)
    if not inputs:
        return
    sites = design.in_each_view(index, rows).ravel()
    _, first, own = np.unique(design.cells(index, sites), return_index=True, return_inverse=True)
    for other, other_index in inputs.items():
        cells = design.cells(other_index, sites)
        if len(differs := np.flatnonzero(cells != cells[first[own]])):
            first_site, other_site = first[own[differs[0]]], differs[0]
            pair = [design.table.place(row) for row in rows_of(sites[[first_site, other_site]])]
            lines = f"lines {pair[0].line} and {pair[1].line} of {pair[0].file}"
            between = lines if pair[0].file == pair[1].file else f"{pair[0]} and {pair[1]}"
            within = " and ".join(map(index_label, index))
            subject = f"The equation for '{name}' is solved" if is_state else f"'{name}' has one value"
            raise InputError(
                f"{subject} for {f'each {within}' if index else 'the whole data'}, but it depends on '{other}', which "
                f"differs between {between}.",
                place,
                "Name the column that tells series apart in data.series."
                if is_state and not index
                else f"Move '{other}' to the likelihood. If '{name}' is meant to be a column, check its spelling.",
            )


def check_labels(design: Design, expr: Expr, place: Place) -> None:
    """Each level that an expression picks must exist, or be `new`."""
    structure = design.structure
    for node in walk(expr):
        if isinstance(node, Name) and is_read_through(node) and node not in structure.views:
            raise InputError(f"The model does not read '{label(node)}'.", place, "Pick a level by its label.")
        if isinstance(node, Name) and node.index and isinstance(level := node.index[0], Text):
            known = design.sites_by_label(structure.index_of(node.id))
            if level.value not in known and level.value != NEW:
                raise InputError(
                    f"'{node.id}' has no level '{level.value}'.", place, nearest(level.value, [*known, NEW])
                )
            if level.value not in known and (columns := _columns_behind(structure, node.id)):
                raise InputError(
                    f"'{node.id}[new]' is not defined, because it depends on the column '{min(columns)}'.",
                    place,
                    "Use bayeswf predict with a row for the new level.",
                )


def _columns_behind(structure: Structure, name: str) -> frozenset[str]:
    facts = structure.facts(Name(name))
    columns, pending, seen = facts.columns, set(facts.unknowns), set()
    while pending:
        seen.add(current := pending.pop())
        if current in structure.parameters:
            parameter = structure.parameters[current]
            facts = structure.facts(*parameter.law.expressions(), *parameter.numeric_items)
            columns, pending = columns | facts.columns, pending | (facts.unknowns - seen)
    return columns


def check_claim(text: str, expr: Expr, place: Place) -> None:
    if not (isinstance(expr, Call) and expr.function in ("<", "<=", ">", ">=", "&", "|", "not")):
        raise InputError(
            f"'{text}' is not a claim that has a probability.",
            place,
            "Write an inequality, such as b > 0. For a value, give a range round it: -0.1 < b < 0.1.",
        )


def check_scalar(design: Design, expr: Expr, place: Place) -> None:
    """A hypothesis or a derived quantity must be one number in each draw."""
    check_labels(design, expr, place)
    facts = design.structure.facts(expr)
    if facts.varies:
        indexed = sorted(name for name in facts.unknowns if design.structure.index_of(name))
        levels = design.sites_by_label(design.structure.index_of(indexed[0])) if indexed else {}
        raise InputError(
            f"'{label(expr)}' has a value for each {'level' if indexed else 'row'}, where one number is needed.",
            place,
            f"Pick a level, as in {indexed[0]}[{[*levels][-1]}], or use mean()."
            if indexed
            else "Put a number in place of the column.",
        )
    if facts.read and not _reads_only_known(design.structure, expr):
        raise InputError(
            f"'{label(expr)}' summarises data in a way that the model does not.",
            place,
            "Name that quantity under derived, and use its name here.",
        )


def _reads_only_known(structure: Structure, expr: Expr) -> bool:
    """Only the model's own columns are checked and stored, and only its own summaries of them are learnt."""
    known = {node for own, _ in structure.expressions() for node in walk(own)}
    calls = [(node, structure.facts(node)) for node in walk(expr) if isinstance(node, Call) and node not in known]
    learnt = (not facts.unknowns for node, facts in calls if is_reduction(node) or node.function in BASES)
    return structure.facts(expr).read <= structure.overall.read and not any(learnt)
