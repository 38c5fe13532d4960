"""What cannot be held against the baseline is refused before any model is fitted."""

import numpy as np
import pytest
from modelling import write

from bayeswf import InputError, run_workflow
from bayeswf.run import runner

RNG = np.random.default_rng(1)
DATA = {"key": np.arange(80), "y": RNG.normal(size=80), "lost": RNG.integers(2, size=80)}
DATA["other"] = RNG.permutation(DATA["lost"])


@pytest.mark.parametrize("data", [{}, {"id": "key"}])
def test_other_censored_rows_than_the_baselines(tmp_path, monkeypatch, data):
    def workflow(left_side):
        return write(tmp_path, DATA, {"m": {"formula": f"{left_side} ~ 1"}}, data, validation="waic")

    run_workflow(workflow("y | cens(lost)"), out=tmp_path / "old")
    assert all(
        outcome.passed for outcome in run_workflow(workflow("y | cens(lost)"), baseline=tmp_path / "old").results.gate
    )
    monkeypatch.setattr(runner, "run", lambda *_: pytest.fail("a model was fitted"))
    for left_side in ("y", "y | cens(other)"):
        with pytest.raises(InputError, match="other rows are censored"):
            run_workflow(workflow(left_side), baseline=tmp_path / "old")
