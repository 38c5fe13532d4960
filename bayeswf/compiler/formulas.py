"""Expressions of the language as graphs."""

from collections.abc import Mapping
from functools import reduce

from bayeswf.compiler.graph import Node, apply, constant
from bayeswf.language.syntax import Call, Expr, Name, Number


def operation(function: str, args: list[Node]) -> Node:
    """An elementwise function of the language."""
    if function in ("+", "min", "max"):
        return reduce(lambda first, second: _pair(function, first, second), args)
    return apply(function, *args)


def _pair(function: str, first: Node, second: Node) -> Node:
    if function == "+" and second.op == "neg":
        return first - second.args[0]
    return apply(function, first, second)


def formula(expr: Expr, values: Mapping[str, Node]) -> Node:
    """An expression in which each name stands for the given node."""
    if isinstance(expr, Call):
        return operation(expr.function, [formula(arg, values) for arg in expr.args])
    assert isinstance(expr, Name | Number)
    return values[expr.id] if isinstance(expr, Name) else constant(expr.value)
