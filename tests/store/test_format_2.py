"""A run folder of format 2 opens, and still means the same."""

import numpy as np
import pandas as pd
import pytest
from paths import FIXTURES

import bayeswf

FIXTURE = FIXTURES / "format-2"
RUN = FIXTURE / "run"


@pytest.mark.parametrize("model", ["correlated", "coded"])
def test_the_draws_have_the_reported_means(model):
    run = bayeswf.load_run(RUN)
    reported = {name: summary.mean for name, summary in run.results.models[model].parameters.items()}
    assert {name: draws.mean() for name, draws in run.fits[model].parameters().items()} == pytest.approx(reported)


def test_known_levels_are_predicted_as_they_were():
    found = bayeswf.predict_rows(RUN, FIXTURE / "new.csv", model="correlated").table
    columns = ["expected", "expected_low", "expected_high"]
    np.testing.assert_allclose(found[columns][:2], pd.read_csv(FIXTURE / "predicted.csv")[columns][:2])


def test_its_results_alone_know_the_same_data_again(tmp_path):
    baseline = tmp_path / "baseline.json"
    baseline.write_bytes((RUN / "results.json").read_bytes())
    run = bayeswf.run_workflow(FIXTURE / "workflow.yaml", models=["correlated"], baseline=baseline)
    assert {outcome.rule for outcome in run.results.gate} == {"baseline"}  # no row or column seems to have changed
