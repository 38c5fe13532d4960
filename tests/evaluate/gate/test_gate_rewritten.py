"""The gate where pairing alone would mislead: responses that were recoded, and units that all moved on."""

import modelling
import numpy as np
import pytest
from evaluate.gate.test_gate_refresh import (
    ALL,
    BINARY,
    EARLIER,
    OLD,
    POOL,
    REFRESHES,
    SCORES,
    committed,
    failures,
    run,
    said,
)
from records import model, results
from scipy import special, stats

from bayeswf import InputError
from bayeswf.evaluate.gate import judge, new_groups, surprise
from bayeswf.evaluate.pairing import pair_units

with_and_without_id = pytest.mark.parametrize("ids", [("key",), ()], ids=["id", "no id"])
CLASSES = np.digitize(POOL["y"], [-0.5, 0.5])


@with_and_without_id
@pytest.mark.parametrize("refresh", ["appended", "window"])
@pytest.mark.parametrize(
    ("y", "recoded"),
    [(BINARY, ~BINARY), (POOL["flag"], ~POOL["flag"]), (CLASSES, (CLASSES + 1) % 3)],
    ids=["binary", "rare", "three classes"],
)
def test_a_response_whose_values_traded_places_is_refused(ids, refresh, y, recoded):
    with pytest.raises(InputError, match="too few rows are shared"):
        judge(run(REFRESHES[refresh], ids, y=recoded), committed(run(ids=ids, y=y)))


@pytest.mark.parametrize(("ones", "zeros"), [(24, 14), (19, 19)], ids=["fewer ones", "as many ones as before"])
def test_a_predictor_pairs_binary_rows_whose_responses_were_spoilt(ones, zeros):
    spoilt = np.isin(np.arange(ALL), [*np.flatnonzero(BINARY)[::3][:ones], *np.flatnonzero(~BINARY)[::3][:zeros]])
    judged = judge(run(EARLIER, (), SCORES - spoilt, y=BINARY ^ spoilt), committed(run(ids=(), y=BINARY)))
    assert failures(judged) == [("baseline", "m")]
    assert "gate-rows-unpaired" not in {finding.code for finding in judged.findings}
    assert "Check the rows that are new or revised" in said(judged)


def test_a_sorted_response_in_another_unit_is_no_gain():
    y = np.sort(POOL["y"])
    old, new = committed(run(y=y)), run(scores=SCORES + np.log(1000), y=y / 1000)
    assert pair_units(old, new, "loo").complete
    assert failures(judge(new, old)) == [("response", "m")]


def test_the_expected_surprise_of_a_binary_row_is_its_entropy():
    chance = np.array([0.01, 0.5, 0.8, 1])
    np.testing.assert_allclose(surprise.expected(np.log(chance), np.zeros(4)), stats.bernoulli(chance).entropy())
    np.testing.assert_array_equal(surprise.expected(np.log(chance), np.array([0, 0, -1, 0])), np.ones(4))


def test_the_worst_row_of_a_large_table_is_no_outlier():
    scores = stats.norm.logpdf(stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000))
    assert surprise.outlier(scores) == 0
    assert surprise.outlier(np.r_[scores, -30]) > 15


def test_a_batch_of_small_counts_that_are_all_zero_is_far_worse():
    rng = np.random.default_rng(0)
    law = stats.poisson(np.exp(1 + 0.6 * rng.normal(size=100)))
    clean = law.rvs(random_state=rng)
    for y, passes in ((clean, True), (0 * clean, False)):
        tail = 2 * np.minimum(law.cdf(y) - law.pmf(y) / 2, law.sf(y) + law.pmf(y) / 2)
        found = surprise.surprises(law.logpmf(y), law.logpmf(y) - np.log(tail), np.median(law.logpmf(clean)))
        assert surprise.excess(found, np.empty(0), 0).passed == passes


def test_a_row_alone_in_its_group_has_the_par_of_a_new_group(tmp_path):
    law = stats.norm(0, np.hypot(10, 1))
    y = law.ppf(np.linspace(0.1, 0.9, 20))
    fit = modelling.fit(tmp_path, {"y": y, "g": np.arange(20)}, "u[g] ~ normal(0, 10)\ny ~ normal(u, 1)")
    errors = surprise.par(fit, fit.rows) - law.logpdf(y) + np.log(2 * law.sf(np.abs(y)))
    assert abs(errors.mean()) < 4 * stats.sem(errors)


@pytest.mark.parametrize("known", [8, 30, 200])
@pytest.mark.parametrize("shape", [np.positive, np.exp], ids=["normal", "skewed"])
def test_new_groups_fail_only_far_outside_the_known_ones(known, shape):
    def fitted(effects):
        levels = {f"u[{level}]": mean for level, mean in enumerate(10 * shape(effects))}
        return model(**levels).model_copy(update={"group_effects": ("u",)})

    for seed in range(20):
        effects = 1.5 * np.random.default_rng(seed).normal(size=known + 10)
        old = fitted(effects[:known])
        assert not list(new_groups.judge(old, fitted(effects), "m"))
        effects[-4:] += 40
        assert [outcome.passed for outcome in new_groups.judge(old, fitted(effects), "m")] == [False]


@pytest.mark.parametrize("inverted", [False, True])
def test_new_binary_rows_are_held_to_what_a_binary_row_can_surprise(inverted):
    chance = special.expit(2 * POOL["x"])
    fields = {"models": {"m": model().model_copy(update={"par": (0.0,) * ALL})}}
    for seed in range(5):
        y = (np.random.default_rng(seed).random(ALL) < chance) ^ (inverted & (np.arange(ALL) >= OLD))
        scores = stats.bernoulli(chance).logpmf(y)
        judged = judge(run(np.arange(ALL), scores=scores, fields=fields, y=y), committed(run(scores=scores, y=y)))
        assert failures(judged) == ([("new rows", "m")] if inverted else [])


def test_groups_that_all_grew_are_held_against_their_own_means():
    def by_group(count, lost=0.0):
        members = tuple(tuple(range(group, count, 20)) for group in range(20))
        units = {"unit": "group", "labels": tuple(map(str, range(20))), "sizes": (count // 20,) * 20}
        scores = [(SCORES - lost)[list(rows)].sum() for rows in members]
        return results({"m": scores}, run(np.arange(count)).data, "lgo", None, units | {"members": members})

    old = committed(by_group(OLD))
    assert not failures(judge(by_group(OLD + 20), old))
    assert failures(judge(by_group(OLD + 20, 0.1), old)) == [("baseline, unpaired", "m")]


def test_a_renewed_test_file_is_judged_as_new_rows():
    def held_out(end, lost=0.0, sigma=1.0):
        pars = SCORES - lost - np.log(2 * stats.norm.sf(np.abs(POOL["y"])))
        fitted = model(sigma=sigma).model_copy(update={"par": tuple(pars[:end])})
        scores, units = {"m": SCORES[end - 50 : end] - lost}, {"rows": tuple(range(end - 50, end))}
        return results(scores, run(np.arange(end)).data, "holdout", None, units, {"m": fitted})

    old = committed(held_out(OLD))
    judged = judge(held_out(ALL), old)
    assert [(outcome.rule, outcome.passed) for outcome in judged.gate] == [("new rows", True), ("data", True)]
    assert not failures(judge(held_out(ALL, 1.2), old))
    assert failures(judge(held_out(ALL, 1.2, sigma=9), old)) == [("baseline, unpaired", "m")]
