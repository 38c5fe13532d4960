"""Interval arithmetic on scalar graphs (Moore 1966): bounds on a node while its leaves range over intervals."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce

from bayeswf.compiler.graph import Node, Operand, apply, constant, in_order, where

type Interval = tuple[Node, Node]

_RISING = ("exp", "expm1", "softplus", "inv_logit", "Phi", "log_Phi", "tanh", "atan", "erf")
_RISING_FROM = {"sqrt": 0.0, "log": 0.0, "log1p": -1.0}  # each with the start of its domain


def enclose(roots: Sequence[Node], leaves: Mapping[Node, Interval]) -> list[Interval]:
    """The least and greatest value of each root, or a wider pair. A leaf that is not given stays as it is."""
    found = dict(leaves)
    for node in in_order(roots):
        if node not in found:
            is_fixed = all(found[arg] == (arg, arg) for arg in node.args)
            found[node] = (node, node) if is_fixed else _operation(node.op, [found[arg] for arg in node.args])
    return [found[root] for root in roots]


def _operation(op: str, args: Sequence[Interval]) -> Interval:
    first = args[0]
    low, high = first
    match op:
        case "+":
            other_low, other_high = args[1]
            return low + other_low, high + other_high
        case "-":
            other_low, other_high = args[1]
            return low - other_high, high - other_low
        case "neg":
            return -high, -low
        case "*" | "scaled":
            return _corners(op, first, args[1])
        case "dot":
            products = [_corners("*", *pair) for pair in zip(args[::2], args[1::2], strict=True)]
            return reduce(lambda total, term: _operation("+", [total, term]), products)
        case "/":
            return _including(_corners(op, first, args[1]), _holds_zero(args[1]), -math.inf, math.inf)
        case "square" | "abs":
            return _including(_hull(apply(op, low), apply(op, high)), _holds_zero(first), 0)
        case "^":
            return _power(first, args[1])
        case "sin" | "cos":
            return _wave(op, first)
        case "where":  # its test is a mode, which is fixed
            return where(low, args[1][0], args[2][0]), where(low, args[1][1], args[2][1])
    if op in _RISING_FROM:
        return apply(op, _larger(low, constant(_RISING_FROM[op]))), apply(op, high)
    if op in _RISING:
        return apply(op, low), apply(op, high)
    # What is left is taken to be monotone between the two ends.
    return _hull(apply(op, *(arg[0] for arg in args)), apply(op, *(arg[1] for arg in args)))


def _smaller(x: Node, y: Node) -> Node:
    return where(apply("|", y < x, apply("!=", x, x)), y, x)


def _larger(x: Node, y: Node) -> Node:
    return where(apply("|", y > x, apply("!=", x, x)), y, x)


def _hull(*values: Node) -> Interval:
    """Values that are NaN are passed over."""
    distinct = list(dict.fromkeys(values))
    return reduce(_smaller, distinct), reduce(_larger, distinct)


def _corners(op: str, first: Interval, second: Interval) -> Interval:
    return _hull(*(apply(op, x, y) for x in first for y in second))


def _holds_zero(interval: Interval) -> Node:
    return apply("&", apply("<=", interval[0], 0), apply(">=", interval[1], 0))


def _including(interval: Interval, condition: Node, *values: Operand) -> Interval:
    low, high = _hull(*interval, *map(constant, values))
    return where(condition, low, interval[0]), where(condition, high, interval[1])


def _power(base: Interval, exponent: Interval) -> Interval:
    """A power is monotone on each side of a base of 0."""
    at_zero = [apply("^", 0, end) for end in exponent]
    return _including(_corners("^", base, exponent), _holds_zero(base), *at_zero)


def _wave(op: str, angle: Interval) -> Interval:
    def reaches(phase: float) -> Node:
        first, last = (apply("floor", (end - phase) / math.tau) for end in angle)
        return last > first

    crest = math.pi / 2 if op == "sin" else 0.0
    low, high = _hull(apply(op, angle[0]), apply(op, angle[1]))
    return where(reaches(crest + math.pi), -1, low), where(reaches(crest), 1, high)
