"""A model's design: how the arguments of its laws move with each top-level parameter.

For a formula that is the design matrix. For any other statements it is the Jacobian at one draw.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, product
from math import prod

import numpy as np

from bayeswf.compiler.derivative import gradient
from bayeswf.compiler.graph import Node, in_order
from bayeswf.core.arrays import Ints
from bayeswf.core.protocols.capabilities import Slopes
from bayeswf.core.sparse import SparseRows
from bayeswf.language.syntax import COMPARISONS
from bayeswf.models.statements.densities.distribution import Dist
from bayeswf.models.statements.structure.design import Design
from bayeswf.models.statements.structure.laws import CATEGORICAL
from bayeswf.models.statements.structure.structure import without_contrast
from bayeswf.models.statements.values import Values

MOST_COLUMNS = 2000  # the test of rank is cubic in these; beyond them the longest vectors are left out
MOST_ABSENT = 20  # empty cells that are named for one interaction
_STEPS = {*COMPARISONS, "floor", "sign"}  # what has no slope, and yet moves the likelihood


def slopes(sample: Values) -> Slopes:
    """As `Posterior.slopes`, at the single draw of `sample`."""
    design, (arguments, others) = sample.design, _arguments(sample)
    levels = _tested_levels(sample, [node for node, _ in arguments], others)
    labels, starts = list[str](), dict[str, int]()
    for name, rows in levels.items():
        starts[name] = len(labels)
        labels += design.reported_names(name, rows)
    blocks = []
    for node, rows in arguments:
        if leaves := [leaf for leaf in _leaves([node]) if leaf.tag[0] in levels]:
            values = np.hstack([sample.full(each, rows) for each in sample.compute(gradient(node, leaves), rows)])
            places = np.column_stack([_places(design, leaf, levels[leaf.tag[0]], rows) for leaf in leaves])
            columns = places.clip(min=0) + np.array([starts[leaf.tag[0]] for leaf in leaves])
            blocks.append(SparseRows(np.where(places < 0, 0, values), columns))
    unreferenced = frozenset(name for name in levels if _has_every_level(design, name))
    absent = [label for name in design.structure.parameters for label in _empty_cells(design, name, sample.rows)]
    return Slopes(labels, blocks, unreferenced, absent)


def _arguments(sample: Values) -> tuple[list[tuple[Node, Ints]], list[Node]]:
    """All by which the data bear on top-level parameters: the predictors with their rows, and the other arguments.

    The priors of effects may hold a regression too. Their scales and correlations are among the others.
    """
    model, design = sample.model, sample.design
    nodes = [node for each in model.program.observations.values() for node in _telling(each.dist)]
    nodes += model.program.block_arguments(nodes)
    found = [(node, sample.rows) for node in nodes]
    effects, others = [each for each in design.structure.parameters.values() if not each.top_level], []
    for effect in effects:
        arguments = list(model.program.priors[effect.name].dist.nodes())
        facts = design.structure.facts(*effect.law.expressions())
        if facts.varies and facts.unknowns.isdisjoint(each.name for each in effects):
            rows = design.representatives(effect.index, sample.rows)
            found += [(node, rows) for node in arguments]
        else:
            others += arguments
    return [(node, rows) for node, rows in found if node.unknown and len(rows)], others + model.program.block_arguments(
        others
    )


def _telling(dist: Dist) -> list[Node]:
    """A law over categories depends only on the differences of its arguments."""
    return [arg - dist.args[0] for arg in dist.args[1:]] if dist.name in CATEGORICAL else list(dist.nodes())


def _leaves(nodes: Sequence[Node]) -> list[Node]:
    return [node for node in in_order(nodes) if node.op == "value"]


def _tested_levels(sample: Values, nodes: Sequence[Node], others: Sequence[Node]) -> dict[str, Ints]:
    """A row for each level of the parameters that act through the slopes of `nodes` alone.

    A prior that reads a column is a measurement, which identifies its parameter.
    """
    structure, design = sample.design.structure, sample.design
    steps = [node for node in in_order(nodes) if node.op in _STEPS]
    smooth = {leaf.tag[0] for leaf in _leaves(nodes)} - {leaf.tag[0] for leaf in _leaves([*steps, *others])}
    levels = {}
    for name in sample.model.in_written_order(structure.parameters):
        parameter = structure.parameters[name]
        if name in smooth and parameter.top_level and not structure.facts(*parameter.law.expressions()).columns:
            levels[name] = design.representatives(parameter.index, sample.rows)
    while sum(map(len, levels.values())) > MOST_COLUMNS:
        del levels[max(levels, key=lambda name: len(levels[name]))]
    return {name: rows for name, rows in levels.items() if len(rows)}


def _places(design: Design, leaf: Node, level_rows: Ints, rows: Ints) -> Ints:
    """The position of each row's level among the parameter's, or -1 for a reference level."""
    name, gather = leaf.tag
    if not (index := design.structure.index_of(name)):
        return np.zeros(len(rows), dtype=np.int64)
    known, wanted = design.levels(index, level_rows), design.levels(index, design.gather(rows, gather))
    return np.where(np.isin(wanted, known), np.searchsorted(known, wanted), -1)


def _has_every_level(design: Design, name: str) -> bool:
    index = design.structure.index_of(name)
    return bool(index) and all(item is without_contrast(item) for item in index)


def _empty_cells(design: Design, name: str, rows: Ints) -> Iterator[str]:
    """The coefficients of an interaction of factors that have no row, and so were never sampled."""
    index = design.structure.index_of(name)
    if len(index) < 2 or any(item is without_contrast(item) for item in index):
        return
    present = set(design.labels(index, design.representatives(index, rows)))
    factors = [design.labels((item,), design.representatives((item,), rows)) for item in index]
    if prod(map(len, factors)) > len(present):
        cells = (",".join(cell) for cell in product(*factors))
        yield from islice((f"{name}[{cell}]" for cell in cells if cell not in present), MOST_ABSENT)
