"""A Python model's code, which is loaded and run, and PyMC imported, only when something is asked of it."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bayeswf.core.errors import Place
from bayeswf.core.records import record
from bayeswf.core.results import Record
from bayeswf.core.table import Table
from bayeswf.models.pymc import source
from bayeswf.models.pymc.facts import Reads
from bayeswf.models.pymc.sealed import sealed_key
from bayeswf.models.pytensor_config import import_pymc
from bayeswf.models.response import ResponseScale
from bayeswf.store.cache import Cache, as_array, digest

if TYPE_CHECKING:
    from bayeswf.models.pymc.built import Built


@record(eq=False)
class Code:
    """`reference` is `file.py:function`, within `folder`. `response` is the key of that name.

    In a workflow with no data, `own_table` is the one that its models brought.
    """

    reference: str
    folder: Path
    place: Place
    response: str | None
    response_place: Place
    own_table: Table | None = None

    @cached_property
    def path_and_name(self) -> tuple[Path, str]:
        return source.locate(self.reference, self.folder, self.place)

    @cached_property
    def _sealed(self) -> str | None:
        return sealed_key(self.path_and_name[0])

    @cached_property
    def loaded(self) -> source.PythonSource:
        import_pymc()
        function = source.load(self.reference, self.folder, self.place)
        if self.own_table is None or not self.own_table.columns:
            return function
        from bayeswf.models.pymc.own_data import reading_table

        return reading_table(function, self.own_table)

    def declared(self, table: Table, preferred: tuple[str, ...]) -> ResponseScale | None:
        return ResponseScale.read(self.response, table, self.response_place, preferred) if self.response else None

    def build(self, table: Table, reads: Reads) -> "Built":
        """On these rows, from which it learns."""
        function = self.loaded
        from bayeswf.models.pymc.built import Built
        from bayeswf.models.pymc.caller import Caller

        declared = self.declared(table, reads.responses)
        declared = declared and declared.learnt_from(table, np.arange(len(table)))
        return Built.first(Caller.of(function, table, reads.columns), declared, reads.responses, bool(reads.imputed))

    def recall[R: Record](self, kind: type[R], table: Table, key: object, find: Callable[[], R]) -> R:
        """What `find` learns by running the code on this table. If the code is sealed, that is done only once."""
        if self._sealed is None:
            return find()
        cells = (part for column in table.columns.values() for part in (*column.content, column.text))
        roles = table.time, table.series, table.dropped, list(table.columns)
        full_key = digest(kind.__name__, self._sealed, self.reference, self.response, key, roles, table.lines, *cells)
        stored = Cache().fetch("scores", full_key, lambda: {"json": as_array(find().model_dump_json().encode())})
        return kind.model_validate_json(stored["json"].tobytes())
