"""Every operation and rewrite of the compiler: NumPy against LLVM against finite differences, at the edges too."""

import ast
import inspect
import itertools
import os
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from compiling import by_llvm, by_numpy, inputs

from bayeswf.compiler import graph
from bayeswf.compiler.derivative import gradient, partial
from bayeswf.compiler.formulas import formula, operation
from bayeswf.compiler.graph import Node, apply, constant
from bayeswf.compiler.interpret import run
from bayeswf.compiler.operations import OPERATIONS, Rule
from bayeswf.language.distributions import template
from bayeswf.language.functions import ELEMENTWISE
from bayeswf.language.syntax import Call, Name

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EDGES = [0.0, np.nan, np.inf, -np.inf, 1.0, -1.5]
REAL, OTHER, POSITIVE = [-3.1, -0.4, 0.7, 2.6], [-1.9, 0.3, 4.2], [0.02, 0.7, 2.6, 31.0]

# For each operation, values of each argument at which it is smooth. Every combination is tried.
SMOOTH = {
    **dict.fromkeys(["+", "-", "*", "/", "scaled", "min", "max", "owens_t"], (REAL, OTHER)),
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!=", "&", "|", "check"], (REAL, OTHER)),
    **dict.fromkeys(["neg", "square", "not", "abs", "sign", "floor", "exp", "expm1", "softplus"], (REAL,)),
    **dict.fromkeys(["inv_logit", "sin", "cos", "tanh", "atan", "erf", "Phi", "i0e", "i1e"], (REAL,)),
    **dict.fromkeys(["sqrt", "log", "log1p", "lgamma", "digamma"], (POSITIVE,)),
    "shortcut": (REAL,),
    "normal_tail_factor": ([*POSITIVE, 900, 3e4, 1e12],),
    "betaln": ([*POSITIVE, 1e8], POSITIVE),
    "gammainc": (POSITIVE, POSITIVE, [0, 1]),
    "^": (POSITIVE, OTHER),
    "dot": (REAL, OTHER, [0.3], [-2.0]),
    "where": (REAL, OTHER, OTHER),
    "log1mexp": ([-40, -3, -0.2, -1e-9],),
    "log_Phi": ([-1e9, -301, -299, -40, *REAL],),
    "betainc": (POSITIVE, POSITIVE, [-30, *REAL, 8.9, 9.1, 50]),
    "t_cdf": (POSITIVE, [-1e4, *REAL]),
}

# Each rewrite: a formula that sets it off, and a point at which the formula as written would lose its precision.
REWRITES = {
    **dict.fromkeys(["I(x)", "log10(x)", "logit(x)", "rounded(x)"]),
    **dict.fromkeys(["x + 0", "minus(x, 0)", "0 + x", "minus(0, x)", "- -x"]),
    **dict.fromkeys(["x * 1", "x / 1", "x^1", "1 * x", "x^2", "x^-2", "check(x, 1)", "1 / (1 / x)"]),
    **dict.fromkeys(["scaled(x, 1)", "scaled(2, x)", "scaled(0, x)", "scaled(x, 3)"]),
    **dict.fromkeys(["where(1, x, y)", "where(0, x, y)", "1 & x", "x & 1", "1 & (x < y)"]),
    **dict.fromkeys(["where(x < y, -x, -y)", "where(x < y, softplus(x), softplus(y))"]),
    **dict.fromkeys(["where(x < y, log_Phi(x), log_Phi(y))"]),
    **dict.fromkeys(["check(x, exp(x) >= 0)", "check(x, inv_logit(x) >= 0)", "check(x, Phi(x) >= 0)"]),
    **dict.fromkeys(["check(x, inv_logit(x) <= 1)", "check(x, Phi(x) <= 1)"]),
    "log(exp(x))": 800,
    "log(inv_logit(x))": -800,
    "log(Phi(x))": -50,
    "log(-expm1(x))": -50,
    "log(1 + erf(x))": -12,
    "log(1 + x)": 1e-30,
    "log1p(exp(x))": 800,
    "log1p(-inv_logit(x))": 50,
    "log1p(-Phi(x))": 12,
    "log1p(- -expm1(x))": None,
    "1 - inv_logit(x)": 50,
    "1 - Phi(x)": 12,
    "minus(1, -expm1(x))": -50,
}
EXACT = {
    **{name: getattr(mpmath, name) for name in ("log", "exp", "log1p", "expm1", "erf")},
    **{"inv_logit": mpmath.sigmoid, "Phi": mpmath.ncdf, "minus": mpmath.fsub},
}
X, Y = inputs(2)


def combinations(*values):
    return np.array(list(itertools.product(*values)), dtype=float).T


def node_of(op):
    return Node(op, tuple(inputs(len(SMOOTH[op]))))


def slopes_of(node):
    if Rule.NEVER in OPERATIONS[node.op].slopes.values():
        return []
    return gradient(node, node.args)


def assert_slopes_are_differences(root, slopes, points):
    """A five-point difference. Each component at each point is held to its own size, and its own rounding."""
    for k, found in enumerate(by_numpy(slopes, points)):
        step = np.zeros_like(points)
        step[k] = 1e-5 * np.abs(points[k])  # none at 0, where a flag is not smooth
        far_behind, behind, ahead, far_ahead = (by_numpy([root], points + n * step)[0] for n in (-2, -1, 1, 2))
        expected = (8 * (ahead - behind) - (far_ahead - far_behind)) / (12 * step[k])
        allowed = 1e-7 * np.abs(expected) + 1e-14 * np.abs(ahead) / step[k]
        wrong = ~(np.abs(found - expected) <= allowed) & np.isfinite(expected)
        assert not wrong.any(), (k, points[:, wrong], found[wrong], expected[wrong])


def assert_back_ends_agree(roots, points, widths=(1, 4)):
    expected = by_numpy(roots, points)
    for lanes in widths:
        found = by_llvm(roots, points, lanes)
        np.testing.assert_allclose(found[0], expected[0], rtol=1e-13)
        defined = np.isfinite(expected[0])
        np.testing.assert_allclose(found[1:, defined], expected[1:, defined], rtol=1e-9, atol=1e-300)


def test_every_operation_has_a_case():
    assert SMOOTH.keys() == OPERATIONS.keys()


@pytest.mark.parametrize("op", SMOOTH)
def test_an_operation_is_one_thing_in_numpy_and_llvm_and_has_its_derivative(op):
    node, smooth = node_of(op), combinations(*SMOOTH[op])
    slopes = slopes_of(node)
    assert np.isfinite(by_numpy([node, *slopes], smooth)).all()
    assert_slopes_are_differences(node, slopes, smooth)
    assert_back_ends_agree([node, *slopes], np.hstack([smooth, combinations(*[EDGES] * len(node.args))]))
    folded = apply(op, *smooth[:, 0])
    assert folded.number == pytest.approx(by_numpy([node], smooth)[0, 0], rel=1e-13)


@pytest.mark.parametrize("op", SMOOTH)
def test_an_operation_that_is_finite_at_an_edge_has_a_finite_slope_and_owns_to_what_it_absorbs(op):
    node, row = node_of(op), OPERATIONS[op]
    names = list(itertools.islice(itertools.cycle(row.slopes), len(node.args)))
    for k, name in enumerate(names):
        points = combinations(*SMOOTH[op][:k], [0.0, np.inf, -np.inf, np.nan], *SMOOTH[op][k + 1 :])
        defined = np.isfinite(by_numpy([node], points)[0])
        assert name in row.absorbs.split() or np.isfinite(points[k, defined]).all()
        if isinstance(row.slopes[name], str):
            slopes = by_numpy(slopes_of(node), points)
            assert np.isfinite(slopes[:, defined]).all(), (name, points[:, defined], slopes[:, defined])


def test_a_derivative_that_is_not_known_is_an_error_and_not_zero():
    with pytest.raises(NotImplementedError, match="digamma"):
        partial(apply("digamma", X), 0)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_a_function_of_the_language_means_the_same_in_a_density_and_in_a_report(name):
    count = ELEMENTWISE[name].arity or 3
    points = combinations(*[[*EDGES, 0.3, 0.9961, -1234.5]] * count)
    found = by_numpy([operation(name, inputs(count))], points)[0]
    np.testing.assert_allclose(found, ELEMENTWISE[name].apply(*points), rtol=1e-14)


def respelt(expr):
    """`minus` is the operation `-`, which the parser writes as a sum."""
    if not isinstance(expr, Call):
        return expr
    return Call("-" if expr.function == "minus" else expr.function, tuple(map(respelt, expr.args)))


def rewritten(text):
    return formula(respelt(template(text)), {"x": X, "y": Y})


def as_written(expr, points):
    """The formula's value, by one NumPy function after another."""
    if isinstance(expr, Call):
        function = OPERATIONS[expr.function].numpy if expr.function in OPERATIONS else ELEMENTWISE[expr.function].apply
        return function(*(as_written(arg, points) for arg in expr.args))
    return points["xy".index(expr.id)] if isinstance(expr, Name) else np.full(points.shape[1], expr.value)


def test_every_rewrite_has_a_case():
    """Each `case` of the functions that rewrite must be taken for some formula in REWRITES."""
    functions = [node for node in ast.parse(inspect.getsource(graph)).body if isinstance(node, ast.FunctionDef)]
    cases = [node for function in functions for node in ast.walk(function) if isinstance(node, ast.match_case)]
    wanted, reached = {case.body[0].lineno for case in cases}, set()

    def trace(frame, event, _):
        if frame.f_code.co_filename != graph.__file__:
            return None
        reached.add(frame.f_lineno)
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        for text in REWRITES:
            rewritten(text)
    finally:
        sys.settrace(before)
    assert wanted and sorted(wanted - reached) == []


@pytest.mark.parametrize("text", REWRITES)
def test_a_rewrite_keeps_the_meaning_and_gains_precision(text):
    node, smooth = rewritten(text), combinations(REAL, OTHER)
    points, slopes = np.hstack([smooth, combinations(EDGES, EDGES)]), gradient(node, [X, Y])
    np.testing.assert_allclose(by_numpy([node], points)[0], as_written(respelt(template(text)), points), rtol=1e-10)
    assert_slopes_are_differences(node, slopes, smooth)
    assert_back_ends_agree([node, *slopes], points, widths=[4])
    if (far := REWRITES[text]) is not None:
        with mpmath.workdps(120):
            exact = float(eval(text, EXACT | {"x": mpmath.mpf(far)}))
        np.testing.assert_allclose(by_numpy([node], np.array([[far], [0.0]]))[0], exact, rtol=1e-13)


# Functions of the parameters x and y that are smooth although something inside is infinite or undefined, since d is 0.
AT_ZERO = [
    "sqrt(2 * x * d) + y",
    "1 / (1 + (d / x)^y) * x",
    "y + 1 / (1 + (x / d)^y)",
    "x + d^y / (x^y + d^y)",
    "(x * d)^0.5 + (x * d)^(y * d) + y",
    "y * (1 - exp(y * log(d / x)))",
    "x * inv_logit(y * (log(x) - log(d)))",
    "x * Phi(y * log(x / d)) + tanh(x / d) * y",
    "exp(-x / d) + expm1(-x / d) * y",
    "y / (1 + x / d) + x",
    "min(x / d, y) + max(x, log(d * y))",
    "where(d > 0, x * log(d * y) + sqrt(d - x), x * y)",
    "sqrt(sqrt(x * d) + (y * d)^2) + x",
    "x + 1 / (1 + exp(1000 * y))",
]


@pytest.mark.parametrize("text", AT_ZERO)
def test_zero_times_infinity_does_not_spoil_a_gradient(text):
    x, y, d = inputs(3)
    node, points = formula(template(text), {"x": x, "y": y, "d": d}), combinations([0.4, 3.0], [0.8, 1.0, 2.2], [0.0])
    slopes = gradient(node, [x, y])
    assert np.isfinite(by_llvm([node, *slopes], points)).all()
    assert_slopes_are_differences(node, slopes, points)
    np.testing.assert_allclose(by_llvm(slopes, points), by_numpy(slopes, points), rtol=1e-12)


def test_a_branch_that_nothing_takes_is_not_computed_unless_something_else_reads_it():
    asked = []

    def leaves(node):
        asked.append(node.tag)
        return np.array([[1.0], [2.0]])

    choice = apply("where", X > 0, X, Y * 3)
    assert run([choice], leaves)[0].tolist() == [[1], [2]] and asked == [0]
    assert run([choice + Y * 3, constant(1)], leaves)[0].tolist() == [[4], [8]]


def test_numbas_variable_chooses_the_processor_and_the_kernel_that_is_cached(tmp_path):
    script = (
        "from bayeswf.compiler import entry, jit; entry.address('many');"
        "print(jit._processor()[1], jit.compilations.total())"
    )
    host = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_CPU")}
    outputs = [
        subprocess.check_output([sys.executable, "-c", script], env=host | extra | {"BAYESWF_CACHE_DIR": str(tmp_path)})
        for extra in ({}, {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""})
    ]
    assert outputs[1].split() == [b"generic", b"1"]


def test_the_log_normal_cdf_of_a_few_values_is_scipys():
    from scipy.special import log_ndtr

    x = np.linspace(-29, 29, 233)
    np.testing.assert_allclose(OPERATIONS["log_Phi"].numpy(x), log_ndtr(x), rtol=1e-12)
