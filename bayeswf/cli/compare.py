"""`bayeswf compare`."""

from pathlib import Path

import click

from bayeswf.cli import options

RANKING_METHODS = ("loo", "waic", "holdout", "kfold", "lgo", "lfo", "bayes_factor")


@click.command("compare", short_help="Rank stored fits, or hold a run against a baseline.")
@click.argument("paths", metavar="[NAME=]PATH...", nargs=-1, required=True)
@options.output_format
@click.option("--method", type=click.Choice(RANKING_METHODS), help="[default: the runs' first method, or loo]")
@click.option(
    "--variable", "variables", metavar="NAME", multiple=True, help="The log-likelihood to score, if a file has several."
)
@options.jobs
@options.baseline
@options.allow_removed
@options.allow_missing_baseline
def command(
    paths: tuple[str, ...],
    form: str,
    method: str | None,
    variables: tuple[str, ...],
    jobs: int | None,
    baseline: Path | None,
    allow_removed: tuple[str, ...],
    allow_missing_baseline: bool,
) -> int:
    """Rank stored fits, without sampling.

    A PATH is a run folder, a results.json, an ArviZ netCDF file, CmdStan's CSV files with log_lik, or a .npy or CSV
    matrix of draws by observations. NAME=PATH names a fit; give the same NAME to each of its chains.

    With --baseline, the one PATH is a run, which is held against the baseline.
    """
    from bayeswf import api
    from bayeswf.cli import output

    with output.refusals(form):
        if baseline is None:
            if allow_removed or allow_missing_baseline:
                raise click.UsageError("--allow-removed and --allow-missing-baseline need --baseline.")
            results = api.compare(*paths, method=method, variables=variables, jobs=jobs)
        elif len(paths) > 1 or method or variables:
            raise click.UsageError("With --baseline, give one run, and neither --method nor --variable.")
        else:
            results = api.apply_gate(
                paths[0], baseline, allow_removed=allow_removed, allow_missing_baseline=allow_missing_baseline
            )
    return output.show(results, form)
