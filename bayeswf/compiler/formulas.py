"""Expressions of the language as graphs."""

import math
from collections.abc import Mapping
from functools import reduce

from bayeswf.compiler.graph import Node, apply, constant, where
from bayeswf.language.syntax import Call, Expr, Name, Number


def operation(function: str, args: list[Node]) -> Node:
    """An elementwise function of the language."""
    if function in ("+", "min", "max"):
        return reduce(lambda first, second: _pair(function, first, second), args)
    if function == "rank":
        return _rank(args)
    return apply(function, *args)


def _rank(flags: list[Node]) -> Node:
    """The place, from 1, of the first flag that is set."""
    rank = constant(math.nan)
    for place in range(len(flags), 0, -1):
        rank = where(flags[place - 1], place, rank)
    return rank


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
