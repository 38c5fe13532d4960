"""Special functions on vectors of doubles, for the arguments that densities usually meet.

libm and SciPy take one number at a time, and five to ten times as long. These are good to about 1e-14 absolutely, or
relatively where the result exceeds 1: enough for a log density, but not for a ratio of two tiny results.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from bayeswf.compiler import simd
from bayeswf.compiler.instructions import Instructions, like
from bayeswf.compiler.simd import Value

_STIRLING_FROM = 10  # where the terms of its series that follow `_STIRLING` are below rounding
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
_ERFCX_PIVOT, _ERFCX_DEGREE = 3.75, 22  # of Shepherd and Laframboise (1981), who show that this is exact to rounding
_EXPM1_SERIES, _EXPM1_TERMS = 0.35, 13  # beyond the first, exp(x) - 1 loses under two bits
_HUGE = 1e150  # whose square is still a number


@dataclass(frozen=True)
class VectorForm:
    """`apply` holds where its first argument is strictly between `low` and `high`."""

    apply: Callable[..., Value]
    low: float = -_HUGE
    high: float = _HUGE


def _lgamma(code: Instructions, x: Value) -> Value:
    """Stirling's series, at a small x moved up by lgamma(x) = lgamma(x + n) - log(x (x + 1) ... (x + n - 1))."""
    is_small, rising = code.holds(x, "<", _STIRLING_FROM), x
    for step in range(1, _STIRLING_FROM):
        rising = code.multiply(rising, code.add(x, like(x, step)))
    z = code.builder.select(is_small, code.add(x, like(x, _STIRLING_FROM)), x)
    inverse = code.divide(like(x, 1), z)
    series = code.multiply(inverse, simd.polynomial(code.builder, code.multiply(inverse, inverse), _STIRLING))
    leading = code.subtract(code.multiply(code.subtract(z, like(x, 0.5)), code.intrinsic("log", z)), z)
    moved = code.intrinsic("log", code.builder.select(is_small, rising, like(x, 1)))
    return code.subtract(code.add(leading, code.add(series, like(x, math.log(2 * math.pi) / 2))), moved)


@cache
def _erfcx_coefficients() -> list[float]:
    """Of (1 + 2 z) erfcx(z), in powers of t = (z - pivot) / (z + pivot)."""
    from scipy.special import erfcx

    def function(t: Any) -> Any:
        z = _ERFCX_PIVOT * (1 + t) / (1 - t)
        return (1 + 2 * z) * erfcx(z)

    chebyshev = np.polynomial.chebyshev
    return list(chebyshev.cheb2poly(chebyshev.chebinterpolate(function, _ERFCX_DEGREE)))


def _normal_tail(code: Instructions, x: Value) -> tuple[Value, Value]:
    """Phi(-|x|), as a factor and an exponent."""
    z = code.multiply(code.intrinsic("fabs", x), like(x, math.sqrt(0.5)))
    t = code.divide(code.subtract(z, like(x, _ERFCX_PIVOT)), code.add(z, like(x, _ERFCX_PIVOT)))
    divisor = code.add(like(x, 2), code.multiply(z, like(x, 4)))
    factor = code.divide(simd.polynomial(code.builder, t, _erfcx_coefficients()), divisor)
    return factor, code.multiply(code.multiply(x, x), like(x, -0.5))


def _phi(code: Instructions, x: Value) -> Value:
    factor, exponent = _normal_tail(code, x)
    tail = code.multiply(factor, code.intrinsic("exp", exponent))
    return code.builder.select(code.holds(x, "<", 0), tail, code.subtract(like(x, 1), tail))


def _log_phi(code: Instructions, x: Value) -> Value:
    """One logarithm serves both sides. On the right it is log1p, with what rounding took from 1 - tail put back."""
    factor, exponent = _normal_tail(code, x)
    tail = code.multiply(factor, code.intrinsic("exp", exponent))
    rest, is_left = code.builder.fsub(like(x, 1), tail), code.holds(x, "<", 0)
    lost = code.divide(code.builder.fsub(code.builder.fsub(like(x, 1), rest), tail), rest)
    logarithm = code.intrinsic("log", code.builder.select(is_left, factor, rest))
    return code.add(logarithm, code.builder.select(is_left, exponent, lost))


def _expm1(code: Instructions, x: Value) -> Value:
    series = simd.polynomial(code.builder, x, [1 / math.factorial(n + 1) for n in range(_EXPM1_TERMS)])
    is_small = code.holds(code.intrinsic("fabs", x), "<", _EXPM1_SERIES)
    return code.builder.select(is_small, code.multiply(x, series), code.subtract(code.intrinsic("exp", x), like(x, 1)))


def _power(code: Instructions, x: Value, p: Value) -> Value:
    power = code.intrinsic("exp", code.multiply(p, code.intrinsic("log", x)))
    return code.builder.select(code.holds(x, "==", 1), x, power)


# By the names that libm and SciPy give them.
FORMS = {
    "gammaln": VectorForm(_lgamma, low=1 / _HUGE),
    "ndtr": VectorForm(_phi),
    "log_ndtr": VectorForm(_log_phi),
    "expm1": VectorForm(_expm1),
    "pow": VectorForm(_power, low=0),
}
