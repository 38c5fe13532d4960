"""Line up the pointwise scores of two runs, or say why they cannot be compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayeswf import identity
from bayeswf.arrays import Ints
from bayeswf.errors import InputError
from bayeswf.results import DataRecord, Results, Validation

# These change how a score is computed or what is shown beside it, not what is predicted from what.
INCIDENTAL_OPTIONS = frozenset({"name", "metrics", "repair", "max_refits", "exact"})


class MismatchError(InputError):
    """Two runs do not score the same thing. The caller knows which runs, and what the user can do."""


@dataclass(frozen=True)
class Pairing:
    """The positions of the shared units in each run, in the second's order. `moved` is true if their folds differ."""

    old: Ints
    new: Ints
    only_old: int
    only_new: int
    moved: bool

    @property
    def complete(self) -> bool:
        return not self.only_old and not self.only_new


def check_options(method: str, old: Mapping[str, object], new: Mapping[str, object]) -> None:
    for key in sorted((old.keys() | new.keys()) - INCIDENTAL_OPTIONS):
        if old.get(key) != new.get(key):
            before, after = ("unset" if options.get(key) is None else options[key] for options in (old, new))
            raise MismatchError(f"the split differs: {key} of {method} is {before} in one and {after} in the other")


def check_responses(old: Sequence[str], new: Sequence[str]) -> None:
    if set(old) != set(new):
        raise MismatchError(f"the response differs: {', '.join(old)} in one and {', '.join(new)} in the other")


def members(validation: Validation, data: DataRecord) -> Sequence[tuple[int, ...]]:
    """The rows of each unit."""
    if validation.unit == "data":
        return [validation.rows or tuple(range(len(data.lines)))]
    return validation.members or [(row,) for row in validation.rows]


def pair_units(old: Results, new: Results, method: str) -> Pairing:
    """A row is shared if both runs have it unrevised; a group or origin, if both have just the same rows in it.

    Rows with equal responses and no id are told apart by all their other columns, so even an unused column can move
    them to other folds. That is the same split drawn again, and no reason to refuse.
    """
    before, after = old.validation[method], new.validation[method]
    if old.data is None or new.data is None:
        raise MismatchError("one of them does not record its rows, as it was not written by `bayeswf run`")
    check_options(method, before.options, after.options)
    check_responses(old.data.responses, new.data.responses)
    if old.data.scale != new.data.scale:
        raise MismatchError(f"the scoring scale differs: a {old.data.scale} in one and a {new.data.scale} in the other")
    refolded = identity.pair(_apart_from_folds(old.data, old), _apart_from_folds(new.data, new))
    old_rows, new_rows = max(identity.pair(old.data, new.data), refolded, key=lambda rows: len(rows[0]))
    renumbered = dict(zip(old_rows.tolist(), new_rows.tolist(), strict=True))
    known = {frozenset(map(renumbered.get, rows)): unit for unit, rows in enumerate(members(before, old.data))}
    found = [known.get(frozenset(rows), -1) for rows in members(after, new.data)]
    new_units = np.flatnonzero(np.array(found) >= 0)
    old_units = np.array(found, dtype=np.int64)[new_units]
    moved = _moved(before, after, old_units, new_units)
    if moved and (column := after.options.get("folds")):
        raise MismatchError(f"the split differs: the column {column} puts the same rows in other folds")
    if moved and set(old.data.id) != set(new.data.id):
        raise MismatchError("the split differs: other columns identify the rows, so they fall into other folds")
    return Pairing(old_units, new_units, len(members(before, old.data)) - len(old_units), found.count(-1), moved)


def _apart_from_folds(data: DataRecord, results: Results) -> DataRecord:
    """A row with another fold label is the same row in another split, and not a revised one."""
    folds = [validation.options.get("folds") for validation in results.validation.values()]
    return data.model_copy(update={"used": tuple(column for column in data.used if column not in folds)})


def _moved(before: Validation, after: Validation, old_units: Ints, new_units: Ints) -> bool:
    """Whether the shared units are divided differently, whatever the folds are called."""
    if not before.split or not after.split:
        return False
    pairs = {(before.split[old], after.split[new]) for old, new in zip(old_units, new_units, strict=True)}
    return not len(pairs) == len({old for old, _ in pairs}) == len({new for _, new in pairs})


def unit_labels(validation: Validation, data: DataRecord, units: Ints) -> list[str]:
    if validation.labels:
        return [validation.labels[unit] for unit in units]
    return [f"line {data.lines[validation.rows[unit]]}" for unit in units]
