"""The effects of a column in a Stan program, against what its own draws imply."""

import numpy as np
import pytest
from stan_programs import X, line, workflow

import bayeswf


def test_the_slope_is_that_of_the_raw_response(tmp_path):
    spec = {"inputs": {"y": "log(y)"}, "response": "log(y)"}
    path = workflow(tmp_path, line(), spec=spec, validation="none", sampling={"chains": 2, "draws": 500})
    at = bayeswf.run_workflow(path, out=tmp_path / "run").fits["m"].parameters()
    exact = at["b"] * np.exp(at["a"] + at["b"] * X[:, None] + at["s"] ** 2 / 2).mean(axis=0)
    table = bayeswf.estimate_effects(tmp_path / "run", "x").table
    (found,) = table["mean"][table.quantity == "slope"]
    assert found == pytest.approx(exact.mean(), abs=4.5 * exact.std() / np.sqrt(len(exact)))
