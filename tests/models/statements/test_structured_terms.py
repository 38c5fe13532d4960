"""The default prior of ar(), correlated relatives, covariance files, and new rows for curves."""

import numpy as np
import pandas as pd
import pytest
from modelling import build, results, write
from scipy import linalg, stats

import bayeswf
from bayeswf.core.errors import InputError, Place
from bayeswf.models.statements.structure.covariances import read_covariance
from bayeswf.workflow.spec import DataSpec

RNG = np.random.default_rng(3)
LABELS = ["Homo sapiens", "Pan-t", "3x", "Mus"]
KIN = pd.DataFrame([[2, 0.9, 0.4, 0], [0.9, 1, 0.3, 0], [0.4, 0.3, 1.5, 0.5], [0, 0, 0.5, 1]], LABELS, LABELS)
CODES = np.arange(28) % 4
X, Z, Y = RNG.normal(size=(3, 28))
DAYS = pd.date_range("2020-01-01", periods=28).strftime("%Y-%m-%d")
DATA = {"t": np.arange(28), "day": DAYS, "g": np.array(LABELS)[CODES], "x": X, "z": Z, "y": Y, "c": 1}
QUICK = {"draws": 200, "chains": 2}


@pytest.mark.parametrize("order", [2, 5, 24])
def test_the_default_errors_are_stationary_and_have_the_partial_autocorrelations_drawn(tmp_path, order):
    model, rows = build(tmp_path, DATA, {"formula": f"y ~ ar(p={order})"}, {"time": "t"})
    values = model.prior(rows, 30, np.random.default_rng(0)).parameters()
    lags = range(1, order + 1)
    assert set(values) == {"Intercept", "sigma", *(f"{name}[{lag}]" for name in ("ar", "pacf") for lag in lags)}
    for draw in range(30):
        coefficients = np.array([values[f"ar[{lag}]"][draw] for lag in lags])
        step = linalg.companion(np.append(1, -coefficients))
        assert np.abs(np.linalg.eigvals(step)).max() < 1 + 1e-9
        if order <= 5:
            covariance = linalg.solve_discrete_lyapunov(step, np.diag(np.eye(order)[0]))
            first = covariance[0, 1] / covariance[0, 0]
            assert first == pytest.approx(values["pacf[1]"][draw], abs=1e-6)


def test_a_written_prior_is_on_the_coefficients_themselves(tmp_path):
    spec = {"formula": "y ~ ar(p=2)", "priors": {"ar[2]": "normal(0, 0.1)"}}
    model, _ = build(tmp_path, DATA, spec, {"time": "t"})
    assert {info.name for info in model.parameter_info} == {"Intercept", "sigma", "ar[1]", "ar[2]"}


def test_correlated_relatives_have_the_product_of_both_covariances(tmp_path):
    KIN.to_csv(tmp_path / "kin.csv")
    model, rows = build(tmp_path, DATA, {"formula": 'y ~ (x + z | gr(g, cov="kin.csv"))'})
    sds = {"sd_g_Intercept": 1.0, "sd_g_x": 2.0, "sd_g_z": 0.5}
    values = model.prior(rows, 4000, np.random.default_rng(0), fixed=sds).parameters()
    effects = np.array([[values[f"r_g_{term}[{label}]"] for label in LABELS] for term in ("Intercept", "x", "z")])
    a, b, c = (values[f"cor_g_{pair}"] for pair in ("Intercept_x", "Intercept_z", "x_z"))
    one = np.ones(4000)
    roots = np.linalg.cholesky(np.array([[one, a, b], [a, one, c], [b, c, one]]).transpose(2, 0, 1))
    scaled = effects.transpose(2, 0, 1) / np.array([*sds.values()])[:, None]
    white = np.linalg.solve(roots, scaled) @ np.linalg.inv(np.linalg.cholesky(KIN)).T
    np.testing.assert_allclose(np.cov(white.reshape(4000, 12).T), np.eye(12), atol=4 * np.sqrt(2 / 4000))


@pytest.mark.slow
def test_correlated_relatives_are_scored_as_their_algebra_says(tmp_path):
    KIN.to_csv(tmp_path / "kin.csv")
    fixed = "lognormal(0, 0.001)"
    priors = {"Intercept": "normal(0, 1)", "sd": fixed, "sigma": fixed, "cor": "uniform(0.799, 0.801)"}
    models = {"m": {"formula": 'y ~ (x | gr(g, cov="kin.csv"))', "priors": priors}}
    found = results(tmp_path, DATA, models, validation=[{"lgo": {"group": "g"}}, "bayes_factor"]).validation
    design = np.column_stack([np.ones(28), X])
    covariance = 1 + np.eye(28) + KIN.to_numpy()[np.ix_(CODES, CODES)] * (design @ [[1, 0.8], [0.8, 1]] @ design.T)

    def evidence(kept):
        return stats.multivariate_normal.logpdf(Y[kept], cov=covariance[np.ix_(kept, kept)])

    whole, score, marginal = evidence(CODES >= 0), found["lgo"].models["m"], found["bayes_factor"].models["m"]
    assert marginal.log_marginal_likelihood == pytest.approx(whole, abs=4 * marginal.mcse + 0.01)
    assert score.elpd == pytest.approx(sum(whole - evidence(g != CODES) for g in range(4)), abs=4 * score.mcse + 0.01)


SAVED = {
    "no-side.csv": lambda path: KIN.to_csv(path, index=False),
    "r-names.csv": lambda path: KIN.set_axis(["Homo.sapiens", "Pan.t", "X3x", "Mus"], axis=1).to_csv(path),
    "lower.csv": lambda path: KIN.where(np.tri(4, dtype=bool)).to_csv(path),
    "upper.csv": lambda path: KIN.where(np.tri(4, dtype=bool).T).to_csv(path),
    "spaces.txt": lambda path: KIN.to_csv(path, sep=" ", index_label=False, quoting=2),
    "trailing.csv": lambda path: KIN.to_csv(path, lineterminator=",\n"),
    "sheet.xlsx": KIN.to_excel,
}


@pytest.mark.parametrize("name", SAVED)
def test_a_covariance_is_read_as_programs_save_it(tmp_path, name):
    SAVED[name](tmp_path / name)
    found = read_covariance(tmp_path / name, DataSpec(path="data.csv"), Place("workflow.yaml"))
    assert list(found.labels) == LABELS
    np.testing.assert_array_equal(found.matrix, KIN)


@pytest.mark.parametrize(("term", "message"), [("gp(c)", "inputs that vary"), ("gp(x, k=10)", "knots are chosen")])
def test_a_process_that_cannot_be_written_says_why(tmp_path, term, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path, DATA, {"formula": f"y ~ {term}"})


@pytest.mark.slow
@pytest.mark.parametrize("term", ["s(x, by=g, k=3)", "gp(x, by=g)"])
def test_a_new_label_is_not_given_a_flat_curve(tmp_path, term):
    data = {"g": ["Mus", "Pan"] * 14, "x": np.arange(28) % 7, "y": Y}
    path = write(tmp_path, data, {"m": {"formula": f"y ~ {term}"}}, sampling=QUICK)
    run = bayeswf.run_workflow(path, out=tmp_path / "run")
    assert len(bayeswf.predict_rows(run, pd.DataFrame({"x": [0.5], "g": ["Mus"]})).table) == 1
    with pytest.raises(InputError, match="a curve for each label of g in its data, and none for 'Felis'"):
        bayeswf.predict_rows(run, pd.DataFrame({"x": [0.5], "g": ["Felis"]}))


@pytest.mark.slow
def test_an_extrapolated_smooth_of_dates_names_dates(tmp_path):
    path = write(tmp_path, DATA, {"m": {"formula": "y ~ s(day, k=4)"}}, sampling=QUICK)
    run = bayeswf.run_workflow(path, out=tmp_path / "run")
    (finding,) = bayeswf.predict_rows(run, pd.DataFrame({"day": ["2020-03-01"]})).findings
    assert "from 2020-01-01 to 2020-01-28, and the file goes to 2020-03-01" in finding.message


def test_each_label_has_a_process_on_its_own_inputs_alone(tmp_path):
    model, rows = build(tmp_path, DATA, {"formula": "y ~ gp(t, by=g)"})
    scales = {f"{kind}_gp(t):g[{label}]": size for label in LABELS for kind, size in (("sdgp", 2), ("lscale", 3))}
    draws = model.prior(rows, 2, np.random.default_rng(0), fixed=scales)
    own = np.flatnonzero(LABELS.index("Mus") == CODES)
    values = {name: each for name, each in draws.parameters().items() if name.startswith("f_gp(t):g[Mus]")}
    assert list(values) == [f"f_gp(t):g[Mus][{t}]" for t in own]
    covariance = 4 * np.exp(-0.5 * (np.subtract.outer(own, own) / 3) ** 2)
    expected = stats.multivariate_normal.logpdf(np.array([*values.values()]).T, cov=covariance)
    np.testing.assert_allclose(draws.log_prior()["f_gp(t):g[Mus]"], expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "statements",
    [
        "r ~ uniform(-0.9, 0.9)\nu[t] ~ ar1(r, s)\ny ~ poisson_log(a + u)",
        "r ~ lognormal(1, 0.4)\nu[t] ~ gp(s, r)\ny ~ binomial_logit(5, a + u)",
    ],
    ids=["ar1", "gp"],
)
def test_fields_are_calibrated_under_counts(tmp_path, statements):
    model = f"a ~ normal(0, 1)\ns ~ lognormal(-0.7, 0.3)\n{statements}"
    keys = {"checks": {"sbc": {"simulations": 30}}, "sampling": QUICK}
    data = {"t": [0, 1, 2, 4, 5, 8, 9, 10], "y": [1, 0, 2, 3, 1, 0, 4, 2]}
    check = results(tmp_path, data, {"m": model}, **keys).models["m"].checks["sbc"]
    assert check.passed and check.simulations >= 27
