"""Reverse-mode derivatives of scalar graphs."""

from collections.abc import Sequence

from bayeswf.compiler.formulas import formula
from bayeswf.compiler.graph import Node, apply, constant, depending, in_order, log, where
from bayeswf.compiler.operations import CONSTANTS, OPERATIONS, Rule
from bayeswf.language.distributions import template

_STEP = 3e-6  # relative; near the cube root of the rounding error, which is best for a central difference
_CONSTANTS = {name: constant(value) for name, value in CONSTANTS.items()}


def _difference(out: Node, position: int) -> Node:
    """For a probability. Its logarithm is differenced, being nearly straight even far out in a tail.

    A small error in a gradient costs the sampler nothing: it accepts or rejects by the exact density.
    """
    before, at, after = out.args[:position], out.args[position], out.args[position + 1 :]
    step = _STEP * at
    ahead, behind = (apply(out.op, *before, end, *after) for end in (at + step, at - step))
    return apply("scaled", out, log(ahead / behind) / (2 * step))


def _argument(node: Node, position: int) -> str:
    """Its name in the operation's row. The names repeat for an operation that takes any number."""
    names = list(OPERATIONS[node.op].slopes)
    return names[position % len(names)]


def partial(node: Node, position: int) -> Node:
    """The derivative of a node by one of its arguments."""
    slopes = OPERATIONS[node.op].slopes
    match slopes[_argument(node, position)]:
        case str(text):
            return formula(template(text), dict(zip(slopes, node.args, strict=True), out=node) | _CONSTANTS)
        case Rule.DIFFERENCE:
            return _difference(node, position)
        case Rule.PARTNER:
            return node.args[position - 1 if position % 2 else position + 1]
    raise NotImplementedError(f"{node.op} has no derivative")


def gradient(objective: Node, leaves: Sequence[Node]) -> list[Node]:
    """The derivative by each leaf.

    What does not move the objective adds nothing, even where it is infinite or undefined: a branch that is not taken,
    or log(0) inside exp. Only products below an argument that absorbs such values pay for that test.
    """
    active = depending([objective], set(leaves).__contains__)
    adjoints, absorbed = {objective: constant(1)}, set()
    for node in reversed(in_order([objective], lambda node: node not in active)):
        if node not in adjoints:
            continue
        for position, arg in enumerate(node.args):
            if arg not in active or (slope := partial(node, position)).number == 0:
                continue
            if node.op == "where":
                share = where(slope, adjoints[node], 0)
            else:
                share = apply("scaled" if node in absorbed else "*", adjoints[node], slope)
            adjoints[arg] = adjoints[arg] + share if arg in adjoints else share
            if node in absorbed or _argument(node, position) in OPERATIONS[node.op].absorbs.split():
                absorbed.add(arg)
    return [adjoints.get(each, constant(0)) for each in leaves]
