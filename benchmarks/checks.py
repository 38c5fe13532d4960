"""Measure how often each check fails, on simulated data from correct models and from models with a known defect.

    python benchmarks/checks.py [--seeds N] [CASE ...]

A case whose name starts with "sound" should fail in at most 1 run of 100. For the others the rate is the power.
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from scipy import special

from bayeswf.core.errors import InputError
from bayeswf.run import runner

ROWS, BINARY_ROWS = 40, 200
UNASKED = ("confounded", "prior-conflict")
X, G = np.linspace(-1, 1, ROWS), np.arange(ROWS) % 8
PRIORS = "a ~ normal(0, 1)\nb ~ normal(0, 1)\n"
LINE = PRIORS + "s ~ half_normal(1)\ny ~ normal(a + b * x, s)"
GROUPS = PRIORS + "s ~ half_normal(1)\ntau ~ half_normal(0.5)\nu[g] ~ normal(0, tau)\ny ~ normal(a + b * x + u[g], s)"
COUNTS = PRIORS + "y ~ poisson_log(a + b * x)"
BINARY = PRIORS + "y ~ bernoulli_logit(a + b * x)"
SHARES = PRIORS + "p = inv_logit(a + b * x)\ny ~ beta_binomial(10, 20 * p, 20 * (1 - p))"
OWN = PRIORS + "tau ~ half_normal(1)\nu[t] ~ normal(0, tau)\ny ~ poisson_log(a + b * x + u[t])"
LAGGED = "a ~ normal(0, 1)\nb ~ uniform(0, 1)\ns ~ half_normal(1)\ny ~ normal(a + b * lag(y, 1, fill=0), s)"
CENSORED = PRIORS + "s ~ half_normal(1)\ny ~ normal(a + b * x, s, censored=y >= 0.5)"
SUM = PRIORS + "s ~ half_normal(1)\ny ~ normal((a + b) * x, s)"
PRODUCT = "a ~ lognormal(0, 1)\nb ~ lognormal(0, 1)\ns ~ half_normal(1)\ny ~ normal(a * b * x, s)"
PPC, FIXED = "posterior_predictive", {"fake_data": {"truth": {"a": 1.5, "b": -1.5, "tau": 0.1, "s": 1}, "repeats": 4}}


def trend(rng):
    return rng.normal() + rng.normal() * X


def line(rng):
    return trend(rng) + abs(rng.normal()) * rng.normal(size=ROWS)


def groups(rng):
    return line(rng) + abs(rng.normal(0, 0.5)) * rng.normal(size=8)[G]


def counts(rng, tau=0.0):
    return rng.poisson(np.exp(trend(rng) + tau * rng.normal(size=ROWS)))


def autoregression(rng, slope, level=0.0, scale=1.0):
    y = [0.0]
    for shock in rng.normal(level, scale, ROWS):
        y.append(slope * y[-1] + shock)
    return np.array(y[1:])


def sparse_counts(rng):
    return rng.poisson(np.exp(-1 + 0.5 * trend(rng)))


def binary(rng, bend=0.0):
    x = np.linspace(-1, 1, BINARY_ROWS)
    return rng.binomial(1, special.expit(rng.normal() + rng.normal() * x + bend * (x**2 - 1 / 3)))


def shares(rng, bend=0.0):
    mean = special.expit(trend(rng) + bend * (X**2 - 1 / 3))
    return rng.binomial(10, rng.beta(20 * mean, 20 * (1 - mean)))


def slope(size, rng):
    return size * X + rng.normal(size=ROWS)


@dataclass(frozen=True)
class Case:
    """With no `check`, a run counts if it reports `confounded` or `prior-conflict`."""

    check: object
    model: str | dict[str, str]
    make: Callable[[np.random.Generator], np.ndarray]
    seeds: int


CASES = {
    "sound-ppc-line": Case(PPC, LINE, line, 100),
    "sound-ppc-groups": Case(PPC, GROUPS, groups, 100),
    "sound-ppc-counts": Case(PPC, COUNTS, counts, 100),
    "sound-ppc-sparse-counts": Case(PPC, COUNTS, sparse_counts, 50),
    "sound-ppc-binary": Case(PPC, BINARY, binary, 50),
    "sound-ppc-no-cdf": Case(PPC, SHARES, shares, 50),
    "sound-ppc-own-effects": Case(PPC, OWN, lambda rng: counts(rng, abs(rng.normal())), 20),
    "sound-ppc-lags": Case(PPC, LAGGED, lambda rng: autoregression(rng, rng.random(), rng.normal(), 0.5), 100),
    "sound-ppc-censored": Case(PPC, CENSORED, lambda rng: np.minimum(line(rng), 0.5), 50),
    "sound-ppc-rounded": Case(PPC, LINE, lambda rng: np.round(2 * slope(0.5, rng)) / 2, 50),
    "sound-sensitivity-groups": Case("prior_sensitivity", GROUPS, groups, 100),
    "sound-prior": Case("prior_predictive", LINE, line, 200),
    "sound-fake-groups": Case(FIXED, GROUPS, groups, 40),
    "sound-sbc": Case({"sbc": {"simulations": 20}}, COUNTS, counts, 30),
    "sound-unasked-line": Case(None, LINE, line, 200),
    "sound-unasked-groups": Case(None, GROUPS, groups, 100),
    "sound-unasked-counts": Case(None, COUNTS, counts, 200),
    "sound-unasked-defaults": Case(None, {"formula": "y ~ x * factor(h) + (1 | g)"}, groups, 50),
    "ppc-curve": Case(PPC, LINE, lambda rng: slope(1, rng) + 3 * X**2, 20),
    "ppc-wave": Case(PPC, LINE, lambda rng: slope(1, rng) + 2 * np.sin(7 * X), 20),
    "ppc-binary-curve": Case(PPC, BINARY, partial(binary, bend=4), 20),
    "ppc-no-cdf-curve": Case(PPC, SHARES, partial(shares, bend=3), 20),
    "ppc-spike-at-zero": Case(PPC, LINE, lambda rng: slope(1, rng) * (rng.random(ROWS) > 0.3), 20),
    "ppc-autocorrelated": Case(PPC, LINE, lambda rng: trend(rng) + autoregression(rng, 0.8, scale=0.5), 20),
    "ppc-unequal": Case(PPC, LINE, lambda rng: 2 * X + rng.normal(size=ROWS) * 0.3 * 10 ** (X / 2), 20),
    "ppc-overdispersed": Case(PPC, COUNTS, lambda rng: rng.poisson(np.exp(1.5 + 0.6 * rng.normal(size=ROWS))), 20),
    "sensitivity-conflict": Case("prior_sensitivity", LINE, partial(slope, 5), 20),
    "unasked-conflict": Case(None, LINE, partial(slope, 4.5), 40),
    "unasked-nested": Case(None, {"formula": "y ~ x + factor(h) + factor(g)"}, line, 10),
    "fake-sum": Case({"fake_data": {"repeats": 3}}, SUM, line, 10),
    "fake-product": Case({"fake_data": {"repeats": 3}}, PRODUCT, line, 10),
}


def failures(folder: Path, name: str, seed: int) -> list[str]:
    case = CASES[name]
    y = case.make(np.random.default_rng([seed, *name.encode()]))
    t = np.arange(len(y))
    columns = {"t": t, "x": np.linspace(-1, 1, len(y)), "g": t % 8, "h": t % 2, "y": y}
    pd.DataFrame(columns).to_csv(folder / "data.csv", index=False)
    model = {"model": case.model} if isinstance(case.model, str) else case.model
    workflow = {"data": {"path": "data.csv", "time": "t"}, "models": {"m": model}}
    workflow |= {"checks": [case.check] if case.check else [], "validation": "none", "sampling": {"chains": 2}}
    (folder / "workflow.yaml").write_text(yaml.safe_dump(workflow))
    results = runner.run(runner.prepare(folder / "workflow.yaml"), runner.RunOptions(seed, jobs=1)).results
    codes = [finding.code for finding in results.findings if finding.severity != "note"]
    if case.check is None:
        return [code for code in codes if code in UNASKED]
    (outcome,) = results.models["m"].checks.values()
    return [] if outcome.passed else codes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, help="in place of each case's own number")
    parser.add_argument("cases", nargs="*", choices=CASES)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BAYESWF_CACHE_DIR"] = folder
        for name in arguments.cases or CASES:
            found, start = [], time.process_time()
            for seed in range(arguments.seeds or CASES[name].seeds):
                try:
                    found.append(failures(Path(folder), name, seed))
                except InputError as error:
                    print(f"{name}, seed {seed}: {error}")
            codes, seconds = Counter(code for each in found for code in each), time.process_time() - start
            print(
                f"{name:26} failed {sum(map(bool, found))} of {len(found)}  {dict(codes)}  {seconds:.0f} s", flush=True
            )


if __name__ == "__main__":
    main()
