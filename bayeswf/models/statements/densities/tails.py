"""Each distribution's log CDF and log survival function, as graphs that stay precise however small the tail is.

PyMC's take the logarithm of a probability, or of one minus it, which is a wall once that has rounded to 0.
"""

import math
from collections.abc import Callable, Sequence

from bayeswf.compiler.graph import Node, apply, constant, exp, log, where
from bayeswf.language.distributions import TABLED
from bayeswf.models.statements.densities.incomplete import (
    LOG_2,
    log_beta_lower,
    log_gamma_tail,
    log_skew_lower,
    log_t_lower,
)

IMPOSSIBLE = constant(-math.inf)
_NEGLIGIBLE = -40  # the logarithm of a number that vanishes beside 1


def _mirrored(upper: Node, x: Node) -> Node:
    """What turns an upper tail into a lower one, for a distribution that can be reflected."""
    return where(upper, -x, x)


def _other(upper: Node) -> Node:
    return apply("not", upper)


def _normal(z: Node) -> Node:
    return apply("log_Phi", z)


def _cauchy(z: Node) -> Node:
    return log(where(z < -1, apply("atan", -1 / z), math.pi / 2 + apply("atan", z)) / math.pi)


def _laplace(z: Node) -> Node:
    return where(z < 0, z - LOG_2, apply("log1p", -exp(-z) / 2))


def _logistic(z: Node) -> Node:
    return log(apply("inv_logit", z))


def from_hazard(upper: Node, total: Node, log_total: Node) -> Node:
    """From the cumulative hazard, whose logarithm serves where it underflows."""
    return where(upper, -total, where(log_total < _NEGLIGIBLE, log_total, apply("log1mexp", -total)))


def _pareto(upper: Node, x: Node, minimum: Node, shape: Node) -> Node:
    total = shape * apply("log1p", (x - minimum) / minimum)
    return from_hazard(upper, total, log(total))


def _beta(upper: Node, a: Node, b: Node, odds: Node) -> Node:
    return log_beta_lower(where(upper, b, a), where(upper, a, b), _mirrored(upper, odds))


def _half_normal(upper: Node, x: Node, sigma: Node) -> Node:
    return where(upper, LOG_2 + _normal(-x / sigma), log(apply("erf", x / sigma / math.sqrt(2))))


def _half_student_t(upper: Node, x: Node, nu: Node, sigma: Node) -> Node:
    lower = log_beta_lower(constant(0.5), nu / 2, 2 * log(x / sigma) - log(nu))
    return where(upper, LOG_2 + log_t_lower(nu, -x / sigma), lower)


# log P(X > x) where `up` holds, and otherwise log P(X <= x), for an x inside the support that is whole for a count.
# fmt: off
TAILS: dict[str, Callable[..., Node]] = {
    "normal": lambda up, x, mu, sigma: _normal(_mirrored(up, (x - mu) / sigma)),
    "cauchy": lambda up, x, mu, sigma: _cauchy(_mirrored(up, (x - mu) / sigma)),
    "laplace": lambda up, x, mu, sigma: _laplace(_mirrored(up, (x - mu) / sigma)),
    "logistic": lambda up, x, mu, sigma: _logistic(_mirrored(up, (x - mu) / sigma)),
    "student_t": lambda up, x, nu, mu, sigma: log_t_lower(nu, _mirrored(up, (x - mu) / sigma)),
    "skew_normal": lambda up, x, xi, omega, a: log_skew_lower(_mirrored(up, (x - xi) / omega), _mirrored(up, a)),
    "lognormal": lambda up, x, mu, sigma: _normal(_mirrored(up, (log(x) - mu) / sigma)),
    "exponential": lambda up, x, rate: from_hazard(up, rate * x, log(rate) + log(x)),
    "gamma": lambda up, x, shape, rate: log_gamma_tail(up, shape, rate * x),
    "inv_gamma": lambda up, x, shape, scale: log_gamma_tail(_other(up), shape, scale / x),
    "chi_square": lambda up, x, nu: log_gamma_tail(up, nu / 2, x / 2),
    "weibull": lambda up, x, shape, scale: from_hazard(up, apply("^", x / scale, shape), shape * log(x / scale)),
    "pareto": _pareto,
    "beta": lambda up, x, a, b: _beta(up, a, b, apply("logit", x)),
    "uniform": lambda up, x, low, high: log(where(up, high - x, x - low) / (high - low)),
    "half_normal": _half_normal,
    "half_cauchy": lambda up, x, sigma: log(2 / math.pi * apply("atan", where(up, sigma / x, x / sigma))),
    "half_student_t": _half_student_t,
    "bernoulli": lambda up, k, p: where(up, log(p), log(1 - p)),
    "binomial": lambda up, k, n, p: _beta(_other(up), k + 1, n - k, apply("logit", p)),
    "poisson": lambda up, k, mean: log_gamma_tail(_other(up), k + 1, mean),
    "neg_binomial": lambda up, k, mean, phi: _beta(up, phi, k + 1, log(phi) - log(mean)),
    "point": lambda up, k, value: where(up, IMPOSSIBLE, 0),
    "beta_share": lambda up, x, a, b, whole: _beta(up, a, b, log(x) - log(whole - x)),
}
# fmt: on

MEDIANS = dict.fromkeys(["normal", "cauchy", "laplace", "logistic", "student_t"], "mu") | {"lognormal": "exp(mu)"}
"""Where a median is this plain, it tells which tail a value lies in without a call of the CDF."""


def log_tail(name: str, upper: Node, x: Node, args: Sequence[Node], support: tuple[Node | None, Node | None]) -> Node:
    """As in TAILS, at any x. It is NaN where an argument is outside its domain."""
    row, (low, high) = TABLED[name], support
    low, high = low or constant(-math.inf), high or constant(math.inf)
    inside = TAILS[name](upper, apply("max", apply("floor", x), low) if row.discrete else x, *args)
    is_under = x < low if row.discrete else apply("<=", x, low)
    tail = where(apply(">=", x, high), where(upper, IMPOSSIBLE, 0), inside)
    valid = apply("&", constant(1) if row.discrete else low < high, within_domains(name, args))
    return apply("check", where(is_under, where(upper, 0, IMPOSSIBLE), tail), valid)


def within_domains(name: str, args: Sequence[Node]) -> Node:
    valid = constant(1)
    for domain, arg in zip(TABLED[name].arguments.values(), args, strict=True):
        valid = apply("&", valid, _in_domain(domain, arg))
    return valid


def _in_domain(domain: str, x: Node) -> Node:
    match domain:
        case "positive":
            return x > 0
        case "nonnegative" | "count":
            return apply(">=", x, 0)
        case "probability":
            return apply("&", apply(">=", x, 0), apply("<=", x, 1))
    return constant(1)
