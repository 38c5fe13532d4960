"""A model as statements that run as they stand, with numbers in place of what default priors learn from the data."""

from dataclasses import replace

from bayeswf.arrays import Ints
from bayeswf.language.functions import is_elementwise, is_reduction
from bayeswf.language.syntax import (
    Call,
    Expr,
    Name,
    Number,
    Statement,
    Tilde,
    names,
    rewrite,
    statement_text,
    total,
    unparse,
)
from bayeswf.model.design import Design
from bayeswf.model.names import Names
from bayeswf.model.resolve import is_prior


def _filled(line: Tilde, design: Design, lookup: Names, rows: Ints, plain: bool = False) -> Expr:
    """With `plain`, terms that hold other parameters are left out, for a prior that can be written under `priors`."""

    def number(node: Expr) -> Expr | None:
        if is_elementwise(node) or is_reduction(node):
            if design.structure.facts(resolved := lookup.resolve(node, line.place)).unknowns:
                return None
            return Number(float(f"{design.column(resolved, rows[:1])[0]:.15g}"))
        return None

    def drop(node: Expr) -> Expr | None:
        if isinstance(node, Call) and node.function == "+":
            return total([term for term in node.args if not names(term)])
        return Number(0.0) if is_elementwise(node) else None

    law = rewrite(line.law, number)
    return rewrite(law, drop) if plain else law


def statements(design: Design, lookup: Names, rows: Ints) -> tuple[str, ...]:
    def shown(line: Statement) -> str:
        if isinstance(line, Tilde) and line.default:
            return statement_text(replace(line, law=_filled(line, design, lookup, rows))) + "  # default"
        return statement_text(line)

    structure = design.structure
    equations = [
        f"# {state.name}: initial {unparse(state.initial)}, rate {unparse(state.rate)}"
        + "".join(f", dosed by {column}" for column in state.doses)
        + ("" if structure.start is None else f", from time {structure.start:g}")
        for state in structure.states.values()
    ]
    return (*map(shown, structure.statements), *equations)


def default_priors(design: Design, lookup: Names, rows: Ints) -> dict[str, str]:
    """The priors that look at the responses or that the user did not write, by key."""
    structure, found = design.structure, {}
    for line in structure.statements:
        if isinstance(line, Tilde) and is_prior(line, structure.statements, design.table):
            head = line.targets[0]
            assert isinstance(head, Name)
            known = [Name(name) for name in names(line.law) if name in lookup.declared or name in structure.responses]
            if line.default or not structure.facts(*known).read.isdisjoint(structure.responses):
                found[line.key or head.id] = unparse(_filled(line, design, lookup, rows, plain=line.default))
    return found
