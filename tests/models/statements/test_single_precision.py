"""Large fits hold their effects in single precision. Here small ones do, on simulated data, beside doubles."""

import numpy as np
import pytest
from modelling import fit, write

import bayeswf
from bayeswf.inference.collapsed import attempt

LEVEL = "a ~ normal(0, 1e8)\ntau, s ~ exponential(1)\nu[t] ~ random_walk(tau)\ny ~ normal(a + u, s)"
CROSSED = {"formula": "y ~ x + (1 | g) + (1 | h)"}
SHORT = {"draws": 600}


def table(offset=0):
    rng, at = np.random.default_rng(0), np.arange(300)
    g, h, x = at % 50, rng.integers(45, size=300), rng.normal(size=300)
    y = offset + x + rng.normal(size=50)[g] + rng.normal(size=45)[h] + rng.normal(size=300)
    return {"y": y, "x": x, "g": g, "h": h, "t": at}


def all_are_large(monkeypatch):
    monkeypatch.setattr("bayeswf.inference.collapsed.model.MOST_DOUBLE_CELLS", 0)
    monkeypatch.setattr("bayeswf.models.statements.coordinates.PANEL_CELLS", 4000)
    monkeypatch.setattr("bayeswf.store.netcdf.BLOCK_CELLS", 4000)


@pytest.mark.parametrize(("offset", "kind"), [(0, np.float32), (1e7, np.float64)])
def test_doubles_are_kept_where_rounding_would_tell(offset, kind, tmp_path, monkeypatch):
    all_are_large(monkeypatch)
    fitted = fit(tmp_path, table(offset), LEVEL, {"time": "t"}, sampling=SHORT)
    assert (fitted.health.method, fitted.known["u"].values.dtype) == ("collapsed", kind)
    assert fitted.parameters()["a"].dtype == fitted.log_lik(fitted.rows).dtype == np.float64


@pytest.mark.slow
def test_a_whole_run_is_the_same_but_for_rounding(tmp_path, monkeypatch):
    monkeypatch.setattr(attempt, "SWEEP_OVERHEAD", 0)  # sweeps use the same random numbers either way
    monkeypatch.setattr(attempt, "SWEEP_COST", 0)
    path = write(tmp_path, table(), {"m": CROSSED}, sampling=SHORT, validation=["loo", "waic"])

    def everything(name):
        monkeypatch.setenv("BAYESWF_CACHE_DIR", str(tmp_path / f"{name} cache"))
        results = bayeswf.run_workflow(path, out=tmp_path / name).results
        numbers = [[each.mean, each.sd, each.q5] for each in results.models["m"].parameters.values()]
        scores = [each.models["m"].pointwise.elpd for each in results.validation.values()]
        draws = bayeswf.load_draws(tmp_path / name, "m").posterior["r_g_Intercept"].values
        reopened = bayeswf.load_run(tmp_path / name).fits["m"]
        return draws, np.array(numbers), np.array(scores), reopened.log_lik(reopened.rows)

    double = everything("double")
    all_are_large(monkeypatch)
    single = everything("single")
    assert (single[0].dtype, double[0].dtype) == (np.float32, np.float64)
    for one, other in zip(single[:3], double[:3], strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)
    np.testing.assert_allclose(single[3], double[3], atol=1e-4)
