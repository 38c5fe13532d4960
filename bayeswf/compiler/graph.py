"""Graphs of scalar operations. Equal graphs have equal keys, and building one simplifies and stabilises it."""

import hashlib
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from enum import IntFlag
from typing import Any

import numpy as np

from bayeswf.compiler.operations import OPERATIONS


class Depends(IntFlag):
    NOTHING = 0
    ROW = 1  # differs between the rows or levels that a statement runs over
    UNKNOWN = 2  # differs between draws


_ROW, _UNKNOWN = int(Depends.ROW), int(Depends.UNKNOWN)  # a test of plain integers is many times quicker

type Operand = Node | float


class Node:
    """An operation on other nodes, or a leaf with a `tag`. `==` compares graphs; `<` and `>` build nodes."""

    __slots__ = ("args", "depends", "key", "op", "tag")
    __match_args__ = ("op", "args")

    def __init__(self, op: str, args: tuple["Node", ...] = (), tag: Any = None, depends: int = 0) -> None:
        self.op, self.args, self.tag = op, args, tag
        for arg in args:
            depends |= arg.depends
        self.depends: int = int(depends)
        content = b"".join([repr((op, tag, self.depends)).encode(), *(arg.key for arg in args)])
        self.key: bytes = hashlib.blake2b(content, digest_size=16).digest()

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.key == other.key

    def __add__(self, other: Operand) -> "Node":
        return apply("+", self, other)

    def __radd__(self, other: Operand) -> "Node":
        return apply("+", other, self)

    def __sub__(self, other: Operand) -> "Node":
        return apply("-", self, other)

    def __rsub__(self, other: Operand) -> "Node":
        return apply("-", other, self)

    def __mul__(self, other: Operand) -> "Node":
        return apply("*", self, other)

    def __rmul__(self, other: Operand) -> "Node":
        return apply("*", other, self)

    def __truediv__(self, other: Operand) -> "Node":
        return apply("/", self, other)

    def __rtruediv__(self, other: Operand) -> "Node":
        return apply("/", other, self)

    def __neg__(self) -> "Node":
        return apply("neg", self)

    def __lt__(self, other: Operand) -> "Node":
        return apply("<", self, other)

    def __gt__(self, other: Operand) -> "Node":
        return apply(">", self, other)

    @property
    def varies(self) -> bool:
        return bool(self.depends & _ROW)

    @property
    def unknown(self) -> bool:
        return bool(self.depends & _UNKNOWN)

    @property
    def number(self) -> float | None:
        return self.tag if self.op == "constant" else None


def constant(value: Operand) -> Node:
    return value if isinstance(value, Node) else Node("constant", tag=float(value))


def leaf(kind: str, tag: Hashable = None, depends: Depends = Depends.NOTHING) -> Node:
    return Node(kind, tag=tag, depends=depends)


def apply(op: str, *operands: Operand) -> Node:
    args = tuple(map(constant, operands))
    if op not in OPERATIONS:
        return _spelt_out(op, *args)
    if all(arg.op == "constant" for arg in args):
        with np.errstate(all="ignore"):
            return constant(float(OPERATIONS[op].numpy(*(np.float64(arg.tag) for arg in args))))
    return _identity(op, args) or _stable(op, args) or Node(op, args)


def where(condition: Operand, first: Operand, second: Operand) -> Node:
    return apply("where", condition, first, second)


def log(x: Operand) -> Node:
    return apply("log", x)


def exp(x: Operand) -> Node:
    return apply("exp", x)


def sqrt(x: Operand) -> Node:
    return apply("sqrt", x)


def square(x: Operand) -> Node:
    return apply("square", x)


def log_sum(first: Node, second: Node) -> Node:
    """log(exp(first) + exp(second)), where either may be minus infinity."""
    larger, smaller = where(first > second, first, second), where(first > second, second, first)
    return where(apply("==", smaller, -math.inf), larger, larger + apply("softplus", smaller - larger))


def _spelt_out(function: str, x: Node) -> Node:
    """The language's conveniences, which are no operations of their own."""
    match function:
        case "I":
            return x
        case "log10":
            return log(x) / math.log(10)
        case "logit":
            return log(x) - log(1 - x)
        case "rounded":  # to two digits
            unit = apply("^", 10, apply("floor", apply("log10", apply("abs", x))) - 1)
            return where(apply("&", unit > 0, unit < math.inf), apply("floor", x / unit + 0.5) * unit, x)
    raise LookupError(f"{function} is not an operation")


def _identity(op: str, args: tuple[Node, ...]) -> Node | None:
    """Drop what a constant argument makes needless."""
    x = args[0]
    match op, [arg.number for arg in args]:
        case "+" | "-", [_, 0]:
            return x
        case "*" | "/" | "^" | "scaled" | "check", [_, 1]:
            return x
        case "+", [0, _]:
            return args[1]
        case "*", [1, _]:
            return args[1]
        case "-", [0, _]:
            return -args[1]
        case "scaled", [float(weight), _]:
            return x * args[1] if weight else constant(0)
        case "scaled", [_, float(factor)] if math.isfinite(factor):
            return x * factor if factor else constant(0)
        case "^", [_, 2]:
            return square(x)
        case "^", [_, -2]:
            return 1 / square(x)
        case "where", [float(condition), _, _]:
            return args[1] if condition else args[2]
        case "&", [1, _]:
            return _truth(args[1])
        case "&", [_, 1]:
            return _truth(x)
        # These two spare each row the check of a probability or a mean. If that is NaN, so is the density.
        case ">=", [_, 0] if x.op in ("exp", "inv_logit", "Phi"):
            return constant(1)
        case "<=", [_, 1] if x.op in ("inv_logit", "Phi"):
            return constant(1)
    return None


def _truth(x: Node) -> Node:
    return x if x.op in ("<", "<=", ">", ">=", "==", "!=", "&", "|", "not") else apply("!=", x, 0)


def _stable(op: str, args: tuple[Node, ...]) -> Node | None:
    """Rewrite compositions that would overflow or cancel, such as the log of an inverse logit."""
    composition: Any = op, *args
    match composition:
        case "neg", Node("neg", (x,)):
            return x
        case "log", Node("exp", (x,)):
            return x
        case "/", one, Node("/", (other, x)) if one.number == other.number == 1:
            return x
        case "log", Node("inv_logit", (x,)):
            return -apply("softplus", -x)
        case "log", Node("Phi", (x,)):
            return apply("log_Phi", x)
        case "log", Node("neg", (Node("expm1", (x,)),)):
            return apply("log1mexp", x)
        case "log", Node("+", (one, Node("erf", (x,)))) if one.number == 1:
            return math.log(2) + apply("log_Phi", x * math.sqrt(2))
        case "log", Node("+", (one, x)) if one.number == 1:
            return apply("log1p", x)
        case "log1p", Node("exp", (x,)):
            return apply("softplus", x)
        case "log1p", Node("neg", (x,)) if x.op in ("inv_logit", "Phi", "neg"):
            return log(1 - x)
        case "-", one, Node("inv_logit" | "Phi" as symmetric, (x,)) if one.number == 1:
            return apply(symmetric, -x)
        case "-", one, Node("neg", (Node("expm1", (x,)),)) if one.number == 1:
            return exp(x)
        case "where", condition, first, second if first.op == second.op in ("neg", "softplus", "log_Phi"):
            return apply(first.op, where(condition, first.args[0], second.args[0]))
    return None


def in_order(roots: Iterable[Node], stop: Callable[[Node], bool] = lambda _: False) -> list[Node]:
    """Every node once, after its arguments; nothing below a node at which `stop` holds."""
    done: dict[Node, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, arguments_are_done = stack.pop()
        if node in done:
            continue
        if arguments_are_done or not node.args or stop(node):
            done[node] = None
        else:
            stack.append((node, True))
            stack += [(arg, False) for arg in reversed(node.args)]
    return list(done)


def depending(roots: Iterable[Node], source: Callable[[Node], bool]) -> set[Node]:
    """The nodes that are, or are computed from, a leaf for which `source` holds."""
    found: set[Node] = set()
    for node in in_order(roots):
        depends = not found.isdisjoint(node.args) if node.args else source(node)
        if depends:
            found.add(node)
    return found


def frontier(roots: Iterable[Node], fixed: Callable[[Node], bool]) -> list[Node]:
    """The largest fixed parts, other than constants: what can be worked out once, ahead of the rest."""
    return [node for node in in_order(roots, fixed) if fixed(node) and node.op != "constant"]


def replaced(roots: Sequence[Node], swaps: Mapping[Node, Node]) -> list[Node]:
    """The roots with some nodes swapped for others, and simplified anew."""
    built = dict(swaps)
    for node in in_order(roots, swaps.__contains__):
        if node not in built:
            built[node] = apply(node.op, *(built[arg] for arg in node.args)) if node.args else node
    return [built[root] for root in roots]
