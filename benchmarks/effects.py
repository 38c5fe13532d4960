"""The CPU time and peak memory of effects over many rows: python benchmarks/effects.py [ROWS]

The model is a logistic one with a continuous predictor and 200 groups, so that no two rows are equal. It is fitted to
2,000 simulated rows, and its effects are averaged over ROWS further ones. The last job has only labels, as a census
has.
"""

import sys
import time
import tracemalloc

import numpy as np
import pandas as pd
from scipy.special import expit

import bayeswf


def simulated(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    clinic, risk, treated = rng.integers(200, size=rows), rng.normal(size=rows), rng.integers(2, size=rows)
    cured = rng.random(rows) < expit(np.sin(clinic) - risk + treated)
    return pd.DataFrame({"clinic": clinic, "risk": risk, "treated": treated, "cured": cured.astype(int)})


def main(rows: int) -> None:
    rng = np.random.default_rng(0)
    models = {"m": {"formula": "cured ~ treated + risk + (1 | clinic)", "family": "bernoulli"}}
    run = bayeswf.run_workflow({"data": simulated(2000, rng), "models": models, "validation": "none"})
    people = simulated(rows, rng)
    jobs = {
        "a contrast": lambda: bayeswf.estimate_effects(run, "treated", data=people),
        "a slope and a curve": lambda: bayeswf.estimate_effects(run, "risk", data=people),
        "a contrast over rows that repeat": lambda: bayeswf.estimate_effects(
            run, "treated", data=people, at={"risk": 0}
        ),
    }
    for name, job in jobs.items():
        start = time.process_time()
        job()
        seconds = time.process_time() - start
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{name}, {rows:,} rows: {seconds:.1f} CPU seconds, {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
