"""Time SBC of the varying-intercept sleep-study model beside as many Bambi fits, extrapolated from a few.

    python benchmarks/sbc.py --peer PYTHON_WITH_BAMBI [--simulations 200] [--peer-fits 10]

bayeswf is timed as a whole process with an empty cache. Bambi samples with nutpie, at the two chains of 500 draws that
bayeswf's SBC starts with; its imports and its first fit are not counted. It fails unless SBC passes in under a tenth of
Bambi's time.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from timing import timed

DATA = Path(__file__).resolve().parents[1] / "workflows" / "data" / "sleepstudy.csv"
WORKFLOW = """
data: {data}
models:
  intercepts:
    formula: Reaction ~ Days + (1 | Subject)
    priors:
      Intercept: normal(250, 100)
      b_Days: normal(0, 50)
      sd: half_normal(50)
      sigma: half_normal(50)
checks:
  - sbc: {{simulations: {simulations}}}
validation: none
"""
PEER = """
import json, sys, time
import bambi, numpy, pandas

data, rng = pandas.read_csv(sys.argv[1]), numpy.random.default_rng(0)
subject, scale = pandas.factorize(data.Subject)[0], bambi.Prior("HalfNormal", sigma=50)
priors = {
    "Intercept": bambi.Prior("Normal", mu=250, sigma=100),
    "Days": bambi.Prior("Normal", mu=0, sigma=50),
    "1|Subject": bambi.Prior("Normal", mu=0, sigma=scale),
    "sigma": scale,
}

def fit():
    mean = rng.normal(250, 100) + rng.normal(0, 50) * data.Days + rng.normal(0, abs(rng.normal(0, 50)), 18)[subject]
    fake = data.assign(Reaction=rng.normal(mean, abs(rng.normal(0, 50))))
    model = bambi.Model("Reaction ~ Days + (1 | Subject)", fake, priors=priors, center_predictors=False)
    model.fit(draws=500, tune=250, chains=2, inference_method="nutpie", progressbar=False, random_seed=1)

fit()
wall, cpu = time.perf_counter(), time.process_time()
for _ in range(int(sys.argv[2])):
    fit()
print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu]))
"""


def ours(simulations: int) -> tuple[float, float, dict]:
    """Seconds on the clock and on the processors, and the check."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "workflow.yaml"
        path.write_text(WORKFLOW.format(data=json.dumps(str(DATA)), simulations=simulations))
        command = [sys.executable, "-m", "bayeswf", "run", path, "--format", "json", "--out", Path(folder) / "run"]
        timing = timed(command, {"BAYESWF_CACHE_DIR": str(Path(folder) / "cache")})
    return timing.seconds, timing.cpu_seconds, json.loads(timing.output)["models"]["intercepts"]["checks"]["sbc"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--peer-fits", type=int, default=10)
    arguments = parser.parse_args()
    wall, cpu, check = ours(arguments.simulations)
    print(f"bayeswf  {wall:6.1f} s, {cpu:6.1f} CPU s  {check['fits']}  {check['summary']}", flush=True)
    command = [arguments.peer, "-c", PEER, DATA, str(arguments.peer_fits)]
    output = timed(command).output.splitlines()[-1]
    peer_wall, peer_cpu = (each * arguments.simulations / arguments.peer_fits for each in json.loads(output))
    print(f"Bambi    {peer_wall:6.1f} s, {peer_cpu:6.1f} CPU s, from {arguments.peer_fits} fits")
    print(f"ratio    {wall / peer_wall:6.3f}    {cpu / peer_cpu:6.3f}")
    return int(not check["passed"] or wall > peer_wall / 10)


if __name__ == "__main__":
    sys.exit(main())
