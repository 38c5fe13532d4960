"""The sum of `log(1 - theta * x)` over each row of x, for many thetas: nearly all the work of fitting a Pareto tail."""

import ctypes
from collections.abc import Callable
from functools import cache, reduce

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit, simd
from bayeswf.compiler.emit import LONG, POINTER, Writer
from bayeswf.compiler.instructions import DOUBLE, like
from bayeswf.core.arrays import Floats

FACTORS = 24  # in each logarithm. Their product is a number unless most of a tail spans 12 orders of magnitude
GROUP = FACTORS * simd.LANES
_SIGNATURE = ir.FunctionType(ir.VoidType(), [LONG] * 3 + [POINTER] * 3)  # units, thetas, groups; theta, x, sums


def sum_of_logs(theta: Floats, x: Floats) -> Floats:
    """Units by thetas, from `theta` of that shape and `x` of units by values. NaN where a product overflows."""
    if len(theta) != len(x):
        raise ValueError("each unit needs its thetas")
    groups = -(-x.shape[1] // GROUP)
    padded = np.zeros((len(x), groups * GROUP))
    padded[:, : x.shape[1]] = x
    theta, sums = np.ascontiguousarray(theta, dtype=np.float64), np.empty(theta.shape)
    _function()(*theta.shape, groups, theta.ctypes.data, padded.ctypes.data, sums.ctypes.data)
    return np.where(np.isinf(sums), np.nan, sums)


@cache
def _function() -> Callable[..., None]:
    kind = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3, *[ctypes.c_void_p] * 3)
    return kind(jit.load("log sums", "", _source).address("log_sums"))


def _source() -> str:
    out = Writer(ir.Module(), "log_sums", _SIGNATURE)
    builder = out.builder
    units, thetas, groups, theta, x, sums = out.function.args
    with out.loop(units) as unit, out.loop(thetas) as step:
        at = builder.add(builder.mul(unit, thetas), step)
        slope, total = out.spread(out.read(theta, at)), out.accumulator(simd.DOUBLES)
        with out.loop(groups) as group:
            start = out.cell(x, builder.mul(builder.add(builder.mul(unit, groups), group), LONG(GROUP)))
            factors = []
            for k in range(FACTORS):
                values = builder.load(out.cell(start, k * simd.LANES), align=8, typ=simd.DOUBLES)
                factors.append(out.subtract(like(values, 1), out.multiply(slope, values)))
            while len(factors) > 1:  # in pairs, so that few products wait for each other
                factors = [*factors[2:], out.multiply(*factors[:2])]
            out.add_to(total, out.intrinsic("log", factors[0]))
        out.write(sums, at, reduce(out.add, out.lanes(builder.load(total, typ=simd.DOUBLES)), DOUBLE(0)))
    builder.ret_void()
    return str(out.module)
