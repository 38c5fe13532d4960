"""Fit simulated posteriors with several modes, and ordinary ones, over many seeds.

    python benchmarks/modes.py [--seeds 50] [NAME ...]

A fit must be right, unless it has too many parameters for SMC, when it may be flagged. It is right if the
probability of a claim is within 0.02 and four Monte Carlo errors of the exact one, which comes from symmetry or
quadrature. The script fails on any other outcome.
"""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from scipy.stats import cauchy, norm

from bayeswf.core.cores import one_blas_thread
from bayeswf.core.protocols.model import Posterior
from bayeswf.run.context import RunContext
from bayeswf.run.runner import prepare
from bayeswf.stats.diagnostics import summarise


@dataclass(frozen=True)
class Case:
    model: dict
    data: dict
    claim: str
    exact: float
    may_be_flagged: bool = False


def mass_above(edge: float, log_density: Callable[[np.ndarray], np.ndarray], low: float, high: float) -> float:
    """By the midpoint rule. The log density's terms are summed along its second axis."""
    grid = np.linspace(low, high, 200_000)
    total = log_density(grid[:, None]).sum(axis=1)
    return float(np.average(grid > edge, weights=np.exp(total - total.max())))


def narrow(weight: float) -> Case:
    text = f"theta ~ mixture({weight}, normal(5, 0.05), normal(-5, 1))\ny ~ normal(abs(theta), 4)"
    y = np.array([3.9, 6.2])

    def density(theta):
        prior = weight * norm.pdf(theta, 5, 0.05) + (1 - weight) * norm.pdf(theta, -5, 1)
        return np.hstack([np.log(prior), norm.logpdf(y, np.abs(theta), 4)])

    return Case({"model": text}, {"y": y}, "theta > 0", mass_above(0, density, -12, 12))


def square(mean: float, sd: float, noise: float) -> Case:
    text, y = f"theta ~ normal({mean}, {sd})\ny ~ normal(theta^2, {noise})", np.array([4.1, 3.8, 4.1])
    exact = mass_above(0, lambda t: np.hstack([norm.logpdf(t, mean, sd), norm.logpdf(y, t**2, noise)]), -8, 8)
    return Case({"model": text}, {"y": y}, "theta > 0", exact)


def periodic() -> Case:
    """At whole times, the frequencies w and w + 2 pi give the same curve."""
    t = np.arange(20.0)
    y = np.sin(1.3 * t) + np.random.default_rng(0).normal(0, 0.3, len(t))
    exact = mass_above(5, lambda w: norm.logpdf(y, np.sin(w * t), 0.3), 0, 10)
    return Case({"model": "w ~ uniform(0, 10)\ny ~ normal(sin(w * t), 0.3)"}, {"t": t, "y": y}, "w > 5", exact)


def mixture() -> Case:
    y = np.random.default_rng(1).normal(np.repeat([-2, 3], [25, 35]), 1)
    text = "a ~ normal(0, 5)\nb ~ normal(0, 5)\nw ~ beta(2, 2)\ns ~ half_normal(2)\n"
    return Case({"model": text + "y ~ mixture(w, normal(a, s), normal(b, s))"}, {"y": y}, "a > b", 0.5)


def clusters() -> Case:
    y = np.array([-5.1, -5, -4.8, -5.3, 5, 5.1, 4.7, 5.2])
    exact = mass_above(0, lambda m: np.hstack([norm.logpdf(m, -3, 5), cauchy.logpdf(y, m, 0.3)]), -20, 20)
    return Case({"model": "m ~ normal(-3, 5)\ny ~ cauchy(m, 0.3)"}, {"y": y}, "m > 0", exact)


def conflict() -> Case:
    """A regression: either the prior is right and the noise is large, or the data are right."""
    y = 10 + norm.ppf((np.arange(20) + 0.5) / 20) * 0.6
    m, s = np.linspace(-5, 14, 1500)[:, None], np.geomspace(0.1, 60, 1500)
    log_density = norm.logpdf(m) + norm.logpdf(np.log(s), 0, 2) + sum(norm.logpdf(each, m, s) for each in y)
    exact = np.average(m[:, 0] > 7, weights=np.exp(log_density - log_density.max()).sum(axis=1))
    return Case({"model": "m ~ normal(0, 1)\ns ~ lognormal(0, 2)\ny ~ normal(m, s)"}, {"y": y}, "m > 7", float(exact))


def spike() -> Case:
    text, y = "b ~ mixture(0.5, normal(0, 0.00001), normal(0, 1))\ny ~ normal(b, 1)", np.array([1.5, 0.5])
    odds = norm.pdf(1, 0, np.sqrt(0.5)) / norm.pdf(1, 0, np.sqrt(1.5))
    return Case({"model": text}, {"y": y}, "abs(b) < 0.001", odds / (1 + odds))


def frequency() -> Case:
    """Dozens of modes, of which one has all the mass, in a basin of a fiftieth of the prior."""
    rng = np.random.default_rng(3)
    t = np.sort(rng.uniform(0, 30, 40))
    text = "w ~ uniform(0, 20)\na ~ normal(0, 2)\ns ~ half_normal(1)\ny ~ normal(a * sin(w * t), s)"
    data = {"t": t, "y": np.sin(7.3 * t) + rng.normal(0, 0.3, len(t))}
    return Case({"model": text}, data, "abs(w - 7.3) < 0.05", 1)


def groups(count: int) -> dict:
    rng, g = np.random.default_rng(2), np.repeat(np.arange(count), 4)
    x = rng.normal(size=len(g))
    return {"g": g, "x": x, "y": 4 * x + rng.normal(size=count)[g] + rng.normal(size=len(g))}


def crowded() -> Case:
    """Among 100 group effects, a slope theta^2 near 4. The prior at -2 and at 2 gives the odds, to within 0.003."""
    text = "theta ~ normal(0.5, 2)\na ~ normal(0, 2)\ntau ~ half_normal(2)\ns ~ half_normal(2)\nu[g] ~ normal(a, tau)\n"
    exact = 1 / (1 + norm.pdf(-2, 0.5, 2) / norm.pdf(2, 0.5, 2))
    return Case(
        {"model": text + "y ~ normal(u[g] + theta^2 * x, s)"}, groups(100), "theta > 0", exact, may_be_flagged=True
    )


PYTHON = """
import pymc as pm

def narrow(data):
    with pm.Model() as model:
        theta = pm.NormalMixture("theta", [0.95, 0.05], [5, -5], sigma=[0.05, 1], initval=-4)
        pm.Normal("y", abs(theta), 4, observed=data["y"])
    return model
"""


def cases() -> dict[str, Case]:
    heavy = narrow(0.95)
    return {
        "narrow": heavy,
        "narrow, light": narrow(0.05),
        "narrow, python": Case({"python": "models.py:narrow"}, heavy.data, heavy.claim, heavy.exact),
        "symmetric": square(0, 2, 0.3),
        "low barrier": square(1, 1.5, 2),
        "periodic": periodic(),
        "frequency": frequency(),
        "spike": spike(),
        "mixture": mixture(),
        "clusters": clusters(),
        "conflict": conflict(),
        "crowded": crowded(),
        "negligible": square(3, 0.8, 0.3),
        "multilevel": Case({"formula": "y ~ x + (x | g)"}, groups(12), "b_x > 0", 1),
    }


def outcome(case: Case, fit: Posterior) -> str:
    if not fit.health.reliable:
        return "flagged" if fit.health.unweighed_modes else "flagged, no modes named"
    found = summarise(fit.evaluate(case.claim)[None].astype(float), fit.health.chains)
    return "right" if abs(found["mean"][0] - case.exact) <= 0.02 + 4 * found["mcse"][0] else "WRONG"


def study(case: Case, folder: Path, seeds: int) -> Counter[str]:
    pd.DataFrame(case.data).to_csv(folder / "data.csv", index=False)
    (folder / "models.py").write_text(PYTHON)
    workflow = {"data": "data.csv", "models": {"m": case.model}, "validation": "none"}
    (folder / "workflow.yaml").write_text(yaml.safe_dump(workflow))
    prepared, outcomes = prepare(folder / "workflow.yaml").study, Counter[str]()
    for seed in range(seeds):
        with RunContext(seed, jobs=1, reuse=False) as context:
            outcomes[outcome(case, context.fit(prepared.models["m"], prepared.rows, "all rows"))] += 1
    return outcomes


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("names", nargs="*")
    options, passed = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as scratch, one_blas_thread():
        os.environ.setdefault("BAYESWF_CACHE_DIR", str(Path(scratch, "cache")))
        for name, case in cases().items():
            if options.names and name not in options.names:
                continue
            start = time.process_time()
            outcomes = study(case, Path(scratch), options.seeds)
            passed &= "WRONG" not in outcomes if case.may_be_flagged else set(outcomes) == {"right"}
            seconds = (time.process_time() - start) / options.seeds
            print(f"{name:16} P = {case.exact:.3f}  {seconds:5.2f} CPU s a fit  {dict(outcomes)}", flush=True)
    return passed


if __name__ == "__main__":
    sys.exit(not main())
