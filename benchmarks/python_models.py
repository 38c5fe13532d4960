"""Three PyMC models of the sleep study under LOO: with an empty cache, unchanged, and after the data have changed.

python benchmarks/python_models.py
"""

import sys
import tempfile
from pathlib import Path

from timing import timed

DATA = Path(__file__).parents[1] / "workflows" / "data" / "sleepstudy.csv"
WORKFLOW = """data: sleepstudy.csv
models:
  line: {python: "models.py:line"}
  intercepts: {python: "models.py:intercepts"}
  slopes: {python: "models.py:slopes"}
"""
MODELS = """
import pandas as pd
import pymc as pm


def line(data):
    with pm.Model() as model:
        mean = pm.Normal("alpha", 250, 100) + pm.Normal("beta", 0, 50) * data["Days"].to_numpy()
        pm.Normal("Reaction", mean, pm.HalfNormal("sigma", 50), observed=data["Reaction"])
    return model


def intercepts(data):
    who, subjects = pd.factorize(data["Subject"], sort=True)
    with pm.Model(coords={"subject": subjects}) as model:
        a = pm.Normal("a", pm.Normal("alpha", 250, 100), pm.HalfNormal("tau", 50), dims="subject")
        mean = a[who] + pm.Normal("beta", 0, 50) * data["Days"].to_numpy()
        pm.Normal("Reaction", mean, pm.HalfNormal("sigma", 50), observed=data["Reaction"])
    return model


def slopes(data):
    who, subjects = pd.factorize(data["Subject"], sort=True)
    with pm.Model(coords={"subject": subjects}) as model:
        a = pm.Normal("a", pm.Normal("alpha", 250, 100), pm.HalfNormal("tau_a", 50), dims="subject")
        b = pm.Normal("b", pm.Normal("beta", 0, 50), pm.HalfNormal("tau_b", 20), dims="subject")
        mean = a[who] + b[who] * data["Days"].to_numpy()
        pm.StudentT("Reaction", nu=4, mu=mean, sigma=pm.HalfNormal("sigma", 50), observed=data["Reaction"])
    return model
"""


def main() -> None:
    lines = DATA.read_text().splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "models.py").write_text(MODELS)
        (folder / "workflow.yaml").write_text(WORKFLOW)
        command = [sys.executable, "-m", "bayeswf", "run", folder / "workflow.yaml", "--out", folder / "run"]
        for label, rows in [("empty cache", lines), ("unchanged", lines), ("one subject fewer", lines[:-10])]:
            (folder / "sleepstudy.csv").write_text("".join(rows))
            timing = timed(command, {"BAYESWF_CACHE_DIR": str(folder / "cache")})
            print(f"{label:18} {timing.seconds:6.1f} s, {timing.cpu_seconds:6.1f} s of processor time")


if __name__ == "__main__":
    main()
