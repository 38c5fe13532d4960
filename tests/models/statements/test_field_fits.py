"""Fits with latent series and Gaussian processes, against a Kalman filter and their covariances' algebra."""

import gaussian
import numpy as np
import pandas as pd
import pytest
from modelling import fit, results, write
from scipy import special, stats

import bayeswf
from bayeswf.models.statements import refinement
from bayeswf.models.statements.structure import fields

RNG = np.random.default_rng(7)
T = np.cumsum(RNG.integers(1, 4, 24)).astype(float)
Y = RNG.multivariate_normal(np.zeros(24), 4 + gaussian.walk(T, 0.6) + 0.5 * np.eye(24))
ROWS = np.arange(24)
LEVEL = "start ~ normal(0, 2)\ntau ~ lognormal(-0.5, 0.4)\nu[t] ~ random_walk(tau)\ny ~ normal(start + u, 0.7)"
TAUS = stats.lognorm.ppf((np.arange(200) + 0.5) / 200, 0.4, scale=np.exp(-0.5))  # equally likely under the prior
KALMAN = gaussian.kalman(T, Y, 2, TAUS, 0.7)


def evidence(covariances, y, rows):
    """The log marginal likelihood of these rows, where each covariance is as likely as the next."""
    heights = [stats.multivariate_normal.logpdf(y[rows], cov=each[np.ix_(rows, rows)]) for each in covariances]
    return special.logsumexp(heights) - np.log(len(heights))


def left_out(covariances, y, units):
    everything = np.arange(len(y))
    whole = evidence(covariances, y, everything)
    return sum(whole - evidence(covariances, y, np.setdiff1d(everything, unit)) for unit in units)


def level_covariances():
    return [4 + gaussian.walk(T, tau) + 0.49 * np.eye(len(T)) for tau in TAUS[2::5]]


def close(score, expected):
    return score.elpd == pytest.approx(expected, abs=4 * score.mcse + 0.02)


@pytest.mark.slow
def test_a_local_level_has_the_scores_and_the_marginal_likelihood_of_a_kalman_filter(tmp_path):
    methods = ["loo", {"lfo": {"last": 3, "horizon": 2}}, "bayes_factor"]
    found = results(tmp_path, {"t": T, "y": Y}, {"m": LEVEL}, {"time": "t"}, validation=methods).validation
    up_to = special.logsumexp(np.cumsum(KALMAN[0], axis=0), axis=1) - np.log(len(TAUS))
    assert close(found["lfo"].models["m"], (up_to[-3:] - up_to[-5:-2]).sum())
    assert close(found["loo"].models["m"], left_out(level_covariances(), Y, ROWS[:, None]))
    marginal = found["bayes_factor"].models["m"]
    assert marginal.log_marginal_likelihood == pytest.approx(up_to[-1], abs=4 * marginal.mcse + 0.005)


def test_a_saved_walk_forecasts_as_a_kalman_filter_does(tmp_path):
    bayeswf.run_workflow(write(tmp_path, {"t": T, "y": Y}, {"m": {"model": LEVEL}}), out=tmp_path / "run")
    ahead = np.array([1, 30])
    table = bayeswf.predict_rows(tmp_path / "run", pd.DataFrame({"t": T[-1] + ahead})).table
    scores, mean, variance = KALMAN
    weights = special.softmax(scores.sum(axis=0))
    for row, steps in zip(table.itertuples(), ahead, strict=True):
        law = stats.norm(mean, np.sqrt(variance + steps * TAUS**2))
        for end, share in ((row.expected_low, 0.05), (row.expected_high, 0.95)):
            assert weights @ law.cdf(end) == pytest.approx(share, abs=4 * np.sqrt(0.05 * 0.95 / 3000))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["collapsed", "nuts"])
def test_either_sampler_leaves_out_rows_groups_and_folds_of_a_series(tmp_path, method):
    """Censoring that no row has hides the closed form, so that each level is integrated out given its neighbours."""
    model = LEVEL.replace("0.7)", "0.7, censored=y > 99)") if method == "nuts" else LEVEL
    data = {"t": T, "y": Y, "block": ROWS // 3, "fold": ROWS % 2}
    methods = ["loo", {"lgo": {"group": "block"}}, {"kfold": {"folds": "fold"}}]
    found, covariances = results(tmp_path, data, {"m": model}, validation=methods), level_covariances()
    assert found.models["m"].health.method == method
    assert close(found.validation["loo"].models["m"], left_out(covariances, Y, ROWS[:, None]))
    assert close(found.validation["lgo"].models["m"], left_out(covariances, Y, ROWS.reshape(-1, 3)))
    others = {row: ROWS[(ROWS + row) % 2 == 1] for row in ROWS}
    by_row = [
        evidence(covariances, Y, np.append(rest, row)) - evidence(covariances, Y, rest) for row, rest in others.items()
    ]
    assert close(found.validation["kfold"].models["m"], sum(by_row))


@pytest.mark.slow
@pytest.mark.parametrize("hiding", ["", ", censored=y > 99"])
def test_a_walk_written_out_as_scalar_steps_has_the_same_loo(tmp_path, hiding):
    steps = [f"s{at} ~ normal(0, tau * {gap**0.5})" for at, gap in enumerate(np.diff(T))]
    mean = " + ".join(f"s{at} * (t >= {time})" for at, time in enumerate(T[1:]))
    model = "\n".join([*LEVEL.splitlines()[:2], *steps, f"y ~ normal(start + {mean}, 0.7{hiding})"])
    score = results(tmp_path, {"t": T, "y": Y}, {"m": model}, validation="loo").validation["loo"].models["m"]
    assert close(score, left_out(level_covariances(), Y, ROWS[:, None]))


def wave(count, period, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, count)
    return x, np.sin(2 * np.pi * x / period) + rng.normal(0, 0.3, count)


@pytest.mark.parametrize(
    ("count", "period", "kernel", "is_refined"),
    [
        (150, 6, "exp_quad", False),
        pytest.param(30, 6, "matern32", False, marks=pytest.mark.slow),
        pytest.param(250, 1.1, "exp_quad", True, marks=pytest.mark.slow),
    ],
)
def test_a_process_has_the_exact_scores_and_predictions(tmp_path, count, period, kernel, is_refined):
    """The new points lie among the data, just past their end, and far from them."""
    (x, y), new, middle = wave(count, period), np.array([4.321, 10 + period / 10, 40]), period / 4
    model = f'rho ~ lognormal(log({middle}), 0.3)\nf[x] ~ gp(1, rho, cov="{kernel}")\ny ~ normal(f, 0.3)'
    path = write(tmp_path, {"x": x, "y": y}, {"m": {"model": model}}, validation="loo")
    found = bayeswf.run_workflow(path, out=tmp_path / "run").results
    assert found.models["m"].health.reliable and bool(found.models["m"].health.remedies) == is_refined
    logs, rows = np.linspace(-1.2, 1.2, 41), np.arange(count)
    heights, by_row, laws = [], [], []
    for rho in middle * np.exp(logs):
        covariance = gaussian.gp(np.append(x, new), 1, rho, kernel) + np.diag(np.append(np.full(count, 0.09), 0 * new))
        inverse = np.linalg.inv(covariance[:count, :count])
        heights.append((np.linalg.slogdet(inverse)[1] - y @ inverse @ y) / 2)
        by_row.append(stats.norm.logpdf(inverse @ y / inverse.diagonal(), 0, inverse.diagonal() ** -0.5))
        mean, left = gaussian.given(covariance, count + np.arange(3), rows, y)
        laws.append(stats.norm(mean, np.sqrt(left.diagonal())))
    weights = special.softmax(np.array(heights) + stats.norm.logpdf(logs, 0, 0.3))
    score = found.validation["loo"].models["m"]
    assert score.elpd == pytest.approx(-np.log(weights @ np.exp(-np.array(by_row))).sum(), abs=4 * score.mcse + 0.1)
    table = bayeswf.predict_rows(tmp_path / "run", pd.DataFrame({"x": new})).table
    for end, share in ((table.expected_low, 0.05), (table.expected_high, 0.95)):
        shares = weights @ np.array([law.cdf(end) for law in laws])
        np.testing.assert_allclose(shares, share, atol=4 * np.sqrt(0.05 * 0.95 / 2500))


@pytest.mark.slow
def test_waves_too_short_for_the_first_knots_are_not_taken_for_noise(tmp_path, monkeypatch):
    monkeypatch.setattr(fields, "FIRST_KNOTS", 5)
    monkeypatch.setattr(refinement, "SEARCH_KNOTS", 35)
    x, y = wave(200, 1.5)
    model = "alpha ~ half_normal(1)\nrho ~ lognormal(0, 1.5)\nsigma ~ half_normal(1)\nf[x] ~ gp(alpha, rho)\n"
    draws = fit(tmp_path, {"x": x, "y": y}, model + "y ~ normal(f, sigma)", sampling={"draws": 150})
    assert draws.parameters()["sigma"].mean() == pytest.approx(0.3, abs=4 * 0.3 / np.sqrt(2 * 170))


@pytest.mark.slow
@pytest.mark.parametrize("count", [25, 80])
def test_a_process_has_the_exact_average_slope_whatever_is_done_with_groups(tmp_path, count):
    (x, y), step = wave(count, 8), 1e-4
    path = write(tmp_path, {"x": x, "y": y}, {"m": {"model": "f[x] ~ gp(1, 2)\ny ~ normal(f, 0.3)"}}, effects=["x"])
    run = bayeswf.run_workflow(path)
    covariance = gaussian.gp(np.concatenate([x, x, x + step]), 1, 2) + np.diag(np.repeat([0.09, 0, 0], count))
    mean, left = gaussian.given(covariance, np.arange(count, 3 * count), np.arange(count), y)
    weights = np.repeat([-1, 1], count) / step / count
    slope, sd = run.results.models["m"].effects["x"].slope, np.sqrt(weights @ left @ weights)
    assert (slope.mean, slope.sd) == pytest.approx((weights @ mean, sd), abs=4 * sd / np.sqrt(2000))
    new = pd.DataFrame({"x": [2.0]})
    typical, observed = (bayeswf.predict_rows(run, new, groups=each).table for each in ("typical", "observed"))
    assert typical.expected[0] == pytest.approx(observed.expected[0])


def test_a_saved_run_predicts_a_species_from_its_relatives_without_the_file(tmp_path):
    labels, kin = list("abcd"), gaussian.gp(np.array([0, 1, 3, 0.3]), 1, 2, "matern32")
    pd.DataFrame(kin, labels, labels).to_csv(tmp_path / "kin.csv")
    y, model = np.array([2.0, 1.0, -1.0]), 'u[g] ~ known_covariance(1.5, cov="kin.csv")\ny ~ normal(u, 0.4)'
    bayeswf.run_workflow(write(tmp_path, {"g": labels[:3], "y": y}, {"m": {"model": model}}), out=tmp_path / "run")
    (tmp_path / "kin.csv").unlink()
    table = bayeswf.predict_rows(tmp_path / "run", pd.DataFrame({"g": ["d", "stranger"]})).table
    mean, left = gaussian.given(2.25 * kin + 0.16 * np.diag([1, 1, 1, 0]), [3], [0, 1, 2], y)
    law = stats.norm([mean[0], 0], [left[0, 0] ** 0.5, 1.5])
    np.testing.assert_allclose(law.cdf(table.expected_high), 0.95, atol=4 * np.sqrt(0.05 * 0.95 / 4000))


@pytest.mark.slow
@pytest.mark.parametrize(
    "statement",
    [
        "u[t] ~ random_walk(s / 2)",
        "r ~ uniform(-0.9, 0.9)\nu[t] ~ ar1(r, s)",
        "r ~ lognormal(1.5, 0.4)\nu[t] ~ gp(s, r)",
        'u[g] ~ known_covariance(s, cov="kin.csv")',
    ],
    ids=["walk", "ar1", "gp", "kin"],
)
def test_the_posterior_of_each_term_is_calibrated(tmp_path, statement):
    labels = list("abcdefgh")
    pd.DataFrame(gaussian.gp(T[:8], 1, 5, "matern32"), labels, labels).to_csv(tmp_path / "kin.csv")
    model = f"a ~ normal(0, 1)\ns ~ lognormal(-0.5, 0.4)\n{statement}\ny ~ normal(a + u, 0.5)"
    keys = {"checks": {"sbc": {"simulations": 30}}, "sampling": {"draws": 200, "chains": 2}}
    check = results(tmp_path, {"t": T[:8], "g": labels, "y": Y[:8]}, {"m": model}, **keys).models["m"].checks["sbc"]
    assert check.passed and check.simulations >= 27
