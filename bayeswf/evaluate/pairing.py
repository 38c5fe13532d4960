"""Line up the pointwise scores of two runs, or say why they cannot be compared."""

from collections.abc import Mapping
from dataclasses import field

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError
from bayeswf.core.records import record
from bayeswf.core.results import DataRecord, Results, Score, Validation
from bayeswf.evaluate.matching import GONE, ColumnChanges, Match, TablePair
from bayeswf.store.digests import CENSORING, row_folds

# These change how a score is computed or what is shown beside it, not what is predicted from what.
INCIDENTAL_OPTIONS = frozenset({"name", "metrics", "by", "repair", "max_refits", "exact"})


class MismatchError(InputError):
    """Two runs do not score the same thing. The caller knows which runs, and what the user can do."""


@record
class Pairing:
    """The positions of the shared units in each run, in the second's order. `moved` is true if their folds differ.

    Unless it is `exact`, only `new` means anything, and `unsure` units may have been taken for shared or not in error.
    Of the `same_id` rows that both tables have, `revised` changed their response. `responses_changed` is true
    if some of the shared ones did too, and it cannot be told which.
    """

    old: Ints
    new: Ints
    only_old: int
    only_new: int
    moved: bool = False
    exact: bool = True
    unsure: float = 0
    same_id: int = 0
    revised: int = 0
    responses_changed: bool = False
    columns: ColumnChanges = field(default_factory=ColumnChanges)

    @property
    def complete(self) -> bool:
        return not self.only_old and not self.only_new

    @property
    def mostly_new(self) -> bool:
        """Whether most units of each run are its own."""
        return len(self.new) < min(self.only_old, self.only_new)

    @property
    def added(self) -> Ints:
        """The second run's units that the first lacks."""
        return np.setdiff1d(np.arange(len(self.new) + self.only_new), self.new)


def check_options(method: str, old: Mapping[str, object], new: Mapping[str, object]) -> None:
    for key in sorted((old.keys() | new.keys()) - INCIDENTAL_OPTIONS):
        if old.get(key) != new.get(key):
            before, after = ("unset" if options.get(key) is None else options[key] for options in (old, new))
            raise MismatchError(f"the split differs: {key} of {method} is {before} in one and {after} in the other")


def check_data(old: DataRecord, new: DataRecord) -> None:
    """Refuse what shows without any scores. Where it takes them to pair the rows, censoring waits for `pair_units`."""
    _check_scored_alike(old, new)
    if not old.censored and not new.censored:
        return
    tables = TablePair(old, new)
    match = tables.match(moves=lambda partner: np.zeros(len(partner)))
    may_have_slid = match.exact and not tables.by_id and GONE in match.partner
    if not match.revised and not may_have_slid:
        _check_censoring(tables, match, tables.columns(match))


def _check_scored_alike(old: DataRecord, new: DataRecord) -> None:
    if set(old.responses) != set(new.responses):
        before, after = ", ".join(old.responses), ", ".join(new.responses)
        raise MismatchError(f"the response differs: {before} in one and {after} in the other")
    if old.scale != new.scale:
        raise MismatchError(f"the scoring scale differs: a {old.scale} in one and a {new.scale} in the other")


def _check_censoring(tables: TablePair, match: Match, columns: ColumnChanges) -> None:
    if not tables.censored_alike(match, columns):
        counts = f"{tables.old.censored} in one and {tables.new.censored} in the other"
        cause = f"other rows are censored or at a point mass ({counts}), and such a row is scored on another scale"
        raise MismatchError(cause)


def pair_units(old: Results, new: Results, method: str) -> Pairing:
    """A row is shared if both runs have its id and its responses; a group or origin, if both have just its rows."""
    before, after = old.validation[method], new.validation[method]
    check_options(method, before.options, after.options)
    if old.data is None and new.data is None:
        return _without_data(before, after)
    if old.data is None or new.data is None:
        raise MismatchError("one of them does not record its rows, as it was not written by `bayeswf run`")
    _check_scored_alike(old.data, new.data)
    _check_whole(before, old.data)
    _check_whole(after, new.data)
    tables = TablePair(old.data, new.data)
    match = tables.match(lambda partner: _score_changes(tables, before, after, partner))
    columns = tables.columns(match)
    _check_censoring(tables, match, columns)
    found = _old_units(tables, before, after, match)
    new_units = np.flatnonzero(found != GONE)
    return Pairing(
        old=found[new_units],
        new=new_units,
        only_old=before.n - len(new_units),
        only_new=after.n - len(new_units),
        moved=method == "kfold" and _folds_moved(tables, before, after, match, columns, found),
        exact=match.exact or after.unit != "row",
        unsure=match.unsure,
        same_id=int(np.count_nonzero(match.partner != GONE)) + match.revised,
        revised=match.revised,
        responses_changed=not set(columns.changed).isdisjoint(new.data.responses),
        columns=ColumnChanges(columns.changed, tuple(name for name in columns.unknown if name != CENSORING)),
    )


def _check_whole(validation: Validation, data: DataRecord) -> None:
    if validation.unit == "row":
        whole = len(validation.rows) == validation.n and all(0 <= row < len(data.lines) for row in validation.rows)
    else:
        whole = validation.unit == "data" or len(validation.labels) == len(validation.sizes) == validation.n
    if not whole:
        raise InputError("The scored units in these results are damaged.", remedy="Make that run again.")


def _without_data(before: Validation, after: Validation) -> Pairing:
    """Fits made elsewhere pair by their labels, and otherwise by position."""
    if before.labels and after.labels:
        found = _by_label(before, after)
    elif before.n == after.n:
        found = np.arange(after.n)
    else:
        raise MismatchError(f"the data differ: {before.n} observations in one and {after.n} in the other")
    shared = np.flatnonzero(found != GONE)
    return Pairing(found[shared], shared, before.n - len(shared), after.n - len(shared))


def _by_label(before: Validation, after: Validation) -> Ints:
    known = {label: unit for unit, label in enumerate(before.labels)}
    return np.array([known.get(label, GONE) for label in after.labels], dtype=np.int64)


def _old_units(tables: TablePair, before: Validation, after: Validation, match: Match) -> Ints:
    """For each unit of the new run, the same unit of the old one, or GONE."""
    shared = np.flatnonzero(match.partner != GONE)
    old_row = np.full(len(tables.new.lines), GONE)
    old_row[match.partner[shared]] = shared
    if after.unit == "data":
        same_rows = len(shared) == len(tables.old.lines) == len(old_row) and len(before.rows) == len(after.rows)
        return np.array([0 if same_rows else GONE])
    if after.unit == "row":
        rows = old_row[list(after.rows)]
        if not match.exact:
            counted = np.cumsum(rows != GONE) - 1
            return np.where((rows != GONE) & (counted < before.n), counted, GONE)
        old_unit = np.full(len(tables.old.lines), GONE)
        old_unit[list(before.rows)] = np.arange(len(before.rows))
        return np.where(rows == GONE, GONE, old_unit[rows])
    found = _by_label(before, after)
    for unit in np.flatnonzero(found != GONE):
        resized = before.sizes[found[unit]] != after.sizes[unit]
        if resized or (after.members and GONE in old_row[list(after.members[unit])]):
            found[unit] = GONE
    return found


def _score_changes(tables: TablePair, before: Validation, after: Validation, partner: Ints) -> Floats:
    """For each old row, how far the score of its unit moved, under the first model that both runs scored."""
    by_row = np.zeros(len(tables.new.lines))
    found = _old_units(tables, before, after, Match(partner))
    shared = np.flatnonzero(found != GONE)
    for name in after.models:
        old, new = _pointwise(before, name), _pointwise(after, name)
        if old is not None and new is not None:
            by_unit = np.zeros(after.n)
            by_unit[shared] = np.abs(old[found[shared]] - new[shared])
            rows = np.concatenate(after.members) if after.members else np.array(after.rows, dtype=np.int64)
            if len(rows):
                by_row[rows] = np.repeat(by_unit, after.sizes or 1)
            break
    return by_row[partner]


def _pointwise(validation: Validation, name: str) -> Floats | None:
    score = validation.models.get(name)
    if isinstance(score, Score) and score.pointwise and len(score.pointwise.elpd) == validation.n:
        return np.array(score.pointwise.elpd)
    return None


def _folds_moved(
    tables: TablePair, before: Validation, after: Validation, match: Match, columns: ColumnChanges, found: Ints
) -> bool:
    """Whether the shared rows are divided differently, whatever the folds are called.

    Folds are dealt by the rows' keys, so they shift when rows come or go. That is the same split drawn again, and no
    reason to refuse. Another column of folds, or another id, is another split.
    """
    column = after.options.get("folds")
    if before.split and after.split and match.exact:
        pairs = {(before.split[old], after.split[new]) for new, old in enumerate(found.tolist()) if old != GONE}
        one_to_one = len(pairs) == len({old for old, _ in pairs}) == len({new for _, new in pairs})
        moved = not one_to_one
    elif (same := tables.same_folds(match, row_folds(after, len(tables.new.lines)))) is not None:
        moved = not same
    elif column:
        moved = column in columns.changed
    else:
        moved = GONE in found or before.n != after.n
    if moved and column:
        raise MismatchError(f"the split differs: the column {column} puts the same rows in other folds")
    if moved and set(tables.old.id) != set(tables.new.id):
        raise MismatchError("the split differs: other columns identify the rows, so they fall into other folds")
    return moved


def unit_labels(validation: Validation, data: DataRecord | None, units: Ints) -> list[str]:
    if validation.labels:
        return [validation.labels[unit] for unit in units]
    if data is None:
        return [f"observation {unit + 1}" for unit in units]
    return [f"line {data.lines[validation.rows[unit]]}" for unit in units]
