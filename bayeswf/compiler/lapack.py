"""LAPACK's Cholesky routines on lower triangles, in place. SciPy's own wrappers would keep other threads waiting."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np

from bayeswf.compiler import jit
from bayeswf.core.arrays import Floats


def factor(matrix: Floats) -> bool:
    """Whether the matrix is positive definite, and has become its factor."""
    return _run("dpotrf", matrix)


def invert(lower: Floats) -> bool:
    """From a factor to the inverse of its matrix."""
    return _run("dpotri", lower)


def _run(name: str, matrix: Floats) -> bool:
    if matrix.dtype != np.float64 or not matrix.flags.f_contiguous or matrix.shape != (len(matrix),) * 2:
        raise ValueError("LAPACK needs a square matrix of doubles, column by column")
    size, fault = ctypes.c_int(len(matrix)), ctypes.c_int()
    _routine(name)(b"L", size, matrix.ctypes.data, size, fault)
    return not fault.value


@cache
def _routine(name: str) -> Callable[..., None]:
    from scipy.linalg import cython_lapack

    whole = ctypes.POINTER(ctypes.c_int)
    signature = ctypes.CFUNCTYPE(None, ctypes.c_char_p, whole, ctypes.c_void_p, whole, whole)
    return signature(jit.exported(cython_lapack, name, b"void (char *, int *"))
