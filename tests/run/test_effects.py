"""Effects against closed forms, quadrature and sums over the draws by hand. All data are simulated."""

import csv
import io
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from run.test_predict import MEAN, VARIANCE, Case, codes, conjugate
from scipy.special import expit

import bayeswf
from bayeswf import InputError, estimate_effects
from bayeswf.cli import main
from bayeswf.run.effects import dependence, estimate, overview
from bayeswf.run.effects.answers import MIX, Answer, Estimand, Question
from bayeswf.run.effects.estimands import Effort

NODES, MASSES = np.polynomial.hermite_e.hermegauss(40)


def one(effects, quantity, model=None, **cells):
    table = effects.table
    for name, value in {"quantity": quantity, "model": model or effects.models[0], **cells}.items():
        table = table[table[name] == value]
    assert len(table) == 1
    return table.iloc[0]


def assert_draws(row, draws, rel=1e-9):
    wanted = [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.05, 0.95])]
    assert [row["mean"], row.sd, row.low, row.high] == pytest.approx(wanted, rel=rel)


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """The sicker are more often treated, so the model that leaves out risk has the wrong sign."""
    rng = np.random.default_rng(0)
    risk = rng.normal(size=60)
    treated = (risk + rng.normal(size=60) / 2 > 0).astype(int)
    y = 20 + 2 * risk - treated + treated * risk / 2 + rng.normal(size=60)
    frame = {"risk": risk, "treated": treated, "se": 1, "y": y}
    priors = "a ~ normal(0, 30)\nb ~ normal(0, 30)\n"
    slopes = "c ~ normal(0, 30)\nd ~ normal(0, 30)\n"
    models = {
        "adjusted": priors + slopes + "y ~ normal(a + b * treated + c * risk + d * treated * risk, se)",
        "crude": priors + "y ~ normal(a + b * treated, 3)",
    }
    return Case(tmp_path_factory, frame, models, validation="loo", effects=["treated", "risk"])


def exact(trial, contrast):
    t, x = trial.frame.treated, trial.frame.risk
    mean, variance = conjugate(np.c_[np.ones(len(t)), t, x, t * x], trial.frame.y, np.array([contrast]), 30)
    return mean.item(), variance.item()


def assert_exact(mean, sd, wanted):
    assert mean == pytest.approx(wanted[0], abs=MEAN * wanted[1] ** 0.5)
    assert sd**2 == pytest.approx(wanted[1], rel=VARIANCE)


def test_the_workflows_effects_are_the_conjugate_ones(trial):
    models, frame = trial.run.results.models, trial.frame
    treated, slope = models["adjusted"].effects["treated"], models["adjusted"].effects["risk"].slope
    assert_exact(treated.means["0"].mean, treated.means["0"].sd, exact(trial, [1, 0, frame.risk.mean(), 0]))
    assert_exact(treated.contrasts["1"].mean, treated.contrasts["1"].sd, exact(trial, [0, 1, 0, frame.risk.mean()]))
    assert_exact(slope.mean, slope.sd, exact(trial, [0, 0, 1, frame.treated.mean()]))
    assert list(models["crude"].effects) == ["treated"]
    assert "effect-depends-on-model" in {finding.code for finding in trial.run.results.findings}


def test_at_by_ratios_and_curves_are_sums_over_the_draws(trial):
    a, b, c, d = map(trial.run.fits["adjusted"].parameters().get, "abcd")
    at = estimate_effects(trial.run, "treated", models="adjusted", at={"risk": [0, 9]})
    assert_draws(one(at, "difference", risk="9"), b + 9 * d)
    assert_draws(one(at, "ratio", risk="0"), (a + b) / a)
    assert set(codes(at)) == {"extrapolated"}

    assert_draws(one(estimate_effects(trial.run, "risk", at={"treated": True}), "slope", "adjusted"), c + d, rel=1e-6)
    by = estimate_effects(trial.run, "risk", models="adjusted", by="treated")
    assert_draws(one(by, "slope", treated="1"), c + d, rel=1e-6)
    top = float(trial.run.study.table.numbers("risk").max())
    assert_draws(one(by, "curve", treated="0", level=repr(top)), a + c * top)


def test_a_model_without_the_column_enters_the_mix_as_no_effect(trial, monkeypatch):
    monkeypatch.setattr("bayeswf.run.predict.mix.choose", lambda *_, **__: {"adjusted": 0.75, "crude": 0.25})
    found = estimate_effects(trial.run, "risk")
    own, mixed = one(found, "slope", "adjusted"), one(found, "slope", MIX)
    assert found.models == ["adjusted", MIX] and "effect-absent" in codes(found)
    assert mixed["mean"] == pytest.approx(0.75 * own["mean"], abs=MEAN * own.sd)
    assert (mixed.p_positive, mixed.low) == (pytest.approx(0.75, abs=1e-3), 0)


def test_poststratification_weighs_cells_and_needs_no_column_of_the_noise(trial):
    a, b, c, d = map(trial.run.fits["adjusted"].parameters().get, "abcd")
    cells = pd.DataFrame({"risk": [0, 2, 1, 7], "n": [3, 1, 5, 0], "area": list("NNSW")})
    found = estimate_effects(trial.run, "treated", models="adjusted", data=cells, weights="n", by="area")
    assert_draws(one(found, "difference", area="N"), b + d / 2)
    assert_draws(one(found, "mean", area="S", level="0"), a + c)
    assert set(found.table.area) == {"N", "S"}


def test_predict_gives_means_alone_without_a_column_of_the_noise(trial):
    whole = trial.predict({"risk": [1], "treated": [0], "se": [2]}).table
    lacking = trial.predict({"risk": [1], "treated": [0]})
    assert lacking.table.expected.tolist() == whole.expected.tolist()
    assert lacking.table.filter(like="predicted").isna().all(axis=None) and set(codes(lacking)) == {"means-only"}
    assert trial.predict({"risk": [1], "treated": [0]}, draws=5).table.predicted.isna().all()


@pytest.mark.parametrize(
    ("column", "options", "words"),
    [
        ("treatd", {}, "Did you mean 'treated'"),
        ("se", {}, "No model's mean reads"),
        ("y", {}, "No model's mean reads"),
        ("risk", {"models": "crude"}, "No model's mean reads"),
        ("risk", {"models": "crud"}, "no model 'crud'"),
        ("risk", {"at": {"treated": "yes"}}, "'yes' is not one"),
        ("risk", {"at": {"treated": []}}, "at least one value"),
        ("risk", {"by": "ward"}, "no column 'ward'"),
        ("risk", {"weights": "n"}, "--data"),
        ("risk", {"groups": "usual"}, "no 'usual' groups"),
        ("risk", {"groups": "new"}, "pools its groups"),
        ("risk", {"interval": 95}, "between 0 and 1"),
        ("risk", {"plot": "plot.gif"}, "SVG, PDF or PNG"),
        ("risk", {"data": pd.DataFrame({"risk": [1]})}, "no column 'treated'"),
        ("risk", {"data": pd.DataFrame({"treated": [1]})}, "no column 'risk'"),
        ("treated", {"data": pd.DataFrame({"risk": [1, 2], "n": [1, -1]}), "weights": "n"}, "0 or more"),
        ("treated", {"data": pd.DataFrame({"risk": [1], "n": [0]}), "weights": "n"}, "Every weight is 0"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(trial, column, options, words):
    with pytest.raises(InputError, match=words):
        estimate_effects(trial.run, column, **options)


def test_a_workflow_is_refused_an_effect_of_what_no_model_reads(trial):
    workflow = {"data": trial.frame, "models": {"m": {"formula": "y ~ treated"}}, "effects": ["risk"]}
    with pytest.raises(InputError, match="No model has 'risk' as a predictor"):
        bayeswf.run_workflow(workflow)


def test_the_command_and_show_print_the_same_numbers_in_each_format(trial, capsys):
    def printed(*arguments):
        assert main([arguments[0], str(trial.folder / "run"), *arguments[1:]]) == 0
        return capsys.readouterr().out

    stored = trial.run.results.models["adjusted"].effects["treated"].contrasts["1"]
    nested = json.loads(printed("effects", "treated", "--format", "json"))["models"]["adjusted"]["effects"]
    assert nested["treated"]["contrasts"]["1"] == pytest.approx(stored.model_dump())
    wide = ["--interval", "0.99", "--format", "csv", "--model", "adjusted"]
    for text in (printed("effects", "treated", *wide), printed("show", "--table", "effects", *wide)):
        (row,) = (row for row in csv.DictReader(io.StringIO(text)) if row["quantity"] == "difference")
        assert float(row["mean"]) == pytest.approx(stored.mean) and float(row["low"]) < stored.q5
    for form in ("table", "markdown", "latex"):
        assert "Effect of treated on y" in printed("effects", "treated", "--at", "risk=0, 1", "--format", form)


def test_memory_does_not_grow_with_rows_by_draws_and_a_sampled_curve_is_close(trial):
    a, b, d = map(trial.run.fits["adjusted"].parameters().get, "abd")
    cells = pd.DataFrame({"risk": np.random.default_rng(1).normal(size=5000)})
    tracemalloc.start()
    found = estimate_effects(trial.run, "treated", models="adjusted", data=cells)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * len(a) * 8 / 4
    assert_draws(one(found, "difference"), b + d * cells.risk.mean())

    question = Question("treated", data=bayeswf.arguments.table("data", cells, "cells"))
    sketch = estimate(trial.run, question, ["adjusted"], Effort(curve_cells=1, least_draws=len(a), is_sketch=True))
    row = one(found, "mean", level="1")
    assert one(sketch, "mean", level="1")["mean"] == pytest.approx(row["mean"], abs=row.sd / 4)


@pytest.mark.parametrize(
    ("first", "second", "depends"),
    [
        ((1.7, 1), (1.6, 1), False),  # only one interval holds 0, but they are alike
        ((2.2, 1), (1, 1), True),
        ((3, 1), (3, 2.5), True),
        ((10, 1), (14, 1), True),
        ((10, 1), (11, 1), False),
        ((0.5, 1), (-0.5, 1), False),
    ],
)
def test_a_conclusion_depends_on_the_model_where_sign_or_size_does(first, second, depends):
    of = Estimand("y", (), "slope")
    answers = [Answer("m", of, m, sd, m, m - 1.645 * sd, m + 1.645 * sd, 0.5) for m, sd in (first, second)]
    assert bool(list(dependence.findings(Question("x"), answers, {}))) == depends


@pytest.fixture(scope="module")
def clinics(tmp_path_factory):
    """One model, centred, with a predictor of the clinics in their prior."""
    rng = np.random.default_rng(2)
    clinic, size = rng.integers(8, size=200), rng.normal(size=8)
    effects, treated = size + rng.normal(size=8), rng.integers(2, size=200)
    cured = rng.random(200) < expit(effects[clinic] + treated)
    frame = {"clinic": clinic, "size": size[clinic], "treated": treated, "cured": cured.astype(int)}
    model = """
        g ~ normal(0, 1)
        b ~ normal(0, 1)
        tau ~ gamma(4, 4)
        a[clinic] ~ normal(g * size, tau)
        cured ~ bernoulli_logit(a[clinic] + b * treated)
    """
    case = Case(tmp_path_factory, frame, {"m": model})
    return case, case.run.fits["m"].parameters()


def test_observed_typical_and_new_groups(clinics):
    case, draws = clinics
    b, g, tau = draws["b"], draws["g"], draws["tau"]
    own = np.array([draws[f"a[{k}]"] for k in case.frame.clinic])
    assert_draws(one(estimate_effects(case.run, "treated"), "difference"), (expit(own + b) - expit(own)).mean(axis=0))

    typical = estimate_effects(case.run, "treated", groups="typical", at={"size": 1})
    assert_draws(one(typical, "difference"), expit(g + b) - expit(g))
    predicted = case.predict({"size": [1], "treated": [1], "clinic": ["none"]}, groups="typical")
    assert predicted.table.expected[0] == pytest.approx(expit(g + b).mean()) and not predicted.findings

    chances = expit(g + b + tau * NODES[:, None])
    mean, square = (MASSES @ (chances**power).mean(axis=1) / MASSES.sum() for power in (1, 2))
    new = one(estimate_effects(case.run, "treated", groups="new", at={"size": 1}), "mean", level="1")
    assert_exact(new["mean"], new.sd, (mean, square - mean**2))


def test_a_predictor_in_a_groups_prior_moves_the_group(clinics):
    case, draws = clinics
    own = np.array([draws[f"a[{k}]"] for k in case.frame.clinic])
    chance = expit(own + np.outer(case.frame.treated, draws["b"]))
    assert_draws(one(estimate_effects(case.run, "size"), "slope"), draws["g"] * (chance - chance**2).mean(axis=0), 1e-4)


@pytest.mark.slow
def test_a_change_reaches_lags_and_mediators_and_a_jump_has_no_slope(tmp_path_factory):
    rng = np.random.default_rng(3)
    frame = {"t": np.tile(np.arange(15), 2), "shop": np.repeat(["p", "q"], 15), "k": rng.integers(9, size=30)}
    frame |= {name: rng.normal(size=30) for name in "xmy"}
    priors = "".join(f"{name} ~ normal(0, 1)\n" for name in "abcde")
    model = priors + "m ~ normal(a * x, 1)\ny ~ normal(b * m + c * lag(x) + d * lag(y) + e * (k > 4), 1)"
    case = Case(tmp_path_factory, frame, {"m": model}, {"time": "t", "series": "shop"})
    a, b, c, e = map(case.run.fits["m"].parameters().get, "abce")
    assert_draws(one(estimate_effects(case.run, "x"), "slope", outcome="y"), a * b + c, rel=1e-5)
    jump = estimate_effects(case.run, "k")
    assert pd.isna(one(jump, "slope", outcome="y")["mean"]) and "no-effect" in codes(jump)
    assert_draws(one(estimate_effects(case.run, "k", at={"k": [4, 5]}), "difference", outcome="y"), e)
    with pytest.raises(InputError, match="puts the rows in order"):
        estimate_effects(case.run, "t")


@pytest.mark.slow
def test_a_covariate_of_differential_equations(tmp_path_factory):
    t, w = np.tile([0.0, 1, 2, 4], 2), np.repeat([1.0, 2], 4)
    frame = {"id": np.repeat([1, 2], 4), "t": t, "w": w, "dose": 5.0 * (t == 0), "y": 5 * np.exp(-t * w / 3)}
    states = {"A": {"initial": 0, "rate": "-k * w * A"}}
    ode = {"start": 0, "states": states, "doses": {"state": "A", "amount": "dose"}}
    models = {"m": {"model": "k ~ lognormal(0, 1)\ny ~ normal(A, 0.2)", "ode": ode}}
    case = Case(tmp_path_factory, frame, models, {"time": "t", "series": "id"})
    k = case.run.fits["m"].parameters()["k"]
    slopes = -5 * np.outer(t, k) * np.exp(-np.outer(t * w, k))
    assert_draws(one(estimate_effects(case.run, "w"), "slope"), slopes.mean(axis=0), rel=2e-3)


@pytest.mark.slow
def test_each_category_of_an_ordinal_response_has_its_effect(tmp_path_factory):
    rng = np.random.default_rng(4)
    x = rng.integers(2, size=90)
    grade = np.array(["low", "mid", "top"])[np.digitize(x + rng.logistic(size=90), [0, 1.5])]
    model = "b ~ normal(0, 2)\nc[1:2] ~ normal(0, 3, ordered=true)\ngrade ~ ordered_logistic(b * x, c)"
    data = {"levels": {"grade": ["low", "mid", "top"]}}
    case = Case(tmp_path_factory, {"x": x, "grade": grade}, {"m": model}, data, effects="x")
    draws, found = case.run.fits["m"].parameters(), estimate_effects(case.run, "x")
    top = expit(draws["b"] - draws["c[2]"]) - expit(-draws["c[2]"])
    assert_draws(one(found, "difference", outcome="P(grade=top)"), top)
    assert case.run.results.models["m"].effects["x on P(grade=top)"].contrasts["1"].mean == pytest.approx(top.mean())


@pytest.mark.slow
def test_the_report_draws_the_main_predictors_and_no_offset(tmp_path_factory, monkeypatch):
    rng = np.random.default_rng(5)
    frame = {name: rng.normal(size=150) for name in "abcde"} | {"years": rng.lognormal(size=150)}
    frame["arm"] = rng.choice(["$p$", "<q>"], 150)
    frame["y"] = rng.poisson(frame["years"] * np.exp(1 + frame["e"] / 2 + 0.8 * (frame["arm"] == "<q>")))
    models = {"m": {"formula": "y ~ a + b + c + d + e + arm + offset(log(years))", "family": "poisson"}}
    case = Case(tmp_path_factory, frame, models)
    columns = [found.question.column for found in overview.main_effects(case.run, ["m"])]
    assert set(columns[:2]) == {"e", "arm"} and len(columns) == overview.MOST_COLUMNS and "years" not in columns
    page = bayeswf.write_report(case.folder / "run").read_text()
    assert "Effect of e" in page and "along years" not in page and "<q>" not in page
    for suffix, start in ((".svg", b"<?xml"), (".pdf", b"%PDF"), (".png", b"\x89PNG")):
        estimate_effects(case.run, "e", by="arm", plot=case.folder / f"e{suffix}")
        assert (case.folder / f"e{suffix}").read_bytes().startswith(start)

    monkeypatch.setattr("bayeswf.models.statements.prediction.inputs.offset_columns", lambda _: frozenset())
    unhinted = overview.main_effects(bayeswf.load_run(case.folder / "run"), ["m"])
    assert [found.question.column for found in unhinted] == columns


@pytest.mark.slow
def test_a_model_that_does_not_pool_its_groups_has_no_typical_or_new_one(tmp_path_factory):
    frame = {"g": np.repeat(list("abcd"), 5), "y": np.random.default_rng(6).normal(size=20)}
    likelihood = "\ny ~ normal(a[g], 1)"
    models = {
        "pooled": "m ~ normal(0, 1)\na[g] ~ normal(m, 1)" + likelihood,
        "apart": "a[g] ~ normal(0, 5)" + likelihood,
    }
    case = Case(tmp_path_factory, frame, models, validation="loo")
    found = estimate_effects(case.run, groups="typical")
    assert found.models == ["pooled"] and [finding.model for finding in found.findings] == ["apart"]
    assert_draws(one(found, "mean"), case.run.fits["pooled"].parameters()["m"])
    with pytest.raises(InputError, match="does not pool the levels of g"):
        estimate_effects(case.run, groups="new", models="apart")
    with pytest.raises(InputError, match="does not pool the levels of g"):
        case.predict({"g": ["a"]}, groups="typical", model="apart")


@pytest.mark.slow
def test_a_cell_that_no_row_has_is_named(tmp_path_factory):
    frame = {"soil": list("aabbaa"), "seed": list("ppppqq"), "y": [1, 2, 3, 4, 5, 6]}
    case = Case(tmp_path_factory, frame, {"m": "mu[soil, seed] ~ normal(0, 5)\ny ~ normal(mu[soil, seed], 1)"})
    assert "b,q" in codes(estimate_effects(case.run, "soil"))["predicted-from-prior"]
    assert not estimate_effects(case.run, "soil", at={"seed": "p"}).findings
