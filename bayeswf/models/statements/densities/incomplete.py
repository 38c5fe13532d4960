"""Logarithms of the incomplete gamma and beta functions and of the skew normal's CDF, right far into their tails.

SciPy gives the probability itself, which underflows long before its logarithm is large. Each function here takes
SciPy's value where that is sound, and beyond it a form on the log scale. That far out, a few terms are enough.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from bayeswf.compiler.graph import Node, Operand, apply, constant, exp, log, sqrt, square, where

FAR = 1e-100  # a tail as small as this begins 21 SDs out, where FAR_TERMS of a continued fraction are enough
FAR_TERMS = 4
# With a larger shape than this, SciPy's series for the gamma's lower tail is cut short beyond 4.5 SDs. So the fraction
# takes over at 4.3 SDs, where it needs more terms.
LARGE_SHAPE, LARGE_SHAPE_FAR, LARGE_SHAPE_TERMS = 1e4, 1e-5, 14
# In the skew normal's light tail, Phi(z) - 2 T(z, alpha) has lost over three digits once |z alpha| passes this.
SKEW_CANCELS, SKEW_NODES = 3.5, 14
SKEW_UNDERFLOWS, SKEW_TERMS = 30, 7  # |z|, with a margin before Phi(z) is 0; terms then shrink 50-fold
LOG_2 = math.log(2)


def _fraction(numerator: Callable[[int], Operand], denominator: Callable[[int], Node], terms: int) -> Node:
    """The continued fraction b0 + a1 / (b1 + a2 / (b2 + ...))."""
    value = denominator(terms)
    for m in range(terms, 0, -1):
        value = denominator(m - 1) + numerator(m) / value
    return value


def log_gamma_tail(upper: Node, a: Node, x: Node) -> Node:
    """log Q(a, x) where `upper` holds, and otherwise log P(a, x)."""
    tail = apply("gammainc", a, x, upper)
    is_far = tail < where(upper, FAR, where(a > LARGE_SHAPE, LARGE_SHAPE_FAR, FAR))
    fraction = where(upper, _upper_gamma_fraction(a, x), _lower_gamma_fraction(a, x))
    return where(is_far, a * log(x) - x - apply("lgamma", a) - log(fraction), log(tail))


def _upper_gamma_fraction(a: Node, x: Node) -> Node:
    """Legendre's (DLMF 8.9.2), two steps at a time."""
    return _fraction(lambda m: m * (a - m), lambda m: x - a + (2 * m + 1), FAR_TERMS)


def _lower_gamma_fraction(a: Node, x: Node) -> Node:
    """The limit of the beta's as b grows."""

    def numerator(m: int) -> Node:
        return m * (a + (m - 1)) * square(x / (a + (2 * m - 1)))

    def denominator(m: int) -> Node:
        last = (a + m) / (a + (2 * m + 1)) * (a - x + (2 * m + 1))
        return m + m * x / (a + (2 * m - 1)) + last if m else last

    return _fraction(numerator, denominator, LARGE_SHAPE_TERMS)


def _log_beta_far(a: Node, b: Node, odds: Node) -> Node:
    """The continued fraction of DiDonato and Morris (1992), which keeps its precision when a shape is huge."""
    p, q = apply("inv_logit", odds), apply("inv_logit", -odds)

    def numerator(m: int) -> Node:
        return m * (a + (m - 1)) * (a + b + (m - 1)) * (b - m) * square(p / (a + (2 * m - 1)))

    def denominator(m: int) -> Node:
        last = (a + m) / (a + (2 * m + 1)) * (a * q - b * p + 1 + m * (1 + q))
        return m + m * (b - m) * p / (a + (2 * m - 1)) + last if m else last

    return a * log(p) + b * log(q) - apply("betaln", a, b) - log(_fraction(numerator, denominator, FAR_TERMS))


def log_beta_lower(a: Node, b: Node, odds: Node) -> Node:
    """log I(p; a, b), from the log odds of p, which hold 1 - p as precisely as p."""
    tail = apply("betainc", a, b, odds)
    return where(tail < FAR, _log_beta_far(a, b, odds), log(tail))


def log_t_lower(nu: Node, z: Node) -> Node:
    """The log CDF of Student's t, whose tail is half of I(nu / (nu + z^2); nu / 2, 1 / 2)."""
    tail = apply("t_cdf", nu, z)
    return where(tail < FAR, _log_beta_far(nu / 2, constant(0.5), log(nu) - 2 * log(-z)) - LOG_2, log(tail))


def log_skew_lower(z: Node, alpha: Node) -> Node:
    """The standard skew normal's log CDF.

    For z < 0, the CDF is the integral over t > alpha of exp(-z^2 (1 + t^2) / 2) / (pi (1 + t^2)) (Owen 1956). Those for
    alpha and -alpha add up to 2 Phi(z).
    """
    light = _log_skew_light(z, apply("abs", alpha))
    both = LOG_2 + apply("log_Phi", z)
    skewed = where(alpha > 0, light, both + apply("log1p", -exp(light - both)))
    direct = log(apply("Phi", z) - 2 * apply("owens_t", z, alpha))
    mild = where(z < -SKEW_UNDERFLOWS, _log_skew_mild(z, alpha), direct)
    return where(z * apply("abs", alpha) < -SKEW_CANCELS, skewed, mild)


@cache
def _laguerre() -> list[tuple[float, float]]:
    nodes, weights = np.polynomial.laguerre.laggauss(SKEW_NODES)
    return list(zip(nodes.tolist(), weights.tolist(), strict=True))


def _log_skew_light(z: Node, alpha: Node) -> Node:
    """By Gauss-Laguerre quadrature over u = z^2 (t^2 - alpha^2) / 2."""
    total = constant(0)
    for u, weight in _laguerre():
        t_squared = square(alpha) + 2 * u / square(z)
        total = total + weight / (sqrt(t_squared) * (1 + t_squared))
    return log(total / math.pi) - 2 * log(-z) - square(z) * (1 + square(alpha)) / 2


def _log_skew_mild(z: Node, alpha: Node) -> Node:
    """With s = |z| t, expand 1 / (1 + s^2 / z^2): each term is an incomplete moment of exp(-s^2 / 2)."""
    start = -z * alpha
    moment, edge = math.sqrt(2 * math.pi) * apply("Phi", -start), start * exp(-square(start) / 2)
    total, factor = moment, constant(1)
    for k in range(1, SKEW_TERMS):
        moment, edge, factor = edge + (2 * k - 1) * moment, edge * square(start), -factor / square(z)
        total = total + factor * moment
    return log(total / math.pi) - log(-z) - square(z) / 2
