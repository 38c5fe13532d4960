"""One short pass through every layer: run, save, reopen, predict, compare and gate. The data are simulated."""

import numpy as np
import pandas as pd
from modelling import write

import bayeswf


def test_a_run_is_saved_predicts_and_gates_itself(tmp_path):
    rng = np.random.default_rng(0)
    group, x = np.arange(48) % 6, rng.normal(size=48)
    columns = {"g": group, "x": x, "y": 2 * x + 2 * rng.normal(size=6)[group] + rng.normal(size=48)}
    models = {"line": {"formula": "y ~ x"}, "grouped": {"formula": "y ~ x + (x | g)"}}
    workflow = write(
        tmp_path, columns, models, validation=["loo", {"kfold": {"k": 2}}], checks=["posterior_predictive"]
    )
    run = bayeswf.run_workflow(workflow, out=tmp_path / "run")
    assert run.results.validation["loo"].best == bayeswf.compare(tmp_path / "run").validation["loo"].best == "grouped"

    pd.DataFrame({"g": [0, 99], "x": [0, 0]}).to_csv(tmp_path / "new.csv", index=False)
    assert len(bayeswf.predict_rows(tmp_path / "run", tmp_path / "new.csv").table) == 2
    assert bayeswf.exit_status(bayeswf.apply_gate(run.results, tmp_path / "run" / "results.json")) == 0
