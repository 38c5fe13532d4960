"""`bayeswf predict`."""

import sys
from collections.abc import Iterable
from pathlib import Path

import click

from bayeswf.cli import options
from bayeswf.core.errors import InputError, Place
from bayeswf.core.text import printable
from bayeswf.store.whole import write_whole


@click.command("predict", short_help="Predict new rows from a saved run.")
@click.argument("run", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
@click.option("--model", metavar="NAME", help="The model that predicts.  [default: the best]")
@click.option("--stack", is_flag=True, help="Mix the models by their stacking weights.")
@click.option(
    "--groups",
    type=click.Choice(["observed", "typical"]),
    default="observed",
    show_default=True,
    help="The groups that the file names, or groups at their population's centre.",
)
@options.interval
@click.option("--draws", type=click.IntRange(1), metavar="N", help="Write N draws of each row, not a summary.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Replace the run's seed.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "json"]),
    help="[default: a table on a terminal, JSON for an --out named .json, else CSV]",
)
@click.option("--out", type=click.Path(path_type=Path, dir_okay=False), help="Write this file, not standard output.")
@click.option("--force", is_flag=True, help="Replace the --out file if it exists.")
def command(
    run: Path,
    new: Path,
    model: str | None,
    stack: bool,
    groups: str,
    interval: float,
    draws: int | None,
    seed: int | None,
    form: str | None,
    out: Path | None,
    force: bool,
) -> int:
    """Expectations and predictions for the rows of NEW, from the run folder RUN.

    NEW needs only the columns that the model reads, and no response. Its groups may be known or new.
    """
    from bayeswf.cli.output import warn
    from bayeswf.report import predictions, terminal, verdict
    from bayeswf.run import predict, saved

    form = _format(form, out, draws)
    if out and out.exists() and not (force and out.is_file()):
        raise InputError("this file exists.", Place(str(out)), "Choose another --out, or replace it with --force.")
    opened = saved.reopen(run)
    predictor = predict.prepare(opened, new, verdict.sentence(opened.results), model, stack, draws, seed, groups)
    summary = predictor.summary(interval)
    frames = predictor.draws() if draws else [summary.table]
    if form == "table":
        terminal.show(list(predictions.sections(summary, interval)))
    else:
        about = {"models": summary.weights, "draws": summary.draws, "interval": interval, "seed": predictor.seed}
        _write(
            predictions.as_csv(frames) if form == "csv" else predictions.as_json(about, summary.findings, frames), out
        )
        click.echo(printable(f"Predicted from {predictions.source(summary.weights)}."), err=True)
    return warn(summary.findings)


def _format(form: str | None, out: Path | None, draws: int | None) -> str:
    if form == "table" and (out or draws):
        raise click.UsageError("A table is for the terminal. With --out or --draws, take --format csv or json.")
    if out:
        return form or ("json" if out.suffix.lower() == ".json" else "csv")
    return form or ("table" if sys.stdout.isatty() and not draws else "csv")


def _write(parts: Iterable[str], out: Path | None) -> None:
    """UTF-8 whatever the locale."""
    if out:
        write_whole(out, parts)
    else:
        for part in parts:
            click.echo(part.encode(), nl=False)
