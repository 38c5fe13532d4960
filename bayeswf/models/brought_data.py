"""The table of a workflow with no `data`, which is made of what its models hold."""

from collections.abc import Mapping

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.table import Column, Table


def brought_table(file: str, columns: Mapping[str, Floats], rows: int = 1) -> Table:
    """It has so many `rows` if it has no column."""
    count = max(map(len, columns.values()), default=rows)
    cells = {name: Column(values) for name, values in columns.items()}
    return Table(cells, np.full(count, file, dtype=object), np.arange(1, count + 1), {})
