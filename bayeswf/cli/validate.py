"""`bayeswf validate`."""

from pathlib import Path

import click

from bayeswf.cli import options


@click.command("validate", short_help="Check a workflow and its data, without sampling.")
@options.workflow
def command(workflow: Path) -> None:
    """Check WORKFLOW and its data. Nothing is sampled, and no `python:` model is run."""
    from bayeswf.core.text import counted
    from bayeswf.evaluate import gate
    from bayeswf.report import document, terminal
    from bayeswf.report.sections import Paragraph, Section
    from bayeswf.run.runner import prepare

    prepared = prepare(workflow, run_code=False)
    gate.precheck(prepared.workflow)
    models, rows = counted(len(prepared.workflow.models), "model"), counted(len(prepared.study.rows), "row")
    valid = Section("valid", "", [Paragraph(f"{workflow} is valid: {models}, {rows}.", "good")])
    terminal.show([document.findings(prepared.findings), valid])
