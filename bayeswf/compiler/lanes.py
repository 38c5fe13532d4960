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
_HUGE = 1e150  # whose square is still a number


@record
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


def _power(code: Instructions, x: Value, p: Value) -> Value:
    power = code.intrinsic("exp", code.multiply(p, code.intrinsic("log", x)))
    return code.builder.select(code.holds(x, "==", 1), x, power)


# By the names that libm and SciPy give them.
FORMS = {
    "gammaln": VectorForm(_lgamma, low=1 / _HUGE),
    "pow": VectorForm(_power, low=0),
}
