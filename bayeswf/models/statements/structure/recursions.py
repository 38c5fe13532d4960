"""Definitions through their own lag, as in `e = y - mu - theta * lag(e, 1, fill=0)`.

What such a lag reads becomes a `Carried` value with a name of its own, which a scan works out row by row. The
definitions then read that name, and so no longer form a circle.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from bayeswf.core.errors import InputError
from bayeswf.language.syntax import Call, Expr, Name, call, names, rewrite, unparse
from bayeswf.models.statements.structure import joint
from bayeswf.models.statements.structure.structure import FOLLOWS, Carried, Definition, Facts, Structure, lag_parts


def cut_circles(pieces: joint.Pieces) -> tuple[joint.Pieces, dict[str, Carried]]:
    """The resolved pieces with each lag that closes a circle reading a carried value, and those values."""
    definitions = {piece.name: piece for piece in pieces if isinstance(piece, Definition)}
    cutter = _Cutter(_circles(definitions))
    return [cutter.cut(piece) if isinstance(piece, Definition) else piece for piece in pieces], cutter.carried


def _circles(definitions: Mapping[str, Definition]) -> dict[str, int]:
    """A number for each definition, shared by those that depend on each other. Nothing, if there is no circle."""
    reads = {name: [used for used in names(each.value) if used in definitions] for name, each in definitions.items()}
    try:
        TopologicalSorter(reads).prepare()
    except CycleError:
        from scipy.sparse import coo_array, csgraph

        position = {name: at for at, name in enumerate(reads)}
        edges = np.array([(position[name], position[used]) for name in reads for used in reads[name]]).T
        graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(len(reads), len(reads)))
        return dict(zip(reads, csgraph.connected_components(graph, connection="strong")[1].tolist(), strict=True))
    return {}


@dataclass
class _Cutter:
    circles: Mapping[str, int]
    carried: dict[str, Carried] = field(default_factory=dict)

    def cut(self, definition: Definition) -> Definition:
        if definition.name not in self.circles:
            return definition
        circle, place = self.circles[definition.name], definition.place

        def carry(node: Expr) -> Expr | None:
            if not (isinstance(node, Call) and node.function == "lag"):
                return None
            inner, steps, fill = lag_parts(node)
            if all(self.circles.get(name) != circle for name in names(inner)):
                return None
            if fill is None:
                cause = f"'{definition.name}' is defined through its own lag, which has no value in the first row."
                raise InputError(cause, place, f"Give it one, as in lag({unparse(inner)}, {steps}, fill=0).")
            if definition.index:
                cause = f"'{definition.name}' is defined through its own lag, so it has a value for each row."
                raise InputError(cause, place, "Remove its index. It starts again in each data.series.")
            name = f"earlier ({unparse(inner)})"  # which no user can declare
            self.carried[name] = Carried(name, rewrite(inner, carry), f"recursion {circle}", place)
            return call(
                "where", call(FOLLOWS, Name(name), steps), call("lag", Name(name), steps, 0), rewrite(fill, carry)
            )

        return replace(definition, value=rewrite(definition.value, carry))


def with_carried(structure: Structure, carried: Mapping[str, Carried]) -> Structure:
    """Each carried value depends on all that its recursion reads, which may be what another recursion carries."""
    while True:
        structure = replace(structure, carried=carried)
        steps = {scan: structure.facts(*(each.value for each in own)) for scan, own in structure.scans.items()}
        found = {name: _knowing(each, steps[each.scan]) for name, each in carried.items()}
        if found == carried:
            return structure
        carried = found


def _knowing(carried: Carried, step: Facts) -> Carried:
    facts = Facts(
        unknowns=step.unknowns | {carried.name},
        lags=frozenset([0]),
        columns=step.columns,
        read=step.read,
        recorded=step.recorded,
        by_level=True,
        summary=step.summary,
        learnt=step.learnt,
    )
    return replace(carried, facts=facts, history=step.history)
