"""The probability of a category in a cumulative model: that of latent noise about `eta` between two cutpoints."""

import math
from collections.abc import Sequence
from itertools import pairwise

from bayeswf.compiler.graph import Node, apply, constant, exp, log, where
from bayeswf.models.statements.densities.intervals import standard_normal
from bayeswf.models.statements.densities.tails import IMPOSSIBLE

LARGEST_LOG_ODDS = 100  # below it, no product of odds that `_from_odds` forms, nor its square, can overflow
LEAST_GAP = 1e-3  # between cutpoints; one minus the ratio of their odds then keeps 13 digits


def pick(position: Node, choices: Sequence[Node]) -> Node:
    picked = choices[0]
    for k, choice in enumerate(choices[1:], 1):
        picked = where(position < k, picked, choice)
    return picked


def logp(name: str, x: Node, eta: Node, *cutpoints: Node) -> Node:
    """Of the category at position `x`, from 0. It is NaN unless the cutpoints increase."""
    low, high = pick(x, [constant(-math.inf), *cutpoints]), pick(x, [*cutpoints, constant(math.inf)])
    if name == "ordered_probit":
        return _checked(standard_normal(low - eta, high - eta, high - low), x, cutpoints)
    widths = [apply("log1mexp", first - second) for first, second in pairwise(cutpoints)]
    mass = log(apply("inv_logit", high - eta)) + log(apply("inv_logit", eta - low))
    mass = _checked(mass + pick(x, [constant(0), *widths, constant(0)]), x, cutpoints)
    is_ordinary = apply("&", cutpoints[0] > -LARGEST_LOG_ODDS, cutpoints[-1] < LARGEST_LOG_ODDS)
    for first, second in pairwise(cutpoints):
        is_ordinary = apply("&", is_ordinary, second - first > LEAST_GAP)
    is_ordinary = apply("&", is_ordinary, apply("&", apply(">=", x, 0), apply("<=", x, len(cutpoints))))
    is_ordinary = apply("&", is_ordinary, apply("abs", eta) < LARGEST_LOG_ODDS)
    return where(apply("shortcut", is_ordinary), _from_odds(x, eta, cutpoints), mass)


def _checked(mass: Node, x: Node, cutpoints: Sequence[Node]) -> Node:
    increasing = constant(1)
    for first, second in pairwise(cutpoints):
        increasing = increasing * (first < second)
    return apply("check", where(apply("|", x < 0, x > len(cutpoints)), IMPOSSIBLE, mass), increasing)


def _from_odds(x: Node, eta: Node, cutpoints: Sequence[Node]) -> Node:
    """The logistic form with one exponential and one logarithm a row. The cutpoints' odds serve all rows."""
    under, over, category = list[Node](), list[Node](), apply("floor", x)
    for k, cutpoint in enumerate(cutpoints):
        under += [exp(cutpoint), apply("==", category, k + 1)]
        over += [exp(-cutpoint), apply("==", category, k)]
    odds, lower, upper = exp(eta), apply("dot", *under), apply("dot", *over)
    return log((1 - lower * upper) / ((1 + odds * upper) * (odds + lower))) + eta
