"""The stopping-ratio laws (Tutz 1990), over the stages 0, 1, ...

A row that has reached stage k stops there with the chance F(cutpoint[k] - eta), and at the last stage for certain.
"""

from collections.abc import Callable

from bayeswf.compiler.formulas import operation
from bayeswf.compiler.graph import Node, apply, exp, log, where
from bayeswf.models.statements.densities.tails import IMPOSSIBLE

# log F(z) where `stops` holds, and otherwise log(1 - F(z)).
_STEPS: dict[str, Callable[[Node | float, Node], Node]] = {
    "stopping_logistic": lambda stops, z: log(apply("inv_logit", where(stops, z, -z))),
    "stopping_probit": lambda stops, z: log(apply("Phi", where(stops, z, -z))),
    "stopping_cloglog": lambda stops, z: where(stops, apply("log1mexp", -exp(z)), -exp(z)),
}


def logp(name: str, x: Node, eta: Node, *cutpoints: Node) -> Node:
    steps = [where(x < k, 0, _STEPS[name](apply("==", x, k), cut - eta)) for k, cut in enumerate(cutpoints)]
    return where(apply("|", x < 0, x > len(cutpoints)), IMPOSSIBLE, operation("+", steps))


def log_tail(name: str, upper: Node, x: Node, eta: Node, *cutpoints: Node) -> Node:
    """log P(X > x) where `upper` holds, and otherwise log P(X <= x)."""
    passed = [where(x < k, 0, _STEPS[name](0, cut - eta)) for k, cut in enumerate(cutpoints)]
    beyond = where(x < len(cutpoints), operation("+", passed), IMPOSSIBLE)
    return where(upper, beyond, apply("log1mexp", beyond))
