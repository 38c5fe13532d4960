"""The columns of a Parquet file as text, with what their types say about them."""

import base64
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from bayeswf.workflow.durations import SECONDS_IN_A_DAY
from bayeswf.workflow.files import Field, Storage, refuse_size, trimmed
from bayeswf.workflow.spec import DataSpec

_TICKS_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def read_parquet_fields(path: Path, spec: DataSpec) -> list[Field]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        refuse_size(file.metadata.num_rows, file.metadata.num_columns, path)
        table, categoricals = file.read(), _categoricals(file.metadata.metadata or {})
    return [
        _field(field, values, field.name in categoricals, spec)
        for field, values in zip(table.schema, table.columns, strict=True)
        if not field.name.startswith("__index_level_")
    ]


def _categoricals(metadata: dict[bytes, bytes]) -> set[str]:
    """A categorical of numbers is read back as plain numbers, and only the writer's schema tells what it was."""
    if b"ARROW:schema" not in metadata:
        return set()
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[b"ARROW:schema"])))
    return {field.name for field in schema if pa.types.is_dictionary(field.type)}


def _field(field: Any, values: Any, categorical: bool, spec: DataSpec) -> Field:
    storage = _storage(field.type)
    try:
        cells = _cells(values, spec)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return Field(field.name, None)
    # Polars lists the labels of a Categorical as it met them. Only its Enum declares an order.
    as_met = any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ())
    if as_met or not pa.types.is_dictionary(field.type):
        return Field(field.name, cells, storage, categorical)
    levels = pa.chunked_array([chunk.dictionary for chunk in values.chunks], field.type.value_type).unique()
    return Field(field.name, cells, storage, True, tuple(_cells(levels, spec)), field.type.ordered)


def _storage(kind: Any) -> Storage:
    if pa.types.is_dictionary(kind):
        return _storage(kind.value_type)
    if pa.types.is_duration(kind):
        return "durations"
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)
    return "strings" if is_text or pa.types.is_binary(kind) else "values"


def _cells(values: Any, spec: DataSpec) -> pd.Series:
    """A float is spelt as a CSV file would, and a duration in days."""
    from pyarrow.compute import divide

    if pa.types.is_duration(values.type):
        ticks = values.cast(pa.int64()).cast(pa.float64(), safe=False)
        values = divide(ticks, float(_TICKS_IN_A_SECOND[values.type.unit] * SECONDS_IN_A_DAY))
    cells = trimmed(values.cast(pa.large_string())).fillna("")
    fractional = pa.types.is_floating(values.type) or pa.types.is_decimal(values.type)
    return cells.str.replace(".", ",", regex=False) if fractional and spec.decimal == "," else cells
