"""The metrics against closed forms and a bootstrap, and `by` and the paired differences through real workflows."""

import json
import math

import numpy as np
import pandas as pd
import pytest
import yaml
from records import GOOD, POOR, results, score
from scipy import special, stats

from bayeswf import InputError, compare, run_workflow
from bayeswf.core.results import Estimate, Share
from bayeswf.evaluate.gate import judge
from bayeswf.run.runner import prepare
from bayeswf.stats import metrics
from bayeswf.stats.compare import total_se
from bayeswf.store.results_file import to_json

LEVELS = (np.arange(500) + 0.5) / 500
EVEN = np.full((1, 500), 1 / 500)


def normal_errors(observed, mean, sd):
    replicates = mean[:, None] + sd * stats.norm.ppf(LEVELS)
    return metrics.row_errors(observed, np.broadcast_to(mean[:, None], replicates.shape), replicates, EVEN)


def normal_crps(observed, mean, sd):
    z = (observed - mean) / sd
    return sd * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / math.sqrt(math.pi))


def mann_whitney(y, chance):
    ranks, successes = stats.rankdata(chance), y.sum()
    return (ranks[y == 1].sum() - successes * (successes + 1) / 2) / successes / (len(y) - successes)


PLAINLY = {
    "rmse": lambda y, mean: math.sqrt(np.mean((y - mean) ** 2)),
    "mae": lambda y, mean: np.abs(y - mean).mean(),
    "r2": lambda y, mean: 1 - np.mean((y - mean) ** 2) / y.var(),
    "crps": lambda y, mean: normal_crps(y, mean, 1).mean(),
    "brier": lambda y, mean: np.mean((y - mean) ** 2),
    "accuracy": lambda y, mean: np.mean((mean > 0.5) == y),
    "auc": mann_whitney,
}


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("metric", PLAINLY)
def test_a_metric_and_its_paired_error_agree_with_a_bootstrap_of_the_units(metric, size):
    rng, count, resamples = np.random.default_rng(3), 400, 400
    owners = np.arange(count) // size
    x, z, shared = rng.normal(size=count), rng.normal(size=count), rng.normal(size=count)[owners]
    if metric in metrics.BINARY:
        y = (rng.random(count) < special.expit(x + z + 2 * shared)).astype(float)
        means = special.expit(x + z).round(2) + 1e-3, special.expit(x).round(1) + 1e-3  # ties, and none at 0.5
    else:
        y, means = 1e9 + x + z + shared, (1e9 + x + z, 1e9 + x)
    first, second = (metrics.measure(metric, normal_errors(y, mean, 1), owners) for mean in means)
    assert [first.value, second.value] == pytest.approx([PLAINLY[metric](y, mean) for mean in means], rel=1e-3)

    drawn = rng.integers(count // size, size=(resamples, count // size))
    samples = np.arange(count).reshape(-1, size)[drawn].reshape(resamples, count)
    again = np.array([[PLAINLY[metric](y[rows], mean[rows]) for mean in means] for rows in samples])
    three_errors = 3 / math.sqrt(2 * resamples)
    assert total_se(first.influence) == pytest.approx(again[:, 0].std(), rel=three_errors)
    assert total_se(first.influence - second.influence) == pytest.approx(np.diff(again).std(), rel=three_errors)


def test_crps_follows_importance_weights():
    draws = 2 * stats.norm.ppf(LEVELS)[None]
    weights = stats.norm.pdf(draws, 0.5, 1) / stats.norm.pdf(draws, 0, 2)
    errors = metrics.row_errors(np.array([1.3]), draws, draws, weights / weights.sum())
    assert metrics.measure("crps", errors, np.array([0])).value == pytest.approx(normal_crps(1.3, 0.5, 1), rel=1e-3)


def write(folder, models, validation, **more):
    rng = np.random.default_rng(5)
    site = np.repeat(["north", "south", "east", ""], [24, 24, 2, 4])
    x = rng.normal(size=54)
    y = 2 * x * (site == "south") + rng.normal(size=54) / 2
    data = pd.DataFrame({"y": y, "x": x, "bx": x * (site == "south"), "site": site, "g": np.arange(54) // 2})
    data["won"] = np.where(x + rng.normal(size=54) > 0, "yes", "no")
    data["coded"] = (data.won == "yes") + 1
    data.to_csv(folder / "d.csv", index=False)
    content = {"data": "d.csv", "models": models, "validation": validation, **more}
    (folder / "w.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    return folder / "w.yaml", data


MODELS = {"flat": {"formula": "y ~ 1"}, "sloped": {"formula": "y ~ bx"}}


def test_by_splits_the_difference_and_changes_no_score(tmp_path):
    path, data = write(tmp_path, MODELS, [{"loo": {"by": "site", "metrics": ["r2", "rmse"]}}])
    found = run_workflow(path, out=tmp_path / "run").results
    best, flat = found.validation["loo"].models.values()
    gaps = np.subtract(flat.pointwise.elpd, best.pointwise.elpd)
    levels = {"(missing)": "", "north": "north", "south": "south", "east": "east"}
    assert flat.by.keys() == levels.keys()
    for level, cell in levels.items():
        own = gaps[data.site == cell]
        assert tuple(dict(flat.by[level]).values()) == pytest.approx((len(own), own.sum(), stats.sem(own) * len(own)))
    assert best.metrics["r2"].value == pytest.approx(1 - best.metrics["rmse"].value ** 2 / data.y.var(ddof=0))
    assert flat.metric_diffs["r2"].value == pytest.approx(flat.metrics["r2"].value - best.metrics["r2"].value)
    assert best.metric_diffs["r2"] == Estimate(value=0, se=0)
    assert compare(tmp_path / "run").validation["loo"].models["flat"].by == flat.by

    path, _ = write(tmp_path, MODELS, [{"loo": {"metrics": ["r2", "rmse"]}}])
    plain = run_workflow(path, baseline=found).results
    assert plain.validation["loo"].models["flat"].elpd == flat.elpd
    assert all(outcome.passed for outcome in plain.gate)


@pytest.mark.parametrize(("fewest", "stored"), [(10, -1.23), (9, None)])
def test_results_json_does_not_tell_which_rows_are_in_a_level(fewest, stored):
    by = {level: Share(n=n, elpd_diff=-1.23456, se_diff=1) for level, n in (("few", fewest), ("many", 100))}
    run = results({"a": GOOD, "b": score(POOR, by=by, elpd_diff=(POOR - GOOD).sum())})
    public = json.loads(to_json(run))["validation"]["loo"]["models"]["b"]["by"]
    assert [level["elpd_diff"] for level in public.values()] == [stored, stored]


def test_margins_do_not_outlive_their_best_model():
    margins = {"metric_diffs": {"mae": Estimate(value=1, se=1)}, "elpd_diff": (POOR - GOOD).sum()}
    assert results({"a": GOOD, "b": score(POOR, **margins)}).validation["loo"].models["b"].metric_diffs
    assert not results({"a": GOOD + 1, "b": score(POOR, **margins)}).validation["loo"].models["b"].metric_diffs


@pytest.mark.slow
def test_binary_metrics_are_the_same_for_labels_and_codes_and_pool_the_rows_of_groups(tmp_path):
    found = []
    for response, family in (("won", "bernoulli"), ("won", "categorical"), ("coded", "categorical")):
        models = {"m": {"formula": f"{response} ~ x", "family": family}}
        asked = {"metrics": list(metrics.BINARY)}
        path, data = write(tmp_path, models, [{"loo": asked}, {"lgo": {"group": "g", "by": "site", **asked}}])
        for validation in run_workflow(path).results.validation.values():
            found.append([estimate.value for estimate in validation.models["m"].metrics.values()])
    assert np.ptp(found, axis=0) == pytest.approx(0, abs=0.04)  # two rows in 54
    assert found[0][2] == pytest.approx(mann_whitney((data.won == "yes").to_numpy(), data.x), abs=0.05)


@pytest.mark.slow
def test_by_and_metrics_under_holdout_and_lfo(tmp_path):
    asked = {"by": "half", "metrics": ["crps", "r2"]}
    methods = [{"holdout": {"path": "test.csv", **asked}}, {"lfo": {"last": 12, **asked}}]
    path, data = write(tmp_path, MODELS, methods, data={"path": "d.csv", "time": "t"})
    data = data.assign(t=np.arange(54), half=np.resize(["odd", "even"], 54))
    data[:40].to_csv(tmp_path / "d.csv", index=False)
    data[40:].to_csv(tmp_path / "test.csv", index=False)
    for validation in run_workflow(path).results.validation.values():
        _, second = validation.models.values()
        assert [share.n for share in second.by.values()] == [validation.n / 2] * 2
        assert sum(share.elpd_diff for share in second.by.values()) == pytest.approx(second.elpd_diff)
        assert second.metric_diffs["crps"].value > 0 and second.metric_diffs["r2"].se > 0


@pytest.mark.parametrize(
    ("validation", "said"),
    [
        ([{"loo": {"by": "sit"}}], "Did you mean 'site'"),
        ([{"loo": {"by": "x"}}], "add a column of its bands"),
        ([{"lgo": {"group": "g", "by": "won"}}], "'won' varies among them"),
        ([{"loo": {"metrics": ["auc"]}}], "just two values"),
        (["dic", "loo"], "Put loo before it"),
    ],
)
def test_what_cannot_be_given_is_refused_before_sampling(tmp_path, validation, said):
    with pytest.raises(InputError, match=said) as caught:
        prepare(write(tmp_path, MODELS, validation)[0])
    assert caught.value.place.line


@pytest.mark.parametrize("rule", ["max_crps", "max_brier", "min_r2", "min_accuracy", "min_auc"])
def test_the_gate_knows_which_way_each_metric_is_better(rule):
    metric = rule.partition("_")[2]
    assert (metric in metrics.HIGHER_IS_BETTER) == rule.startswith("min")

    def limited(limit):
        return results({"m": score(GOOD, metrics={metric: Estimate(value=0.5, se=0.1)})}, thresholds={rule: limit})

    met, missed = (0.4, 0.6) if rule.startswith("min") else (0.6, 0.4)
    assert all(outcome.passed for outcome in judge(limited(met)).gate)
    for judged in (judge(limited(missed)), judge(limited(met), limited(missed))):  # the stricter applies
        assert [outcome.rule for outcome in judged.gate if not outcome.passed] == [rule]
