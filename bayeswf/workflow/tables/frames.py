"""A DataFrame as the Parquet file that would hold it, so that its types mean just what they would in a file."""

import io
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from bayeswf.core.errors import InputError, Place
from bayeswf.core.held import Held, is_frame, kind_of
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables.files import Field, refuse_size
from bayeswf.workflow.tables.parquet import read_parquet_fields


def read_frame_fields(held: Held, spec: DataSpec) -> list[Field]:
    """Each level of the index that has a name is a column too, unless a column has that name."""
    from pyarrow.parquet import write_table

    frame, place = held.value, Place(str(held))
    if not is_frame(frame):
        raise InputError(f"A table must be a path or a pandas DataFrame, and this is {kind_of(frame)}.", place)
    if frame.columns.nlevels > 1:
        raise InputError("The columns have several levels of names.", place, "Give each column one name.")
    refuse_size(len(frame), len(frame.columns), held)
    columns = [
        (name, pd.Series(frame.index.get_level_values(at)))
        for at, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    columns += frame.items()
    if not columns:
        raise InputError("The DataFrame has no columns.", place)
    stored = {str(at): _stored(values) for at, (_, values) in enumerate(columns)}  # by position, as names may repeat
    table = pa.table({key: values for key, (values, _) in stored.items()}, metadata={"pandas": "{}"})
    write_table(table, file := io.BytesIO(), compression="none")
    fields = []
    for field, (name, _) in zip(read_parquet_fields(held, spec, file), columns, strict=True):
        _, is_mixed = stored[field.name]
        fields.append(replace(field, name=str(name), storage="text" if is_mixed else field.storage))
    return fields


def _stored(values: pd.Series) -> tuple[Any, bool]:
    """The column for Arrow, and whether it had to be spelt as in a CSV file, as when it mixes numbers and words."""
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    if isinstance(values.dtype, pd.CategoricalDtype):
        kind = values.cat.categories.inferred_type
        if kind in ("interval", "period") or kind.startswith("mixed"):  # pd.cut makes intervals
            values = values.cat.rename_categories(str)
    try:
        return pa.array(values, from_pandas=True), False
    except (pa.ArrowException, OverflowError):
        return pa.array(values.astype(object).map(str, na_action="ignore"), pa.large_string(), from_pandas=True), True
