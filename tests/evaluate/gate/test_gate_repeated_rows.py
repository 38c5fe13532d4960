"""The gate where rows without an id are repeated, as weights repeat them, and some of the copies go."""

import numpy as np
import pytest
from evaluate.gate.test_gate_refresh import POOL, SCORES, committed, failures, run, said
from records import model, results

from bayeswf.evaluate.gate import judge
from bayeswf.evaluate.pairing import pair_units

ONCE = np.arange(40)
REPEATED = np.repeat(ONCE, 1 + ONCE % 3)


@pytest.mark.parametrize("changed", [model("y ~ normal(0, 1)", a=0), model(a=9)], ids=["edited", "moved"])
def test_a_loss_is_not_put_down_to_the_copies_that_went(changed):
    old = committed(run(REPEATED, (), fields={"models": {"m": model(a=0)}}))
    assert not failures(judge(run(ONCE, (), fields={"models": {"m": changed}}), old))
    judged = judge(run(ONCE, (), SCORES - 0.4, fields={"models": {"m": changed}}), old)
    assert failures(judged) == [("baseline", "m")]
    assert "m lost 16.0 elpd" in said(judged)


def test_unchanged_models_pass_when_their_best_rows_lose_copies_and_they_trade_places():
    def both(rows, lead):
        scores = {"m": SCORES[rows] + lead, "other": SCORES[rows]}
        return results(scores, run(rows, ()).data, models={"other": model("y ~ normal(0, 1)")})

    easy = SCORES[ONCE] > np.median(SCORES[ONCE])
    judged = judge(both(ONCE, -0.001), committed(both(np.repeat(ONCE, 1 + 3 * easy), 0.001)))
    assert [each.rule for each in judged.gate] == ["baseline", "baseline", "best against best", "data"]
    assert not failures(judged)


def test_copies_of_a_row_pair_though_their_weight_changed():
    pairing = pair_units(run(REPEATED, ()), run(ONCE, (), w=POOL["w"] + 1), "loo")
    assert pairing.exact
    np.testing.assert_array_equal(REPEATED[pairing.old], ONCE)
