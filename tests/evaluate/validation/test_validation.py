"""Each validation method through real workflows, against closed forms.

The models are normal with known scales, so the data are jointly normal and any held-out score is a ratio of two
multivariate normal densities.
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import special, stats

from bayeswf.compiler import jit
from bayeswf.core.errors import InputError
from bayeswf.core.protocols.fit import FitError
from bayeswf.evaluate import validation
from bayeswf.run import runner
from bayeswf.run.context import RunContext

LINE = "a ~ normal(0, 5)\nb ~ normal(0, 5)\ny ~ normal(a + b * x, 0.5)"
GROUPED = "a ~ normal(0, 5)\nb ~ normal(0, 5)\nu[g] ~ normal(0, 1)\ny ~ normal(a + b * x + u[g], 0.5)"
LAGGED = "a ~ normal(0, 5)\nb ~ normal(0, 5)\ny ~ normal(a + b * lag(y, 1), 0.5)"
METRICS = ["rmse", "coverage"]


class Normal:
    """The joint distribution of y under LINE (with `spread` 0) or GROUPED."""

    def __init__(self, data, spread):
        x, g, self.y = data.x.to_numpy(), data.g.to_numpy(), data.y.to_numpy()
        self.covariance = 25 * (1 + np.outer(x, x)) + spread**2 * (g[:, None] == g) + 0.25 * np.eye(len(x))

    def predictive(self, held, train):
        gain = np.linalg.solve(self.covariance[np.ix_(train, train)], self.covariance[np.ix_(train, held)]).T
        covariance = self.covariance[np.ix_(held, held)] - gain @ self.covariance[np.ix_(train, held)]
        return stats.multivariate_normal(gain @ self.y[train], covariance)

    def check(self, score, splits):
        """Hold a score, and any metrics, against (held-out rows, training rows) for each unit."""
        predictions = [(self.y[held], self.predictive(held, train)) for held, train in splits]
        exact = np.array([prediction.logpdf(y) for y, prediction in predictions])
        assert score.reliable
        assert score.mcse < 0.4
        assert score.elpd == pytest.approx(exact.sum(), abs=4 * score.mcse, rel=1e-12)  # a closed form only rounds
        assert score.pointwise.elpd == pytest.approx(exact, abs=0.4)
        if score.metrics:
            errors = np.concatenate([y - prediction.mean for y, prediction in predictions])
            sds = np.concatenate([np.sqrt(np.diag(prediction.cov)) for _, prediction in predictions])
            assert score.metrics["rmse"].value == pytest.approx(math.sqrt(np.mean(errors**2)), rel=0.02)
            inside = [np.mean(np.abs(errors) < z * sds) for z in (1.45, 1.85)]
            assert inside[0] <= score.metrics["coverage"].value <= inside[1]


@pytest.fixture(autouse=True)
def without_closed_forms(monkeypatch):
    """Normal models stand here for all others, since their answers are known."""
    monkeypatch.setattr("bayeswf.evaluate.validation.loo.rows_left_out", lambda _: None)


@pytest.fixture
def data():
    """Eight groups of four rows, and a ninth of one."""
    rng = np.random.default_rng(0)
    g, x = np.arange(33) // 4, rng.normal(size=33).round(3)
    y = (1 + x + rng.normal(size=9)[g] + rng.normal(size=33) / 2).round(3)
    return pd.DataFrame({"t": np.arange(33), "g": g, "x": x, "y": y, "part": np.arange(33) % 3})


@pytest.fixture
def prepare(tmp_path):
    def prepare(data, models, method, source=None, **keys):
        data.to_csv(tmp_path / "data.csv", index=False)
        models = {name: {"model": model} if isinstance(model, str) else model for name, model in models.items()}
        workflow = {"data": {"path": "data.csv", **(source or {})}, "models": models, "validation": [method], **keys}
        (tmp_path / "workflow.yaml").write_text(yaml.safe_dump(workflow))
        return runner.prepare(tmp_path / "workflow.yaml")

    return prepare


class Watched:
    """A context that records its fits, and lets a test spoil them."""

    def __init__(self, context, spoil):
        self.context, self.spoil, self.fits = context, spoil, {}

    def __getattr__(self, name):
        return getattr(self.context, name)

    def fit(self, model, rows, label, *settings):
        self.fits[label] = self.context.fit(model, rows, label, *settings)
        return self.spoil(self.fits[label], label)


def evaluate(prepared, spoil=lambda fit, label: fit, reuse=False, seed=1):
    """The Validation, the findings by code, and the refits by label."""
    workflow, study = prepared.workflow, prepared.study
    with RunContext(seed, reuse=reuse) as context:
        fits = {name: context.fit(model, study.rows, "all") for name, model in study.models.items()}
        watched = Watched(context, spoil)
        result, findings = validation.evaluate(workflow.validation[0], workflow, study, fits, watched)
    return result, {finding.code: finding for finding in [*prepared.findings, *findings]}, watched.fits


def leaving_out(units, count):
    return [(list(rows), np.setdiff1d(np.arange(count), rows)) for rows in units]


def test_loo_integrates_an_own_effect_and_repairs_an_outlier(prepare, data):
    data.loc[5, "y"] += 5
    result, _, _ = evaluate(prepare(data, {"m": GROUPED}, {"loo": {"metrics": METRICS}}))
    plain, findings, _ = evaluate(prepare(data, {"m": GROUPED}, {"loo": {"repair": False}}))
    score, unrepaired = result.models["m"], plain.models["m"]
    Normal(data, 1).check(score, leaving_out(np.arange(33)[:, None], 33))
    assert score.integrated == 1
    assert next(trouble for trouble in score.troubles if trouble.unit == 5).repair
    assert score.elpd + score.p == pytest.approx(unrepaired.elpd + unrepaired.p)
    assert (result.trusted, plain.trusted) == (True, False)
    assert "line 7" in findings["high-pareto-k"].message
    assert "u[8]" in findings["own-effects"].message


def exact_loo(covariance, y):
    """Each row's error and SD given the others (Sundararajan and Keerthi 2001)."""
    precision = np.linalg.inv(covariance)
    return precision @ y / np.diag(precision), np.diag(precision) ** -0.5


@pytest.mark.parametrize(
    "outer",
    [
        np.zeros(200, dtype=int),
        np.arange(200) // 4,
        pytest.param((np.arange(200) * 37 % 200) // 4, marks=pytest.mark.slow),
    ],
    ids=["one", "nested", "crossed"],
)
def test_loo_does_not_flatter_many_pairs(outer, prepare):
    rng, g = np.random.default_rng(0), np.arange(200) // 2
    y = 2 * rng.normal(size=100)[g] + rng.normal(size=50)[outer] + rng.normal(size=200) / 2
    model = "v[outer] ~ normal(0, 1)\nu[g] ~ normal(0, 2)\ny ~ normal(v[outer] + u[g], 0.5)"
    data = pd.DataFrame({"g": g, "outer": outer, "y": y}).sample(frac=1, random_state=0)
    prepared = prepare(data, {"m": model}, {"loo": {"metrics": METRICS}}, sampling={"draws": 1500})
    score = evaluate(prepared)[0].models["m"]
    errors, sds = exact_loo((outer[:, None] == outer) + 4 * (g[:, None] == g) + np.eye(200) / 4, y)
    assert score.reliable
    assert score.mcse < 0.4
    assert score.elpd == pytest.approx(stats.norm.logpdf(errors, 0, sds).sum(), abs=4 * score.mcse + 0.01)
    assert score.metrics["rmse"].value == pytest.approx(math.sqrt(np.mean(errors**2)), rel=0.02)


def test_loo_of_poisson_pairs_with_gamma_effects_is_negative_binomial(prepare):
    rng, g = np.random.default_rng(0), np.arange(60) // 2
    y = rng.poisson(rng.gamma(2, 10, 30)[g])
    model = "u[g] ~ gamma(2, 0.1)\ny ~ poisson(u[g])"
    score = evaluate(prepare(pd.DataFrame({"g": g, "y": y}), {"m": model}, "loo"))[0].models["m"]
    assert score.pointwise.elpd == pytest.approx(stats.nbinom.logpmf(y, 2 + y[np.arange(60) ^ 1], 1.1 / 2.1), abs=0.03)


def test_loo_of_unpooled_pairs_has_metrics_under_a_prior_that_overflows(prepare, data):
    data = pd.DataFrame({"g": np.arange(20) // 2, "y": np.exp(data.x[:20] / 3)})
    model = "u[g] ~ normal(0, 500)\ny ~ lognormal(u[g], 0.3)"
    score = evaluate(prepare(data, {"m": model}, {"loo": {"metrics": ["mae"]}}))[0].models["m"]
    y, other = data.y.to_numpy(), data.y.to_numpy()[np.arange(20) ^ 1]
    assert score.elpd == pytest.approx(stats.lognorm.logpdf(y, 0.3 * math.sqrt(2), scale=other).sum(), abs=0.01)
    assert score.metrics["mae"].value == pytest.approx(np.abs(y - other * math.exp(0.09)).mean(), rel=0.1)


@pytest.mark.slow
def test_loo_integrates_the_pairs_of_a_python_model(prepare, data, tmp_path):
    (tmp_path / "pairs.py").write_text(
        "import pymc as pm\n"
        "def build(data):\n"
        "    with pm.Model() as model:\n"
        "        u = pm.Normal('u', pm.Normal('a', 0, 5), 2, shape=10)\n"
        "        pm.Normal('y', u[data.g.to_numpy(dtype=int)], 0.5, observed=data.y)\n"
        "    return model\n"
    )
    g, y = np.arange(20) // 2, data.y.to_numpy()[:20]
    score = evaluate(prepare(pd.DataFrame({"g": g, "y": y}), {"m": {"python": "pairs.py:build"}}, "loo"))[0].models["m"]
    errors, sds = exact_loo(25 + 4 * (g[:, None] == g) + np.eye(20) / 4, y)
    assert score.pointwise.elpd == pytest.approx(stats.norm.logpdf(errors, 0, sds), abs=0.03)


def test_a_gross_outlier_is_bridged_where_a_plain_refit_is_far_off(prepare, data):
    data.loc[0, ["x", "y"]] = 8, 30
    result, _, fits = evaluate(prepare(data, {"m": LINE}, {"kfold": {"folds": "part"}}))
    score = result.models["m"]
    Normal(data, 0).check(score, [([row], np.flatnonzero(data.part != data.part[row])) for row in range(33)])
    assert (score.troubles[0].unit, score.troubles[0].repair) == (0, "bridge sampling")
    assert special.logsumexp(fits["fold 0"].log_lik(np.array([0]))) < score.pointwise.elpd[0] - 50


def test_waic_has_its_closed_form(prepare, data):
    data["y"] = data.x + np.random.default_rng(1).normal(size=33) / 2
    score = evaluate(prepare(data, {"m": LINE}, "waic"))[0].models["m"]
    fitted = Normal(pd.concat([data, data]), 0).predictive(np.arange(33), np.arange(33, 66))
    errors, variance = data.y - fitted.mean, np.diag(fitted.cov) - 0.25
    p = (variance**2 / 2 + variance * errors**2) / 0.25**2
    exact = stats.norm.logpdf(errors, 0, np.sqrt(variance + 0.25)) - p
    assert score.elpd == pytest.approx(exact.sum(), abs=4 * score.mcse)


@pytest.mark.parametrize("options", [{"k": 4}, {"k": 3, "group": "g"}, {"k": 4, "stratify": "g"}])
def test_kfold(options, prepare, data):
    result, findings, _ = evaluate(prepare(data, {"m": GROUPED}, {"kfold": {**options, "metrics": METRICS}}))
    split = np.array(result.split)
    Normal(data, 1).check(result.models["m"], [([row], np.flatnonzero(split != split[row])) for row in range(33)])
    assert result.models["m"].refits == options["k"]
    if "group" in options:
        assert data.assign(fold=split).groupby("g").fold.nunique().max() == 1
    else:
        assert "u[8]" in findings["scored-from-prior"].message


def test_very_many_rows_of_new_groups_are_scored_within_their_stated_error(prepare):
    rng = np.random.default_rng(4)
    g, x = np.arange(420) // 10, rng.normal(size=420)
    data = pd.DataFrame({"g": g, "x": x, "y": x + rng.normal(size=42)[g] + rng.normal(size=420) / 2})
    result, _, _ = evaluate(prepare(data, {"m": GROUPED}, {"kfold": {"k": 2, "group": "g"}}))
    score, normal, first = result.models["m"], Normal(data, 1), np.array(result.split) == "1"
    folds = [(normal.y[held], normal.predictive(held, ~held)) for held in (first, ~first)]
    exact = sum(stats.norm.logpdf(y, joint.mean, np.sqrt(np.diag(joint.cov))).sum() for y, joint in folds)
    assert score.mcse < 1
    assert score.elpd == pytest.approx(exact, abs=4 * score.mcse)


def test_the_split_depends_on_neither_the_seed_nor_the_order_of_the_file(prepare, data):
    shuffled = data.sample(frac=1, random_state=1)
    first = evaluate(prepare(data, {"m": LINE}, {"kfold": {"k": 3}}))[0]
    second = evaluate(prepare(shuffled, {"m": LINE}, {"kfold": {"k": 3}}), seed=2)[0]
    assert [first.split[row] for row in shuffled.index] == list(second.split)


def test_changing_a_held_out_row_leaves_that_fold_s_fit_unchanged(prepare, data):
    models, method = {"m": {"formula": "y ~ scale(x)"}}, {"kfold": {"folds": "part"}}
    before = evaluate(prepare(data, models, method))[2]
    data.loc[0, ["x", "y"]] += 2
    after = evaluate(prepare(data, models, method))[2]
    assert np.array_equal(before["fold 0"].position, after["fold 0"].position)
    assert not np.array_equal(before["fold 1"].position, after["fold 1"].position)


def test_the_fit_and_all_its_refits_share_one_compilation(prepare, data, monkeypatch):
    compiled, compile_anew = [], jit._compile
    monkeypatch.setattr(jit, "_compile", lambda kind, source: compiled.append(kind) or compile_anew(kind, source))
    model = "c ~ normal(0, 1)\nu[g] ~ logistic(0, 1)\ny ~ normal(sin(c / 9) * x + u[g], 1)"  # no other test compiles it
    _, _, fits = evaluate(prepare(data, {"m": model}, {"kfold": {"k": 4, "group": "g"}}))
    assert len(fits) >= 4
    assert compiled.count("density") == 1


def test_a_level_that_a_fold_lacks_is_scored_from_its_prior_and_named(prepare, data):
    data["soil"] = ["peat" if row == 0 else "clay" for row in range(33)]
    model = "b[soil] ~ normal(0, 5)\ny ~ normal(b[soil], 0.5)"
    result, findings, _ = evaluate(prepare(data, {"m": model}, {"kfold": {"folds": "part"}}))
    assert result.models["m"].pointwise.elpd[0] == pytest.approx(stats.norm.logpdf(data.y[0], 0, math.hypot(5, 0.5)))
    assert "b[peat]" in findings["scored-from-prior"].message


@pytest.mark.parametrize("exact", [False, True])
def test_lgo(exact, prepare, data):
    method = {"lgo": {"group": "g", "exact": exact, "metrics": METRICS}}
    result, _, _ = evaluate(prepare(data, {"m": GROUPED}, method))
    assert result.labels == tuple(map(str, range(9)))
    Normal(data, 1).check(result.models["m"], leaving_out(result.members, 33))
    assert result.models["m"].refits == (9 if exact else 0)


def test_lgo_never_scores_a_group_as_the_reference_level(prepare, data):
    priors = {"Intercept": "normal(0, 1)", "b": "normal(0, 5)", "sigma": "lognormal(0, 0.001)"}
    models = {"m": {"formula": "y ~ factor(g)", "priors": priors}}
    score = evaluate(prepare(data, models, {"lgo": {"group": "g"}}))[0].models["m"]
    g = data.g.to_numpy()
    normal = Normal(data, 0)
    normal.covariance = 1 + 25 * ((g[:, None] == g) & (g != 1)) + np.eye(33)
    assert score.refits == 1
    assert score.pointwise.elpd[0] == pytest.approx(normal.predictive(g == 0, g != 0).logpdf(data.y[:4]), abs=0.02)


def test_errors_of_a_mean_that_does_not_exist_are_flagged(prepare, data):
    models = {"m": "u[g] ~ student_t(3, 0, 1)\ny ~ normal(exp(u[g]), 2)"}
    _, findings, _ = evaluate(prepare(data, models, {"lgo": {"group": "g", "metrics": METRICS}}))
    assert "rmse" in findings["unsteady-metrics"].message


def test_lgo_with_beta_effects_gives_the_beta_binomial(prepare, data):
    data["y"] = np.random.default_rng(2).binomial(5, np.linspace(0.02, 0.98, 9)[data.g])
    model = "theta[g] ~ beta(0.4, 0.6)\ny ~ binomial(5, theta[g])"
    result, findings, _ = evaluate(prepare(data, {"m": model}, {"lgo": {"group": "g"}}))
    exact = [
        np.log(special.comb(5, y)).sum() + special.betaln(0.4 + y.sum(), 0.6 + (5 - y).sum()) - special.betaln(0.4, 0.6)
        for _, y in data.groupby("g").y
    ]
    assert result.models["m"].pointwise.elpd == pytest.approx(exact, abs=0.005)
    assert "scored-from-prior" in findings


def test_a_model_that_is_undefined_for_new_groups_is_not_ranked(prepare, data):
    model = "height[g] ~ normal(0, 4)\ny ~ normal(log(3 + height[g]), 2)"
    result, findings, _ = evaluate(prepare(data, {"m": model}, {"lgo": {"group": "g"}}))
    assert (result.best, result.trusted) == (None, False)
    assert "height" in findings["no-proper-prediction"].message


def test_holdout(prepare, data, tmp_path):
    data[26:].to_csv(tmp_path / "test.csv", index=False)
    result, _, _ = evaluate(prepare(data[:26], {"m": GROUPED}, {"holdout": {"path": "test.csv", "metrics": METRICS}}))
    Normal(data, 1).check(result.models["m"], [([row], np.arange(26)) for row in range(26, 33)])


@pytest.mark.parametrize("options", [{"min_history": 6}, {"last": 15, "horizon": 3}, {"last": 4, "exact": True}])
def test_lfo_with_a_lag_in_two_series(options, prepare):
    rng = np.random.default_rng(3)
    y = np.cumsum(rng.normal(size=(2, 25)) / 2, axis=1).round(3)
    days = pd.date_range("2020-02-20", periods=25).strftime("%Y-%m-%d")
    data = pd.DataFrame({"g": np.repeat([0, 1], 25), "day": [*days] * 2, "y": y.ravel(), "x": np.roll(y, 1, 1).ravel()})
    data = data.sample(frac=1, random_state=0)
    result, findings, _ = evaluate(prepare(data, {"m": LAGGED}, {"lfo": options}, {"time": "day", "series": "g"}))
    t, horizon = data.index.to_numpy() % 25, options.get("horizon", 1)
    origins = range(options.get("min_history") or 26 - horizon - options["last"], 26 - horizon)
    splits = [(np.flatnonzero((t >= at) & (t < at + horizon)), np.flatnonzero((t > 0) & (t < at))) for at in origins]
    assert result.labels == tuple(days[origins])
    Normal(data, 0).check(result.models["m"], splits)
    assert (result.models["m"].refits == len(origins)) == options.get("exact", False)
    assert "future-leaks" not in findings


@pytest.mark.parametrize("method", ["loo", {"lgo": {"group": "g"}}, {"lfo": {"last": 3, "horizon": 2}}])
def test_a_lagged_effect_is_integrated_with_all_the_rows_that_it_reaches(method, prepare, data):
    model = "e[t] ~ normal(0, 1)\na ~ normal(0, 5)\ny ~ normal(a + e[t] + 0.8 * lag(e[t], 1), 0.5)"
    result, _, _ = evaluate(prepare(data := data[:20], {"m": model}, method, {"time": "t"}))
    normal, rows = Normal(data, 0), np.arange(1, 20)
    normal.covariance = 25 + 1.89 * np.eye(20) + 0.8 * (np.eye(20, k=1) + np.eye(20, k=-1))
    units = [list(unit) for unit in result.members or rows[:, None]]
    train = [rows[rows < unit[0]] if result.unit == "origin" else np.setdiff1d(rows, unit) for unit in units]
    normal.check(result.models["m"], list(zip(units, train, strict=True)))


def test_the_errors_of_a_long_forecast_come_from_its_own_lags(prepare, data):
    method = {"lfo": {"last": 20, "horizon": 3, "metrics": ["mae"]}}
    model = "b ~ normal(0.8, 0.001)\ny ~ normal(b * lag(y, 1), 1)"
    score = evaluate(prepare(data, {"m": model}, method, {"time": "t"}))[0].models["m"]
    y, origins = data.y.to_numpy(), np.arange(11, 31)
    errors = [y[origins + step] - 0.8 ** (step + 1) * y[origins - 1] for step in range(3)]
    assert score.metrics["mae"].value == pytest.approx(np.abs(errors).mean(), abs=0.01)


def test_lfo_learns_a_level_that_appears_along_the_way(prepare, data):
    result, _, _ = evaluate(prepare(data, {"m": GROUPED}, {"lfo": {"last": 11, "metrics": METRICS}}, {"time": "t"}))
    Normal(data, 1).check(result.models["m"], [([row], np.arange(row)) for row in range(22, 33)])


def test_an_unchanged_rerun_computes_nothing(prepare, data):
    prepared = prepare(data, {"m": LINE}, {"kfold": {"k": 2}})
    first, _, _ = evaluate(prepared, reuse=True)
    second, _, fits = evaluate(prepared, reuse=True)
    assert not fits
    assert second.model_dump_json() == first.model_dump_json()


def test_a_failed_refit_names_its_fold_and_is_not_ranked(prepare, data):
    def spoil(fit, label):
        if label == "fold 1" and fit.model.name == "grouped":
            raise FitError("the density is nowhere finite")
        return fit

    result, findings, _ = evaluate(
        prepare(data, {"line": LINE, "grouped": GROUPED}, {"kfold": {"folds": "part"}}), spoil
    )
    assert (result.best, result.trusted) == ("line", False)
    assert all(words in findings["refit-failed"].message for words in ("line 3", "fold 1", "nowhere finite"))


@pytest.mark.parametrize(("spoilt", "trusted"), [("grouped", False), ("line", True)])
def test_an_unhealthy_refit_counts_unless_the_model_is_hopeless(spoilt, trusted, prepare, data):
    class Unhealthy(Watched):
        @property
        def health(self):
            return self.context.health.model_copy(update={"faults": ("R-hat is 1.03",)})

    def spoil(fit, label):
        return Unhealthy(fit, None) if fit.model.name == spoilt and label == "fold 1" else fit

    result, findings, _ = evaluate(
        prepare(data, {"line": LINE, "grouped": GROUPED}, {"kfold": {"folds": "part"}}), spoil
    )
    assert (result.best, result.trusted, result.models[spoilt].reliable) == ("grouped", trusted, False)
    assert "R-hat is 1.03" in findings["refit-unreliable"].message


def test_a_model_without_a_fit_leaves_the_ranking_untrusted(prepare, data):
    prepared = prepare(data, {"m": LINE}, "loo")
    study = replace(prepared.study, models={**prepared.study.models, "failed": prepared.study.models["m"]})
    with RunContext(1) as context:
        fits = {"m": context.fit(study.models["m"], study.rows, "all")}
        result, _ = validation.evaluate(prepared.workflow.validation[0], prepared.workflow, study, fits, context)
    assert (result.best, result.trusted) == ("m", False)


@pytest.mark.parametrize(
    ("method", "leaks"),
    [("loo", True), ("kfold", True), ({"lgo": {"group": "part"}}, True), ({"lgo": {"group": "g"}}, False)],
)
def test_holding_out_the_middle_of_a_series_warns_of_the_future(method, leaks, prepare, data):
    findings = prepare(data[:32], {"m": LAGGED}, method, {"time": "t", "series": "g"}).findings
    assert any(finding.code == "future-leaks" for finding in findings) == leaks


@pytest.mark.parametrize(
    ("method", "words"),
    [
        ({"kfold": {"k": 12, "group": "g"}}, "levels of g, and there are 9"),
        ({"kfold": {"group": "g", "stratify": "part"}}, "varies within a level"),
        ({"kfold": {"folds": "same"}}, "number of fold labels"),
        ({"lgo": {"group": "same"}}, "one level"),
        ({"lgo": {"group": "G"}}, "Did you mean 'g'"),
        ("lfo", "min_history or last"),
        ({"lfo": {"min_history": 1}}, "Choose min_history from 2 to 32"),
        ({"lfo": {"last": 40, "horizon": 2}}, "Choose last from 1 to 30"),
        ({"holdout": {"path": "data.csv"}}, "data"),
    ],
)
def test_what_cannot_be_done_is_refused_before_sampling(method, words, prepare, data):
    with pytest.raises(InputError, match=words):
        prepare(data.assign(same=1), {"m": LAGGED}, method, {"time": "t"})
