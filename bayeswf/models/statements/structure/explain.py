"""A model as statements that run as they stand, with numbers in place of what default priors learn from the data."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress

from bayeswf.core.arrays import Ints
from bayeswf.language.functions import is_elementwise, is_reduction
from bayeswf.language.syntax import (
    Call,
    Expr,
    Name,
    Number,
    Statement,
    Tilde,
    call,
    names,
    rewrite,
    statement_text,
    total,
    unparse,
)
from bayeswf.models.statements.structure.design import Design
from bayeswf.models.statements.structure.names import Names
from bayeswf.models.statements.structure.priors import priors_among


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
    return rewrite(law, drop if plain else _tidy)


def _tidy(node: Expr) -> Expr | None:
    """`0 - 0 * a - -2 * b` as `2 * b`."""
    if not (isinstance(node, Call) and node.function == "+"):
        return None
    terms: list[Expr] = []
    for term in node.args:
        match term:
            case Number(0) | Call("*", (Number(0), _)) | Call("neg", (Call("*", (Number(0), _)),)):
                pass
            case Call("neg", (Call("*", (Number(weight), name)),)) if weight < 0 or not terms:
                terms.append(call("*", -weight, name))
            case _:
                terms.append(term)
    return total(terms)


def _unshadowed(line: Statement, new: Mapping[str, str]) -> Statement:
    def rename(node: Expr) -> Expr | None:
        return replace(node, id=new[node.id]) if isinstance(node, Name) and node.id in new else None

    if not new:
        return line
    if not isinstance(line, Tilde):
        return replace(line, value=rewrite(line.value, rename))
    return replace(line, targets=tuple(rewrite(each, rename) for each in line.targets), law=rewrite(line.law, rename))


def statements(design: Design, lookup: Names, rows: Ints) -> tuple[str, ...]:
    """A formula's parameter with the name of an unused column gains a `_`, or its prior would be a likelihood."""

    def shown(line: Statement) -> str:
        if isinstance(line, Tilde) and line.default:
            filled = replace(line, law=_filled(line, design, lookup, rows))
            return statement_text(_unshadowed(filled, new)) + "  # default"
        return statement_text(_unshadowed(line, new))

    structure = design.structure
    written = (line for line in structure.statements if isinstance(line, Tilde) and line.key is not None)
    new = {name: f"{name}_" for line in written for name in names(line.targets[0])[:1] if name in design.table}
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
    for line in compress(structure.statements, priors_among(structure.statements, design.table)):
        if isinstance(line, Tilde):
            head = line.targets[0]
            assert isinstance(head, Name)
            known = [Name(name) for name in names(line.law) if name in lookup.declared or name in structure.responses]
            if line.default or not structure.facts(*known).read.isdisjoint(structure.responses):
                found[line.key or head.id] = unparse(_filled(line, design, lookup, rows, plain=line.default))
    return found
