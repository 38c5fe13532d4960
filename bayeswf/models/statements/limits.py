"""Bounds that a model computes from the largest or smallest of its responses, as in `lower=max(y)`."""

from collections.abc import Iterator

import numpy as np

from bayeswf.core.arrays import members
from bayeswf.core.protocols.capabilities import Limit
from bayeswf.language.functions import is_reduction
from bayeswf.language.syntax import Call, Expr, Name, walk
from bayeswf.models.statements.structure.laws import Law
from bayeswf.models.statements.structure.structure import Structure
from bayeswf.models.statements.values import Values
from bayeswf.stats.walls import presses


def limits(sample: Values) -> list[Limit]:
    """As `Posterior.limits`. A bound of the likelihood always counts, since a response lies at or near it."""
    design, structure = sample.design, sample.design.structure
    edges = [edge for each in structure.likelihoods for edge in _edges(each.law)]
    walls, found = structure.facts(*edges).unknowns, list[Limit]()
    for name, parameter in structure.parameters.items():
        for edge in _edges(parameter.law):
            if _extremes(structure, edge):
                edges += [edge] if _is_pressed(sample, name, edge) else []
            elif name in walls and not structure.facts(edge).unknowns and _is_pressed(sample, name, edge):
                found += _copied(sample, edge)
    for extreme in dict.fromkeys(extreme for edge in edges for extreme in _extremes(structure, edge)):
        values = design.column(extreme.args[0], sample.rows)
        attained = values == (values.max() if extreme.function == "max" else values.min())
        found.append(Limit(sample.rows[attained], relearnt=True))
    return found


def _copied(sample: Values, edge: Expr) -> list[Limit]:
    """The responses that were copied into a bound, as a typed number or a column of each group's largest."""
    bounds, found = sample.design.column(edge, sample.rows), []
    for values in sample.model.observed(sample.rows).values():
        equal = np.flatnonzero(values == bounds)
        found += [Limit(sample.rows[equal[tied]], relearnt=False) for tied in members(bounds[equal])]
    return found


def _edges(law: Law) -> Iterator[Expr]:
    yield from (edge for edge in (*law.support(), law.lower, law.upper) if edge is not None)
    for part in law.parts:
        yield from _edges(part)


def _extremes(structure: Structure, expr: Expr) -> list[Call]:
    """The calls of `max` and `min` over the responses on which an expression depends, through any definitions."""
    found = []
    for node in walk(expr):
        if structure.facts(node).read.isdisjoint(structure.responses):
            continue
        if isinstance(node, Name) and node.id in structure.definitions:
            found += _extremes(structure, structure.definitions[node.id].value)
        elif isinstance(node, Call) and node.function in ("max", "min") and is_reduction(node):
            found.append(node)
    return found


def _is_pressed(sample: Values, name: str, edge: Expr) -> bool:
    design = sample.design
    rows = design.representatives(design.structure.index_of(name), sample.rows)
    return presses(np.abs(sample.value(name, rows) - design.at(rows, sample).value(edge)))
