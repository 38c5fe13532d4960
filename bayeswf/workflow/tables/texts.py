"""A column of text, held by Arrow, whose patterns take linear time and whose digits are those that it can convert.

Arrow imports pandas as soon as it converts a list, a scalar or a NumPy array, which takes longer than a small fit. So
values cross as buffers here, and nothing else hands Arrow a Python object on the way through a CSV file.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.records import record


def _to_numpy(values: Any, dtype: type) -> np.ndarray:
    """Of an array without nulls."""
    values = values.cast(pa.from_numpy_dtype(dtype))
    return np.frombuffer(values.buffers()[1] or b"", dtype)[values.offset :][: len(values)].copy()


def _truths(values: Any) -> Bools:
    return _to_numpy(values, np.uint8).view(bool)


@record(eq=False)
class Texts:
    """`array` is an Arrow array of large strings, without nulls. An empty cell is ""."""

    array: Any

    @staticmethod
    def of(cells: Iterable[str]) -> "Texts":
        encoded = [cell.encode() for cell in cells]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
        return Texts(pa.Array.from_buffers(pa.large_string(), len(encoded), buffers))

    @staticmethod
    def joined(parts: Sequence["Texts"]) -> "Texts":
        return Texts(pa.concat_arrays([part.array for part in parts]))

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, position: int) -> str:
        return str(self.array[int(position)].as_py())

    def tolist(self) -> list[str]:
        return list(self.array.to_pylist())

    def take(self, positions: Ints) -> "Texts":
        buffer = pa.py_buffer(np.ascontiguousarray(positions, dtype=np.int64))
        return Texts(self.array.take(pa.Array.from_buffers(pa.int64(), len(positions), [None, buffer])))

    def first(self) -> "Texts":
        return Texts(self.array[:1])

    def emptied(self, where: Bools) -> "Texts":
        """With "" in the cells that `where` marks."""
        return Texts.joined([self, Texts.of([""])]).take(np.where(where, len(self), np.arange(len(self))))

    def lengths(self) -> Ints:
        return _to_numpy(pc.utf8_length(self.array), np.int64)

    def filled(self) -> Bools:
        return _to_numpy(pc.binary_length(self.array), np.int64) > 0

    def matching(self, pattern: str) -> Bools:
        """Which cells match whole."""
        return _truths(pc.match_substring_regex(self.array, f"^(?:{pattern})$"))

    def all_match(self, pattern: str) -> bool:
        return bool(self.first().matching(pattern).all() and self.matching(pattern).all())

    def containing(self, text: str) -> Bools:
        return _truths(pc.match_substring(self.array, text))

    def among(self, words: Collection[str]) -> Bools:
        return _truths(pc.is_in(self.array, value_set=Texts.of(words).array))

    def trimmed(self, characters: str | None = None) -> "Texts":
        """Without white space, or else these characters, at either end."""
        return Texts(pc.utf8_trim(self.array, characters) if characters else pc.utf8_trim_whitespace(self.array))

    def replaced(self, pattern: str, replacement: str) -> "Texts":
        return Texts(pc.replace_substring_regex(self.array, pattern, replacement))

    def split(self, separator: str) -> tuple["Texts", Ints]:
        """The pieces of all cells end to end, and how many each cell has."""
        pieces = pc.split_pattern(self.array, separator)
        return Texts(pieces.flatten()), np.diff(_to_numpy(pieces.offsets, np.int64))

    def factorize(self) -> tuple[Ints, "Texts"]:
        """Each cell's position among the distinct cells, and those in the order in which they are met."""
        encoded = self.array.dictionary_encode()
        return _to_numpy(encoded.indices, np.int64), Texts(encoded.dictionary)

    def distinct(self) -> "Texts":
        return Texts(self.array.unique())

    def numbers(self) -> Floats:
        return _to_numpy(self.array, np.float64)
