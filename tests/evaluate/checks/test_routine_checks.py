"""What every run reports unasked: aliased designs, and priors far from the data."""

import modelling
import numpy as np
import pytest

from bayeswf.core.sparse import SparseRows
from bayeswf.stats.rank import aliased

RNG = np.random.default_rng(0)
ROWS = np.arange(48)
X, Z = RNG.normal(size=(2, 48))
COLUMNS = {
    "x": X,
    "z": Z,
    "total": X + 2 * Z,
    "year": 2000 + ROWS,
    "arm": np.array(["c1", "c2", "t1", "t2"])[ROWS % 4],
    "status": np.where(ROWS % 4 < 2, "control", "treated"),
    "a": np.array(["p", "p", "q"])[ROWS % 3],
    "b": np.array(["u", "v", "u"])[ROWS % 3],
    "d": np.array(["u", "v", "v"])[ROWS % 3],
    "y": 8 * X + RNG.normal(size=48),
}
LINE = "k ~ normal(0, 10)\nm ~ normal(0, 10)\ns ~ half_normal(10)\n"


def said(folder, model, code, **keys):
    model = model if "\n" in model else {"formula": model}
    results = modelling.results(folder, COLUMNS, {"m": model}, sampling={"chains": 2}, **keys)
    return " ".join(finding.message for finding in results.findings if finding.code == code)


@pytest.mark.parametrize(
    ("model", "named"),
    [
        ("y ~ x + status + arm", "rank 2 for the 3 coefficients b_status[treated], b_arm[t1]"),
        ("y ~ x + z + total", "b_total"),
        ("y ~ a * b", "No row lies in the cell of b_a:b[q,v]"),
        ("y ~ a * d", "b_a:d[q,v]"),
        (LINE + "y ~ normal(k * x + m * 2 * x, s)", "rank 1 for the 2 coefficients k"),
        (LINE + "u[arm] ~ normal(0, 10)\ny ~ normal(k + m * x + u[arm], s)", "rank 4 for the 5"),
    ],
)
def test_an_aliased_design_is_named(tmp_path, model, named):
    assert named in said(tmp_path, model, "confounded")


@pytest.mark.parametrize(
    "model",
    [
        "y ~ x + year + I(year^2)",
        "y ~ x + status + (1 | arm)",
        LINE + "y ~ normal(k * x + where(z > m, 0.1, 0), s)",
        LINE + "true_x[year] ~ normal(x, 0.1)\ny ~ normal(k + m * true_x[year], s)",
    ],
)
def test_a_design_of_full_rank_is_not(tmp_path, model):
    assert not said(tmp_path, model, "confounded")


@pytest.mark.parametrize("seed", range(20))
def test_the_null_space_is_that_of_the_dense_design(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(3, 14))
    columns = np.column_stack(
        [np.zeros(rows, int), np.ones(rows, int), *rng.integers([[2], [6]], [[6], [9]], (2, rows))]
    )
    values = np.where(rng.random(4) < 0.5, 1, rng.normal(size=(rows, 4)))
    dense = np.zeros((rows, 9))
    np.put_along_axis(dense, columns, values, axis=1)
    sets = aliased([SparseRows(values * 1e6, columns)], 9)
    assert sum(each.null.shape[1] for each in sets) == 9 - np.linalg.matrix_rank(dense)
    for each in sets:
        np.testing.assert_allclose(dense[:, each.columns] @ (each.null / np.abs(each.null).max(axis=0)), 0, atol=1e-8)


def test_a_far_prior_is_named_once(tmp_path):
    model = LINE + "y ~ normal(k + m * x, s)"
    assert not said(tmp_path, model, "prior-conflict")
    far = model.replace("m ~ normal(0, 10)", "m ~ normal(0, 1.5)")
    assert said(tmp_path, far, "prior-conflict").count("m (higher)") == 1
    assert said(tmp_path, far, "prior-conflict", checks=["prior_sensitivity"]).count("m (higher)") == 1


def test_a_vague_prior_for_a_small_scale_is_no_conflict(tmp_path):
    model = LINE.replace("half_normal(10)", "half_normal(1e6)") + "y ~ normal(k + m * x, s)"
    assert not said(tmp_path, model, "prior-conflict")


@pytest.mark.parametrize("checks", [[], ["prior_sensitivity"]])
def test_a_prior_that_ends_short_of_the_data_is_named(tmp_path, checks):
    model = LINE.replace("m ~ normal(0, 10)", "m ~ uniform(-7, 7)") + "y ~ normal(k + m * x, s)"
    assert "m (higher)" in said(tmp_path, model, "prior-conflict", checks=checks)
    assert not said(tmp_path, model.replace("7", "8"), "prior-conflict", checks=checks)


def test_an_edge_that_the_model_needs_is_no_conflict(tmp_path):
    model = {"model": "p ~ uniform(0, 1)\nrate ~ uniform(0, 5)\nk ~ binomial(50, p)\nnone ~ poisson(rate)"}
    results = modelling.results(tmp_path, {"k": [50] * 9, "none": [0] * 9}, {"m": model}, sampling={"chains": 2})
    assert "prior-conflict" not in [finding.code for finding in results.findings]
