"""bayeswf from Python. The command line calls these same functions; they print nothing and raise InputError."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from bayeswf import arguments
from bayeswf.core.cores import available_cores, one_blas_thread
from bayeswf.core.errors import InputError, Place
from bayeswf.core.results import Results
from bayeswf.evaluate import outcome
from bayeswf.store import results_file

if TYPE_CHECKING:
    from numpy import ndarray
    from pandas import DataFrame
    from xarray import DataArray, DataTree

    from bayeswf.run.context import Progress
    from bayeswf.run.effects.answers import Effects
    from bayeswf.run.finished import Run
    from bayeswf.run.predict import Prediction
    from bayeswf.run.runner import Prepared

type PathLike = str | os.PathLike[str]
type Fit = PathLike | Run | Results | DataTree | DataArray | ndarray | DataFrame
type Fits = Fit | Mapping[str, Fit] | Sequence[Fits]
type Names = str | Collection[str]


def run_workflow(
    workflow: PathLike | Mapping[str, object],
    *,
    out: PathLike | None = None,
    models: Names = (),
    seed: int | None = None,
    jobs: int | None = None,
    cache: bool = True,
    scheduler: str | None = None,
    baseline: "PathLike | Run | Results | None" = None,
    allow_removed: Names = (),
    allow_missing_baseline: bool = False,
    progress: "Callable[[Progress], None] | None" = None,
) -> "Run":
    """Fit, check and compare a workflow's models, and apply its gate. A run folder is saved only if `out` is given.

    A workflow that is a dict may have a DataFrame, a DataTree or an array where a file would have their paths.
    """
    from bayeswf.evaluate import gate
    from bayeswf.run import runner, saved
    from bayeswf.workflow import written

    source: Path | written.Written
    if isinstance(workflow, Mapping):
        source = written.write(workflow)
    else:
        source = arguments.path("workflow", workflow, "a path or a dict")
    out, allow_removed = arguments.optional_path("out", out), arguments.names("allow_removed", allow_removed)
    seed, jobs = arguments.whole("seed", seed, 0), arguments.whole("jobs", jobs, 1)
    scheduler = arguments.text("scheduler", scheduler)
    if progress is not None and not callable(progress):
        arguments.refuse("progress", progress, "a function")
    old = _baseline(baseline, allow_missing_baseline)
    prepared = runner.prepare(source, arguments.names("models", models))
    text = source.read_bytes() if isinstance(source, Path) else source.text
    _precheck(prepared, out, baseline, old)
    if old is not None:
        prepared = replace(prepared, inherited=gate.inherited_hypotheses(old, prepared.workflow.models))
    with one_blas_thread():
        run = runner.run(prepared, runner.RunOptions(seed=seed, jobs=jobs, reuse=cache, scheduler=scheduler), progress)
    results = gate.judge(run.results, left_out=_left_out(prepared))
    try:
        if old is not None:
            from bayeswf.evaluate.comparing import Ranked, hold

            judge = partial(gate.judge, allow_removed=allow_removed, left_out=_left_out(prepared))
            results = hold(Ranked(results), Ranked(old), judge)
        elif baseline is not None:
            results = gate.no_baseline(results)
    finally:  # results that cannot be compared with the baseline may have to replace it
        run = replace(run, results=results)
        if out is not None:
            saved.save(Path(out), run, text)
    return run


def _precheck(prepared: "Prepared", out: PathLike | None, baseline: object, old: Results | None) -> None:
    """Whatever would stop the gate or the saving, and can be known before sampling."""
    from bayeswf.evaluate import gate
    from bayeswf.run.runner import data_record
    from bayeswf.store.folder import check_out

    gate.precheck(prepared.workflow)
    if out is not None:
        check_out(Path(out), prepared.study.models, Path(baseline) if isinstance(baseline, str | os.PathLike) else None)
    if old is not None:
        from bayeswf.evaluate.gate.baseline import check_comparable

        methods = {method.name: method.model_dump(mode="json") for method in prepared.workflow.validation}
        check_comparable(old, methods, data_record(prepared.workflow, prepared.study, {}))


def _left_out(prepared: "Prepared") -> set[str]:
    skipped = {name: spec.was for name, spec in prepared.workflow.models.items() if name not in prepared.study.models}
    return {*skipped, *filter(None, skipped.values())}


def _baseline(baseline: object, may_be_missing: bool) -> Results | None:
    if baseline is None:
        return None
    if (results := arguments.results_in(baseline)) is not None:
        return results
    if results_file.locate(path := arguments.path("baseline", baseline, "a path, a Run or Results")).exists():
        return load_results(path)
    _check_missing(str(baseline), may_be_missing)
    return None


def _check_missing(baseline: str, may_be_missing: bool) -> None:
    if not may_be_missing:
        remedy = "Commit a run's results.json there. Until there is one, pass --allow-missing-baseline."
        raise InputError("the baseline does not exist.", Place(baseline), remedy)


def apply_gate(
    run: Fits,
    baseline: Fits,
    *,
    allow_removed: Names = (),
    allow_missing_baseline: bool = False,
    method: str | None = None,
    variables: Names = (),
    jobs: int | None = None,
    same_scale: bool = False,
) -> Results:
    """The run's results, held against the baseline. See their `gate`. Either may be anything that `compare` ranks."""
    from bayeswf.evaluate import comparing, gate
    from bayeswf.evaluate.comparing import sources

    allow_removed, variables = arguments.names("allow_removed", allow_removed), arguments.names("variables", variables)
    sides = [arguments.results_in(side) or arguments.fits(side) for side in (run, baseline)]
    if not isinstance(old := sides[1], Results) and not any(sources.exists(path) for _, path in old):
        _check_missing(str(old[0][1]), allow_missing_baseline)
        del sides[1]
    gathered = [side if isinstance(side, Results) else sources.gather(side) for side in sides]
    with one_blas_thread():
        new, *earlier = comparing.gate_sides(gathered, _ranking(method), variables, _jobs(jobs), same_scale)
    if not earlier:
        return gate.no_baseline(gate.judge(new.results))
    return comparing.hold(new, earlier[0], partial(gate.judge, allow_removed=allow_removed), same_scale)


def compare(
    *fits: Fits,
    method: str | None = None,
    variables: Names = (),
    jobs: int | None = None,
    same_scale: bool = False,
) -> Results:
    """Rank stored fits. Each is a path, `"NAME=PATH"`, a fit or run in memory, or a mapping of names to those."""
    from bayeswf.evaluate.comparing import rank_stored, sources

    variables = arguments.names("variables", variables)
    with one_blas_thread():
        return rank_stored(sources.gather(arguments.fits(fits)), _ranking(method), variables, _jobs(jobs), same_scale)


def _ranking(method: str | None) -> str | None:
    if arguments.text("method", method) in outcome.DISPLAY_ONLY:
        raise InputError(f"The method {method} cannot rank models.", remedy="Choose loo or another.")
    return method


def _jobs(asked: int | None) -> int:
    return arguments.whole("jobs", asked, 1) or min(8, available_cores())


def load_results(path: "PathLike | Run | Results") -> Results:
    """The results of a run, a run folder or a results.json."""
    results = arguments.results_in(path)
    return results or results_file.read_results(arguments.path("results", path, "a path, a Run or Results"))


def load_run(folder: "PathLike | Run") -> "Run":
    """A saved run with its models and posteriors. Needs neither the original files nor any sampling."""
    from bayeswf.run.saved import reopen

    run = arguments.run_or_path(folder)
    return reopen(run) if isinstance(run, Path) else run


def load_draws(run: "PathLike | Run", model: str, *, groups: Names = ()) -> "DataTree":
    """One model's draws as ArviZ holds them, from a run folder or from what `run_workflow` returned.

    `groups` adds "posterior_predictive", which `loo_pit` needs; "log_prior", which `psense_summary` needs; or
    "log_likelihood", whatever its size.
    """
    import io

    import xarray

    from bayeswf.core.errors import nearest
    from bayeswf.store import folder, netcdf

    run, groups = arguments.run_or_path(run), arguments.names("groups", groups)
    if not isinstance(model, str):
        arguments.refuse("model", model, "a model's name")
    if isinstance(run, str | os.PathLike) and (groups or folder.lacks_log_lik(Path(run), model)):
        run = load_run(run)
    if isinstance(run, str | os.PathLike):
        content = folder.draws_path(Path(run), model).read_bytes()
    elif model in run.fits:
        content = netcdf.as_netcdf(run.fits[model], groups, run.results.seed)
    else:
        raise InputError(f"The run has no fit of '{model}'.", remedy=nearest(model, run.fits))
    with xarray.open_datatree(io.BytesIO(content), engine="h5netcdf") as tree:
        return tree.load()


def predict_rows(
    run: "PathLike | Run",
    new: "PathLike | DataFrame",
    *,
    model: str | None = None,
    stack: bool = False,
    groups: str = "observed",
    interval: float = 0.9,
    draws: int | None = None,
    seed: int | None = None,
) -> "Prediction":
    """Predict new rows from one model (by default the best) or the stacked mix: a summary, or `draws`."""
    import pandas as pd

    from bayeswf.run.predict import prepare

    opened, rows = load_run(run), arguments.table("new", new, "new rows")
    draws, seed = arguments.whole("draws", draws, 1), arguments.whole("seed", seed, 0)
    predictor = prepare(
        opened, rows, verdict(opened.results), arguments.text("model", model), stack, draws, seed, groups
    )
    summary = predictor.summary(arguments.number("interval", interval))
    return replace(summary, table=pd.concat(predictor.draws(), ignore_index=True)) if draws else summary


def estimate_effects(
    run: "PathLike | Run",
    column: str | None = None,
    *,
    models: Names = (),
    by: str | None = None,
    at: Mapping[str, object] | None = None,
    groups: str = "observed",
    data: "PathLike | DataFrame | None" = None,
    weights: str | None = None,
    interval: float = 0.9,
    plot: PathLike | None = None,
) -> "Effects":
    """What a column does to the expected response, in each model and their stacked mix. See the result's `table`.

    `at` has a value or a list of values for each column to set. `plot` names an SVG, PDF or PNG file to draw.
    """
    from bayeswf.run.effects import estimate
    from bayeswf.run.effects.answers import Question

    question = Question(
        column=arguments.text("column", column),
        by=arguments.text("by", by),
        at=arguments.values("at", at),
        groups=arguments.text("groups", groups) or "observed",
        data=None if data is None else arguments.table("data", data, "data"),
        weights=arguments.text("weights", weights),
        interval=arguments.number("interval", interval),
    )
    if figure := arguments.optional_path("plot", plot):
        from bayeswf.report.html import effects as drawing

        drawing.check_target(figure)
    with one_blas_thread():
        effects = estimate(load_run(run), question, arguments.names("models", models))
    if figure:
        drawing.save(effects, figure)
    return effects


def show_tables(
    run: "PathLike | Run | Results",
    tables: Names = (),
    *,
    models: Names = (),
    parameters: Names = (),
    interval: float = 0.9,
    format: str = "table",
) -> str:
    """The text that `bayeswf show` prints: a run's tables in full, as "table", "csv", "json", "markdown" or "latex"."""
    from bayeswf.report.tables import render, view_of

    source = run if isinstance(run, Results) else arguments.run_or_path(run)
    models, parameters = arguments.names("models", models), arguments.names("parameters", parameters)
    view = view_of(source, models, parameters, arguments.number("interval", interval))
    return render(view, arguments.names("tables", tables), arguments.text("format", format) or "table")


def write_report(
    run: "PathLike | Run | Results",
    out: PathLike | None = None,
    *,
    title: str | None = None,
    figures: PathLike | None = None,
    figure_format: str = "svg",
) -> Path:
    """Write the HTML page of a run, a run folder or a results.json, and return its path.

    With `figures`, each plot is also saved in that folder, as "svg", "pdf" or "png".
    """
    from bayeswf.report import page

    source = run if isinstance(run, Results) else arguments.run_or_path(run)
    out, figures = arguments.optional_path("out", out or None), arguments.optional_path("figures", figures or None)
    return page.write(source, out, arguments.text("title", title), figures, figure_format)


def verdict(results: "PathLike | Run | Results") -> str:
    """The sentence with which the command line ends."""
    from bayeswf.report.verdict import sentence

    return sentence(load_results(results))


def exit_status(results: "PathLike | Run | Results") -> int:
    """The status with which the command line ends."""
    return outcome.exit_status(load_results(results))
