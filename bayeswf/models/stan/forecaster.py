"""A program's draws as a `Forecaster`: new rows go after the fitted ones, and `y_rep` predicts them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError, listing
from bayeswf.core.protocols.model import Model
from bayeswf.core.protocols.prediction import Forecast, Means, PlotHints, ResponseForm, RowNeeds
from bayeswf.core.records import record
from bayeswf.core.results import Finding
from bayeswf.core.roles import ColumnRoles
from bayeswf.core.table import Table
from bayeswf.models.stan.feed import Feed
from bayeswf.models.stan.inputs import column_roles
from bayeswf.models.stan.layout import positions
from bayeswf.models.stan.points import Points, Shared
from bayeswf.models.stan.replicates import Simulated, in_turn
from bayeswf.models.stan.scope import Scope
from bayeswf.models.stan.variants import Y_REP
from bayeswf.models.statements.prediction import timing


@record(eq=False)
class StanForecaster:
    model: Model
    points: Points
    given: frozenset[int] = frozenset()  # the new rows that come with their response

    @property
    def size(self) -> int:
        return self.points.size

    @property
    def _feed(self) -> Feed:
        return self.points.scope.feed

    @property
    def _response(self) -> str:
        return self.points.outcome.scale.column

    @cached_property
    def needs(self) -> RowNeeds:
        feed, roles = self._feed, column_roles(self._feed.inputs, self._response)
        by_row = [name for each in feed.inputs.values() if each.is_by_row for name in each.columns]
        timeline = [name for name in (feed.table.time, feed.table.series) if name and feed.lags]
        columns = dict.fromkeys([*by_row, *self.points.outcome.scale.columns(feed.table), *timeline])
        return RowNeeds(
            columns=[name for name in columns if name != self._response],
            roles=ColumnRoles(roles.labels - {self._response}, roles.groups, roles.numbers),
            lagged_responses=frozenset(column for column, _, _ in feed.lags if column == self._response),
            lags=self.model.lags,
        )

    @property
    def responses(self) -> Mapping[str, ResponseForm]:
        return {self._response: self.points.outcome.form}

    @property
    def plot_hints(self) -> PlotHints:
        roles = self.needs.roles
        integers = [each for each in self._feed.inputs.values() if each.declared.kind == "int"]
        whole = frozenset(name for each in integers for name in each.columns)
        return PlotHints(sorted(roles.groups), sorted(roles.labels - roles.groups), roles.labels | whole)

    def predictable(self, table: Table, rows: Ints, history: Sequence[str]) -> tuple[Ints, list[Finding]]:
        if not (lags := self._feed.lags):
            return rows, []
        needed = max(needed for _, _, needed in lags)
        return timing.predictable_by_lags(table, rows, needed, {back for _, back, _ in lags}, history)

    def check(self, table: Table, rows: Ints, wanted: Ints) -> None:
        program = self.points.scope.program
        self._feed_on(table).check(wanted)
        if len(wanted) > 1 and Y_REP in program.flow.reached_from(program.responses, summaries=False, generated=True):
            raise InputError(
                "y_rep reads the responses of other rows, which new rows lack.",
                program.source.place(program.generated[Y_REP].start),
                "Give the past as an input, as in `before: lag(y, 1)`, and it is fed from the forecasts.",
            )

    def _feed_on(self, table: Table) -> Feed:
        """A data block wants a response for every row. The least observed one suits its bounds, and is not read."""
        column, known = table.column(self._response), self._feed.known
        least = known[column.factor[1][known].argmin()]
        filled = column.take(np.where(column.missing, least, np.arange(len(table))))
        return replace(self._feed, table=table.with_columns({self._response: filled}))

    def on(self, table: Table, seed: int) -> Self:
        before, feed = self.points.scope, self._feed_on(table)
        others = np.arange(len(self.model.table), len(table))
        scope = Scope(before.program, feed, before.fitted, others[feed.are_complete(others)])
        assert scope.program.y_rep
        scope.check_other_rows(scope.program.arguments or scope.program.y_rep)
        shared = Shared(scope, replace(self.points.outcome, scope=scope), self.points.position)
        given = frozenset(others[~table.column(self._response).missing[others]].tolist())
        return replace(self, points=Points(shared, self.points.position, seed), given=given)

    def select(self, draws: Ints) -> Self:
        return replace(self, points=self.points.select(draws))

    def typical(self) -> None:
        """A program does not say which of its parameters are pooled effects."""

    def caveats(self, rows: Ints) -> Iterator[Finding]:
        new = []
        for column, (ranks, known) in self._feed.ranks.items():
            labels = self._feed.table.column(column).labels[rows[ranks[rows] >= known]]
            new += [f"{column} {label}" for label in dict.fromkeys(labels.tolist())]
        if new:
            message = f"Not in the data, so drawn from the program's prior for such levels: {listing(new)}."
            advice = "If you meant known levels, check their spelling."
            yield Finding(code="new-level", severity="note", model=self.model.name, message=message, advice=advice)

    def means(self, rows: Ints) -> Mapping[str, Means]:
        """With no formula for the mean, every row is simulated alone, so that all get the same random numbers."""
        points, program = self.points, self.points.scope.program
        if exact := points.replicates(rows).exact_means():
            return {self._response: exact}
        assert program.y_rep
        if program.is_discrete or (len(rows) and points.scope.view(program.y_rep, rows[:1]).is_whole):
            raise InputError(
                f"The mean of '{self.model.name}' is known only through noisy replicates, which would swamp an effect.",
                program.source.place(program.generated[Y_REP].start),
                "Draw y_rep with one call, such as poisson_log_rng(eta), or work the effect out in the program.",
            )
        parts = [points.replicates(row).means(np.random.default_rng(0)) for row in rows[:, None]]
        expected, chances = np.vstack([part.expected for part in parts]), np.vstack([part.chances for part in parts])
        return {self._response: Means(expected, chances)}

    def one_step(self, rows: Ints, rng: np.random.Generator) -> Mapping[str, tuple[Floats, Floats]]:
        replicates = self.points.replicates(rows)
        return {self._response: (replicates.means(rng).expected, replicates.drawn(rng))}

    def forecast(self, blocks: Sequence[Ints], rng: np.random.Generator) -> Iterator[Mapping[str, Forecast]]:
        """A response that the file gives is read by later rows in place of its forecast."""
        points = self.points
        simulated: Simulated = {}
        for block in blocks:
            shape = len(block), self.size
            found = Forecast(np.empty(shape), np.empty(shape), np.empty((*shape, len(points.outcome.form.outcomes))))
            for part in in_turn(points.outcome, points.whole, block, simulated, points.replicates):
                at, means, drawn = positions(part.rows, block), part.means(rng), part.drawn(rng)
                found.expected[at], found.chances[at], found.drawn[at] = means.expected, means.chances, drawn
                for row, values in zip(part.rows.tolist(), drawn, strict=True):
                    if self.needs.lagged_responses and row not in self.given:
                        simulated[row] = values
            yield {self._response: found}
