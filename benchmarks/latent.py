"""Latent series and Gaussian processes: effective draws a second against Stan, and how the time grows with the rows.

    python benchmarks/latent.py stan [--rows 200] [--seeds 3]
    python benchmarks/latent.py level counts process process-counts [--rows 1000 10000] [--draws 1000]

The time is that of the processors, for the whole fit. The draws are the least bulk ESS of any parameter, and the data
are simulated. `stan` sets a local level against both ways of writing it for stanli's own sampler.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from bayeswf.core.cores import one_blas_thread
from bayeswf.run.context import RunContext
from bayeswf.run.runner import prepare

PROGRAMS = Path(__file__).parent / "programs"
WALK = "start ~ normal(0, 10)\ntau ~ half_normal(1)\nu[t] ~ random_walk(tau)\n"
AR1 = "a ~ normal(0, 3)\nrho ~ uniform(-1, 1)\ntau ~ half_normal(1)\nu[t] ~ ar1(rho, tau)\n"
PROCESS = "a ~ normal(0, 3)\nalpha ~ half_normal(2)\nrho ~ lognormal(0.7, 0.7)\nf[x] ~ gp(alpha, rho)\n"
NOISE = "sigma ~ lognormal(0, 0.5)\n"
MODELS = {
    "level": WALK + NOISE + "y ~ normal(start + u, sigma)",
    "counts": AR1 + "count ~ poisson_log(a + u)",
    "process": PROCESS + NOISE + "wave ~ normal(a + f, sigma)",
    "process-counts": PROCESS + "events ~ poisson_log(a + f)",
}


def simulated(rows: int) -> pd.DataFrame:
    rng, rate = np.random.default_rng(0), np.zeros(rows)
    for t, step in enumerate(rng.normal(0, 0.3, rows)):
        rate[t] = 0.8 * rate[t - 1] + step
    x = rng.uniform(0, 10, rows)
    return pd.DataFrame(
        {
            "t": np.arange(rows),
            "y": rng.normal(np.cumsum(rng.normal(0, 0.5, rows)), 1),
            "count": rng.poisson(np.exp(2 + rate)),
            "x": x,
            "wave": rng.normal(np.sin(x), 0.5),
            "events": rng.poisson(np.exp(1 + np.sin(x))),
        }
    )


def ours(folder: Path, name: str, seed: int, draws: int) -> tuple[float, float, str]:
    content = {"data": "data.csv", "models": {"m": {"model": MODELS[name]}}, "sampling": {"draws": draws}}
    (folder / "workflow.yaml").write_text(json.dumps(content | {"validation": "none"}))
    study = prepare(folder / "workflow.yaml").study
    with RunContext(seed, reuse=False) as context:
        start = time.process_time()
        health = context.fit(study.models["m"], study.rows, "all rows").health
        seconds = time.process_time() - start
    return health.min_ess_bulk, seconds, "; ".join([health.method, *health.remedies, *health.faults])


def against_stan(folder: Path, rows: int, seeds: range) -> None:
    from stan import theirs

    (frame := simulated(rows)).to_csv(folder / "data.csv", index=False)
    (folder / "data.json").write_text(json.dumps({"N": rows, "y": frame.y.tolist()}))
    ours(folder, "level", 0, 1000)  # imports and compiling are paid for once
    ess, seconds = np.mean([ours(folder, "level", seed, 1000)[:2] for seed in seeds], axis=0)
    print(f"{rows} rows: bayeswf has {ess:.0f} effective draws in {seconds:.2f} s")
    for name in ("level", "level-centred"):
        runs = [theirs(PROGRAMS / f"{name}.stan", folder / "data.json", seed) for seed in seeds]
        their_ess, their_seconds = np.mean(runs, axis=0)
        ratio = ess / seconds / (their_ess / their_seconds)
        print(f"  {name}.stan has {their_ess:.0f} in {their_seconds:.2f} s: ratio {ratio:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=["stan", *MODELS])
    parser.add_argument("--rows", type=int, nargs="+", default=[200])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--draws", type=int, default=1000, help="for each chain")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.jobs:
            for rows in options.rows:
                if name == "stan":
                    against_stan(Path(scratch), rows, range(1, options.seeds + 1))
                    continue
                simulated(rows).to_csv(Path(scratch) / "data.csv", index=False)
                ess, seconds, how = ours(Path(scratch), name, 1, options.draws)
                print(f"{name:16}{rows:8} rows{ess:8.0f} effective draws{seconds:8.1f} s  {how}", flush=True)


if __name__ == "__main__":
    with one_blas_thread():
        main()
