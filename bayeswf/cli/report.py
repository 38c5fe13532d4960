"""`bayeswf report`."""

from pathlib import Path

import click

from bayeswf.core.text import printable


@click.command("report", short_help="Write a run's results and plots as one HTML page.")
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), help="The file to write.  [default: report.html in RUN]")
@click.option("--title", metavar="TEXT", help="The page's heading.  [default: the run's name]")
def command(run: Path, out: Path | None, title: str | None) -> None:
    """Write one HTML page that works offline, from the run folder RUN, or with fewer plots from a results.json."""
    import os

    from bayeswf import api

    os.environ["MPLBACKEND"] = "svg"  # no window, whatever the desktop offers
    click.echo(printable(str(api.write_report(run, out, title=title))))
