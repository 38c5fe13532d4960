"""The sampler against exact posteriors, its diagnostics against ArviZ, its remedies, and what a run reuses."""

from dataclasses import replace

import numpy as np
import pytest
from modelling import build, fit, results
from scipy import stats

from bayeswf.compiler import jit
from bayeswf.inference import convergence
from bayeswf.inference.nuts import attempts
from bayeswf.run import context
from bayeswf.run.runner import RunOptions
from bayeswf.stats.diagnostics import summarise

RNG = np.random.default_rng(11)
X = RNG.normal(size=40)
LINE = {"x": X, "y": 1 + 2 * X + RNG.normal(size=40), "g": np.arange(40) % 5, "note": RNG.integers(9, size=40)}
SCHOOLS = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "s": [15, 10, 16, 11, 9, 11, 10, 18], "g": range(8)}


def assert_moments(posterior, name, mean, sd):
    found = {key: values[0] for key, values in summarise(posterior.parameters()[name][None], 4).items()}
    assert abs(found["mean"] - mean) < 4 * found["mcse"]
    assert abs(found["sd"] / sd - 1) < 4 / np.sqrt(found["ess_tail"])


def test_diagnostics_equal_those_of_arviz():
    from arviz_stats.base import array_stats

    rng = np.random.default_rng(0)
    chains = np.zeros((5, 4, 501))
    for step in range(1, 501):
        chains[:, :, step] = np.array([[0], [0.9], [-0.5], [0.3], [0.5]]) * chains[:, :, step - 1] + rng.normal(
            size=(5, 4)
        )
    chains[3, 0] += 0.7
    chains[4] = chains[4].round()
    found = summarise(chains.reshape(5, -1), 4)
    np.testing.assert_allclose(found["rhat"], array_stats.rhat(chains), rtol=2e-4)
    np.testing.assert_allclose(found["ess_bulk"], array_stats.ess(chains, method="bulk"), rtol=0.01)
    np.testing.assert_allclose(found["ess_tail"], array_stats.ess(chains, method="tail", prob=0.05), rtol=0.01)
    np.testing.assert_allclose(found["mcse"], array_stats.mcse(chains, method="mean"), rtol=0.01)


def test_a_written_intercept_is_at_zero_however_far_the_predictor_is_from_it(tmp_path):
    x = 2000 + np.arange(30.0)
    y = 5e6 + 1e3 * (x - 2000) + np.random.default_rng(0).normal(0, 1e3, 30)
    priors = {"Intercept": "normal(3e6, 5e4)", "b": "normal(0, 1e4)", "b_I(x^2)": "normal(0, 1)"}
    posterior = fit(tmp_path, {"x": x, "y": y}, {"formula": "y | se(1000) ~ x + I(x^2)", "priors": priors})
    design = np.vstack([np.vander(x, 3, True) / 1e3, np.diag([1 / 5e4, 1e-4, 1])])
    root = np.linalg.pinv(design, rtol=0)
    mean, sd = root @ np.append(y / 1e3, [60, 0, 0]), np.linalg.norm(root, axis=1)
    assert posterior.health.reliable and all("more draws" in remedy for remedy in posterior.health.remedies)
    for name, *exact in zip(["Intercept", "b_x", "b_I(x^2)"], mean, sd, strict=True):
        assert_moments(posterior, name, *exact)


@pytest.mark.parametrize("precision", [1, 3, 100], ids=["funnel", "between", "strong data"])
def test_group_effects_are_right_whether_the_data_are_weak_or_strong(tmp_path, precision):
    y, s = np.array(SCHOOLS["y"]), np.array(SCHOOLS["s"]) / precision
    text = "mu ~ normal(0, 10)\ntau ~ half_normal(10)\ntheta[g] ~ normal(mu, tau)\ny ~ normal(theta[g], s)"
    posterior = fit(tmp_path, SCHOOLS | {"s": s}, text)
    tau = np.linspace(0.01, 60, 600)
    weights = [stats.multivariate_normal(cov=100 + np.diag(s**2 + t**2)).pdf(y) * stats.norm.pdf(t, 0, 10) for t in tau]
    mean = np.average(tau, weights=weights)
    assert posterior.health.reliable
    assert_moments(posterior, "tau", mean, np.sqrt(np.average((tau - mean) ** 2, weights=weights)))


def test_equal_rows_count_as_often_as_they_occur(tmp_path):
    posterior = fit(tmp_path, {"y": [1] * 70 + [0] * 30}, "p ~ beta(2, 2)\ny ~ bernoulli(p)")
    assert_moments(posterior, "p", stats.beta(72, 32).mean(), stats.beta(72, 32).std())


def test_too_few_draws_are_made_up_within_a_bound(tmp_path):
    enough = fit(tmp_path, LINE, {"formula": "y ~ x"}, sampling={"draws": 50}).health
    assert enough.reliable and any("more draws" in remedy for remedy in enough.remedies)
    hopeless = fit(tmp_path, LINE, {"formula": "y ~ x"}, sampling={"draws": 10, "chains": 2}).health
    assert hopeless.draws == 160 and not hopeless.reliable


@pytest.mark.slow
def test_modes_that_chains_cannot_cross_are_flagged_and_named(tmp_path):
    found = results(tmp_path, {"y": [4.0] * 8, "g": range(8)}, {"m": "c[g] ~ normal(0, 3)\ny ~ normal(c[g]^2, 0.1)"})
    (finding,) = (each for each in found.findings if each.code == "fit-unreliable")
    assert "c[" in finding.message and "more draws will not help" in finding.advice


def test_divergences_are_located(tmp_path):
    text = "a ~ normal(0, 1)\nb ~ normal(0, 1)\ny ~ normal(b, where(a > 0.8, -1, 1))"
    found = results(tmp_path, {"y": [0.0, 1.0]}, {"m": text}, sampling={"draws": 300, "method": "nuts"})
    (finding,) = (each for each in found.findings if each.code == "fit-unreliable")
    assert "diverged" in finding.message and "a is large" in finding.message
    assert any("smaller steps" in remedy for remedy in found.models["m"].health.remedies)


def test_a_model_that_cannot_start_does_not_lose_the_others(tmp_path):
    found = results(tmp_path, LINE, {"good": {"formula": "y ~ x"}, "bad": "s ~ half_normal(1)\ny ~ normal(0, -s)"})
    assert found.models["good"].health.reliable and found.models["bad"].health is None
    assert [(each.code, each.model) for each in found.findings] == [("fit-failed", "bad")]


MODELS = {"flat": {"formula": "y ~ 1"}, "sloped": {"formula": "y ~ x + (1 | g)"}}


def test_draws_depend_on_the_seed_and_not_on_jobs_row_order_or_other_models(tmp_path):
    def summary(columns=LINE, models=MODELS, **options):
        found = results(tmp_path, columns, models, options=RunOptions(reuse=False, **options))
        return found.models["sloped"].parameters

    first = summary(jobs=1)
    assert first == summary(jobs=3) == summary(models={"sloped": MODELS["sloped"]})
    assert first == summary({name: values[::-1] for name, values in LINE.items()})
    assert first != summary(seed=2)


@pytest.fixture
def fits(monkeypatch):
    """The sizes of the densities that were sampled, and not taken from the cache."""
    sizes, sample = [], context.sample

    def counted(density, *rest):
        sizes.append(density.entry().size)
        return sample(density, *rest)

    monkeypatch.setattr(context, "sample", counted)
    return sizes


def test_an_edit_refits_only_what_it_touches_and_compiles_nothing(tmp_path, fits):
    def refitted(columns=LINE, slope="normal(0, 5)", **keys):
        fits.clear()
        results(tmp_path, columns, MODELS, seed=77, priors={"b": slope}, **keys)
        return sorted(fits)

    assert refitted() == [2, 9]
    compiled = jit.compilations.copy()
    assert refitted() == refitted(LINE | {"note": LINE["note"] + 1}) == []
    assert refitted(slope="normal(1 / 3, 2)") == refitted(LINE | {"x": X + 1}) == [9]
    assert refitted(sampling={"draws": 900}) == [2, 9]
    assert refitted({name: np.append(values, 7) for name, values in LINE.items()}) == [2, 10]
    assert jit.compilations == compiled


def test_a_start_is_found_where_many_effects_must_all_be_positive(tmp_path):
    text = "h[g] ~ normal(2, 4)\ny ~ normal(log(h[g]), 0.05)"
    posterior = fit(tmp_path, {"y": np.ones(30), "g": range(30)}, text, sampling={"draws": 300})
    assert np.mean(list(posterior.parameters().values())) == pytest.approx(np.e * np.exp(0.05**2 * 1.5), abs=0.01)


def test_a_near_miss_keeps_its_draws_and_makes_the_chains_longer(tmp_path, monkeypatch):
    model, rows = build(tmp_path, LINE, {"formula": "y ~ x"}, sampling={"method": "nuts"})
    with context.RunContext(5) as plain:
        first = plain.fit(model, rows, "test", sampling=replace(model.sampling, remedies=0))
    for module in (convergence, attempts):
        monkeypatch.setattr(module, "MIN_ESS", 4000)
    with context.RunContext(5, reuse=False) as fresh:
        longer = fresh.fit(first.model, first.rows, "test")
    assert longer.health.reliable and longer.health.remedies == (f"more draws ({longer.health.draws} a chain)",)
    np.testing.assert_array_equal(
        longer.position.reshape(3, 4, -1)[:, :, : first.health.draws], first.position.reshape(3, 4, -1)
    )
