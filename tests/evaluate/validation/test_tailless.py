"""A Pareto k that was not estimated is not passed off as one that was. The data are simulated."""

import numpy as np
import pytest
from modelling import results

from bayeswf.report import comparison


def test_rows_with_even_weights_are_counted_and_an_outlier_is_still_fitted(tmp_path, monkeypatch):
    y = np.append(np.random.default_rng(0).normal(size=399), 7)
    models, keys = {"m": "a ~ normal(0, 5)\ns ~ exponential(1)\ny ~ normal(a, s)"}, {"validation": "loo"}
    monkeypatch.setattr("bayeswf.models.statements.normal.left_out.WORK", 2e7)  # as if the data were large
    validation = results(tmp_path, {"y": y}, models, **keys).validation["loo"]
    score = validation.models["m"]
    assert score.tailless == score.pointwise.pareto_k.count(0) == pytest.approx(398, abs=2)
    assert score.pointwise.pareto_k[-1] != 0
    assert comparison.bands(validation)[-1].text == f"m: {score.tailless} rows."
