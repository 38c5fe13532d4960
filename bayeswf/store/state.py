"""What reopens a run without its files: the workflow's text, the table and the fits, as plain arrays.

Users' names stand only in a JSON header, which refers to the archive's members by number.
"""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from bayeswf.core.errors import InputError, Place
from bayeswf.core.protocols.fit import Encoding, Fit, ParameterInfo, Variable
from bayeswf.core.records import record
from bayeswf.core.results import Health, Results
from bayeswf.core.table import Column, Table
from bayeswf.store.cache import Arrays, as_array
from bayeswf.store.migration import different_runs, fits_from_format_1

NAME = "state.npz"

type Header = dict[str, Any]  # as `json.loads` gives it


@record
class SavedState:
    """`binned` names the responses on unit bins, which a Python model can call for only while its code runs.

    `workflow_folder` leads from the run folder to the workflow's, so it stays right when the two are moved together.
    """

    workflow_name: str
    workflow_text: bytes
    table: Table
    fits: Mapping[str, Fit]
    binned: frozenset[str]
    workflow_folder: str = "."


class _Members(dict[str, np.ndarray]):
    def add(self, array: np.ndarray | None) -> str | None:
        """The key under which the array is now held."""
        if array is None:
            return None
        key = str(len(self))
        self[key] = array
        return key


def write_state(path: Path, state: SavedState) -> None:
    members, table = _Members(), state.table
    files = {file: at for at, file in enumerate(dict.fromkeys(table.files))}
    header = {
        "workflow": [state.workflow_name, members.add(as_array(state.workflow_text))],
        "workflow_folder": state.workflow_folder,
        "columns": {name: [members.add(each.numbers), members.add(each.text)] for name, each in table.columns.items()},
        "labelling": {name: _labelling(column) for name, column in table.columns.items()},
        "files": [list(files), members.add(np.array([files[file] for file in table.files]))],
        "lines": members.add(table.lines),
        "binned": sorted(state.binned),
        "roles": [table.time, table.series, table.id],
        "dropped": table.dropped,
        "fits": {name: _fit_header(fit, members) for name, fit in state.fits.items()},
    }
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, header=as_array(json.dumps(header).encode()), **members)


def _labelling(column: Column) -> Header:
    """The order of all labels is stored, declared or not, so that no later rule for sorting can change it."""
    levels = dict.fromkeys([*column.levels, *column.present]) if column.numbers is None else {}
    return {"levels": list(levels), "spelling": list(column.spelling.items()), "nominal": column.nominal}


def _fit_header(fit: Fit, members: _Members) -> Header:
    return {
        "variables": [[each.name, each.labels, members.add(each.values)] for each in fit.variables],
        "health": fit.health.model_dump_json(),
        "sample_stats": {name: members.add(values) for name, values in fit.sample_stats.items()},
        "rows": members.add(fit.rows),
        "encoding": asdict(fit.encoding),
        "responses": fit.responses,
        "discrete": sorted(fit.discrete),
        "parameters": [[info.name, info.index, info.top_level] for info in fit.parameter_info],
        "notes": fit.notes,
        "sources": fit.sources,
    }


def read_state(path: Path, results: Results) -> SavedState:
    """`results` are those of the same folder. They name the draws of format 1."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            name, text = header["workflow"]
            table = _table(header, archive)
            is_format_1 = "labelling" not in header
            if is_format_1 != (results.migrated_from == 1):
                raise different_runs(Place(str(path)))
            if is_format_1:
                fits = fits_from_format_1(header["fits"], archive, table, results, Place(str(path)))
            else:
                fits = {model: _fit(fit, archive) for model, fit in header["fits"].items()}
            binned = frozenset(header.get("binned", ()))
            return SavedState(name, archive[text].tobytes(), table, fits, binned, header.get("workflow_folder", "."))
    except (FileNotFoundError, zipfile.BadZipFile, EOFError, ValueError, LookupError, TypeError):
        raise InputError("this file is missing or damaged.", Place(str(path)), "Run the workflow again.") from None


def _fit(header: Header, archive: Arrays) -> Fit:
    variables = []
    for name, labels, member in header["variables"]:
        variables.append(Variable(name, None if labels is None else tuple(labels), archive[member]))
    return Fit(
        variables=variables,
        health=Health.model_validate_json(header["health"]),
        sample_stats={name: archive[member] for name, member in header["sample_stats"].items()},
        rows=archive[header["rows"]],
        encoding=Encoding(**header["encoding"]),
        responses=tuple(header["responses"]),
        discrete=frozenset(header["discrete"]),
        parameter_info=tuple(ParameterInfo(name, tuple(index), top) for name, index, top in header["parameters"]),
        notes=header["notes"],
        sources=header.get("sources", {}),
    )


def _table(header: Header, archive: Arrays) -> Table:
    labelling, columns = header.get("labelling"), {}
    for name, (numbers, text) in header["columns"].items():
        column = Column(archive[numbers] if numbers else None, archive[text] if text else None)
        columns[name] = _labelled(column, labelling[name] if labelling else None)
    names, codes = header["files"]
    time, series, identifying = header["roles"]
    files = np.array(names, dtype=object)[archive[codes]]
    table = Table(
        columns, files, archive[header["lines"]], {}, time, series, tuple(identifying), untyped=labelling is None
    )
    return replace(table, dropped=tuple(map(tuple, header.get("dropped", ()))))  # format 1 lagged across them


def _labelled(column: Column, stored: Header | None) -> Column:
    """Format 1 stores no order, and sorted labels by code point."""
    if stored is not None:
        return replace(
            column, levels=tuple(stored["levels"]), spelling=dict(stored["spelling"]), nominal=stored["nominal"]
        )
    if column.numbers is not None:
        return column
    return replace(column, levels=tuple(label for label in column.plain_factor[0].tolist() if label))
