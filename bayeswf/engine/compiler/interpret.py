"""Run scalar graphs on NumPy arrays, where broadcasting works out what is the same in every row or draw only once."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from bayeswf.arrays import Floats
from bayeswf.engine.compiler.graph import NUMPY, Node, in_order

type Leaves = Callable[[Node], Floats]


@lru_cache(maxsize=1024)
def _schedule(
    roots: tuple[Node, ...], given: frozenset[Node]
) -> tuple[list[tuple[Node, list[int], list[int]]], list[int]]:
    """Each step's node, the steps that it reads and those whose values are then dead; and the steps of the roots."""
    order = in_order(roots, given.__contains__)
    step = {node: position for position, node in enumerate(order)}
    reads = [[] if node in given else [step[arg] for arg in node.args] for node in order]
    last = {read: position for position, each in enumerate(reads) for read in each}
    results = [step[root] for root in roots]
    dead = [
        [read for read in each if last[read] == position and read not in results] for position, each in enumerate(reads)
    ]
    return list(zip(order, reads, dead, strict=True)), results


@np.errstate(all="ignore")
def run(roots: Sequence[Node], leaves: Leaves, given: Mapping[Node, Floats] | None = None) -> list[Floats]:
    """The roots' values, rows by draws; an axis is 1 long where they do not vary. `given` nodes are not computed."""
    given = given or {}
    steps, results = _schedule(tuple(roots), frozenset(given))
    values: list[Floats | float] = []
    for node, reads, dead in steps:
        if reads:
            values.append(NUMPY[node.op](*(values[read] for read in reads)))
        else:
            values.append(
                np.float64(node.tag) if node.op == "constant" else given[node] if node in given else leaves(node)
            )
        for read in dead:
            values[read] = 0.0
    return [np.atleast_2d(values[result]) for result in results]
