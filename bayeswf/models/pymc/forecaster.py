"""A Python model's draws as a `Forecaster`. The user's function is run only when it is given new rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError
from bayeswf.core.protocols.model import Model
from bayeswf.core.protocols.prediction import Forecast, Means, PlotHints, ResponseForm, RowNeeds
from bayeswf.core.records import record
from bayeswf.core.results import Finding
from bayeswf.core.roles import ColumnRoles
from bayeswf.core.table import Table
from bayeswf.core.text import counted
from bayeswf.models import new_levels
from bayeswf.models.pymc import appended
from bayeswf.models.pymc.facts import Recipe

if TYPE_CHECKING:
    from bayeswf.models.pymc.built import Built

RECIPE = "recipe"  # its key in `Fit.sources`


@record(eq=False)
class Fitted:
    """Draws as a position in a built model, whose `grown` variables have elements that the fit lacks."""

    built: "Built"
    position: Floats
    grown: Sequence[str] = ()

    @cached_property
    def points(self) -> Floats:
        return np.ascontiguousarray(self.position.T)


@record(eq=False)
class PythonForecaster:
    """`fitted` gives the draws on the model's own rows, and `current` on `table`. Both keep what they gave."""

    model: Model
    recipe: Recipe
    size: int
    fitted: Callable[[], Fitted]
    current: Callable[[], Fitted]
    table: Table
    is_typical: bool = False

    @classmethod
    def of(cls, model: Model, recipe: Recipe, size: int, fitted: Callable[[], Fitted]) -> "PythonForecaster":
        fitted = cache(fitted)
        unmoved = cls(model, recipe, size, fitted, fitted, model.table)
        return replace(unmoved, current=cache(lambda: unmoved._moved(model.table, seed=0)))

    @cached_property
    def needs(self) -> RowNeeds:
        recipe = self.recipe
        unread = {*recipe.reads.responses, *recipe.stand_ins, *(recipe.groups if self.is_typical else ())}
        columns = [name for name in recipe.reads.columns if name not in unread]
        if recipe.in_order:
            columns += [name for name in (self.table.time, self.table.series) if name and name not in columns]
        labels = frozenset(recipe.labels) - unread
        roles = ColumnRoles(
            labels, labels.intersection(recipe.groups), frozenset(columns) - labels - {self.table.series}
        )
        lagged = frozenset(recipe.reads.responses if recipe.lags else ())
        return RowNeeds(columns, roles, lagged_responses=lagged, lags=recipe.lags)

    @cached_property
    def responses(self) -> Mapping[str, ResponseForm]:
        forms = {}
        for name, form in self.recipe.forms.items():
            text = self.model.categories.get(name, ())
            forms[name] = replace(form, text=text, outcomes=(0.0, 1.0) if text and form.binary else form.outcomes)
        return forms

    @property
    def plot_hints(self) -> PlotHints:
        """A report runs nobody's code, so it has no curves."""
        roles = self.needs.roles
        return PlotHints(sorted(roles.groups), sorted(roles.labels - roles.groups), roles.labels, drawable=False)

    def predictable(self, table: Table, rows: Ints, history: Sequence[str]) -> tuple[Ints, list[Finding]]:
        appended.order(table, self.recipe, self.model.place)
        count = self.recipe.reads.history
        short = table.lagged(count)[rows] < 0
        if len(bare := rows if short.all() else rows[short & appended.unknown(table, self.recipe)[rows]]):
            cause = f"This row has too little history: the model looks {counted(count, 'row')} back, within a series."
            remedy = f"Begin a new series with {counted(count, 'row')} that give the response, and go on from there."
            raise InputError(cause, table.place(bare[0], table.time), remedy)
        return rows[~short], []

    def check(self, table: Table, rows: Ints, wanted: Ints) -> None:
        """Only the function can tell, which `on` asks."""

    def on(self, table: Table, seed: int) -> "PythonForecaster":
        moved = self._moved(table, seed)
        return replace(self, current=lambda: moved, table=table)

    def _moved(self, table: Table, seed: int) -> Fitted:
        fitted, count = self.fitted(), self.recipe.rows
        if len(table) == count:
            return fitted
        if table.series != self.model.table.series:
            cause = f"'{self.model.name}' reads earlier rows in its own code, so it cannot be given other pasts."
            raise InputError(cause, self.model.place, "Use predict, or write the model as a formula or statements.")
        if self.is_typical:
            donors = np.where(np.arange(len(table)) < count, np.arange(len(table)), 0)
            table = table.with_columns({name: table.column(name).take(donors) for name in self.recipe.groups})
        from bayeswf.models.pymc.extension import extend

        extension = extend(fitted.built, table, self.recipe)
        position = extension.position(fitted.position, np.random.default_rng(seed))
        return Fitted(extension.built, position, extension.grown)

    def select(self, draws: Ints) -> "PythonForecaster":
        def chosen(whole: Callable[[], Fitted]) -> Callable[[], Fitted]:
            return cache(lambda: replace(whole(), position=whole().position[:, draws]))

        return replace(self, size=len(draws), fitted=chosen(self.fitted), current=chosen(self.current))

    def typical(self) -> "PythonForecaster | None":
        def centred() -> Fitted:
            built, pooled = self.fitted().built, frozenset().union(*self.recipe.groups.values())
            return Fitted(built, built.redraw.centred(self.fitted().position, pooled))

        if not self.recipe.has_typical:
            return None
        if self.is_typical or not self.recipe.groups:
            return self
        typical = replace(self, fitted=cache(centred), is_typical=True)
        return replace(typical, current=cache(lambda: typical._moved(self.table, seed=0)))

    def caveats(self, rows: Ints) -> Iterator[Finding]:
        unseen: dict[bool, list[str]] = {}
        for name in sorted(self.needs.roles.labels) if self.current().grown else ():
            labels = self.table.column(name).labels
            new = np.setdiff1d(labels[rows], labels[: self.recipe.rows])
            unseen.setdefault(name in self.recipe.groups, []).extend(f"{name} {label}" for label in new)
        yield from new_levels.findings(self.model.name, unseen.get(True, []), unseen.get(False, []))

    def means(self, rows: Ints) -> Mapping[str, Means]:
        if not self.recipe.has_means:
            cause = f"The mean of the response in '{self.model.name}' has no closed form that PyMC knows."
            raise InputError(cause, self.model.place, "Summarise the draws of `bayeswf predict` instead.")
        return self._means(rows)

    def _means(self, rows: Ints) -> Mapping[str, Means]:
        current = self._observing(rows)
        found = current.built.predictive.means(current.points, rows)
        return {name: Means(x.expected, self._chances(name, x.expected, x.chances)) for name, x in found.items()}

    def _chances(self, response: str, expected: Floats, chances: Floats) -> Floats:
        """Two labels have them in their mean."""
        has_two = len(self.responses[response].outcomes) > chances.shape[2]
        return np.stack([1 - expected, expected], axis=2) if has_two else chances

    def _observing(self, rows: Ints) -> Fitted:
        current = self.current()
        if not (observed := current.built.likelihood.observed[rows]).all():
            cause = f"The model '{self.model.name}' leaves this row out, so it has no prediction for it."
            raise InputError(cause, self.table.place(int(rows[observed.argmin()])), "Remove the row.")
        return current

    def one_step(self, rows: Ints, rng: np.random.Generator) -> Mapping[str, tuple[Floats, Floats]]:
        drawn = self._observing(rows).built.predictive.simulate(self.current().points, rows, rng)
        return {name: (means.expected, drawn[name]) for name, means in self._means(rows).items()}

    def forecast(self, blocks: Sequence[Ints], rng: np.random.Generator) -> Iterator[Mapping[str, Forecast]]:
        if self.recipe.lags:
            yield from self._paths(blocks, rng)
            return
        for block in blocks:
            drawn = self._observing(block).built.predictive.simulate(self.current().points, block, rng)
            yield {name: Forecast(x.expected, drawn[name], x.chances) for name, x in self._means(block).items()}

    def _paths(self, blocks: Sequence[Ints], rng: np.random.Generator) -> Iterator[Mapping[str, Forecast]]:
        rows = np.concatenate(blocks)
        current, fed = self._observing(rows), rows[appended.unknown(self.table, self.recipe)[rows]]
        if not self.recipe.feeds_back and self.table.time:
            times = self.table.numbers(self.table.time)
            if len(later := rows[times[rows] > times[fed].min(initial=np.inf)]):
                raise InputError(
                    f"'{self.model.name}' reads earlier responses in a way that cannot be simulated, so it looks only "
                    "one step ahead.",
                    self.table.place(later[0], self.table.time),
                    "Pass the lagged response to the model as it is, and transform it there with pm.math.",
                )
            fed = fed[:0]
        found, start = current.built.paths.follow(current.position, rows, fed, rng, with_means=True), 0
        for block in blocks:
            own, start = slice(start, start + len(block)), start + len(block)
            yield {
                name: Forecast(x.expected[own], x.drawn[own], self._chances(name, x.expected[own], x.chances[own]))
                for name, x in found.items()
            }
