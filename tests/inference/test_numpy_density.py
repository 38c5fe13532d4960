"""A density in plain Python, and a sampler that is not NUTS, each with no more than its few members."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from modelling import write
from scipy import stats

import bayeswf
from bayeswf.core.protocols.fit import Sampling
from bayeswf.inference import convergence, samplers
from bayeswf.inference.chains import Chains
from bayeswf.inference.numpy_density import NumpyDensity
from bayeswf.inference.threads import Cores
from bayeswf.report import fits
from bayeswf.stats.diagnostics import summarise


class LogOfGamma(NumpyDensity):
    size = 1

    def log_density(self, point):
        return 5 * point[0] - np.exp(point[0])

    def values(self, position):
        return {"rate": np.exp(position[0])}


def sample(density):
    with ThreadPoolExecutor(2) as pool:
        return samplers.sample(density, Sampling(chains=2, warmup=100), 1, Cores(pool, threading.Event()))


def test_a_density_with_no_gradient_gives_its_known_mean():
    chains = sample(LogOfGamma())
    found = summarise(np.exp(chains.position), 2)
    assert chains.health.reliable and chains.health.method == "nuts"
    assert abs(found["mean"][0] - 5) < 4 * found["mcse"][0]


@pytest.mark.parametrize("sound_calls", [0, 300], ids=["at the start", "inside a chain"])
def test_an_error_in_the_density_reaches_the_caller(sound_calls):
    calls = iter(range(sound_calls))

    class Broken(LogOfGamma):
        def log_density(self, point):
            if next(calls, None) is None:
                raise KeyError("a slip")
            return super().log_density(point)

    with pytest.raises(KeyError, match="a slip"):
        sample(Broken())


def on_a_grid(density, sampling, seed, cores, report):
    grid = np.linspace(-8, 8, 4001)[None]
    lp = density.entry().evaluate(grid, gradients=False)[0]
    weights = np.exp(lp - lp.max())
    chosen = np.random.default_rng(seed).choice(len(lp), sampling.chains * sampling.draws, p=weights / weights.sum())
    health = convergence.diagnose(density.values(grid[:, chosen]), sampling.chains)
    chains = Chains(grid[:, chosen], {"lp": lp[chosen]}, health, density.tuning)
    return chains.with_health(figures={"points": str(len(lp))})


def test_another_sampler_is_scored_reported_saved_and_reopened(tmp_path, monkeypatch):
    grid = SimpleNamespace(CAUTION="draws", sample=on_a_grid, findings=lambda fit: [], advice=lambda health: None)
    monkeypatch.setitem(samplers.SAMPLERS, "grid", grid)
    monkeypatch.setattr(samplers, "DEFAULT", "grid")
    monkeypatch.setenv("BAYESWF_CACHE_DIR", str(tmp_path / "cache"))
    model = {"model": "p ~ beta(2, 2)\ny ~ bernoulli(p)"}
    bayeswf.run_workflow(
        write(tmp_path, {"y": [1] * 7 + [0] * 3}, {"m": model}, validation="loo"), out=tmp_path / "run"
    )
    run = bayeswf.load_run(tmp_path / "run")
    summary = run.results.models["m"].parameters["p"]
    assert abs(summary.mean - stats.beta(9, 5).mean()) < 4 * summary.mcse
    assert run.results.validation["loo"].trusted and run.fits["m"].health.method == "grid"
    assert fits.health(run.results).blocks[0].header[-3:] == ("tail ESS", "points", "status")
    assert "diverge" not in bayeswf.write_report(run, tmp_path / "report.html").read_text().lower()
