"""Reverse-mode derivatives of scalar graphs."""

import math
from collections.abc import Callable, Sequence

from bayeswf.engine.compiler.graph import Node, Operand, apply, constant, depending, exp, in_order, log, square

_ROOT_PI = math.sqrt(math.pi)
_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


def _difference(out: Node, position: int) -> Node:
    """A central difference, for the shape arguments of incomplete functions, whose derivatives have no closed form.

    An error of 1e-9 in a gradient costs the sampler nothing: it accepts or rejects by the exact density.
    """
    at = out.args[position]
    ends = (apply(out.op, *out.args[:position], at * (1 + step), *out.args[position + 1 :]) for step in (1e-5, -1e-5))
    return (next(ends) - next(ends)) / (2e-5 * at)


def _gamma_density(a: Node, x: Node) -> Node:
    return exp((a - 1) * log(x) - x - apply("lgamma", a))


def _beta_density(a: Node, b: Node, x: Node) -> Node:
    return exp(
        (a - 1) * log(x) + (b - 1) * log(1 - x) + apply("lgamma", a + b) - apply("lgamma", a) - apply("lgamma", b)
    )


def _owens_t(out: Node, h: Node, a: Node) -> tuple[Node, Node]:
    by_h = -0.5 * exp(-0.5 * square(h) - _LOG_ROOT_2PI) * apply("erf", a * h / math.sqrt(2))
    return by_h, exp(-0.5 * square(h) * (1 + square(a))) / (2 * math.pi * (1 + square(a)))


# Each operation's partial derivatives, from its result and arguments. One that is absent is flat.
PARTIALS: dict[str, Callable[..., Sequence[Operand]]] = {
    "+": lambda out, a, b: (1, 1),
    "-": lambda out, a, b: (1, -1),
    "neg": lambda out, x: (-1,),
    "*": lambda out, a, b: (b, a),
    "scaled": lambda out, a, b: (b, a),
    "/": lambda out, a, b: (1 / b, -out / b),
    "^": lambda out, a, b: (b * apply("^", a, b - 1), apply("scaled", out, log(a))),
    "dot": lambda out, *pairs: [pairs[position ^ 1] for position in range(len(pairs))],
    "where": lambda out, c, a, b: (0, apply("!=", c, 0), apply("not", c)),
    "check": lambda out, x, ok: (1, 0),
    "square": lambda out, x: (2 * x,),
    "sqrt": lambda out, x: (0.5 / out,),
    "abs": lambda out, x: (apply("sign", x),),
    "exp": lambda out, x: (out,),
    "expm1": lambda out, x: (exp(x),),
    "log": lambda out, x: (1 / x,),
    "log1p": lambda out, x: (1 / (1 + x),),
    "log1mexp": lambda out, x: (-1 / apply("expm1", -x),),
    "softplus": lambda out, x: (apply("inv_logit", x),),
    "inv_logit": lambda out, x: (out * (1 - out),),
    "sin": lambda out, x: (apply("cos", x),),
    "cos": lambda out, x: (-apply("sin", x),),
    "tanh": lambda out, x: (1 - square(out),),
    "atan": lambda out, x: (1 / (1 + square(x)),),
    "lgamma": lambda out, x: (apply("digamma", x),),
    "Phi": lambda out, x: (exp(-0.5 * square(x) - _LOG_ROOT_2PI),),
    "log_Phi": lambda out, x: (exp(-0.5 * square(x) - _LOG_ROOT_2PI - out),),
    "erf": lambda out, x: (2 / _ROOT_PI * exp(-square(x)),),
    "erfc": lambda out, x: (-2 / _ROOT_PI * exp(-square(x)),),
    "erfcx": lambda out, x: (2 * x * out - 2 / _ROOT_PI,),
    "i0e": lambda out, x: (apply("i1e", x) - apply("sign", x) * out,),
    "owens_t": _owens_t,
    "gammainc": lambda out, a, x: (_difference(out, 0), _gamma_density(a, x)),
    "gammaincc": lambda out, a, x: (_difference(out, 0), -_gamma_density(a, x)),
    "betainc": lambda out, a, b, x: (_difference(out, 0), _difference(out, 1), _beta_density(a, b, x)),
}


def gradient(objective: Node, leaves: Sequence[Node]) -> list[Node]:
    """The derivative by each leaf. A branch of `where` that is not taken adds nothing, even where it is undefined."""
    active = depending([objective], set(leaves).__contains__)
    adjoints, masked = {objective: constant(1)}, set()
    for node in reversed(in_order([objective], lambda node: node not in active)):
        if node not in adjoints or node.op not in PARTIALS:
            continue
        for arg, partial in zip(node.args, PARTIALS[node.op](node, *node.args), strict=True):
            if arg not in active or constant(partial).number == 0:
                continue
            if node.op == "where":
                share = apply("where", partial, adjoints[node], 0)
            else:
                share = apply("scaled" if node in masked else "*", adjoints[node], partial)
            adjoints[arg] = adjoints[arg] + share if arg in adjoints else share
            if node in masked or node.op in ("where", "scaled"):
                masked.add(arg)
    return [adjoints.get(each, constant(0)) for each in leaves]
