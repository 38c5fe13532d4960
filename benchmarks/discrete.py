"""Effective draws a second with discrete parameters: our statements against a Stan program that sums them out itself.

    python benchmarks/discrete.py [--sizes small large] [NAME ...]

Both run four chains at their own defaults, the Stan program under stanli's sampler. The time is that of the processors,
for the fit with its R-hat and ESS. Ours includes drawing the discrete values, which the Stan programs do not. The draws
are the least bulk ESS of any continuous parameter. The data are simulated.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from stan import least_ess, theirs

from bayeswf.core.cores import one_blas_thread
from bayeswf.evaluate.parameters import continuous_draws
from bayeswf.run.context import RunContext
from bayeswf.run.runner import prepare

PROGRAMS = Path(__file__).parent / "programs"
VISITS = 4

type Job = tuple[dict, dict, dict]  # our model, its columns, and the Stan program's data


def occupancy(rows: int, rng: np.random.Generator) -> Job:
    sites = rows // VISITS
    height, wind = rng.normal(size=sites), rng.normal(size=(sites, VISITS))
    seen = ((rng.logistic(size=sites) < 0.5 + height)[:, None] & (rng.logistic(size=wind.shape) < -wind)).astype(int)
    text = """
        a[1:4] ~ normal(0, 2)
        z[site] ~ bernoulli_logit(a[1] + a[2] * height)
        seen ~ bernoulli(z[site] * inv_logit(a[3] + a[4] * wind))"""
    columns = {"site": np.arange(sites).repeat(VISITS), "height": height.repeat(VISITS)}
    columns |= {"wind": wind.ravel(), "seen": seen.ravel()}
    data = {"S": sites, "V": VISITS, "height": height, "wind": wind, "seen": seen, "ever": seen.max(axis=1)}
    return {"model": text}, columns, data


def change(rows: int, rng: np.random.Generator) -> Job:
    t = np.arange(1, rows + 1)
    y = rng.poisson(np.where(t <= 0.4 * rows, 4, 2))
    text = f"""
        k ~ discrete_uniform(1, {rows - 1})
        early ~ gamma(2, 0.5)
        late ~ gamma(2, 0.5)
        y ~ poisson(where(t <= k, early, late))"""
    return {"model": text}, {"t": t, "y": y}, {"N": rows, "y": y}


def classes(rows: int, rng: np.random.Generator) -> Job:
    people = rows // VISITS
    y = rng.choice([-2, 0, 2], people)[:, None] + rng.normal(size=(people, VISITS))
    text = """
        w[1:3] ~ dirichlet(4)
        mu[1:3] ~ normal(0, 3, ordered=true)
        sigma ~ half_normal(2)
        c[person] ~ categorical(w)
        y ~ normal(mu[c], sigma)"""
    columns = {"person": np.arange(people).repeat(VISITS), "y": y.ravel()}
    return {"model": text}, columns, {"P": people, "V": VISITS, "y": y}


def hyperprior(rows: int, rng: np.random.Generator) -> Job:
    design = rng.normal(size=(rows, 8))
    y = (rng.logistic(size=rows) < design @ rng.normal(0, 0.5, 8)).astype(int)
    columns = {f"x{at}": column for at, column in enumerate(design.T)}
    priors = {"b": "normal(0, tau)", "tau": "half_normal(1)", "Intercept": "normal(0, 2)"}
    model = {"formula": f"y ~ {' + '.join(columns)}", "family": "bernoulli", "priors": priors}
    return model, columns | {"y": y}, {"N": rows, "K": 8, "X": design, "y": y}


JOBS = {job.__name__: job for job in (occupancy, change, classes, hyperprior)}
SIZES = {"small": 120, "large": 2000}


def ours(workflow: Path) -> tuple[float, float]:
    study = prepare(workflow).study
    with RunContext(1, reuse=False) as context:
        start = time.process_time()
        fit = context.fit(study.models["m"], study.rows, "all rows")
        seconds = time.process_time() - start
    return least_ess(continuous_draws(fit)), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    options = parser.parse_args()
    print(f"{'model':12}{'rows':>6}{'our ESS':>9}{'seconds':>9}{'their ESS':>11}{'seconds':>9}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        inputs, workflow = Path(folder) / "data.json", Path(folder) / "workflow.yaml"
        for name in options.names or JOBS:
            for position, rows in enumerate(SIZES[size] for size in options.sizes):
                model, columns, data = JOBS[name](rows, np.random.default_rng(0))
                pd.DataFrame(columns).to_csv(Path(folder) / "data.csv", index=False)
                inputs.write_text(json.dumps(data, default=lambda array: array.tolist()))
                workflow.write_text(json.dumps({"data": "data.csv", "models": {"m": model}, "validation": "none"}))
                if not position:
                    ours(workflow)  # neither side's time includes compiling
                our_ess, our_time = ours(workflow)
                their_ess, their_time = theirs(PROGRAMS / f"{name}.stan", inputs, 1)
                ratio = our_ess / our_time / (their_ess / their_time)
                figures = f"{our_ess:9.0f}{our_time:9.2f}{their_ess:11.0f}{their_time:9.2f}{ratio:8.1f}"
                print(f"{name:12}{rows:6}{figures}", flush=True)


if __name__ == "__main__":
    with one_blas_thread():
        main()
