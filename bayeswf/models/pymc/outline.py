"""A Python model, as far as it is known without running any code."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import Place
from bayeswf.core.protocols.fit import ParameterInfo, Sampling
from bayeswf.core.protocols.model import ModelOffers
from bayeswf.core.records import record
from bayeswf.core.table import Column, Table
from bayeswf.models.quantities import Labels, Quantities
from bayeswf.store.cache import digest
from bayeswf.workflow.spec import Workflow


@record(eq=False)
class Outline:
    """A `Model` that cannot be fitted. `labels` names the elements of each variable."""

    name: str
    workflow: Workflow
    table: Table
    sampling: Sampling
    responses: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    discrete: frozenset[str] = frozenset()
    parameter_info: Sequence[ParameterInfo] = ()
    labels: Labels = field(default_factory=dict)
    outcome_columns: frozenset[str] = frozenset()
    binned: frozenset[str] = frozenset()
    lags: int = 0

    @property
    def offers(self) -> ModelOffers:
        return ModelOffers()

    @property
    def place(self) -> Place:
        return self.workflow.place("models", self.name, "python")

    @property
    def lagged_responses(self) -> frozenset[str]:
        return frozenset(self.responses if self.lags else ())

    @property
    def categories(self) -> Mapping[str, tuple[str, ...]]:
        columns = {name: self.table.column(name) for name in self.responses}
        return {name: each.present for name, each in columns.items() if each.numbers is None}

    @cached_property
    def quantities(self) -> Quantities:
        return Quantities(self.labels, self.table, self.workflow, self.name)

    @property
    def fingerprint(self) -> str:
        return digest(self.name, self.workflow.models[self.name].model_dump_json())

    def statements(self, rows: Ints) -> tuple[str, ...]:
        """None are known until the code has run."""
        return ()

    def observed(self, rows: Ints) -> dict[str, Floats]:
        return {name: as_observed(self.table.column(name))[rows] for name in self.responses}


def as_observed(column: Column) -> Floats:
    """A response's numbers, or the positions of its labels in their order."""
    return column.factor[1].astype(float) if column.numbers is None else column.numbers


def with_values(column: Column, rows: Ints, values: Floats) -> Column:
    """The column with other values in these rows, given as `as_observed` gives them."""
    if column.numbers is None:
        labels = column.labels.copy()
        labels[rows] = column.factor[0][values.astype(np.int64)]
        return replace(column, text=labels)
    numbers = column.numbers.copy()
    numbers[rows] = values
    return Column(numbers)
