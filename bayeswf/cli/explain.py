"""`bayeswf explain`."""

import math
from pathlib import Path

import click

from bayeswf.cli import options


@click.command("explain", short_help="Print each model as statements, with every prior.")
@options.workflow
@options.models
def command(workflow: Path, only: tuple[str, ...]) -> None:
    """Print each model of WORKFLOW as statements, with every default prior filled in.

    Comments name each success and each reference level.

    The output is YAML that can stand in a workflow.
    """
    import yaml

    from bayeswf.core.text import printable
    from bayeswf.run.study import explain_models
    from bayeswf.run.vocabulary import VOCABULARY
    from bayeswf.workflow.load import load_workflow

    lines = ["models:"]
    for name, explanation in explain_models(load_workflow(workflow, VOCABULARY), only).items():
        key = yaml.safe_dump({name: None}, allow_unicode=True, width=math.inf).removesuffix(" null\n")
        lines.append(f"  {key}")
        lines += [f"    {line}" for line in explanation]
    click.echo("\n".join(map(printable, lines)))
