"""A program's log_lik and its priors, held to what they claim before any sampling."""

import numpy as np
import pytest
from scipy import stats
from stan_programs import ROWS, X, Y, build, draws, grouped, line, workflow

from bayeswf.core.errors import InputError
from bayeswf.run.runner import prepare

MEAN = "a + b * x[n]"
STANDARDISED = {
    "fixed": "vector[N] z = (y - mean(y)) / sd(y);",
    "likelihood": "z ~ normal(a + b * x, s);",
    "score": f"normal_lpdf(z[n] | {MEAN}, s)",
}
LOGGED = {"likelihood": "log(y) ~ normal(a + b * x, s);", "score": f"normal_lpdf(log(y[n]) | {MEAN}, s)"}
BY_HAND = f"-0.5 * square((y[n] - ({MEAN})) / s) - log(s)"
TRUNCATED = f"normal_lpdf(y[n] | {MEAN}, s) - normal_lccdf(0 | {MEAN}, s)"


def by_hand(score):
    return {"likelihood": f"for (n in 1:N) target += {score};", "score": score}


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ({"score": f"normal_lpdf(y[n] | {MEAN}, square(s))"}, "not the likelihood of the model block (line 7)"),
        ({"score": "normal_lpdf(y[n] | a + b * x[1], s)"}, "not the likelihood"),
        ({"score": "normal_lpdf(y | a + b * x, s)"}, "not the likelihood"),
        ({"likelihood": f"for (n in 1:N) y[n] ~ normal({MEAN}, s) T[0, ];"}, "not the likelihood"),
        (
            {"likelihood": f"y ~ normal(a + b * x, s); for (n in 1:N) target += -normal_lccdf(0 | {MEAN}, s);"},
            "not the",
        ),
        ({"likelihood": "for (n in 2:N) y[n] ~ normal(a + b * x[n], s);"}, "not the likelihood"),
        ({"score": f"normal_lpdf(y[n] | {MEAN}, s) + 1"}, "integrates to 2.72"),
        (by_hand(BY_HAND), "integrates to 2.51"),
        (by_hand(f"log_sum_exp(normal_lpdf(y[n] | {MEAN}, s), normal_lpdf(y[n] | a, s))"), "integrates to 2 "),
        (STANDARDISED, f"integrates to {Y.std(ddof=1):.3g}"),
        (LOGGED, "not a density of y"),
    ],
)
def test_a_wrong_log_lik_is_refused(tmp_path, parts, said):
    with pytest.raises(InputError) as refusal:
        build(tmp_path, line(**parts), spec={"response": "y"})
    assert said in str(refusal.value)
    assert (refusal.value.place.file, refusal.value.place.line) == (str(tmp_path / "m.stan"), 10)


def test_a_weighted_likelihood_is_not_ranked_against_a_plain_one(tmp_path):
    path = workflow(tmp_path, line(**by_hand(f"t[n] * normal_lpdf(y[n] | {MEAN}, s)"), data="vector[N] t;"))
    assert prepare(path).study.models["m"].offers.pointwise
    path.write_text(path.read_text().replace("models:\n", "models:\n  plain: {formula: y ~ x}\n"))
    with pytest.raises(InputError, match=r"multiplied by t\[n\], and that of 'plain' is not"):
        prepare(path)


def normal(mean, sd):
    return stats.norm.logpdf(Y[:, None], mean, sd)


def lognormal(mean, sd):
    return stats.lognorm.logpdf(Y[:, None], sd, scale=np.exp(mean))


def truncated(mean, sd):
    return normal(mean, sd) - stats.norm.logsf(0, mean, sd)


@pytest.mark.parametrize(
    ("parts", "response", "exact"),
    [
        (by_hand(f"{BY_HAND} - 0.5 * log(2 * pi())"), "y", normal),
        ({"priors": "a ~ normal(mean(y), 10 * sd(y)); s ~ exponential(1 / sd(y));"}, "y", normal),
        ({"likelihood": f"for (n in 1:N) y[n] ~ normal({MEAN}, s) T[0, ];", "score": TRUNCATED}, "y", truncated),
        (LOGGED, "log(y)", lognormal),
        (LOGGED | {"score": f"lognormal_lpdf(y[n] | {MEAN}, s)"}, "y", lognormal),
        (STANDARDISED, "scale(y)", lambda mean, sd: normal(Y.mean() + Y.std(ddof=1) * mean, Y.std(ddof=1) * sd)),
        (
            {
                "functions": "void all_lp(vector y, vector m, real s) { s ~ exponential(1); y ~ normal(m, s); }",
                "likelihood": "all_lp(y, a + b * x, s);",
            },
            "y",
            normal,
        ),
    ],
)
def test_a_sound_log_lik_gives_the_density_of_the_raw_response(tmp_path, parts, response, exact):
    prepared = prepare(workflow(tmp_path, line(**parts), spec={"response": response}))
    assert not prepared.findings
    fit = draws(prepared.study.models["m"])
    values = fit.parameters()
    expected = exact(values["a"] + values["b"] * X[:, None], values["s"])
    np.testing.assert_allclose(fit.offers.pointwise.log_lik(ROWS), expected, atol=1e-9)


def test_a_count_without_its_factorial_is_refused(tmp_path):
    parts = by_hand("y[n] * a - exp(a)") | {"response": "array[N] int y;", "draw": "poisson_log_rng(a)"}
    with pytest.raises(InputError, match="not a density of k"):
        build(tmp_path, line(**parts), spec={"inputs": {"y": "k"}, "response": "k"})


def test_inputs_on_another_scale_than_the_response_are_refused(tmp_path):
    with pytest.raises(InputError, match="not a density of y"):
        build(tmp_path, line(), spec={"inputs": {"y": "log(y)"}, "response": "y"})


def test_a_predictor_that_reads_its_own_response_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a density of y"):
        build(tmp_path, line(), spec={"inputs": {"x": "y + k"}})


BASE = "a ~ normal(0, 2); b ~ normal(0, 1); s ~ normal(0, 1);"


@pytest.mark.parametrize(
    ("declared", "prior", "log_density"),
    [
        (
            "real<lower=1> v;",
            "v ~ cauchy(0, 50);",
            lambda v: stats.cauchy.logpdf(v, 0, 50) - stats.cauchy.logsf(1, 0, 50),
        ),
        ("real<lower=-1, upper=3> v;", "", lambda v: -np.log(4)),
        ("real<lower=0, upper=1> v;", "v ~ beta(0.5, 0.5);", lambda v: stats.beta.logpdf(v, 0.5, 0.5)),
        ("real v;", "target += -abs(v - 900);", lambda v: -abs(v - 900) - np.log(2)),
        ("real<lower=0> v;", "v ~ normal(0, 3); v ~ normal(0, 4);", lambda v: stats.halfnorm.logpdf(v, 0, 2.4)),
        ("real<lower=0> v;", "v ~ normal(1, 2) T[0, ];", lambda v: stats.truncnorm.logpdf(v, -0.5, np.inf, 1, 2)),
    ],
)
def test_the_density_is_that_of_the_normalised_model(tmp_path, declared, prior, log_density):
    fit = draws(build(tmp_path, line(parameters=declared, priors=BASE + prior), validation="bayes_factor"))
    values, step = fit.parameters(), 1e-6 * np.eye(4)[:, 3:]
    slope = (fit.at(fit.position + step).parameters()["v"] - fit.at(fit.position - step).parameters()["v"]) / 2e-6
    a, b, s = values["a"], values["b"], values["s"]
    priors = stats.norm.logpdf(a, 0, 2) + stats.norm.logpdf(b) + stats.halfnorm.logpdf(s) + log_density(values["v"])
    exact = priors + np.log(s * slope) + normal(a + b * X[:, None], s).sum(axis=0)
    np.testing.assert_allclose(fit.log_density(fit.position), exact, atol=2e-3)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (line(priors="a ~ normal(0, 2); s ~ normal(0, 1);"), "b: it has no prior"),
        (line(priors="a ~ normal(0, 2); b ~ normal(0, 1); target += -log(s);"), "s: the integral of its prior is inf"),
        (line(priors="a ~ normal(mean(y), 2); b ~ normal(0, 1); s ~ normal(0, 1);"), "computed from the response"),
        (grouped("u ~ normal(a, 1);", "vector<lower=0>[J] u;"), "u: the integral of its prior changes"),
        (grouped("u[2:J] ~ normal(u[1:(J - 1)], 1);"), "u: the integral"),
        (grouped("u ~ normal(0, 1);", "ordered[J] u;"), "u: the integral of its prior over this ordered"),
        (line(priors=BASE + 'if (a > 3) reject("too large");'), "cuts away"),
    ],
)
def test_a_bayes_factor_is_refused_where_the_priors_have_no_known_integral(tmp_path, text, said):
    with pytest.raises(InputError) as refusal:
        build(tmp_path, text, validation="bayes_factor")
    assert said in str(refusal.value)
