"""The commonest functions on vectors of doubles, to a few units in the last place. libm has them for scalars only."""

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

_WIDE_ATANH_TERMS = 16  # likewise, up to a third
_EXPM1_RANGE = math.log(2) / 2  # that of exp's own series. Beyond it, taking 1 from exp loses under two bits
FARTHEST = 1e200  # SDs: the square of this is infinite, and the rest of the normal tail still finite

# (1 + z) exp(z^2 / 2) Phi(-z) for z >= 0, to 1e-17, as a polynomial in (z - TAIL_MIDDLE) / (z + TAIL_MIDDLE).
# The form is Shepherd and Laframboise's (1981), and the coefficients are from mpmath's `chebyfit`.
TAIL_MIDDLE = 5
# fmt: off
TAIL = (
    0.46151582985003775, -0.09155228183400893, 0.03103036842596369, 0.010002352385220747, -0.02640104296630763,
    0.02453696324390185, -0.015170415402525146, 0.006522000665119207, -0.0016760723444742157, 7.79161509574746e-06,
    0.00018233414474988366, -5.3607652870422455e-05, -9.896096712884401e-06, 9.060011716331432e-06,
    -7.034836922559561e-08, -1.3077682743993444e-06, 1.2788049453963476e-07, 1.9663442631365685e-07,
    -2.6287875968785754e-08, -3.120147211148555e-08, 3.628068239922474e-09, 4.500725392483699e-09,
    -2.8233272215198033e-10, -3.988633859076362e-10,
)
# fmt: on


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


def log1p_within_one(builder: ir.IRBuilder, x: Value) -> Value:
    """For x from 0 to 1, as 2 atanh(x / (2 + x)), which needs no reduction of its range."""
    s = builder.fdiv(x, builder.fadd(_all(2), x))
    return builder.fmul(s, polynomial(builder, builder.fmul(s, s), [2 / (2 * n + 1) for n in range(_WIDE_ATANH_TERMS)]))


def expm1(builder: ir.IRBuilder, x: Value) -> Value:
    series = polynomial(builder, x, [1 / math.factorial(n + 1) for n in range(_EXP_TERMS)])
    is_small = builder.fcmp_ordered("<", builder.fmul(x, x), _all(_EXPM1_RANGE**2))
    return builder.select(is_small, builder.fmul(x, series), builder.fsub(exp(builder, x), _all(1)))


def normal_tail_factor(builder: ir.IRBuilder, z: Value) -> Value:
    """exp(z^2 / 2) Phi(-z), for z >= 0."""
    z = builder.select(builder.fcmp_ordered(">", z, _all(FARTHEST)), _all(FARTHEST), z)
    folded = builder.fdiv(builder.fsub(z, _all(TAIL_MIDDLE)), builder.fadd(z, _all(TAIL_MIDDLE)))
    return builder.fdiv(polynomial(builder, folded, TAIL), builder.fadd(z, _all(1)))


def _normal_tail(builder: ir.IRBuilder, x: Value) -> tuple[Value, Value, Value]:
    """Whether x is negative; and the smaller tail at x, as a factor and an exponent."""
    is_left = builder.fcmp_ordered("<", x, _all(0))
    z = builder.select(is_left, builder.fneg(x), x)
    factor = normal_tail_factor(builder, z)
    factor = builder.select(builder.fcmp_ordered("==", z, _all(0)), _all(0.5), factor)  # to the last bit
    return is_left, factor, builder.fmul(builder.fmul(z, _all(-0.5)), z)


def ndtr(builder: ir.IRBuilder, x: Value) -> Value:
    is_left, factor, exponent = _normal_tail(builder, x)
    tail = builder.fmul(factor, exp(builder, exponent))
    return builder.select(is_left, tail, builder.fsub(_all(1), tail))


def log_ndtr(builder: ir.IRBuilder, x: Value) -> Value:
    """One logarithm serves both sides. On the right, what rounding took from its argument is put back."""
    is_left, factor, exponent = _normal_tail(builder, x)
    tail = builder.fmul(factor, exp(builder, exponent))
    rest = builder.fsub(_all(1), tail)
    lost = builder.fsub(builder.fsub(_all(1), rest), tail)
    logarithm = log(builder, builder.select(is_left, factor, rest))
    return builder.fadd(logarithm, builder.select(is_left, exponent, lost))


FUNCTIONS = {each.__name__: each for each in (exp, expm1, log, log1p, ndtr, log_ndtr, normal_tail_factor)}
