"""exp, log and log1p on vectors of doubles, to a few units in the last place. libm has them for scalars only."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

type Value = Any  # llvmlite has no annotations
type Kind = Any  # an LLVM type

LANES = 4  # one AVX2 register, or two of ARM's
DOUBLES, LONGS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(64), LANES)
FUSED = ("contract",)  # the flag that lets a product and a sum become one instruction

_ROUNDER = 1.5 * 2**52  # adding this rounds to a whole number, and leaves that number in the low bits
_LOG2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LOG2_LOW = 1.9082149292705877e-10  # log(2) - _LOG2_HIGH, beyond the precision of math.log(2)
_FRACTION_BITS, _BIAS = 52, 1023  # of a double, whose exponent lies above its fraction and has this added
_EXP_RANGE = 750  # exp is 0 below minus this, and infinite above it
_EXP_TERMS, _ATANH_TERMS = 14, 11  # after which each series is exact to rounding, over the range on which it is used
_TINY, _LIFT = 2.0**-1000, 100  # a smaller number may lack its leading bit, so it is first raised by this power of 2


def _all(number: float) -> Value:
    return ir.Constant(DOUBLES, [float(number)] * LANES)


def _bits(number: int) -> Value:
    return ir.Constant(LONGS, [number] * LANES)


def _multiply_add(builder: ir.IRBuilder, x: Value, y: Value, z: Value) -> Value:
    return builder.fadd(builder.fmul(x, y, flags=FUSED), z, flags=FUSED)


def polynomial(builder: ir.IRBuilder, x: Value, coefficients: Sequence[float]) -> Value:
    """By Estrin's scheme, whose steps do not wait for each other."""
    terms = list(map(_all, coefficients))
    while len(terms) > 1:
        odd_one = terms[-1:] if len(terms) % 2 else []
        terms = [_multiply_add(builder, high, x, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms += odd_one
        x = builder.fmul(x, x)
    return terms[0]


def _rounded(builder: ir.IRBuilder, x: Value, factor: float) -> Value:
    return builder.fsub(_multiply_add(builder, x, _all(factor), _all(_ROUNDER)), _all(_ROUNDER))


def exp(builder: ir.IRBuilder, x: Value) -> Value:
    """2^k exp(r). The power of two comes in halves, so that it overflows and underflows as the result should."""
    for test, limit in (("<", -_EXP_RANGE), (">", _EXP_RANGE)):
        x = builder.select(builder.fcmp_ordered(test, x, _all(limit)), _all(limit), x)
    k = _rounded(builder, x, 1 / math.log(2))
    rest = _multiply_add(builder, k, _all(-_LOG2_LOW), _multiply_add(builder, k, _all(-_LOG2_HIGH), x))
    result = polynomial(builder, rest, [1 / math.factorial(n) for n in range(_EXP_TERMS)])
    half = _rounded(builder, k, 0.5)
    for power in (half, builder.fsub(k, half)):
        exponent = builder.bitcast(builder.fadd(power, _all(_ROUNDER + _BIAS)), LONGS)
        result = builder.fmul(result, builder.bitcast(builder.shl(exponent, _bits(_FRACTION_BITS)), DOUBLES))
    return result


def _is_ordinary(builder: ir.IRBuilder, x: Value) -> Value:
    return builder.and_(builder.fcmp_ordered(">", x, _all(0)), builder.fcmp_ordered("<", x, _all(math.inf)))


def log(builder: ir.IRBuilder, x: Value) -> Value:
    """k log(2) + 2 atanh(s), where x = 2^k m, m is within a factor sqrt(2) of 1, and s = (m - 1) / (m + 1)."""
    tiny = builder.fcmp_ordered("<", x, _all(_TINY))
    bits = builder.bitcast(builder.select(tiny, builder.fmul(x, _all(2.0**_LIFT)), x), LONGS)
    one, root = (int(np.float64(number).view(np.int64)) for number in (1, math.sqrt(0.5)))
    biased = builder.lshr(builder.add(bits, _bits(one - root)), _bits(_FRACTION_BITS))
    m = builder.bitcast(builder.sub(builder.add(bits, _bits(one)), builder.shl(biased, _bits(_FRACTION_BITS))), DOUBLES)
    whole = 2.0**_FRACTION_BITS  # from here on, a double's low bits count whole numbers
    k = builder.bitcast(builder.or_(biased, builder.bitcast(_all(whole), LONGS)), DOUBLES)
    k = builder.fsub(k, builder.select(tiny, _all(whole + _BIAS + _LIFT), _all(whole + _BIAS)))
    s = builder.fdiv(builder.fsub(m, _all(1)), builder.fadd(m, _all(1)))
    series = polynomial(builder, builder.fmul(s, s), [2 / (2 * n + 1) for n in range(_ATANH_TERMS)])
    result = _multiply_add(builder, s, series, builder.fmul(k, _all(math.log(2))))
    edge = builder.select(builder.fcmp_ordered("==", x, _all(0)), _all(-math.inf), x)
    edge = builder.select(builder.fcmp_ordered("<", x, _all(0)), _all(math.nan), edge)
    return builder.select(_is_ordinary(builder, x), result, edge)


def log1p(builder: ir.IRBuilder, x: Value) -> Value:
    """log(1 + x), with what rounding took from the sum put back."""
    total = builder.fadd(_all(1), x)
    lost = builder.fdiv(builder.fsub(x, builder.fsub(total, _all(1))), total)
    return builder.fadd(log(builder, total), builder.select(_is_ordinary(builder, total), lost, _all(0)))


FUNCTIONS = {"exp": exp, "log": log, "log1p": log1p}
