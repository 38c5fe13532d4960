"""The sparse factor against LAPACK's dense algebra, and its order against the fill that each structure needs."""

import numpy as np
import pytest

from bayeswf.compiler.sparse_cholesky import Cholesky
from bayeswf.stats.ordering import Ordering, TooFull


@pytest.mark.parametrize(("size", "links", "last"), [(1, 0, 0), (9, 0, 0), (6, 40, 0), (60, 90, 0), (80, 200, 5)])
def test_factor_solves_and_inverse_are_those_of_the_dense_matrix(size, links, last):
    rng = np.random.default_rng(size)
    one, other = rng.integers(size, size=(2, links))
    matrix = np.zeros((size, size))
    matrix[one, other] = rng.normal(size=links)
    matrix += matrix.T
    matrix += np.eye(size) * (0.1 - np.linalg.eigvalsh(matrix)[0])
    ordering = Ordering.of(size, one, other, last=np.arange(last))
    assert ordering.order[size - last :].tolist() == list(range(last))
    cholesky, given = Cholesky(ordering), np.nonzero(np.tril(matrix))
    lower = cholesky.factor(ordering.gather(*given, matrix[given]))
    dense = np.zeros_like(matrix)
    dense[ordering.rows, ordering.columns] = lower
    np.testing.assert_allclose(dense @ dense.T, matrix, atol=1e-12)
    assert cholesky.log_determinant(lower) == pytest.approx(np.linalg.slogdet(matrix)[1])
    vectors = rng.normal(size=(size, 3))
    np.testing.assert_allclose(dense @ cholesky.solve(lower, vectors), vectors, atol=1e-10)
    np.testing.assert_allclose(dense.T @ cholesky.colour(lower, vectors[:, 0]), vectors[:, 0], atol=1e-10)
    inverse = np.linalg.inv(matrix)[ordering.rows, ordering.columns]
    np.testing.assert_allclose(cholesky.inverse(lower), inverse, atol=1e-10)


def test_a_matrix_that_is_not_positive_definite_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        Cholesky(Ordering.of(2, np.array([0]), np.array([1]))).factor(np.array([1.0, 2.0, 1.0]))


def test_nested_levels_have_no_fill_and_a_band_has_linear_fill():
    leaves = np.arange(4000)
    parents, grandparents = 4000 + leaves // 4, 5000 + leaves // 20
    nested = Ordering.of(5200, np.r_[leaves, leaves, parents], np.r_[parents, grandparents, grandparents])
    assert len(nested.rows) == 5200 + 2 * 4000 + 1000
    steps = np.arange(20_000)
    assert len(Ordering.of(20_001, steps, steps + 1).rows) < 3.01 * len(steps)
    assert len(Ordering.of(20_002, np.r_[steps, steps], np.r_[steps + 1, steps + 2]).rows) < 7 * len(steps)


def test_a_factor_that_would_be_too_full_is_given_up():
    one, other = np.random.default_rng(0).integers(500, size=(2, 5000))
    with pytest.raises(TooFull):
        Ordering.of(500, one, other, most=20_000)
