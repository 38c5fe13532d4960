"""`bayeswf run`."""

from pathlib import Path

import click

from bayeswf.cli import options


@click.command("run", short_help="Fit, check and compare a workflow's models.")
@options.workflow
@click.option("--out", type=click.Path(path_type=Path), help="The run folder.  [default: bayeswf-runs/WORKFLOW]")
@options.output_format
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Replace the workflow's seed.")
@options.jobs
@options.models
@click.option("--no-cache", is_flag=True, help="Sample afresh, and do not reuse stored fits.")
@click.option("--scheduler", metavar="ADDRESS", help="Send the fits to this Dask scheduler.")
@options.baseline
@options.allow_removed
@options.allow_missing_baseline
def command(
    workflow: Path,
    out: Path | None,
    form: str,
    seed: int | None,
    jobs: int | None,
    only: tuple[str, ...],
    no_cache: bool,
    scheduler: str | None,
    baseline: Path | None,
    allow_removed: tuple[str, ...],
    allow_missing_baseline: bool,
) -> int:
    """Fit, check and compare the models of WORKFLOW, print the results, and save a run folder."""
    from bayeswf import api
    from bayeswf.cli import output, progress
    from bayeswf.core.text import printable

    out = out or Path("bayeswf-runs") / workflow.stem
    with output.refusals(form), progress.display() as update:
        run = api.run_workflow(
            workflow,
            out=out,
            models=only,
            seed=seed,
            jobs=jobs,
            cache=not no_cache,
            scheduler=scheduler,
            baseline=baseline,
            allow_removed=allow_removed,
            allow_missing_baseline=allow_missing_baseline,
            progress=update,
        )
    click.echo(f"Saved the run in {printable(str(out))}", err=True)
    return output.show(run.results, form)
