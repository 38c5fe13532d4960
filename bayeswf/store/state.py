"""What reopens a run without its files: the workflow's text, the table and the posteriors, as plain arrays."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeswf.core.errors import InputError, Place
from bayeswf.core.table import Column, Table

NAME = "state.npz"

type Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class State:
    """`binned` names the responses on unit bins, which a Python model can call for only while its code runs."""

    workflow_name: str
    workflow_text: bytes
    table: Table
    fits: Mapping[str, Arrays]
    binned: frozenset[str]


def write_state(path: Path, state: State) -> None:
    """Users' names stand only in the JSON header; the archive's members are numbered."""
    arrays: dict[str, Any] = {}

    def add(array: NDArray[Any] | None) -> str | None:
        if array is None:
            return None
        arrays[key := str(len(arrays))] = array
        return key

    def labelling(column: Column) -> dict[str, Any]:
        """The order of all labels is stored, declared or not, so that no later rule for sorting can change it."""
        levels = dict.fromkeys([*column.levels, *column.present]) if column.numbers is None else {}
        return {"levels": list(levels), "spelling": list(column.spelling.items()), "nominal": column.nominal}

    table = state.table
    files = {file: at for at, file in enumerate(dict.fromkeys(table.files))}
    header = {
        "workflow": [state.workflow_name, add(np.frombuffer(state.workflow_text, np.uint8))],
        "columns": {name: [add(column.numbers), add(column.text)] for name, column in table.columns.items()},
        "labelling": {name: labelling(column) for name, column in table.columns.items()},
        "files": [list(files), add(np.array([files[file] for file in table.files]))],
        "lines": add(table.lines),
        "binned": sorted(state.binned),
        "roles": [table.time, table.series, table.id],
        "dropped": table.dropped,
        "fits": {name: {key: add(array) for key, array in fit.items()} for name, fit in state.fits.items()},
    }
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def read_state(path: Path) -> State:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return _state(json.loads(archive["header"].tobytes()), archive)
    except (FileNotFoundError, zipfile.BadZipFile, EOFError, ValueError, LookupError, TypeError):
        raise InputError("this file is missing or damaged.", Place(str(path)), "Run the workflow again.") from None


def _labelled(column: Column, stored: dict[str, Any] | None) -> Column:
    """Format 1 stores no order, and sorted labels by code point."""
    if stored is not None:
        return replace(
            column, levels=tuple(stored["levels"]), spelling=dict(stored["spelling"]), nominal=stored["nominal"]
        )
    if column.numbers is not None:
        return column
    return replace(column, levels=tuple(label for label in column.plain_factor[0].tolist() if label))


def _state(header: dict[str, Any], archive: Arrays) -> State:
    labelling, columns = header.get("labelling"), {}
    for name, (numbers, text) in header["columns"].items():
        column = Column(archive[numbers] if numbers else None, archive[text] if text else None)
        columns[name] = _labelled(column, labelling[name] if labelling else None)
    (names, codes), (time, series, identifying) = header["files"], header["roles"]
    files = np.array(names, dtype=object)[archive[codes]]
    table = Table(
        columns, files, archive[header["lines"]], {}, time, series, tuple(identifying), untyped=labelling is None
    )
    table = replace(table, dropped=tuple(map(tuple, header.get("dropped", ()))))  # format 1 lagged across them
    fits = {name: {key: archive[member] for key, member in fit.items()} for name, fit in header["fits"].items()}
    workflow_name, workflow_text = header["workflow"]
    return State(workflow_name, archive[workflow_text].tobytes(), table, fits, frozenset(header.get("binned", ())))
