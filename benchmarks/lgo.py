"""Time leave-group-out from one fit beside `exact: true`, as whole processes, on simulated groups of ten rows.

    python benchmarks/lgo.py [--groups 60] [--family normal|poisson]

Compiled code is cached and fits are not reused. It fails unless the scores agree within their Monte Carlo error and the
one fit is at least 3 times as fast.
"""

import argparse
import json
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import timed

WORKFLOW = """
data: data.csv
models:
  slopes:
    formula: y ~ x + (x | group)
    family: {family}
validation:
  - lgo: {{group: group, exact: {exact}}}
"""


def simulate(path: Path, groups: int, family: str) -> None:
    rng = np.random.default_rng(0)
    group, x = np.repeat(np.arange(groups), 10), rng.normal(size=10 * groups)
    mean = rng.normal(1, 0.6, groups)[group] + rng.normal(0.4, 0.3, groups)[group] * x
    y = rng.poisson(np.exp(mean)) if family == "poisson" else rng.normal(mean, 0.7)
    np.savetxt(path, np.column_stack([group, x, y]), "%.5g", ",", header="group,x,y", comments="")


def measure(folder: Path, family: str, exact: bool) -> tuple[float, dict]:
    path = folder / "workflow.yaml"
    path.write_text(WORKFLOW.format(family=family, exact=json.dumps(exact)))
    command = [sys.executable, "-m", "bayeswf", "run", path, "--no-cache", "--format", "json", "--out", folder / "run"]
    timing = timed(command, {"BAYESWF_CACHE_DIR": str(folder / "cache")})
    return timing.seconds, json.loads(timing.output)["validation"]["lgo"]["models"]["slopes"]


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", type=int, default=60)
    parser.add_argument("--family", choices=["normal", "poisson"], default="normal")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        simulate(Path(scratch, "data.csv"), options.groups, options.family)
        _compiling, quick, exact = (measure(Path(scratch), options.family, exact) for exact in (False, False, True))
    for name, (seconds, score) in {"one fit": quick, "exact": exact}.items():
        print(
            f"{name:8} {seconds:6.1f} s  elpd {score['elpd']:.2f}, mcse {score['mcse']:.2f}, {score['refits']} refits"
        )
    agree = abs(quick[1]["elpd"] - exact[1]["elpd"]) < 4 * math.hypot(quick[1]["mcse"], exact[1]["mcse"])
    return agree and exact[0] >= 3 * quick[0]


if __name__ == "__main__":
    sys.exit(not main())
