"""`bayeswf explain`."""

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
    from bayeswf.models.statements.model import StatementModel
    from bayeswf.models.statements.structure import levels
    from bayeswf.run.study import build_study
    from bayeswf.workflow.load import load_workflow

    loaded = load_workflow(workflow)
    study, _ = build_study(loaded, only, run_python=False)
    lines = ["models:"]
    for name, model in study.models.items():
        spec = loaded.models[name]
        lines.append("  " + yaml.safe_dump({name: None}, allow_unicode=True, width=10_000).replace(": null\n", ":"))
        if isinstance(model, StatementModel):
            lines += [f"    # {sentence}" for sentence in levels.describe(model.design, study.rows)]
            lines += ["    model: |", *(f"      {statement}" for statement in model.statements(study.rows))]
        if rest := spec.model_dump(mode="json", include={"python", "ode"}, exclude_defaults=True):
            lines += [f"    {line}" for line in yaml.safe_dump(rest, allow_unicode=True, sort_keys=False).splitlines()]
    click.echo("\n".join(map(printable, lines)))
