"""Fits of Stan programs: the sampler's own coordinates, and the same model in three languages."""

from dataclasses import replace

import numpy as np
import pytest
from modelling import assert_gradient_is_right, points, results
from stan_programs import LEVELS, ROWS, build, line

from bayeswf.inference.chains import Chains
from bayeswf.models.stan.twist import Twist

CENTRED = {"priors": "v ~ normal(a, tau);", "mean": "b * x[n] + v[g[n]]"}
NON_CENTRED = {"priors": "v ~ std_normal();", "mean": "a + b * x[n] + tau * v[g[n]]"}


def varying(priors, mean):
    shared = "a ~ normal(0, 2); b ~ normal(0, 1); s ~ normal(0, 1); tau ~ normal(0, 1);"
    declared = "real<lower=0> tau; vector[J] v;"
    return line(data="int J; array[N] int g;", parameters=declared, priors=shared + priors, mean=mean)


@pytest.mark.parametrize("parts", [CENTRED, NON_CENTRED])
def test_the_samplers_coordinates_keep_the_density(tmp_path, parts):
    written = build(tmp_path, varying(**parts)).density_on(ROWS)
    own = points(written, count=8, spread=0.3)
    tuned, position = written.retuned(own)
    assert len(tuned.centring.effect) == 4
    assert_gradient_is_right(tuned, position)
    np.testing.assert_allclose(list(tuned.values(position).values()), list(written.values(own).values()))
    step = 1e-6 * np.eye(written.size)
    ahead, behind = (tuned.centring.to_program(position[:, :1] + shift) for shift in (step, -step))
    log_jacobian = np.linalg.slogdet((ahead - behind) / 2e-6)[1]
    assert tuned.entry().evaluate(position)[0][0] == pytest.approx(written.entry().evaluate(own)[0][0] + log_jacobian)


@pytest.mark.parametrize("last", ["vector<lower=0>[2] w;", "vector<lower=a>[2] w;", "vector<multiplier=s>[2] w;"])
def test_parameters_have_the_values_that_stan_gives_them(tmp_path, last):
    declared = "array[2] matrix[3, 4] m; array[3, 2] real<lower=0> r; vector[0] none; array[2] row_vector[3] v;"
    density = build(tmp_path, line(parameters=declared + last)).density_on(ROWS)
    position, bare = points(density, count=3), density.scope.bare
    np.testing.assert_allclose(density.scope.parameters(position), bare.generate(position, np.arange(density.size)))


def test_effects_that_follow_their_correlations_keep_the_density(tmp_path):
    text = line(
        data="int J; array[N] int g;",
        parameters="cholesky_factor_corr[3] L; matrix[3, J] z;",
        priors="s ~ normal(0, 1); to_vector(z) ~ std_normal();",
        mean="a + b * x[n] + 9 * [1, x[n] - 2, square(x[n] - 2)] * L * z[, g[n]]",
    )
    written = build(tmp_path, text).density_on(ROWS)
    own = points(written, count=8, spread=0.3)
    tuned = written.retuned(own)[0]
    assert tuned.twist
    first, second, third = written.scope.fitted_layout.blocks["z"].coordinates
    places = np.r_[second, third], np.r_[first, second], np.repeat([3, 5], 4)
    chained = Twist(*places, usual=np.full(8, 0.1), weight=np.linspace(-1, 1, 8))
    tuned, position = replace(tuned, twist=chained), chained.to_sampler(own)
    assert_gradient_is_right(tuned, position)
    np.testing.assert_allclose(tuned.entry().evaluate(position)[0], written.entry().evaluate(own)[0])
    stored = written.posterior(Chains(position, {}, None, tuned.tuning)).parameters()
    np.testing.assert_allclose(stored["z[3,2]"], written.values(own)["z[3,2]"])


PYTHON = """
import pymc as pm

def build(data):
    codes, levels = data.site.factorize(sort=True)
    with pm.Model(coords={"site": levels}) as model:
        a, b = pm.Normal("a", 0, 2), pm.Normal("b", 0, 1)
        s, tau = pm.HalfNormal("s", 1), pm.HalfNormal("tau", 1)
        v = pm.Normal("v", 0, 1, dims="site")
        pm.Normal("y", a + b * data.x.to_numpy() + tau * v[codes], s, observed=data.y)
    return model
"""


@pytest.mark.slow
def test_one_model_scores_alike_as_a_formula_in_stan_and_in_pymc(tmp_path):
    rng, site = np.random.default_rng(3), np.tile(np.arange(6), 6)
    x = rng.normal(size=36).round(2)
    y = (1 + 0.5 * x + rng.normal(0, 0.7, 6)[site] + rng.normal(0, 0.6, 36)).round(2)
    columns = {"y": y, "x": x, "site": np.array(list("abcdef"))[site], "t": np.arange(36)}
    (tmp_path / "m.stan").write_text(varying(**CENTRED))
    (tmp_path / "m.py").write_text(PYTHON)
    (tmp_path / "test.csv").write_text("y,x,site,t\n1.2,0.3,b,36\n0.1,-1,e,37\n2.0,0.5,new,38\n")
    priors = {"Intercept": "normal(0, 2)", "b": "normal(0, 1)", "sigma": "half_normal(1)", "sd": "half_normal(1)"}
    models = {
        "formula": {"formula": "y ~ x + (1 | site)", "priors": priors},
        "stan": {"stan": "m.stan", "inputs": LEVELS},
        "python": {"python": "m.py:build"},
    }
    methods = [
        "loo",
        "waic",
        {"kfold": {"k": 3}},
        {"lgo": {"group": "site"}},
        {"lfo": {"last": 4}},
        {"holdout": {"path": "test.csv"}},
        "bayes_factor",
    ]
    found = results(tmp_path, columns, models, {"time": "t"}, validation=methods, sampling={"draws": 500}).validation
    assert len(found) == len(methods)
    for method, validation in found.items():
        ours = validation.models["formula"]
        value = "log_marginal_likelihood" if method == "bayes_factor" else "elpd"
        for name in ("stan", "python"):
            other = validation.models[name]
            gap = getattr(other, value) - getattr(ours, value)
            assert abs(gap) < 4.5 * np.hypot(ours.mcse, other.mcse), (method, name)
