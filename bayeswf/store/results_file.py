"""`results.json`: written as strict JSON, and read with a check of its version.

What the records hold of single rows' cells is never in that file. A run folder keeps it in `rows.json`.
"""

import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json
from pydantic_core import to_json as to_strict_json

from bayeswf.core import controls
from bayeswf.core.errors import InputError, Place
from bayeswf.core.results import FORMAT_VERSION, Results, Validation
from bayeswf.core.version import VERSION

NAME, ROWS_NAME = "results.json", "rows.json"
FEWEST_IN_LEVEL, LEVEL_DECIMALS = 10, 2  # with these, very many sets of units fit the figures of a level of `by`


def to_json(results: Results) -> str:
    """One line for each record or array of plain values, so that a committed baseline is short and can be diffed."""
    content = from_json(results.model_dump_json())
    for validation in content["validation"].values():
        for entry in validation["models"].values():
            _blur(entry.get("by", {}))
    return "".join(_lay_out(content, "\n"))


def _blur(levels: dict[str, dict[str, Any]]) -> None:
    """Beside the pointwise scores, the exact sum of a level, or any sum of a few units, tells which units are in it."""
    is_safe = all(level["n"] >= FEWEST_IN_LEVEL for level in levels.values())
    for level in levels.values():
        for key in ("elpd_diff", "se_diff"):
            level[key] = round(level[key], LEVEL_DECIMALS) if is_safe and level[key] is not None else None


def rows_json(results: Results, text: bytes) -> str:
    """The fields that `to_json` leaves out, laid out as they would be there. `text` is the file that they go with."""
    private = {
        "data": results.data and {"cells": results.data.cells},
        "models": {name: {"par": model.par, "lean": model.lean} for name, model in results.models.items()},
        "validation": {name: _of_units(validation) for name, validation in results.validation.items()},
    }
    return to_strict_json({"results": zlib.crc32(text), "private": private}, inf_nan_mode="null").decode()


def _of_units(validation: Validation) -> dict[str, object]:
    by_level = {name: {"by": score.by} for name, score in validation.scores().items() if score.by}
    return {"members": validation.members, "split": validation.split, "models": by_level}


def _with_rows(content: dict[str, Any], file: Path, text: bytes) -> dict[str, Any]:
    """A rows.json that another run left, or that is damaged, is passed over: the results stand without it."""
    try:
        rows = json.loads(file.with_name(ROWS_NAME).read_bytes())
        return _merged(content, rows["private"]) if rows["results"] == zlib.crc32(text) else content
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return content


def _merged(public: Any, private: Any) -> Any:
    if not (isinstance(public, dict) and isinstance(private, dict)):
        return private
    return public | {key: _merged(public.get(key), value) for key, value in private.items()}


def _lay_out(value: object, newline: str) -> Iterator[str]:
    """In pieces, so that a million scores are not copied again at each level."""
    if isinstance(value, list) and b'"' not in (numbers := to_strict_json(value)):  # far quicker than `json`
        yield numbers.replace(b",", b", ").decode()
    elif isinstance(value, dict) and any(isinstance(member, dict | list) for member in value.values()):
        for at, (key, member) in enumerate(value.items()):
            yield f"{',' if at else '{'}{newline} {controls.to_json(key)}: "
            yield from _lay_out(member, newline + " ")
        yield newline + "}"
    else:
        yield controls.to_json(value)


def locate(path: Path) -> Path:
    """The results file that a path stands for, be it a run folder or the file itself."""
    return path / NAME if path.is_dir() else path


def read_results(path: Path) -> Results:
    file = locate(path)
    place, remedy = Place(str(file)), "Give a run folder, or the results.json that `bayeswf run` wrote."
    if not file.exists():
        raise InputError("there is no such file.", place, remedy)
    if file.suffix.lower() in (".yaml", ".yml"):
        raise InputError("this is a workflow, not its run. By default, runs are saved in bayeswf-runs.", place, remedy)
    try:
        content = json.loads(text := file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not JSON, or is cut short ({error}).", place, remedy) from None
    check_version(content.get("format_version") if isinstance(content, dict) else None, place)
    try:
        if content["format_version"] == 1:
            from bayeswf.store.migration import from_format_1

            return from_format_1(content)
        return Results.model_validate(_with_rows(content, file, text))
    except ValidationError as error:
        first = error.errors()[0]
        where = "/".join(map(str, first["loc"]))
        raise InputError(f"these results are damaged at {where}: {first['msg']}.", place, remedy) from None


def check_version(version: object, place: Place) -> None:
    if not isinstance(version, int) or version < 1:
        raise InputError("bayeswf did not write this file: it has no format_version.", place)
    if version > FORMAT_VERSION:
        raise InputError(
            f"this has format_version {version}, and bayeswf {VERSION} reads up to {FORMAT_VERSION}.",
            place,
            "A newer bayeswf wrote it. Upgrade bayeswf, or run the workflow again with this one.",
        )
