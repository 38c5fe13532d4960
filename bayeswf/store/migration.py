"""Results and fits of an earlier format, as today's records."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError, Place
from bayeswf.core.protocols.fit import Encoding, Fit, ParameterInfo
from bayeswf.core.results import FORMAT_VERSION, Health, Marks, ModelResult, Results, Summary, Validation
from bayeswf.core.table import Table
from bayeswf.core.text import counted, fixed
from bayeswf.store import digests
from bayeswf.store.cache import Arrays
from bayeswf.store.digests import row_folds
from bayeswf.store.fits import variables

MIXED_RUNS = "Copy the run folder whole, or run the workflow again."
MOST_INDEX_COLUMNS = 4  # that are tried together; the search grows with this power of the number of columns
_STAT_TYPES = {"diverging": bool, "n_steps": np.int64, "tree_depth": np.int64}  # format 1 held them as floats
_QUOTED_ROW = re.compile(r"\b(line \d+) \([^=()]+=.*?\)(?=$|[;\].,]| in fold)")
_CENSORED = re.compile(r"([\d,]+) are right-censored and ([\d,]+) left")


def without_quoted_cells(text: str) -> str:
    """Format 1 named a row as `line 4 (height=11.4)`."""
    return _QUOTED_ROW.sub(r"\1", text)


def from_format_1(content: dict[str, object]) -> Results:
    """Format 1 stored the key of every cell as `data.digests`. Those of the used columns become the private `cells`."""
    data = content.get("data")
    if isinstance(data, dict):
        content = {**content, "data": {**data, "digests": {}, "cells": data.get("digests")}}
    results = Results.model_validate(_unquoted(content))
    results = results.model_copy(update={"models": {name: _with_health(each) for name, each in results.models.items()}})
    validation = {name: _with_sizes(each) for name, each in results.validation.items()}
    results = results.model_copy(
        update={"validation": validation, "migrated_from": 1, "format_version": FORMAT_VERSION}
    )
    if (record := results.data) is None:
        return results
    source = record.cells.keys() & {digests.SOURCE}
    cells = {name: record.cells.get(name, "") for name in (*record.responses, *record.used, *record.id, *source)}
    record = record.model_copy(update={"cells": cells, "censored": _censored(results)})
    folds = row_folds(validation["kfold"], len(record.lines)) if "kfold" in validation else None
    return results.model_copy(update={"data": digests.sealed(record, {}, folds)})


def _unquoted(value: object) -> object:
    if isinstance(value, dict):
        return {key: _unquoted(member) for key, member in value.items()}
    if isinstance(value, list) and value and not isinstance(value[0], int | float):
        return [_unquoted(member) for member in value]
    return without_quoted_cells(value) if isinstance(value, str) else value


def _with_health(model: ModelResult) -> ModelResult:
    return model.model_copy(update={"health": model.health and _worded(model.health)})


def _worded(health: Health) -> Health:
    """Format 1 knew one method, and left its words to the reports."""
    own = health.model_extra or {}
    divergences, depth_hits, ebfmi = own.get("divergences", 0), own.get("max_depth_hits"), own.get("min_ebfmi")
    meaning = "where they gather, the sampler could not explore"
    marks = Marks(
        stat="diverging", count=divergences, noun="divergence", meaning=meaning, all_clear="No draw diverged."
    )
    figures = {"divergent": str(divergences), "E-BFMI": fixed(math.nan if ebfmi is None else ebfmi, 2)}
    remarks = {"tree depth": f"{counted(depth_hits, 'draw')} reached the limit"} if depth_hits else {}
    return health.model_copy(update={"method": "nuts", "marks": marks, "figures": figures, "remarks": remarks})


def _with_sizes(validation: Validation) -> Validation:
    return validation.model_copy(update={"sizes": tuple(len(rows) for rows in validation.members)})


def _censored(results: Results) -> int:
    """Format 1 told how many rows were censored only in a note."""
    notes = [finding for finding in results.findings if finding.code == "censored-rows"]
    found = _CENSORED.search(notes[0].message) if notes else None
    return sum(int(count.replace(",", "")) for count in found.groups()) if found else 0


def different_runs(state: Place) -> InputError:
    return InputError("this and results.json belong to different runs.", state, MIXED_RUNS)


def fits_from_format_1(
    members: Mapping[str, Mapping[str, str]], archive: Arrays, table: Table, results: Results, place: Place
) -> dict[str, Fit]:
    """`members` says, by model, where in the archive each array lies. Each adapter had a form of its own.

    Format 1 has no checksum of the state or the results. But both hold each fit's diagnostics, to every digit.
    """
    healths = {name: model.health for name, model in results.models.items() if model.health}
    if members.keys() != healths.keys():
        raise different_runs(place)
    fits = {}
    for name, health in healths.items():
        arrays = {key: archive[member] for key, member in members[name].items()}
        if _figures(json.loads(arrays["health"].tobytes())) != _figures(health.model_dump()):
            raise different_runs(place)
        stats = {key.removeprefix("stats."): arrays[key] for key in arrays if key.startswith("stats.")}
        stats = {key: values.astype(_STAT_TYPES.get(key, float)) for key, values in stats.items()}
        fit = Fit(variables=(), health=health, sample_stats=stats, rows=arrays["rows"])
        if "values" in arrays:
            fits[name] = _python_fit(fit, arrays)
        else:
            fits[name] = _statement_fit(fit, arrays, results.models[name].parameters, table, place)
    return fits


def _figures(health: Mapping[str, float | None]) -> list[float]:
    figures = (health.get(key) for key in ("max_rhat", "min_ess_bulk", "min_ess_tail", "min_ebfmi"))
    return [figure for figure in figures if figure is not None and math.isfinite(figure)]


def _python_fit(fit: Fit, arrays: Arrays) -> Fit:
    about = json.loads(arrays["about"].tobytes())
    names = [name for members in about["labels"].values() for name in members]
    infos = [ParameterInfo(each["name"], tuple(each["index"]), each["top_level"]) for each in about["parameters"]]
    return replace(
        fit,
        variables=variables(names, arrays["values"]),
        responses=tuple(about["responses"]),
        discrete=frozenset(about["discrete"]),
        parameter_info=tuple(infos),
    )


def _statement_fit(fit: Fit, arrays: Arrays, summaries: Mapping[str, Summary], table: Table, place: Place) -> Fit:
    about, found = json.loads(arrays["about"].tobytes()), []
    others = set(about["parameters"])
    for at, name in enumerate(about["parameters"]):
        values = arrays[f"values.{at}"]
        if name in summaries:
            found += variables([name], values)
            continue
        means = {key: each.mean for key, each in summaries.items() if key.startswith(f"{name}[") and key not in others}
        if len(means) == len(values):
            names = _named_by_means(values, means)
        else:
            names = _named_by_cells(name, arrays[f"levels.{at}"], table, set(means))
        if not _have_means(names, values, means):
            raise InputError(f"the levels of '{name}' here are not those in results.json.", place, MIXED_RUNS)
        found += variables(names, values)
    notes = {"seed": about["seed"], "tolerance": about["tolerance"]}
    return replace(fit, variables=found, encoding=Encoding(**about["encoding"]), notes=notes)


def _named_by_means(values: Floats, means: Mapping[str, float]) -> list[str]:
    """The state knew a level only by a row of the table. The results name it, and its mean tells which it is."""
    names = sorted(means, key=means.__getitem__)
    return [names[rank] for rank in values.mean(axis=1).argsort().argsort()]


def _named_by_cells(parameter: str, rows: Ints, table: Table, reported: set[str]) -> list[str]:
    """Where labels hold commas, two levels may share a name. So find the columns whose cells spell the names."""
    cells = [column.labels[rows].tolist() for column in table.columns.values()]
    spelt = "".join(reported)
    cells = [labels for labels in cells if all(label in spelt for label in labels)]
    for count in range(2, MOST_INDEX_COLUMNS + 1):
        for columns in permutations(cells, count):
            names = [f"{parameter}[{','.join(labels)}]" for labels in zip(*columns, strict=True)]
            if set(names) == reported:
                return names
    return []


def _have_means(names: list[str], values: Floats, means: Mapping[str, float]) -> bool:
    """Of the levels that share a name, the last was reported."""
    if len(names) != len(values):
        return False
    found = dict(zip(names, values.mean(axis=1), strict=True))
    rounding = 1e-9 * np.abs(values).max(initial=0)
    return all(abs(found[name] - mean) <= rounding for name, mean in means.items())
