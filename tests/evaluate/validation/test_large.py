"""The compiled PSIS-LOO of large matrices against the plain one, which other tests hold to ArviZ's."""

import numpy as np
import pytest
from scipy import signal

from bayeswf.core.arrays import COMPILED_CELLS
from bayeswf.evaluate.validation import large
from bayeswf.stats import elpd


def log_likelihoods(draws, units=320):
    """Normal rows from nearly flat to hopeless, a quarter of them autocorrelated, and rows that break any method."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(units, draws))
    noise[::4] = signal.lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], noise[::4])
    matrix = -0.5 * (rng.normal(0, 1.5, (units, 1)) + np.geomspace(1e-4, 2, units)[:, None] * noise) ** 2 - 700
    matrix[1], matrix[2], matrix[3] = -1, np.round(noise[2]), 400 * noise[3]
    matrix[5, 0], matrix[6, 9], matrix[7, 9], matrix[9, 9], matrix[10, 9] = -np.inf, -np.inf, np.nan, np.inf, 0
    return matrix


@pytest.mark.parametrize(("draws", "chains"), [(2000, 4), (999, 3), (128, 1)])
def test_scores_and_k_are_the_same_and_errors_nearly(draws, chains):
    matrix = log_likelihoods(draws)
    found, exact = large.leave_out(matrix.copy(), chains, COMPILED_CELLS), elpd.leave_out(matrix, chains)[0]
    assert (exact.k > 0.7).sum() > 10
    for name in ("elpd", "lpd", "k"):
        np.testing.assert_allclose(getattr(found, name), getattr(exact, name), rtol=0, atol=1e-6)
    np.testing.assert_allclose(found.ess, exact.ess, rtol=1e-3)  # the variance of a flat row is a difference of equals
    np.testing.assert_allclose(found.mcse, exact.mcse, rtol=0.15, atol=large.SLIGHT)
    sound = np.isfinite(exact.mcse)
    totals = [elpd.batch_error(each.influence[sound].sum(axis=0)) for each in (found, exact)]
    assert totals[0] == pytest.approx(totals[1], rel=0.02)
    assert not np.array_equal(found.influence[sound], exact.influence[sound])
