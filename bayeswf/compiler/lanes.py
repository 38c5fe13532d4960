"""Special functions on vectors of doubles, for the arguments that densities usually meet.

libm and SciPy take one number at a time, and five to ten times as long. These are good to about 1e-14 absolutely, or
relatively where the result exceeds 1: enough for a log density, but not for a ratio of two tiny results.
"""

import math
from collections.abc import Callable

from bayeswf.compiler import simd
from bayeswf.compiler.instructions import Instructions, like
from bayeswf.compiler.simd import Value
from bayeswf.core.records import record

_STIRLING_FROM = 10  # where the terms of its series that follow `_STIRLING` are below rounding
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
_DIGAMMA = tuple((2 * k + 1) * term for k, term in enumerate((*_STIRLING, 1 / 156)))  # of its derivative
_HUGE = 1e150  # whose square is still a number


@record
class VectorForm:
    """`apply` holds where its first argument is strictly between `low` and `high`."""

    apply: Callable[..., Value]
    low: float = -_HUGE
    high: float = _HUGE


def _moved_up(code: Instructions, x: Value) -> tuple[Value, Value, Value]:
    """Where Stirling's series is taken: x + n for a small x, with x (x + 1) ... (x + n - 1) and its derivative.

    Any other x stays, with 1 and 0. The factors are paired from both ends, which halves their number.
    """
    last, select = _STIRLING_FROM - 1, code.builder.select
    outermost = code.multiply(x, code.add(x, like(x, last)))
    product, slope = outermost, like(x, 1)
    for k in range(1, _STIRLING_FROM // 2):
        pair = code.add(outermost, like(x, k * (last - k)))
        product, slope = code.multiply(product, pair), code.add(code.multiply(slope, pair), product)
    slope = code.multiply(slope, code.add(code.add(x, x), like(x, last)))
    is_small, moved = code.holds(x, "<", _STIRLING_FROM), code.add(x, like(x, _STIRLING_FROM))
    return select(is_small, moved, x), select(is_small, product, like(x, 1)), select(is_small, slope, like(x, 0))


def _lgamma(code: Instructions, x: Value) -> Value:
    z, product, _ = _moved_up(code, x)
    inverse = code.divide(like(x, 1), z)
    series = code.multiply(inverse, simd.polynomial(code.builder, code.multiply(inverse, inverse), _STIRLING))
    leading = code.subtract(code.multiply(code.subtract(z, like(x, 0.5)), code.intrinsic("log", z)), z)
    at_z = code.add(leading, code.add(series, like(x, math.log(2 * math.pi) / 2)))
    return code.subtract(at_z, code.intrinsic("log", product))


def _digamma(code: Instructions, x: Value) -> Value:
    z, product, slope = _moved_up(code, x)
    inverse = code.divide(like(x, 1), z)
    series = code.multiply(inverse, simd.polynomial(code.builder, code.multiply(inverse, inverse), _DIGAMMA))
    at_z = code.subtract(code.intrinsic("log", z), code.multiply(inverse, code.add(series, like(x, 0.5))))
    return code.subtract(at_z, code.divide(slope, product))


def _power(code: Instructions, x: Value, p: Value) -> Value:
    """A whole power of a whole number is rounded, since it may be a count: 2^3 must not fall short of 8."""
    power = code.intrinsic("exp", code.multiply(p, code.intrinsic("log", x)))
    whole_x, whole_p = (
        code.holds(each, "==", code.intrinsic("floor", code.intrinsic("fabs", each))) for each in (x, p)
    )
    rounded = code.intrinsic("floor", code.add(power, like(x, 0.5)))
    power = code.builder.select(code.builder.and_(whole_x, whole_p), rounded, power)
    return code.builder.select(code.holds(x, "==", 1), x, power)


# By the names that libm and SciPy give them.
FORMS = {
    "gammaln": VectorForm(_lgamma, low=1 / _HUGE),
    "psi": VectorForm(_digamma, low=1 / _HUGE),
    "pow": VectorForm(_power, low=0),
}
