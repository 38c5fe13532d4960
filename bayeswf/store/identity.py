"""What makes a row the same row in another run, or in a file with another order: keys of its cells.

Stored baselines and the folds of cross-validation rest on these keys, so their definition is part of the format.
"""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from bayeswf.core.arrays import Ints
from bayeswf.core.table import Column, Table, number_label

type Keys = NDArray[np.uint64]


def label_keys(labels: Sequence[str] | NDArray[np.str_]) -> Keys:
    """A pseudo-random key for each label. One that spells a number, as `308` does, has the key of that number."""
    levels, codes = np.unique(np.asarray(labels, dtype=str), return_inverse=True)
    keys = _text_keys(levels)
    maybe = np.flatnonzero(np.strings.strip(levels, "0123456789+-.e") == "")
    numbers = np.array([_spelt_number(level) for level in levels[maybe].tolist()], dtype=float)
    keys[maybe] = np.where(np.isnan(numbers), keys[maybe], _number_keys(numbers))
    return keys[codes]


def row_keys(table: Table, responses: Sequence[str]) -> Keys:
    """A distinct pseudo-random key for each row, whatever the order of the rows and whichever predictors are used.

    It comes from the identifying columns, or else from the responses. Rows that are equal in those are numbered in
    the order of their other columns, the data file's rows first, so rows added with later ids or dates move no others.
    """
    names = sorted(identifying(table) or responses)
    keys = combined([cell_keys(table.column(name)) for name in names])
    others = (column.plain_factor[1] for name, column in table.columns.items() if name not in names)
    return numbered(keys, chain([appended(table)], others))


def identifying(table: Table) -> tuple[str, ...]:
    """A series alone tells no rows apart."""
    if table.id or not table.time:
        return table.id
    return (table.series, table.time) if table.series else (table.time,)


def appended(table: Table) -> Ints:
    return np.asarray(table.files != table.files[:1], dtype=np.int64)


def numbered(keys: Keys, tie_breakers: Iterable[Ints] = ()) -> Keys:
    """Make equal keys distinct by their number among the equals, in order of the tie-breakers, then of position."""
    group = rank = np.unique(keys, return_inverse=True)[1]
    for codes in tie_breakers:
        if rank.max(initial=-1) + 1 == len(keys):
            break
        rank = np.unique(rank * (codes.max() + 1) + codes, return_inverse=True)[1]
    order = np.argsort(rank, kind="stable")
    occurrence = np.empty(len(keys), dtype=np.uint64)
    occurrence[order] = np.arange(len(keys)) - np.searchsorted(group[order], group[order])
    return mix(mix(keys) ^ occurrence)


def cell_keys(column: Column) -> Keys:
    if column.text is not None:
        return _text_keys(column.text) if column.numbers is not None else label_keys(column.text)
    assert column.numbers is not None
    return _number_keys(column.numbers)


def _number_keys(numbers: NDArray[np.float64]) -> Keys:
    """Zero has one sign, and a missing number has the key of an empty label."""
    return np.where(np.isnan(numbers), np.uint64(1), mix((numbers + 0.0).view(np.uint64)))


def _text_keys(text: NDArray[np.str_]) -> Keys:
    characters = np.ascontiguousarray(text).view(np.uint32).reshape(len(text), text.itemsize // 4)
    keys = np.ones(len(text), dtype=np.uint64)
    for character in characters.T:
        keys = np.where(character > 0, mix(keys) ^ character, keys)
    return np.where(text == "", keys, mix(keys))


def _spelt_number(label: str) -> float:
    try:
        return float(label) if number_label(float(label)) == label else np.nan
    except ValueError:
        return np.nan


def combined(columns: Sequence[Keys]) -> Keys:
    keys = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        keys = mix(keys) ^ column
    return keys


def mix(keys: Keys) -> Keys:
    """One step of SplitMix64 (Steele, Lea and Flood 2014): a bijection that spreads each bit over all 64."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))
