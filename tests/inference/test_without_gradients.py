"""SMC, Metropolis and rejection against closed forms, and the switch from NUTS to SMC. All data are simulated."""

import numpy as np
import pytest
from modelling import build, fit, results
from scipy import stats

from bayeswf.core.protocols.fit import FitError
from bayeswf.inference.obstacles import has_jump
from bayeswf.inference.particles.mixture import Mixture, Part
from bayeswf.run.context import RunContext
from bayeswf.stats.diagnostics import summarise

METHODS = ["smc", "metropolis", "rejection"]
COUNTS = {"k": [3, 5, 4, 6], "n": [10, 10, 10, 10]}
BETA = "p ~ beta(2, 3)\nk ~ binomial(n, p)"
SQUARES = {"y": [4.1, 3.8, 4.1, 3.9]}
SQUARE = "theta ~ normal(0.5, 2)\ny ~ normal(theta^2, 0.3)"
SPIKE = "b ~ mixture(0.5, normal(0, 0.00001), normal(0, 1))\ny ~ normal(b, 1)"


def assert_mean(posterior, draws, exact):
    found = summarise(np.array([draws], dtype=float), posterior.health.chains)
    assert abs(found["mean"][0] - exact) < 4 * found["mcse"][0]


def square_truth():
    """The mass above 0 and the log marginal likelihood, by quadrature."""
    grid, step = np.linspace(-4, 4, 8000, retstep=True)
    density = stats.norm.pdf(grid, 0.5, 2) * stats.norm.pdf(SQUARES["y"], grid[:, None] ** 2, 0.3).prod(axis=1)
    return np.average(grid > 0, weights=density), np.log(density.sum() * step)


@pytest.mark.parametrize("method", METHODS)
def test_a_conjugate_posterior_is_drawn_alike_on_any_number_of_threads(tmp_path, method):
    model, rows = build(tmp_path, COUNTS, BETA, sampling={"method": method})
    fits = []
    for jobs in (1, 3):
        with RunContext(1, jobs=jobs, reuse=False) as context:
            fits.append(context.fit(model, rows, "test"))
    posterior, p = fits[0], fits[0].parameters()["p"]
    assert posterior.health.reliable and posterior.health.method == method and posterior.health.marks is None
    np.testing.assert_array_equal(p, fits[1].parameters()["p"])
    for level in (0.05, 0.5, 0.95):
        assert_mean(posterior, p < stats.beta.ppf(level, 20, 25), level)


def test_a_mixture_has_the_density_of_its_draws():
    rng, root = np.random.default_rng(0), np.array([[1.0, 0], [2, 0.5]])
    shape = Mixture([Part(np.zeros(2), root), Part(np.full(2, 30.0), np.eye(2))], np.array([0.7, 0.3]))
    drawn = shape.draw(rng, 4000)
    laws = [stats.multivariate_t(part.centre, part.root @ part.root.T, df=5) for part in shape.parts]
    np.testing.assert_allclose(shape.log_density(drawn), np.log(shape.weights @ [law.pdf(drawn.T) for law in laws]))
    assert stats.kstest(drawn[0], lambda x: 0.7 * stats.t.cdf(x, 5) + 0.3 * stats.t.cdf(x - 30, 5)).pvalue > 0.001


def test_nuts_hands_two_modes_to_smc_which_weighs_them_and_gives_the_bayes_factor(tmp_path):
    found = results(tmp_path, SQUARES, {"m": {"model": SQUARE, "hypotheses": "theta > 0"}}, validation="bayes_factor")
    (mass, evidence), model = square_truth(), found.models["m"]
    assert model.health.method == "smc" and model.health.remedies == ("switched to smc, as NUTS met several modes",)
    claim, marginal = model.hypotheses["theta > 0"], found.validation["bayes_factor"].models["m"]
    assert abs(claim.probability - mass) < 4 * claim.mcse
    assert abs(marginal.log_marginal_likelihood - evidence) < 4 * marginal.mcse < 0.1
    assert marginal.log_marginal_likelihood == pytest.approx(model.health.log_normaliser)
    assert "several-modes" in [finding.code for finding in found.findings]


@pytest.mark.parametrize("method", [None, "smc", "rejection"])
def test_a_spike_that_tempering_cannot_see_gets_its_mass(tmp_path, method):
    posterior = fit(tmp_path, {"y": [1.5, 0.5]}, SPIKE, sampling={"method": method})
    odds = stats.norm.pdf(1, 0, np.sqrt(0.5)) / stats.norm.pdf(1, 0, np.sqrt(1.5))
    assert_mean(posterior, np.abs(posterior.parameters()["b"]) < 1e-4, odds / (1 + odds))


@pytest.mark.parametrize("text", [SQUARE, SPIKE])
def test_a_random_walk_that_cannot_cross_is_not_certified(tmp_path, text):
    health = fit(
        tmp_path,
        SQUARES if text == SQUARE else {"y": [1.5, 0.5]},
        text,
        sampling={"method": "metropolis", "chains": 1, "draws": 500},
    ).health
    assert not health.reliable and "the chains" in health.faults[0]


def test_a_wall_needs_no_setting_and_each_row_is_left_out_rightly(tmp_path):
    y = np.array([1.2, 3.4, 0.7, 5.1, 2.2, 6.4, 4.0, 2.9, 0.3, 4.6])
    found = results(tmp_path, {"y": y}, {"m": "top ~ pareto(0.1, 1)\ny ~ uniform(0, top)"}, validation="loo")
    top, score = found.models["m"].parameters["top"], found.validation["loo"].models["m"]
    assert found.models["m"].health.remedies == ("switched to smc, as NUTS met a wall",)
    assert abs(top.mean - 1.1 * y.max()) < 4 * top.mcse
    exact = 10 * np.log(10 / 11 / y.max()) + 10 * np.log(5.1 / y.max())  # the last term is the largest row's
    assert abs(score.elpd - exact) < 4 * score.mcse < 1
    assert not [finding for finding in found.findings if finding.severity == "error"]


@pytest.mark.slow
def test_a_change_point_needs_no_setting(tmp_path):
    t = np.arange(20.0)
    y = np.random.default_rng(0).poisson(np.where(t > 11, 30, 1))
    text = "at ~ uniform(0, 19)\nb ~ gamma(2, 0.1)\ny ~ poisson(where(t > at, b, 1))"
    posterior = fit(tmp_path, {"t": t, "y": y}, text)
    assert posterior.health.reliable
    assert_mean(posterior, posterior.parameters()["at"], 11.5)
    assert_mean(posterior, posterior.parameters()["b"], (2 + y[12:].sum()) / 8.1)


def test_a_jump_is_told_from_a_steep_slope_and_a_kink(tmp_path):
    def jumps(mean):
        model, rows = build(tmp_path, SQUARES, f"a ~ normal(0, 1)\ny ~ normal({mean}, 1)")
        return has_jump(model.density_on(rows).entry(), np.random.default_rng(0).normal(size=(1, 100)))

    assert [jumps(mean) for mean in ("a > 0.1", "tanh(300 * a)", "30 * abs(a)")] == [True, False, False]


@pytest.mark.slow
@pytest.mark.parametrize(("method", "code"), [(None, "labels-swap"), ("nuts", "fit-unreliable")])
def test_only_swapped_labels_are_told_to_be_ordered(tmp_path, method, code):
    y = np.random.default_rng(1).normal(np.repeat([-2, 3], 15), 1)
    text = "a ~ normal(0, 5)\nb ~ normal(0, 5)\ny ~ mixture(0.5, normal(a, 1), normal(b, 1))"
    models = {"labels": text, "sign": "a ~ normal(0, 2)\nb ~ normal(0, 1)\ny ~ normal(a^2 - 9, 1 + b^2)"}
    found = results(tmp_path, {"y": y}, models, sampling={"method": method})
    assert [(each.model, each.code) for each in found.findings if "ordered=true" in (each.advice or "")] == [
        ("labels", code)
    ]


def test_rejection_refuses_many_parameters(tmp_path):
    with pytest.raises(FitError, match="up to 12 parameters, and there are 20; use"):
        fit(
            tmp_path,
            {"g": range(20), "y": range(20)},
            "u[g] ~ normal(0, 9)\ny ~ normal(u[g], 1)",
            sampling={"method": "rejection"},
        )


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_simulation_based_calibration(tmp_path, method):
    text = "m ~ normal(0, 1)\ns ~ lognormal(0, 0.5)\ny ~ normal(m, s)"
    found = results(tmp_path, SQUARES, {"m": text}, sampling={"method": method}, checks=[{"sbc": {"simulations": 60}}])
    assert found.models["m"].checks["sbc"].passed
    assert not [finding for finding in found.findings if finding.code.startswith("sbc")]
