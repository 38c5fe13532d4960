"""A run folder of format 3 opens, and its bases, knots and programs still mean the same."""

import numpy as np
import pandas as pd
import pytest
from paths import FIXTURES

import bayeswf

FIXTURE = FIXTURES / "format-3"
RUN = FIXTURE / "run"
MODELS = ["smooth", "process", "walk", "stan"]


@pytest.mark.parametrize("model", MODELS)
def test_the_draws_have_the_reported_means(model):
    run = bayeswf.load_run(RUN)
    reported = {name: summary.mean for name, summary in run.results.models[model].parameters.items()}
    assert {name: draws.mean() for name, draws in run.fits[model].parameters().items()} == pytest.approx(reported)


@pytest.mark.parametrize("model", MODELS)
def test_the_rows_are_predicted_as_they_were(model):
    found = bayeswf.predict_rows(RUN, FIXTURE / "plants.csv", model=model).table
    columns = ["expected", "expected_low", "expected_high"]
    np.testing.assert_allclose(found[columns], pd.read_csv(FIXTURE / f"predicted-{model}.csv")[columns], rtol=1e-6)


def test_its_effects_are_read():
    results = bayeswf.load_results(RUN)
    run = bayeswf.load_run(RUN)
    slope = results.models["stan"].effects["dose"].slope
    assert slope.mean == pytest.approx(run.fits["stan"].parameters()["b"].mean(), abs=4 * slope.sd / np.sqrt(100))
