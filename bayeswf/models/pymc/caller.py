"""Calling the user's function on a table, with the summaries that it took of other rows."""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import field
from functools import cached_property

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import InputError, listing
from bayeswf.core.records import record
from bayeswf.core.table import Column, Table
from bayeswf.models.pymc.graph import Graph, as_plain, like
from bayeswf.models.pymc.interpret import evaluate
from bayeswf.models.pymc.source import PythonSource
from bayeswf.models.pymc.summaries import Playing, Tape, playing
from bayeswf.workflow.tables.data import as_frame


@record(eq=False)
class Caller:
    """The function is given `columns` of the table, in the rows `order`, and is handed the summaries on `tape`."""

    source: PythonSource
    table: Table
    columns: tuple[str, ...]
    order: Ints
    tape: Tape = field(default_factory=Tape)

    @classmethod
    def of(cls, source: PythonSource, table: Table, columns: tuple[str, ...]) -> "Caller":
        return cls(source, table, tuple(name for name in table.columns if name in columns), np.arange(len(table)))

    @cached_property
    def _frame(self) -> pd.DataFrame:
        return self._as_frame({name: self.table.column(name) for name in self.columns})

    def _as_frame(self, columns: Mapping[str, Column]) -> pd.DataFrame:
        frame = as_frame(Table(columns, self.table.files, self.table.lines, {}))
        return frame.reindex(self.order).reset_index(drop=True)

    def run(self, changed: Mapping[str, Column] | None = None, quiet: bool = True) -> tuple[pm.Model, Playing]:
        """A fresh model, with these columns in place of the table's. Each observed value in it is a plain array."""
        frame = self._frame.copy()
        for name, values in self._as_frame(changed or {}).items():
            if name in frame:
                frame[name] = values
        with warnings.catch_warnings(action="ignore"), playing(len(frame), self.tape) as played:
            model: pm.Model = self.source.call(frame, io.StringIO() if quiet else None)
        self._check(model)
        with self.source.forming_density():
            for rv in model.observed_RVs:
                if (value := model.rvs_to_values[rv]).owner:
                    model.rvs_to_values[rv] = _as_constant(value)
                    model.values_to_rvs[model.rvs_to_values[rv]] = rv
        return model, played

    def graph(self, changed: Mapping[str, Column] | None = None, twin: Graph | None = None) -> Graph:
        return Graph(self.run(changed)[0], len(self.order), twin)

    def _check(self, model: object) -> None:
        source = self.source
        if not isinstance(model, pm.model.core.BaseModel):
            cause = f"{source.name} returned {type(model).__name__}, not a pymc.Model."
            raise InputError(cause, source.place, "End it with `return model`, and do not sample in it.")
        if not (model.free_RVs and (model.observed_RVs or model.potentials)):
            lacking = "observed variable and no Potential" if model.free_RVs else "parameters"
            remedy = "It needs priors, and a likelihood with observed=data[...]."
            raise InputError(f"The model from {source.name} has no {lacking}.", source.place, remedy)
        if discrete := [variable.name for variable in model.discrete_value_vars]:
            cause = f"The sampler needs continuous parameters, and these are discrete: {listing(discrete)}."
            raise InputError(cause, source.place, "Sum them out, as pm.Mixture does.")


def _as_constant(value: pt.TensorVariable) -> pt.TensorVariable:
    numbers = evaluate(as_plain([value], {}))[0]
    return value.type.make_constant(numbers) if hasattr(value.type, "dims") else like(value, pt.constant(numbers))


@contextmanager
def probing() -> Iterator[None]:
    """A function need not cope with an altered table, and a model of another shape cannot be compared."""
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except (InputError, AssertionError, LookupError, TypeError, ValueError):
            return
