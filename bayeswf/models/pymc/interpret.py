"""Evaluating and rebuilding PyTensor graphs node by node, which is quicker than compiling for a single use."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile import SharedVariable
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort

type Values = dict[Variable, Any]
type Rule = Callable[[Apply, list[Variable]], Variable | None]


def evaluate(graphs: Sequence[Variable], known: Values | None = None) -> list[Any]:
    """`known` gives the inputs, and gains the value of every node, so that a later call need not compute it again."""
    known = {} if known is None else known
    with pytensor.config.change_flags(mode="FAST_COMPILE"), np.errstate(all="ignore"):  # for ops with inner graphs
        for node in toposort(graphs, blockers=known):
            known.update(zip(node.outputs, _perform(node, [_value(part, known) for part in node.inputs]), strict=True))
    return [_value(graph, known) for graph in graphs]


def _value(variable: Variable, known: Values) -> Any:
    if isinstance(variable, SharedVariable):
        return variable.get_value(borrow=True)
    return variable.data if isinstance(variable, Constant) else known[variable]


def _perform(node: Apply, inputs: list[Any]) -> list[Any]:
    if isinstance(node.op, CheckParameterValue):
        return [inputs[0] if all(inputs[1:]) else np.full(np.shape(inputs[0]), -np.inf)]
    storage = {part: [value] for part, value in zip(node.inputs, inputs, strict=True)}
    storage |= {output: [None] for output in node.outputs}
    computed = {variable: [variable not in node.outputs] for variable in storage}
    node.op.make_thunk(node, storage, computed, [], impl="py")()
    return [storage[output][0] for output in node.outputs]


def substituted(
    graphs: Sequence[Variable], swaps: dict[Variable, Variable], rule: Rule | None = None
) -> list[Variable]:
    """The graphs with these swaps, which gain every node that was rebuilt. Nothing else is copied.

    `rule` is shown each node with its new inputs, and may give a replacement for its one output.
    """
    for node in list(toposort(graphs, blockers=swaps)):
        inputs = [swaps.get(part, part) for part in node.inputs]
        if rule and (replacement := rule(node, inputs)) is not None:
            swaps[node.outputs[0]] = replacement
        elif any(new is not old for new, old in zip(inputs, node.inputs, strict=True)):
            rebuilt = node.clone_with_new_inputs(inputs, strict=False)
            for old, new in zip(node.outputs, rebuilt.outputs, strict=True):
                swaps.setdefault(old, new)
    return [swaps.get(graph, graph) for graph in graphs]
