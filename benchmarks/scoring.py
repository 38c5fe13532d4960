"""Time the LOO of a large fit, compiled and in NumPy: `python benchmarks/scoring.py [--rows 100000] [FAMILY ...]`.

The model has two slopes and two crossed effects, on simulated data. Its 4,000 draws are simulated too, close together
as those of a large fit are, so that nothing is sampled. NumPy scores a twentieth of the rows, and is scaled up.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from bayeswf.core.cores import available_cores, one_blas_thread
from bayeswf.evaluate.validation import score_matrix
from bayeswf.run.runner import prepare
from bayeswf.stats import elpd

CHAINS, DRAWS, NUMPY_SHARE = 4, 4000, 20
RESPONSES = {
    "normal": lambda rng, rows: rng.normal(size=rows),
    "student_t": lambda rng, rows: rng.normal(size=rows),
    "bernoulli": lambda rng, rows: rng.integers(2, size=rows),
    "poisson": lambda rng, rows: rng.poisson(2, rows),
    "neg_binomial": lambda rng, rows: rng.poisson(2, rows),
    "beta": lambda rng, rows: rng.beta(2, 3, rows),
    "ordered_logistic": lambda rng, rows: rng.integers(5, size=rows),
}


def simulated_draws(family: str, rows: int):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=rows), "z": rng.normal(size=rows), "y": RESPONSES[family](rng, rows)}
    data |= {"g": rng.integers(1000, size=rows), "h": rng.integers(300, size=rows)}
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(data).to_csv(Path(folder, "data.csv"), index=False)
        model = f"{{formula: y ~ x + z + (1 | g) + (1 | h), family: {family}}}"
        Path(folder, "w.yaml").write_text(f"data: data.csv\nmodels:\n  m: {model}")
        study = prepare(Path(folder, "w.yaml")).study
    density = study.models["m"].density_on(study.rows)
    return density.unfold(rng.normal(0, 0.02, (density.size, DRAWS)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", choices=[*RESPONSES, []])
    parser.add_argument("--rows", type=int, default=100_000)
    options = parser.parse_args()
    print("| family | seconds | CPU seconds | CPU seconds in NumPy | largest difference in elpd or k |")
    print("|---|---|---|---|---|")
    for family in options.families or RESPONSES:
        draws = simulated_draws(family, options.rows)
        start, cpu = time.perf_counter(), time.process_time()
        with one_blas_thread(), ThreadPoolExecutor(available_cores()) as pool:
            found = score_matrix("m", draws.log_lik, options.rows, DRAWS, CHAINS, spread=pool.map)[0].pointwise
        compiled = f"{time.perf_counter() - start:.1f} | {time.process_time() - cpu:.1f}"
        cpu, count, log_lik = time.process_time(), options.rows // NUMPY_SHARE, draws.model.program.log_lik
        with one_blas_thread():
            pieces = np.array_split(np.arange(count), count // 64 + 1)
            parts = [elpd.leave_out(draws.compute([log_lik], rows)[0], CHAINS)[0] for rows in pieces]
        plain, exact = NUMPY_SHARE * (time.process_time() - cpu), elpd.Estimates.join(parts)
        gap = np.abs([exact.elpd - found.elpd[:count], exact.k - found.pareto_k[:count]]).max()
        print(f"| {family} | {compiled} | {plain:.1f} | {gap:.0e} |", flush=True)


if __name__ == "__main__":
    main()
