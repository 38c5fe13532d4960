"""Effective draws a second on Stan programs of different shapes: our sampler against stanli's own.

    python benchmarks/stan.py [--seeds 3] [NAME ...]

Both run the same program on the same data, with four chains, their own defaults and all the cores. The time is that of
the processors, for the fit with its R-hat and ESS. Ours includes pilot runs, the search for modes and any remedies.
The draws are the least bulk ESS of any parameter. The data are simulated, but for the schools and the sleep study.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import stanli

from bayeswf.core.cores import one_blas_thread
from bayeswf.run.context import RunContext
from bayeswf.run.runner import prepare
from bayeswf.stats.diagnostics import summarise

HERE = Path(__file__).parent
CHAINS = 4


def data_sets() -> dict[str, dict]:
    rng, sleep = np.random.default_rng(0), pd.read_csv(HERE.parent / "workflows" / "data" / "sleepstudy.csv")
    design = 3 + rng.normal(size=(1000, 1)) + 0.5 * rng.normal(size=(1000, 10))
    person, item, x = np.repeat(np.arange(100), 20), np.tile(np.arange(20), 100), np.sort(rng.uniform(0, 10, 40))
    odds = 1.2 * rng.normal(size=100)[person] + rng.normal(size=20)[item]
    schools = {"N": 8, "y": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18]}
    return {
        "regression": {"N": 1000, "K": 10, "X": design, "y": design @ rng.normal(size=10) + rng.normal(0, 2, 1000)},
        "schools": schools,
        "funnel": schools,
        "slopes": {"N": 180, "J": 18, "g": sleep.Subject.factorize()[0] + 1, "x": sleep.Days, "y": sleep.Reaction},
        "items": {"N": 2000, "J": 100, "K": 20, "person": person + 1, "item": item + 1}
        | {"y": (rng.logistic(size=2000) < odds).astype(int)},
        "walk": {"N": 200, "y": rng.poisson(np.exp(3 + np.cumsum(rng.normal(0, 0.15, 200))))},
        "mixture": {"N": 300, "y": np.where(rng.random(300) < 0.4, rng.normal(-2, 1, 300), rng.normal(2, 1.3, 300))},
        "process": {"N": 40, "x": x, "y": np.sin(x) + rng.normal(0, 0.3, 40)},
    }


def least_ess(draws: np.ndarray) -> float:
    return float(summarise(draws[np.ptp(draws, axis=1) > 1e-12], CHAINS)["ess_bulk"].min())


def ours(workflow: Path, seed: int) -> tuple[float, float]:
    study = prepare(workflow).study
    with RunContext(seed, reuse=False) as context:
        start = time.process_time()
        fit = context.fit(study.models["m"], study.rows, "all rows")
        seconds = time.process_time() - start
    return least_ess(np.array(list(fit.parameters(defined=False).values()))), seconds


def theirs(program: Path, data: Path, seed: int) -> tuple[float, float]:
    model = stanli.Model(stan_file=program, data=data)
    start = time.process_time()
    fit = model.sample(chains=CHAINS, seed=seed, refresh=0)
    fit.summary()
    seconds = time.process_time() - start
    return least_ess(np.array([fit[name] for name in model.constrained_names])), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    options, sets, ratios = parser.parse_args(), data_sets(), []
    print(f"{'program':12}{'our ESS':>9}{'seconds':>9}{'their ESS':>11}{'seconds':>9}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        data, workflow = Path(folder) / "data.json", Path(folder) / "workflow.yaml"
        for name in options.names or sets:
            program = (HERE / "programs" / f"{name}.stan").resolve()
            data.write_text(json.dumps(sets[name], default=lambda array: array.tolist()))
            model = {"stan": str(program), "inputs": "data.json"}
            workflow.write_text(json.dumps({"models": {"m": model}, "validation": "none"}))
            if not ratios:
                ours(workflow, 0)  # imports and the compiled hand-off are paid for once, and not by a program
            runs = [(*ours(workflow, seed), *theirs(program, data, seed)) for seed in range(1, options.seeds + 1)]
            our_ess, our_time, their_ess, their_time = np.mean(runs, axis=0)
            ratios.append(our_ess / our_time / (their_ess / their_time))
            print(f"{name:12}{our_ess:9.0f}{our_time:9.2f}{their_ess:11.0f}{their_time:9.2f}{ratios[-1]:8.1f}")
    print(f"least ratio {min(ratios):.1f}, median {statistics.median(ratios):.1f}")


if __name__ == "__main__":
    with one_blas_thread():
        main()
