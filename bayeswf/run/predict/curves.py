"""A fit's curves and intervals over its own data, for the report. The work is bounded whatever the size of the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Floats, Ints, blocks, members, thinned
from bayeswf.core.table import Column, Table
from bayeswf.core.text import joined
from bayeswf.language.syntax import Name
from bayeswf.models.statements.draws import Sample
from bayeswf.models.statements.structure.names import without_contrast
from bayeswf.run.predict.fitted import Fitted, Panel
from bayeswf.run.predict.mix import moved
from bayeswf.run.predict.new_rows import needed_columns
from bayeswf.run.predict.summary import Response, quantiles

MOST_PANELS, MOST_RESPONSES, MOST_AXES, MOST_POINTS, MOST_ROWS, MOST_NAMED = 24, 4, 2, 3000, 120, 40
GRID, ODE_GRID, DRAWS = 40, 120, 2000
LEVELS = (0.05, 0.5, 0.95)


def grouping(fits: Sequence[Sample]) -> str | None:
    """The column that gives the panels of every model: the series, else a model's groups, else one of its factors."""
    table, size = fits[0].design.table, len(fits[0].rows)
    items = [item for fit in fits for each in fit.design.structure.parameters.values() for item in each.index]
    plain = [without_contrast(item) for item in sorted(items, key=lambda item: item is not without_contrast(item))]
    names = [item.id for item in plain if isinstance(item, Name) and item.id in table.columns]
    return table.series or min(names, key=lambda name: len(table.column(name).factor[0]) > size / 2, default=None)


def fitted(fit: Sample, group: str | None) -> list[Fitted]:
    picks = thinned(np.arange(fit.size), DRAWS)
    return list(_Plotter(fit, picks, group).plots())


def _some(rows: Ints, most: int) -> Ints:
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


@dataclass(frozen=True, eq=False)
class _Plotter:
    fit: Sample
    picks: Ints
    group: str | None

    @property
    def table(self) -> Table:
        return self.fit.design.table

    @cached_property
    def responses(self) -> list[Response]:
        """Three or more categories with no order have no curve."""
        every = (Response.of(name, [self.fit]) for name in self.fit.model.responses)
        return [each for each in every if each.ordered or len(each.labels) == 2][:MOST_RESPONSES]

    @cached_property
    def groups(self) -> list[Ints]:
        rows = self.fit.rows
        return [rows[each] for each in members(self.table.column(self.group).factor[1][rows])] if self.group else [rows]

    @cached_property
    def shown(self) -> list[Ints]:
        return [self.groups[at] for at in _some(np.arange(len(self.groups)), MOST_PANELS)]

    @cached_property
    def varying(self) -> list[str]:
        """The columns that the model reads, and that differ within a panel."""
        structure, table = self.fit.design.structure, self.table
        names = (name for name in needed_columns(structure, table) if name not in structure.dose_columns)
        return [n for n in names if any(np.ptp(table.column(n).factor[1][rows]) for rows in self.shown)]

    def plots(self) -> Iterator[Fitted]:
        if not self.responses:
            return
        structure, time = self.fit.design.structure, self.table.time
        if time and structure.overall.reach:
            yield from self._forecasts(time)
            return
        axes = [time] if time and (structure.states or not self.varying) else self._axes()
        for column in axes:
            yield from self._curves(column)
        if not axes or set(self.varying) - set(axes[:1]):
            yield from self._rows()

    def _axes(self) -> list[str]:
        """The numeric predictors that go most closely with the response."""
        structure, rows = self.fit.design.structure, self.fit.rows
        others = [item for each in structure.parameters.values() for item in each.index]
        others += [arg for each in structure.likelihoods for _, arg, domain in each.law.domains() if domain == "count"]
        y, strength = self.fit.design.numbers(self.responses[0].name)[rows], {}
        for name in (name for name in self.varying if name not in structure.facts(*others).read):
            if (x := self.table.column(name).numbers) is not None and len(np.unique(x[rows])) > 2:
                strength[name] = np.nan_to_num(abs(np.corrcoef(x[rows], y)[0, 1])) if np.ptp(y) else 0
        return sorted(strength, key=lambda name: -strength[name])[: MOST_AXES if len(self.shown) <= 4 else 1]

    def _typical(self, rows: Ints, held: Sequence[str]) -> int:
        """The row nearest the middle of the held columns; a real row, so that its levels are a known combination."""
        distance = np.zeros(len(rows))
        for column in map(self.table.column, held):
            codes = column.factor[1][rows]
            far = np.abs(codes - np.median(codes)) / max(1, np.ptp(codes))
            distance += codes != np.bincount(codes).argmax() if column.numbers is None else far
        return int(rows[distance.argmin()])

    def _curves(self, column: str) -> Iterator[Fitted]:
        structure, table, x = self.fit.design.structure, self.table, self.table.numbers(column)
        held, count = [name for name in self.varying if name != column], ODE_GRID if structure.states else GRID
        spans = self.shown if structure.states or column == table.time else [self.fit.rows] * len(self.shown)
        grid = np.concatenate([np.linspace(x[rows].min(), x[rows].max(), count) for rows in spans])
        copies = np.repeat([self._typical(rows, held) for rows in self.shown], count)
        changed = {column: grid} | {name: np.zeros(len(grid)) for name in structure.dose_columns}
        longer = table.take(np.concatenate([np.arange(len(table)), copies]))
        for name, new in changed.items():
            extended = Column(np.concatenate([table.numbers(name), new]), spelling=table.column(name).spelling)
            longer = longer.with_columns({name: extended})
        places = np.arange(len(table), len(longer)).reshape(-1, count)
        remarks = [f"The bands fix {joined(held)} as in a typical row, so the dots spread wider."] * bool(held)
        for response, found in self._panels(moved(self.fit, longer), column, list(places), self.shown):
            smooth = [replace(panel, predicted=_steadied(panel)) for panel in found]
            panels = found if response.name in self.fit.model.discrete else smooth
            yield self._along(Fitted("curve", response.name, column, panels, remarks=remarks), response)

    def _forecasts(self, time: str) -> Iterator[Fitted]:
        times, most = self.table.numbers(time), max(60, 600 // len(self.shown))
        latest = [rows[np.argsort(times[rows])][-most:] for rows in self.shown]
        remarks = ["Each prediction is given the observed past, with parameters fitted to all rows."]
        remarks += [f"The last {most} times are shown."] * any(len(rows) > most for rows in self.shown)
        for response, found in self._panels(self.fit, time, latest, latest):
            yield self._along(Fitted("forecasts", response.name, time, found, remarks=remarks), response)

    def _along(self, plot: Fitted, response: Response) -> Fitted:
        remarks = [*plot.remarks]
        if len(self.shown) < len(self.groups):
            remarks.append(f"The panels are a sample of {len(self.shown)} of the {len(self.groups):,} groups.")
        if plot.kind == "curve" and max(map(len, self.shown)) > MOST_POINTS // len(self.shown):
            remarks.append("The dots are a sample of the rows.")
        dates = self.table.column(plot.along).text is not None
        return replace(plot, dates=dates, levels=self._levels(response), remarks=remarks)

    def _levels(self, response: Response) -> Sequence[str]:
        if response.outcomes == (0, 1):
            return response.labels
        law = self.fit.model.program.observations[response.name].likelihood.law
        return ("0", "1") if law.name == "bernoulli" and not response.outcomes else ()

    def _panels(
        self, sample: Sample, column: str, places: Sequence[Ints], groups: Sequence[Ints]
    ) -> Iterator[tuple[Response, list[Panel]]]:
        x, found = sample.design.table.numbers(column), [self._bands(sample, rows) for rows in places]
        dots = [_some(rows, MOST_POINTS // len(groups)) for rows in groups]
        labels = self.table.column(self.group).labels if self.group else None
        titles = ["" if labels is None else f"{self.group} = {labels[rows[0]]}" for rows in groups]
        for response in self.responses:
            parts = zip(titles, places, found, dots, strict=True)
            name = response.name
            yield response, [Panel(t, x[at], *b[name], x[rows], *self._data(name, rows)) for t, at, b, rows in parts]

    def _data(self, response: str, rows: Ints) -> tuple[Floats, np.ndarray]:
        sides = self._censored.get(response)
        censored = np.zeros(len(rows), dtype=bool) if sides is None else np.isin(rows, self.fit.rows[sides != 0])
        return self.fit.model.observed(rows)[response], censored

    @cached_property
    def _censored(self) -> dict[str, Ints]:
        return self.fit.model.censored(self.fit.rows)

    def _bands(self, sample: Sample, rows: Ints) -> dict[str, tuple[Floats, Floats]]:
        """By response, the quantiles of its mean and of an observation, as levels by rows."""
        sample, rng = sample.select(self.picks), np.random.default_rng(0)
        parts: dict[str, list[Floats]] = {each.name: [] for each in self.responses}
        for block in blocks(len(rows), sample.size):
            drawn = sample.simulate(rows[block], rng, feedback=False)
            means = sample.expectation(rows[block])
            for name, found in parts.items():
                found.append(np.array([quantiles(each[name], LEVELS) for each in (means, drawn)]))
        whole = {name: np.concatenate(found, axis=2) for name, found in parts.items()}
        return {name: tuple(np.where(np.isfinite(both), both, np.nan)) for name, both in whole.items()}

    def _rows(self) -> Iterator[Fitted]:
        rows = _some(self.fit.rows, MOST_ROWS)
        bands, x = self._bands(self.fit, rows), np.arange(1.0, len(rows) + 1)
        names = self.table.column(self.group).labels[rows] if self.group else self.table.lines[rows].astype(str)
        named = len(rows) <= MOST_NAMED
        along = f"{(self.group or 'line') if named else 'rows'}, in order of the fitted value"
        remarks = [f"These are a sample of {len(rows)} rows."] * (len(rows) < len(self.fit.rows))
        for response in self.responses:
            expected, predicted = bands[response.name]
            order = np.lexsort((predicted[1], expected[1]))
            panel = Panel("", x, expected[:, order], predicted[:, order], x, *self._data(response.name, rows[order]))
            ticks = names[order].tolist() if named else []
            yield Fitted("rows", response.name, along, [panel], False, ticks, self._levels(response), remarks)


def _steadied(panel: Panel) -> Floats:
    """Average out the simulation's noise: a running mean over five points of each quantile's distance from the mean."""
    if np.isnan(centre := panel.expected[1]).any():
        return panel.predicted
    gaps = np.pad(panel.predicted - centre, ((0, 0), (2, 2)), mode="reflect", reflect_type="odd")
    smooth = centre + np.lib.stride_tricks.sliding_window_view(gaps, 5, axis=1).mean(axis=2)
    return smooth.clip(panel.predicted.min(axis=1, keepdims=True), panel.predicted.max(axis=1, keepdims=True))
