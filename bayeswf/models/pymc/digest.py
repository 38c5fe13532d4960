"""A digest of a graph, so that a fit is keyed on what the user's code built and not on its text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from enum import Enum

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Op, Type, Variable
from pytensor.graph.traversal import toposort
from pytensor.scalar import ScalarOp

from bayeswf.store.cache import digest

OPAQUE = "python code"


def graph_digest(graphs: Sequence[Variable], context: str, inputs: Sequence[Variable] = ()) -> str:
    """A digest of every operation and number, short of what any Python code among them does."""
    return digest(context, *_tokens(graphs, inputs))


def calls_python(graphs: Sequence[Variable]) -> bool:
    return OPAQUE in _tokens(graphs)


def python_operations(graphs: Sequence[Variable]) -> list[Op]:
    """Those that a digest cannot tell apart."""
    return [node.op for node in toposort(graphs) if OPAQUE in _operation(node.op)]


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
    tokens = list(_content(value.toarray() if hasattr(value, "toarray") else value))
    return OPAQUE if OPAQUE in tokens else " ".join(tokens)


def _is_library(kind: object) -> bool:
    return getattr(kind, "__module__", "").partition(".")[0] in ("pytensor", "pymc", "builtins")


def _operation(op: Op | ScalarOp) -> Iterator[str]:
    """`__props__` is PyTensor's list of what tells two operations of one class apart."""
    has_graph = hasattr(op, "fgraph")
    if not (_is_library(type(op)) or has_graph) or type(op).__name__ == "FromFunctionOp":
        yield OPAQUE
        return
    yield type(op).__qualname__
    if hasattr(op, "__props__"):
        yield from _content([getattr(op, key) for key in op.__props__])
    elif isinstance(op, ScalarOp):
        yield str(op)
    elif not has_graph:
        yield from _content(vars(op))
    if has_graph:
        yield from _content(getattr(op, "info", None))
        yield from _tokens(op.fgraph.outputs, op.fgraph.inputs)


def _content(value: object) -> Iterator[str]:
    """Never the repr of an unknown object, which may hold its address or leave out its numbers."""
    match value:
        case None | bool() | int() | float() | complex() | str() | np.generic() | np.dtype() | Type() | Enum():
            yield repr(value)
        case np.ndarray() if value.dtype != object:
            yield digest(value)
        case np.random.Generator():
            yield "generator"
        case Op() | ScalarOp():
            yield from _operation(value)
        case slice():
            yield from _content((value.start, value.stop, value.step))
        case Mapping():
            yield from _content(list(value.items()))
        case set() | frozenset():
            yield from _content(sorted(value, key=str))
        case list() | tuple():
            yield f"{len(value)} items"
            yield from (token for item in value for token in _content(item))
        case type() if _is_library(value):
            yield value.__qualname__
        case _ if is_dataclass(value) and _is_library(type(value)):
            yield from _content([getattr(value, field.name) for field in fields(value)])
        case _:
            yield OPAQUE
