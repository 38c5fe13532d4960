"""The command line, and the one place where errors become exit codes.

A command's file imports the rest of bayeswf inside its function, so that `--help` loads no scientific library.
"""

import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module

import click

from bayeswf.cli import stopping
from bayeswf.core.errors import InputError
from bayeswf.core.text import printable
from bayeswf.core.version import VERSION

# Each name is a file of this package that defines `command`. A command returns its exit status, or None for 0.
COMMANDS = (
    "run",
    "compare",
    "validate",
    "explain",
    "show",
    "effects",
    "predict",
    "report",
    "init",
    "schema",
    "cache",
)

# bayeswf spreads whole fits over the cores, so a library's own threads would only contend with them.
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

# The exit statuses of a command that reaches no results. `evaluate/outcome.py` has those of one that does.
BAD_INPUT = 2  # as click gives for bad usage
BUG = 70  # EX_SOFTWARE in sysexits.h
INTERRUPTED, BROKEN_PIPE = 130, 141  # 128 plus SIGINT and SIGPIPE, as a shell reports them


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="bayeswf")
def group() -> None:
    """Fit, check and compare Bayesian models from a YAML file.

    \b
    Exit status:
      0  done
      1  a gate or a required check failed
      2  bad usage, workflow or data
      3  a number that the verdict rests on is unreliable
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Without `arguments` it is the whole process, which it may end."""
    if arguments is not None:
        return _run(list(arguments))
    gc.set_threshold(20_000, 50)  # imports make many objects and no garbage
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # to find any, it reads every installed package's list
    stopping.watch(_interrupted)
    status = _run(sys.argv[1:])
    if status in (BAD_INPUT, BUG, INTERRUPTED):
        stopping.leave_threads(status)
    gc.freeze()  # so that exiting does not search them all once more
    return status


def _interrupted() -> int:
    return _stop("Interrupted. Fits that had finished are in the cache, and the next run reuses them.", INTERRUPTED)


def _run(arguments: list[str]) -> int:
    for variable in THREAD_VARIABLES:
        os.environ.setdefault(variable, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _invoke(arguments)
    except click.ClickException as error:
        error.show()
        return BAD_INPUT
    except InputError as error:
        return _stop(f"Error: {error}", BAD_INPUT)
    except BrokenPipeError:
        _drop_unwritten_output()
        return BROKEN_PIPE
    except OSError as error:
        _drop_unwritten_output()
        return _stop(f"Error: {_explain(error)}", BAD_INPUT)
    except MemoryError:
        return _stop("Error: out of memory.\nTry fewer --jobs, or fewer draws.", BAD_INPUT)
    except (KeyboardInterrupt, click.Abort):
        return _interrupted()
    except Exception:
        if stopping.ASKED.is_set():  # an interrupted import, for one, can surface as any error
            return _interrupted()
        return _stop(f"{traceback.format_exc()}\nThis is a bug in bayeswf {VERSION}. Please report it.", BUG)


def _invoke(arguments: list[str]) -> int:
    # Not `group.main`, which would turn a broken pipe into status 1, that of a failed gate.
    try:
        with group.make_context("bayeswf", arguments) as context:
            return group.invoke(context) or 0
    except click.exceptions.Exit as stop:
        return stop.exit_code


def _stop(message: str, status: int) -> int:
    click.echo(printable(message, keep="\n"), err=True)
    return status


def _explain(error: OSError) -> str:
    cause = os.strerror(error.errno) if error.errno else str(error)
    remedy = "Check the path, its permissions and the free space. --out moves the results, BAYESWF_CACHE_DIR the cache."
    return (f"{error.filename}: " if error.filename else "") + f"{cause}.\n{remedy}"


def _drop_unwritten_output() -> None:
    """If standard output is what failed, keep Python from failing on it again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
