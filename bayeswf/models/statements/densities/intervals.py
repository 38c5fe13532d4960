"""Quick forms of log P(low < X <= high) for continuous distributions, which a binned response needs in every row.

A difference of log CDFs takes several times as long as these closed forms. Where the CDF is a special function it takes
a hundred times as long as the density, so a bin over which that is smooth is integrated by a series or a fixed rule.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from bayeswf.compiler.graph import Node, apply, constant, exp, log, square, where
from bayeswf.core.records import record
from bayeswf.models.statements.densities.incomplete import LOG_2
from bayeswf.models.statements.densities.tails import IMPOSSIBLE, from_hazard, within_domains

SLIVER = 1e-5  # of its tail; a normal interval with less is better had from its midpoint than by subtraction
# A narrow normal interval's series leaves out under 1e-13 while (z^2 + SERIES_DEGREE) half^2 < SERIES_REACH, for a
# midpoint z and a half-width, both in SDs.
SERIES_DEGREE, SERIES_REACH = 9, 4.4
NODES = 8  # of the Gauss-Legendre rule
# Over half the interval, each of these alone would bring the rule's relative error near 1e-13: the change in the log
# density, its curvature, and the distance to a singularity in the complex plane.
MOST_CHANGE, MOST_CURVATURE, LEAST_DISTANCE = 2.0, 0.55, 3.2
LARGEST_SHAPE = 1e4  # beyond it a density's log-gammas cancel, and the CDF is the more precise


def standard_normal(low: Node, high: Node, width: Node) -> Node:
    """Both tails are factors times exp(-near^2 / 2), so nothing underflows and one logarithm serves every case."""
    is_left = low < -high
    near, far = where(is_left, -high, low), where(is_left, -low, high)
    is_aside, middle, exponent = near > 0, (near + far) / 2, -0.5 * square(near)
    inner = apply("normal_tail_factor", where(is_aside, near, -near))
    outer = where(far < math.inf, apply("normal_tail_factor", far) * exp(-width * middle), 0)
    factor = where(is_aside, inner - outer, 1 - exp(exponent) * (inner + outer))
    is_sliver = width * (1 + far) < SLIVER
    factor = where(is_sliver, width * (1 / math.sqrt(2 * math.pi)), factor)
    return log(factor) + where(is_sliver, -0.5 * square(middle), where(is_aside, exponent, 0))


def _normal(low: Node, high: Node, mu: Node, sigma: Node) -> Node:
    precision = 1 / sigma
    return standard_normal((low - mu) * precision, (high - mu) * precision, (high - low) * precision)


def _log_ratio(low: Node, high: Node) -> Node:
    return apply("log1p", (high - low) / low)


def _lognormal(low: Node, high: Node, mu: Node, sigma: Node) -> Node:
    precision = 1 / sigma
    return standard_normal((log(low) - mu) * precision, (log(high) - mu) * precision, _log_ratio(low, high) * precision)


def _logistic(low: Node, high: Node, mu: Node, sigma: Node) -> Node:
    below, above = apply("inv_logit", (high - mu) / sigma), apply("inv_logit", (mu - low) / sigma)
    return log(below) + log(above) + apply("log1mexp", (low - high) / sigma)


def _exponential(low: Node, high: Node, rate: Node) -> Node:
    return from_hazard(constant(0), rate * (high - low), log(rate) + log(high - low)) - rate * low


def _weibull(low: Node, high: Node, shape: Node, scale: Node) -> Node:
    """Survival to the start, and then an event under the hazard that the interval adds."""
    log_added = shape * log(high / scale) + apply("log1mexp", -shape * _log_ratio(low, high))
    return from_hazard(constant(0), exp(log_added), log_added) - exp(shape * log(low / scale))


# For low < high, both within the support or at its ends.
CLOSED: dict[str, Callable[..., Node]] = {
    "normal": _normal,
    "half_normal": lambda low, high, sigma: LOG_2 + _normal(low, high, constant(0), sigma),
    "lognormal": _lognormal,
    "logistic": _logistic,
    "exponential": _exponential,
    "weibull": _weibull,
}


def in_closed_form(name: str, low: Node, high: Node, args: Sequence[Node], start: Node | None) -> Node:
    """For any ends, in a support from `start` on. It is NaN where an argument is outside its domain."""
    low = apply("max", low, start) if start else low
    mass = where(apply("<=", high, low), IMPOSSIBLE, CLOSED[name](low, high, *args))
    return apply("check", mass, within_domains(name, args))


def _normal_series(middle: Node, width: Node, mu: Node, sigma: Node) -> tuple[Node, Node]:
    """About a midpoint z, the integral of phi(z) cosh(z t) exp(-t^2 / 2), as a polynomial in (z half)^2.

    Integration by parts gives each coefficient from the next. All terms are positive, so nothing cancels.
    """
    precision = 1 / sigma
    z_squared, half_squared = square((middle - mu) * precision), square(width * precision) * 0.25
    product = z_squared * half_squared
    total = coefficient = constant(1 / math.factorial(2 * SERIES_DEGREE + 1))
    for k in range(SERIES_DEGREE, 0, -1):
        coefficient = 1 / math.factorial(2 * k - 1) + 2 * k * half_squared * coefficient
        total = coefficient + product * total
    holds = apply("&", sigma > 0, product < SERIES_REACH - SERIES_DEGREE * half_squared)
    return holds, log(total * (width * precision / math.sqrt(2 * math.pi))) - 0.5 * (z_squared + half_squared)


def _half_normal_series(middle: Node, width: Node, sigma: Node) -> tuple[Node, Node]:
    holds, mass = _normal_series(middle, width, constant(0), sigma)
    return holds, LOG_2 + mass


def _lognormal_series(middle: Node, width: Node, mu: Node, sigma: Node) -> tuple[Node, Node]:
    low, high = middle - width / 2, middle + width / 2
    return _normal_series((log(low) + log(high)) / 2, apply("log1p", width / low), mu, sigma)


# From a midpoint and a width: whether the series holds, and the log probability by it.
SERIES: dict[str, Callable[..., tuple[Node, Node]]] = {
    "normal": _normal_series,
    "half_normal": _half_normal_series,
    "lognormal": _lognormal_series,
}


@record
class _Local:
    """A log density about a point: its change over a step, and bounds on its slope and curvature.

    `closeness` is one over the squared distance to its nearest singularity.
    """

    change: Callable[[Node], Node]
    slope: Node
    curvature: Node
    closeness: Node
    shape: Node


def _student_t(x: Node, nu: Node, mu: Node, sigma: Node) -> _Local:
    gap, power = x - mu, (nu + 1) / 2
    closeness = 1 / (square(gap) + nu * square(sigma))

    def change(step: Node) -> Node:
        return -power * log(step * (2 * gap + step) * closeness + 1)

    return _Local(change, 2 * power * gap * closeness, 2 * power * closeness, closeness, nu)


def _gamma(x: Node, shape: Node, rate: Node) -> _Local:
    def change(step: Node) -> Node:
        return (shape - 1) * apply("log1p", step / x) - rate * step

    closeness = 1 / square(x)
    return _Local(change, (shape - 1) / x - rate, apply("abs", shape - 1) * closeness, closeness, shape)


def _inv_gamma(x: Node, shape: Node, scale: Node) -> _Local:
    def change(step: Node) -> Node:
        return scale * (step / x / (x + step)) - (shape + 1) * apply("log1p", step / x)

    closeness = 1 / square(x)
    return _Local(change, (scale / x - shape - 1) / x, (2 * scale / x + shape + 1) * closeness, closeness, shape)


def _skew_normal(x: Node, xi: Node, omega: Node, alpha: Node) -> _Local:
    z = (x - xi) / omega

    def change(step: Node) -> Node:
        skew = apply("log_Phi", alpha * (z + step / omega)) - apply("log_Phi", alpha * z)
        return skew - step / omega * (z + step / omega / 2)

    slope = apply("abs", z) + apply("abs", alpha) * apply("max", 1 - alpha * z, 0)
    return _Local(change, slope / omega, (1 + square(alpha)) / square(omega), constant(0), constant(0))


SMOOTH: dict[str, Callable[..., _Local]] = {
    "student_t": _student_t,
    "half_student_t": lambda x, nu, sigma: _student_t(x, nu, constant(0), sigma),
    "cauchy": lambda x, mu, sigma: _student_t(x, constant(1), mu, sigma),
    "half_cauchy": lambda x, sigma: _student_t(x, constant(1), constant(0), sigma),
    "gamma": _gamma,
    "chi_square": lambda x, nu: _gamma(x, nu / 2, constant(0.5)),
    "inv_gamma": _inv_gamma,
    "skew_normal": _skew_normal,
}


@cache
def _legendre() -> list[tuple[float, float]]:
    nodes, weights = np.polynomial.legendre.leggauss(NODES)
    return list(zip(nodes.tolist(), weights.tolist(), strict=True))


def by_quadrature(name: str, middle: Node, width: Node, args: Sequence[Node]) -> tuple[Node, Node]:
    """Whether the rule holds, and the log of the interval's probability over the density at its midpoint."""
    half, local = width / 2, SMOOTH[name](middle, *args)
    roughness = square(local.slope * (1 / MOST_CHANGE)) + local.curvature * (1 / MOST_CURVATURE)
    roughness = square(half) * (roughness + local.closeness * LEAST_DISTANCE**2)
    holds = apply("&", roughness < 1, local.shape < LARGEST_SHAPE)
    total = constant(0)
    for node, weight in _legendre():
        total = total + weight * exp(local.change(half * node))
    return holds, log(half * total)
