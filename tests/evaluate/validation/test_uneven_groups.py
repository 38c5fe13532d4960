"""`loo` where a few rows outweigh the rest of their groups, against scores by quadrature."""

import numpy as np
from modelling import results
from scipy import special, stats

GROUPS, SIZE, SPREAD = 200, 10, 0.7


def test_rows_with_a_large_exposure_are_not_flattered(tmp_path):
    rng = np.random.default_rng(0)
    exposure = rng.choice([5, 20, 200], (GROUPS, SIZE), p=[0.5, 0.4, 0.1])
    y = rng.poisson(exposure * np.exp(rng.normal(0, SPREAD, (GROUPS, 1))))
    columns = {"g": np.repeat(np.arange(GROUPS), SIZE), "exposure": exposure.ravel(), "y": y.ravel()}
    model = f"u[g] ~ normal(0, {SPREAD})\ny ~ poisson(exposure * exp(u[g]))"
    score = results(tmp_path, columns, {"m": model}, validation="loo").validation["loo"].models["m"]

    effects = np.linspace(-4, 4, 801)
    log_lik = stats.poisson.logpmf(y[..., None], exposure[..., None] * np.exp(effects))
    whole = log_lik.sum(axis=1, keepdims=True) + stats.norm.logpdf(effects, 0, SPREAD)
    exact = special.logsumexp(whole, axis=2) - special.logsumexp(whole - log_lik, axis=2)
    assert score.reliable
    assert abs(score.elpd - exact.sum()) < 4 * score.mcse
