"""Hurdles, inflations, stages and compositions: each scores as SciPy does, and simulates what it scores."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from modelling import assert_gradient_is_right, build, points, results, write
from paths import ROOT
from scipy import special, stats

import bayeswf
from bayeswf.core.errors import InputError
from bayeswf.language import lacking
from bayeswf.models.statements.formulas import families
from bayeswf.run.runner import RunOptions, prepare, run

ROWS, DRAWS = 12, 6000
X = np.linspace(-1, 1, ROWS)
ETA = 0.3 + 0.6 * X
MEAN, SHARE = np.exp(ETA), special.expit(ETA)
CHANCES = special.softmax([0 * X, ETA, -0.4 - 0.5 * X], axis=0).T
CUTPOINTS = [-0.5, -1.2, 0.4]
LINE = {"Intercept": 0.3, "b_x": 0.6}
COLUMNS = {"mub_Intercept": 0.3, "mub_b_x": 0.6, "muc_Intercept": -0.4, "muc_b_x": -0.5}
STAGES = {"b_x": 0.6} | {f"cutpoint[{k}]": cut for k, cut in enumerate(CUTPOINTS, 1)}
COUNTS, TRIALS = np.array([0, 1, 3, 0, 2, 5] * 2), np.arange(5, 5 + ROWS)
AMOUNTS, SHARES = COUNTS * 0.7, COUNTS / 6
PARTS = {"a": COUNTS, "b": COUNTS[::-1] + 1, "c": np.arange(ROWS) % 3}
WHOLE = (np.array([*PARTS.values()]) + 1) / (sum(PARTS.values()) + 3)
BETA = stats.beta(4 * SHARE, 4 * (1 - SHARE))


@dataclass(frozen=True)
class Case:
    """`log_lik` is of the responses, by SciPy, at the parameters in `truth`."""

    left: str
    responses: dict
    truth: dict
    log_lik: Callable
    options: dict = field(default_factory=dict)


def hurdle(rest):
    return lambda y: np.where(
        y == 0, np.log(0.3), np.log(0.7) + rest(np.where(y == 0, 0.5 if y.dtype == float else 1, y))
    )


def positive(law):
    return lambda y: law.logpmf(y) - law.logsf(0)


def stages(cdf):
    stops = np.array([*(cdf(cut - 0.6 * X) for cut in CUTPOINTS), np.ones(ROWS)])
    reached = np.cumprod([np.ones(ROWS), *(1 - stops[:-1])], axis=0)
    return lambda y: np.log(stops * reached)[y - 1, np.arange(ROWS)]


def both_ends(y):
    return np.log(np.select([y == 0, y == 1], [0.3 * 0.2, 0.3 * 0.8], 0.7 * BETA.pdf(y)))


def by_row(log_density):
    return lambda *columns: np.array([log_density(y, p) for y, p in zip(np.transpose(columns), CHANCES, strict=True)])


HU, STAGE = LINE | {"hu": 0.3}, {"y": np.arange(ROWS) % 4 + 1}
CASES = {
    "exponential": Case("y", {"y": AMOUNTS + 0.1}, LINE, stats.expon(scale=MEAN).logpdf),
    "hurdle_poisson": Case("y", {"y": COUNTS}, HU, hurdle(positive(stats.poisson(MEAN)))),
    "hurdle_neg_binomial": Case("y", {"y": COUNTS}, HU | {"phi": 2}, hurdle(positive(stats.nbinom(2, 2 / (2 + MEAN))))),
    "hurdle_gamma": Case("y", {"y": AMOUNTS}, HU | {"shape": 0.8}, hurdle(stats.gamma(0.8, scale=MEAN / 0.8).logpdf)),
    "hurdle_lognormal": Case("y", {"y": AMOUNTS}, HU | {"sigma": 0.5}, hurdle(stats.lognorm(0.5, scale=MEAN).logpdf)),
    "zero_inflated_binomial": Case(
        "y | trials(n)",
        {"y": COUNTS},
        LINE | {"zi": 0.3},
        lambda y: np.log(0.3 * (y == 0) + 0.7 * stats.binom(TRIALS, SHARE).pmf(y)),
    ),
    "zero_inflated_beta": Case("y", {"y": SHARES}, LINE | {"zi": 0.3, "phi": 4}, hurdle(BETA.logpdf)),
    "zero_one_inflated_beta": Case("y", {"y": COUNTS / 5}, LINE | {"zoi": 0.3, "coi": 0.8, "phi": 4}, both_ends),
    "sratio": Case("y", STAGE, STAGES, stages(special.expit)),
    "sratio probit": Case("y", STAGE, STAGES, stages(special.ndtr), {"link": "probit"}),
    "sratio cloglog": Case("y", STAGE, STAGES, stages(stats.gumbel_l.cdf), {"link": "cloglog"}),
    "multinomial": Case("cbind(a, b, c)", PARTS, COLUMNS, by_row(lambda y, p: stats.multinomial.logpmf(y, sum(y), p))),
    "dirichlet": Case(
        "cbind(a, b, c)",
        dict(zip("abc", WHOLE, strict=True)),
        COLUMNS | {"phi": 6},
        by_row(lambda y, p: stats.dirichlet.logpdf(y, 6 * p)),
    ),
}
FAMILIES = [name for name in CASES if " " not in name]


def data_of(name):
    return {"x": X, "n": TRIALS, **CASES[name].responses}


def spec_of(name, **changes):
    return {"formula": f"{CASES[name].left} ~ x", "family": name.split()[0], **CASES[name].options, **changes}


def at_truth(folder, name, size=1, columns=None, **changes):
    model, rows = build(folder, data_of(name) | (columns or {}), spec_of(name, **changes))
    return model.prior(rows, size, np.random.default_rng(0), CASES[name].truth), rows


@pytest.mark.parametrize("name", CASES)
def test_a_family_scores_as_scipy_does(tmp_path, name):
    draws, rows = at_truth(tmp_path, name)
    expected = CASES[name].log_lik(*CASES[name].responses.values())
    np.testing.assert_allclose(draws.log_lik(rows)[:, 0], expected, rtol=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_a_family_simulates_what_it_scores(tmp_path, name):
    """Where a row has a probability, replicates hit it so often. The means and any CDFs are the replicates' too."""
    draws, rows = at_truth(tmp_path, name, DRAWS)
    one, observed = draws.select(np.array([0])), draws.model.observed(rows)
    fake = draws.simulate(rows, np.random.default_rng(1))

    def assert_share(hits, chance, chosen=slice(None)):
        allowed = 4.5 * np.sqrt((chance * (1 - chance) + 1 / DRAWS) / DRAWS)
        assert (np.abs(hits.mean(axis=1) - chance) <= allowed)[chosen].all()

    same = np.all([fake[each] == observed[each][:, None] for each in fake], axis=0)
    has_probability = draws.model.at_point_mass(rows).get("y", np.zeros(ROWS, dtype=bool)) | bool(draws.model.discrete)
    assert_share(same, np.exp(one.log_lik(rows)[:, 0]).clip(max=1), has_probability)
    for response, mean in one.offers.new_rows.means(rows).items():
        error = fake[response].mean(axis=1) - mean.expected[:, 0]
        assert (np.abs(error) <= 4.5 * fake[response].std(axis=1) / np.sqrt(DRAWS)).all()
        np.testing.assert_allclose(one.expectation(rows)[response], mean.expected)  # metrics peek at no other column
    last = max(fake)  # of several columns, the one that is given no other
    below, up_to = (np.exp(each[:, 0]) for each in one.log_cdf(rows)[last])
    assert_share(fake[last] < observed[last][:, None], below)
    assert_share(fake[last] <= observed[last][:, None], up_to)


def test_simulated_shares_are_dirichlet_in_every_column(tmp_path):
    draws, rows = at_truth(tmp_path, "dirichlet", DRAWS)
    fake = draws.simulate(rows, np.random.default_rng(1))
    np.testing.assert_allclose(sum(fake.values()), 1)
    for column, chance in zip("abc", CHANCES[0], strict=True):
        assert stats.kstest(fake[column][0], stats.beta(6 * chance, 6 * (1 - chance)).cdf).pvalue > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_kernel_has_the_scored_density_and_its_gradient(tmp_path, name):
    model, rows = build(tmp_path, data_of(name), spec_of(name))
    density = model.density_on(rows)
    position = points(density, spread=0.4)
    assert_gradient_is_right(density, position)
    changed = model.with_responses(rows, {each: values[::-1] for each, values in model.observed(rows).items()})
    if "binomial" not in name and name != "multinomial":  # whose trials stay in their rows
        other = changed.density_on(rows, model.encode(rows))
        scored = [each.unfold(position).log_lik(rows).sum(axis=0) for each in (density, other)]
        sampled = [each.entry().evaluate(position)[0] for each in (density, other)]
        np.testing.assert_allclose(sampled[0] - sampled[1], scored[0] - scored[1], atol=1e-8)


@pytest.mark.parametrize(
    ("left", "y", "slope"),
    [("y / 100", 100 * COUNTS / 5, 0.01), ("1 - y", 1 - COUNTS / 5, 1)],
    ids=["percent", "falling"],
)
def test_a_transform_changes_densities_and_no_point_mass(tmp_path, left, y, slope):
    name, plain = "zero_one_inflated_beta", COUNTS / 5
    draws, rows = at_truth(tmp_path, name, columns={"y": y}, formula=f"{left} ~ x")
    is_atom = np.isin(plain, (0, 1))
    np.testing.assert_allclose(draws.log_lik(rows)[:, 0], both_ends(plain) + np.where(is_atom, 0, np.log(slope)))
    below, up_to = (np.exp(each[:, 0]) for each in draws.log_cdf(rows)["y"])
    np.testing.assert_allclose(up_to - below, np.where(is_atom, np.exp(both_ends(plain)), 0), atol=1e-12)


def test_a_censored_hurdle_counts_its_zero(tmp_path):
    kind = np.array([1, 1, -1, -1, 0, 0] * 2)
    draws, rows = at_truth(tmp_path, "hurdle_lognormal", columns={"kind": kind}, formula="y | cens(kind) ~ x")
    rest = stats.lognorm(0.5, scale=MEAN)
    at_least, at_most = np.where(AMOUNTS == 0, 1, 0.7 * rest.sf(AMOUNTS)), 0.3 + 0.7 * rest.cdf(AMOUNTS)
    expected = np.select([kind == 1, kind == -1], [at_least, at_most], 0.7 * rest.pdf(AMOUNTS))
    np.testing.assert_allclose(np.exp(draws.log_lik(rows)[:, 0]), expected)


def test_a_hurdle_meets_a_count_model_on_unit_bins(tmp_path):
    model, rows = build(tmp_path, {"x": X, "y": COUNTS}, spec_of("hurdle_lognormal"))
    draws = model.with_bins(["y"]).prior(rows, 1, np.random.default_rng(0), CASES["hurdle_lognormal"].truth)
    rest = stats.lognorm(0.5, scale=MEAN)
    expected = 0.3 * (COUNTS == 0) + 0.7 * (rest.cdf(COUNTS + 0.5) - rest.cdf(COUNTS - 0.5))
    np.testing.assert_allclose(np.exp(draws.log_lik(rows)[:, 0]), expected)


def test_rounded_percentages_are_shares_of_their_own_sum(tmp_path):
    percents = np.round(100 * WHOLE)
    draws, rows = at_truth(tmp_path, "dirichlet", columns=dict(zip("abc", percents, strict=True)))
    sums = percents.sum(axis=0)
    assert len(set(sums)) > 1
    expected = CASES["dirichlet"].log_lik(*percents / sums) - 2 * np.log(sums)
    np.testing.assert_allclose(draws.log_lik(rows)[:, 0], expected)


def test_a_hurdles_default_priors_are_those_of_its_positive_rows(tmp_path):
    y = np.tile(1000 * AMOUNTS, 100)
    hurdled, rows = build(tmp_path, {"y": y}, {"formula": "y ~ 1", "family": "hurdle_lognormal"})
    priors = hurdled.default_priors(rows)
    plain, rows = build(tmp_path, {"y": y[y > 0]}, {"formula": "y ~ 1", "family": "lognormal"})
    assert priors.pop("hu") == "beta(1, 1)"
    assert priors == plain.default_priors(rows)


@pytest.mark.parametrize("name", FAMILIES)
def test_what_explain_prints_scores_the_same(tmp_path, name):
    draws, rows = at_truth(tmp_path, name)
    typed, _ = build(tmp_path, data_of(name), "\n".join(draws.model.statements(rows)))
    again = typed.prior(rows, 1, np.random.default_rng(0), CASES[name].truth)
    np.testing.assert_allclose(again.log_lik(rows), draws.log_lik(rows))


def rivals(*families, left="y"):
    return {family: {"formula": f"{left} ~ x", "family": family} for family in families}


POISSONS = {"model": "m ~ gamma(2, 1)\na ~ poisson(m)\nb ~ poisson(m)\nc ~ poisson(m)"}


@pytest.mark.parametrize(
    ("responses", "models"),
    [
        ({"y": AMOUNTS}, rivals("hurdle_lognormal", "normal")),
        ({"y": AMOUNTS}, rivals("exponential", "hurdle_gamma")),
        ({"y": SHARES}, rivals("normal", "zero_inflated_beta")),
        ({"y": COUNTS / 5}, rivals("zero_one_inflated_beta", "hurdle_gamma")),
        (PARTS, {"whole": spec_of("multinomial"), "apart": POISSONS}),
    ],
)
def test_a_point_mass_is_not_ranked_against_a_density(tmp_path, responses, models):
    with pytest.raises(InputError, match="has a point mass at the response of"):
        prepare(write(tmp_path, {"x": X, **responses}, models))


@pytest.mark.parametrize(
    ("responses", "models"),
    [
        ({"y": AMOUNTS}, rivals("hurdle_lognormal", "hurdle_gamma")),
        ({"y": SHARES}, rivals("zero_inflated_beta", "zero_one_inflated_beta", "hurdle_gamma")),
        ({"y": AMOUNTS + 1}, rivals("hurdle_gamma", "normal")),
        ({"y": COUNTS}, rivals("hurdle_lognormal", "normal", "hurdle_poisson")),
        ({"y": AMOUNTS}, rivals("hurdle_gamma", "normal", left="y | left_cens(y == 0)")),
        (PARTS, {"one": spec_of("multinomial"), "other": spec_of("multinomial", formula="cbind(c, b, a) ~ 1")}),
    ],
)
def test_models_with_the_same_point_masses_compare(tmp_path, responses, models):
    assert list(prepare(write(tmp_path, {"x": X, **responses}, models)).study.models) == list(models)


STAN = """
data {{ int N; vector[N] y; }}
parameters {{ real mu; real<lower=0, upper=1> hu; }}
transformed parameters {{ vector[N] terms; for (i in 1:N) terms[i] = {term}; }}
model {{ mu ~ normal(0, 1); target += sum(terms); }}
generated quantities {{ vector[N] log_lik = terms; }}
"""
PYMC = """
import pymc as pm
def build(data):
    with pm.Model() as model:
        mu, hu = pm.Normal("mu"), pm.Beta("hu", 1, 1)
        {term}
    return model
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "term", "is_hurdle"),
    [
        ("stan", "y[i] == 0 ? log(hu) : log1m(hu) + lognormal_lpdf(y[i] | mu, 1)", True),
        ("stan", "normal_lpdf(y[i] | mu, 1)", False),
        ("python", 'pm.HurdleLogNormal("y", psi=1 - hu, mu=mu, sigma=1, observed=data["y"])', True),
        ("python", 'pm.Normal("y", mu, 1, observed=data["y"])', False),
    ],
)
def test_the_point_masses_of_stan_and_pymc_models_count_too(tmp_path, kind, term, is_hurdle):
    (tmp_path / "own.stan").write_text(STAN.format(term=term))
    (tmp_path / "own.py").write_text(PYMC.format(term=term))
    own = {kind: "own.stan" if kind == "stan" else "own.py:build", "response": "y"}
    alike, unlike = ("hurdle_gamma", "normal") if is_hurdle else ("normal", "hurdle_gamma")
    prepare(write(tmp_path, {"x": X, "y": AMOUNTS}, rivals(alike) | {"own": own}, validation="loo"))
    with pytest.raises(InputError, match="point mass"):
        prepare(write(tmp_path, {"x": X, "y": AMOUNTS}, rivals(unlike) | {"own": own}, validation="loo"))


@pytest.mark.slow
def test_the_gate_does_not_hold_a_hurdle_against_a_density(tmp_path):
    old, new = (
        results(tmp_path, {"x": X, "y": AMOUNTS}, {"m": {"formula": "y ~ x", "family": family}}, validation="loo")
        for family in ("hurdle_gamma", "normal")
    )
    with pytest.raises(InputError, match="at a point mass"):
        bayeswf.apply_gate(new, old)


@pytest.mark.parametrize(
    ("name", "columns", "changes", "words"),
    [
        ("hurdle_gamma", {"y": AMOUNTS - 1}, {}, "y is -1.*a value that the distribution can produce"),
        ("hurdle_gamma", {}, {"family": "gamma"}, "above 0.*\n.*with hurdle_gamma"),
        ("hurdle_poisson", {"y": AMOUNTS}, {}, "whole number"),
        ("zero_inflated_beta", {"y": COUNTS / 5}, {}, "y is 1.*a value that the distribution can produce"),
        ("hurdle_gamma", {}, {"formula": "y | trunc(upper=9) ~ x"}, "cannot be truncated as a whole"),
        ("multinomial", {"c": AMOUNTS}, {}, "c is 0.7.*count must be a whole number"),
        ("multinomial", {}, {"formula": "cbind(a, b, c) | trials(n) ~ x"}, "must add up to the trials"),
        ("multinomial", {}, {"formula": "a ~ x"}, "is not so written"),
        ("multinomial", {}, {"formula": "cbind(a, b, a) ~ x"}, "not a further column"),
        ("multinomial", {}, {"formula": "cbind(a, b, c) ~ c"}, "cannot help to predict itself"),
        ("multinomial", {}, {"formula": "cbind(a, b, c) ~ a"}, "cannot help to predict itself"),
        ("multinomial", {}, {"formula": "cbind(a, b, c) | cens(x > 0) ~ x"}, "neither censored nor truncated"),
        ("dirichlet", {"a": SHARES}, {}, "a is 0.*share must be above 0"),
        ("dirichlet", {"a": WHOLE[0] + (X == 1)}, {}, "add up to the same in every row"),
    ],
)
def test_what_a_family_cannot_have_made_is_refused(tmp_path, name, columns, changes, words):
    with pytest.raises(InputError, match=words):
        build(tmp_path, data_of(name) | columns, spec_of(name, **changes))


@pytest.mark.parametrize(
    ("statements", "words"),
    [
        ("m ~ mixture(0.5, point(0), normal(0, 1))\ny ~ normal(m, 1)", "for responses only"),
        ("m ~ beta(1, 1)\ny ~ mixture(m, point(m), normal(0, 1))", "takes a number"),
        ("m ~ beta(1, 1)\ny ~ mixture(m, point(0.5), poisson(1))", "whole number"),
        ("m ~ beta(1, 1)\ny ~ mixture(m, bernoulli(0), normal(0, 1))", r"write point\(0\)"),
    ],
)
def test_a_point_that_means_nothing_is_refused(tmp_path, statements, words):
    with pytest.raises(InputError, match=words):
        build(tmp_path, {"y": COUNTS}, statements)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["multinomial", "dirichlet"])
def test_the_predicted_parts_make_up_the_whole(tmp_path, name):
    path = write(tmp_path, data_of(name), {"m": spec_of(name)})
    finished = bayeswf.run_workflow(path, out=tmp_path / "run")
    new = pd.DataFrame({"x": [0.0, 1.0]} | ({"a": 10, "b": 0, "c": 0} if name == "multinomial" else {}))
    table = bayeswf.predict_rows(tmp_path / "run", new).table
    draws = bayeswf.load_draws(finished, "m").posterior
    etas = [0 * draws.mub_Intercept, draws.mub_Intercept, draws.muc_Intercept]
    whole = 10 if name == "multinomial" else 1
    expected = whole * special.softmax(np.reshape(etas, (3, -1)), axis=0).mean(axis=1)
    np.testing.assert_allclose(table[table.x == 0].expected, expected, rtol=0.02)


PRIORS = {"b": "normal(0, 0.5)", "Intercept": "normal(0.3, 0.5)", "cutpoint": "normal(-0.5, 0.7)"}
PRIORS |= dict.fromkeys(["hu", "zi", "zoi", "coi"], "beta(3, 5)")
PRIORS |= {"phi": "lognormal(2.5, 0.3)", "shape": "lognormal(1, 0.4)", "sigma": "lognormal(-0.5, 0.3)"}


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_the_posterior_is_calibrated(tmp_path, name):
    priors = {
        key: law
        for key, law in PRIORS.items()
        if any(key in each.split("[")[0].split("_") for each in CASES[name].truth)
    }
    found = results(tmp_path, data_of(name), {"m": spec_of(name, priors=priors)}, checks=[{"sbc": {"simulations": 30}}])
    check = found.models["m"].checks["sbc"]
    assert check.passed, check.summary


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/families/*.yaml")), ids=lambda path: path.stem)
def test_an_example_runs_to_a_trusted_result(path):
    found = run(prepare(path), RunOptions()).results
    assert found.models["example"].health.reliable and found.validation["loo"].trusted


# The families of brms 2.23.
IN_BRMS = """
acat asym_laplace bernoulli beta beta_binomial binomial categorical com_poisson cox cratio cumulative dirichlet
dirichlet_multinomial dirichlet2 discrete_weibull exgaussian exponential frechet gamma gaussian gen_extreme_value
geometric hurdle_cumulative hurdle_gamma hurdle_lognormal hurdle_negbinomial hurdle_poisson inverse.gaussian
logistic_normal lognormal multinomial negbinomial negbinomial2 poisson shifted_lognormal skew_normal sratio student
von_mises weibull wiener xbeta zero_inflated_asym_laplace zero_inflated_beta zero_inflated_beta_binomial
zero_inflated_binomial zero_inflated_negbinomial zero_inflated_poisson zero_one_inflated_beta
"""


def test_the_manual_lists_just_the_families_of_brms_that_are_lacking():
    page = (ROOT / "docs" / "from-brms.md").read_text().partition("## What brms has and we lack")[2]
    cells = " ".join(
        line.split(" | ")[1] for line in page.splitlines() if line.startswith("| ") and "links" not in line
    )
    absent = set(IN_BRMS.split()) - {*families.FAMILIES, *families.OTHER_NAMES}
    assert {name for name in IN_BRMS.split() if f"`{name}`" in cells} == absent
    assert absent <= lacking.FAMILIES.keys()
