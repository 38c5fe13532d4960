"""The gate, row by row of its life cycle, on records made by hand."""

import math

import modelling
import numpy as np
import pytest
from records import COLUMNS, GOOD, POOR, ROWS, data_record, model, results, score

from bayeswf import InputError, apply_gate, exit_status
from bayeswf.cli import main
from bayeswf.core.results import Estimate, Evidence, Hypothesis, ModelResult, Validation
from bayeswf.evaluate.gate import judge
from bayeswf.store.results_file import to_json

BASELINE = results({"good": GOOD, "poor": POOR})
FOLDS = tuple(str(row % 5) for row in range(ROWS))


def failures(judged):
    return [(outcome.rule, outcome.model) for outcome in judged.gate if not outcome.passed]


def codes(judged):
    return {finding.code: finding.message for finding in judged.findings}


def rows_of(rows, **changed):
    return data_record({name: values[rows] for name, values in (COLUMNS | changed).items()})


def kfold(rows=slice(None), split=FOLDS, **options):
    units = {"rows": tuple(range(len(GOOD[rows]))), "split": split}
    return results({"good": GOOD[rows]}, rows_of(rows), "kfold", {"k": 5} | options, units)


@pytest.mark.parametrize("seed", range(5))
def test_seed_order_and_unused_column_change_nothing(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(ROWS)
    scores = {"good": GOOD[order] + rng.normal(0, 0.005, ROWS), "poor": POOR[order]}
    judged = judge(results(scores, rows_of(order, note=rng.normal(size=ROWS))), BASELINE)
    assert exit_status(judged) == 0
    assert not codes(judged)
    assert [outcome.model for outcome in judged.gate] == ["good", "poor"]
    assert judged.gate[1].message == "poor scores the same as the baseline."


def test_a_worse_model_fails_with_its_loss_rows_statements_and_parameters():
    lost = np.full(ROWS, 0.1)
    lost[[7, 3]] = 1.2, 0.8
    old = results({"m": GOOD}, models={"m": model("a ~ normal(0, 9)", "y ~ normal(a + b * x, s)", a=1, s=2)})
    new = results({"m": GOOD - lost}, models={"m": model("a ~ normal(0, 9)", "y ~ normal(a, s)", a=1.1, s=5)})
    (outcome,) = (judged := judge(new, old)).gate
    assert exit_status(judged) == 1
    assert outcome.message == (
        f"m lost 13.8 elpd (se {lost.std(ddof=1) * ROWS**0.5:.1f}) against the baseline: "
        "more than max_loss (4) and 2 standard errors."
    )
    assert outcome.details[0].startswith("It is worse on 120 of 120 rows, most of all on line 9 (1.2), line 5 (0.8)")
    assert outcome.details[1:] == (
        "was: y ~ normal(a + b * x, s)",
        "now: y ~ normal(a, s)",
        "Moved, in posterior SDs: s +3.0.",
    )


@pytest.mark.parametrize(
    ("lost", "passes"),
    [
        (np.full(ROWS, 3.9 / ROWS), True),
        (np.full(ROWS, 4.1 / ROWS), False),
        (np.resize([1, -1], ROWS) + 15 / ROWS, True),
        (np.resize([2, -2], ROWS) + 21 / ROWS, False),
        (np.r_[[1500.0] * 3, np.zeros(ROWS - 3)], False),
        (np.full(ROWS, -1.0), True),
    ],
    ids=["small", "clear", "under 2 se", "hard loss", "thousands on three rows", "gain"],
)
def test_thresholds(lost, passes):
    assert judge(results({"m": GOOD - lost}), results({"m": GOOD})).gate[0].passed is passes


def test_monte_carlo_noise_never_fails():
    strict = {"max_loss": 0, "se": 0, "hard_loss": 0}
    old = results({"m": score(GOOD, mcse=0.5)})
    within, beyond = (results({"m": score(GOOD - loss / ROWS, mcse=0.5)}, thresholds=strict) for loss in (2.5, 3))
    assert "within Monte Carlo noise" in judge(within, old).gate[0].message
    assert (failures(judge(within, old)), failures(judge(beyond, old))) == ([], [("baseline", "m")])


def test_an_unreliable_straw_man_may_wobble_only_while_it_is_unchanged():
    old = results({"good": GOOD, "straw": score(POOR - 5, reliable=False, doubt=40)})
    scores = {"good": GOOD, "straw": score(POOR - 5.25, reliable=False, doubt=40)}
    assert exit_status(judge(results(scores), old)) == 0
    assert failures(judge(results(scores, models={"straw": model("y ~ normal(0, 1)")}), old)) == [("baseline", "straw")]


def test_python_code_is_never_taken_for_unchanged():
    outline = {"m": model("# python: models.py:build", "y ~ Normal(f(a), 1)")}
    old, new = (results({"m": score(GOOD - lost, reliable=False, doubt=99)}, models=outline) for lost in (0, 0.25))
    (outcome,) = judge(new, old).gate
    assert (outcome.passed, outcome.details[1]) == (False, "Its code did not change, but what it loads may have.")


def test_a_model_that_lost_its_score_fails():
    not_finite = results({"good": GOOD, "poor": score(np.r_[-np.inf, POOR[1:]], reliable=False)})
    not_fitted = results({"good": GOOD}, models={"poor": ModelResult()})
    assert failures(judge(not_finite, BASELINE)) == failures(judge(not_fitted, BASELINE)) == [("baseline", "poor")]


def test_a_removed_model_fails_unless_renamed_allowed_or_skipped():
    alone = results({"good": GOOD})
    assert failures(judge(alone, BASELINE)) == [("removed", "poor")]
    assert not failures(judge(alone, BASELINE, allow_removed=["poor"]))
    assert not failures(judge(results({"poor": POOR}), BASELINE, left_out=["good"]))
    renamed = {"models": {"weak": model(was="poor")}}
    assert not failures(judge(results({"good": GOOD, "weak": POOR}, **renamed), BASELINE))
    assert failures(judge(results({"good": GOOD, "weak": POOR - 1}, **renamed), BASELINE)) == [("baseline", "weak")]


def test_was_is_spent_once_the_baseline_is_refreshed():
    refreshed = results({"old_name": GOOD, "new_name": POOR}, models={"new_name": model(was="old_name")})
    assert not failures(judge(refreshed, refreshed))


def test_the_best_is_held_against_the_best():
    judged = judge(results({"poor": POOR, "other": POOR - 0.1}), BASELINE, allow_removed=["good"])
    assert failures(judged) == [("best against best", "poor")]
    assert "gate-new-model" in codes(judged)


def test_changed_rows_are_counted_and_the_revised_ones_judged_as_new():
    kept = np.r_[10:ROWS, 0:4]
    y = COLUMNS["y"].copy()
    y[:4] += 9
    scores = {"good": np.r_[GOOD[10:], [-900] * 4], "poor": np.r_[POOR[10:], [-2] * 4]}
    judged = judge(results(scores, rows_of(kept, y=y)), BASELINE)
    assert [failure for failure in failures(judged) if failure[0] != "best against best"] == [("new rows", "good")]
    assert "110 shared, 4 new, and 10 of the baseline's gone" in judged.gate[-1].message


def test_a_group_with_a_changed_row_counts_as_new():
    def grouped(count, lost):
        members = tuple(tuple(range(start, min(start + 10, count))) for start in range(0, count, 10))
        units = {"unit": "group", "members": members, "labels": tuple(f"g{at}" for at in range(12))}
        units["sizes"] = tuple(map(len, members))
        return results({"m": GOOD[:12] - lost}, rows_of(slice(count)), "lgo", {"group": "g"}, units)

    assert not failures(judged := judge(grouped(ROWS - 1, 9 * np.eye(12)[11]), grouped(ROWS, 0)))
    assert "groups changed: 11 shared, 1 new" in judged.gate[-1].message
    assert "most of all on g2 (99.0)" in judge(grouped(ROWS, 99 * np.eye(12)[2]), grouped(ROWS, 0)).gate[0].details[0]


def test_folds_that_move_with_the_rows_still_pair():
    judged = judge(kfold(slice(1, None), split=FOLDS[::-1][:60] + FOLDS[:59]), kfold())
    assert exit_status(judged) == 0
    assert codes(judged).keys() == {"gate-folds-moved"}


def with_id(run):
    return run.model_copy(update={"data": run.data.model_copy(update={"id": ("note",)})})


def test_an_unused_column_that_moves_tied_rows_to_other_folds_passes(tmp_path):
    rng = np.random.default_rng(0)
    columns = {"x": (x := rng.normal(size=80).round(3)), "y": (x + rng.logistic(size=80) > 0).astype(int)}
    settings = {"validation": [{"kfold": {"k": 2}}], "gate": {"max_loss": 0.001, "se": 0.001}}

    def fitted(columns, formula="y ~ x"):
        return modelling.results(tmp_path, columns, {"m": {"formula": formula, "family": "bernoulli"}}, **settings)

    wider = {"batch": rng.permutation(80), **columns}
    before, after = fitted(columns), fitted(wider)
    for judged in (judge(after, before), judge(before, after)):
        assert exit_status(judged) == 0
        assert "gate-folds-moved" in codes(judged)
    assert failures(judge(fitted(wider, "y ~ 1"), before)) == [("baseline", "m")]


def test_equal_rows_keep_their_folds_when_the_file_is_shuffled_and_renumbered():
    def run(order, first):
        columns = {"y": order % 2, "x": order % 3, "f": order % 5, "line": first + np.arange(ROWS)}
        units = {"rows": tuple(range(ROWS)), "split": tuple(map(str, order % 5))}
        return results({"good": GOOD[order]}, data_record(columns, used=("x", "f")), "kfold", {"folds": "f"}, units)

    judged = judge(run(np.random.default_rng(0).permutation(ROWS), 1000), run(np.arange(ROWS), 0))
    assert (exit_status(judged), codes(judged)) == (0, {})


def test_renamed_folds_are_the_same_split():
    assert not codes(judge(kfold(split=tuple(f"f{fold}" for fold in FOLDS), folds="f"), kfold(folds="f")))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (BASELINE, results({"good": GOOD}, method="waic"), "method differs: loo in the baseline and waic now"),
        (BASELINE, BASELINE.model_copy(update={"validation": {}}), "loo in the baseline and none now"),
        (kfold(), kfold(k=10), "k of kfold is 5 in one and 10 in the other"),
        (kfold(), with_id(kfold(split=tuple(sorted(FOLDS)))), "other columns identify the rows"),
        (kfold(folds="f"), kfold(slice(1, None), tuple(sorted(FOLDS[1:])), folds="f"), "the column f puts"),
        (BASELINE, results({"good": GOOD}, data_record(COLUMNS, ["x"], ["y"])), "response differs: y in one and x"),
        (BASELINE, results({"good": GOOD}, data_record(COLUMNS, scale="probability")), "scoring scale differs"),
        (BASELINE, results({"good": GOOD}, rows_of(slice(None), y=COLUMNS["y"] * 1000)), "too few rows are shared: 0"),
        (BASELINE, results({"good": GOOD[:5]}, rows_of(slice(5))), "too few rows are shared: 5, of 120"),
    ],
)
def test_what_cannot_be_compared_is_refused(old, new, cause):
    with pytest.raises(InputError, match=cause):
        judge(new, old)


def test_versions_and_thresholds_are_reported():
    old = results({"m": GOOD}, versions={"pymc": "6.5"})
    judged = judge(results({"m": GOOD - 0.02}, versions={"pymc": "6.6"}, thresholds={"max_loss": 9}), old)
    assert exit_status(judged) == 0
    assert codes(judged) == {
        "gate-versions": "Versions changed: pymc from 6.5 to 6.6.",
        "gate-thresholds": "The gate's thresholds changed: max_loss from 4 to 9.",
    }


def test_a_missing_baseline(tmp_path, capsys):
    (new := tmp_path / "new.json").write_text(to_json(BASELINE))
    arguments = ["compare", "--baseline", str(tmp_path / "absent.json"), str(new)]
    assert main(arguments) == 2
    assert "absent.json: the baseline does not exist" in capsys.readouterr().err
    assert main([*arguments, "--allow-missing-baseline"]) == 0
    assert "gate-no-baseline" in capsys.readouterr().out


def test_judging_again_replaces_the_earlier_outcomes():
    failed = apply_gate(results({"good": POOR}, versions={"pymc": "7"}), BASELINE)
    again = apply_gate(failed, failed)
    assert (exit_status(failed), exit_status(again), codes(again)) == (1, 0, {})


def test_marginal_likelihoods_are_gated_as_a_whole():
    def evidence(value, rows=slice(None)):
        entry = Evidence(log_marginal_likelihood=value, mcse=0.02, reliable=True)
        validation = Validation(unit="data", n=1, best="m", trusted=True, models={"m": entry})
        return results({"m": GOOD}, rows_of(rows)).model_copy(update={"validation": {"bayes_factor": validation}})

    assert [exit_status(judge(evidence(value), evidence(-50))) for value in (-53, -55)] == [0, 1]
    with pytest.raises(InputError, match="scores only the data as a whole"):
        judge(evidence(-50, slice(1, None)), evidence(-50))


@pytest.mark.parametrize(("best", "passes"), [("good", True), ("close", True), ("poor", False), ("failed", False)])
def test_best_fails_only_if_another_is_clearly_better(best, passes):
    scores = {"good": GOOD, "close": GOOD - 0.02, "poor": POOR}
    (outcome,) = judge(results(scores, models={"failed": ModelResult()}, thresholds={"best": best})).gate
    assert outcome.passed is passes


@pytest.mark.parametrize(("found", "passes"), [(0.97, True), (0.945, True), (0.9, False), (math.nan, False)])
def test_hypotheses(found, passes):
    fitted = model().model_copy(update={"hypotheses": {"a > 0": Hypothesis(probability=found, mcse=0.004)}})
    run = results({"m": GOOD}, models={"m": fitted}, thresholds={"hypotheses": {"m": {"a > 0": 0.95}}})
    assert judge(run).gate[0].passed is passes


def test_metrics_of_the_best_model():
    metrics = {"mae": Estimate(value=24, se=1), "rmse": Estimate(value=31, se=1), "coverage": Estimate(value=0.8, se=0)}
    scores = {"good": score(GOOD, metrics=metrics), "poor": score(POOR, metrics={"mae": Estimate(value=99, se=1)})}
    judged = judge(results(scores, thresholds={"max_mae": 25, "max_rmse": 30, "min_coverage": 0.85}))
    assert failures(judged) == [("max_rmse", "good"), ("min_coverage", "good")]
