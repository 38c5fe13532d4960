"""Run scalar graphs on NumPy arrays, where broadcasting works out what is the same in every row or draw only once."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayeswf.compiler.graph import Node, in_order
from bayeswf.compiler.operations import OPERATIONS
from bayeswf.core.arrays import Floats

type Leaves = Callable[[Node], Floats]
type Branch = tuple[int, bool]  # the step of a `where`'s test, and an outcome of it


class _Step(NamedTuple):
    node: Node
    function: Callable[..., Floats] | None  # of its arguments, unless it is given or has none
    reads: list[int]  # the steps of its arguments
    dead: list[int]  # those of them that nothing later reads
    within: frozenset[Branch]  # its value is wanted only if each of these is taken somewhere
    is_test: bool


@lru_cache(maxsize=1024)  # a model has a few sets of roots for each of its parameters
def schedule(roots: tuple[Node, ...], given: frozenset[Node]) -> tuple[list[_Step], list[int]]:
    """The steps, and which of them are the roots."""
    order = in_order(roots, given.__contains__)
    step = {node: position for position, node in enumerate(order)}
    reads = [[] if node in given else [step[arg] for arg in node.args] for node in order]
    last = {read: position for position, each in enumerate(reads) for read in each}
    results = [step[root] for root in roots]
    # Going backward, a step learns the branches that all its readers lie within.
    within = {result: frozenset[Branch]() for result in results}
    tests, steps = set(), []
    for position, node in reversed(list(enumerate(order))):
        for k, read in enumerate(reads[position]):
            branches = within[position]
            if node.op == "where" and k > 0:
                test, is_first_branch = reads[position][0], k == 1
                tests.add(test)
                branches |= {(test, is_first_branch)}
            within[read] = within.get(read, branches) & branches
        dead = [read for read in reads[position] if last[read] == position and read not in results]
        function = OPERATIONS[node.op].numpy if reads[position] else None
        steps.append(_Step(node, function, reads[position], dead, within[position], position in tests))
    return steps[::-1], results


@np.errstate(all="ignore")
def run(roots: Sequence[Node], leaves: Leaves, given: Mapping[Node, Floats] | None = None) -> list[Floats]:
    """The roots' values, rows by draws; an axis is 1 long where they do not vary. `given` nodes are not computed.

    Nor is a branch that no row takes in any draw, such as the form that a density has for its far tail.
    """
    given = given or {}
    steps, results = schedule(tuple(roots), frozenset(given))
    values: list[Floats | float] = []
    untaken: set[Branch] = set()
    for position, (node, function, reads, dead, within, is_test) in enumerate(steps):
        if untaken and not within.isdisjoint(untaken):
            values.append(np.nan)
        elif function:
            values.append(function(*[values[read] for read in reads]))
        elif node.op == "constant":
            values.append(np.float64(node.tag))
        else:
            values.append(given[node] if node in given else leaves(node))
        if is_test and not np.any(values[position]):
            untaken.add((position, True))
        elif is_test and np.all(values[position]):
            untaken.add((position, False))
        for read in dead:
            values[read] = 0.0
    return [np.atleast_2d(values[result]) for result in results]
