"""A model of lagged responses is not ranked against one that follows the time, however that is written."""

import numpy as np
import pandas as pd
import pytest
import stan_programs
from evaluate.gate.test_gate_refresh import committed
from records import GOOD, POOR, model, results
from scipy import signal, stats

import bayeswf
from bayeswf import InputError, exit_status
from bayeswf.evaluate.gate import judge
from bayeswf.evaluate.neighbours import count_local, with_unlike_untrusted

T = np.arange(400)
LAGGED = model("y ~ normal(lag(y, 1), 1)").model_copy(update={"series": "lagged", "local_parameters": 0.3})
CURVE = model("y ~ s(t)").model_copy(update={"local_parameters": 25.0})


@pytest.mark.parametrize(
    ("design", "series", "expected"),
    [
        (np.eye(20)[T // 20], 0 * T, 15),
        (np.eye(20)[T % 20], 0 * T, 0),
        (np.eye(20)[T // 20], T // 20, 19 / 3),
        (np.random.default_rng(0).normal(size=(400, 20)), 0 * T, 0),
    ],
    ids=["a level for each stretch", "a season", "a level for each series", "predictors"],
)
def test_only_parameters_of_one_stretch_count(design, series, expected):
    """Of a parameter's pairs of rows, a quarter would lie in one stretch by chance, and a twentieth in one series."""
    rng = np.random.default_rng(1)
    y = rng.choice([-1.0, 1.0], size=len(T))
    posterior = stats.multivariate_normal(np.linalg.lstsq(design, y)[0], np.linalg.inv(design.T @ design))
    log_lik = stats.norm.logpdf(y[:, None], design @ posterior.rvs(400, random_state=rng).T)
    assert count_local(log_lik, series) == pytest.approx(expected, rel=0.25, abs=1)


def test_a_level_that_each_row_pins_down_counts():
    assert count_local(stats.norm.logpdf(np.random.default_rng(0).normal(size=(50, 400))), 0 * T[:50]) > 20


@pytest.mark.parametrize(
    ("method", "lagged", "curve", "status"),
    [
        ("loo", POOR, GOOD, 3),
        ("kfold", GOOD - 0.001, GOOD, 3),
        ("kfold", GOOD + 0.001, GOOD, 0),
        ("loo", GOOD - 5, GOOD, 0),
        ("loo", GOOD, POOR, 0),
        ("holdout", GOOD, POOR, 3),
        ("holdout", POOR, GOOD, 0),
        ("lfo", POOR, GOOD, 0),
    ],
)
def test_a_ranking_stands_only_against_the_model_that_it_favours(method, lagged, curve, status):
    ranked = results({"a": lagged, "b": curve}, method=method, models={"a": LAGGED, "b": CURVE})
    assert exit_status(with_unlike_untrusted(ranked, [ranked])) == status


def test_a_long_walk_counts_most_of_its_effective_parameters():
    rng, steps = np.random.default_rng(0), np.diff(np.eye(600), axis=0)
    hat = np.linalg.inv(np.eye(600) + steps.T @ steps / 0.3)
    y = rng.normal(0, 0.3**0.5, 600).cumsum() + rng.normal(size=600)
    levels = (hat @ y)[:, None] + np.linalg.cholesky(hat) @ rng.normal(size=(600, 100))
    assert 0.5 < count_local(stats.norm.logpdf(y[:, None], levels), np.zeros(600, dtype=int)) / np.trace(hat) < 1


def test_two_models_that_trail_the_best_leave_the_verdict():
    models = {"a": LAGGED, "b": CURVE, "plain": model("y ~ x")}
    ranked = results({"a": POOR, "b": GOOD, "plain": GOOD + 1}, models=models)
    judged = with_unlike_untrusted(ranked, [ranked])
    assert exit_status(judged) == 0
    assert [finding.severity for finding in judged.findings if finding.code == "unlike-neighbours"] == ["warning"]


@pytest.mark.parametrize(("was", "now", "gain"), [(CURVE, LAGGED, 0), (LAGGED, CURVE, 5)])
def test_the_gate_passes_a_model_that_is_no_worse_in_any_case(was, now, gain):
    old, new = results({"m": GOOD}, models={"m": was}), results({"m": GOOD + gain}, models={"m": now})
    assert exit_status(judge(new, committed(old))) == 0


def test_the_levels_of_a_baseline_that_never_counted_them_are_not_taken_for_none():
    levels = model(**{f"a[{at}]": 0 for at in range(30)}).parameters
    was = LAGGED.model_copy(update={"local_parameters": None, "parameters": levels})
    now = was.model_copy(update={"local_parameters": 9.0, "statements": ("y ~ normal(lag(y, 1), 2)",)})
    old, new = results({"m": GOOD}, models={"m": was}), results({"m": GOOD}, models={"m": now})
    assert exit_status(judge(new, committed(old))) == 0


def test_two_runs_are_neither_compared_nor_gated():
    old, new = results({"m": POOR}, models={"m": LAGGED}), results({"m": GOOD}, models={"m": CURVE})
    assert "given different rows" in bayeswf.verdict(bayeswf.compare({"old": old, "new": new}))
    with pytest.raises(InputError, match="reads lagged responses and m now has a curve"):
        judge(new, committed(old))


@pytest.mark.parametrize(("mean", "lagged"), [("a + b * (n > 1 ? y[n - 1] : 0)", {"y"}), ("a + b * n", set())])
def test_a_stan_program_that_reads_earlier_responses_is_lagged(tmp_path, mean, lagged):
    assert stan_programs.build(tmp_path, stan_programs.line(mean=mean)).lagged_responses == lagged


STEPS = range(3, 60, 3)
WALK = "\n".join(
    [
        "a ~ normal(0, 5)\ns ~ lognormal(0, 0.3)",
        *(f"e{at} ~ normal(0, 1.5)" for at in STEPS),
        f"y ~ normal(a + {' + '.join(f'e{at} * (t >= {at})' for at in STEPS)}, s)",
    ]
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rival", "status"), [({"formula": "y ~ s(t, k=20)"}, 3), ({"model": WALK}, 3), ({"formula": "y ~ t"}, 0)]
)
def test_whole_runs_on_a_simulated_autoregression(rival, status):
    y = signal.lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=60))
    data = {"path": pd.DataFrame({"t": T[:60], "y": y}), "time": "t"}
    models = {"errors": {"formula": "y ~ ar(p=1)"}, "rival": rival}
    found = bayeswf.run_workflow({"data": data, "models": models, "validation": "loo"}).results
    assert exit_status(found) == status
    assert ("unlike-neighbours" in {finding.code for finding in found.findings}) == bool(status)
