"""A digest of a graph, so that a fit is keyed on what the user's code built and not on its text."""

from collections.abc import Iterator, Sequence

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Op, Variable
from pytensor.graph.traversal import toposort

from bayeswf.store.cache import digest

OPAQUE = "python code"


def graph_digest(graphs: Sequence[Variable], context: str) -> str:
    """A digest of every operation and number, short of what any Python code among them does."""
    return digest(context, *_tokens(graphs))


def calls_python(graphs: Sequence[Variable]) -> bool:
    return OPAQUE in _tokens(graphs)


def _tokens(graphs: Sequence[Variable], inputs: Sequence[Variable] = ()) -> Iterator[str]:
    seen = {variable: at for at, variable in enumerate(inputs)}

    def refer(variable: Variable) -> str:
        if variable not in seen:
            seen[variable] = len(seen)
            return _leaf(variable) if variable.owner is None else "new"
        return str(seen[variable])

    for node in toposort(graphs):
        yield from _operation(node.op)
        yield from map(refer, (*node.inputs, *node.outputs))
    yield from map(refer, graphs)


def _leaf(variable: Variable) -> str:
    if not isinstance(variable, Constant | SharedVariable):
        return f"{variable.name} {variable.type}"
    value = variable.data if isinstance(variable, Constant) else variable.get_value()
    value = value.toarray() if hasattr(value, "toarray") else value
    if isinstance(value, np.ndarray):
        return digest(value)
    return "generator" if isinstance(value, np.random.Generator) else repr(value)


def _operation(op: Op) -> Iterator[str]:
    kind = type(op)
    foreign = kind.__module__.partition(".")[0] not in ("pytensor", "pymc") and not hasattr(op, "fgraph")
    if foreign or kind.__name__ == "FromFunctionOp":
        yield OPAQUE
        return
    yield f"{kind.__name__} {op}"
    for part in (getattr(op, key) for key in (*getattr(op, "__props__", ()), "info") if hasattr(op, key)):
        yield from _operation(part) if isinstance(part, Op) else [repr(part)]
    if hasattr(op, "fgraph"):
        yield from _tokens(op.fgraph.outputs, op.fgraph.inputs)
