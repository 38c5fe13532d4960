"""The sparse factor against LAPACK's dense algebra, and its order against the fill that each structure needs."""

import numpy as np
import pytest

from bayeswf.compiler.normal_vectors import LAPACK_FROM, NormalVectors, WeightedSums
from bayeswf.compiler.sparse_cholesky import Cholesky
from bayeswf.stats.ordering import Ordering, TooFull


@pytest.mark.parametrize(("size", "links", "last"), [(1, 0, 0), (9, 0, 0), (6, 40, 0), (60, 90, 0), (80, 200, 5)])
def test_factor_and_solves_are_those_of_the_dense_matrix(size, links, last):
    rng = np.random.default_rng(size)
    one, other = rng.integers(size, size=(2, links))
    matrix = np.zeros((size, size))
    matrix[one, other] = rng.normal(size=links)
    matrix += matrix.T
    matrix += np.eye(size) * (0.1 - np.linalg.eigvalsh(matrix)[0])
    ordering = Ordering.of(size, one, other, last=np.arange(last))
    assert ordering.order[size - last :].tolist() == list(range(last))
    cholesky, given = Cholesky(ordering), np.nonzero(np.tril(matrix))
    lower = cholesky.mended(ordering.gather(*given, matrix[given]), np.zeros(size))
    dense = np.zeros_like(matrix)
    dense[ordering.rows, ordering.columns] = lower
    np.testing.assert_allclose(dense @ dense.T, matrix, atol=1e-12)
    vectors = rng.normal(size=(size, 3))
    np.testing.assert_allclose(dense @ cholesky.solve(lower, vectors), vectors, atol=1e-10)
    np.testing.assert_allclose(dense.T @ cholesky.colour(lower, vectors[:, 0]), vectors[:, 0], atol=1e-10)


def test_a_matrix_that_is_not_positive_definite_is_mended():
    lower = Cholesky(Ordering.of(2, np.array([0]), np.array([1]))).mended(np.array([1.0, 2.0, 1.0]), np.full(2, 0.01))
    np.testing.assert_allclose(lower, [2, 1, 0.1])


@pytest.mark.parametrize("dense", [0, LAPACK_FROM])
def test_matrices_in_lanes_have_the_integrals_and_moments_of_dense_algebra(dense):
    rng, size = np.random.default_rng(0), 40 + dense
    roots = rng.normal(size=(2, size + 1, size + 1)) * (rng.random((size + 1, size + 1)) < 0.02) + np.eye(size + 1)
    roots[:, -1, 40:] = roots[:, :, -1] = 1
    parts, weights = roots.mT @ roots + np.eye(size + 1), rng.uniform(0.5, 2, (2, 5))
    part, one, other = np.nonzero(np.tril(parts))
    ordering = Ordering.of(size + 1, one, other, last=np.array([size]))
    entries = WeightedSums(len(ordering.rows), ordering.places(one, other), part, parts[part, one, other], 2)
    vectors, inside = NormalVectors(ordering, entries), np.flatnonzero(ordering.rows < size)
    logs, (means, covariances) = vectors.integrate(weights)[0], vectors.moments(weights, inside)
    for at, matrix in enumerate(np.einsum("pk,pij->kij", weights, parts)):
        covariance, pull = np.linalg.inv(matrix[:-1, :-1]), matrix[-1, :-1]
        least = matrix[-1, -1] - pull @ covariance @ pull
        assert logs[at] == pytest.approx((np.linalg.slogdet(2 * np.pi * covariance)[1] - least) / 2)
        np.testing.assert_allclose(means[:, at], -covariance @ pull, atol=1e-10)
        expected = covariance[ordering.rows[inside], ordering.columns[inside]]
        np.testing.assert_allclose(covariances[:, at], expected, atol=1e-10)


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
