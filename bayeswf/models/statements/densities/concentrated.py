"""Log densities for very large shapes, by Stirling's series.

The usual forms subtract log-gammas, and are noise once a shape nears 1e13. A heavy-tailed prior on a concentration goes
there whenever the groups are alike, and chains then stick on the noise. These forms hold to about 1e24.
"""

import math
from collections.abc import Callable, Sequence

from bayeswf.compiler.graph import Node, apply, log, where

LARGE = 1e6  # from here the series is exact to rounding, and the usual forms still have nine digits


def _gap(x: Node) -> Node:
    """lgamma(x) - (x log x - x)."""
    return 0.5 * log(2 * math.pi / x) + 1 / (12 * x)


def _gamma(x: Node, shape: Node, rate: Node) -> Node:
    excess = x * rate / shape - 1
    return shape * (apply("log1p", excess) - excess) - log(x) - _gap(shape)


def _beta(x: Node, a: Node, b: Node) -> Node:
    excess = x * (a + b) - a
    kernel = a * apply("log1p", excess / a) + b * apply("log1p", -excess / b)
    return kernel - log(x) - log(1 - x) + _gap(a + b) - _gap(a) - _gap(b)


def _beta_binomial(y: Node, n: Node, a: Node, b: Node) -> Node:
    def rising(x: Node, steps: Node) -> Node:
        return (x + steps - 0.5) * apply("log1p", steps / x) + steps * log(x) - steps

    ways = apply("lgamma", n + 1) - apply("lgamma", y + 1) - apply("lgamma", n - y + 1)
    return ways + rising(a, y) + rising(b, n - y) - rising(a + b, n)


# Each form, and the positions of the arguments that must all be large.
_FORMS: dict[str, tuple[Callable[..., Node], tuple[int, ...]]] = {
    "gamma": (_gamma, (0,)),
    "beta": (_beta, (0, 1)),
    "beta_binomial": (_beta_binomial, (1, 2)),
}


def for_large_shapes(name: str, logp: Node, x: Node, args: Sequence[Node]) -> Node:
    """`logp`, or its Stirling form where the shapes are unknowns that have grown large and `x` is in the support."""
    form, shapes = _FORMS.get(name, (None, ()))
    if form is None or not any(args[k].unknown for k in shapes):
        return logp
    large = logp > -math.inf
    for k in shapes:
        large = apply("&", large, args[k] > LARGE)
    return where(large, form(x, *args), logp)
