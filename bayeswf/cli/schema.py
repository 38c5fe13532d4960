"""`bayeswf schema`."""

import json

import click


@click.command("schema", short_help="Print the JSON Schema of a workflow, for editors.")
def command() -> None:
    """Print the JSON Schema of a workflow file, with which an editor can complete and check one."""
    from bayeswf.run.vocabulary import VOCABULARY
    from bayeswf.workflow.schema import json_schema

    click.echo(json.dumps(json_schema(VOCABULARY), indent=2))
