"""Results on standard output, in the format asked for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from bayeswf.core.results import Finding, Results
from bayeswf.evaluate.outcome import DONE, UNRELIABLE, exit_status


@contextmanager
def refusals(form: str) -> Iterator[None]:
    """Where a service reads the output as a test report or a summary, it must hear of a refusal too."""
    try:
        yield
    except Exception as error:
        message = str(error) or type(error).__name__
        if form == "junit":
            from bayeswf.report import junit

            click.echo(junit.refusal(message).encode())
        elif form == "markdown":
            from bayeswf.report import gate, markdown

            click.echo(markdown.render([gate.refusal(message)]).encode())
        raise


def show(results: Results, form: str) -> int:
    """Print the results and return their exit status. The formats for programs are UTF-8 whatever the locale."""
    from bayeswf.report import document

    if form == "table":
        from bayeswf.report import brief, terminal

        terminal.show(brief.sections(results))
    elif form == "markdown":
        from bayeswf.report import markdown

        click.echo(markdown.render(document.sections(results)).encode())
    elif form == "junit":
        from bayeswf.report import junit

        click.echo(junit.render(results).encode())
    else:
        from bayeswf.store.results_file import to_json

        click.echo(to_json(results).encode())
    return exit_status(results)


def warn(findings: Sequence[Finding]) -> int:
    """Print the findings of a command that reads a saved run on standard error, and return their exit status."""
    from rich.console import Console

    from bayeswf.report import document, terminal

    if findings:
        click.echo("\n" + terminal.render([document.findings(findings)], Console(stderr=True)), err=True, nl=False)
    return UNRELIABLE if any(finding.severity == "error" for finding in findings) else DONE
