"""Predictions and plots of vectors, mixtures and parameters read through several columns. Data are simulated."""

import numpy as np
import pytest
from run.test_predict import MEAN, VARIANCE, Case, codes, conjugate

import bayeswf
from bayeswf.run.predict import curves


def test_a_mixture_of_three_predicts_its_weighted_mean_and_is_plotted(tmp_path_factory):
    rng = np.random.default_rng(0)
    x = rng.normal(size=90)
    y = np.repeat([-6, 0, 6], [20, 30, 40]) + x + rng.normal(size=90)
    model = """
        mu[1:3] ~ normal(0, 10, ordered=true)
        w[1:3] ~ dirichlet(2)
        y ~ mixture(w, normal(mu[1] + x, 1), normal(mu[2] + x, 1), normal(mu[3] + x, 1))
    """
    case = Case(tmp_path_factory, {"x": x, "y": y}, {"m": model})
    fit = case.run.fits["m"]
    draws = fit.parameters()
    mean = sum(draws[f"w[{k}]"] * draws[f"mu[{k}]"] for k in (1, 2, 3))

    prediction = case.predict({"x": [0, 2]})
    assert not prediction.findings
    assert prediction.table.expected.tolist() == pytest.approx([mean.mean(), mean.mean() + 2])

    lowest_part = (case.draws({"x": [0]}, model="m") < -3).mean()
    assert lowest_part == pytest.approx(draws["w[1]"].mean(), abs=MEAN / 2)

    (plot,) = curves.fitted(fit, curves.grouping([fit]))
    (panel,) = plot.panels
    assert panel.expected[1] - panel.x == pytest.approx(np.median(mean), abs=2 * MEAN * mean.std())


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    """The team e only ever plays away."""
    rng = np.random.default_rng(1)
    home = rng.integers(4, size=40)
    away = (home + rng.integers(1, 5, size=40)) % 5
    design = np.eye(5)[home] - np.eye(5)[away]
    teams = np.array(list("abcde"))
    frame = {"home": teams[home], "away": teams[away], "y": design @ [2, 1, 0, -1, -2] + rng.normal(size=40)}
    model = "ability[home] ~ normal(0, 2)\ny ~ normal(ability[home] - ability[away], 1)"
    return Case(tmp_path_factory, frame, {"m": model}), design


def test_a_level_is_the_same_in_either_column_and_a_new_one_too(league):
    case, design = league
    new = {"home": ["e", "a", "A new", "b", "A new"], "away": ["a", "e", "b", "A new", "z"]}
    teams = {team: np.eye(7)[at] for at, team in enumerate([*"abcde", "A new", "z"])}
    contrasts = np.array([teams[home] - teams[away] for home, away in zip(new["home"], new["away"], strict=True)])
    mean, covariance = conjugate(np.pad(design, ((0, 0), (0, 2))), case.frame.y, contrasts, 2)

    prediction = case.predict(new, draws=case.run.fits["m"].size)
    expected = prediction.table.pivot(index="line", columns="draw", values="expected").to_numpy()
    assert np.all(np.abs(expected.mean(axis=1) - mean) < MEAN * np.sqrt(covariance.diagonal()))
    assert expected.var(axis=1) == pytest.approx(covariance.diagonal(), rel=VARIANCE)
    np.testing.assert_allclose(expected[2], -expected[3])

    assert set(codes(prediction)) == {"predicted-from-prior"}
    message = prediction.findings[0].message
    assert "A new" in message and " z" in message and "home e" not in message


def test_the_report_draws_each_row_of_a_league(league):
    case, design = league
    fit = case.run.fits["m"]
    (plot,) = curves.fitted(fit, curves.grouping([fit]))
    mean, covariance = conjugate(design, case.frame.y, design, 2)
    assert plot.kind == "rows"
    assert plot.panels[0].expected[1] == pytest.approx(np.sort(mean), abs=2 * MEAN * covariance.diagonal().max() ** 0.5)
    assert "ability" in bayeswf.write_report(case.folder / "run").read_text()
