"""The gate on data that change, against a baseline as it is committed: without the keys of its cells."""

import json

import modelling
import numpy as np
import pytest
from records import HEALTHY, model, results, score
from scipy import stats

import bayeswf
from bayeswf import InputError, exit_status
from bayeswf.core.results import Estimate, Hypothesis, Results
from bayeswf.core.table import Column, Table
from bayeswf.evaluate.gate import judge, surprise
from bayeswf.evaluate.pairing import pair_units
from bayeswf.store import digests
from bayeswf.store.results_file import to_json

OLD, ALL = 300, 400
_rng = np.random.default_rng(0)
POOL = {
    "key": np.arange(ALL),
    "y": _rng.normal(size=ALL).round(5),
    "x": _rng.normal(size=ALL),
    "w": _rng.normal(size=ALL),
    "flag": _rng.random(ALL) < 0.05,
}
SCORES = stats.norm.logpdf(POOL["y"])
BINARY = POOL["y"] > 0
EARLIER, SHUFFLED = np.arange(OLD), _rng.permutation(OLD)
with_and_without_id = pytest.mark.parametrize("ids", [("key",), ()], ids=["id", "no id"])


def run(rows=EARLIER, ids=("key",), scores=SCORES, censored=None, fields=None, **changed):
    cells = {name: Column(np.asarray(values[rows], dtype=float)) for name, values in (POOL | changed).items()}
    table = Table(cells, np.full(len(rows), "data.csv", dtype=object), np.arange(len(rows)) + 2, {}, id=ids)
    censoring = None if censored is None else censored[None, rows].astype(float)
    data = digests.record(table, ["y"], ["x", "w", "flag"], "density", censoring)
    return results({"m": scores[rows]}, data, **(fields or {}))


def committed(made):
    return Results.model_validate(json.loads(to_json(made)))


def failures(judged):
    return [(outcome.rule, outcome.model) for outcome in judged.gate if not outcome.passed]


def said(judged):
    texts = [text for outcome in judged.gate for text in (outcome.message, *outcome.details)]
    return " ".join(texts + [finding.message for finding in judged.findings])


REFRESHES = {
    "sorted anew": SHUFFLED,
    "appended": np.arange(ALL),
    "prepended": np.r_[OLD:ALL, :OLD],
    "inserted": np.insert(EARLIER, [5, 100, 100], [300, 301, 302]),
    "oldest dropped": np.arange(50, OLD),
    "newest dropped": np.arange(250),
    "window": np.arange(60, 360),
}


@with_and_without_id
@pytest.mark.parametrize("rows", REFRESHES.values(), ids=REFRESHES)
def test_each_shared_row_finds_its_partner(ids, rows):
    pairing = pair_units(committed(run(ids=ids)), run(rows, ids), "loo")
    assert pairing.exact
    assert not pairing.columns.changed
    np.testing.assert_array_equal(pairing.old, rows[pairing.new])
    np.testing.assert_array_equal(pairing.added, np.flatnonzero(rows >= OLD))


@pytest.mark.parametrize("refresh", ["sorted anew", "appended", "window"])
def test_binary_rows_without_an_id_find_their_partners(refresh):
    rows = REFRESHES[refresh]
    pairing = pair_units(committed(run(ids=(), y=BINARY)), run(rows, (), y=BINARY), "loo")
    assert pairing.exact
    np.testing.assert_array_equal(pairing.old, rows[pairing.new])


@pytest.mark.parametrize("y", [POOL["y"], BINARY], ids=["distinct", "binary"])
def test_rows_that_cannot_be_paired_are_judged_in_total(y):
    old = committed(run(ids=(), y=y))
    for seed in range(20):
        rows = np.random.default_rng(seed).permutation(ALL)[:360]
        assert exit_status(judged := judge(run(rows, (), y=y), old)) == 0
        assert "gate-rows-unpaired" in {finding.code for finding in judged.findings}
        assert ("baseline", "m") in failures(judge(run(rows, (), SCORES - 0.5, y=y), old))


@with_and_without_id
@pytest.mark.parametrize("column", ["x", "w", "flag"])
@pytest.mark.parametrize("refresh", ["appended", "window"])
def test_one_changed_cell_names_its_column_and_is_judged(ids, column, refresh):
    spoilt = np.arange(ALL) == 200
    new = run(REFRESHES[refresh], ids, SCORES - 99 * spoilt, **{column: np.where(spoilt, 7, POOL[column])})
    judged = judge(new, committed(run(ids=ids)))
    assert failures(judged) == [("baseline", "m")]
    assert f"the values of {column} changed" in said(judged)


@with_and_without_id
def test_two_files_on_their_own_still_pair(ids):
    old = committed(run(ids=ids))
    assert "the values of w changed" in said(judge(committed(run(ids=ids, w=POOL["w"] * 10)), old))
    assert "scores the same" in said(judge(committed(run(SHUFFLED, ids)), old))
    assert exit_status(judge(committed(run(np.arange(ALL), ids)), old)) == 0


@pytest.mark.parametrize("y", [POOL["y"], BINARY], ids=["distinct", "binary"])
def test_a_revised_response_is_a_new_row(y):
    revised = np.isin(np.arange(ALL), np.flatnonzero(BINARY)[[3, 50, 90]])
    new = run(scores=SCORES - 3 * revised, y=np.where(revised, 0, y))
    pairing = pair_units(committed(run(y=y)), new, "loo")
    np.testing.assert_array_equal(pairing.added, np.flatnonzero(revised))
    assert pairing.revised == 3


@with_and_without_id
def test_other_censored_rows_are_refused(ids):
    flags = POOL["w"] > 0
    old = committed(run(ids=ids, censored=flags))
    assert exit_status(judge(run(np.arange(ALL), ids, censored=flags), old)) == 0
    for other in (~flags, np.r_[flags[SHUFFLED], flags[OLD:]], None):
        with pytest.raises(InputError, match="other rows are censored"):
            judge(run(np.arange(ALL), ids, censored=other), old)


@pytest.mark.parametrize(("count", "sds", "passes"), [(1, 4, True), (1, 12, False), (8, 4, False), (100, 0, True)])
def test_new_rows(count, sds, passes):
    scores = np.r_[SCORES[:OLD], stats.norm.logpdf(np.full(ALL - OLD, sds))]
    judged = judge(run(np.arange(OLD + count), scores=scores), committed(run()))
    assert failures(judged) == ([] if passes else [("new rows", "m")])


def test_rows_that_the_model_expects_to_score_low_pass():
    lower = 8.0 * (np.arange(ALL) >= OLD)
    pars = SCORES - lower - np.log(2 * stats.norm.sf(np.abs(POOL["y"])))
    wide = {"models": {"m": model().model_copy(update={"par": tuple(pars)})}}
    assert exit_status(judge(run(np.arange(ALL), scores=SCORES - lower, fields=wide), committed(run()))) == 0
    assert exit_status(judge(run(np.arange(ALL), scores=SCORES - lower), committed(run()))) == 1


@pytest.mark.parametrize("count", [1, 8, 100, 2000])
def test_a_right_model_is_never_far_worse(count):
    rng = np.random.default_rng(count)
    assert all(surprise.excess(rng.exponential(size=count), np.empty(0), 0).passed for _ in range(300))


def test_par_less_the_score_is_the_two_sided_tail(tmp_path):
    y, text = np.array([1, 4, 7, 15]), "a ~ normal(0, 0.00001)\ny ~ poisson(5 * exp(a))"
    fit, law = modelling.fit(tmp_path, {"y": y}, text), stats.poisson(5)
    tail = 2 * np.minimum(law.cdf(y) - law.pmf(y) / 2, law.sf(y) + law.pmf(y) / 2)
    np.testing.assert_allclose(surprise.par(fit, fit.rows) - law.logpmf(y), -np.log(tail), atol=1e-3)


@pytest.mark.parametrize("rows", [np.arange(8), np.argsort(POOL["y"][:OLD])], ids=["tiny", "in order of response"])
def test_a_guessable_table_without_an_id_may_still_be_sorted_anew(rows):
    plain = {"x": 0 * SCORES, "w": 0 * SCORES}
    old = committed(run(rows, (), **plain))
    assert "scores the same" in said(judge(run(rows[::-1], (), **plain), old))
    assert failures(judge(run(rows[::-1], (), SCORES - 1, **plain), old)) == [("baseline", "m")]


def test_a_row_that_leaves_the_last_block_does_not_shift_its_neighbours():
    scores = SCORES - 60 * (np.arange(ALL) == OLD - 1)
    new = run(np.delete(EARLIER, OLD - 5), (), scores)
    assert not pair_units(committed(run(ids=(), scores=scores)), new, "loo").exact


def test_a_window_that_moved_on_still_stops_a_worse_model():
    def window(end, lost=0.0, statement="y ~ normal(x, s)"):
        rows = range(end - 30, end)
        units = {"unit": "origin", "labels": tuple(map(str, rows)), "sizes": (1,) * 30}
        units["members"] = tuple((row,) for row in rows)
        pars = SCORES - lost - np.log(2 * stats.norm.sf(np.abs(POOL["y"])))
        fitted = model(statement).model_copy(update={"par": tuple(pars[:end])})
        scores = {"m": SCORES[end - 30 : end] - lost}
        return results(scores, run(np.arange(end)).data, "lfo", {"last": 30}, units, {"m": fitted})

    old = committed(window(OLD))
    assert [outcome.rule for outcome in judge(window(ALL), old).gate] == ["new rows", "data"]
    assert not failures(judge(window(ALL, 1.2), old))
    assert not failures(judge(window(ALL, 0, "y ~ normal(0, s)"), old))
    assert failures(judge(window(ALL, 1.2, "y ~ normal(0, s)"), old)) == [("baseline, unpaired", "m")]


def test_a_model_that_turns_unreliable_fails_whichever_is_best():
    stuck = model().model_copy(update={"health": HEALTHY.model_copy(update={"faults": ("R-hat is 1.7",)})})
    good, poor = SCORES[:120], SCORES[:120] - 1
    old, new = results({"a": good, "b": poor}), results({"a": good, "b": poor}, models={"b": stuck})
    assert failures(judge(new, old)) == [("reliable", "b")]
    assert failures(judge(results({"a": good, "b": score(poor, reliable=False)}), old)) == [("reliable", "b")]
    assert not failures(judge(new, new))


def test_a_model_that_gains_modes_fails_although_they_are_weighed():
    weighed = HEALTHY.model_copy(update={"remarks": {"modes": "2, with 50.0%, 50.0% of the draws"}})
    scores = {"a": SCORES[:120], "b": SCORES[:120] - 1}
    one, two = results(scores), results(scores, models={"b": model().model_copy(update={"health": weighed})})
    assert failures(judge(two, one)) == [("reliable", "b")]
    assert not failures(judge(two, two))
    assert not failures(judge(one, two))


@pytest.mark.parametrize(
    ("strict", "loose", "rule"),
    [
        ({}, {"max_loss": 99, "hard_loss": 99}, "baseline"),
        ({"max_mae": 20}, {"max_mae": 30}, "max_mae"),
        ({"max_mae": {"b": 30}}, {}, "max_mae"),
        ({"min_coverage": {"b": 0.9}}, {"min_coverage": {"b": 0.5}}, "min_coverage"),
        ({"best": "b"}, {"best": "a"}, "best"),
        ({"hypotheses": {"b": {"s > 0": 0.9}}}, {}, "s > 0"),
        ({"max_shift": 1}, {}, "max_shift"),
    ],
)
def test_the_stricter_limit_applies_until_the_baseline_is_refreshed(strict, loose, rule):
    def made(thresholds, lost=0.0, s=0):
        metrics = [{"mae": Estimate(value=mae, se=1), "coverage": Estimate(value=0.8, se=0)} for mae in (24, 80)]
        scores = {"a": score(SCORES[:120] - lost, metrics=metrics[0]), "b": score(SCORES[:120] - 1, metrics=metrics[1])}
        b = model(s=s).model_copy(update={"hypotheses": {"s > 0": Hypothesis(probability=0.6, mcse=0.01)}})
        return results(scores, models={"b": b}, thresholds=thresholds)

    new = made(loose, 0.1 if rule == "baseline" else 0, s=2)
    assert [failed for failed, _ in failures(judge(new, made(strict)))] == [rule]
    assert not failures(judge(new, new))


def test_max_shift_spares_the_effects_of_groups():
    def made(**means):
        fitted = model(**means).model_copy(update={"group_effects": ("u",)})
        return run(fields={"models": {"m": fitted}, "thresholds": {"max_shift": 3}})

    old = made(**{"u[a]": 0, "b[a]": 0})
    assert not failures(judge(made(**{"u[a]": 9, "b[a]": 2.9}), old))
    assert "b[a] -3.1" in said(judge(made(**{"u[a]": 9, "b[a]": -3.1}), old))


@pytest.mark.parametrize(("gain", "warns"), [(0.3, False), (1.0, True)])
def test_a_large_gain_passes_with_a_warning_that_names_the_new_column(gain, warns):
    old, new = ({"models": {"m": model().model_copy(update={"columns": read})}} for read in (("x",), ("x", "w")))
    judged = judge(run(scores=SCORES + gain, fields=new), run(fields=old))
    assert exit_status(judged) == 0
    assert ("It now reads w." in said(judged)) is warns


def test_a_default_prior_that_follows_the_data_is_no_change():
    old, new = (
        run(scores=SCORES - lost, fields={"models": {"m": model(f"a ~ normal({centre}, 2)  # default")}})
        for lost, centre in ((0, "14"), (1, "15 - 2 * b"))
    )
    assert "Its statements did not change." in said(judge(new, old))


def test_whole_runs_keep_a_removed_hypothesis_and_refuse_other_censoring(tmp_path):
    columns = {"y": POOL["y"][:40] + 3, "g": np.arange(40) % 5, "flag": np.arange(40) % 2}
    models = {"m": {"formula": "y ~ (1 | g)"}}
    gate = {"hypotheses": {"m": {"Intercept > 1": 0.9}}}
    old = bayeswf.run_workflow(modelling.write(tmp_path, columns, models, validation="loo", gate=gate)).results
    new = bayeswf.run_workflow(modelling.write(tmp_path, columns, models, validation="loo"), baseline=old).results
    assert (new.gate[0].rule, new.gate[0].passed, new.thresholds) == ("Intercept > 1", True, {})
    assert {name.partition("[")[0] for name in new.models["m"].parameters if "[" in name} == {
        *new.models["m"].group_effects
    }
    with pytest.raises(InputError, match="differ in how they censor 20 of the rows, such as line 3"):
        bayeswf.run_workflow(modelling.write(tmp_path, columns, models | {"c": {"formula": "y | cens(flag) ~ 1"}}))
