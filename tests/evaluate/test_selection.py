"""The verdict among many candidates."""

import numpy as np
import pytest
from records import GOOD, ROWS, results, score
from scipy import stats

from bayeswf import exit_status, verdict
from bayeswf.evaluate import ranking
from bayeswf.evaluate.gate import judge

WOBBLE = np.resize([1.0, -1.0], ROWS) * np.sqrt(ROWS - 1) / ROWS  # its total is 0, with a standard error of 1


def behind(lead, se):
    return GOOD - lead / ROWS + se * WOBBLE


def field(count, lead=6, se=2.5):
    return {"lucky": GOOD} | {f"m{at}": behind(lead + at / 100, se) for at in range(count - 1)}


def codes(scores):
    return [finding.code for finding in ranking.rank({name: score(each) for name, each in scores.items()})[1]]


def test_the_errors_of_a_clear_lead_grow_with_the_candidates():
    assert ranking.clear_errors(2) == 2
    assert ranking.clear_errors(40) == pytest.approx(stats.norm.isf(0.05 / 40))


def test_a_lead_that_is_clear_alone_is_not_among_forty():
    assert "predicts best" in verdict(results(field(2))) and codes(field(2)) == []
    assert codes(field(40)) == ["selection-bias"]
    assert verdict(results(field(40))) == (
        "By loo, allowing for luck among 40 candidates, we cannot tell lucky from m0 (a lead of 6.0 elpd, se 2.5) or "
        "m1 (a lead of 6.0 elpd, se 2.5) or 37 others (leads of 6.0 to 6.4)."
    )
    assert "predicts best" in verdict(results(field(40, lead=8))) and codes(field(40, lead=8)) == []


def test_hopeless_candidates_do_not_raise_the_bar():
    scores = field(2) | {f"bad{at}": behind(100, 10) for at in range(38)}
    assert "predicts best" in verdict(results(scores)) and codes(scores) == []


def test_the_worst_of_many_equals_is_not_clearly_worse_than_the_luckiest():
    ties = field(39, lead=1)
    assert ranking.standing(results(ties | {"last": behind(35, 10)}).validation["loo"]).beaten == []
    assert ranking.standing(results(ties | {"last": behind(45, 10)}).validation["loo"]).beaten == ["last"]


def test_each_close_rival_has_its_own_lead():
    run = results({"mod": GOOD, "re": behind(3.3, 2), "fe": behind(82.6, 45), "flat": behind(90, 9)})
    assert verdict(run) == (
        "By loo, we cannot tell mod from re (a lead of 3.3 elpd, se 2.0) or fe (a lead of 82.6 elpd, se 45.0), "
        "but flat is clearly worse."
    )


@pytest.mark.parametrize("count", [2, 40])
def test_more_candidates_excuse_no_loss_at_the_gate(count):
    assert exit_status(judge(results(field(count), thresholds={"best": "m0"}))) == 1
    assert exit_status(judge(results(field(count) | {"lucky": behind(6, 2.5)}), results(field(count)))) == 1
