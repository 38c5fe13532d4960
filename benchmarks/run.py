"""Time bayeswf beside its peers, each as a whole process, with 4 chains of 400 warm-up and 1,000 kept draws.

    python benchmarks/run.py --peer PYTHON [--rscript RSCRIPT] [--cmdstan FOLDER --lynx CSV] [JOB ...]

PYTHON has bambi, nutpie and h5netcdf. RSCRIPT has loo, rstanarm and lme4, whose VerbAgg data it supplies. CSV is the
lynx-hare data, with columns year, hare and lynx. A job whose peer is not given is passed over.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import jobs
import pandas as pd
import yaml
from timing import Timing, timed

HERE = Path(__file__).resolve().parent


def show(job: str, tool: str, timing: Timing, ess: float | None = None, notes: str = "") -> None:
    shown = "" if ess is None else f"{ess:.0f}"
    print(f"| {job} | {tool} | {timing.seconds:.2f} | {timing.megabytes:.0f} | {shown} | {notes} |", flush=True)


def scores(elpd: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.1f}" for name, value in sorted(elpd.items()))


@dataclass(frozen=True)
class Bench:
    """One job's scratch folder, in which each tool's cache starts empty."""

    folder: Path
    options: argparse.Namespace

    def command(self, *arguments: object) -> Timing:
        return timed([sys.executable, "-m", "bayeswf", *arguments], {"BAYESWF_CACHE_DIR": str(self.folder / "cache")})

    def ours(self, job: str, data: Path | pd.DataFrame, workflow: dict, reuse: bool = False) -> None:
        source = workflow.get("data", {}) | {"path": str(self.saved(data))}
        (self.folder / "job.yaml").write_text(yaml.safe_dump(workflow | {"data": source}))
        options = ["--out", self.folder / "run", *["--no-cache"] * (not reuse)]
        timing = self.command("run", self.folder / "job.yaml", *options)
        results = json.loads((self.folder / "run" / "results.json").read_text())
        ess = min(
            model["health"][key] for model in results["models"].values() for key in ("min_ess_bulk", "min_ess_tail")
        )
        last = [*results["validation"].values(), {"models": {}}][max(0, len(results["validation"]) - 1)]
        show(job, "bayeswf", timing, ess, scores({name: score["elpd"] for name, score in last["models"].items()}))

    def saved(self, data: Path | pd.DataFrame) -> Path:
        if isinstance(data, Path):
            return data.resolve()
        data.to_csv(self.folder / "data.csv", index=False)
        return self.folder / "data.csv"

    def peer(self, job: str, tool: str, argument: object, data: Path) -> None:
        program = {"rstanarm": self.options.rscript, "cmdstan": sys.executable}.get(tool, self.options.peer)
        if program:
            cache = self.folder / tool
            environment = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": str(cache / "numba")}
            timing = timed([program, next(HERE.glob(f"peers/with_{tool}.*")), argument, data], environment)
            found = json.loads(timing.output.splitlines()[-1])
            sampling = f"{found['sampling']:.1f} s of it sampling" if "sampling" in found else ""
            show(job, tool, timing, found["ess"], scores(found["elpd"]) or sampling)

    def script(self, name: str, *arguments: object) -> None:
        """A benchmark with a table of its own."""
        subprocess.run([sys.executable, HERE / name, *arguments], check=False)


def sleep(bench: Bench) -> None:
    for job, tools in (("LOO, empty cache", ["bambi", "pymc"]), ("LOO, warm cache", ["bambi", "pymc", "rstanarm"])):
        bench.ours(job, jobs.SLEEPSTUDY, jobs.SLEEP)
        for tool in tools:
            bench.peer(job, tool, "loo", jobs.SLEEPSTUDY)
    bench.ours("nothing changed", jobs.SLEEPSTUDY, jobs.SLEEP, reuse=True)
    run = bench.folder / "run"
    commands = {"--help": [], "validate": [bench.folder / "job.yaml"], "explain": [bench.folder / "job.yaml"]}
    for name, arguments in (commands | {"compare": [run], "predict": [run, jobs.SLEEPSTUDY], "report": [run]}).items():
        show(f"`{name}`", "bayeswf", bench.command(name, *arguments))
    bench.ours("LOO and 10-fold, warm", jobs.SLEEPSTUDY, jobs.SLEEP | {"validation": ["loo", "kfold"]})
    for tool in ("pymc", "bambi"):
        bench.peer("LOO and 10-fold, warm", tool, "kfold", jobs.SLEEPSTUDY)


def verbagg(bench: Bench) -> None:
    if bench.options.rscript:
        data = bench.folder / "verbagg.csv"
        data.write_text(timed([bench.options.rscript, "-e", "write.csv(lme4::VerbAgg, row.names = FALSE)"]).output)
        bench.ours("VerbAgg, empty cache", data, jobs.VERBAGG)
        bench.peer("VerbAgg, empty cache", "bambi", "verbagg", data)


def large(bench: Bench) -> None:
    data = bench.saved(jobs.varying_slopes(100_000, 1000))
    bench.ours("100,000 rows, empty cache", data, jobs.SLOPES)
    bench.peer("100,000 rows, empty cache", "pymc", "large", data)


def lynx(bench: Bench) -> None:
    if bench.options.lynx and bench.options.cmdstan:
        for job in ("lynx-hare, empty cache", "lynx-hare, warm cache"):
            bench.ours(job, bench.options.lynx, jobs.LYNX | {"data": {"time": "year"}})
        bench.peer("lynx-hare, empty cache", "cmdstan", bench.options.cmdstan, bench.options.lynx)


def shapes(bench: Bench) -> None:
    for job, (data, workflow) in jobs.other_shapes().items():
        bench.ours(job, data, workflow)


def growth(bench: Bench) -> None:
    many = {"models": {f"m{k}": jobs.LINES["hierarchical"] for k in range(10)}}
    for job, rows, groups, more in (
        ("2,000 rows, 20 groups, empty cache", 2000, 20, {}),
        ("2,000 rows, 20 groups", 2000, 20, {}),
        ("10 times the rows", 20_000, 20, {}),
        ("10 times the rows and groups", 20_000, 200, {}),
        ("10 times the models", 2000, 20, many),
        ("5-fold", 2000, 20, {"validation": {"kfold": {"k": 5}}}),
        ("50-fold", 2000, 20, {"validation": {"kfold": {"k": 50}}}),
    ):
        bench.ours(job, jobs.varying_slopes(rows, groups), jobs.SLOPES | more)


def parts(bench: Bench) -> None:
    bench.script("psis.py")
    bench.script("compare.py", "--repeats", "1")
    bench.script("lgo.py")
    if bench.options.peer:
        bench.script("sbc.py", "--peer", bench.options.peer)


JOBS = {job.__name__: job for job in (sleep, verbagg, large, lynx, shapes, growth, parts)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", choices=[*JOBS, []], metavar="JOB", help=", ".join(JOBS))
    for option in ("--peer", "--rscript", "--cmdstan", "--lynx"):
        parser.add_argument(option, type=Path)
    options = parser.parse_args()
    print("| job | tool | seconds | MB | least ESS | elpd |\n|---|---|---|---|---|---|", flush=True)
    for name in options.jobs or JOBS:
        with tempfile.TemporaryDirectory() as folder:
            JOBS[name](Bench(Path(folder), options))


if __name__ == "__main__":
    main()
