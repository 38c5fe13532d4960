"""What makes a row the same row in another run, or in a file with another order: digests of its cells.

Stored baselines and the folds of cross-validation rest on these digests, so their definition is part of the format.
"""

import base64
import zlib
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bayeswf.arrays import Ints
from bayeswf.errors import InputError
from bayeswf.results import DataRecord
from bayeswf.table import Column, Table, number_label

type Keys = NDArray[np.uint64]

UNUSED_BYTES = 250_000
_SOURCE = "(file)"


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
    names = sorted(_identifying(table) or responses)
    keys = _combined((_cell_keys(table.column(name)) for name in names), len(table))
    others = (column.plain_factor[1] for name, column in table.columns.items() if name not in names)
    return _numbered(keys, chain([_appended(table)], others))


def record(
    table: Table, responses: Sequence[str], used: Sequence[str], scale: Literal["density", "probability"]
) -> DataRecord:
    """Digests of the used and identifying columns, and of the others while they fit in `UNUSED_BYTES`."""
    used = tuple(dict.fromkeys([*responses, *used]))
    digests = {name: _pack(_cell_keys(table.column(name))) for name in dict.fromkeys([*used, *_identifying(table)])}
    budget = UNUSED_BYTES
    for name, column in table.columns.items():
        if name not in digests and len(table) <= 8 * budget and len(packed := _pack(_cell_keys(column))) <= budget:
            digests[name], budget = packed, budget - len(packed)
    if (appended := _appended(table)).any():
        digests[_SOURCE] = _pack(_number_keys(appended.astype(float)))
    return DataRecord(
        file=Path(table.files[0]).name,
        responses=tuple(responses),
        scale=scale,
        used=used,
        id=_identifying(table),
        lines=tuple(table.lines.tolist()),
        digests=digests,
    )


def pair(old: DataRecord, new: DataRecord) -> tuple[Ints, Ints]:
    """The positions in each run of the rows that both have, unrevised, in the old run's order.

    Two rows are one if they agree on every identifying or used column that both runs recorded. Of rows that are equal
    in those, the ones that also agree on the unused columns pair first, and then the rest as far as they go.
    """
    shared = sorted(old.digests.keys() & new.digests.keys())
    deciding = [name for name in shared if name in {*old.id, *new.id, *old.used, *new.used, _SOURCE}]
    if not set(deciding) - {_SOURCE}:
        return np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.int64)
    partner = np.full(len(old.lines), -1)
    for names in dict.fromkeys([tuple(shared), tuple(deciding)]):
        left, right = np.flatnonzero(partner < 0), np.setdiff1d(np.arange(len(new.lines)), partner)
        keys = _numbered(_content(old, names)[left]), _numbered(_content(new, names)[right])
        _, in_left, in_right = np.intersect1d(*keys, return_indices=True)
        partner[left[in_left]] = right[in_right]
    return np.flatnonzero(partner >= 0), partner[partner >= 0]


def _identifying(table: Table) -> tuple[str, ...]:
    """A series alone tells no rows apart."""
    return table.id or (tuple(filter(None, (table.series, table.time))) if table.time else ())


def _appended(table: Table) -> Ints:
    return np.asarray(table.files != table.files[:1], dtype=np.int64)


def _content(data: DataRecord, names: Sequence[str]) -> Keys:
    return _combined((_unpack(data, name) for name in names), len(data.lines))


def _numbered(keys: Keys, tie_breakers: Iterable[Ints] = ()) -> Keys:
    """Make equal keys distinct by their number among the equals, in order of the tie-breakers, then of position."""
    group = rank = np.unique(keys, return_inverse=True)[1]
    for codes in tie_breakers:
        if rank.max(initial=-1) + 1 == len(keys):
            break
        rank = np.unique(rank * (codes.max() + 1) + codes, return_inverse=True)[1]
    order = np.argsort(rank, kind="stable")
    occurrence = np.empty(len(keys), dtype=np.uint64)
    occurrence[order] = np.arange(len(keys)) - np.searchsorted(group[order], group[order])
    return _mix(_mix(keys) ^ occurrence)


def _cell_keys(column: Column) -> Keys:
    if column.text is not None:
        return _text_keys(column.text) if column.numbers is not None else label_keys(column.text)
    assert column.numbers is not None
    return _number_keys(column.numbers)


def _number_keys(numbers: NDArray[np.float64]) -> Keys:
    """Zero has one sign, and a missing number has the key of an empty label."""
    return np.where(np.isnan(numbers), np.uint64(1), _mix((numbers + 0.0).view(np.uint64)))


def _text_keys(text: NDArray[np.str_]) -> Keys:
    characters = np.ascontiguousarray(text).view(np.uint32).reshape(len(text), text.itemsize // 4)
    keys = np.ones(len(text), dtype=np.uint64)
    for character in characters.T:
        keys = np.where(character > 0, _mix(keys) ^ character, keys)
    return np.where(text == "", keys, _mix(keys))


def _spelt_number(label: str) -> float:
    try:
        return float(label) if number_label(float(label)) == label else np.nan
    except ValueError:
        return np.nan


def _combined(columns: Iterable[Keys], rows: int) -> Keys:
    keys = np.zeros(rows, dtype=np.uint64)
    for column in columns:
        keys = _mix(keys) ^ column
    return keys


def _mix(keys: Keys) -> Keys:
    """One step of SplitMix64 (Steele, Lea and Flood 2014): a bijection that spreads each bit over all 64."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def _pack(keys: Keys) -> str:
    """The low four bytes of each key, compressed, as a column of few values packs to little."""
    return base64.b64encode(zlib.compress(keys.astype("<u4").tobytes(), 3)).decode()


def _unpack(data: DataRecord, name: str) -> Keys:
    size = 4 * len(data.lines)
    try:
        packed = zlib.decompressobj().decompress(base64.b64decode(data.digests[name]), size + 1)
    except (ValueError, zlib.error):
        packed = b""
    if len(packed) != size:
        raise InputError(f"The stored row identities of column '{name}' are damaged.", remedy="Make that run again.")
    return np.frombuffer(packed, "<u4").astype(np.uint64)
