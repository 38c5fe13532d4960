"""`bayeswf init`."""

import shlex
from pathlib import Path

import click

from bayeswf.core.text import printable


@click.command("init", short_help="Write a first workflow for a data file.")
@click.argument("data", type=click.Path(path_type=Path))
@click.option("--response", required=True, metavar="COLUMN", help="The column to predict.")
@click.option("--group", metavar="COLUMN", help="Compare complete, no and partial pooling over this column's groups.")
@click.option("--out", type=click.Path(path_type=Path), help="The file to write.  [default: DATA's name, with .yaml]")
@click.option("--categorical", metavar="COLUMN", multiple=True, help="Sets data.categorical. Repeatable.")
@click.option("--sheet", metavar="NAME", help="Sets data.sheet, for a workbook of several.")
@click.option("--header", metavar="LINE", help="Sets data.header, the line of the column names.")
@click.option("--separator", metavar="CHARACTER", help="Sets data.separator.")
@click.option("--decimal", metavar="MARK", help="Sets data.decimal.")
@click.option("--encoding", metavar="NAME", help="Sets data.encoding, where it is not UTF-8.")
def command(data: Path, response: str, group: str | None, out: Path | None, **reading: object) -> None:
    """Write a commented workflow for DATA that runs as it is. An existing file is never replaced."""
    from bayeswf.workflow.load import data_spec
    from bayeswf.workflow.starter import write_starter

    out = out or Path(f"{Path(data.name.removesuffix('.gz')).stem}.yaml")
    write_starter(data_spec({"path": str(data), **reading}), response, group, out)
    click.echo(printable(f"Wrote {out}. Read it over, then: bayeswf run {shlex.quote(str(out))}"))
