"""Arguments and options that several commands share."""

from pathlib import Path

import click

workflow = click.argument("workflow", type=click.Path(path_type=Path))
models = click.option("--model", "only", metavar="NAME", multiple=True, help="Take only this model. Repeatable.")
jobs = click.option("--jobs", type=click.IntRange(1, 1024), metavar="N", help="The cores to use.  [default: all]")
output_format = click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "markdown", "junit"]),
    default="table",
    show_default=True,
    help="What to print on standard output.",
)
baseline = click.option(
    "--baseline",
    type=click.Path(path_type=Path),
    help="An earlier results.json or run folder. Exit 1 if a model has become worse.",
)
allow_removed = click.option(
    "--allow-removed", metavar="NAME", multiple=True, help="Let this model of the baseline be gone. Repeatable."
)
allow_missing_baseline = click.option(
    "--allow-missing-baseline", is_flag=True, help="Go on without the baseline if it does not exist yet."
)
