"""Results of an earlier format, as today's records."""

import math
import re

from bayeswf.core.results import Health, Marks, ModelResult, Results, Validation
from bayeswf.core.text import counted, fixed
from bayeswf.store import digests
from bayeswf.store.digests import row_folds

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
    results = results.model_copy(update={"validation": validation, "migrated_from": 1, "format_version": 2})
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
    return model.model_copy(update={"health": model.health and health_from_format_1(model.health)})


def health_from_format_1(health: Health) -> Health:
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
