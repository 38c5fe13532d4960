"""Weights, monotonic effects, membership, joint responses and shrinkage, against densities written out with SciPy."""

import numpy as np
import pandas as pd
import pytest
from modelling import build, results, write
from scipy import stats

import bayeswf
from bayeswf.core.errors import InputError

RNG, SIZE = np.random.default_rng(3), 24
DATA = {name: RNG.normal(size=SIZE) for name in ("y", "v", "u", "x", "z")} | {
    "w": RNG.integers(0, 4, SIZE),
    "k": np.arange(SIZE) % 4 + 1,
    "dose": ["none", "low", "high"] * 8,
    "g": list("abcd") * 6,
    "h": list("bce") * 8,
    "sd": [0, 0.4, 0.8] * 8,
    "gap": np.where(np.arange(SIZE) % 4, RNG.normal(size=SIZE), np.nan),
}
LEVELS = {"levels": {"dose": ["none", "low", "high"]}}


def drawn(folder, model, size=3, **fixed):
    """Draws from the prior, and their values by name."""
    bound, rows = build(folder, DATA, model, LEVELS)
    draws = bound.prior(rows, size, np.random.default_rng(1), fixed)
    return draws, draws.parameters()


def test_a_monotonic_effect_sums_its_steps_in_the_declared_order(tmp_path):
    draws, values = drawn(tmp_path, {"formula": "y ~ mo(dose)"})
    climbed = {"none": np.zeros(3), "low": values["simo_mo(dose)[1]"], "high": np.ones(3)}
    expected = [values["Intercept"] + 2 * values["b_mo(dose)"] * climbed[dose] for dose in DATA["dose"]]
    np.testing.assert_allclose(draws.expectation(draws.rows)["y"], expected)


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ("", lambda k: (0.5, 0.5)),
        (", weights=cbind(k, 1)", lambda k: (k / (k + 1), 1 / (k + 1))),
        (", weights=cbind(1, -1), scale=FALSE", lambda k: (1, -1)),
    ],
)
def test_a_row_takes_its_share_of_each_members_effect(tmp_path, options, shares):
    draws, values = drawn(tmp_path, {"formula": f"y ~ 0 + (1 | mm(g, h{options}))"})
    for row, found in enumerate(draws.expectation(draws.rows)["y"]):
        effects = [values[f"r_mm(g, h)_Intercept[{DATA[column][row]}]"] for column in "gh"]
        np.testing.assert_allclose(found, np.dot(shares(DATA["k"][row]), effects))


def test_joint_responses_have_the_multivariate_density_and_their_own_means(tmp_path):
    draws, values = drawn(tmp_path, {"formula": "mvbind(y, v, u) ~ x"}, size=1)
    one = {name: each[0] for name, each in values.items()}
    means = np.array([one[f"{name}_Intercept"] + one[f"{name}_b_x"] * DATA["x"] for name in "yvu"])
    sds, correlations = np.array([one[f"{name}_sigma"] for name in "yvu"]), np.zeros((3, 3))
    correlations[np.triu_indices(3, 1)] = one["rescor_y_v"], one["rescor_y_u"], one["rescor_v_u"]
    covariance = (np.eye(3) + correlations + correlations.T) * np.outer(sds, sds)
    errors = np.array([DATA[name] for name in "yvu"]) - means
    np.testing.assert_allclose(
        draws.log_lik(draws.rows)[:, 0], stats.multivariate_normal.logpdf(errors.T, cov=covariance)
    )
    np.testing.assert_allclose(draws.expectation(draws.rows)["u"][:, 0], means[2])
    np.testing.assert_allclose(draws.offers.new_rows.means(draws.rows)["u"].expected[:, 0], means[2])


def horseshoe_sds(rng, size):
    local, tau = np.abs(rng.standard_t(3, size)), 0.3 * 2 * np.abs(rng.standard_cauchy(size))
    slab = 4 * stats.invgamma.rvs(2, scale=2, size=size, random_state=rng)
    return tau * np.sqrt(slab * local**2 / (slab + tau**2 * local**2))


def r2d2_sds(rng, size):
    r2 = rng.beta(0.3 * 4, 0.7 * 4, size)
    return 2 * np.sqrt(r2 / (1 - r2) * rng.dirichlet([0.5] * 3, size)[:, 0])


@pytest.mark.parametrize(
    ("prior", "sds"), [("horseshoe(3, scale_global=0.3)", horseshoe_sds), ("R2D2(0.3, prec_R2=4)", r2d2_sds)]
)
def test_a_shrunk_coefficient_has_the_prior_of_the_published_definition(tmp_path, prior, sds):
    rng, size = np.random.default_rng(2), 20_000
    _, values = drawn(tmp_path, {"formula": "y ~ x + dose", "priors": {"b": prior}}, size, sigma=2)
    assert stats.ks_2samp(values["b_dose[high]"], rng.normal(0, sds(rng, size))).pvalue > 0.001


def test_weighted_rows_are_the_rows_written_out(tmp_path):
    model, rows = build(tmp_path, DATA, {"formula": "y | weights(w) ~ x"})
    np.testing.assert_allclose(model.observed(rows)["y"], np.repeat(DATA["y"], DATA["w"]))


@pytest.mark.slow
def test_weights_reach_every_score_and_the_effects(tmp_path):
    columns = DATA | {"y": (DATA["y"] > 0).astype(int)}
    longer = {name: np.repeat(values, DATA["w"]) for name, values in columns.items()}
    common = {"family": "bernoulli", "priors": {"Intercept": "normal(0, 2)", "b": "normal(0, 2)"}}
    keys = {"validation": ["loo", "bayes_factor"], "effects": ["x"]}
    short = results(tmp_path, columns, {"m": common | {"formula": "y | weights(w) ~ x"}}, **keys)
    full = results(tmp_path, longer, {"m": common | {"formula": "y ~ x"}}, **keys)
    one, other = (each.validation["loo"].models["m"] for each in (short, full))
    assert (one.elpd, one.se) == pytest.approx((other.elpd, other.se))
    one, other = (each.validation["bayes_factor"].models["m"] for each in (short, full))
    assert one.log_marginal_likelihood == pytest.approx(other.log_marginal_likelihood, abs=4 * (one.mcse + other.mcse))
    assert short.models["m"].effects["x"].slope.mean == pytest.approx(full.models["m"].effects["x"].slope.mean)


FORMULAS = {
    "weights": {"formula": "y | weights(w) ~ x"},
    "mo": {"formula": "y ~ mo(dose)", "priors": {"simo": "dirichlet([1, 2])"}},
    "mm": {"formula": "y ~ x + (1 | mm(g, h))", "priors": {"sd": "lognormal(-0.5, 0.3)"}},
    "mvbind": {"formula": "mvbind(y, v) ~ x", "priors": {"rescor": "lkj(3)"}},
    "mi": {
        "formula": ["y ~ mi(gap)", "gap | mi() ~ z"],
        "priors": {"gap_Intercept": "normal(0, 1)", "gap_b": "normal(0, 1)", "gap_sigma": "lognormal(0, 0.3)"},
    },
    "me": {"formula": "y ~ me(x, sd)", "priors": {"meanme": "normal(0, 1)", "sdme": "lognormal(0, 0.3)"}},
    "horseshoe": {"formula": "y ~ x + dose", "priors": {"b": "horseshoe(3, scale_global=0.3, df_global=5)"}},
    "r2d2": {"formula": "y ~ x + dose", "priors": {"b": "r2d2(prec_R2=8)"}},
}


@pytest.mark.parametrize("model", FORMULAS.values(), ids=FORMULAS)
def test_what_explain_prints_is_the_same_model(tmp_path, model):
    draws, values = drawn(tmp_path, model, size=1)
    point = {name: each[0] for name, each in draws.parameters(defined=False).items()}
    again, same = drawn(tmp_path, "\n".join(draws.model.statements(draws.rows)), size=1, **point)
    assert list(same) == list(values)
    assert sum(again.log_prior().values()) == pytest.approx(sum(draws.log_prior().values()))
    np.testing.assert_allclose(again.log_lik(again.rows), draws.log_lik(draws.rows))


@pytest.mark.slow
@pytest.mark.parametrize("model", FORMULAS.values(), ids=FORMULAS)
def test_the_posterior_is_calibrated(tmp_path, model):
    priors = {"Intercept": "normal(0, 1)", "b": "normal(0, 1)", "sigma": "lognormal(0, 0.3)", **model.get("priors", {})}
    checks = [{"sbc": {"simulations": 40}}]
    check = results(tmp_path, DATA, {"m": model | {"priors": priors}}, LEVELS, checks=checks).models["m"].checks["sbc"]
    assert check.passed, check.summary


@pytest.mark.slow
def test_a_new_row_with_an_unknown_level_is_refused(tmp_path):
    run = bayeswf.run_workflow(write(tmp_path, DATA, {"m": FORMULAS["mo"]}, LEVELS), out=tmp_path / "run")
    with pytest.raises(InputError, match="huge"):
        bayeswf.predict_rows(run, pd.DataFrame({"dose": ["low", "huge"]}))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"formula": "y | weights(sd) ~ x"}, "line 3.*whole number, 0 or more, and not 0.4"),
        ({"formula": "y | weights(2 * w) ~ x"}, "plain column"),
        ({"formula": "y ~ mo(g)"}, "order of the labels in 'g'"),
        ({"formula": "y ~ mo(dose):x"}, "only be a term by itself"),
        ({"formula": "y ~ mo(k)", "priors": {"simo": "normal(0, 1)"}}, "need a dirichlet"),
        ({"formula": "y ~ (1 | mm(g))"}, "two or more columns"),
        ({"formula": "y ~ (1 | mm(g, h, weights=k))"}, "a weight for each"),
        ({"formula": "y ~ mm(g, h)"}, "is no term"),
        ({"formula": "mvbind(y, y) ~ x"}, "different responses"),
        ({"formula": "mvbind(y, v) ~ x", "family": "student_t"}, "takes normal responses"),
        ({"formula": ["mvbind(y, v) ~ x", "u_sigma ~ x"]}, "no parameter"),
        ({"formula": "y ~ x", "priors": {"sigma": "horseshoe()"}}, "joint prior for a formula's coefficients"),
        ({"formula": "y ~ x + z", "priors": {"b": "horseshoe()", "b_z": "r2d2()"}}, "only one"),
        ({"formula": "y ~ x", "priors": {"b": "r2d2(mean_R2=1)"}}, "between 0 and 1"),
        ({"formula": "y ~ mi(gap)"}, r"gap \| mi\(\) ~ terms"),
        ({"formula": ["y ~ gap", "gap | mi() ~ z"]}, r"Write mi\(gap\)"),
        ({"formula": ["y ~ mi(gap) + gap:z", "gap | mi() ~ z"]}, "A value is missing"),
        ({"formula": ["y ~ mi(gap)", "gap | mi() ~ y"]}, "reads the response"),
        ({"formula": ["y ~ mi(g)", "g | mi() ~ z"]}, "column of numbers"),
        ({"formula": "y | mi() ~ x"}, "nothing to score"),
        ({"formula": "y ~ me(x, z)"}, "cannot be negative"),
        ({"formula": "y ~ me(gap, sd)"}, "A value is missing"),
        ({"formula": "y ~ me(x, sd) + me(x, 1)"}, "two true values"),
    ],
)
def test_what_cannot_be_meant_is_refused(tmp_path, model, words):
    with pytest.raises(InputError, match=words):
        build(tmp_path, DATA, model, LEVELS)


def test_rivals_must_have_the_same_weights(tmp_path):
    with pytest.raises(InputError, match="'a' weights the rows by 'w', and 'b' does not"):
        results(tmp_path, DATA, {"a": FORMULAS["weights"], "b": {"formula": "y ~ x"}})
