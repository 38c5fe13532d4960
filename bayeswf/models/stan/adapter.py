"""The key `stan`: a Stan program, and how its data block is made from the table."""

from collections.abc import Sequence

import numpy as np

from bayeswf.core.protocols.model import Model
from bayeswf.core.results import Finding
from bayeswf.core.table import Column, Table
from bayeswf.models.candidate import Candidate, CommonGround, FirstLook, ModelEntry, Reading
from bayeswf.models.stan.keys import StanSpec, fixed_response, read_data, read_setup
from bayeswf.models.stan.model import StanModel
from bayeswf.models.stan.program import check_syntax
from bayeswf.models.stan.runtime import require_stanli
from bayeswf.models.stan.saved import SavedModel
from bayeswf.models.stan.source import Source, read_source


def candidates(entries: Sequence[ModelEntry[StanSpec]], look: FirstLook) -> list[Candidate[StanSpec]]:
    if look.is_saved:
        return [Saved(entry, Reading()) for entry in entries]
    return [StanCandidate(entry, look) for entry in entries]


def own_table(entries: Sequence[ModelEntry[StanSpec]]) -> Table:
    """For a workflow with no data: the response that the first program holds, or else one row with no column."""
    empty = _table(str(entries[0].workflow.path), 1, {})
    for entry in entries:
        source = _source(entry)
        flow = check_syntax(source)
        if found := fixed_response(entry, flow, read_data(entry, source, flow, empty)[1] or {}):
            name, values = found
            file = entry.spec.inputs if isinstance(entry.spec.inputs, str) else str(entry.workflow.path)
            return _table(file, len(values), {name: Column(values)})
    return empty


def _table(file: str, count: int, columns: dict[str, Column]) -> Table:
    return Table(columns, np.full(count, file, dtype=object), np.arange(1, count + 1), {})


def _source(entry: ModelEntry[StanSpec]) -> Source:
    require_stanli(entry.place("stan"))
    return read_source(entry.workflow.path.parent / entry.spec.stan, entry.place("stan"))


class StanCandidate(Candidate[StanSpec]):
    def __init__(self, entry: ModelEntry[StanSpec], look: FirstLook) -> None:
        self._setup, self._may_run = read_setup(entry, _source(entry), look.table, look.responses), look.may_run_code
        super().__init__(entry, self._setup.reading(look.table))

    def bind(self, ground: CommonGround) -> tuple[Model, list[Finding]]:
        model = StanModel(self.entry, self.reading, ground, self._setup, self._may_run)
        return model, model.check()


class Saved(Candidate[StanSpec]):
    def bind(self, ground: CommonGround) -> tuple[Model, list[Finding]]:
        return SavedModel(self.entry, ground), []
