"""`bayeswf compare`."""

from typing import TYPE_CHECKING

import click

from bayeswf.cli import options

if TYPE_CHECKING:
    from bayeswf.core.results import Results


class RankingMethod(click.ParamType):
    """A choice among the registered methods, which are imported only if the option is given."""

    name = "method"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        from bayeswf.evaluate.outcome import DISPLAY_ONLY
        from bayeswf.evaluate.validation import METHODS

        return click.Choice([name for name in METHODS if name not in DISPLAY_ONLY]).convert(value, param, ctx)


@click.command("compare", short_help="Rank stored fits, or hold them against a baseline.")
@click.argument("paths", metavar="[NAME=]PATH...", nargs=-1, required=True)
@options.output_format
@click.option("--method", type=RankingMethod(), help="loo, waic, kfold, ...  [default: the runs' first method, or loo]")
@click.option(
    "--variable", "variables", metavar="NAME", multiple=True, help="The log-likelihood to score, if a file has several."
)
@click.option("--same-scale", is_flag=True, help="Vouch that all fits score the response on one scale.")
@options.jobs
@click.option(
    "--baseline",
    metavar="[NAME=]PATH",
    multiple=True,
    help="Earlier results or fits. Exit 1 if a model has become worse. Repeatable.",
)
@options.allow_removed
@options.allow_missing_baseline
def command(
    paths: tuple[str, ...],
    form: str,
    baseline: tuple[str, ...],
    allow_removed: tuple[str, ...],
    allow_missing_baseline: bool,
    method: str | None,
    variables: tuple[str, ...],
    same_scale: bool,
    jobs: int | None,
) -> int:
    """Rank stored fits, without sampling.

    A PATH is a run folder, a results.json, ArviZ's netCDF file or zarr store, Stan's CSV files with log_lik, or a .npy
    or CSV matrix of draws by observations. NAME=PATH names a fit; give the same NAME to each of its chains.

    With --baseline, each is held against its namesake there. What --format json prints can serve as a baseline.
    """
    from bayeswf import api
    from bayeswf.cli import output

    with output.refusals(form):
        if baseline:
            results = api.apply_gate(
                paths,
                baseline,
                allow_removed=allow_removed,
                allow_missing_baseline=allow_missing_baseline,
                method=method,
                variables=variables,
                jobs=jobs,
                same_scale=same_scale,
            )
        elif allow_removed or allow_missing_baseline:
            raise click.UsageError("--allow-removed and --allow-missing-baseline need --baseline.")
        else:
            results = api.compare(*paths, method=method, variables=variables, jobs=jobs, same_scale=same_scale)
    return output.show(results if baseline or form == "json" else _ranking_alone(results), form)


def _ranking_alone(results: "Results") -> "Results":
    """A baseline needs the runs' parameters and hypotheses, and a reader of the ranking does not."""
    bare: dict[str, object] = {"parameters": {}, "hypotheses": {}}
    models = {name: model.model_copy(update=bare) for name, model in results.models.items()}
    return results.model_copy(update={"models": models})
