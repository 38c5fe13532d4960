"""Each distribution's log CDF and log survival function, as graphs that stay precise however small the tail is.

PyMC's take the logarithm of a probability, or of one minus it, which is a wall once that has rounded to 0.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bayeswf.engine.compiler.graph import Node, apply, constant, exp, log, where
from bayeswf.engine.statement_model.incomplete import (
    LOG_2,
    log_beta_lower,
    log_gamma_lower,
    log_gamma_upper,
    log_skew_lower,
    log_t_lower,
)
from bayeswf.language.distributions import DISTRIBUTIONS

IMPOSSIBLE = constant(-math.inf)
_NEGLIGIBLE = -40  # the logarithm of a number that vanishes beside 1


class Sides(NamedTuple):
    """log P(X <= x) and log P(X > x)."""

    lower: Node
    upper: Node

    def swapped(self) -> "Sides":
        return Sides(self.upper, self.lower)


def _symmetric(lower: Callable[[Node], Node], z: Node) -> Sides:
    return Sides(lower(z), lower(-z))


def _normal(z: Node) -> Node:
    return apply("log_Phi", z)


def _cauchy(z: Node) -> Node:
    return log(where(z < -1, apply("atan", -1 / z), math.pi / 2 + apply("atan", z)) / math.pi)


def _laplace(z: Node) -> Node:
    return where(z < 0, z - LOG_2, apply("log1p", -exp(-z) / 2))


def _logistic(z: Node) -> Node:
    return log(apply("inv_logit", z))


def _hazard(total: Node, log_total: Node) -> Sides:
    """From the cumulative hazard, whose logarithm serves where it underflows."""
    return Sides(where(log_total < _NEGLIGIBLE, log_total, apply("log1mexp", -total)), -total)


def _pareto(x: Node, minimum: Node, shape: Node) -> Sides:
    total = shape * apply("log1p", (x - minimum) / minimum)
    return _hazard(total, log(total))


def _gamma(shape: Node, x: Node) -> Sides:
    return Sides(log_gamma_lower(shape, x), log_gamma_upper(shape, x))


def _beta(a: Node, b: Node, odds: Node) -> Sides:
    return Sides(log_beta_lower(a, b, odds), log_beta_lower(b, a, -odds))


def _skew_normal(z: Node, alpha: Node) -> Sides:
    return Sides(log_skew_lower(z, alpha), log_skew_lower(-z, -alpha))


def _half_student_t(x: Node, nu: Node, sigma: Node) -> Sides:
    lower = log_beta_lower(constant(0.5), nu / 2, 2 * log(x / sigma) - log(nu))
    return Sides(lower, LOG_2 + log_t_lower(nu, -x / sigma))


# From a value inside the support, which is whole for a count, and the distribution's arguments.
# fmt: off
TAILS: dict[str, Callable[..., Sides]] = {
    "normal": lambda x, mu, sigma: _symmetric(_normal, (x - mu) / sigma),
    "cauchy": lambda x, mu, sigma: _symmetric(_cauchy, (x - mu) / sigma),
    "laplace": lambda x, mu, sigma: _symmetric(_laplace, (x - mu) / sigma),
    "logistic": lambda x, mu, sigma: _symmetric(_logistic, (x - mu) / sigma),
    "student_t": lambda x, nu, mu, sigma: _symmetric(lambda z: log_t_lower(nu, z), (x - mu) / sigma),
    "skew_normal": lambda x, xi, omega, alpha: _skew_normal((x - xi) / omega, alpha),
    "lognormal": lambda x, mu, sigma: _symmetric(_normal, (log(x) - mu) / sigma),
    "exponential": lambda x, rate: _hazard(rate * x, log(rate) + log(x)),
    "gamma": lambda x, shape, rate: _gamma(shape, rate * x),
    "inv_gamma": lambda x, shape, scale: _gamma(shape, scale / x).swapped(),
    "chi_square": lambda x, nu: _gamma(nu / 2, x / 2),
    "weibull": lambda x, shape, scale: _hazard(apply("^", x / scale, shape), shape * log(x / scale)),
    "pareto": _pareto,
    "beta": lambda x, a, b: _beta(a, b, apply("logit", x)),
    "uniform": lambda x, low, high: Sides(log((x - low) / (high - low)), log((high - x) / (high - low))),
    "half_normal": lambda x, sigma: Sides(log(apply("erf", x / sigma / math.sqrt(2))), LOG_2 + _normal(-x / sigma)),
    "half_cauchy": lambda x, sigma: Sides(log(2 / math.pi * apply("atan", x / sigma)), LOG_2 + _cauchy(-x / sigma)),
    "half_student_t": _half_student_t,
    "bernoulli": lambda k, p: Sides(log(1 - p), log(p)),
    "binomial": lambda k, n, p: _beta(k + 1, n - k, apply("logit", p)).swapped(),
    "poisson": lambda k, mean: _gamma(k + 1, mean).swapped(),
    "neg_binomial": lambda k, mean, phi: _beta(phi, k + 1, log(phi) - log(mean)),
}
# fmt: on


def log_tail(name: str, x: Node, args: Sequence[Node], support: tuple[Node | None, Node | None], upper: bool) -> Node:
    """log P(X > x) or log P(X <= x), at any x. It is NaN where an argument is outside its domain."""
    row, (low, high) = DISTRIBUTIONS[name], support
    low, high = low or constant(-math.inf), high or constant(math.inf)
    sides = TAILS[name](apply("max", apply("floor", x), low) if row.discrete else x, *args)
    is_under = x < low if row.discrete else apply("<=", x, low)
    tail = where(apply(">=", x, high), IMPOSSIBLE if upper else 0, sides.upper if upper else sides.lower)
    valid = low < high if not row.discrete else constant(1)
    for domain, arg in zip(row.arguments.values(), args, strict=True):
        valid = apply("&", valid, _in_domain(domain, arg))
    return apply("check", where(is_under, 0 if upper else IMPOSSIBLE, tail), valid)


def _in_domain(domain: str, x: Node) -> Node:
    match domain:
        case "positive":
            return x > 0
        case "nonnegative" | "count":
            return apply(">=", x, 0)
        case "probability":
            return apply("&", apply(">=", x, 0), apply("<=", x, 1))
    return constant(1)
