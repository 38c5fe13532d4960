"""What a fit's file, or saved results, tell of the observations that were scored."""

import base64
from collections.abc import Mapping
from dataclasses import field, replace
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError
from bayeswf.core.records import record
from bayeswf.core.results import DataRecord, ObservationRecord, Results
from bayeswf.models.stored.source import LogLikelihood
from bayeswf.store import digests, identity

KEY_BYTES = 8  # a label's whole key, so that no two labels are taken for one


@record
class Observations:
    """An array of `shape`, with its last index fastest. `named` is true if its `coordinates` do more than count.

    A fit's file has the labels and the observed `values`. Saved results have only `keyed` labels, and a digest of each
    response in place of its values; those of a run have its `data`, of which `rows` were scored.
    """

    shape: tuple[int, ...]
    dimensions: tuple[str, ...] = ()
    coordinates: tuple[tuple[str, ...], ...] = ()
    named: bool = False
    keyed: bool = False
    values: Mapping[str, Floats] = field(default_factory=dict)
    digests: tuple[str, ...] = ()
    data: DataRecord | None = None
    rows: tuple[int, ...] = ()

    @classmethod
    def of_fit(cls, fit: LogLikelihood) -> "Observations":
        return cls(fit.shape, fit.dimensions, fit.coordinates, bool(fit.identities), values=fit.observed)

    @classmethod
    def of_results(cls, results: Results, method: str) -> "Observations":
        validation, data, stored = results.validation[method], results.data, results.observations
        if data is not None:
            all_rows = validation.rows == tuple(range(len(data.lines)))
            return cls((validation.n,), digests=data.rounded if all_rows else (), data=data, rows=validation.rows)
        if stored is None:
            return cls((validation.n,))
        coordinates = tuple(map(_unpacked, stored.keys))
        whole = prod(stored.shape) == validation.n and len(stored.dimensions) in (0, len(stored.shape))
        if not whole or tuple(map(len, coordinates)) not in ((), stored.shape):
            raise InputError("The observations in these results are damaged.", remedy="Compare those fits again.")
        return cls(stored.shape, stored.dimensions, coordinates, stored.named, keyed=True, digests=stored.digests)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def detail(self) -> tuple[bool, ...]:
        """Greater for the observations that others can better be checked against."""
        return self.data is not None, bool(self.values), bool(self.digests), self.named

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(", ".join, product(*self.coordinates))) if self.coordinates else ()

    def with_keys(self) -> "Observations":
        if self.keyed:
            return self
        packed = (identity.label_keys(labels).astype(f"<u{KEY_BYTES}").tobytes() for labels in self.coordinates)
        return replace(self, coordinates=tuple(map(_split, packed)), keyed=True)

    def digests_at(self, units: Ints) -> tuple[str, ...]:
        """Of the responses of these units, in this order. Empty where they are not known."""
        if self.values:
            return digests.rounded([values[units] for values in self.values.values()])
        return self.digests if np.array_equal(units, np.arange(self.size)) else ()

    def record(self) -> ObservationRecord:
        keys = (base64.b64encode(bytes.fromhex("".join(axis))).decode() for axis in self.with_keys().coordinates)
        return ObservationRecord(
            shape=self.shape,
            dimensions=self.dimensions,
            keys=tuple(keys),
            named=self.named,
            digests=self.digests_at(np.arange(self.size)),
        )


def _split(packed: bytes) -> tuple[str, ...]:
    return tuple(packed.hex(" ", KEY_BYTES).split())


def _unpacked(text: str) -> tuple[str, ...]:
    try:
        return _split(base64.b64decode(text))
    except ValueError:
        return ()
