"""A graph as a linear function of some parameters, with what the data give kept apart from what the scales give."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from bayeswf.compiler.graph import Node, constant, depending, in_order, where

ONE = constant(1)
MOST_DISTRIBUTED = 4  # summands of a multiplier. A longer sum is kept whole, since the products grow as its square


class Part(NamedTuple):
    """A `value` leaf, or None for a summand that has none, times a `factor` that reads only scales and data."""

    leaf: Node | None
    factor: Node


type Form = dict[Part, Node]
"""A sum of parts, each times a graph of the data alone."""


class NotLinear(Exception):
    """The graph would be nearer to linear without these parameters."""

    def __init__(self, names: set[str]) -> None:
        self.names = names


def names_read(roots: Sequence[Node]) -> set[str]:
    """The parameters among the leaves."""
    return {node.tag[0] for node in in_order(roots) if node.op == "value"}


def expand(roots: Sequence[Node], names: Collection[str]) -> list[Form]:
    """Each root as linear in the parameters `names`. Raises `NotLinear`."""
    active = depending(roots, lambda node: node.op == "value" and node.tag[0] in names)

    def is_whole(node: Node) -> bool:
        return node not in active and not (node.unknown and node.varies)

    forms: dict[Node, Form] = {}
    for node in in_order(roots, is_whole):
        if node in active and not node.args:
            forms[node] = {Part(node, ONE): ONE}
            continue
        form = None if is_whole(node) else _combined(node, forms)
        if form is None and node in active:
            raise NotLinear(names_read([node]) & set(names))
        forms[node] = _whole(node) if form is None else form
    return [forms[root] for root in roots]


def split(node: Node) -> tuple[Node, Node]:
    """A graph of the scales as a factor times a graph of the data, which takes as much of it as can be."""
    (form,) = expand([node], ())
    ((part, data),) = (form if len(form) == 1 else _whole(node)).items()
    return part.factor, data


def _whole(node: Node) -> Form:
    return {Part(None, node): ONE} if node.unknown else {Part(None, ONE): node}


def _combined(node: Node, forms: dict[Node, Form]) -> Form | None:
    match node.op, node.args:
        case "+", (first, second):
            return _sum([forms[first], forms[second]])
        case "-", (first, second):
            return _sum([forms[first], _negated(forms[second])])
        case "neg", (first,):
            return _negated(forms[first])
        case "*" | "dot", args:
            return _sum([_product(one, other, forms) for one, other in zip(args[::2], args[1::2], strict=True)])
        case "/", (first, second) if not _leaves(forms[second]):
            factor, data = split(second)
            return _scaled(forms[first], ONE / factor, ONE / data)
        case "where", (test, first, second) if not test.unknown:
            return _sum([_masked(forms[first], test, True), _masked(forms[second], test, False)])
    return None


def _leaves(form: Form) -> list[Node]:
    return [part.leaf for part in form if part.leaf]


def _sum(forms: Sequence[Form]) -> Form:
    total = dict(forms[0])
    for form in forms[1:]:
        for part, data in form.items():
            total[part] = total[part] + data if part in total else data
    return total


def _negated(form: Form) -> Form:
    return {part: -data for part, data in form.items()}


def _scaled(form: Form, factor: Node, data: Node) -> Form:
    return {Part(part.leaf, part.factor * factor): own * data for part, own in form.items()}


def _product(one: Node, other: Node, forms: dict[Node, Form]) -> Form:
    """Of two sides that both have parameters of the vector, the one with fewer on an axis must become scales."""

    def bulk(node: Node) -> tuple[int, int]:
        leaves = _leaves(forms[node])
        return sum(leaf.varies for leaf in leaves), len(leaves)

    multiplier, multiplied = sorted((one, other), key=bulk)
    if leaves := _leaves(forms[multiplier]):
        raise NotLinear(names_read(leaves))
    summands = forms[multiplier] if len(forms[multiplier]) <= MOST_DISTRIBUTED else _whole(multiplier)
    return _sum([_scaled(forms[multiplied], part.factor, data) for part, data in summands.items()])


def _masked(form: Form, test: Node, taken_if: bool) -> Form:
    """A branch, and 0 in the rows that do not take it, where a factor of those rows may be undefined."""

    def mask(node: Node) -> Node:
        return where(test, node, 0) if taken_if else where(test, 0, node)

    return {
        Part(part.leaf, mask(part.factor) if part.factor.varies else part.factor): mask(data)
        for part, data in form.items()
    }
