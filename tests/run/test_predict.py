"""Predictions against closed forms, and the faults that a file of new rows can have. All data are simulated."""

import io
import json
import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import yaml
from paths import ROOT
from scipy import special, stats
from scipy.interpolate import BSpline

import bayeswf
from bayeswf import InputError
from bayeswf.cli import main
from bayeswf.core.protocols.prediction import Forecast
from bayeswf.run.predict import paths
from bayeswf.run.predict.summary import Response, summarise

DATA = ROOT / "workflows" / "data"
ESS = 1500  # the least that these fits' draws are worth
MEAN, QUANTILE, VARIANCE = (4 * error / ESS**0.5 for error in (1, 2.12, 2**0.5))  # four Monte Carlo errors


class Case:
    def __init__(self, factory, frame, models, data=None, **rest):
        self.folder = factory.mktemp("predict")
        (source := self.folder / "source").mkdir()
        self.frame = pd.DataFrame(frame)
        self.frame.to_csv(source / "data.csv", index=False)
        models = {name: {"model": spec} if isinstance(spec, str) else spec for name, spec in models.items()}
        workflow = {"data": {"path": "data.csv", **(data or {})}, "models": models, "validation": "none", **rest}
        (source / "w.yaml").write_text(yaml.safe_dump(workflow, sort_keys=False))
        bayeswf.run_workflow(source / "w.yaml", out=self.folder / "run")
        shutil.rmtree(source)
        self.run = bayeswf.load_run(self.folder / "run")

    def file(self, **columns):
        pd.DataFrame(columns).to_csv(self.folder / "new.csv", index=False)
        return self.folder / "new.csv"

    def predict(self, columns, **options):
        return bayeswf.predict_rows(self.run, self.file(**columns), **options)

    def draws(self, columns, **options):
        """Rows by all the draws of the fit, in its order."""
        table = self.predict(columns, draws=self.run.fits[options["model"]].size, **options).table
        return table.pivot(index="line", columns="draw", values="predicted").to_numpy()

    def command(self, columns, *options):
        return main(["predict", str(self.folder / "run"), str(self.file(**columns)), *map(str, options)])


def conjugate(design, y, new, prior_sd, sigma=1.0):
    """The posterior mean and covariance of `new @ beta`."""
    covariance = np.linalg.inv(design.T @ design / sigma**2 + np.eye(design.shape[1]) / np.square(prior_sd))
    return new @ covariance @ design.T @ y / sigma**2, new @ covariance @ new.T


def assert_normal(table, mean, variance, noise=1.0):
    for kind, sd in (("expected", np.sqrt(variance)), ("predicted", np.sqrt(variance + noise))):
        for suffix, z in (("", 0), ("_low", -1.645), ("_high", 1.645)):
            assert np.abs((table[kind + suffix] - mean) / sd - z).max() < QUANTILE, kind + suffix
    assert np.abs((table.expected - mean) / np.sqrt(variance)).max() < MEAN


def codes(prediction):
    return {finding.code: finding.message for finding in prediction.findings}


@pytest.fixture(scope="module")
def curve(tmp_path_factory):
    rng = np.random.default_rng(1)
    x, kind = rng.uniform(1, 5, 40), np.tile(["b", "c"], 20)
    frame = {"x": x, "kind": kind, "s": 1, "y": 1 + np.sin(x) + rng.normal(size=40)}
    terms = {
        "line": "x",
        "scale": "scale(x)",
        "poly": "poly(x, 2)",
        "bs": "bs(x, df=4)",
        "kind": "kind",
        "log": "log(x)",
    }
    models = {name: {"formula": f"y | se(s) ~ {term}"} for name, term in terms.items()}
    priors = {"Intercept": "normal(0, 3)", "b": "normal(0, 3)"}
    return Case(tmp_path_factory, frame, models, priors=priors)


def basis(name, train, x):
    if name == "poly":
        _, r = np.linalg.qr(np.vander(train, 3, increasing=True))
        return (np.vander(x, 3, increasing=True) @ np.linalg.inv(r))[:, 1:]
    if name == "bs":
        knots = np.r_[[train.min()] * 4, np.median(train), [train.max()] * 4]
        return BSpline.design_matrix(x, knots, 3, extrapolate=True).toarray()[:, 1:]
    return {"line": x, "scale": (x - train.mean()) / train.std(ddof=1)}[name][:, None]


@pytest.mark.parametrize("name", ["line", "scale", "poly", "bs"])
def test_a_normal_linear_model_uses_the_stored_encoding(curve, name):
    train, x = curve.frame.x.to_numpy(), np.array([1.5, 4.9, 6.0])
    design, new = (np.c_[np.ones(len(at)), basis(name, train, at)] for at in (train, x))
    mean, covariance = conjugate(design, curve.frame.y, new, 3)
    assert_normal(curve.predict({"x": x, "s": 1}, model=name).table, mean, np.diag(covariance))


def test_a_new_level_that_sorts_first_is_not_the_reference(curve):
    found = curve.predict({"kind": ["a", "b", "c"], "s": 1}, model="kind")
    design = np.c_[np.ones(40), np.zeros(40), curve.frame.kind == "c"]
    mean, covariance = conjugate(design, curve.frame.y, np.array([[1, 1, 0], [1, 0, 0], [1, 0, 1]]), 3)
    assert_normal(found.table, mean, np.diag(covariance))
    assert "kind a." in codes(found)["predicted-from-prior"]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"z": [1], "s": 1}, {"model": "line"}, "no column 'x'"),
        ({"x": [1, None], "s": 1}, {"model": "line"}, r"line 3 \(column x\).*missing"),
        ({"x": [1, "many"], "s": 1}, {"model": "line"}, r"line 3 \(column x\)"),
        ({"x": [1, "inf"], "s": 1}, {"model": "bs"}, r"line 3 \(column x\)"),
        ({"x": [1, 0], "s": 1}, {"model": "log"}, r"line 3 \(column x\).*must be finite"),
        ({"x": [1, 2], "s": [1, -1]}, {"model": "line"}, r"line 3 \(column s\).*above 0"),
        ({"x": [], "s": []}, {"model": "line"}, "new.csv"),
        ({"x": [1]}, {}, "no best model"),
        ({"x": [1]}, {"stack": True}, "no stacking weights"),
        ({"x": [1]}, {"model": "lin"}, "Did you mean 'line'"),
        ({"x": [1], "s": 1}, {"model": "line", "interval": 90}, "between 0 and 1"),
        ({"x": [1], "s": 1}, {"model": "line", "draws": 999_999}, r"\d,000 draws"),
    ],
)
def test_bad_rows_and_options_are_refused(curve, columns, options, message):
    with pytest.raises(InputError, match=message):
        curve.predict(columns, **options)


def test_memory_does_not_grow_with_the_rows(curve):
    tracemalloc.start()
    table = curve.predict({"x": np.linspace(1, 5, 5000), "s": 1}, model="line").table
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.predicted.notna().sum() == 5000
    assert peak < 5000 * curve.run.fits["line"].size * 8 / 2


def test_output_keeps_text_as_text_and_repeats_by_seed(curve, capsys):
    words = ["=1+1", "@SUM(A1)", "-2+3", "+x", "-2.5", 'a,"b"']
    columns = {"x": -1.5, "s": 1, "=who": words, "expected": "mine"}
    outputs = [
        (curve.command(columns, "--model", "line", *more), capsys.readouterr().out)[1]
        for more in ([], [], ["--seed", 2], ["--format", "json"], ["--format", "table"])
    ]
    assert outputs[0] == outputs[1] != outputs[2]
    table, rows = pd.read_csv(io.StringIO(outputs[0])), json.loads(outputs[3])["rows"]
    assert table["'=who"].tolist() == ["'=1+1", "'@SUM(A1)", "'-2+3", "'+x", "-2.5", 'a,"b"']
    assert (table.x == -1.5).all() and (table.expected_ == "mine").all()
    assert [row["=who"] for row in rows] == words
    assert [row["expected"] for row in rows] == pytest.approx(table.expected.tolist(), rel=1e-14)
    assert "Predictions of y from line" in outputs[4] and "90% of new" in outputs[4]


def test_an_existing_file_is_kept_unless_forced(curve, tmp_path):
    (out := tmp_path / "out.json").write_text("mine")
    assert curve.command({"x": [1], "s": 1}, "--model", "line", "--out", out) == 2
    assert out.read_text() == "mine"
    assert curve.command({"x": [1], "s": 1}, "--model", "line", "--out", out, "--force", "--draws", 3) == 0
    assert [row["draw"] for row in json.loads(out.read_text())["rows"]] == [1, 2, 3]


@pytest.fixture(scope="module")
def groups(tmp_path_factory):
    rng = np.random.default_rng(2)
    g = np.repeat(np.arange(2, 8), 4)
    frame = {"g": g, "x": np.tile(np.arange(4), 6), "y": rng.normal(0, 2, 8)[g] + rng.normal(size=24)}
    models = {
        "partial": "mu ~ normal(0, 3)\na[g] ~ normal(mu, 2)\ny ~ normal(a[g], 1)",
        "slopes": {"formula": "y ~ x + (x | g)"},
    }
    return Case(tmp_path_factory, frame, models)


def test_a_new_group_adds_the_population_variance_and_shares_one_effect(groups):
    new = {"g": [1, 1, 2, 9]}
    design, rows = (np.c_[np.ones(len(g)), np.eye(10)[g]] for g in (groups.frame.g, new["g"]))
    mean, covariance = conjugate(design, groups.frame.y, rows, np.r_[3, [2] * 10])
    found = groups.predict(new, model="partial")
    assert_normal(found.table, mean, np.diag(covariance))
    assert "g 1, g 9." in codes(found)["new-level"]
    joint = covariance + np.eye(4)
    scale = np.sqrt(np.outer(np.diag(joint), np.diag(joint)))
    assert np.abs((np.cov(groups.draws(new, model="partial")) - joint) / scale).max() < VARIANCE


def test_a_new_group_among_numbered_ones_may_have_a_name(groups):
    named = groups.predict({"g": ["new", "2.0", "7"], "x": 1}, model="slopes")
    assert (
        named.table.expected[1:].tolist()
        == groups.predict({"g": [2, 7], "x": 1}, model="slopes").table.expected.tolist()
    )
    assert "g new." in codes(named)["new-level"]


def test_a_new_group_draws_correlated_effects(groups):
    p, x = groups.run.fits["slopes"].parameters(), 2
    a, b = p["sd_g_Intercept"], p["sd_g_x"] * x
    sd = np.sqrt(a**2 + b**2 + 2 * p["cor_g_Intercept_x"] * a * b + p["sigma"] ** 2)
    z = (groups.draws({"g": range(10, 30), "x": x}, model="slopes") - p["Intercept"] - p["b_x"] * x) / sd
    assert abs(z.mean()) < 4 / z.size**0.5
    assert abs(z.var() - 1) < 4 * (2 / z.size) ** 0.5


def test_a_new_poll_matches_quadrature(tmp_path_factory):
    polls = pd.read_csv(DATA / "polls.csv")
    model = """alpha ~ beta(5, 5)
        kappa ~ pareto(1, 0.3)
        theta[poll] ~ beta(alpha * kappa, (1 - alpha) * kappa)
        remain ~ binomial(n, theta[poll])"""
    spec = {"model": model, "derived": {"vote": "theta[new]"}, "hypotheses": ["theta[new] > 0.5"]}
    case = Case(tmp_path_factory, polls, {"h": spec})
    u = (np.arange(300) + 0.5) / 300
    alpha, kappa = np.meshgrid(stats.beta.ppf(u, 5, 5), np.minimum(stats.pareto.ppf(u, 0.3), 1e7))
    a, b = alpha * kappa, (1 - alpha) * kappa
    log_lik = sum(stats.betabinom.logpmf(k, n, a, b) for k, n in zip(polls.remain, polls.n, strict=True))
    weights = special.softmax(log_lik)
    mean, chance = (weights * alpha).sum(), (weights * stats.beta.sf(0.5, a, b)).sum()
    sd = np.sqrt((weights * (alpha * (1 - alpha) / (kappa + 1) + alpha**2)).sum() - mean**2)
    result = case.run.results.models["h"]
    assert abs(result.parameters["vote"].mean - mean) < MEAN * sd
    assert abs(result.parameters["vote"].sd / sd - 1) < VARIANCE / 2
    assert abs(result.hypotheses["theta[new] > 0.5"].probability - chance) < MEAN / 2
    assert abs(case.predict({"poll": [99], "n": 1000}).table.expected[0] / 1000 - mean) < MEAN * sd


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    y = np.random.default_rng(3).normal(size=30).cumsum()
    models = {
        "ar": "c ~ normal(0, 1)\ny ~ normal(c + 0.8 * lag(y, 1), 1)",
        "square": "c ~ normal(0, 1)\ny ~ normal(c + 0.05 * lag(y, 1)^2, 1)",
        "second": "c ~ normal(0, 1)\ny ~ normal(c + 0.8 * lag(y, 2), 1)",
    }
    return Case(tmp_path_factory, {"s": "a", "t": range(30), "y": y}, models, {"time": "t", "series": "s"})


@pytest.mark.parametrize("cells", [paths.FORECAST_CELLS, 1, 12_000])
@pytest.mark.parametrize(("model", "lag"), [("ar", 1), ("second", 2)])
def test_an_autoregressive_forecast_widens_with_the_horizon(series, monkeypatch, model, lag, cells):
    monkeypatch.setattr(paths, "FORECAST_CELLS", cells)
    y, ahead = series.frame.y.to_numpy(), np.array([3, 0, 7, 1, 2, 6, 4, 5])
    steps = ahead // lag + 1
    gain = (1 - 0.8**steps) / 0.2
    drift, covariance = conjugate(np.ones((28, 1)), y[2:] - 0.8 * y[2 - lag : -lag], gain[:, None], 1)
    mean, variance = drift + 0.8**steps * y[30 - lag + ahead % lag], np.diag(covariance) + (1 - 0.64**steps) / 0.36
    new = {"s": "a", "t": 30 + ahead}
    assert np.abs(series.draws(new, model=model).var(axis=1) / variance - 1).max() < VARIANCE
    assert np.abs((series.predict(new, model=model).table.expected - mean) / np.sqrt(variance)).max() < MEAN


def test_a_forecasts_expectation_averages_over_the_path(series):
    c = series.run.fits["square"].parameters()["c"]
    first = c + 0.05 * series.frame.y.iloc[-1] ** 2
    error = np.sqrt(np.mean(4 * first**2 + 2) / len(c)) * 0.05
    found = series.predict({"s": "a", "t": [30, 31]}, model="square").table.expected
    assert found[0] == pytest.approx(first.mean())
    assert abs(found[1] - np.mean(c + 0.05 * (first**2 + 1))) < 4 * error < 0.05


def test_given_responses_serve_as_history(series):
    c = series.run.fits["ar"].parameters()["c"].mean()
    found = series.predict({"s": ["a", "a", "b", "b"], "t": [30, 31, 0, 1], "y": [50, None, 10, None]}, model="ar")
    wanted = [c + 0.8 * series.frame.y.iloc[-1], c + 40, np.nan, c + 8]
    assert found.table.expected.tolist() == pytest.approx(wanted, nan_ok=True)
    assert codes(found).keys() == {"history-rows", "responses-given"}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"s": "a", "t": [29]}, "same time as .*data.csv, line 31"),
        ({"s": "a", "t": [30, 30]}, "same time as .*new.csv, line 2"),
        ({"s": "a", "t": [3.5]}, "before the series' last stored row"),
        ({"s": "a", "t": [30, 40]}, "line 3.*comes 10 after"),
        ({"s": "b", "t": [0, 1]}, "line 2.*too little history"),
        ({"t": [30]}, "no column 's'"),
    ],
)
def test_a_forecast_must_go_on_from_the_data(series, columns, message):
    with pytest.raises(InputError, match=message):
        series.predict(columns, model="ar")


def test_an_ode_keeps_its_stored_doses_and_its_start(tmp_path_factory):
    t = np.arange(1.0, 9)
    frame = {
        "t": t,
        "dose": (t == 2) * 5,
        "y": 5 * (t >= 2) * np.exp(1 - t / 2) + np.random.default_rng(4).normal(0, 0.1, 8),
    }
    ode = {"start": 0, "states": {"A": {"initial": 0, "rate": "-k * A"}}, "doses": {"state": "A", "amount": "dose"}}
    spec = {"model": "k ~ lognormal(0, 1)\ny ~ normal(A, 0.1)", "ode": ode}
    case = Case(tmp_path_factory, frame, {"decay": spec}, {"time": "t"})
    k = case.run.fits["decay"].parameters()["k"]
    found = case.predict({"t": [12, 2.5, 10], "dose": [None, 0, 3]}).table.expected
    exact = [5 * np.exp(-10 * k) + 3 * np.exp(-2 * k), 5 * np.exp(-k / 2), 5 * np.exp(-8 * k) + 3]
    assert found.tolist() == pytest.approx(np.mean(exact, axis=1), rel=1e-4)
    for columns, message in [({"t": [-1], "dose": 0}, "before the equations start"), ({"t": [2], "dose": 5}, "twice")]:
        with pytest.raises(InputError, match=message):
            case.predict(columns)


def test_several_responses_and_categories(tmp_path_factory):
    rng = np.random.default_rng(5)
    frame = {"u": rng.normal(1, 1, 60), "v": rng.normal(size=60), "x": rng.normal(size=60)}
    frame |= {"sick": rng.choice(["no", "=yes"], 60), "stars": rng.choice([1, 2, 5], 60)}
    model = """m ~ normal(0, 1)
        p ~ beta(1, 1)
        u ~ normal(m, 1)
        v ~ normal(u^2, 1)
        sick ~ bernoulli(p)
        stars ~ ordered_logistic(m * x, [-1, 1])"""
    case = Case(tmp_path_factory, frame, {"joint": model})
    m = case.run.fits["joint"].parameters()["m"]
    table = case.predict({"x": [2.0]}).table.set_index("response")
    assert abs(table.expected["v"] - np.mean(m**2 + 1)) < 4 * np.sqrt(np.mean(4 * m**2 + 2) / len(m))
    assert abs(table["P(no)"]["sick"] - (1 + np.sum(frame["sick"] == "no")) / 62) < MEAN * 0.5 / 62**0.5
    assert table.predicted["sick"] == pd.Series(frame["sick"]).mode()[0] and np.isnan(table.expected["sick"])
    chances = np.diff([0, *(special.expit(cut - 2 * m).mean() for cut in (-1, 1)), 1])
    assert table.loc["stars", ["P(1)", "P(2)", "P(5)"]].tolist() == pytest.approx(chances)
    assert table.expected["stars"] == pytest.approx(chances @ [1, 2, 5])
    for options in (["--format", "table"], ["--format", "json"], ["--draws", 2]):
        assert case.command({"x": [2.0]}, *options) == 0


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    rng = np.random.default_rng(6)
    frame = {"x": rng.uniform(1, 2, 60), "g": np.tile(["a", "b"], 30), "lost": 0}
    frame["y"] = np.where(np.arange(60) < 20, 8, 3) + rng.normal(0, 0.3, 60)
    models = {
        "low": "m ~ normal(3, 0.01)\ny ~ normal(m, 0.3)",
        "high": "m ~ normal(8, 0.01)\ny ~ normal(m, 0.3)",
    }
    others = {
        "cauchy": "m ~ normal(0, 5)\ny ~ cauchy(m, 1)",
        "scale": "m ~ normal(0, 5)\ns ~ half_normal(2)\ny ~ normal(m, s * x, censored=lost)",
        "log": "m[g] ~ normal(0, 10)\nlog(y) ~ normal(m[g], 0.5)",
    }
    return Case(tmp_path_factory, frame, models, validation="loo"), Case(tmp_path_factory, frame, others)


def test_the_stacked_mix_is_a_mixture(awkward):
    case = awkward[0]
    found, fits = case.predict({"x": [1]}, stack=True), case.run.fits
    assert found.weights == pytest.approx({"low": 2 / 3, "high": 1 / 3}, abs=0.01)
    means = {name: fit.parameters()["m"].mean() for name, fit in fits.items()}
    assert found.table.expected[0] == pytest.approx(
        sum(found.weights[n] * means[n] for n in means), abs=5 / 4000 + 1e-3
    )
    high = means["high"] + 0.3 * stats.norm.isf(0.05 / found.weights["high"])
    assert abs(found.table.predicted_high[0] - high) < QUANTILE * 0.3
    assert case.predict({"x": [1]}).weights == {"low": 1}


def test_a_mean_that_does_not_exist_is_left_out(awkward):
    found = awkward[1].predict({"x": [1]}, model="cauchy")
    assert np.isnan(found.table.expected[0]) and np.isfinite(found.table.predicted[0]) and "no-mean" in codes(found)
    found = awkward[1].predict({"g": ["a", "z"]}, model="log")
    m = awkward[1].run.fits["log"].parameters()["m[a]"]
    assert found.table.expected.tolist() == pytest.approx([np.exp(m + 0.125).mean(), np.nan], nan_ok=True)


def test_one_runaway_draw_does_not_pass_for_a_mean():
    draws = np.random.default_rng(7).normal(579, 1, size=(2, 4000))
    draws[1, 0] = 20_000
    found = summarise(Response("y", (), (), True, ()), Forecast(draws, draws, np.empty((2, 4000, 0))), 0.9)
    assert found.columns["expected"].tolist() == pytest.approx([draws[0].mean(), np.nan], nan_ok=True)


def test_a_row_where_the_model_is_undefined_has_no_numbers(awkward, capsys):
    assert awkward[1].command({"x": [1, -1]}, "--model", "scale") == 3
    out, err = capsys.readouterr()
    assert pd.read_csv(io.StringIO(out)).loc[:, "expected":].notna().sum(axis=1).tolist() == [6, 0]
    assert "no-prediction" in err and "(line 3)" in err
