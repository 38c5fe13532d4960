"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path

import click

workflow = click.argument("workflow", type=click.Path(path_type=Path))
models = click.option("--model", "only", metavar="NAME", multiple=True, help="Take only this model. Repeatable.")
jobs = click.option("--jobs", type=click.IntRange(1, 1024), metavar="N", help="The cores to use.  [default: all]")
interval = click.option(
    "--interval", type=float, default=0.9, show_default=True, help="The probability inside each interval."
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


def _format(others: list[str], text: str) -> Callable[[Callable], Callable]:
    choice = click.Choice(["table", *others])
    return click.option("--format", "form", type=choice, default="table", show_default=True, help=text)


output_format = _format(["json", "markdown", "junit"], "What to print on standard output.")


def table_format(text: str) -> Callable[[Callable], Callable]:
    """For a command that prints tables for a paper or a program. `text` is its help."""
    return _format(["csv", "json", "markdown", "latex"], text)
