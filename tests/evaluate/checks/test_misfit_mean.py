"""`posterior_predictive` on a wrong mean, and on exact zeros in a continuous response."""

import modelling
import numpy as np
import pytest
from scipy import special, stats

from bayeswf.stats import residuals

RNG = np.random.default_rng(0)
X, Z, NOISE = RNG.normal(size=(3, 300))
LOGIT = X + 1.5 * (Z**2 - 1)


def misfits(folder, y, formula, **model):
    columns, models = {"x": X, "z": Z, "n": np.full(300, 10), "y": y}, {"m": {"formula": formula, **model}}
    results = modelling.results(folder, columns, models, checks=["posterior_predictive"], sampling={"chains": 2})
    return {finding.code: finding for finding in results.findings if finding.code.startswith("misfit")}


@pytest.mark.parametrize(
    ("y", "family"),
    [
        (X + 0.5 * Z**2 + NOISE, "normal"),
        (RNG.binomial(1, special.expit(LOGIT)), "bernoulli"),
    ],
)
def test_a_missing_square_is_found_and_its_column_named(tmp_path, y, family):
    assert misfits(tmp_path, y, "y ~ x + z", family=family)["misfit-mean"].message.endswith("along z.")
    assert not misfits(tmp_path, y, "y ~ x + z + I(z^2)", family=family)


def test_a_family_with_no_cdf_is_tested_by_ranks(tmp_path):
    y = np.random.default_rng(1).binomial(10, special.expit(LOGIT / 3 + NOISE / 2))
    assert misfits(tmp_path, y, "y | trials(n) ~ x + z", family="beta_binomial")["misfit-mean"].message.endswith("z.")


def test_a_missing_interaction_is_found_where_the_fitted_mean_hides_it(tmp_path):
    assert "product of x and z" in misfits(tmp_path, 9 * X + X * Z + NOISE, "y ~ x + z")["misfit-mean"].message


def test_a_wave_of_many_periods_is_found(tmp_path):
    assert misfits(tmp_path, X + 2 * np.sin(20 * X) + NOISE, "y ~ x")["misfit-mean"].message.endswith("along x.")


def test_neighbours_keep_their_level_where_tied_rows_are_sorted_by_the_response():
    z = np.sort(np.random.default_rng(2).normal(size=(20, 5, 4000)), axis=1).reshape(100, -1)
    chances = residuals.neighbours(z - z.mean(axis=0), np.repeat(np.arange(20.0), 5))[1]
    assert (chances < 0.01).mean() < 0.01


def test_a_message_has_the_digits_that_tell_its_numbers_apart(tmp_path):
    assert "is 1e+06," not in misfits(tmp_path, 1e6 + np.exp(NOISE), "y ~ x")["misfit-tails"].message


def test_rounding_to_zero_is_no_excess_of_zeros(tmp_path):
    assert "misfit-zeros" not in misfits(tmp_path, np.where(np.abs(X + NOISE) < 0.15, 0, X + NOISE), "y ~ x")


def test_a_spike_at_zero_is_found_and_no_count_family_advised(tmp_path):
    found = misfits(tmp_path, np.where(Z > 0.8, 0, X + NOISE), "y ~ x")
    assert "poisson" not in found["misfit-zeros"].advice


@pytest.mark.parametrize(("x", "terms"), [(X[:40], 3), (np.arange(40.0) % 3, 2)])
def test_the_curve_test_is_the_f_test_of_a_regression(x, terms):
    z = NOISE[:40]
    rest = np.square(z - np.polyval(np.polyfit(x, z, terms), x)).sum()
    ratio = (40 * z.var() - rest) / terms / (rest / (39 - terms))
    found = residuals.curve(z[:, None], x[:, None], 3)
    np.testing.assert_allclose(np.ravel(found), [ratio, stats.f.sf(ratio, terms, 39 - terms)])


def test_ranks_among_tied_replicates_are_uniform():
    rng = np.random.default_rng(1)
    counts = rng.poisson(0.7, (5000, 6))
    assert stats.kstest(residuals.rank_pit(counts[:, 0], counts[:, 1:], rng.random(5000)), "uniform").pvalue > 0.001
