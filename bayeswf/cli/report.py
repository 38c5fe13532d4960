"""`bayeswf report`."""

from pathlib import Path

import click

from bayeswf.core.text import printable


@click.command("report", short_help="Write a run's results and plots as one HTML page.")
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), help="The file to write.  [default: report.html in RUN]")
@click.option("--title", metavar="TEXT", help="The page's heading.  [default: the run's name]")
@click.option("--figures", type=click.Path(path_type=Path), metavar="DIR", help="Also save each plot as a file here.")
@click.option("--figure-format", type=click.Choice(["svg", "pdf", "png"]), help="Of those files.  [default: svg]")
def command(run: Path, out: Path | None, title: str | None, figures: Path | None, figure_format: str | None) -> None:
    """Write one HTML page that works offline, from the run folder RUN, or with fewer plots from a results.json."""
    import os

    from bayeswf import api

    if figure_format and not figures:
        raise click.UsageError("--figure-format needs --figures, the folder for the files.")
    os.environ["MPLBACKEND"] = "svg"  # no window, whatever the desktop offers
    page = api.write_report(run, out, title=title, figures=figures, figure_format=figure_format or "svg")
    if figures:
        click.echo(f"Saved the figures in {printable(str(figures))}", err=True)
    click.echo(printable(str(page)))
