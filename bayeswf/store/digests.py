"""What results.json says of a table: enough to know its rows again, and too little to read a cell from.

A digest of one cell hides nothing, for every plausible value can be tried against it. So the file holds only

- a key for each row's id, tied to no other cell;
- the keys of the responses in sorted order, tied to no row;
- digests of blocks of rows, too varied to be guessed and too short to confirm a guess among so many.

The keys of single cells stay with the run, which has the data anyway. Stored baselines rest on these definitions.
"""

import base64
import hashlib
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.errors import InputError
from bayeswf.core.results import DataRecord, Validation
from bayeswf.core.table import Column, Table
from bayeswf.store import identity
from bayeswf.store.identity import Keys

type Cells = Mapping[str, Keys]

# Beside the table's columns: the file that a row is from, how it is censored, its responses together, and its fold.
SOURCE, CENSORING, RESPONSES, FOLDS = "(file)", "(censoring)", "(responses)", "(folds)"
SORTED = "(sorted responses)"

UNGUESSABLE_BITS = 64  # far more guesses than anyone can try
DIGEST_BYTES = 3  # misses one change in 17 million, and is met by 2^40 of the 2^64 guesses
BITS_OF_A_VALUE = 6  # the least that an unpublished response of two or three digits hides
MOST_BLOCKS = 8  # enough to say roughly where a column changed
LEAST_BLOCK_ROWS = 32  # a shorter block is seldom varied enough to hide its cells
JUDGED_ROWS = 2000  # a block that is varied enough in so many rows is varied enough


def record(
    table: Table,
    responses: Sequence[str],
    used: Sequence[str],
    scale: Literal["density", "probability"],
    censoring: Floats | None = None,
    folds: Ints | None = None,
) -> DataRecord:
    """`censoring` has a column for each row of the table, of zeros where it is not censored. `folds` has a code."""
    ids, used = identity.identifying(table), tuple(dict.fromkeys([*responses, *used]))
    columns = {name: table.column(name) for name in dict.fromkeys([*used, *ids])}
    if (appended := identity.appended(table)).any():
        columns[SOURCE] = Column(appended.astype(float))
    cells = {name: identity.cell_keys(column) for name, column in columns.items()}
    censoring = np.zeros((1, len(table))) if censoring is None else censoring
    ways = identity.combined([identity.cell_keys(Column(part)) for part in censoring])
    cells[CENSORING] = np.where(censoring.any(axis=0), ways, np.uint64(0))
    described = DataRecord(
        file=Path(table.files[0]).name,
        responses=tuple(responses),
        scale=scale,
        used=used,
        id=ids,
        lines=tuple(table.lines.tolist()),
        rounded=rounded([columns[name].numbers for name in responses]),
        censored=int(censoring.any(axis=0).sum()),
        cells={name: pack(keys) for name, keys in cells.items()},
    )
    numbers = {name: column.numbers for name, column in columns.items() if column.numbers is not None}
    return sealed(described, numbers, folds)


def sealed(data: DataRecord, numbers: Mapping[str, Floats], folds: Ints | None = None) -> DataRecord:
    """The record with its public part, made from its `cells`. `numbers` show which columns run in a guessable order."""
    cells, size = cells_of(data), len(data.lines)
    values = {name: numbers.get(name, keys) for name, keys in cells.items()}

    def bits(names: Sequence[str], blocks: int) -> float:
        return min(max(_bits(values[name][rows]) for name in names) for rows in block_rows(size, blocks))

    blocks = max(1, min(MOST_BLOCKS, size // LEAST_BLOCK_ROWS))
    while blocks > 1 and bits(data.responses, blocks) < UNGUESSABLE_BITS:
        blocks //= 2
    responses = response_keys(cells, data.responses)
    hidden = bits(data.responses, blocks)
    listed = hidden >= UNGUESSABLE_BITS  # in a sorted or tiny table, the list of responses would tell whose they are
    if not listed:
        hidden += BITS_OF_A_VALUE * len(np.unique(responses))
    own = {name: bits([name], blocks) for name in cells if name not in (*data.responses, *data.id, SOURCE)}
    varied = tuple(name for name in own if own[name] >= UNGUESSABLE_BITS)
    anchor = max((name for name in varied if name != CENSORING), key=own.__getitem__, default=None)
    data = data.model_copy(update={"blocks": blocks, "varied": varied, "anchor": anchor})
    safe = [name for name in own if anchor or own[name] + hidden >= UNGUESSABLE_BITS]
    safe = [name for name in safe if name != CENSORING or data.censored]
    digests = {name: block_digests(covered(data, name, cells), blocks) for name in (RESPONSES, *safe)}
    digests[SORTED] = block_digests(np.sort(responses), 1)
    if folds is not None:
        digests[FOLDS] = fold_digests(responses, folds)
    public = {"digests": digests, "values": pack(np.sort(responses)) if listed else ""}
    if data.id:
        public["keys"] = pack(id_keys(cells, data.id))
    elif anchor:
        public["content"], order = sorted_order(cells, data.used)
        public["order"] = pack(order)
    return data.model_copy(update=public)


def cells_of(data: DataRecord) -> dict[str, Keys]:
    """By column, a key for each cell. Empty for a results.json that is on its own."""
    return {name: unpack(packed, len(data.lines)) for name, packed in data.cells.items()}


def content_keys(cells: Cells, names: Sequence[str]) -> Keys:
    """A key for each row, from these columns and its file."""
    return identity.combined([cells[name] for name in sorted({*names})]) ^ _source(cells)


def response_keys(cells: Cells, responses: Sequence[str]) -> Keys:
    return _short(identity.mix(content_keys(cells, responses)))


def id_keys(cells: Cells, ids: Sequence[str]) -> Keys:
    """Salted with the columns' names, so that they are not the keys of another file or of a column of cells."""
    salt = identity.label_keys(["\n".join(sorted(ids))])
    return _short(identity.mix(content_keys(cells, ids) ^ salt))


def _source(cells: Cells) -> Keys | np.uint64:
    """0 for the rows of the data file, with or without a test file after them."""
    return cells[SOURCE] ^ cells[SOURCE][0] if SOURCE in cells else np.uint64(0)


def companions(data: DataRecord, name: str) -> tuple[str, ...]:
    """What shares a column's digests. One that is too plain to stand alone goes with the responses and the anchor."""
    if name == RESPONSES or name in data.varied:
        return ()
    return (RESPONSES, data.anchor) if data.anchor else (RESPONSES,)


def covered(data: DataRecord, name: str, cells: Cells) -> Keys:
    """For each row of `cells`, a key of all that `data`'s digests of this column cover."""
    names = (name, *companions(data, name))
    return identity.combined([response_keys(cells, data.responses) if n == RESPONSES else cells[n] for n in names])


def block_rows(size: int, blocks: int) -> list[Ints]:
    return np.array_split(np.arange(size), blocks)


def block_digests(keys: Keys, blocks: int) -> tuple[str, ...]:
    return tuple(_digest(keys[rows]).hex()[: 2 * DIGEST_BYTES] for rows in block_rows(len(keys), blocks))


def fold_digests(responses: Keys, folds: Ints) -> tuple[str, ...]:
    """Of the division into folds, whatever they are called."""
    _, first, codes = np.unique(folds, return_index=True, return_inverse=True)
    return block_digests(identity.combined([responses, first[codes].astype(np.uint64)]), 1)


def sorted_order(cells: Cells, names: Sequence[str]) -> tuple[str, Keys]:
    """A digest of these columns that ignores the order of the rows, and the rows in an order that ignores it too.

    That order is keyed by a longer digest, which is not stored, so it says nothing of any row.
    """
    keys = content_keys(cells, names)
    whole = _digest(np.sort(keys))
    order = np.argsort(identity.mix(keys ^ np.frombuffer(whole[-8:], "<u8")), kind="stable")
    return whole[:DIGEST_BYTES].hex(), order.astype(np.uint64)


def equal_responses(data: DataRecord, rows: Ints, response: str, values: Floats) -> Bools | None:
    """Whether each of `rows` has that value, or None if that cannot be told.

    A results.json on its own can confirm the whole column, or tell which values no row has. If it has all of these
    values and the column differs, they are in another order, and none counts as equal.
    """
    cells = {response: _short(identity.cell_keys(Column(values)))}
    if response in data.cells:
        return np.asarray(cells_of(data)[response][rows] == cells[response])
    if data.responses != (response,):
        return None
    whole = np.array_equal(rows, np.arange(len(data.lines)))
    if whole and block_digests(covered(data, RESPONSES, cells), data.blocks) == data.digests.get(RESPONSES):
        return np.ones(len(rows), dtype=bool)
    if not data.values:
        return None
    listed = np.isin(response_keys(cells, data.responses), unpack(data.values, len(data.lines)))
    if not listed.all():
        return listed
    return ~listed if whole else None


def rounded(responses: Sequence[Floats | None]) -> tuple[str, ...]:
    """A digest of each response in single precision, sorted, as other tools give them other names.

    There are none if a response has labels, which other tools code in their own ways, or is plain enough to guess.
    """
    found: list[str] = []
    for values in responses:
        if values is None or _bits(values) + BITS_OF_A_VALUE * len(np.unique(values)) < UNGUESSABLE_BITS:
            return ()
        with np.errstate(over="ignore"):
            single = values.astype(np.float32).astype(float)
        found += block_digests(identity.cell_keys(Column(single)), 1)
    return tuple(sorted(found))


def _bits(values: Floats | Keys) -> float:
    """A low estimate of what it takes to guess the order of these values, knowing which they are.

    It is the least of their entropy, that of the steps between their ranks, and half of what zlib needs for the steps.
    """
    ranks = np.unique(values[:JUDGED_ROWS], return_inverse=True)[1]
    steps = np.diff(ranks, prepend=0)
    packed = len(zlib.compress(steps.astype("<i2").tobytes(), 1)) - len(zlib.compress(bytes(8), 1))
    return max(0, min(_entropy(ranks), _entropy(steps), 8 * packed / 2))


def _entropy(codes: Ints) -> float:
    counts = np.unique(codes, return_counts=True)[1]
    return float(counts @ np.log2(len(codes) / counts))


def _digest(keys: Keys) -> bytes:
    return hashlib.sha256(keys.astype("<u8").tobytes()).digest()


def _short(keys: Keys) -> Keys:
    return keys & np.uint64(0xFFFFFFFF)


def pack(keys: Keys) -> str:
    """The low four bytes of each key, compressed, as a column of few values packs to little."""
    return base64.b64encode(zlib.compress(keys.astype("<u4").tobytes(), 1)).decode()


def unpack(text: str, count: int) -> Keys:
    try:
        packed = zlib.decompressobj().decompress(base64.b64decode(text), 4 * count + 1)
    except (ValueError, zlib.error):
        packed = b""
    if len(packed) != 4 * count:
        raise InputError("The stored row identities are damaged.", remedy="Make that run again.")
    return np.frombuffer(packed, "<u4").astype(np.uint64)


def row_folds(validation: Validation, size: int) -> Ints | None:
    """A code for the fold of each of a table's rows, with 0 for those that are in none."""
    if not validation.split:
        return None
    folds = np.zeros(size, dtype=np.int64)
    folds[list(validation.rows)] = 1 + np.unique(validation.split, return_inverse=True)[1]
    return folds
