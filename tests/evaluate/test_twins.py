"""In `auc`, rows that a model cannot tell apart tie, though different fits predicted them."""

import numpy as np
import pandas as pd
import pytest

from bayeswf import run_workflow
from bayeswf.stats import metrics


def pairwise(chance, won, twins):
    """Successes by failures: what each pair counts."""
    signs = np.sign(chance[won, None] - chance[~won])
    return (1 + np.where(twins[won, None] == twins[~won], 0, signs)) / 2


@pytest.mark.parametrize("kinds", [1, 3, 1000])
def test_auc_and_its_influences_agree_with_a_count_of_the_pairs(kinds):
    rng = np.random.default_rng(kinds)
    chance, won, twins = rng.random(40).round(1), rng.random(40) < 0.4, rng.integers(kinds, size=40)
    errors = metrics.row_errors(won.astype(float), chance[:, None], chance[:, None], np.ones((1, 1)))
    found, pairs = metrics.measure("auc", errors, np.arange(40), twins=twins), pairwise(chance, won, twins)
    assert found.value == pytest.approx(pairs.mean())
    assert found.influence[won] == pytest.approx((pairs.mean(axis=1) - pairs.mean()) / won.sum())
    assert found.influence[~won] == pytest.approx((pairs.mean(axis=0) - pairs.mean()) / (~won).sum())


TREATED = np.arange(40) % 2
WON = np.where(TREATED, np.arange(40) < 32, np.arange(40) < 10)
DATA = pd.DataFrame({"won": WON.astype(int), "treated": TREATED, "site": np.arange(40) // 8})


def aucs(formulas, validation):
    models = {name: {"formula": formula, "family": "bernoulli"} for name, formula in formulas.items()}
    found = run_workflow({"data": DATA, "models": models, "validation": validation}).results.validation
    return [{name: score.metrics["auc"].value for name, score in each.models.items()} for each in found.values()]


@pytest.mark.slow
def test_no_predictor_scores_a_half_and_a_factor_what_its_levels_earn():
    methods = [{"loo": {"metrics": ["auc"]}}, {"kfold": {"k": 4, "metrics": ["auc"]}}]
    earned = pairwise(TREATED, WON, TREATED).mean()
    for found in aucs({"null": "won ~ 1", "factor": "won ~ treated"}, methods):
        assert found == pytest.approx({"null": 0.5, "factor": earned})


@pytest.mark.slow
def test_the_effects_of_left_out_groups_tell_no_rows_apart():
    assert aucs({"null": "won ~ (1 | site)"}, [{"lgo": {"group": "site", "metrics": ["auc"]}}]) == [{"null": 0.5}]
