"""The levels that new rows use and that no training row has."""

from collections.abc import Iterator

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import InputError, nearest
from bayeswf.core.results import Finding
from bayeswf.language.syntax import Call, Expr, Name, Text, walk
from bayeswf.models import new_levels
from bayeswf.models.statements.structure.design import REFERENCE, Design
from bayeswf.models.statements.structure.splines import SPLINES
from bayeswf.models.statements.structure.structure import Structure
from bayeswf.models.statements.values import Values


def findings(draws: Values, rows: Ints, typical: bool) -> Iterator[Finding]:
    pooled: dict[str, None] = {}
    unpooled: dict[str, None] = {}
    for name, parameter in draws.design.structure.parameters.items():
        if parameter.index and not parameter.numeric_items and (parameter.top_level or not typical):
            found = unpooled if parameter.top_level else pooled
            found.update(dict.fromkeys(_unseen_levels(draws, name, rows)))
    return new_levels.findings(draws.model.name, pooled, unpooled)


def _unseen_levels(draws: Values, name: str, rows: Ints) -> list[str]:
    """Each as its columns and its label, such as `school 9`."""
    design = draws.design
    index = design.structure.index_of(name)
    firsts = design.representatives(index, rows)
    levels = design.levels(index, firsts)
    unseen = firsts[(draws.known[name].find(levels) < 0) & (levels != REFERENCE)]
    columns = ",".join(" or ".join(sorted(design.structure.facts(item).read)) for item in index)
    return [f"{columns} {label}" for label in design.labels(index, unseen)]


def check_curves(design: Design, fitted: Ints, rows: Ints) -> None:
    """Where each label has a curve of its own, a new label has none, and would be predicted as surely flat."""
    for column, known in _labels_with_curves(design.structure).items():
        labels, listed = design.table.column(column).labels, sorted(known)
        lacking = rows[~np.isin(labels[rows], listed)]
        if len(lacking) and known.issuperset(labels[fitted].tolist()):
            new = str(labels[lacking[0]])
            raise InputError(
                f"The model has a curve for each label of {column} in its data, and none for '{new}'.",
                design.table.place(lacking[0], column),
                nearest(new, listed) or "To predict new labels, fit one curve for them all, with group effects.",
            )


def _labels_with_curves(structure: Structure) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for expr, _ in structure.expressions():
        for node in walk(expr):
            match node:
                case Call("*", (Call("is", (Name(column), Text(text))), factor)) if _is_curve(structure, factor):
                    found.setdefault(column, set()).add(text)
    return found


def _is_curve(structure: Structure, expr: Expr) -> bool:
    has_spline = any(isinstance(node, Call) and node.function in SPLINES for node in walk(expr))
    return has_spline or not structure.facts(expr).unknowns.isdisjoint(structure.fields)
