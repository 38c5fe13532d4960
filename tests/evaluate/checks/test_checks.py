"""Each check through real workflows: it fails on the defect that it exists to find, and passes a sound model."""

import json
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import modelling
import numpy as np
import pytest
from paths import ROOT
from scipy import stats

from bayeswf.core.errors import InputError
from bayeswf.core.protocols.fit import FitError
from bayeswf.core.results import Results
from bayeswf.evaluate import checks
from bayeswf.evaluate.outcome import exit_status
from bayeswf.run import runner
from bayeswf.run.context import RunContext

LINE = "a ~ normal(0, 2)\nb ~ normal(0, 2)\ns ~ half_normal(1)\ny ~ normal(a + b * x, s)"
GROUPS = LINE.replace("b * x", "b * x + u[g]") + "\ntau ~ half_normal(0.3)\nu[g] ~ normal(0, tau)"
COUNTS = "a ~ normal(0, 2)\ny ~ poisson_log(a)"
GROWTH = {
    "model": "r ~ half_normal(1)\ns ~ half_normal(5)\ny ~ normal(N, s)",
    "ode": {"start": 0, "states": {"N": {"initial": "5", "rate": "r * N * (1 - N / 100)"}}},
}
PPC = "posterior_predictive"


def line(n=60, seed=0, **columns):
    rng, x = np.random.default_rng(seed), np.linspace(-1, 1, n)
    return {"t": np.arange(n), "x": x, "g": np.arange(n) % 12, "y": 1 + 2 * x + rng.normal(0, 0.5, n)} | columns


def autocorrelated(n, slope, seed=0):
    values = np.random.default_rng(seed).normal(size=n)
    for at in range(1, n):
        values[at] += slope * values[at - 1]
    return values


@pytest.fixture
def prepare(tmp_path):
    def make(models, check, columns=None, data=(), only=(), **keys):
        models = {"m": models} if isinstance(models, str) else models
        specs = {name: modelling.spec(model) for name, model in models.items()}
        keys = {"checks": [check], "sampling": {"chains": 2}} | keys
        return runner.prepare(modelling.write(tmp_path, columns or line(), specs, dict(data), **keys), only)

    return make


@pytest.fixture
def run(prepare):
    def results(*args, **keys):
        text = runner.run(prepare(*args, **keys), runner.RunOptions()).results.model_dump_json()
        json.loads(text, parse_constant=pytest.fail)
        return Results.model_validate_json(text)

    return results


def check_of(results, model="m"):
    (check,) = results.models[model].checks.values()
    return check


def codes(results, model="m"):
    return {finding.code for finding in results.findings if finding.model == model and finding.severity != "note"}


def test_prior_predictive_counts_the_values_outside_the_range(run):
    models = {"m": "a ~ normal(0, 3)\ny ~ normal(a, 4)", "tight": "a ~ normal(0, 1)\ny ~ normal(a, 1)"}
    results = run(models, {"prior_predictive": {"range": [-5, 5], "required": True}})
    assert check_of(results).outside["y"] == pytest.approx(2 * stats.norm.sf(1), abs=4 * 0.2 / np.sqrt(2000))
    assert codes(results) == {"prior-implausible"}
    assert check_of(results, "tight").passed
    assert exit_status(results) == 1


def test_prior_predictive_without_a_range_finds_absurd_priors_and_overflow(run):
    absurd = LINE.replace("(0, 2)", "(0, 10000)").replace("half_normal(1)", "half_normal(10000)")
    results = run({"m": absurd, "sound": LINE}, "prior_predictive")
    assert codes(results) == {"prior-excludes-data"}
    assert check_of(results, "sound").passed
    assert exit_status(results) == 0
    assert "prior-implausible" in codes(run(COUNTS.replace("2", "1000"), "prior_predictive", line(y=np.arange(60) % 5)))


def test_fake_data_names_two_slopes_that_appear_only_as_a_sum(run):
    results = run(LINE.replace("b * x", "(b + c) * x") + "\nc ~ normal(0, 2)", {"fake_data": {"repeats": 3}})
    check = check_of(results)
    assert codes(results) == {"confounded"}
    assert check.confounded == [["b", "c"]]
    assert "cannot separate b from c" in check.summary
    assert check.parameters["b"]["contraction"] == pytest.approx(0.5, abs=0.1)


def test_fake_data_finds_a_parameter_with_no_effect(run):
    results = run(LINE, {"fake_data": {"repeats": 2}}, line(x=np.zeros(60)))
    assert codes(results) == {"not-identified", "confounded"}
    assert check_of(results).parameters["b"]["status"] == "no effect"


def test_fake_data_passes_weakly_informed_effects_and_shares_a_truth_between_models(run):
    results = run(
        {"m": GROUPS, "line": LINE}, {"fake_data": {"truth": {"tau": 0.05, "u[3]": 0.1, "s": 1.5}, "repeats": 4}}
    )
    parameters = check_of(results).parameters
    assert check_of(results).passed
    assert parameters["tau"]["truth"] == [0.05] * 4
    assert parameters["u[3]"]["truth"] == [0.1] * 4
    assert parameters["u[3]"]["contraction"] < 0.7
    assert check_of(results, "line").parameters["s"]["truth"] == [1.5] * 4


def test_fake_data_fails_where_the_prior_keeps_the_fit_from_the_truth(run):
    own = {"model": LINE, "checks": [{"fake_data": {"truth": "posterior", "repeats": 2}}]}
    models = {"m": LINE.replace("b ~ normal(0, 2)", "b ~ normal(0, 0.2)"), "own": own}
    results = run(models, {"fake_data": {"truth": {"b": 1.2, "s": 1}, "repeats": 4}})
    assert codes(results) == {"not-recovered", "prior-conflict"}
    assert check_of(results).parameters["b"]["status"] == "missed"
    assert check_of(results, "own").passed
    assert check_of(results, "own").parameters["b"]["truth"] == pytest.approx([2, 2], abs=0.5)


def test_a_truth_is_checked(prepare):
    for name in ("tua", "u[12]", "a[1]"):
        with pytest.raises(InputError, match="No model has a parameter"):
            prepare({"m": GROUPS, "line": LINE}, {"fake_data": {"truth": {name: 1}}})
    assert list(prepare({"m": GROUPS, "l": LINE}, {"fake_data": {"truth": {"tau": 1}}}, only=["l"]).study.models) == [
        "l"
    ]


def test_a_truth_that_the_prior_rules_out_is_refused_before_any_fit(run, monkeypatch):
    monkeypatch.setattr(RunContext, "fit", lambda *_: pytest.fail("a model was fitted"))
    with pytest.raises(InputError, match="rules out the true value"):
        run(LINE, {"fake_data": {"truth": {"s": -1}}})


class Swapped(RunContext):
    """Fits every fake data set through `change`, and stores nothing."""

    def __init__(self, change):
        super().__init__(1)
        self.change = change

    def fit(self, model, rows, label, encoding=None, sampling=None):
        return super().fit(self.change(model, label, encoding), rows, label, encoding, sampling)

    def remember(self, key, kind, compute):
        return compute()


def evaluate(prepared, change):
    with Swapped(change) as context:
        by_model, _, findings = checks.evaluate(prepared.workflow, prepared.study, {}, context)
    (check,) = by_model["m"].values()
    return check, findings


@pytest.mark.parametrize(
    ("density", "caught"),
    [("a, 1", {}), ("a, 0.3", {"a": "too narrow"}), ("a * 1e-9, 1", {"log-likelihood": "too low"})],
)
def test_sbc_catches_a_wrong_density(prepare, density, caught):
    right, other = (
        prepare(f"a ~ normal(0, 1)\ny ~ normal({d})", {"sbc": {"simulations": 30}}) for d in ("a, 1", density)
    )
    wrong, rows = other.study.models["m"], right.study.rows

    class Misled(Swapped):
        def fit(self, model, rows, label, encoding=None, sampling=None):
            fit = super().fit(model, rows, label, encoding, sampling)
            return replace(fit, model=model, design=model.design)  # wrong draws, scored by the right likelihood

    with Misled(lambda model, *_: wrong.with_responses(rows, model.observed(rows))) as context:
        check = checks.evaluate(right.workflow, right.study, {}, context)[0]["m"]["sbc"]
    assert check.passed == (not caught)
    for name, shape in caught.items():
        assert f"{name} (posterior {shape})" in check.summary
        figures = check.quantities[name]
        assert (np.clip(figures["ecdf"], figures["lower"], figures["upper"]) != figures["ecdf"]).any()


def test_default_priors_are_frozen_and_failed_fits_are_counted(prepare):
    prepared, seen = prepare({"m": {"formula": "y ~ x"}}, {"sbc": {"simulations": 6}}), []

    def change(model, label, encoding):
        seen.append(encoding)
        if label in ("sbc 0", "sbc 1"):
            raise FitError("no")
        return model

    check, findings = evaluate(prepared, change)
    assert seen == [prepared.study.models["m"].encode(prepared.study.rows)] * 6
    assert check.fits == {"sound": 4, "unreliable": 0, "failed": 2, "overflowed": 0}
    assert [finding.message for finding in findings] == ["Of 6 data sets simulated for sbc, 2 could not be fitted."]


def test_too_many_overflows_fail_the_check(run):
    results = run(COUNTS.replace("0, 2", "100, 10"), {"sbc": {"simulations": 4}}, line(y=np.arange(60) % 5))
    assert check_of(results).fits["overflowed"] == 4
    assert "simulations-lost" in codes(results)


def test_model_recovery_tells_apart_only_what_the_design_can(run):
    sharp, request = LINE.replace("half_normal(1)", "half_normal(0.2)"), {"model_recovery": {"repeats": 5}}
    models, other = {"m": sharp, "other": sharp.replace("b * x", "b * z")}, np.random.default_rng(1).normal(size=60)
    check = run(models, request, line(z=other)).checks["model_recovery"]
    assert (check.passed, check.wins) == (True, [[5, 0], [0, 5]])
    results = run(models, request, line(z=line()["x"] + other / 1e4))
    assert codes(results) == {"models-confused"}
    assert results.checks["model_recovery"].clear == [[0, 0], [0, 0]]


def test_a_statistic_has_the_exact_p_value(run):
    y = np.random.default_rng(2).poisson(3, 60)
    written = {"total": "sum(y)", "left": 'sum(y * (side == "left"))'}
    columns = line(y=y, side=["left", "right", "right"] * 20)
    check = check_of(run("a ~ gamma(2, 1)\ny ~ poisson(a)", {PPC: {"statistics": written}}, columns))
    assert check.passed
    for name, part in (("total", y), ("left", y[::3])):
        exact = stats.nbinom.sf(part.sum() - 1, 2 + y.sum(), 61 / (61 + len(part)))
        assert check.statistics[name]["observed"] == part.sum()
        assert check.statistics[name]["p_value"] == pytest.approx(exact, abs=4 * 0.5 / np.sqrt(1000))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("sum(yy)", "no column 'yy'"),
        ("y > 0", "a value for each row"),
        ("sum(x)", "reads no response"),
        ("summ(y)", "no function 'summ'"),
        ("sum(y) / 0", "not a finite number"),
        ('sum(y * (g == "13"))', "not a label of g"),
    ],
)
def test_a_statistic_is_checked_before_sampling(prepare, text, said):
    with pytest.raises(InputError, match=said) as raised:
        prepare(LINE, {PPC: {"statistics": {"mine": text}}})
    assert raised.value.place.key == f"checks.{PPC}.statistics.mine"


def test_excess_zeros_and_spread_are_found(run):
    rng = np.random.default_rng(3)
    results = run(COUNTS, PPC, line(y=rng.poisson(6, 60) * (rng.random(60) < 0.6)))
    assert codes(results) >= {"misfit-zeros", "misfit-spread", "misfit-loo-pit"}


def test_an_outlier_is_named_by_its_line(run):
    columns = line()
    columns["y"][20] += 4
    assert any("at line 22" in finding.message for finding in run(LINE, PPC, columns).findings)


@pytest.mark.parametrize("found", [None, "misfit-autocorrelation", "misfit-variance"])
def test_errors_that_an_ode_model_ignores_are_found(run, found):
    t, order = np.linspace(0.1, 10, 60), np.random.default_rng(0).permutation(60)
    mean, errors = 100 / (1 + 19 * np.exp(-0.6 * t)), autocorrelated(60, 0.8 * (found == "misfit-autocorrelation"))
    y = mean + errors * (mean / 10 if found == "misfit-variance" else 2)
    said = codes(run({"m": GROWTH}, PPC, {"t": t[order], "y": y[order]}, {"time": "t"}))
    if found == "misfit-autocorrelation":  # errors that wander look like a wrong mean too
        said.discard("misfit-mean")
    assert said == ({found} - {None})


def test_a_lag_mends_autocorrelation_within_series(run):
    columns = {"t": np.tile(np.arange(50), 2), "g": np.repeat([1, 2], 50), "y": autocorrelated(100, 0.7)}
    lagged = LINE.replace("b * x", "b * lag(y, 1)")
    request, data = {PPC: {"statistics": {"level": "mean(y)"}}}, {"time": "t", "series": "g"}
    results = run({"m": LINE.replace("b * x", "b * t / 50"), "lagged": lagged}, request, columns, data)
    assert "misfit-autocorrelation" in codes(results)
    assert check_of(results, "lagged").passed


def test_loo_pit_matches_the_closed_form_where_each_row_has_its_own_effect(run):
    y = np.random.default_rng(4).normal(0, 1, 25)
    check = check_of(
        run(
            "a ~ normal(0, 100)\ntau ~ normal(0.8, 0.001)\nu[t] ~ normal(0, tau)\ny ~ normal(a + u[t], 0.6)",
            PPC,
            line(25, y=y),
        )
    )
    exact, figures = stats.norm.cdf(y, (y.sum() - y) / 24, np.sqrt(1 + 1 / 24)), check.loo_pit["y"]
    grid, error = np.array(figures["grid"])[:, None], 3 * 0.5 / np.sqrt(400)
    assert check.passed
    assert ((exact <= grid - error).mean(axis=1) <= figures["ecdf"]).all()
    assert ((exact <= grid + error).mean(axis=1) >= figures["ecdf"]).all()


def test_censored_rows_raise_no_alarm(run):
    columns = line(300)
    whole, columns["c"] = columns["y"], np.where(columns["y"] > 1.5, "lost", "seen")
    check = check_of(
        run(LINE.replace("x, s)", 'x, s, censored=c == "lost")'), PPC, columns | {"y": np.minimum(whole, 1.5)})
    )
    assert check.passed
    assert check.statistics["sd"]["observed"] == pytest.approx(whole.std(), rel=0.1)


def test_several_responses_and_labels(run):
    columns = line(v=np.where(np.random.default_rng(5).random(60) < 0.15, "yes", "no"))
    models = {"m": LINE + "\np ~ beta(1, 1)\nv ~ bernoulli(p)", "even": LINE + "\np ~ beta(500, 500)\nv ~ bernoulli(p)"}
    results = run(models, {PPC: {"statistics": {"ayes": 'sum(v == "yes")'}}}, columns)
    check = check_of(results)
    assert check.passed
    assert check.statistics["ayes"]["observed"] == np.count_nonzero(columns["v"] == "yes")
    assert check.responses["v"]["labels"] == ["no", "yes"]
    assert "sd[y]" in check.statistics
    assert codes(results, "even") >= {"misfit-shares", "misfit-statistic"}


@pytest.mark.slow
def test_no_matrix_of_rows_by_draws_is_held(prepare):
    prepared = prepare(LINE, {PPC: {"statistics": {"high": "sum(y > 3)"}}}, line(8000))
    with Swapped(lambda model, *_: model) as context:
        context.jobs = 1
        fits = {"m": context.fit(prepared.study.models["m"], prepared.study.rows, "all rows")}
        tracemalloc.start()
        check = checks.evaluate(prepared.workflow, prepared.study, fits, context)[0]["m"][PPC]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert check.passed
    assert peak < 8000 * 4000 * 8 / 2


@pytest.mark.parametrize("sparse", ["w[1:3] ~ dirichlet(0.1)", "w ~ beta(0.1, 0.1)"])
def test_prior_sensitivity_finds_a_conflict_beside_draws_that_round_onto_a_bound(run, sparse):
    model = LINE.replace("b ~ normal(0, 2)", "b ~ normal(0, 0.3)")
    check = check_of(run(f"{model}\n{sparse}", "prior_sensitivity"))
    assert not check.passed
    assert check.parameters["b"]["diagnosis"] == "conflict"


def test_prior_sensitivity_fails_on_a_conflict_and_not_on_a_strong_prior(run):
    def model(prior):
        text = LINE.replace("b ~ normal(0, 2)", f"b ~ normal({prior})")
        return {"model": text, "hypotheses": ["b > 1.9"]}

    models = {"m": model("0, 0.3"), "strong": model("1.8, 0.1"), "weak": model("0, 5")}
    results = run(models, "prior_sensitivity")
    assert codes(results) == {"prior-conflict"}
    assert "b (higher)" in check_of(results).summary
    strong, weak = check_of(results, "strong"), check_of(results, "weak")
    assert (strong.passed, weak.passed) == (True, True)
    assert (strong.parameters["b"]["diagnosis"], weak.parameters["b"]["diagnosis"]) == ("prior and data", "data-led")
    claim = strong.hypotheses["b > 1.9"]
    assert claim["weaker"] > claim["probability"] > claim["stronger"]
    assert claim["probability"] == pytest.approx(results.models["strong"].hypotheses["b > 1.9"].probability)


def test_a_model_that_cannot_serve_a_check_is_refused(prepare):
    prepared = prepare(LINE, "sbc")
    offers = replace(prepared.study.models["m"].offers, simulation=False)
    study = replace(prepared.study, models={"m": SimpleNamespace(name="m", offers=offers)})
    with pytest.raises(InputError, match="sbc needs simulated responses, which the model 'm' cannot give"):
        checks.precheck(prepared.workflow, study)
    with pytest.raises(InputError, match="two models or more"):
        prepare(LINE, "model_recovery")


def test_a_check_of_a_failed_fit_does_not_pass(prepare):
    check, findings = evaluate(prepare(LINE, PPC), None)
    assert (check.passed, [finding.code for finding in findings]) == (False, ["check-not-run"])


@pytest.mark.parametrize("name", checks.CHECKS)
def test_each_check_has_a_valid_example(name):
    workflow = runner.prepare(ROOT / "examples" / "checks" / f"{name}.yaml").workflow
    assert [check.name for check in workflow.checks] == [name]
