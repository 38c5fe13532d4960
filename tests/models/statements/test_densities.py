"""Each distribution and family against SciPy and PyMC: the fitted, scored and simulated forms must be one."""

import ctypes

import numpy as np
import pytest
import test_families
from llvmlite import ir
from modelling import assert_gradient_is_right, build, log_jacobian, points
from scipy import integrate, special, stats

from bayeswf.compiler import jit, simd
from bayeswf.compiler.emit import LONG, POINTER, Writer
from bayeswf.language.distributions import DISTRIBUTIONS
from bayeswf.models.statements.formulas.families import FAMILIES as ALL_FAMILIES

FAMILIES = [name for name in ALL_FAMILIES if name not in test_families.CASES]  # those have the same tests there


class Between:
    """A frozen SciPy distribution truncated to [low, high]."""

    def __init__(self, base, low=-np.inf, high=np.inf):
        self.base, self.low, self.high = base, low, high
        self.below = base.cdf(low - 1 if hasattr(base, "pmf") else low)
        self.mass = base.cdf(high) - self.below

    def logp(self, y):
        return (self.base.logpmf(y) if hasattr(self.base, "pmf") else self.base.logpdf(y)) - np.log(self.mass)

    def cdf(self, y):
        return (self.base.cdf(y) - self.below) / self.mass

    def ppf(self, p):
        return self.base.ppf(self.below + p * self.mass)

    def mean(self):
        if np.isinf([self.low, self.high]).all():
            return self.base.mean()
        low, high = self.base.support()
        return self.base.expect(lb=max(low, self.low), ub=min(high, self.high), conditional=True)


# With a = 1.3 and b = 2.4.
LAWS = {
    "normal(a, b)": Between(stats.norm(1.3, 2.4)),
    "student_t(b + 2, a, b)": Between(stats.t(4.4, 1.3, 2.4)),
    "cauchy(a, b)": Between(stats.cauchy(1.3, 2.4)),
    "laplace(a, b)": Between(stats.laplace(1.3, 2.4)),
    "logistic(a, b)": Between(stats.logistic(1.3, 2.4)),
    "skew_normal(a, b, a)": Between(stats.skewnorm(1.3, 1.3, 2.4)),
    "lognormal(a, b / 4)": Between(stats.lognorm(0.6, scale=np.exp(1.3))),
    "exponential(b)": Between(stats.expon(scale=1 / 2.4)),
    "gamma(a, b)": Between(stats.gamma(1.3, scale=1 / 2.4)),
    "inv_gamma(b, a)": Between(stats.invgamma(2.4, scale=1.3)),
    "chi_square(b)": Between(stats.chi2(2.4)),
    "weibull(a, b)": Between(stats.weibull_min(1.3, scale=2.4)),
    "pareto(1.3, b)": Between(stats.pareto(2.4, scale=1.3)),
    "beta(a, b)": Between(stats.beta(1.3, 2.4)),
    "uniform(-1, b + 9)": Between(stats.uniform(-1, 12.4)),
    "von_mises(0, b)": Between(stats.vonmises(2.4)),
    "half_normal(b)": Between(stats.halfnorm(scale=2.4)),
    "half_cauchy(b)": Between(stats.halfcauchy(scale=2.4)),
    "half_student_t(b + 2, a)": Between(stats.t(4.4, 0, 1.3), 0),
    "bernoulli(inv_logit(a))": Between(stats.bernoulli(special.expit(1.3))),
    "bernoulli(Phi(a))": Between(stats.bernoulli(special.ndtr(1.3))),
    "binomial_logit(12, a)": Between(stats.binom(12, special.expit(1.3))),
    "binomial(12, a / (a + b))": Between(stats.binom(12, 1.3 / 3.7)),
    "discrete_uniform(-2.5, 7)": Between(stats.randint(-2, 8)),
    "poisson(b)": Between(stats.poisson(2.4)),
    "Poisson_Log(a)": Between(stats.poisson(np.exp(1.3))),
    "neg_binomial(b, a)": Between(stats.nbinom(1.3, 1.3 / 3.7)),
    "beta_binomial(12, a, b)": Between(stats.betabinom(12, 1.3, 2.4)),
    "normal(a, b, lower=0, upper=3)": Between(stats.norm(1.3, 2.4), 0, 3),
    "normal(a, b, lower=9)": Between(stats.norm(1.3, 2.4), 9),
    "student_t(b + 2, a, b, upper=0)": Between(stats.t(4.4, 1.3, 2.4), high=0),
    "gamma(a, b, upper=1)": Between(stats.gamma(1.3, scale=1 / 2.4), high=1),
    "poisson(b, lower=1)": Between(stats.poisson(2.4), 1),
    "neg_binomial(b, a, lower=2, upper=6)": Between(stats.nbinom(1.3, 1.3 / 3.7), 2, 6),
}
PRIORS = "a ~ lognormal(0.3, 0.1)\nb ~ lognormal(0.9, 0.1)\n"
TRUTH = {"a": 1.3, "b": 2.4}
DRAWS = 4000


def at_truth(model, rows, size=1):
    return model.prior(rows, size, np.random.default_rng(0), TRUTH)


def test_every_distribution_is_covered():
    assert {text.split("(")[0] for text in LAWS} >= DISTRIBUTIONS.keys()


@pytest.mark.parametrize("law", LAWS)
def test_a_distribution_is_scored_fitted_and_simulated_as_scipy_has_it(tmp_path, law):
    exact = LAWS[law]
    y = exact.ppf(np.array([0.03, 0.3, 0.6, 0.9]))
    model, rows = build(tmp_path, {"y": y}, f"{PRIORS}y ~ {law}")
    draws = at_truth(model, rows)
    np.testing.assert_allclose(draws.log_lik(rows)[:, 0], exact.logp(y), rtol=1e-9)
    if cdfs := draws.log_cdf(rows):
        np.testing.assert_allclose(np.exp(cdfs["y"][1][:, 0]), exact.cdf(y), rtol=1e-9)
    np.testing.assert_allclose(draws.expectation(rows)["y"], exact.mean(), rtol=1e-4, atol=1e-9)
    fake = at_truth(model, rows, DRAWS).simulate(rows, np.random.default_rng(1))["y"]
    share, chance = (fake <= y[:, None]).mean(axis=1), exact.cdf(y)
    assert (np.abs(share - chance) <= 4 * np.sqrt(chance * (1 - chance) / DRAWS) + 1e-12).all()
    assert_gradient_is_right(density := model.density_on(rows), points(density))


@pytest.mark.parametrize(
    "law", ["normal(a, b", "weibull(a, b", "gamma(a, b", "student_t(b + 2, a, b", "lognormal(a, b / 4"]
)
def test_censored_rows_score_their_tail(tmp_path, law):
    exact = LAWS[law + ")"].base
    y = np.array([*exact.ppf([0.2, 0.5, 0.8]), exact.isf(1e-30 if "student" not in law else 1e-12)])
    columns = {"y": y, "side": [-1, 0, 1, 1]}
    model, rows = build(tmp_path, columns, f"{PRIORS}y ~ {law}, censored=side > 0, left_censored=side < 0)")
    expected = [exact.logcdf(y[0]), exact.logpdf(y[1]), *exact.logsf(y[2:])]
    np.testing.assert_allclose(at_truth(model, rows).log_lik(rows)[:, 0], expected, rtol=1e-8)
    assert_gradient_is_right(density := model.density_on(rows), points(density))


def test_a_censored_count_includes_the_recorded_value(tmp_path):
    model, rows = build(tmp_path, {"y": [1, 5]}, f"{PRIORS}y ~ poisson(b, censored=y >= 5)")
    exact = stats.poisson(2.4)
    np.testing.assert_allclose(at_truth(model, rows).log_lik(rows)[:, 0], [exact.logpmf(1), exact.logsf(4)])


def test_mixtures_and_zero_inflation_sum_out_the_label(tmp_path):
    y = np.array([0, 1, 4])
    model, rows = build(tmp_path, {"y": y}, f"{PRIORS}y ~ mixture(0.3, normal(0, a), normal(b, 1))")
    np.testing.assert_allclose(
        np.exp(at_truth(model, rows).log_lik(rows)[:, 0]),
        0.3 * stats.norm.pdf(y, 0, 1.3) + 0.7 * stats.norm.pdf(y, 2.4),
    )
    model, rows = build(tmp_path, {"y": y}, f"{PRIORS}y ~ zero_inflated_poisson(b, 0.3)")
    draws = at_truth(model, rows)
    np.testing.assert_allclose(np.exp(draws.log_lik(rows)[:, 0]), 0.3 * (y == 0) + 0.7 * stats.poisson.pmf(y, 2.4))
    np.testing.assert_allclose(draws.expectation(rows)["y"], 0.7 * 2.4)


@pytest.mark.parametrize("target", ["log(y)", "log10(y)", "log(y + 1)", "sqrt(y)", "y / 10", "1 / y", "logit(y / 50)"])
def test_a_transformed_response_has_a_density_on_the_raw_scale(tmp_path, target):
    y = np.geomspace(1e-3, 49.9, 3000)
    model, rows = build(tmp_path, {"y": y}, f"{PRIORS}{target} ~ normal(a - 0.7, b / 20)")
    draws = at_truth(model, rows)
    density = np.exp(draws.log_lik(rows)[:, 0])
    np.testing.assert_allclose(
        integrate.cumulative_trapezoid(density, y), np.exp(draws.log_cdf(rows)["y"][1][1:, 0]), atol=1e-3
    )
    assert integrate.trapezoid(density, y) == pytest.approx(1, abs=1e-3)
    if target != "1 / y":  # which has no mean
        assert draws.expectation(rows[:1])["y"][0, 0] == pytest.approx(integrate.trapezoid(y * density, y), rel=1e-3)


def test_unit_bins_hold_the_probability_round_each_count(tmp_path):
    y = np.array([0, 2, 40])
    model, rows = build(tmp_path, {"y": y}, f"{PRIORS}y ~ normal(a, b)")
    model, exact = model.with_bins(["y"]), stats.norm(1.3, 2.4)
    expected = np.log(exact.sf(y - 0.5) - exact.sf(y + 0.5))
    np.testing.assert_allclose(at_truth(model, rows).log_lik(rows)[:, 0], expected, rtol=1e-9)
    assert_gradient_is_right(density := model.density_on(rows), points(density))


def family_data(family):
    rng = np.random.default_rng(3)
    counts, positive = rng.poisson(2, 24), rng.gamma(3, 1, 24)
    y = {"beta": rng.beta(2, 3, 24), "bernoulli": counts % 2, "ordered_logistic": counts.clip(max=3)}
    y["categorical"] = np.array(["a", "b", "c"])[counts % 3]
    default = counts if "binomial" in family or "poisson" in family else positive
    return {"y": y.get(family, default), "x": rng.normal(size=24), "g": np.arange(24) % 3, "n": np.full(24, 9)}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_sampler_sees_the_pointwise_log_likelihood_plus_the_log_prior(tmp_path, family):
    response = "y | trials(n)" if family in ("binomial", "beta_binomial") else "y"
    model, rows = build(tmp_path, family_data(family), {"formula": f"{response} ~ x + (x | g)", "family": family})
    density = model.density_on(rows)
    density, position = density.retuned(points(density, spread=0.4))
    draws = density.unfold(position)
    expected = draws.log_lik(rows).sum(axis=0) + sum(draws.log_prior().values())
    expected += [log_jacobian(density, point) for point in position.T]
    np.testing.assert_allclose(density.entry().evaluate(position)[0], expected, atol=1e-5)
    assert_gradient_is_right(density, position)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_simulates_from_the_distribution_that_it_scores(tmp_path, family):
    response = "y | trials(n)" if family in ("binomial", "beta_binomial") else "y"
    model, rows = build(tmp_path, family_data(family), {"formula": f"{response} ~ x", "family": family})
    density = model.density_on(rows)
    draws = density.unfold(points(density, 1, spread=0.4)).select(np.zeros(DRAWS, dtype=int))
    fake, y = draws.simulate(rows, np.random.default_rng(2))["y"], model.observed(rows)["y"][:, None]
    if model.discrete:
        share, chance = (fake == y).mean(axis=1), np.exp(draws.log_lik(rows)[:, 0])
    else:
        share, chance = (fake <= y).mean(axis=1), np.exp(draws.log_cdf(rows)["y"][1][:, 0])
    assert (np.abs(share - chance) <= 4 * np.sqrt((chance * (1 - chance) + 1 / DRAWS) / DRAWS)).all()
    error = fake.mean(axis=1) - draws.expectation(rows)["y"][:, 0]
    assert (np.abs(error) <= 4 * fake.std(axis=1) / np.sqrt(DRAWS)).all()


def test_a_correlated_model_has_the_density_of_the_same_model_in_pymc(tmp_path):
    from bayeswf.models.pytensor_config import import_pymc

    pm, data = import_pymc(), family_data("normal") | {"z": np.linspace(-1, 1, 24)}
    priors = {"Intercept": "normal(3, 2)", "b": "normal(0, 1)", "sd": "half_normal(2)", "cor": "lkj(3)"}
    formula = {"formula": "y ~ x + (x + z | g)", "priors": priors | {"sigma": "normal(1, 2)"}}
    model, rows = build(tmp_path, data, formula)
    draws = (density := model.density_on(rows)).unfold(points(density, 1))
    at, terms = {name: values[0] for name, values in draws.parameters().items()}, ["Intercept", "x", "z"]
    sds = np.array([at[f"sd_g_{term}"] for term in terms])
    effects = np.array([[at[f"r_g_{term}[{g}]"] for term in terms] for g in range(3)])
    r = [at["cor_g_Intercept_x"], at["cor_g_Intercept_z"], at["cor_g_x_z"]]
    cor = np.array([[1, r[0], r[1]], [r[0], 1, r[2]], [r[1], r[2], 1]])
    design = np.column_stack([np.ones(24), data["x"], data["z"]])
    mean = at["Intercept"] + at["b_x"] * data["x"] + (design * effects[data["g"]]).sum(axis=1)
    pieces = [
        (pm.Normal.dist([3, 0], [2, 1]), [at["Intercept"], at["b_x"]]),
        (pm.HalfNormal.dist(2), sds),
        (pm.TruncatedNormal.dist(1, 2, lower=0), at["sigma"]),
        (pm.MvNormal.dist(np.zeros(3), cor * np.outer(sds, sds)), effects),
        (pm.Normal.dist(mean, at["sigma"]), data["y"]),
    ]
    expected = sum(pm.logp(dist, value).sum() for dist, value in pieces).eval(mode="FAST_COMPILE")
    lkj_constant = (2**6 * special.beta(3.5, 3.5)) ** 2 * 2**5 * special.beta(3, 3)  # Lewandowski et al., equation 16
    expected += 2 * np.linalg.slogdet(cor)[1] - np.log(lkj_constant)
    assert draws.log_lik(rows).sum() + sum(draws.log_prior().values())[0] == pytest.approx(expected, rel=1e-7)


def test_ordered_cutpoints_are_sorted_draws_of_their_prior(tmp_path):
    text = "cut ~ normal(0, 2)\nb ~ normal(0, 1)\ny ~ ordered_logistic(b * x, cut)"
    model, rows = build(tmp_path, {"y": [1, 2, 3, 5], "x": [0.1, 1, -2, 3]}, text)
    draws = model.prior(rows, DRAWS, np.random.default_rng(0))
    values = draws.parameters()
    cuts = np.array([values[f"cut[{k}]"] for k in (1, 2, 3)])
    prior = sum(density for name, density in draws.log_prior().items() if name != "b")
    np.testing.assert_allclose(prior, np.log(6) + stats.norm.logpdf(cuts, 0, 2).sum(axis=0))
    assert stats.kstest(cuts.ravel(), stats.norm(0, 2).cdf).pvalue > 0.001
    below = special.expit(cuts[:, None] - values["b"] * np.array([0.1, 1, -2, 3])[:, None])
    chances = np.diff(below, axis=0, prepend=0, append=1)
    np.testing.assert_allclose(np.exp(draws.log_lik(rows)), chances[range(4), range(4)], atol=1e-12)


def test_extreme_logits_keep_their_exact_score(tmp_path):
    model, rows = build(
        tmp_path, {"y": [0, 1, 0], "x": [2000, -45, -800]}, f"{PRIORS}y ~ bernoulli(inv_logit(x + 0 * a))"
    )
    np.testing.assert_allclose(at_truth(model, rows).log_lik(rows)[:, 0], [-2000, -45, 0], atol=1e-12)


def test_an_argument_outside_its_domain_spoils_only_its_own_row(tmp_path):
    model, rows = build(tmp_path, {"y": [1, 1], "x": [1, -9]}, f"{PRIORS}y ~ normal(0, a + x)")
    draws = at_truth(model, rows)
    for values in (draws.log_lik(rows), draws.simulate(rows, np.random.default_rng(0))["y"]):
        assert np.isnan(values[:, 0]).tolist() == [False, True]


@pytest.mark.parametrize("name", [name for name in simd.FUNCTIONS if hasattr(np, name)])  # test_simd.py has the rest
def test_vector_functions_equal_numpys_over_all_doubles(name):
    out = Writer(ir.Module(), "apply", ir.FunctionType(ir.VoidType(), [POINTER, LONG]))
    values, steps = out.function.args
    with out.loop(steps) as index:
        address = out.cell(values, index, simd.DOUBLES)
        result = simd.FUNCTIONS[name](out.builder, out.builder.load(address, align=8, typ=simd.DOUBLES))
        out.builder.store(result, address, align=8)
    out.builder.ret_void()
    rng, edges = np.random.default_rng(0), [0, -1, 1, np.inf, -np.inf, np.nan, 5e-324, 709.78]
    x = np.concatenate([edges, rng.uniform(-760, 760, 4000), rng.normal(0, 1, 4000), np.frombuffer(rng.bytes(32_000))])
    found, function = x.copy(), jit.load("test", name, lambda: str(out.module)).address("apply")
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(function)(found.ctypes.data, len(x) // simd.LANES)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, getattr(np, name)(x), rtol=1e-15, atol=1e-322)


@pytest.mark.parametrize(
    ("law", "y", "exact", "limit"),
    [
        ("beta(0.25 * k, 0.75 * k)", 0.25, stats.beta(2e6, 6e6).logpdf, stats.norm(0.25, (3 / 16e20) ** 0.5).logpdf),
        ("gamma(k, k / 2)", 2, stats.gamma(8e6, scale=1 / 4e6).logpdf, stats.norm(2, 2e-10).logpdf),
        ("beta_binomial(9, 0.25 * k, 0.75 * k)", 4, stats.betabinom(9, 2e6, 6e6).logpmf, stats.binom(9, 0.25).logpmf),
    ],
    ids=["beta", "gamma", "beta_binomial"],
)
def test_a_huge_concentration_keeps_its_precision(tmp_path, law, y, exact, limit):
    y = np.array([y, y + (0 if y == 4 else 2.0**-33), y + (1 if y == 4 else 2e-4)])
    model, rows = build(tmp_path, {"y": y}, f"k ~ lognormal(16, 0.1)\ny ~ {law}")
    large, huge = (model.prior(rows, 1, np.random.default_rng(0), {"k": k}).log_lik(rows)[:, 0] for k in (8e6, 1e20))
    np.testing.assert_allclose(large, exact(y), atol=1e-6)
    np.testing.assert_allclose(huge[:2], limit(y[:2]), atol=1e-4)
    assert_gradient_is_right(density := model.density_on(rows), points(density))
