"""What callers of the Python API may pass, as what the layers below take. Anything else is an InputError."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from bayeswf.core.errors import InputError
from bayeswf.core.held import Held, Source, is_a, is_draws, is_frame, kind_of
from bayeswf.core.results import Results

if TYPE_CHECKING:
    from bayeswf.run.finished import Run


def refuse(argument: str, value: object, expected: str) -> NoReturn:
    raise InputError(f"`{argument}` must be {expected}, and this is {kind_of(value)}.")


def path(argument: str, value: object, expected: str = "a path") -> Path:
    if not isinstance(value, str | os.PathLike):
        refuse(argument, value, expected)
    return Path(value)


def optional_path(argument: str, value: object) -> Path | None:
    return None if value is None else path(argument, value)


def table(argument: str, value: object, called: str) -> Source:
    """`called` is what messages call a DataFrame."""
    return Held(called, value) if is_frame(value) else path(argument, value, "a path or a pandas DataFrame")


def text(argument: str, value: object) -> str | None:
    if value is not None and not isinstance(value, str):
        refuse(argument, value, "a string")
    return value


def names(argument: str, value: object) -> tuple[str, ...]:
    """A lone string is one name."""
    if value is None or isinstance(value, str):
        return () if value is None else (value,)
    if not isinstance(value, Collection):
        refuse(argument, value, "a name or a list of names")
    for name in value:
        if not isinstance(name, str):
            refuse(f"{argument}[...]", name, "a name")
    return tuple(map(str, value))


def whole(argument: str, value: object, least: int) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral):
        refuse(argument, value, "a whole number")
    if int(value) < least:
        raise InputError(f"`{argument}` must be {least} or more, and this is {value}.")
    return int(value)


def number(argument: str, value: object) -> float:
    if not isinstance(value, Real):
        refuse(argument, value, "a number")
    return float(value)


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
