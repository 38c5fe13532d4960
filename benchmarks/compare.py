"""Time `bayeswf compare` beside ArviZ, as whole processes, on one simulated log-likelihood matrix.

    python benchmarks/compare.py [--observations 20000] [--repeats 3]

Both read the same file, once as .npy and once as ArviZ's own compressed netCDF. It fails unless the two give the same
elpd and bayeswf is at least 5 times as fast on the matrix.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from timing import Timing, timed

CHAINS, DRAWS = 4, 1000

WRITE = """
import sys, numpy as np, arviz as az
folder, chains, draws, count = sys.argv[1], *map(int, sys.argv[2:])
rng = np.random.default_rng(0)
y = rng.standard_t(7, count)
mu = rng.normal(y.mean(), y.std() / count**0.5, (chains, draws, 1))
sigma = y.std() * np.sqrt(count / rng.chisquare(count, (chains, draws, 1)))
values = -0.5 * ((y - mu) / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))
np.save(f"{folder}/fit.npy", values)
tree = az.from_dict({"posterior": {"mu": mu[..., 0]}, "log_likelihood": {"y": values}})
tree.to_netcdf(f"{folder}/fit.nc", encoding={"/log_likelihood": {"y": {"zlib": True}}})
"""

ARVIZ = """
import sys, numpy as np, arviz as az
if sys.argv[1].endswith(".npy"):
    print(az.loo(az.from_dict({"log_likelihood": {"y": np.load(sys.argv[1])}}), reff=1).elpd)
else:
    print(az.loo(az.from_netcdf(sys.argv[1])).elpd)
"""


def measure(*arguments: object) -> Timing:
    return timed([sys.executable, *map(str, arguments)])


def race(file: Path, repeats: int) -> tuple[float, float]:
    """The ratio of the best times, and the difference in elpd."""
    commands = ("-m", "bayeswf", "compare", file, "--format", "json"), ("-c", ARVIZ, file)
    rounds = [[measure(*command) for command in commands] for _ in range(repeats)]
    ours, theirs = map(min, zip(*rounds, strict=True))
    elpds = json.loads(ours.output)["validation"]["loo"]["models"]["fit"]["elpd"], float(theirs.output)
    for tool, timing, elpd in zip(("bayeswf", "ArviZ"), (ours, theirs), elpds, strict=True):
        print(f"{file.name:8} {tool:8} {timing.seconds:6.1f} s {timing.megabytes:6.0f} MB  elpd {elpd:.4f}")
    print(f"{file.name:8} {theirs.seconds / ours.seconds:.1f} times as fast", flush=True)
    return theirs.seconds / ours.seconds, abs(elpds[0] - elpds[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--observations", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure("-c", WRITE, scratch, CHAINS, DRAWS, options.observations)
        (ratio, gap), (_, netcdf_gap) = (race(Path(scratch, name), options.repeats) for name in ("fit.npy", "fit.nc"))
    return int(ratio < 5 or max(gap, netcdf_gap) > 0.01)


if __name__ == "__main__":
    sys.exit(main())
