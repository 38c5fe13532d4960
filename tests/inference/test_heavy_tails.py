"""A tail too heavy for a mean is reported, by its known Pareto k, and a lighter one is not."""

import numpy as np
import pytest
from modelling import fit, results
from scipy import stats

from bayeswf.inference.tails import heavy_tails
from bayeswf.stats.tails import kurtosis, pareto_shape

DATA = {"y": [0.3, -0.3]}
NOISE = "\nm ~ normal(0, 1)\ny ~ normal(m + 0 * a, 1)"


def shapes(posterior):
    return heavy_tails(posterior.density, posterior.position, posterior.parameters())


@pytest.mark.parametrize(
    ("prior", "k"),
    [("half_cauchy(1)", 1), ("inv_gamma(2, 1)", 0.5), ("inv_gamma(3, 1)", None), ("lognormal(0, 1)", None)],
)
def test_the_shape_of_a_known_tail(tmp_path, prior, k):
    assert shapes(fit(tmp_path, DATA, f"a ~ {prior}{NOISE}")) == ({"a": pytest.approx(k, abs=0.03)} if k else {})


def test_a_ridge_is_followed_beyond_the_draws(tmp_path):
    """Only the ratio is known, so along the ridge the density is a * a^-2 * a^-2, whose k is 1/2."""
    posterior = fit(tmp_path, DATA, "a ~ half_cauchy(1)\nb ~ half_cauchy(1)\ny ~ normal(log(a / b), 0.2)")
    near = posterior.position[:, posterior.parameters()["a"] < 15]  # as if the chains had never gone further
    assert heavy_tails(posterior.density, near, posterior.at(near).parameters())["a"] == pytest.approx(0.5, abs=0.03)


def test_a_ridge_with_a_flat_top_is_measured(tmp_path):
    """Where x separates the classes, the density of b is again b * b^-2 * b^-2."""
    x = np.linspace(0, 5, 20)
    model = "a ~ cauchy(0, 10)\nb ~ cauchy(0, 2.5)\ny ~ bernoulli_logit(a + b * x)"
    assert shapes(fit(tmp_path, {"x": x, "y": (x > 2.5).astype(int)}, model))["b"] == pytest.approx(0.5, abs=0.05)


def test_a_derived_ratio_is_reported_and_leaves_the_fit_reliable(tmp_path):
    model = {"model": f"a ~ normal(0, 1){NOISE}", "derived": {"ratio": "m / a", "rare": "a > 2.5"}}
    found = results(tmp_path, DATA, {"m": model})
    (finding,) = (each for each in found.findings if each.code == "heavy-tail")
    assert "of ratio has" in finding.message and found.models["m"].health.reliable


def test_the_statistics_of_draws():
    x = stats.genpareto.rvs(0.8, size=(50, 4000), random_state=np.random.default_rng(0))
    np.testing.assert_allclose(kurtosis(x), stats.kurtosis(x, axis=1, fisher=False))
    assert pareto_shape(x).mean() == pytest.approx((190 * 0.8 + 5) / 200, abs=4 * 1.8 / np.sqrt(190 * 50))
