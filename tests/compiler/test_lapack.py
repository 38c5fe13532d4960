"""LAPACK through SciPy's table of C functions, against NumPy."""

import numpy as np
import pytest

from bayeswf.compiler import lapack

ROOT = np.random.default_rng(0).normal(size=(30, 40))
MATRIX = ROOT @ ROOT.T


def test_a_matrix_becomes_its_factor_and_then_its_inverse():
    lower = np.asfortranarray(np.tril(MATRIX))
    assert lapack.factor(lower)
    np.testing.assert_allclose(lower, np.linalg.cholesky(MATRIX), atol=1e-12)
    assert lapack.invert(lower)
    np.testing.assert_allclose(lower, np.tril(np.linalg.inv(MATRIX)), atol=1e-12)


def test_a_matrix_that_is_not_positive_definite_has_no_factor():
    assert not lapack.factor(np.asfortranarray(-MATRIX))


@pytest.mark.parametrize("matrix", [MATRIX.copy(), np.asfortranarray(ROOT), np.eye(3, dtype=np.float32, order="F")])
def test_another_layout_never_reaches_unchecked_code(matrix):
    with pytest.raises(ValueError, match="column by column"):
        lapack.factor(matrix)
