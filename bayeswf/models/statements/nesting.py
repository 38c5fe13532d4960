"""Which effects are nested in which, as the training rows have it, whatever the model says.

Levels such as chicks, broods and locations offset each other, by amounts that depend on their scales. No linear map
follows that, so each effect is centred on what the effects around it leave to be explained (see `prior.Prior`).
"""

from graphlib import CycleError, TopologicalSorter

import numpy as np

from bayeswf.compiler.graph import in_order
from bayeswf.core.arrays import Ints
from bayeswf.models.statements.program import Program
from bayeswf.models.statements.structure.design import Design
from bayeswf.models.statements.structure.fields import holds_a_chain
from bayeswf.models.statements.structure.structure import Index

MOST_OUTER = 8  # effects round one that it follows; each is another gather in its prior's loop

type Nesting = tuple[tuple[str, tuple[str, ...]], ...]
"""Every parameter with the effects that it is nested in, in an order in which each can be worked out. Or nothing."""


def nesting_of(program: Program, design: Design, rows: Ints) -> Nesting:
    index_of = design.structure.index_of
    effects = [name for name, prior in program.priors.items() if prior.adaptive and index_of(name)]
    indices = list(dict.fromkeys(map(index_of, effects)))
    if len(indices) < 2:
        return ()
    cells = {index: design.cells(index, design.reached(rows, index)) for index in indices}
    around: dict[Index, list[Index]] = {
        index: [other for other in indices if _splits(cells[index], cells[other])] for index in indices
    }
    ancestors, outer = _ancestors(program), dict[str, tuple[str, ...]]()
    on_real_line = [name for name in effects if program.priors[name].value is program.priors[name].unbounded]
    # One that moves with a chain is worked out after the other effects, which therefore cannot follow it.
    on_real_line = [name for name in on_real_line if not holds_a_chain(design.structure, name)]
    for name in effects:
        found = [other for other in on_real_line if index_of(other) in around[index_of(name)]]
        outer[name] = tuple(other for other in found if other not in ancestors[name])[:MOST_OUTER]
    if not any(outer.values()):
        return ()
    try:
        order = TopologicalSorter({name: [*ancestors[name], *outer.get(name, ())] for name in program.priors})
        return tuple((name, outer.get(name, ())) for name in order.static_order())
    except CycleError:  # an outer effect's prior reads an inner one
        return ()


def _splits(fine: Ints, coarse: Ints) -> bool:
    """Whether each fine level lies in one coarse level, and some share theirs. Both are gathers by rows."""
    parent = np.full(fine.max() + 1, -1)
    parent[fine] = coarse[0]
    if not (parent[fine][:, None] == coarse).all():
        return False
    parents = parent[parent >= 0]
    return len(np.unique(parents)) < len(parents)


def _ancestors(program: Program) -> dict[str, list[str]]:
    """The parameters that each one's prior reads, directly or through others."""
    found: dict[str, list[str]] = {}
    for name, prior in program.priors.items():
        roots = [prior.log_density, prior.value]
        parents = [node.tag[0] for node in in_order(roots + program.block_arguments(roots)) if node.op == "value"]
        found[name] = list(dict.fromkeys(each for parent in parents for each in (*found.get(parent, ()), parent)))
    return found
