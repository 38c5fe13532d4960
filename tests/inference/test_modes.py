"""Posteriors with several modes are flagged and described, and others are left alone. All data are simulated."""

import re
import threading

import numpy as np
import pytest
from modelling import build, fit, results
from scipy import stats

from bayeswf.evaluate.outcome import UNRELIABLE, exit_status
from bayeswf.inference.climb import climb
from bayeswf.inference.geometry import precondition
from bayeswf.inference.nuts import attempts

SQUARES = {"y": [4.1, 3.8, 4.1, 3.9]}
SQUARE = "theta ~ normal({}, {})\ny ~ normal(theta^2, 0.3)"
NARROW = "theta ~ mixture(0.95, normal(5, 0.05), normal(-5, 1))\ny ~ normal(abs(theta), 4)"
NUTS = {"method": "nuts"}  # which, when it is named, does not hand over to SMC
RNG = np.random.default_rng(0)
GROUPS = {"g": np.arange(60) % 12, "x": RNG.normal(size=60), "k": RNG.integers(1, 4, 60)}
GROUPS["y"] = np.exp(GROUPS["x"] + RNG.normal(size=12)[GROUPS["g"]] + RNG.normal(size=60))


def modes_named(text):
    """The value of theta and the percentage of the mass in each mode, heaviest first."""
    return np.array(re.findall(r"theta = (\S+) \(perhaps (\d+)%\)", text), dtype=float).T


def test_a_narrow_mode_that_no_chain_finds_is_named_with_its_mass(tmp_path):
    found = results(tmp_path, {"y": [3.9, 6.2]}, {"m": NARROW}, sampling=NUTS)
    (finding,) = (each for each in found.findings if each.code == "fit-unreliable")
    places, percents = modes_named(finding.message)
    assert exit_status(found) == UNRELIABLE and "more draws will not help" in finding.advice
    assert places == pytest.approx([5, -5], abs=0.7) and percents[0] == pytest.approx(95.3, abs=5)


def test_a_component_with_next_to_no_prior_weight_is_found_where_the_data_favour_it(tmp_path):
    text = "theta ~ mixture(1e-6, normal(7, 0.01), normal(0, 0.3))\ny ~ normal(theta, 1.8)"
    parts = [stats.norm.pdf(7, mean, np.hypot(sd, 1.8 / np.sqrt(2))) for mean, sd in ((7, 0.01), (0, 0.3))]
    places, percents = modes_named(fit(tmp_path, {"y": [6.5, 7.5]}, text, sampling=NUTS).health.faults[0])
    assert percents[places.argmax()] == pytest.approx(100 / (1 + parts[1] / parts[0] / 1e-6), abs=10)


@pytest.mark.parametrize("seed", range(4))
def test_no_seed_certifies_one_half_of_a_symmetric_posterior(tmp_path, seed):
    posterior = fit(tmp_path, SQUARES, SQUARE.format(0, 2), seed=seed, sampling={**NUTS, "chains": 2, "draws": 300})
    assert posterior.health.unweighed_modes == 2
    assert sorted(modes_named(posterior.health.faults[0])[0]) == pytest.approx([-2, 2], abs=0.1)
    assert np.mean(posterior.parameters()["theta"] > 0) == 0.5  # a chain in each


def test_chains_that_disagreed_go_on_disagreeing_even_if_the_search_sees_nothing(tmp_path, monkeypatch):
    sides = iter([-1.0, -1.0, 1.0, -1.0, 1.0])  # the pilot and the first chains; any later start is on one side
    monkeypatch.setattr(attempts, "_start", lambda *_: np.array([next(sides, 1.0)]))
    monkeypatch.setattr(attempts, "find_modes", lambda *_: ())
    health = fit(tmp_path, SQUARES, SQUARE.format(0, 2), seed=31, sampling=NUTS).health
    assert health.remedies and not health.reliable


def test_chains_that_are_all_in_a_mode_without_mass_are_moved(tmp_path, monkeypatch):
    monkeypatch.setattr(attempts, "_start", lambda *_: np.array([(-2 - 3) / 0.8]))
    posterior = fit(tmp_path, SQUARES, SQUARE.format(3, 0.8), seed=32)  # the odds of -2 are e^-19
    assert posterior.health.reliable and any("restarted" in remedy for remedy in posterior.health.remedies)
    assert (posterior.parameters()["theta"] > 0).all()


def test_modes_that_the_chains_cross_are_no_fault(tmp_path):
    text = "theta ~ mixture(0.5, normal(-2.2, 1), normal(2.2, 1))\ny ~ normal(theta, 100)"
    posterior = fit(tmp_path, {"y": [0.0, 0.0]}, text)
    assert posterior.health.reliable
    assert abs(np.mean(posterior.parameters()["theta"] > 0) - 0.5) < 4 * 0.5 / np.sqrt(posterior.health.min_ess_bulk)


def test_a_refit_with_two_modes_spoils_the_score_though_the_whole_fit_has_one(tmp_path):
    columns = {"y": [4.1, 3.8, 4.1, 3.9, 6.0, 6.1], "x": [0, 0, 0, 0, 1, 1], "fold": [*"aabbcc"]}
    text = "theta ~ normal(0, 2)\ny ~ normal(theta^2 + theta * x, 0.3)"
    found = results(tmp_path, columns, {"m": text}, validation=[{"kfold": {"folds": "fold"}}], sampling=NUTS)
    (finding,) = (each for each in found.findings if each.code == "refit-unreliable")
    assert found.models["m"].health.reliable and exit_status(found) == UNRELIABLE
    assert sorted(modes_named(finding.message)[0]) == pytest.approx([-2, 2], abs=0.1)


@pytest.mark.slow
def test_a_python_model_is_searched_and_a_full_turn_of_an_angle_is_no_mode(tmp_path):
    (tmp_path / "models.py").write_text(
        "import pymc as pm\n"
        "def model(data):\n"
        "    with pm.Model() as model:\n"
        "        theta = pm.NormalMixture('theta', [0.9, 0.1], [50, -5], sigma=[0.05, 1], initval=-5)\n"
        "        angle = pm.Normal('angle', 0, 0.2, default_transform=pm.distributions.transforms.circular)\n"
        "        pm.Normal('y', angle, 1, observed=data['y'])\n"
        "    return model\n"
    )
    health = fit(tmp_path, {"y": [0.1, -0.1]}, {"python": "models.py:model"}, sampling={**NUTS, "draws": 300}).health
    assert health.unweighed_modes == 2
    assert modes_named(health.faults[0])[0] == pytest.approx([50, -5], abs=0.7)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ({"formula": "y ~ x + (x | g)"}, True),
        ({"formula": "y ~ x", "family": "weibull"}, True),
        ({"formula": "k ~ x", "family": "cumulative"}, True),
        ("s ~ half_normal(1)\nz[g] ~ normal(0, 1)\nk ~ poisson(exp(s * z[g]))", True),
        ({"formula": "y ~ x", "family": "student"}, False),
        ("a ~ normal(0, 1)\nz[g] ~ normal(0, 1)\ny ~ normal(a * z[g], 1)", False),
        ("w ~ half_normal(9)\ny ~ normal(sin(w * x), 1)", False),
        ("a ~ normal(0, 1)\ny ~ normal(1 / (a + x), 1)", False),
        ("a ~ normal(0, 1)\nb ~ normal(a^2, 1)\ny ~ normal(b, 1)", False),
        (NARROW, False),
    ],
)
def test_which_models_count_as_regressions(tmp_path, model, expected):
    model, rows = build(tmp_path, GROUPS, model)
    assert model.density_on(rows).is_regression is expected


def test_climbs_reach_the_top_of_a_normal_posterior_and_its_map_can_be_undone(tmp_path):
    model, rows = build(tmp_path, GROUPS, "b ~ normal(0, 1)\nu[g] ~ normal(0, 1)\ny ~ normal(u[g] + b * x, 1)")
    density = model.density_on(rows)
    design = np.column_stack([GROUPS["x"], np.eye(12)[GROUPS["g"]]])
    covariance = np.linalg.inv(design.T @ design + np.eye(13))
    starts = np.random.default_rng(1).normal(0, 30, (13, 20))
    ends = climb(density.entry(), starts, 100, threading.Event())
    exact = stats.multivariate_normal(covariance @ design.T @ GROUPS["y"], covariance)
    assert ends.arrived.all() and (exact.logpdf(exact.mean) - exact.logpdf(ends.position.T)).max() < 0.02
    affine = precondition(density.entry(), density.sparsity, ends.position)
    assert affine.log_volume == pytest.approx(np.linalg.slogdet(covariance)[1] / 2)
    for each in (affine, affine.transposed()):
        np.testing.assert_allclose(each.undo(each.apply(starts)), starts)


@pytest.mark.parametrize("seed", range(4))
def test_a_regression_whose_noise_soaks_up_a_far_prior_is_not_certified_there(tmp_path, monkeypatch, seed):
    """By quadrature (benchmarks/modes.py), 97% of the mass is near m = 10, and the chains start in the rest."""
    monkeypatch.setattr(attempts, "_start", lambda *_: np.array([2.0, 1.0]))
    y = 10 + 0.6 * stats.norm.ppf((np.arange(20) + 0.5) / 20)
    posterior = fit(tmp_path, {"y": y}, "m ~ normal(0, 1)\ns ~ lognormal(0, 2)\ny ~ normal(m, s)", seed=seed)
    assert not posterior.health.reliable or np.mean(posterior.parameters()["m"] > 7) > 0.9
