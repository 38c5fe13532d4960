"""The operations of scalar graphs. Each is one row: its NumPy form, its LLVM form and its derivatives."""

import math
from collections.abc import Callable, Mapping
from enum import Enum, auto

import numpy as np

from bayeswf.compiler.instructions import Instructions, like
from bayeswf.compiler.simd import FARTHEST, TAIL, TAIL_MIDDLE, Value
from bayeswf.core.arrays import Bools, Floats
from bayeswf.core.records import record
from bayeswf.language.functions import ELEMENTWISE, special

type NumpyForm = Callable[..., np.ndarray]


class Rule(Enum):
    """A derivative that is no formula."""

    DIFFERENCE = auto()  # a central difference, for a shape argument whose derivative has no closed form
    PARTNER = auto()  # the other factor of its pair, in a sum of products
    NEVER = auto()  # the operation occurs in derivatives alone, and asking for its own is an error


@record
class Operation:
    """`slopes` names the arguments, and gives the derivative by each as a formula of them and of the result, `out`.

    `llvm` takes `Instructions` and then the arguments. `absorbs` names those arguments that can be infinite or NaN
    while the result is a number, as in exp(log(0)): below them, a derivative may meet zero times infinity.
    """

    numpy: NumpyForm
    llvm: Callable[..., Value]
    slopes: Mapping[str, str | Rule]
    absorbs: str = ""


NEAR_ONE = 9.0  # log odds beyond which a probability has lost four digits of its complement
LGAMMA_LIMIT = 1e300  # beyond it math.lgamma may raise an error, where SciPy's gives infinity
DIGAMMA_SERIES = 1e6  # from here on a difference of digammas would lose six digits, and its series loses none
CONSTANTS = {  # that the slopes may name
    "pi": math.pi,
    "root_2": math.sqrt(2),
    "root_2pi": math.sqrt(2 * math.pi),
    "root_pi": math.sqrt(math.pi),
    "log_root_2pi": math.log(2 * math.pi) / 2,
}


def _language(name: str) -> NumpyForm:
    return ELEMENTWISE[name].apply


def _intrinsic(name: str) -> Callable[..., Value]:
    return lambda code, x: code.intrinsic(name, x)


def _libm(name: str) -> Callable[..., Value]:
    return lambda code, *args: code.libm(name, *args)


def _scipy(name: str) -> Callable[..., Value]:
    return lambda code, *args: code.scipy(name, *args)


def _own(name: str) -> Callable[..., Value]:
    return lambda code, x: code.by_vector_form(name, x)


def _comparison(relation: str) -> Operation:
    return Operation(
        _language(relation), lambda code, a, b: code.number(code.holds(a, relation, b)), {"a": "0", "b": "0"}, "a b"
    )


def _where(condition: Floats, first: Floats, second: Floats | float) -> Floats:
    """A small condition that is the same throughout picks a whole array, with no copy.

    One that is the same in every draw picks whole rows, which is several times quicker than cell by cell.
    """
    if np.size(condition) < max(np.size(first), np.size(second)) and (np.all(condition) or not np.any(condition)):
        return first if np.all(condition) else np.asarray(second)
    if np.shape(condition)[1:] == (1,) and np.shape(first) == np.shape(second) and np.shape(first)[:-1] == (1,):
        return np.vstack([first, second]).take(np.where(condition[:, 0], 0, 1), axis=0)
    return np.where(condition, first, second)


def _dot(*pairs: Floats) -> Floats:
    """The sum of coefficients, each of one row, times columns."""
    weights, columns = (np.broadcast_arrays(*pairs[start::2]) for start in (0, 1))
    if columns[0].ndim < 2 or columns[0].shape[1] > 1 or len(weights[0]) > 1:
        return np.asarray(sum(weight * column for weight, column in zip(weights, columns, strict=True)))
    return np.hstack(columns) @ np.vstack(weights)


def _lgamma(x: Floats) -> Floats:
    """A prior's constant is one number, which is no reason to import SciPy."""
    if np.size(x) == 1 and 0 < np.ravel(x)[0] < LGAMMA_LIMIT:
        return np.full_like(x, math.lgamma(np.ravel(x)[0]))
    return _language("lgamma")(x)


_FEW_VALUES = 100_000  # our own polynomial does so many in a small part of the time that scipy.special takes to import


def _log_phi(x: Floats) -> Floats:
    """Every run takes the CDF of its rows at a few draws, and a normal model needs nothing else of SciPy."""
    if np.size(x) > _FEW_VALUES:
        return special("log_ndtr")(x)
    factor, exponent = np.where(x == 0, 0.5, _normal_tail_factor(np.abs(x))), -0.5 * np.square(x)
    return np.where(x < 0, np.log(factor) + exponent, np.log1p(-factor * np.exp(exponent)))


def _normal_tail_factor(z: Floats) -> Floats:
    """exp(z^2 / 2) Phi(-z) for z >= 0, as compiled code has it, which spares the import of SciPy."""
    z = np.minimum(z, FARTHEST)
    folded, total = (z - TAIL_MIDDLE) / (z + TAIL_MIDDLE), np.zeros_like(z)
    for coefficient in reversed(TAIL):
        total *= folded
        total += coefficient
    return total / (z + 1)


def _either(test: Bools, first: NumpyForm, second: NumpyForm, *args: Floats) -> Floats:
    """`where(test, first(*args), second(*args))`, with each function run on its own elements alone."""
    test, *arrays = np.broadcast_arrays(test, *args)
    if test.all():
        return first(*arrays)
    if not test.any():
        return second(*arrays)
    result = np.empty(test.shape)
    for function, chosen in ((first, test), (second, ~test)):
        result[chosen] = function(*(array[chosen] for array in arrays))
    return result


def _gammainc(a: Floats, x: Floats, upper: Floats) -> Floats:
    """The regularised incomplete gamma function: P(a, x), or with `upper` its complement Q(a, x)."""
    return _either(upper != 0, special("gammaincc"), special("gammainc"), a, x)


def _gammainc_llvm(code: Instructions, a: Value, x: Value, upper: Value) -> Value:
    return code.scipy_either(code.true(upper), ("gammaincc", a, x), ("gammainc", a, x))


def _betainc(a: Floats, b: Floats, odds: Floats) -> Floats:
    """The regularised incomplete beta function at inv_logit(odds). SciPy's complement is ten times slower."""

    def direct(a: Floats, b: Floats, odds: Floats) -> Floats:
        return special("betainc")(a, b, special("expit")(odds))

    def complement(a: Floats, b: Floats, odds: Floats) -> Floats:
        return special("betaincc")(b, a, special("expit")(-odds))

    return _either(odds > NEAR_ONE, complement, direct, a, b, odds)


def _betainc_llvm(code: Instructions, a: Value, b: Value, odds: Value) -> Value:
    direct, complement = ("betainc", a, b, code.inv_logit(odds)), ("betaincc", b, a, code.inv_logit(code.negate(odds)))
    return code.scipy_either(code.holds(odds, ">", NEAR_ONE), complement, direct)


def _digamma_gap(x: str, step: str) -> str:
    """digamma(x) - digamma(x + step), by its series where x is so large that the two would cancel."""
    series = f"-log1p({step} / {x}) - {step} / (2 * {x} * ({x} + {step}))"
    return f"where({x} > {DIGAMMA_SERIES}, {series}, digamma({x}) - digamma({x} + {step}))"


_NORMAL_DENSITY = "exp(-0.5 * x^2 - log_root_2pi)"
_GAMMA_DENSITY = "where(0 < x < 1 / 0, exp((a - 1) * log(x) - x - lgamma(a)), 0)"
_T_DENSITY = "exp(-(nu + 1) / 2 * log1p(x^2 / nu) - betaln(nu / 2, 0.5)) / sqrt(nu)"
_BETA_DENSITY = "exp(-a * softplus(-odds) - b * softplus(odds) - betaln(a, b))"  # of the log odds

# Where a slope is infinite and the value is not, as that of sqrt at 0, it is taken as 0. The argument is then either 0
# whatever the parameters are, as at a dose of 0, so that 0 is right; or on a set of no volume, where any slope serves.
# fmt: off
OPERATIONS: dict[str, Operation] = {
    "+": Operation(np.add, Instructions.add, {"a": "1", "b": "1"}),
    "-": Operation(np.subtract, Instructions.subtract, {"a": "1", "b": "-1"}),
    "*": Operation(np.multiply, Instructions.multiply, {"a": "b", "b": "a"}),
    "/": Operation(np.divide, Instructions.divide, {"a": "1 / b", "b": "-out / b"}, "b"),
    "^": Operation(
        np.power, _libm("pow"),
        {"x": "where(x == 0, p == 1, scaled(out, scaled(p, 1 / x)))",
         "p": "where(x == 0, 0, scaled(out, log(x)))"}, "x p"),
    "neg": Operation(np.negative, Instructions.negate, {"x": "-1"}),
    "square": Operation(np.square, lambda code, x: code.multiply(x, x), {"x": "2 * x"}),
    "dot": Operation(_dot, Instructions.dot, {"factor": Rule.PARTNER}),
    # A product that is 0 wherever its weight is, whatever the other factor.
    "scaled": Operation(
        lambda weight, x: np.where(weight == 0, 0.0, weight * x),
        lambda code, weight, x: code.where(weight, code.multiply(weight, x), like(x, 0)),
        {"weight": "x", "x": "weight"}, "x"),

    **{relation: _comparison(relation) for relation in ("<", "<=", ">", ">=", "==", "!=")},
    "&": Operation(
        _language("&"), lambda code, a, b: code.number(code.builder.and_(code.true(a), code.true(b))),
        {"a": "0", "b": "0"}, "a b"),
    "|": Operation(
        _language("|"), lambda code, a, b: code.number(code.builder.or_(code.true(a), code.true(b))),
        {"a": "0", "b": "0"}, "a b"),
    "not": Operation(_language("not"), lambda code, x: code.number(code.holds(x, "==", 0)), {"x": "0"}, "x"),
    "where": Operation(_where, Instructions.where, {"test": "0", "a": "test != 0", "b": "not test"}, "test a b"),
    # The test of a `where` whose second branch is right everywhere, and whose first is quicker where the test holds.
    "shortcut": Operation(
        lambda test: np.not_equal(test, 0) * 1.0, lambda code, test: code.number(code.true(test)),
        {"test": "0"}, "test"),
    # NaN unless `ok` holds.
    "check": Operation(
        lambda x, ok: _where(ok, x, np.nan), lambda code, x, ok: code.where(ok, x, like(x, math.nan)),
        {"x": "1", "ok": "0"}, "ok"),
    "min": Operation(np.minimum, lambda code, a, b: code.extreme(a, "<", b), {"a": "a < b", "b": "a >= b"}, "a b"),
    "max": Operation(np.maximum, lambda code, a, b: code.extreme(a, ">", b), {"a": "a > b", "b": "a <= b"}, "a b"),
    "abs": Operation(np.abs, _intrinsic("fabs"), {"x": "sign(x)"}),
    "sign": Operation(np.sign, Instructions.sign, {"x": "0"}, "x"),
    "floor": Operation(np.floor, _intrinsic("floor"), {"x": "0"}),

    "sqrt": Operation(np.sqrt, _intrinsic("sqrt"), {"x": "where(x == 0, 0, 0.5 / out)"}),
    "exp": Operation(np.exp, _intrinsic("exp"), {"x": "out"}, "x"),
    "expm1": Operation(np.expm1, _libm("expm1"), {"x": "exp(x)"}, "x"),
    "log": Operation(np.log, _intrinsic("log"), {"x": "1 / x"}),
    "log1p": Operation(np.log1p, _libm("log1p"), {"x": "1 / (1 + x)"}),
    "log1mexp": Operation(
        lambda x: np.where(x < -math.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))), Instructions.log1mexp,
        {"x": "exp(x) / expm1(x)"}, "x"),
    "softplus": Operation(
        lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))), Instructions.softplus, {"x": "inv_logit(x)"}, "x"),
    "inv_logit": Operation(_language("inv_logit"), Instructions.inv_logit, {"x": "out * (1 - out)"}, "x"),
    "sin": Operation(np.sin, _intrinsic("sin"), {"x": "cos(x)"}),
    "cos": Operation(np.cos, _intrinsic("cos"), {"x": "-sin(x)"}),
    "tanh": Operation(np.tanh, _libm("tanh"), {"x": "1 - out^2"}, "x"),
    "atan": Operation(np.arctan, _libm("atan"), {"x": "1 / (1 + x^2)"}, "x"),

    "lgamma": Operation(_lgamma, _scipy("gammaln"), {"x": "digamma(x)"}),
    "digamma": Operation(special("psi"), _scipy("psi"), {"x": Rule.NEVER}),
    "betaln": Operation(
        special("betaln"), _scipy("betaln"), {"a": _digamma_gap("a", "b"), "b": _digamma_gap("b", "a")}),
    "erf": Operation(special("erf"), _libm("erf"), {"x": "2 / root_pi * exp(-x^2)"}, "x"),
    "Phi": Operation(special("ndtr"), _own("ndtr"), {"x": _NORMAL_DENSITY}, "x"),
    # Far to the left, the ratio's exponent is a difference of huge numbers, and its series is exact to rounding.
    "log_Phi": Operation(
        _log_phi, _own("log_ndtr"),
        {"x": "where(x < -300, -x - (1 - 2 / x^2) / x, exp(-0.5 * x^2 - log_root_2pi - out))"}, "x"),
    "normal_tail_factor": Operation(
        _normal_tail_factor, _own("normal_tail_factor"),
        {"z": "where(z < 1e4, z * out - 1 / root_2pi, -root_2pi * out^2)"}, "z"),
    "i0e": Operation(special("i0e"), _scipy("i0e"), {"x": "i1e(x) - sign(x) * out"}, "x"),
    "i1e": Operation(special("i1e"), _scipy("i1e"), {"x": Rule.NEVER}, "x"),
    "owens_t": Operation(
        special("owens_t"), _scipy("owens_t"),
        {"x": f"-0.5 * scaled({_NORMAL_DENSITY}, erf(scaled(x, a) / root_2))",
         "a": "exp(-0.5 * scaled(x^2, 1 + a^2)) / (2 * pi * (1 + a^2))"}, "x a"),
    "gammainc": Operation(
        _gammainc, _gammainc_llvm,
        {"a": Rule.DIFFERENCE, "x": f"where(upper, -1, 1) * {_GAMMA_DENSITY}", "upper": "0"}, "a x upper"),
    "betainc": Operation(
        _betainc, _betainc_llvm, {"a": Rule.DIFFERENCE, "b": Rule.DIFFERENCE, "odds": _BETA_DENSITY}, "a b odds"),
    "t_cdf": Operation(special("stdtr"), _scipy("stdtr"), {"nu": Rule.DIFFERENCE, "x": _T_DENSITY}, "nu x"),
}
# fmt: on
