"""The gate without an id, where rows went from all over the file. The truth is the loss on the rows that stayed."""

from itertools import combinations

import numpy as np
import pytest
from evaluate.gate.test_gate_refresh import ALL, BINARY, EARLIER, OLD, POOL, SCORES, committed, failures, run, said
from records import model, results
from scipy import stats

from bayeswf import InputError
from bayeswf.evaluate.gate import judge
from bayeswf.evaluate.pairing import pair_units
from bayeswf.stats import subsequence

RNG = np.random.default_rng(1)
WORST_GONE = np.sort(np.argsort(SCORES[:OLD])[30:])
SOME_GONE = np.sort(RNG.permutation(OLD)[30:])
EDITED = {"models": {"m": model("y ~ normal(b, 1)")}}
REFITTED = stats.norm.logpdf(POOL["y"], 0.02 * POOL["x"], 1.01)
WORSE = stats.norm.logpdf(POOL["y"], 0.6 * POOL["x"], 1.05)
BASELINE = committed(run(ids=()))


def test_the_nearest_subsequence_is_the_best_of_them_all():
    old, new = RNG.normal(size=9), RNG.normal(size=5)
    misfits = {kept: np.square(old[list(kept)] - new).sum() for kept in combinations(range(9), 5)}
    positions, misfit = subsequence.nearest(old, new, 4)
    assert tuple(positions) == min(misfits, key=misfits.get)
    assert misfit == pytest.approx(min(misfits.values()))


def test_dropping_the_worst_rows_hides_no_loss():
    judged = judge(run(WORST_GONE, (), SCORES - 0.1), BASELINE)
    assert failures(judged) == [("baseline", "m")]
    assert "m lost 27.0 elpd" in said(judged)


@pytest.mark.parametrize("fields", [EDITED, None], ids=["edited", "predictor spoilt"])
@pytest.mark.parametrize("rows", [WORST_GONE, RNG.permutation(WORST_GONE)], ids=["in order", "sorted anew"])
def test_a_loss_that_the_dropped_rows_make_up_for_leaves_no_verdict(rows, fields):
    assert (SCORES - WORSE)[rows].sum() > 20
    assert WORSE[rows].mean() > SCORES[:OLD].mean()
    with pytest.raises(InputError, match="cannot be told whether m is worse"):
        judge(run(rows, (), WORSE, fields=fields), BASELINE)


def test_a_harmless_edit_passes_though_the_best_rows_went():
    rows = np.sort(np.argsort(SCORES[:OLD])[:-60])
    judged = judge(run(rows, (), REFITTED, fields=EDITED), BASELINE)
    assert not failures(judged)
    assert "240 shared, 0 new, and 60 of the baseline's gone" in said(judged)


def test_a_harmless_edit_in_a_file_that_was_sorted_anew_is_not_called_a_loss():
    with pytest.raises(InputError, match=r"Without data\.id the rows could not be paired"):
        judge(run(RNG.permutation(SOME_GONE), (), REFITTED, fields=EDITED), BASELINE)


def test_a_rival_that_is_unchanged_pairs_the_rows_for_all():
    def both(rows, scores):
        return results({"m": scores[rows], "other": SCORES[rows] - 1}, run(rows, ()).data)

    judged = judge(both(WORST_GONE, WORSE), committed(both(EARLIER, SCORES)))
    assert f"m lost {(SCORES - WORSE)[WORST_GONE].sum():.1f} elpd" in said(judged)


def test_binary_rows_pair_by_their_scores_when_some_went_and_others_came():
    rows = np.r_[WORST_GONE, OLD:ALL]
    judged = judge(run(rows, (), SCORES - 0.1, y=BINARY), committed(run(ids=(), y=BINARY)))
    assert "m lost 27.0 elpd" in said(judged)
    assert "270 shared, 100 new" in said(judged)


def test_a_bad_row_that_left_the_last_block_is_not_taken_for_the_last_row():
    gone = OLD - 5
    scores = SCORES - 5 * (np.arange(ALL) == gone)
    new = run(np.delete(EARLIER, gone), (), WORSE)
    assert not pair_units(committed(run(ids=(), scores=scores)), new, "loo").exact
