"""The shortcuts of the summaries, against SciPy."""

import numpy as np
import pytest
from scipy import stats

from bayeswf.stats.diagnostics import summarise


@pytest.mark.parametrize("draws", [5, 8, 999, 1000])
def test_the_median_and_its_deviation_are_those_of_scipy(draws):
    rng = np.random.default_rng(0)
    x = np.array([rng.normal(size=draws), rng.poisson(2, draws), rng.lognormal(0, 20, draws)])
    found = summarise(x, 1)
    np.testing.assert_allclose(found["median"], np.median(x, axis=1))
    np.testing.assert_allclose(found["mad"], stats.median_abs_deviation(x, axis=1, scale="normal"))


def test_draws_that_differ_only_in_their_last_bits_are_still_ranked():
    x = np.random.default_rng(0).normal(size=(1, 1000))
    hidden = 1 + stats.rankdata(x, axis=1) * np.finfo(float).eps
    hidden[0, x.argmin()] = 0
    assert summarise(hidden, 4)["ess_bulk"] == pytest.approx(summarise(x, 4)["ess_bulk"])
