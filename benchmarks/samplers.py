"""Hold the samplers without gradients to exact answers, and time them beside PyMC's. All data are simulated.

    python benchmarks/samplers.py errors [--seeds 100]
    python benchmarks/samplers.py speed

`errors` counts the seeds at which a mode's mass and the log marginal likelihood by `smc` lie within two reported errors
of quadrature, and fails under 90%. `speed` gives the least bulk ESS for each CPU second, on one core. Neither side's
compiling counts, and PyMC is also let off the time that it takes to make next to no draws.
"""

import argparse
import logging
import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from scipy.special import expit, logsumexp
from scipy.stats import cauchy, norm

from bayeswf.core.cores import one_blas_thread
from bayeswf.run.context import RunContext
from bayeswf.run.runner import prepare
from bayeswf.stats.diagnostics import summarise

RNG = np.random.default_rng(0)
X = RNG.normal(size=(4, 200))
LINE = {"x": X[0], "y": 1 + 2 * X[0] + RNG.normal(size=200)}
LOGISTIC = {f"x{k}": x for k, x in enumerate(X)} | {"y": RNG.binomial(1, expit(X.T @ [1, -1, 0.5, 0]))}
SQUARES = {"y": np.array([4.1, 3.8, 4.1])}
TIMED = {
    "line": ("a ~ normal(0, 5)\nb ~ normal(0, 5)\ns ~ half_normal(2)\ny ~ normal(a + b * x, s)", LINE),
    "logistic": (
        "a ~ normal(0, 2)\nb[1:4] ~ normal(0, 2)\n"
        "y ~ bernoulli(inv_logit(a + b[1] * x0 + b[2] * x1 + b[3] * x2 + b[4] * x3))",
        LOGISTIC,
    ),
    "two modes": ("theta ~ normal(0.5, 2)\ny ~ normal(theta^2, 0.3)", SQUARES),
}
EXACT = {  # the statements, the data, and the log prior and log-likelihood of theta
    "square": (
        *TIMED["two modes"],
        lambda t: norm.logpdf(t, 0.5, 2),
        lambda y, t: norm.logpdf(y, t**2, 0.3),
    ),
    "narrow": (
        "theta ~ mixture(0.95, normal(5, 0.05), normal(-5, 1))\ny ~ normal(abs(theta), 4)",
        {"y": np.array([3.9, 6.2])},
        lambda t: np.log(0.95 * norm.pdf(t, 5, 0.05) + 0.05 * norm.pdf(t, -5, 1)),
        lambda y, t: norm.logpdf(y, np.abs(t), 4),
    ),
    "clusters": (
        "theta ~ normal(-3, 5)\ny ~ cauchy(theta, 0.3)",
        {"y": np.array([-5.1, -5, -4.8, -5.3, 5, 5.1, 4.7, 5.2])},
        lambda t: norm.logpdf(t, -3, 5),
        lambda y, t: cauchy.logpdf(y, t, 0.3),
    ),
}
# Five more parameters, which the data do not touch, leave the exact answers as they are.
EXACT["square, 6 parameters"] = (
    "theta ~ normal(0.5, 2)\nz[1:5] ~ gamma(2, 1)\n"
    "y ~ normal(theta^2 + 1e-12 * (z[1] + z[2] + z[3] + z[4] + z[5]), 0.3)",
    *EXACT["square"][1:],
)


def fitter(folder: Path, text: str, data: dict):
    pd.DataFrame(data).to_csv(folder / "data.csv", index=False)
    workflow = {"data": "data.csv", "models": {"m": {"model": text}}, "validation": "none"}
    (folder / "workflow.yaml").write_text(yaml.safe_dump(workflow))
    study = prepare(folder / "workflow.yaml").study
    model = study.models["m"]

    def fit(method: str, seed: int):
        with RunContext(seed, jobs=1, reuse=False) as context:
            return context.fit(model, study.rows, "all rows", sampling=replace(model.sampling, method=method))

    return fit


def errors(folder: Path, seeds: int) -> bool:
    passed, (grid, step) = True, np.linspace(-20, 20, 400_000, retstep=True)
    for name, (text, data, log_prior, log_lik) in EXACT.items():
        logp = log_prior(grid) + log_lik(data["y"], grid[:, None]).sum(axis=1)
        mass, evidence = np.average(grid > 0, weights=np.exp(logp - logp.max())), logsumexp(logp) + np.log(step)
        fit, scores = fitter(folder, text, data), []
        for seed in range(seeds):
            posterior = fit("smc", seed)
            health = posterior.health
            found = summarise(posterior.evaluate("theta > 0")[None].astype(float), health.chains)
            off = (found["mean"][0] - mass) / found["mcse"][0]
            scores.append((off, (health.log_normaliser - evidence) / health.log_normaliser_mcse, health.reliable))
        masses, evidences, reliable = np.array(scores).T
        within = [int(np.sum(np.abs(each) <= 2)) for each in (masses, evidences)]
        passed &= min(within) >= 0.9 * seeds
        print(f"{name:22} mass {within[0]}, evidence {within[1]}, reliable {reliable.sum():.0f} of {seeds}", flush=True)
    return passed


def in_pymc(name: str):
    import pymc as pm

    with pm.Model() as model:
        if name == "line":
            mean = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * LINE["x"]
            pm.Normal("y", mean, pm.HalfNormal("s", 2), observed=LINE["y"])
        elif name == "logistic":
            odds = pm.Normal("a", 0, 2) + X.T @ pm.Normal("b", 0, 2, shape=4)
            pm.Bernoulli("y", logit_p=odds, observed=LOGISTIC["y"])
        else:
            pm.Normal("y", pm.Normal("theta", 0.5, 2) ** 2, 0.3, observed=SQUARES["y"])
    return model


def pymc_rate(name: str, method: str) -> float:
    import pymc as pm

    logging.getLogger("pymc").setLevel(logging.ERROR)
    quiet = {"chains": 4, "cores": 1, "progressbar": False, "compute_convergence_checks": False, "random_seed": 1}
    seconds = []
    with in_pymc(name):
        for draws in (20, 20, 1000):
            start = time.process_time()
            if method == "smc":
                tree = pm.sample_smc(draws, **quiet)
            else:
                tree = pm.sample(draws, tune=draws, step=pm.Metropolis(), **quiet)
            seconds.append(time.process_time() - start)
    values = np.vstack([each.values.reshape(4000, -1).T for each in tree["posterior"].data_vars.values()])
    return summarise(values, 4)["ess_bulk"].min() / (seconds[2] - seconds[1])


def speed(folder: Path) -> bool:
    ratios = []
    for name, (text, data) in TIMED.items():
        fit = fitter(folder, text, data)
        for method in ("smc",) if name == "two modes" else ("smc", "metropolis"):
            fit(method, 0)
            start = time.process_time()
            ours = sum(fit(method, seed).health.min_ess_bulk for seed in range(1, 6)) / (time.process_time() - start)
            theirs = pymc_rate(name, method)
            ratios.append(ours / theirs)
            print(f"{name:10} {method:10} {ours:8,.0f} against {theirs:6,.0f}: {ratios[-1]:.1f} times", flush=True)
    return min(ratios) >= 10


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["errors", "speed"])
    parser.add_argument("--seeds", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, one_blas_thread():
        os.environ.setdefault("BAYESWF_CACHE_DIR", str(Path(scratch, "cache")))
        return errors(Path(scratch), options.seeds) if options.study == "errors" else speed(Path(scratch))


if __name__ == "__main__":
    sys.exit(not main())
