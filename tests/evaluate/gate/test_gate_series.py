"""The gate where a model of lagged responses gives way to a latent series. The data are simulated."""

import modelling
import numpy as np
import pytest
from evaluate.gate.test_gate_refresh import committed, failures
from records import GOOD, POOR, model, results

from bayeswf import InputError
from bayeswf.core.results import Finding
from bayeswf.evaluate.gate import judge

LEAKS = Finding(code="future-leaks", severity="warning", model="m", message="", advice="")


def scored(series, method="loo", name="m", scores=GOOD, **fields):
    models = {name: model().model_copy(update={"series": series})}
    return results({name: scores}, method=method, models=models, **fields)


@pytest.mark.parametrize("method", ["loo", "waic", "kfold", "holdout", "lgo"])
@pytest.mark.parametrize(("before", "after"), [("lagged", "latent"), ("latent", "lagged")])
def test_a_change_of_kind_is_refused(method, before, after):
    with pytest.raises(InputError, match="predict a row from different rows"):
        judge(scored(after, method, findings=(LEAKS,)), committed(scored(before, method, findings=(LEAKS,))))


def test_so_is_a_best_of_the_other_kind():
    with pytest.raises(InputError, match="baseline's m reads lagged responses and walk now has a latent series"):
        judge(scored("latent", name="walk"), scored("lagged", scores=POOR), allow_removed=["m"])


def test_a_baseline_of_format_1_shows_its_lags_in_its_statements():
    def stored(statement):
        return results({"m": GOOD}, models={"m": model(statement)}, migrated_from=1)

    assert not failures(judge(scored("latent"), stored("y ~ normal(lag(x, 1), 1)")))
    with pytest.raises(InputError, match="reads lagged responses"):
        judge(scored("latent"), stored("y ~ normal(lag(y, 1), 1)"))


@pytest.mark.parametrize(
    ("before", "after", "method"),
    [
        ("lagged", "lagged", "loo"),
        ("latent", "latent", "loo"),
        (None, "latent", "loo"),
        ("lagged", None, "loo"),
        ("lagged", "latent", "lfo"),
        ("lagged", "latent", "lgo"),
    ],
)
def test_scores_that_are_given_the_same_rows_are_judged(before, after, method):
    assert not failures(judge(scored(after, method), scored(before, method)))
    assert failures(judge(scored(after, method, scores=POOR), scored(before, method))) == [("baseline", "m")]


@pytest.mark.slow
def test_runs_record_their_kind(tmp_path):
    data = {"t": np.arange(20), "y": np.random.default_rng(0).normal(size=20)}

    def fitted(text):
        return modelling.results(tmp_path, data, {"m": {"model": text}}, {"time": "t"}, validation="waic")

    old = committed(fitted("b ~ normal(0, 1)\ny ~ normal(b * lag(y, 1, fill=0), 1)"))
    with pytest.raises(InputError, match="reads lagged responses and m now has a latent series"):
        judge(fitted("u[t] ~ random_walk(0.2)\ny ~ normal(u[t], 1)"), old)
