"""The new rows that take a spline or a polynomial beyond the values that it was fitted to."""

from collections.abc import Iterator

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import listing
from bayeswf.core.results import Finding
from bayeswf.core.text import counted
from bayeswf.language.syntax import Call, Expr, Name, Number, unparse, walk
from bayeswf.models.statements.structure.bases import Basis
from bayeswf.models.statements.structure.design import Design
from bayeswf.models.statements.structure.splines import Spline
from bayeswf.models.statements.structure.structure import Structure
from bayeswf.models.statements.values import Values

ROUNDING = 1e-6  # the share of the fitted range by which a retyped end point may miss it


def findings(draws: Values, rows: Ints) -> Iterator[Finding]:
    """One for each curved term whose argument, in some of these rows, lies outside the training rows' range."""
    design = draws.design
    for argument, kind in dict(_curved_terms(draws)).items():
        with np.errstate(all="ignore"):
            fitted, new = design.column(argument, draws.rows), design.column(argument, rows)
        low, high = np.fmin.reduce(fitted), np.fmax.reduce(fitted)
        excess = np.nan_to_num(np.maximum(low - new, new - high))
        outside = rows[excess > ROUNDING * (high - low)]
        if not len(outside):
            continue
        lines = f"line{'s' if len(outside) > 1 else ''} {listing(map(str, np.sort(design.table.lines[outside])))}"
        ends = [draws.rows[np.nanargmin(fitted)], draws.rows[np.nanargmax(fitted)], rows[excess.argmax()]]
        first, last, farthest = _spelt(design, argument, np.array(ends))
        message = (
            f"The {kind} in {unparse(argument)} is extrapolated in {counted(len(outside), 'row')} ({lines}): "
            f"it was fitted from {first} to {last}, and the file goes to {farthest}."
        )
        advice = "No data hold the curve there, and the intervals take its shape on trust. Do not rely on those rows."
        yield Finding(code="extrapolated", severity="warning", model=draws.model.name, message=message, advice=advice)


def _spelt(design: Design, argument: Expr, rows: Ints) -> list[str]:
    """Its value in these rows. A date is a number of days to the model alone."""
    column = design.table.columns.get(argument.id) if isinstance(argument, Name) else None
    if column is not None and column.text is not None:
        return [str(each) for each in column.text[rows]]
    return [f"{value:g}" for value in design.column(argument, rows)]


def _curved_terms(draws: Values) -> Iterator[tuple[Expr, str]]:
    """The argument and the kind of each, where the data alone give that argument."""
    structure = draws.design.structure
    for node in _nodes_of_likelihoods(structure):
        match node:
            case Call("s" | "t2"):
                margins = Spline.read(node, draws.model.place).margins
                open_ended = (variable for margin in margins if margin.kind != "cc" for variable in margin.of)
                yield from ((variable, "smooth") for variable in open_ended)
                continue
            case Call("bs" | "poly"):
                basis = Basis.read(node, draws.model.place)
                argument, is_curved = basis.of, basis.width > 1
            case Call("^", (argument, Number(power))):
                is_curved = power >= 2
            case Call("*", (argument, other)):
                is_curved = argument == other
            case _:
                continue
        facts = structure.facts(argument)
        if is_curved and facts.columns and not facts.unknowns:
            yield argument, "spline" if node.function == "bs" else "polynomial"


def _nodes_of_likelihoods(structure: Structure) -> Iterator[Expr]:
    """Through the definitions that they use, so not what only feeds a reported quantity."""
    pending, seen = [expr for each in structure.likelihoods for expr in each.law.expressions()], set[str]()
    while pending:
        for node in walk(pending.pop()):
            yield node
            if isinstance(node, Name) and node.id in structure.definitions and node.id not in seen:
                seen.add(node.id)
                pending.append(structure.definitions[node.id].value)
