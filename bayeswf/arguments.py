"""What callers of the Python API may pass, as what the layers below take. Anything else is an InputError."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bayeswf.core.arguments import names, number, refuse, text, whole
from bayeswf.core.errors import InputError
from bayeswf.core.held import Held, Source, is_a, is_draws, is_frame
from bayeswf.core.results import Results

if TYPE_CHECKING:
    from bayeswf.run.finished import Run

__all__ = [
    "fits",
    "names",
    "number",
    "optional_path",
    "path",
    "refuse",
    "results_in",
    "run_or_path",
    "table",
    "text",
    "values",
    "whole",
]


def path(argument: str, value: object, expected: str = "a path") -> Path:
    if not isinstance(value, str | os.PathLike):
        refuse(argument, value, expected)
    return Path(value)


def optional_path(argument: str, value: object) -> Path | None:
    return None if value is None else path(argument, value)


def table(argument: str, value: object, called: str) -> Source:
    """`called` is what messages call a DataFrame."""
    return Held(called, value) if is_frame(value) else path(argument, value, "a path or a pandas DataFrame")


def values(argument: str, value: object) -> dict[str, list[str]]:
    """By column, one value or several, each as it would be typed."""
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        refuse(argument, value, "a mapping from columns to values")
    found = {}
    for name, own in value.items():
        several = own if isinstance(own, Collection) and not isinstance(own, str) else [own]
        found[str(name)] = [str(each) for each in several]
    return found


def is_run(value: object) -> bool:
    return is_a(value, "bayeswf.Run")


def run_or_path(value: object) -> "Run | Path":
    from bayeswf.run.finished import Run

    return value if isinstance(value, Run) else path("run", value, "a Run or the path of a run folder")


def results_in(value: object) -> Results | None:
    """The results, if the value is some or is a run."""
    found = getattr(value, "results", None) if is_run(value) else value
    return found if isinstance(found, Results) else None


def fits(given: object) -> list[tuple[str | None, str | Held]]:
    """The name of each, if one was chosen, and its path or pattern, or else the fit itself."""
    from bayeswf.evaluate.comparing.sources import split_name

    found: list[tuple[str | None, str | Held]] = []
    for position, (name, fit) in enumerate(_flattened(given, None), 1):
        results = results_in(fit)
        if results is not None:
            found.append((name, Held(name or f"run{position}", results)))
        elif is_draws(fit):
            found.append((name, Held(name or f"fit{position}", fit)))
        elif isinstance(fit, str | os.PathLike):
            found.append((name, os.fspath(fit)) if name else split_name(os.fspath(fit)))
        else:
            refuse(name or "fit", fit, "a path, a Run, Results, a DataTree, an array or a DataFrame")
    if not found:
        raise InputError("Give at least one fit.")
    return found


def _flattened(given: object, name: str | None) -> Iterator[tuple[str | None, object]]:
    if isinstance(given, dict) or (isinstance(given, Mapping) and not is_a(given, "xarray.DataTree", "xarray.Dataset")):
        for key, fit in given.items():
            yield from _flattened(fit, str(key))
    elif isinstance(given, Sequence) and not isinstance(given, str | bytes):
        for fit in given:
            yield from _flattened(fit, name)
    else:
        yield name, given
