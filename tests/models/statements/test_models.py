"""What formulas and statements mean, and which of them are refused."""

import random
import re

import numpy as np
import pytest
from modelling import build, points, results, write
from scipy import stats

from bayeswf.core.errors import InputError, Place
from bayeswf.models.statements.structure.bases import Basis
from bayeswf.run.runner import prepare
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables.data import read_table

RNG = np.random.default_rng(5)
DATA = {
    "y": RNG.gamma(5, 2, 24).round(2),
    "k": RNG.poisson(2, 24).clip(max=4),
    "x": RNG.normal(3, 1, 24).round(2),
    "z": RNG.normal(size=24).round(2),
    "f": [*"bca"] * 8,
    "p": [1, 2] * 12,
    "g": np.repeat([10, 9, 308, 4], 6),
    "t": np.arange(24),
}


def parameters(folder, model):
    model, rows = build(folder, DATA, {"formula": model} if isinstance(model, str) else model)
    return " ".join(model.prior(rows, 1, np.random.default_rng(0)).parameters())


def by_group(*names):
    return " ".join(f"{name}[{g}]" for name in names for g in (4, 9, 10, 308))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ f * x", "Intercept b_f[b] b_f[c] b_x b_f:x[b] b_f:x[c] sigma"),
        ("y ~ 0 + f + factor(p)", "b_f[a] b_f[b] b_f[c] b_factor(p)[2] sigma"),
        ("y ~ f / x - 1", "b_f[a] b_f[b] b_f[c] b_f:x[a] b_f:x[b] b_f:x[c] sigma"),
        ("y ~ f * factor(p)", "Intercept b_f[b] b_f[c] b_factor(p)[2] b_f:factor(p)[b,2] b_f:factor(p)[c,2] sigma"),
        ("y ~ (x + z + t)^2 - z:x", "Intercept b_x b_z b_t b_x:t b_z:t sigma"),
        ("y ~ poly(x, 2) + I(z^2) + offset(t)", "Intercept b_poly(x, 2)[1] b_poly(x, 2)[2] b_I(z^2) sigma"),
        ("y ~ (x || g)", f"Intercept sd_g_Intercept sd_g_x {by_group('r_g_Intercept', 'r_g_x')} sigma"),
        (
            "y ~ (x | g)",
            f"Intercept sd_g_Intercept sd_g_x cor_g_Intercept_x {by_group('r_g_Intercept', 'r_g_x')} sigma",
        ),
        ("y ~ (0 + x | p)", "Intercept sd_p_x r_p_x[1] r_p_x[2] sigma"),
        ("y ~ 0 + (0 + x | p)", "sd_p_x r_p_x[1] r_p_x[2] sigma"),
        ({"formula": ["y ~ 1", "sigma ~ x"]}, "Intercept sigma_Intercept sigma_b_x"),
        ({"formula": "y ~ x", "group": "g", "pooling": "none"}, f"{by_group('Intercept', 'b_x')} sigma"),
        ({"formula": "y ~ x", "group": "g", "pooling": "none", "varying": "x"}, f"Intercept {by_group('b_x')} sigma"),
        ({"formula": "k ~ x", "family": "ordered_logistic"}, "b_x cutpoint[1] cutpoint[2] cutpoint[3] cutpoint[4]"),
        ({"formula": "f ~ x", "family": "categorical"}, "mub_Intercept mub_b_x muc_Intercept muc_b_x"),
        ("y | se(x) ~ 1", "Intercept"),
    ],
)
def test_parameter_names(tmp_path, formula, expected):
    assert parameters(tmp_path, formula) == expected


def test_nested_groups_have_an_effect_for_each_combination(tmp_path):
    names = parameters(tmp_path, "y ~ (1 | g/p)").split()
    assert [name for name in names if name.startswith("r_g:p")][:3] == [
        f"r_g:p_Intercept[{x}]" for x in ("4,1", "4,2", "9,1")
    ]


def test_the_linear_predictor_is_treatment_coded(tmp_path):
    model, rows = build(tmp_path, DATA, {"formula": "y ~ f * x + scale(z) + offset(t) + (1 | g)"})
    draws = model.prior(rows, 1, np.random.default_rng(0))
    at, x, z = {name: values[0] for name, values in draws.parameters().items()}, DATA["x"], DATA["z"]
    expected = at["Intercept"] + at["b_x"] * x + at["b_scale(z)"] * (z - z.mean()) / z.std(ddof=1) + DATA["t"]
    for row, (f, g) in enumerate(zip(DATA["f"], DATA["g"], strict=True)):
        expected[row] += at.get(f"b_f[{f}]", 0) + at.get(f"b_f:x[{f}]", 0) * x[row] + at[f"r_g_Intercept[{g}]"]
    np.testing.assert_allclose(draws.expectation(rows)["y"][:, 0], expected)


@pytest.mark.parametrize(
    ("function", "width", "from_r"),
    [
        (
            "poly",
            3,
            [[-0.035805743702, -0.340373979253, 0.299947693106], [0.823532105145, 1.3602150914, 2.302238387738]],
        ),
        (
            "bs",
            5,
            [
                [0.0304534846474, 0.5851130871324, 0.35939336411766, 0.0250400641026, 0],
                [0, -0.0117128935532, 0.2518229675923, -1.5720427608148, 2.3319326867757],
            ],
        ),
    ],
)
def test_bases_equal_those_of_r_inside_and_beyond_the_training_range(function, width, from_r):
    basis = Basis(function, None, width, 3)
    learnt = basis.learn([np.array([1.0, 2, 4, 7, 11, 12, 20, 21, 30])])
    np.testing.assert_allclose(basis.apply([np.array([11.0, 35])], learnt).T, from_r, atol=1e-10)


@pytest.mark.parametrize(
    "model",
    [
        {"formula": "log(y) ~ f * scale(x) + bs(z, df=4) + (x + f | g) + (1 | p)"},
        {"formula": "y ~ poly(x, 2) + f", "group": "g", "pooling": "none", "family": "gamma"},
        {"formula": ["y | cens(z > 1) + trunc(lower=0) ~ x:z", "sigma ~ f"], "family": "student_t"},
        {"formula": "k ~ x + offset(z)", "family": "ordered_logistic", "link": "probit"},
        {"formula": "f ~ x", "family": "categorical"},
        {"formula": "k | trials(6) ~ 0 + x", "family": "beta_binomial", "link": "cloglog"},
        {"formula": "y ~ x", "family": "skew_normal", "priors": {"sigma": "normal(1, 2)"}},
    ],
)
def test_what_explain_prints_is_the_same_model(tmp_path, model):
    formula, rows = build(tmp_path, DATA, model)
    written, _ = build(tmp_path, DATA, "\n".join(formula.statements(rows)))
    first = formula.density_on(rows).unfold(points(formula.density_on(rows), 1, spread=0.3))
    second = written.prior(rows, 1, np.random.default_rng(0), {name: x[0] for name, x in first.parameters().items()})
    assert list(first.parameters()) == list(second.parameters())
    np.testing.assert_allclose(first.log_lik(rows), second.log_lik(rows), rtol=1e-9)
    np.testing.assert_allclose(*(sum(each.log_prior().values()) for each in (first, second)), rtol=1e-9)


def test_a_models_own_priors_win_and_then_the_most_specific(tmp_path):
    own = {"formula": "y ~ x + z + (x || g)", "priors": {"sd_g": "exponential(3)", "sd_g_x": "exponential(4)"}}
    shared = {"b": "normal(0, 1)", "b_z": "normal(0, 2)", "sd_g_Intercept": "exponential(5)", "sigma": "normal(1, 6)"}
    model, rows = build(tmp_path, DATA, own, priors=shared)
    assert set(model.statements(rows)) >= {
        "b_x ~ normal(0, 1)",
        "b_z ~ normal(0, 2)",
        "sd_g_Intercept ~ exponential(3)",
        "sd_g_x ~ exponential(4)",
        "sigma ~ normal(1, 6, lower=0)",
    }
    assert list(model.default_priors(rows)) == ["Intercept"]


def test_a_scale_in_statements_gets_a_truncated_and_normalised_prior(tmp_path):
    model, rows = build(tmp_path, DATA, "s ~ cauchy(1, 2)\ny ~ normal(0, s)")
    prior = model.prior(rows, 1, np.random.default_rng(0), {"s": 3}).log_prior()["s"]
    assert prior == pytest.approx([stats.cauchy(1, 2).logpdf(3) - stats.cauchy(1, 2).logsf(0)])


def test_nothing_is_learnt_from_rows_outside_the_training_rows(tmp_path):
    formula, training = (
        {"formula": "y ~ f + poly(x, 2) + scale(z) + (1 | g)"},
        np.arange(1, 24, 3).repeat(2) + [0, -1] * 8,
    )
    changed = {name: np.array(values) for name, values in DATA.items()}
    for name in "yxzg":
        changed[name][2::3] *= 7
    keys = [build(tmp_path, data, formula)[0].density_on(training).key for data in (DATA, changed)]
    assert keys[0] == keys[1]


def test_derived_quantities_spell_names_as_the_results_do(tmp_path):
    derived = {"gap": "b_f:x[c] - b_f:x[b] + b_poly(z,2)[1]", "twice": "2 * gap", "spread": "sd(r_g_Intercept[g])"}
    model, rows = build(tmp_path, DATA, {"formula": "y ~ f * x + poly(z, 2) + (1 | g)", "derived": derived})
    at = model.prior(rows, 5, np.random.default_rng(0)).parameters()
    np.testing.assert_allclose(at["twice"], 2 * (at["b_f:x[c]"] - at["b_f:x[b]"] + at["b_poly(z, 2)[1]"]))
    np.testing.assert_allclose(
        at["spread"], np.std([at[name] for name in by_group("r_g_Intercept").split()], 0, ddof=1)
    )


def test_a_level_can_be_picked_whatever_its_label(tmp_path):
    columns = DATA | {"drug": ["control", "drug"] * 12, "age": ["(0,5]", "(5,10]", "[10,20)"] * 8}
    model, rows = build(tmp_path, columns, {"formula": "y ~ drug * f + age"})
    draws = model.prior(rows, 3, RNG)
    for name in ("b_drug[drug]", "b_age[(5,10]]", "b_age[[10,20)]", "b_drug:f[drug, c]"):
        np.testing.assert_array_equal(draws.evaluate(name), draws.parameters()[name.replace(" ", "")])


def test_lags_follow_time_within_each_series(tmp_path):
    columns = {"t": [3, 1, 2, 2, 1, 3], "s": [*"aaabbb"], "y": [30, 10, 20, 2, 1, 3]}
    text = "a ~ normal(0, 1)\ne = y - a\ny ~ normal(lag(y, 1) + 100 * lag(e, 2, fill=0), 1)"
    model, rows = build(tmp_path, columns, text, {"time": "t", "series": "s"})
    means = model.prior(rows, 1, np.random.default_rng(0), {"a": 0.5}).expectation(rows)["y"][:, 0]
    assert dict(zip(rows.tolist(), means, strict=True)) == {0: 970, 2: 10, 3: 1, 5: 52}


PRIOR = "a ~ normal(0, 1)\n"


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"formula": "y ~ xx"}, "no column 'xx'.\nDid you mean 'x'"),
        ({"formula": "y ~ sorted(x)"}, "no function 'sorted'"),
        ({"formula": "y ~ x^2"}, r"inside I\(\)"),
        ({"formula": "y ~ x + y"}, "cannot help to predict itself"),
        ({"formula": "y ~ poly(x, 10^9)"}, "from 1 to 20"),
        ({"formula": "y ~ poly(p, 2)"}, "at least 3 distinct values"),
        ({"formula": "y ~ " + " * ".join(f"I(x + {k})" for k in range(30))}, "more than 2,000 terms"),
        ({"formula": "y ~ (1 | g) + (x | g)"}, "twice"),
        ({"formula": "y ~ log(z)"}, r"line 2 \(column z\)|log\(z\) is undefined"),
        ({"formula": "y ~ log(f)"}, "holds labels"),
        ({"formula": "y ~ x", "family": "poison"}, "Did you mean 'poisson'"),
        ({"formula": "y ~ x", "family": "poisson"}, "whole number"),
        ({"formula": "k ~ x", "family": "gamma"}, "must be above 0"),
        ({"formula": "k ~ x", "family": "bernoulli"}, "must be at most 1"),
        ({"formula": "k ~ x", "family": "binomial"}, r"needs trials\(\)"),
        ({"formula": "k | trials(p) ~ x", "family": "binomial"}, "must be at most p"),
        ({"formula": "f ~ x", "family": "ordered_logistic"}, "order of the labels"),
        ({"formula": "y | se(z) ~ x"}, "sigma of normal must be above 0"),
        ({"formula": "y | left_cens(k) ~ x"}, "must be 0 or 1"),
        ({"formula": "y ~ x", "priors": {"b_xx": "normal(0, 1)"}}, "Did you mean 'b_x'"),
        ({"formula": "y ~ x", "priors": {"b": "normal(0, -1)"}}, "must be above 0"),
        ({"formula": "y ~ x", "priors": {"b": "normal(0)"}}, r"Write normal\(mu, sigma\)"),
        ({"formula": "y ~ x", "priors": {"sigma": "uniform(-3, -1)"}}, "upper bound must be above"),
        ({"formula": "y ~ x + I(g > 9)", "group": "g", "pooling": "partial"}, "constant within each g"),
        ({"formula": "y ~ x", "hypotheses": "b_x"}, "not a claim"),
        ({"formula": "y ~ x", "hypotheses": "b_x > x"}, "for each row"),
        ({"formula": "y ~ f", "hypotheses": "b_f[d] > 0"}, "no level 'd'"),
        ({"formula": "y ~ 1 + x | g"}, "no brackets"),
        ({"formula": "y ~ g + (1 | g)"}, r"For a trend, write I\(g\)"),
        ({"formula": "y ~ ns(x)"}, r"write s\("),
        ({"formula": "y ~ as.factor(g)"}, r"Write factor\(x\)"),
        ({"formula": "y ~ (" + " + ".join(f"I(x + {k})" for k in range(1500)) + ") / z"}, "more than 20 variables"),
        ({"formula": "y ~ " + " + ".join(["(x + z + t + g + p + k + f)^7"] * 2000)}, "more than 2,000 terms"),
        ({"formula": "y | left_cens(y < 9) + trunc(lower=min(y)) ~ x"}, "has nothing beyond it"),
        (PRIOR + "m[i] = a * x\ny ~ normal(m, 1)", "Rows need no index"),
        (PRIOR + "s ~ normal(0, 1) T[0, ]\ny ~ normal(a, s)", "lower=0"),
        (PRIOR + "real s\ny ~ normal(a, 1)", "no blocks, declarations"),
        (PRIOR + "y ~ mixture(0.5, normal(a, 1), mixture(0.5, normal(a, 2), normal(a, 3), lower=0))", "inside a mix"),
        (PRIOR + "yy ~ normal(a, 1)", "no likelihood.*\nDid you mean 'y'"),
        (PRIOR + "y ~ normal(a + b, 1)", "'b' is not a column"),
        (PRIOR + "a ~ normal(1, 1)\ny ~ normal(a, 1)", "declared twice"),
        (PRIOR + "u = v\nv = u + a\ny ~ normal(u, 1)", "[uv], [uv] depend on each other"),
        (PRIOR + "b[g] ~ normal(x, 1)\ny ~ normal(b[g], 1)", "differs between lines 2 and 3"),
        (PRIOR + "b[t] ~ normal(y, 1)\ny ~ normal(b[t], 1)", "reads the response"),
        (PRIOR + "b[g] ~ normal(0, 1)\ny ~ normal(b[p], 1)", "share no label"),
        (PRIOR + "n ~ poisson(3)\ny ~ normal(a, 1)", "needs fixed bounds"),
        (PRIOR + "y - a ~ normal(0, 1)", "data only"),
        (PRIOR + "abs(y) ~ normal(a, 1)", "cannot be turned back"),
        (PRIOR + "y ~ normal(a * lag(y, 1), 1)", "data.time"),
        (PRIOR + "y ~ normal(a, 1, upper=5)", "must be at most 5"),
        (PRIOR + 'y ~ normal(a * (f == "d"), 1)', "no label 'd'"),
        (PRIOR + "y ~ normal(__import__(a), 1)", "no function '__import__'"),
        (PRIOR + "d0 = a\n" + "".join(f"d{k + 1} = d{k} + d{k}\n" for k in range(200)) + "y ~ normal(d200, 1)", "deep"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_refusals(tmp_path, model, words):
    with pytest.raises(InputError, match=words) as error:
        build(tmp_path, DATA, model)
    assert error.value.place.line


def test_lags_of_lags_cannot_multiply_without_bound(tmp_path):
    lines = "".join(f"d{k + 1} = d{k} + lag(d{k}, {2**k}, fill=0)\n" for k in range(13))
    with pytest.raises(InputError, match="more than 500 different lags"):
        build(tmp_path, DATA, f"{PRIOR}d0 = x\n{lines}y ~ normal(a * d13, 1)", {"time": "t"})


def test_a_shared_prior_must_be_read_on_one_scale(tmp_path):
    models = {"raw": {"formula": "y ~ x"}, "logged": {"formula": "log(y) ~ x"}}
    with pytest.raises(InputError, match=r"'raw' on the scale of y and 'logged' on the scale of log\(y\)"):
        prepare(write(tmp_path, DATA, models, priors={"b": "normal(0, 1)"}))


SEEDS = [
    {"formula": "log(y) | cens(z > 1) ~ f * poly(x, 2) + offset(z) + (1 + x | g / p)"},
    {"formula": "k | trials(9) ~ 0 + factor(p) : x + (x || g)", "family": "binomial"},
    {"model": "a ~ normal(0, 1, lower=-1)\nb[g] ~ gamma(2, a^2)\nm = b[g] * lag(y - a, 1, fill=0)\ny ~ normal(m, 1)"},
    {"model": "r ~ lkj(2)\nu[g], v[g] ~ multi_normal([0, 0], [1, 2], [r])\nk ~ ordered_logistic(u + v, [1, 2, 3, 4])"},
]
WORDS = [*"()[],|~=+-*/^:<fxygka01", "lag", "mean", "scale", '"a"', "[1]", "()", "normal(0, 1)", "contrast(f)", "\n"]


def test_mangled_models_give_a_density_or_a_located_error(tmp_path, monkeypatch):
    write(tmp_path, DATA, {})
    table = read_table(DataSpec(path="data.csv", time="t"), tmp_path, Place("workflow.yaml"))
    monkeypatch.setattr("bayeswf.run.study.read_table", lambda *_: table)  # reading costs more than most refusals
    rng, built = random.Random(2), 0
    for _ in range(200):
        seed = dict(rng.choice(SEEDS))
        key = next(iter(seed))
        tokens = re.findall(r"\w+|\n|\S", seed[key])
        for _ in range(rng.choice([1, 1, 2])):
            at = rng.randrange(len(tokens))
            tokens[at : at + rng.choice([0, 1, 1, 1, 3])] = rng.choices(WORDS + tokens, k=rng.choice([0, 1, 1, 1, 2]))
        try:
            model, rows = build(tmp_path, DATA, seed | {key: " ".join(tokens)}, {"time": "t"})
        except InputError as error:
            assert error.place.line, " ".join(tokens)
        else:
            built += 1
            assert model.density_on(rows).key and model.statements(rows)
    assert built > 5


def design_matrix(folder, columns, formula):
    """Each coefficient's column, as the change in the expectation when it goes from 0 to 1."""
    model, rows = build(folder, columns, {"formula": formula})
    zeros = dict.fromkeys(set(model.prior(rows, 1, RNG).parameters()) - {"sigma"}, 0.0)
    return np.hstack([model.prior(rows, 1, RNG, zeros | {name: 1.0}).expectation(rows)["y"] for name in zeros])


@pytest.mark.parametrize(
    ("terms", "width", "rank"),  # of R's model.matrix, on the same data
    [
        ("f:h", 7, 6),
        ("0 + f:h", 6, 6),
        ("f + f:h", 6, 6),
        ("0 + f * h", 6, 6),
        ("0 + x + f + h", 5, 5),
        ("f:x + h:x", 5, 5),
        ("f:h + f:e", 10, 9),
        ("0 + f:h + h:e", 8, 8),
        ("f * h * x", 12, 12),
        ("f / h / x", 12, 12),
        ("x:z + x:f", 5, 5),  # R has 4: it takes x:z to span x, and leaves the first level without a slope
    ],
)
def test_factors_are_coded_as_in_r(tmp_path, terms, width, rank):
    matrix = design_matrix(
        tmp_path, DATA | {"h": [*"uv"] * 12, "e": [*"mn"] * 3 + [*"nm"] * 3 + [*"mmnn"] * 3}, f"y ~ {terms}"
    )
    assert (matrix.shape[1], np.linalg.matrix_rank(matrix)) == (width, rank)


YEARS = np.arange(1990, 2020).repeat(2)
FAR = {"year": YEARS, "p": 1000 + RNG.normal(size=60), "f": [*"ab"] * 30, "n": np.full(60, 1e7)}
FAR["y"] = (YEARS - 2005) * (1 + (YEARS - 2005) / 5 + (FAR["p"] - 1000)) + RNG.normal(size=60)


@pytest.mark.parametrize(
    "model",
    [
        "y ~ year + I(year^2)",
        "y ~ f * (year + I(year^2))",
        "y ~ year * p",
        "y ~ year + p + I(year * p)",
        "y ~ f / year",
        "y ~ f:year",
        "y ~ 0 + f + year",
        "y ~ 0 + f + offset(n)",
        {"formula": "y ~ year", "group": "f", "pooling": "none"},
        {"formula": "y ~ year", "group": "f", "pooling": "none", "varying": "year"},
    ],
    ids=str,
)
def test_default_priors_allow_the_least_squares_fit_far_from_zero(tmp_path, model):
    model, rows = build(tmp_path, FAR, {"formula": model} if isinstance(model, str) else model)
    zeros = dict.fromkeys(set(model.prior(rows, 1, RNG).parameters()) - {"sigma"}, 0.0)

    def at(values):
        return model.prior(rows, 1, RNG, values | {"sigma": 1.0})

    base = at(zeros).expectation(rows)["y"]
    matrix = np.hstack([at(zeros | {name: 1.0}).expectation(rows)["y"] - base for name in zeros])
    norms = np.linalg.norm(matrix, axis=0)
    best = np.linalg.lstsq(matrix / norms, FAR["y"] - base[:, 0])[0] / norms
    fitted, flat = at(dict(zip(zeros, best, strict=True))).log_prior(), at(zeros).log_prior()
    assert all(fitted[name] > flat[name] - 1 for name in fitted)


def default(folder, columns, model, key):
    model, rows = build(folder, columns, model)
    return [float(number) for number in re.findall(r"-?[\d.]+", model.default_priors(rows)[key])]


def test_default_priors_see_past_known_errors_censoring_and_rare_events(tmp_path):
    studies = {"y": [0.50, 0.51, 0.50], "s": [0.4] * 3}
    assert default(tmp_path, studies, {"formula": "y | se(s) ~ 1"}, "Intercept")[1] == 2.5 * 0.4
    standard = stats.norm.ppf(np.arange(0.5, 400) / 400)  # the true mean is 0
    mean, sd = default(tmp_path, {"y": standard.clip(max=-2)}, {"formula": "y | cens(y >= -2) ~ 1"}, "Intercept")
    assert abs(mean) < sd
    rare = {"formula": "k | trials(1000000) ~ 1", "family": "binomial"}
    assert default(tmp_path, {"k": [1, 0, 2]}, rare, "Intercept") == [round(np.log(1e-6)), 2.5]
    assert default(tmp_path, {"k": [0, 0, 0]}, rare, "Intercept") == [0, 2.5]


def test_explain_prints_no_idle_terms_and_keeps_parameters_apart_from_columns(tmp_path):
    columns = {"y": [-1, 0, 1], "x": [-3, -2, -1], "z": [1, -2, 1], "sigma": [1, 2, 3]}
    model, rows = build(tmp_path, columns, {"formula": "y ~ x + z"})
    lines = model.statements(rows)
    assert lines[0] == "Intercept ~ normal(2 * b_x, 2.5)  # default"
    assert lines[-1] == "y ~ normal(Intercept + b_x * x + b_z * z, sigma_)"
    assert build(tmp_path, columns, "\n".join(lines))[0].responses == ("y",)


def test_a_prior_for_a_name_that_a_column_has_is_not_taken_for_a_likelihood(tmp_path):
    with pytest.raises(InputError, match="'x' is a column of the data, so this line is a likelihood"):
        build(tmp_path, DATA, "x ~ normal(0, 10)\ns ~ exponential(1)\ny ~ normal(x, s)")


def test_functions_of_stan_and_r_and_comparisons_with_dates(tmp_path):
    columns = {"y": [1, 2, 4], "x": [1, 2, 8], "d": ["2024-02-28", "2024-02-29", "2024-03-01"]}
    text = PRIOR + 'log2(y) ~ normal(a + ifelse(d >= "2024-02-29", pow(square(x), 0.5), fmin(log2(x), -inv(x))), 1)'
    model, rows = build(tmp_path, columns, text)
    expected = stats.norm([-1, 2, 8]).logpdf([0, 1, 2]) - np.log(np.log(2) * np.array(columns["y"]))
    np.testing.assert_allclose(model.prior(rows, 1, RNG, {"a": 0}).log_lik(rows)[:, 0], expected)


def test_unit_bins_and_censoring_pass_through_a_transform(tmp_path):
    columns, counts = {"k": [0, 1, 4], "c": [0, 1, 0]}, {"formula": "k ~ 1", "family": "poisson"}
    models = {
        "counts": counts | {"formula": "k | cens(c) ~ 1"},
        "m": {"model": PRIOR + "-sqrt(k) ~ normal(a, 2, censored=c)"},
    }
    study = prepare(write(tmp_path, columns, models)).study
    below = stats.norm(-1, 2).sf(-np.sqrt([0.5, 3.5, 4.5]))
    log_lik = study.models["m"].prior(study.rows, 1, RNG, {"a": -1}).log_lik(study.rows)[:, 0]
    np.testing.assert_allclose(np.exp(log_lik), [below[0], 1 - below[0], below[2] - below[1]])
    with pytest.raises(InputError, match="only above 0"):
        prepare(write(tmp_path, columns, {"counts": counts, "m": {"formula": "I(k^2) ~ 1"}}))


def test_a_point_null_has_its_likelihood_as_its_evidence(tmp_path):
    columns = {"k": [3, 5, 5, 8, 6]}
    found = results(tmp_path, columns, {"null": PRIOR + "k ~ binomial(10, 0.5)"}, validation=["bayes_factor", "loo"])
    exact = stats.binom(10, 0.5).logpmf(columns["k"]).sum()
    evidence = found.validation["bayes_factor"].models["null"]
    assert evidence.log_marginal_likelihood == pytest.approx(exact, abs=4 * evidence.mcse)
    assert found.validation["loo"].models["null"].elpd == pytest.approx(exact)


def test_a_share_of_trials_is_another_scale_than_a_count(tmp_path):
    models = {
        "share": {"formula": "k | trials(9) ~ x", "family": "binomial", "link": "log"},
        "count": {"formula": "k ~ x", "family": "poisson"},
    }
    with pytest.raises(InputError, match=r"scale of log\(k / 9\) and 'count' on the scale of log\(k\)"):
        prepare(write(tmp_path, DATA, models, priors={"Intercept": "normal(0, 1)"}))


DOSED = {"hour": [0, 1, 2, 2, 3], "dose": [8, None, None, 8, None], "y": [None, 5, 1, None, 6], "w": [1, 1, 1, None, 1]}


def dosed(mean):
    ode = {"states": {"N": {"initial": "0", "rate": "-a * N"}}, "doses": {"state": "N", "amount": "dose"}}
    return {"model": f"a ~ exponential(1)\ny ~ normal({mean}, 1)", "ode": ode}


def test_lags_pass_over_rows_that_only_give_a_dose(tmp_path):
    model, rows = build(tmp_path, DOSED, dosed("N + 0.5 * lag(y - N, 1, fill=0)"), {"time": "hour"})
    means = model.prior(rows, 1, RNG, {"a": np.log(2)}).expectation(rows)["y"][:, 0]
    np.testing.assert_allclose(means, [4, 10 + (5 - 4) / 2, 5 + (1 - 10) / 2], rtol=1e-5)


def test_a_dose_is_never_dropped_for_a_missing_value(tmp_path):
    with pytest.raises(InputError, match=r"line 5 \(column w\): This row gives a dose"):
        build(tmp_path, DOSED, dosed("N / w"), {"time": "hour", "missing": "drop"})


def test_t_cannot_be_both_the_time_and_another_column(tmp_path):
    with pytest.raises(InputError, match="'t' could be the time or the column"):
        build(tmp_path, DOSED | {"t": [20] * 5}, dosed("N * t"), {"time": "hour"})


def test_summaries_of_summaries_are_worked_out_once(tmp_path):
    lines = "".join(f"d{k + 1}[g] = (mean(d{k}) + d{k}[9]) / 2\n" for k in range(18))
    model, rows = build(tmp_path, DATA, f"d0[g] ~ normal(0, 1)\n{lines}y ~ normal(d0, 1)")
    at = model.prior(rows, 1, RNG, {"d0": 1, "d0[9]": 5}).parameters()
    assert at["d18[4]"] == pytest.approx([3.5])
