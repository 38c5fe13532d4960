"""A statement model's draws as a `Forecaster`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.prediction import Forecast, Means, PlotHints, ResponseForm, RowNeeds
from bayeswf.core.records import record
from bayeswf.core.results import Finding
from bayeswf.core.table import Table
from bayeswf.models.statements.prediction import (
    averaged,
    extrapolation,
    inputs,
    outline,
    simulation,
    timing,
    unseen,
)
from bayeswf.models.statements.prediction.groups import FollowingGroups, Regrouped, TypicalGroups
from bayeswf.models.statements.recursion.trace import Trace, stretch_length
from bayeswf.models.statements.structure.design import Design, Simulated
from bayeswf.models.statements.structure.soundness import check_levels
from bayeswf.models.statements.structure.structure import Structure
from bayeswf.models.statements.values import Values


@record(eq=False)
class StatementForecaster:
    draws: Values
    is_typical: bool = False

    @cached_property
    def _sample(self) -> Values:
        return TypicalGroups.of(self.draws) if self.is_typical else self.draws

    @cached_property
    def _following(self) -> Regrouped:
        return (TypicalGroups if self.is_typical else FollowingGroups).of(self.draws)

    @property
    def _structure(self) -> Structure:
        return self.draws.design.structure

    @property
    def size(self) -> int:
        return self.draws.size

    @cached_property
    def needs(self) -> RowNeeds:
        return outline.row_needs(self.draws.design, self.is_typical)

    @cached_property
    def responses(self) -> Mapping[str, ResponseForm]:
        return outline.response_forms(self._structure)

    @cached_property
    def plot_hints(self) -> PlotHints:
        return outline.plot_hints(self.draws.design)

    def predictable(self, table: Table, rows: Ints, history: Sequence[str]) -> tuple[Ints, list[Finding]]:
        return timing.predictable(table, rows, self._structure, history)

    def check(self, table: Table, rows: Ints, wanted: Ints) -> None:
        part = inputs.predictive_part(self._structure, {*self.needs.columns, *self.responses})
        design = Design(part, table, self.draws.encoding)
        inputs.InputSupport(design, wanted, self.draws.model.name).check_all()
        unseen.check_curves(design, self.draws.rows, wanted)
        check_levels(design, self.draws.rows if self.is_typical else np.concatenate([self.draws.rows, rows]))

    def on(self, table: Table, seed: int) -> "StatementForecaster":
        return replace(self, draws=replace(self.draws.on(table), seed=seed))

    def select(self, draws: Ints) -> "StatementForecaster":
        return replace(self, draws=self.draws.select(draws))

    def typical(self) -> "StatementForecaster":
        return replace(self, is_typical=True)

    def means(self, rows: Ints) -> Mapping[str, Means]:
        return averaged.means(self._following, rows)

    def caveats(self, rows: Ints) -> Iterator[Finding]:
        yield from unseen.findings(self.draws, rows, self.is_typical)
        yield from extrapolation.findings(self.draws, rows)

    def forecast(self, blocks: Sequence[Ints], rng: np.random.Generator) -> Iterator[Mapping[str, Forecast]]:
        """Of the rows before a block, only those are kept that a lag can still reach, or a recursion go back to."""
        reach = self.needs.lags + sum(stretch_length(scan.reach) for scan in self.draws.model.program.scans)
        traces: dict[str, Trace] = {}
        slots = np.full(len(self.draws.design.table), -1)
        past = np.empty(0, dtype=np.int64)
        values = {name: np.empty((0, self.size)) for name in self.responses}
        for block in blocks:
            held = np.concatenate([past, block])
            slots[held] = np.arange(len(held))
            values = {name: np.concatenate([old, np.zeros((len(block), self.size))]) for name, old in values.items()}
            yield simulation.forecast(self._sample, block, rng, Simulated(slots, values, feedback=True, traces=traces))
            slots[held] = -1
            out_of_reach = max(0, len(held) - reach)
            past = held[out_of_reach:]
            values = {name: each[out_of_reach:] for name, each in values.items()}

    def one_step(self, rows: Ints, rng: np.random.Generator) -> Mapping[str, tuple[Floats, Floats]]:
        return simulation.one_step(self._sample, rows, rng)
