"""Time PSIS-LOO alone on a simulated matrix in memory, r_eff included, beside ArviZ and, if installed, R's loo.

    python benchmarks/psis.py [--observations 20000] [--threads 2]

It fails unless bayeswf gives the same elpd, and is at least 10 times as fast as the faster of the others.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np

from bayeswf.evaluate.validation import score_matrix

CHAINS, DRAWS = 4, 1000

R_LOO = """
a <- commandArgs(TRUE); shape <- as.integer(a[2:4]); cores <- as.integer(a[5])
x <- array(readBin(a[1], "double", prod(shape)), shape)
seconds <- system.time(fit <- loo::loo(x, r_eff = loo::relative_eff(exp(x), cores = cores), cores = cores))
cat(seconds[["elapsed"]], sprintf("%.4f", fit$estimates["elpd_loo", 1]))
"""


def timed(elpd: Callable[[], float]) -> tuple[float, float]:
    start, value = time.perf_counter(), elpd()
    return time.perf_counter() - start, value


def r_loo(log_lik: np.ndarray, threads: int) -> tuple[float, float]:
    with tempfile.NamedTemporaryFile() as file:
        log_lik.tofile(file.name)
        command = ["Rscript", "-e", R_LOO, file.name, *map(str, (DRAWS, CHAINS, len(log_lik), threads))]
        seconds, elpd = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()
    return float(seconds), float(elpd)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--observations", type=int, default=20_000)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    rng, count, size = np.random.default_rng(0), options.observations, CHAINS * DRAWS
    y = rng.standard_t(7, (count, 1))
    mu, sigma = rng.normal(y.mean(), y.std() / count**0.5, size), y.std() * np.sqrt(count / rng.chisquare(count, size))
    log_lik = -0.5 * ((y - mu) / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))
    by_chain = {"y": log_lik.T.reshape(CHAINS, DRAWS, count)}
    tree = az.from_dict({"posterior": {"mu": mu.reshape(CHAINS, DRAWS)}, "log_likelihood": by_chain})

    with ThreadPoolExecutor(options.threads) as pool:
        ours = timed(lambda: score_matrix("m", log_lik.__getitem__, count, size, CHAINS, spread=pool.map)[0].elpd)
    peers = {"ArviZ": timed(lambda: az.loo(tree).elpd)}
    if shutil.which("Rscript"):
        peers["R loo"] = r_loo(log_lik, options.threads)
    for tool, (seconds, elpd) in {"bayeswf": ours, **peers}.items():
        print(f"{tool:8} {seconds:6.2f} s  {seconds / ours[0]:5.1f}x  elpd {elpd:.3f}")
    return all(seconds >= 10 * ours[0] and abs(elpd - ours[1]) < 0.01 for seconds, elpd in peers.values())


if __name__ == "__main__":
    sys.exit(not main())
