"""Measure how often each check fails, on simulated data from correct models and from models with a known defect.

    python benchmarks/checks.py [--seeds 100] [CASE ...]

A case whose name starts with "sound" should fail in at most 1 run of 100. For the others the rate is the power.
"""

import argparse
import os
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from bayeswf import run as runner
from bayeswf.errors import InputError

ROWS = 40
X, G = np.linspace(-1, 1, ROWS), np.arange(ROWS) % 8
PRIORS = "a ~ normal(0, 1)\nb ~ normal(0, 1)\n"
LINE = PRIORS + "s ~ half_normal(1)\ny ~ normal(a + b * x, s)"
GROUPS = PRIORS + "s ~ half_normal(1)\ntau ~ half_normal(0.5)\nu[g] ~ normal(0, tau)\ny ~ normal(a + b * x + u[g], s)"
COUNTS = PRIORS + "y ~ poisson_log(a + b * x)"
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


CASES = {
    "sound-ppc-line": (PPC, LINE, line),
    "sound-ppc-groups": (PPC, GROUPS, groups),
    "sound-ppc-counts": (PPC, COUNTS, counts),
    "sound-ppc-own-effects": (PPC, OWN, lambda rng: counts(rng, abs(rng.normal()))),
    "sound-ppc-lags": (PPC, LAGGED, lambda rng: autoregression(rng, rng.random(), rng.normal(), abs(rng.normal()))),
    "sound-ppc-censored": (PPC, CENSORED, lambda rng: np.minimum(line(rng), 0.5)),
    "sound-sensitivity-groups": ("prior_sensitivity", GROUPS, groups),
    "sound-prior": ("prior_predictive", LINE, line),
    "sound-fake-groups": (FIXED, GROUPS, groups),
    "sound-sbc": ({"sbc": {"simulations": 20}}, COUNTS, counts),
    "ppc-autocorrelated": (PPC, LINE, lambda rng: trend(rng) + autoregression(rng, 0.8, scale=0.5)),
    "ppc-unequal": (PPC, LINE, lambda rng: 2 * X + rng.normal(size=ROWS) * 0.3 * 10 ** (X / 2)),
    "ppc-overdispersed": (PPC, COUNTS, lambda rng: rng.poisson(np.exp(1.5 + 0.6 * rng.normal(size=ROWS)))),
    "sensitivity-conflict": ("prior_sensitivity", LINE, lambda rng: 5 * X + rng.normal(size=ROWS)),
    "fake-sum": ({"fake_data": {"repeats": 3}}, SUM, line),
    "fake-product": ({"fake_data": {"repeats": 3}}, PRODUCT, line),
}


def failures(folder: Path, case: str, seed: int) -> list[str]:
    check, model, make = CASES[case]
    y = make(np.random.default_rng([seed, len(case)]))
    pd.DataFrame({"t": np.arange(ROWS), "x": X, "g": G, "y": y}).to_csv(folder / "data.csv", index=False)
    workflow = {"data": {"path": "data.csv", "time": "t"}, "models": {"m": {"model": model}}, "checks": [check]}
    workflow |= {"validation": "none", "sampling": {"chains": 2}}
    (folder / "workflow.yaml").write_text(yaml.safe_dump(workflow))
    results = runner.run(runner.prepare(folder / "workflow.yaml"), runner.RunOptions(seed)).results
    (outcome,) = results.models["m"].checks.values()
    return [] if outcome.passed else [finding.code for finding in results.findings if finding.severity != "note"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("cases", nargs="*", choices=CASES)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BAYESWF_CACHE_DIR"] = folder
        for case in arguments.cases or CASES:
            found = []
            for seed in range(arguments.seeds):
                try:
                    found.append(failures(Path(folder), case, seed))
                except InputError as error:
                    print(f"{case}, seed {seed}: {error}")
            codes = Counter(code for each in found for code in each)
            print(f"{case:26} failed {sum(map(bool, found))} of {len(found)}  {dict(codes)}", flush=True)


if __name__ == "__main__":
    main()
