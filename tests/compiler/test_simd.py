"""The vector forms of the normal CDF and of expm1, against mpmath."""

import ctypes

import mpmath
import numpy as np
import pytest
from llvmlite import ir

from bayeswf.compiler import jit, simd
from bayeswf.compiler.emit import POINTER, Writer


def in_vectors(name, x):
    def source():
        out = Writer(ir.Module(), "f", ir.FunctionType(ir.VoidType(), [POINTER]))
        (cells,) = out.function.args
        result = simd.FUNCTIONS[name](out.builder, out.builder.load(cells, align=8, typ=simd.DOUBLES))
        out.builder.store(result, cells, align=8)
        out.builder.ret_void()
        return str(out.module)

    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(jit.load("vector test", name, source).address("f"))
    vectors = np.array(x, dtype=float).reshape(-1, simd.LANES)
    for vector in vectors:
        function(vector.ctypes.data)
    return vectors.ravel()


def log_ndtr(x):
    return mpmath.log(mpmath.ncdf(x)) if x < 0 else mpmath.log1p(-mpmath.ncdf(-x))


@pytest.mark.parametrize(("name", "exact"), [("expm1", mpmath.expm1), ("ndtr", mpmath.ncdf), ("log_ndtr", log_ndtr)])
def test_each_is_right_to_the_rounding_of_its_argument(name, exact):
    sizes = np.concatenate([np.geomspace(1e-200, 1, 40), np.linspace(0.01, 6, 100), np.linspace(6, 37, 40)])
    x = np.concatenate([-sizes, sizes, -np.geomspace(40, 1e100, 20 * (name == "log_ndtr"))])
    with mpmath.workdps(40):
        expected = np.array([float(exact(mpmath.mpf(each))) for each in x])
    assert (np.abs(in_vectors(name, x) / expected - 1) < 1e-15 * (1 + np.minimum(x**2, 1400))).all()


@pytest.mark.parametrize(
    ("name", "ends"), [("expm1", [-1, np.inf, 0]), ("ndtr", [0, 1, 0.5]), ("log_ndtr", [-np.inf, 0, -np.log(2)])]
)
def test_each_has_its_limits_and_keeps_nan(name, ends):
    np.testing.assert_allclose(in_vectors(name, [-np.inf, np.inf, 0, np.nan]), [*ends, np.nan], rtol=1e-15)
