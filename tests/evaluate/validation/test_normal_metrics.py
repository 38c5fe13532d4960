"""The held-out metrics of normal models, against exact algebra and quadrature. All data are simulated."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeswf

RNG = np.random.default_rng(3)
METRICS = ["rmse", "crps", "coverage"]


def run(folder, frame, model, validation):
    folder.mkdir(exist_ok=True)
    pd.DataFrame(frame).to_csv(folder / "data.csv", index=False)
    workflow = {"data": "data.csv", "models": {"m": {"model": model}}, "validation": validation}
    (folder / "workflow.yaml").write_text(json.dumps(workflow))
    return bayeswf.run_workflow(folder / "workflow.yaml", out=folder / "run")


def left_out(covariance, z):
    """Each row's mean and SD given the others (Rasmussen and Williams 2006, equation 5.12)."""
    precision = np.linalg.inv(covariance)
    return z - precision @ z / np.diag(precision), np.diag(precision) ** -0.5


def normal_crps(z, mean, sd):
    u = (z - mean) / sd
    return sd * (u * (2 * stats.norm.cdf(u) - 1) + 2 * stats.norm.pdf(u) - np.pi**-0.5)


PAIRS = np.arange(120) // 2
SE = RNG.uniform(0.05, 0.1, 120)
Z = RNG.normal(0, 0.4, 60)[PAIRS] + RNG.normal(0, SE)
SHARED = 1 + 0.16 * (PAIRS[:, None] == PAIRS)
PRIORS = "a ~ normal(0, 1)\nu[g] ~ normal(0, 0.4)\n"


@pytest.mark.parametrize(
    ("line", "y", "mean_of"),
    [
        ("y ~ normal(a + u[g], se)", Z, lambda m, s: m),
        ("log(y) ~ normal(a + u[g], se)", np.exp(Z), lambda m, s: np.exp(m + s**2 / 2)),
        ("y / 2 ~ lognormal(a + u[g], se)", 2 * np.exp(Z), lambda m, s: 2 * np.exp(m + s**2 / 2)),
        ("sqrt(y) ~ normal(5 + a + u[g], se)", (5 + Z) ** 2, lambda m, s: (5 + m) ** 2 + s**2),
    ],
)
def test_known_scales_give_the_exact_metrics(tmp_path, line, y, mean_of):
    made = run(tmp_path, {"g": PAIRS, "se": SE, "y": y}, PRIORS + line, {"loo": {"metrics": METRICS}})
    found = made.results.validation["loo"].models["m"].metrics
    mean, sd = left_out(SHARED + np.diag(SE**2), Z)
    assert found["rmse"].value == pytest.approx(np.sqrt(np.mean((mean_of(mean, sd) - y) ** 2)), rel=1e-4)
    assert found["coverage"].value == pytest.approx(np.mean(np.abs(Z - mean) < stats.norm.ppf(0.95) * sd))
    if y is Z:
        assert found["crps"].value == pytest.approx(normal_crps(Z, mean, sd).mean(), rel=1e-3)


def test_an_outlier_is_predicted_with_the_scale_that_the_others_give(tmp_path):
    y = np.append(stats.norm.ppf(np.linspace(0.05, 0.95, 14)), 12)
    model = "a ~ normal(0, 10)\nsigma ~ half_normal(5)\ny ~ normal(a, sigma)"
    score = run(tmp_path, {"y": y}, model, {"loo": {"metrics": METRICS}}).results.validation["loo"].models["m"]
    sigmas, grid, wanted = np.linspace(0.3, 10, 300), np.linspace(-40, 40, 2001), []
    for row, value in enumerate(y):
        others = np.delete(y, row)
        precision = 1 / 100 + len(others) / sigmas**2
        mean = others.sum() / sigmas**2 / precision
        log_mass = (mean**2 * precision - others @ others / sigmas**2 - np.log(precision) - sigmas**2 / 25) / 2
        mass = np.exp(log_mass - len(others) * np.log(sigmas))
        cdf = stats.norm.cdf(value + grid[:, None], mean, np.sqrt(sigmas**2 + 1 / precision)) @ mass / mass.sum()
        wanted.append(np.trapezoid(np.where(grid == 0, cdf**2 - cdf + 0.5, (cdf - (grid > 0)) ** 2), grid))
    assert score.troubles and score.metrics["crps"].value == pytest.approx(np.mean(wanted), rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "options"), [("loo", {}), ("lgo", {"group": "g"})])
def test_asking_for_a_metric_changes_no_score(tmp_path, method, options):
    frame = {"g": np.arange(40) % 8, "y": Z[::3]}
    model = "a ~ normal(0, 1)\ntau ~ half_normal(1)\nu[g] ~ normal(0, tau)\ny ~ normal(a + u[g], 0.4)"
    plain, measured = (
        run(tmp_path, frame, model, {method: options | more}).results.validation[method].models["m"]
        for more in ({}, {"metrics": METRICS})
    )
    scores = {"pointwise", "bands", "mcse", "refits"}
    assert measured.model_dump_json(include=scores) == plain.model_dump_json(include=scores)
    assert 0.3 < measured.metrics["rmse"].value < 0.6


def test_a_script_finds_no_divergence_in_a_collapsed_fit(tmp_path):
    made = run(tmp_path, {"y": Z[:9]}, "a ~ normal(0, 1)\ns ~ half_normal(1)\ny ~ normal(a, s)", "none")
    health = json.loads((tmp_path / "run" / "results.json").read_text())["models"]["m"]["health"]
    assert [health[key] for key in ("method", "divergences", "max_depth_hits", "min_ebfmi")] == [
        "collapsed",
        0,
        0,
        None,
    ]
    for source in (made, tmp_path / "run"):
        diverging = bayeswf.load_draws(source, "m").sample_stats["diverging"]
        assert diverging.dtype == bool and diverging.size == 4000 and not diverging.any()
