"""`bayeswf effects`."""

from collections.abc import Sequence
from pathlib import Path

import click

from bayeswf.cli import options


@click.command("effects", short_help="What a predictor does to the response, in every model of a saved run.")
@click.argument("run", type=click.Path(path_type=Path))
@click.argument("column", required=False)
@options.models
@click.option("--by", metavar="COLUMN", help="Average within each of this column's levels.")
@click.option("--at", metavar="COLUMN=V1,V2", multiple=True, help="Set a column to each of these values. Repeatable.")
@click.option(
    "--groups",
    type=click.Choice(["observed", "typical", "new"]),
    default="observed",
    show_default=True,
    help="Each row's own groups, groups at their population's centre, or one group never seen.",
)
@click.option("--data", type=click.Path(path_type=Path), help="Average over this file's rows, not the fitted ones.")
@click.option("--weights", metavar="COLUMN", help="The column of --data that weighs its rows, to poststratify.")
@options.interval
@options.table_format("CSV and JSON are unrounded, and have every point of a curve.")
@click.option("--plot", type=click.Path(path_type=Path, dir_okay=False), help="Also draw them, as .svg, .pdf or .png.")
def command(
    run: Path,
    column: str | None,
    only: tuple[str, ...],
    by: str | None,
    at: tuple[str, ...],
    groups: str,
    data: Path | None,
    weights: str | None,
    interval: float,
    form: str,
    plot: Path | None,
) -> int:
    """The effect of COLUMN on the expected response, for each model of the run folder RUN and for their stacked mix.

    COLUMN is set to a value in every row, and the expected response is averaged over the rows. Labels and 0/1 columns
    get means, differences and ratios; other numbers get a slope and a curve. With no COLUMN, the mean alone.
    """
    from bayeswf import api
    from bayeswf.cli.output import warn
    from bayeswf.report import document, effects, terminal

    found = api.estimate_effects(
        run,
        column,
        models=only,
        by=by,
        at=_values(at),
        groups=groups,
        data=data,
        weights=weights,
        interval=interval,
        plot=plot,
    )
    if form == "table":
        terminal.show(list(document.legends_once(effects.sections(found))))
    else:
        click.echo(effects.render(found, form).encode(), nl=False)
    return warn(found.findings)


def _values(given: Sequence[str]) -> dict[str, list[str]]:
    """The values are a line of CSV, so a label that has a comma goes in double quotes."""
    import csv

    values: dict[str, list[str]] = {}
    for each in given:
        name, _, line = each.partition("=")
        if not name or not line:
            raise click.BadParameter(f"'{each}' is not like dose=0,10.", param_hint="--at")
        cells = next(csv.reader([" ".join(line.splitlines())], skipinitialspace=True))
        values.setdefault(name.strip(), []).extend(cell.strip() for cell in cells)
    return values
