"""The columns of a Parquet file as text, with what their types say about them."""

import base64
import json
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa

from bayeswf.core.held import Source
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables.durations import SECONDS_IN_A_DAY
from bayeswf.workflow.tables.files import Field, Storage, refuse_size
from bayeswf.workflow.tables.texts import Texts

_TICKS_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def read_parquet_fields(path: Source, spec: DataSpec, content: BinaryIO | None = None) -> list[Field]:
    """`content` is read in place of a file at `path`."""
    from pyarrow.parquet import ParquetFile

    with ParquetFile(content or path) as file:
        refuse_size(file.metadata.num_rows, file.metadata.num_columns, path)
        table, metadata = file.read(), file.metadata.metadata or {}
    categoricals = _categoricals(metadata)
    return [
        _field(field, values, field.name in categoricals, b"pandas" in metadata, spec)
        for field, values in zip(table.schema, table.columns, strict=True)
        if not field.name.startswith("__index_level_")
    ]


def _categoricals(metadata: dict[bytes, bytes]) -> set[str]:
    """A categorical of numbers is read back as plain numbers, and only the writer's schema tells what it was."""
    if b"ARROW:schema" not in metadata:
        return set()
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[b"ARROW:schema"])))
    return {field.name for field in schema if pa.types.is_dictionary(field.type)}


def _field(field: Any, values: Any, categorical: bool, from_pandas: bool, spec: DataSpec) -> Field:
    storage = _storage(field.type)
    if frequency := _period_frequency(field):
        values = _period_starts(values, frequency)
    try:
        cells = _cells(values, spec)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return Field(field.name, None)
    # Polars lists the labels of a Categorical as it met them. Only its Enum declares an order.
    from_polars = any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ())
    if from_polars or not pa.types.is_dictionary(field.type):
        return Field(field.name, cells, storage, categorical)
    listed = pa.chunked_array([chunk.dictionary for chunk in values.chunks], field.type.value_type).unique()
    levels = tuple(_cells(listed, spec).tolist())
    as_met = not from_pandas and list(filter(None, levels)) == list(filter(None, cells.distinct().tolist()))
    return Field(field.name, cells, storage, True, levels, field.type.ordered, as_met)


def _period_frequency(field: Any) -> str | None:
    """Of a pandas period. Arrow knows that type only once pandas has had cause to register it."""
    if isinstance(field.type, pa.ExtensionType):
        return field.type.freq if field.type.extension_name == "pandas.period" else None
    metadata = field.metadata or {}
    is_period = metadata.get(b"ARROW:extension:name") == b"pandas.period"
    return json.loads(metadata[b"ARROW:extension:metadata"])["freq"] if is_period else None


def _period_starts(values: Any, frequency: str) -> Any:
    """A period is stored as a count of months, say, since 1970. It stands for its first moment, as 2024-03 does."""
    counts = values.cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
    return pa.array(pd.PeriodIndex.from_ordinals(counts, freq=frequency).to_timestamp())


def _storage(kind: Any) -> Storage:
    if pa.types.is_dictionary(kind):
        return _storage(kind.value_type)
    if pa.types.is_duration(kind):
        return "durations"
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)
    return "strings" if is_text or pa.types.is_binary(kind) else "values"


def _cells(values: Any, spec: DataSpec) -> Texts:
    """A float and a time of day are spelt as a CSV file would, and a duration in days."""
    from pyarrow.compute import divide

    if pa.types.is_duration(values.type):
        ticks = values.cast(pa.int64()).cast(pa.float64(), safe=False)
        values = divide(ticks, float(_TICKS_IN_A_SECOND[values.type.unit] * SECONDS_IN_A_DAY))
    text = values.cast(pa.large_string()).fill_null("")
    cells = Texts(text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text).trimmed()
    if pa.types.is_time(values.type):
        return cells.replaced(r"\.0+$", "")
    fractional = pa.types.is_floating(values.type) or pa.types.is_decimal(values.type)
    return cells.replaced(r"\.", ",") if fractional and spec.decimal == "," else cells
