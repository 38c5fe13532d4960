"""Hold marginal likelihoods and their reported errors against known answers, over many seeds, on simulated data.

    python benchmarks/bridge.py [--seeds 100] [--model NAME]

Each seed samples afresh with the default settings, and may draw more as a real run does. The truth must lie within two
reported errors in at least 90% of the runs; one that is marked unreliable counts as a miss.
"""

import argparse
import os
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pandas as pd
import yaml
from scipy import special, stats

import bayeswf


@dataclass(frozen=True)
class Problem:
    statements: str
    data: pd.DataFrame
    truth: float


def regression(rng: np.random.Generator) -> Problem:
    """A conjugate line, whose data are multivariate t."""
    x = rng.normal(size=12)
    y = rng.normal(1 + x, 1)
    statements = """
        v ~ inv_gamma(2, 2)
        a ~ normal(0, 3 * sqrt(v))
        b ~ normal(0, 3 * sqrt(v))
        y ~ normal(a + b * x, sqrt(v))
    """
    truth = stats.multivariate_t(shape=np.eye(12) + 9 * (1 + np.outer(x, x)), df=4).logpdf(y)
    return Problem(statements, pd.DataFrame({"x": x, "y": y}), truth)


def on_grid(log_integrand: np.ndarray, *axes: np.ndarray) -> float:
    return special.logsumexp(log_integrand) + sum(np.log(axis[1] - axis[0]) for axis in axes)


def polls(rng: np.random.Generator) -> Problem:
    """38 rates from a beta distribution: beta-binomial given its mean and concentration, which are put on a grid."""
    y = rng.binomial(20, rng.beta(3, 2, 38))
    statements = """
        mean ~ beta(2, 2)
        kappa ~ gamma(2, 0.2)
        theta[poll] ~ beta(mean * kappa, (1 - mean) * kappa)
        y ~ binomial(20, theta[poll])
    """
    means, logs = np.linspace(0.2, 0.9, 300), np.linspace(-2, 6, 300)
    mean, kappa = np.meshgrid(means, np.exp(logs))
    likelihood = stats.betabinom.logpmf(y[:, None, None], 20, mean * kappa, (1 - mean) * kappa).sum(0)
    prior = stats.beta.logpdf(mean, 2, 2) + stats.gamma.logpdf(kappa, 2, scale=5) + np.log(kappa)
    return Problem(statements, pd.DataFrame({"poll": range(38), "y": y}), on_grid(likelihood + prior, means, logs))


def schools(rng: np.random.Generator) -> Problem:
    """198 normal effects: normal given their mean and spread, which are put on a grid."""
    y = rng.normal(1, np.hypot(1.5, 1), 198)
    statements = """
        mu ~ normal(0, 5)
        tau ~ half_normal(3)
        theta[school] ~ normal(mu, tau)
        y ~ normal(theta[school], 1)
    """
    mus, taus = np.linspace(-0.5, 2.5, 200), np.linspace(0.3, 3, 200)
    mu, tau = np.meshgrid(mus, taus)
    likelihood = stats.norm.logpdf(y[:, None, None], mu, np.hypot(tau, 1)).sum(0)
    prior = stats.norm.logpdf(mu, 0, 5) + stats.halfnorm.logpdf(tau, scale=3)
    return Problem(statements, pd.DataFrame({"school": range(198), "y": y}), on_grid(likelihood + prior, mus, taus))


def rates(rng: np.random.Generator) -> Problem:
    """200 skewed, unpooled Poisson rates, whose counts are negative binomial."""
    y = rng.poisson(rng.gamma(3, 2, 200))
    statements = """
        rate[site] ~ gamma(3, 0.5)
        y ~ poisson(rate[site])
    """
    return Problem(statements, pd.DataFrame({"site": range(200), "y": y}), stats.nbinom.logpmf(y, 3, 1 / 3).sum())


PROBLEMS = {problem.__name__: problem for problem in (regression, polls, schools, rates)}


def measure(name: str, seeds: int, folder: Path) -> bool:
    problem = PROBLEMS[name](np.random.default_rng(1))
    problem.data.to_csv(folder / "data.csv", index=False)
    workflow = {"data": "data.csv", "models": {name: {"model": problem.statements}}, "validation": "bayes_factor"}
    (folder / "workflow.yaml").write_text(yaml.safe_dump(workflow))
    start, found = time.perf_counter(), []
    for seed in range(seeds):
        run = bayeswf.run_workflow(folder / "workflow.yaml", seed=seed, cache=False)
        entry = run.results.validation["bayes_factor"].models[name]
        found.append((entry.log_marginal_likelihood - problem.truth, entry.mcse, entry.reliable, entry.draws))
    error, mcse, reliable, draws = np.array(found).T
    covered = np.mean((np.abs(error) <= 2 * mcse) * reliable)
    print(
        f"| {name} | {len(run.fits[name].position)} | {np.median(draws):.0f} | {np.sqrt(np.mean(error**2)):.4f} "
        f"| {mcse.mean():.4f} | {reliable.mean():.0%} | {covered:.0%} | {(time.perf_counter() - start) / seeds:.1f} |",
        flush=True,
    )
    return bool(covered >= 0.9)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--model", action="append", choices=PROBLEMS)
    options = parser.parse_args()
    print("| model | parameters | draws | true error | reported error | reliable | within two errors | seconds |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BAYESWF_CACHE_DIR"] = str(Path(folder, "cache"))
        passed = [measure(name, options.seeds, Path(folder)) for name in options.model or PROBLEMS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
