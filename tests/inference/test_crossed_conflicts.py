"""Crossed factors that are drawn in parts, where either may take up the gap between a prior and the simulated data.

With one row for each pair of levels, the analysis of variance gives the posterior of the two SDs on a grid.
"""

import numpy as np
import pytest
from modelling import build, fit
from scipy.special import softmax
from scipy.stats import norm

from bayeswf.inference.collapsed import attempt
from bayeswf.inference.collapsed.settling import peaks_with_mass
from bayeswf.stats.diagnostics import summarise

MODEL = """
a ~ normal(0, {prior})
sd_s, sd_d ~ lognormal(0, 2)
u[s] ~ normal(0, sd_s)
v[d] ~ normal(0, sd_d)
y ~ normal(a + u[s] + v[d], 1)
"""
LOGS = np.linspace(-2, 5, 1400)
ERRORS = 4.5


def crossed(gap, levels):
    effects = [norm.ppf((np.arange(count) + 0.5) / count) / 2 for count in levels]
    noise = np.random.default_rng(0).normal(size=levels)
    noise -= noise.mean(axis=0)
    return gap + np.add.outer(*effects) + noise - noise.mean(axis=1, keepdims=True)


def columns(y):
    s, d = np.indices(y.shape)
    return {"y": y.ravel(), "s": s.ravel(), "d": d.ravel()}


def exact_log_sds(y, prior):
    """The posterior means of the logs of the two SDs."""
    grid = np.meshgrid(LOGS, LOGS, indexing="ij", sparse=True)
    heights, of_mean = 0, prior**2 + 1 / y.size
    for logs, means in zip(grid, (y.mean(axis=1), y.mean(axis=0)), strict=True):
        variance = np.exp(2 * logs) + len(means) / y.size
        heights = (
            heights - logs**2 / 8 - ((len(means) - 1) * np.log(variance) + len(means) * means.var() / variance) / 2
        )
        of_mean = of_mean + np.exp(2 * logs) / len(means)
    weights = softmax(heights - (np.log(of_mean) + y.mean() ** 2 / of_mean) / 2)
    return np.array([(weights * logs).sum() for logs in grid])


@pytest.mark.parametrize(("gap", "prior"), [(0, 1), (12, 1), (30, 1), (30, 0.01)])
def test_sweeps_start_in_the_peak_that_has_the_mass(gap, prior, tmp_path):
    y = crossed(gap, (60, 45))
    model, rows = build(tmp_path, columns(y), MODEL.format(prior=prior))
    collapsed, rng = model.density_on(rows).collapsed, np.random.default_rng(0)
    (peak,) = peaks_with_mass(collapsed, collapsed.starts(rng, 0)[:, 0], rng)
    known = collapsed.scales(peak.point[:, None]).sample.known
    found = np.log([known[name].values.item() for name in ("sd_s", "sd_d")])
    np.testing.assert_allclose(found, exact_log_sds(y, prior), atol=0.3)  # over two posterior SDs


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gap", "prior", "levels"),
    [(17.7, 1, (60, 45)), (10, 0.01, (45, 45))],
    ids=["one factor or none", "either factor"],
)
def test_rival_peaks_each_get_their_mass(gap, prior, levels, tmp_path, monkeypatch):
    monkeypatch.setattr(attempt, "SWEEP_OVERHEAD", 0)
    monkeypatch.setattr(attempt, "SWEEP_COST", 0)
    if levels[0] != levels[1]:
        monkeypatch.setattr(attempt.walks, "prepare", None)
    y = crossed(gap, levels)
    fitted = fit(tmp_path, columns(y), MODEL.format(prior=prior))
    assert (fitted.health.method, fitted.health.reliable) == ("collapsed", True)
    logs = np.log([fitted.parameters()[name] for name in ("sd_s", "sd_d")])
    assert 0.2 < np.mean(logs[1] > 1) < 0.8
    found = summarise(logs, fitted.health.chains)
    assert (np.abs(found["mean"] - exact_log_sds(y, prior)) < ERRORS * found["mcse"]).all()
