"""A digest of a graph, so that a fit is keyed on what the user's code built and not on its text."""

import hashlib
import uuid
from collections.abc import Iterator, Sequence

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Op, Variable
from pytensor.graph.traversal import toposort


def graph_digest(graphs: Sequence[Variable], context: str = "") -> str:
    """A digest of every operation and number. A graph that calls Python code never gets the same one twice."""
    hasher = hashlib.sha256(context.encode())
    for token in _tokens(graphs):
        hasher.update(token.encode() + b"\0")
    return hasher.hexdigest()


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
        return f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    return "generator" if isinstance(value, np.random.Generator) else repr(value)


def _operation(op: Op) -> Iterator[str]:
    kind = type(op)
    foreign = kind.__module__.partition(".")[0] not in ("pytensor", "pymc") and not hasattr(op, "fgraph")
    yield uuid.uuid4().hex if foreign or kind.__name__ == "FromFunctionOp" else f"{kind.__name__} {op}"
    for part in (getattr(op, key) for key in (*getattr(op, "__props__", ()), "info") if hasattr(op, key)):
        yield from _operation(part) if isinstance(part, Op) else [repr(part)]
    if hasattr(op, "fgraph"):
        yield from _tokens(op.fgraph.outputs, op.fgraph.inputs)
