"""`bayeswf show`."""

from pathlib import Path

import click

from bayeswf.cli import options
from bayeswf.core.text import joined, printable


@click.command("show", short_help="Print a saved run's tables in full, for a paper or a program.")
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--table", "names", metavar="NAME", multiple=True, help="Print only this table. Repeatable.")
@options.models
@click.option(
    "--parameters", "patterns", metavar="PATTERN", multiple=True, help="Print the parameters like 'b_*'. Repeatable."
)
@options.interval
@options.table_format("CSV and JSON are unrounded. CSV holds one table, by default the parameters.")
def command(
    run: Path, names: tuple[str, ...], only: tuple[str, ...], patterns: tuple[str, ...], interval: float, form: str
) -> None:
    """Print the tables of the run folder or results.json RUN, with no row left out.

    The tables are gate, fits, parameters, hypotheses, comparison, metrics, by, pareto, repairs, effects, checks and
    findings; and pointwise, which is printed only if it is named.
    """
    from bayeswf.evaluate.outcome import unreliable_fits
    from bayeswf.report import tables

    view = tables.view_of(run, only, patterns, interval)
    text = tables.render(view, names, form)
    click.echo(text if form == "table" else text.encode(), nl=False)
    if faulty := unreliable_fits(view.results):
        click.echo(printable(f"Warning: no reliable fit was reached for {joined(faulty)}."), err=True)
