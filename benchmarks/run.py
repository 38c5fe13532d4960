"""Time bayeswf beside its peers, each as a whole process, with 4 chains of 400 warm-up and 1,000 kept draws.

    python benchmarks/run.py --rscript RSCRIPT [--repeats 3] [JOB ...]

With no JOB it runs those of the main table, from `cold` to `report`. stanli, ArviZ and PyMC run in this Python. RSCRIPT
has lme4, which also supplies the data of verbagg, grouseticks and insteval; `--insteval CSV` gives the last as a file.
Further peers run if they are given: a PYTHON with bambi and nutpie, `--rstanarm`, and CmdStan with the lynx-hare data,
whose columns are year, hare and lynx.

"Warm" means that compiled code is cached, and that no fit, score or run folder is reused. Each row is the quickest of
its repeats, and its last column is its time over that of the first row of its job.
"""

import argparse
import json
import os
import shutil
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
HEADER = "job", "tool", "seconds", "CPU seconds", "MB", "least ESS", "elpd", "times the first"


def scores(elpd: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.1f}" for name, value in sorted(elpd.items()))


@dataclass
class Bench:
    """One job's scratch folder, in which each tool's cache starts empty, and the job's first row."""

    folder: Path
    options: argparse.Namespace
    first: tuple[Timing, float | None] | None = None

    def show(self, job: str, tool: str, timing: Timing, ess: float | None = None, notes: str = "") -> None:
        self.first = self.first or (timing, ess)
        first, first_ess = self.first
        ratio = f"{timing.seconds / first.seconds:.2f}"
        if ess and first_ess and tool != "bayeswf":
            ratio += f"; {timing.seconds / ess / (first.seconds / first_ess):.1f} for equal ESS"
        figures = f"{timing.seconds:.2f} | {timing.cpu_seconds:.2f} | {timing.megabytes:.0f}"
        print(f"| {job} | {tool} | {figures} | {'' if ess is None else round(ess)} | {notes} | {ratio} |", flush=True)

    def command(self, *arguments: object, cleared: tuple[str, ...] = (), repeats: int | None = None) -> Timing:
        """The folders in `cleared` are removed before each repeat. It exits if a fit is unreliable."""
        timings = []
        for _ in range(repeats or self.options.repeats):
            for name in cleared:
                shutil.rmtree(self.folder / name, ignore_errors=True)
            cache = {"BAYESWF_CACHE_DIR": str(self.folder / "cache")}
            timings.append(timed([sys.executable, "-m", "bayeswf", *arguments], cache))
        return min(timings)

    def run(self, data: Path | pd.DataFrame, workflow: dict) -> list[object]:
        """The arguments that run this workflow."""
        source = workflow.get("data", {}) | {"path": str(self.saved(data))}
        (self.folder / "job.yaml").write_text(yaml.safe_dump(workflow | {"data": source}, sort_keys=False))
        return ["run", self.folder / "job.yaml", "--out", self.folder / "run"]

    def ours(self, job: str, data: Path | pd.DataFrame, workflow: dict, warm: bool = False) -> None:
        arguments = self.run(data, workflow)
        if warm:
            self.command(*arguments, repeats=1)
        timing = self.command(*arguments, "--no-cache", cleared=("run",) if warm else ("run", "cache"))
        results = json.loads((self.folder / "run" / "results.json").read_text())
        healths = [model["health"] for model in results["models"].values()]
        ess = min(health[key] for health in healths for key in ("min_ess_bulk", "min_ess_tail"))
        last = next(reversed(results["validation"].values()), {"models": {}})
        self.show(job, "bayeswf", timing, ess, scores({name: score["elpd"] for name, score in last["models"].items()}))

    def saved(self, data: Path | pd.DataFrame) -> Path:
        if isinstance(data, Path):
            return data.resolve()
        data.to_csv(self.folder / "data.csv", index=False)
        return self.folder / "data.csv"

    def from_lme4(self, name: str) -> Path:
        if not self.options.rscript:
            sys.exit(f"The data of {name} come from lme4: give --rscript, or choose other jobs.")
        path = self.folder / f"{name}.csv"
        path.write_text(timed([self.options.rscript, HERE / "peers/lme4_data.R", name]).output)
        return path

    def peers(self, job: str, tools: list[str], argument: object, data: Path) -> None:
        """Those that compile do so afresh in the first repeat, and only there."""
        options = self.options
        programs = {"lme4": options.rscript, "rstanarm": options.rstanarm and options.rscript, "bambi": options.bambi}
        for tool in tools:
            if program := programs.get(tool, sys.executable):
                cache = self.folder / tool
                environment = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": str(cache / "numba")}
                command = [program, next(HERE.glob(f"peers/with_{tool}.*")), argument, data]
                timing = min(timed(command, environment) for _ in range(options.repeats))
                found = json.loads(timing.output.splitlines()[-1])
                sampling = f"{found['sampling']:.1f} s of it sampling" if "sampling" in found else ""
                self.show(job, tool, timing, found["ess"], scores(found["elpd"]) or sampling)

    def script(self, name: str, *arguments: object) -> None:
        """A benchmark with a table of its own."""
        subprocess.run([sys.executable, HERE / name, *arguments], check=False)


def cold(bench: Bench) -> None:
    bench.ours(job := "three sleep-study models, empty cache", jobs.SLEEPSTUDY, jobs.SLEEP)
    bench.peers(job, ["stanli", "rstanarm"], "loo", jobs.SLEEPSTUDY)


def warm(bench: Bench) -> None:
    bench.ours(job := "the same, warm", jobs.SLEEPSTUDY, jobs.SLEEP, warm=True)
    bench.peers(job, ["stanli", "bambi"], "loo", jobs.SLEEPSTUDY)


def kfold(bench: Bench) -> None:
    workflow = jobs.SLEEP | {"validation": ["loo", {"kfold": {"k": 10}}]}
    bench.ours(job := "the same with 10-fold, warm", jobs.SLEEPSTUDY, workflow, warm=True)
    bench.peers(job, ["stanli", "bambi"], "kfold", jobs.SLEEPSTUDY)


def verbagg(bench: Bench) -> None:
    bench.ours(job := "VerbAgg", data := bench.from_lme4("verbagg"), jobs.VERBAGG)
    bench.peers(job, ["stanli", "bambi"], "verbagg", data)


def grouseticks(bench: Bench) -> None:
    bench.ours(job := "grouseticks", data := bench.from_lme4("grouseticks"), jobs.GROUSETICKS)
    bench.peers(job, ["stanli"], "grouseticks", data)


def insteval(bench: Bench) -> None:
    data = bench.options.insteval or bench.from_lme4("insteval")
    bench.ours(job := "InstEval, 73,421 rows", data, jobs.INSTEVAL)
    bench.peers(job, ["lme4"], "insteval", data)


def large(bench: Bench) -> None:
    data = bench.saved(jobs.varying_slopes(100_000, 1000))
    bench.ours(job := "100,000 rows, varying slopes", data, jobs.SLOPES)
    bench.peers(job, ["pymc"], "large", data)


def predictors(bench: Bench) -> None:
    for count in (50, 500):
        bench.ours(f"{count} predictors, 5,000 rows", *jobs.predictors(count))


def groups(bench: Bench) -> None:
    for count in (2000, 20_000):
        bench.ours(f"{count:,} groups of 5, varying slopes", jobs.varying_slopes(5 * count, count), jobs.SLOPES)


def report(bench: Bench) -> None:
    bench.command(*bench.run(jobs.SLEEPSTUDY, jobs.SLEEP), repeats=1)
    bench.show("`report` of the three sleep-study models", "bayeswf", bench.command("report", bench.folder / "run"))


def commands(bench: Bench) -> None:
    bench.command(*(again := bench.run(jobs.SLEEPSTUDY, jobs.SLEEP)), repeats=1)
    bench.show("`run` with nothing changed", "bayeswf", bench.command(*again))
    workflow, run = bench.folder / "job.yaml", bench.folder / "run"
    for arguments in (["--help"], ["validate", workflow], ["compare", run], ["predict", run, jobs.SLEEPSTUDY]):
        bench.show(f"`{arguments[0]}`", "bayeswf", bench.command(*arguments))


def lynx(bench: Bench) -> None:
    if not (bench.options.lynx and bench.options.cmdstan):
        sys.exit("The lynx-hare job needs --lynx and --cmdstan.")
    for job, is_warm in (("lynx-hare, empty cache", False), ("lynx-hare, warm", True)):
        bench.ours(job, bench.options.lynx, jobs.LYNX | {"data": {"time": "year"}}, is_warm)
    bench.peers("lynx-hare, empty cache", ["cmdstan"], bench.options.cmdstan, bench.options.lynx)


def shapes(bench: Bench) -> None:
    for job, (data, workflow) in jobs.other_shapes().items():
        bench.first = None
        bench.ours(job, data, workflow)


def repairs(bench: Bench) -> None:
    workflow = yaml.safe_load(jobs.THEOPH.read_text())
    data = jobs.THEOPH.parent / workflow["data"]["path"]
    bench.ours("theophylline, two ODE models, fits alone, warm", data, workflow | {"validation": "none"}, warm=True)
    bench.ours("with LOO and its repairs", data, workflow, warm=True)


def bins(bench: Bench) -> None:
    data, formula = bench.saved(jobs.counts()), "y ~ x + (1 | g)"
    poisson = {"poisson": {"formula": formula, "family": "poisson"}}
    bench.ours("a Poisson model of 5,000 rows", data, {"models": poisson})
    for family in ("normal", "student_t"):
        binned = {family: {"formula": formula, "family": family}}
        bench.ours(f"with a {family} model on unit bins", data, {"models": poisson | binned})


def growth(bench: Bench) -> None:
    many = {"models": {f"m{k}": jobs.LINES["hierarchical"] for k in range(10)}}
    for job, rows, count, more in (
        ("2,000 rows, 20 groups", 2000, 20, {}),
        ("10 times the rows", 20_000, 20, {}),
        ("10 times the rows and groups", 20_000, 200, {}),
        ("10 times the models", 2000, 20, many),
        ("5-fold", 2000, 20, {"validation": {"kfold": {"k": 5}}}),
        ("50-fold", 2000, 20, {"validation": {"kfold": {"k": 50}}}),
    ):
        bench.ours(job, jobs.varying_slopes(rows, count), jobs.SLOPES | more)


def parts(bench: Bench) -> None:
    bench.script("psis.py")
    bench.script("scoring.py")
    bench.script("threads.py")
    bench.script("compare.py", "--repeats", "1")
    bench.script("lgo.py")
    if bench.options.bambi:
        bench.script("sbc.py", "--peer", bench.options.bambi)


TABLE = cold, warm, kfold, verbagg, grouseticks, insteval, large, predictors, groups, report
JOBS = {job.__name__: job for job in (*TABLE, commands, lynx, shapes, repairs, bins, growth, parts)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", choices=[*JOBS, []], metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--rstanarm", action="store_true", help="RSCRIPT has rstanarm and loo too")
    files = {"rscript": "RSCRIPT", "insteval": "CSV", "bambi": "PYTHON", "cmdstan": "FOLDER", "lynx": "CSV"}
    for option, kind in files.items():
        parser.add_argument(f"--{option}", type=Path, metavar=kind)
    options = parser.parse_args()

    # An installed package has its byte code, and without it every process would time Python's compiler.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options)
        bench.command(*bench.run(jobs.SLEEPSTUDY, jobs.SLEEP), repeats=1)
        if "report" in (options.jobs or JOBS):
            bench.command("report", bench.folder / "run", repeats=1)
    timed([sys.executable, "-c", "import stanli, arviz_stats.base"])

    print(f"| {' | '.join(HEADER)} |\n|{'---|' * len(HEADER)}", flush=True)
    failures = 0
    for job in [JOBS[name] for name in options.jobs] or TABLE:
        with tempfile.TemporaryDirectory() as folder:
            try:
                job(Bench(Path(folder), options))
            except SystemExit as failure:
                print(f"{job.__name__} failed: {failure}", file=sys.stderr, flush=True)
                failures += 1
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
