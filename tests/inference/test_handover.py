"""Under NUTS, either of two crossed factors may take up the gap between a prior and the simulated data."""

import numpy as np
import pytest
from modelling import build, fit
from scipy.special import softmax
from scipy.stats import norm
from test_crossed_conflicts import ERRORS, MODEL, columns, crossed, exact_log_sds

from bayeswf.models.statements.handover import handovers
from bayeswf.stats.diagnostics import summarise

NUTS = {"method": "nuts"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("levels", [(20, 30), (30, 20)])
def test_the_factor_whose_mode_has_the_mass_takes_the_gap(levels, seed, tmp_path):
    y = crossed(30, levels)
    fitted = fit(tmp_path, columns(y), MODEL.format(prior=1), seed=seed, sampling=NUTS)
    assert fitted.health.reliable
    found = summarise(np.log([fitted.parameters()[name] for name in ("sd_s", "sd_d")]), fitted.health.chains)
    assert (np.abs(found["mean"] - exact_log_sds(y, 1)) < ERRORS * found["mcse"]).all()


@pytest.mark.parametrize("seed", range(4))
def test_factors_with_an_equal_claim_are_never_reliable(seed, tmp_path):
    fitted = fit(tmp_path, columns(crossed(30, (20, 20))), MODEL.format(prior=1), seed=seed, sampling=NUTS)
    assert not fitted.health.reliable
    assert fitted.health.unweighed_modes > 1


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_gap_that_the_noise_took_is_handed_on(seed, tmp_path):
    """The smaller factor's mode outweighs that of the noise, and that the larger factor's."""
    priors = {"Intercept": "normal(0, 1)", "sd": "half_normal(1)"}
    model = {"formula": "y ~ 1 + (1 | s) + (1 | d)", "priors": priors}
    y, sd = crossed(850, (20, 30)), np.linspace(55, 70, 1000)
    fitted = fit(tmp_path, columns(y), model, seed=seed, sampling=NUTS)
    assert fitted.health.reliable
    heights = norm.logpdf(sd) - 19 * np.log(sd) + norm.logpdf(y.mean(), 0, np.sqrt(1.01 + sd**2 / 20))
    found = summarise(fitted.parameters()["sd_s_Intercept"][None], fitted.health.chains)
    assert abs(found["mean"] - softmax(heights) @ sd) < ERRORS * found["mcse"]


def test_a_slope_is_handed_only_to_what_multiplies_the_same_predictor(tmp_path):
    data = columns(crossed(0, (20, 30)))
    data["x"] = np.random.default_rng(0).normal(size=600)
    data["y"] += 30 * data["x"]
    model = {"formula": "y ~ x + (x | s) + (x || d)", "priors": {"b": "normal(0, 1)"}}
    built, rows = build(tmp_path, data, model)
    density = built.density_on(rows)
    draw = density.start(np.random.default_rng(0), 0.5)
    draw[density.layout.spans["b_x"]] = 30
    sample = density.unfold(np.column_stack([draw, *handovers(density.coordinates, draw)]))
    np.testing.assert_allclose(sample.log_lik(rows), sample.log_lik(rows)[:, [0, 0, 0]])
    values = sample.parameters()
    np.testing.assert_allclose(values["b_x"][1:], 0, atol=1e-9)
    assert sorted(np.argmax(values[name]) for name in ("sd_s_x", "sd_d_x")) == [1, 2]


def test_a_fit_without_a_gap_has_no_rivals(tmp_path):
    density, position = fit(tmp_path, columns(crossed(0, (20, 30))), MODEL.format(prior=1), sampling=NUTS).place()
    assert density.rivals(position[:, -1]) == []
