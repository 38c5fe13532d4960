"""What a run folder spends on log-likelihoods, and netCDF files that are written a piece at a time."""

import modelling
import numpy as np
import xarray
from scipy import stats

import bayeswf

RNG = np.random.default_rng(0)
X, GROUP = RNG.normal(size=30), np.arange(30) % 3
DATA = {"x": X, "g": GROUP, "y": RNG.normal(3 * X + GROUP)}
LINE = "a[g] ~ normal(0, 5)\nb ~ normal(0, 5)\ny ~ normal(a[g] + b * x, 1)"
MODELS = {"flat": {"formula": "y ~ 1"}, "line": {"model": LINE}}


def test_the_best_models_share_the_budget_and_the_others_compute_theirs(tmp_path, monkeypatch):
    run = bayeswf.run_workflow(path := modelling.write(tmp_path, DATA, MODELS, validation="loo"))
    monkeypatch.setattr("bayeswf.store.folder.MOST_LOG_LIK_CELLS", 30 * max(fit.size for fit in run.fits.values()))
    monkeypatch.setattr("bayeswf.store.netcdf.BLOCK_CELLS", 3 * 333)
    bayeswf.run_workflow(path, out=tmp_path / "run")
    with xarray.open_datatree(tmp_path / "run/flat.nc", engine="h5netcdf") as flat:
        assert "log_likelihood" not in flat.children
    with xarray.open_datatree(tmp_path / "run/line.nc", engine="h5netcdf") as line:
        assert "log_likelihood" in line.children
        assert line.posterior["a"].dims == ("chain", "draw", "g")
        np.testing.assert_array_equal(
            line.posterior["a"].sel(g="1").values.ravel(), run.fits["line"].parameters()["a[1]"]
        )
    flat = bayeswf.load_draws(tmp_path / "run", "flat")
    mean, sigma = (flat.posterior[name].values[..., None] for name in ("Intercept", "sigma"))
    np.testing.assert_allclose(flat.log_likelihood["y"], stats.norm.logpdf(DATA["y"], mean, sigma))
