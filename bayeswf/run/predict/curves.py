"""A fit's curves and intervals over its own data, for the report. The work is bounded whatever the size of the data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints, blocks, members, thinned
from bayeswf.core.protocols.censoring import censored_kinds
from bayeswf.core.protocols.model import Draws
from bayeswf.core.protocols.prediction import Forecaster
from bayeswf.core.records import record
from bayeswf.core.table import Table
from bayeswf.core.text import joined
from bayeswf.run.predict.copies import numbers_like, set_to, with_copies
from bayeswf.run.predict.fitted import FitPlot, Panel
from bayeswf.run.predict.summary import Response, quantiles

# What a page can show and still be read.
MOST_RESPONSES = 4
MOST_PANELS = 24
MOST_POINTS = 3000  # dots in all the panels of a plot
MOST_ROWS = 120  # bars in a plot row by row
MOST_NAMED = 40  # bars that each have a name on the axis
MOST_TIMES = 600  # forecasts in all the panels of a plot, though each panel may have LEAST_TIMES
LEAST_TIMES = 60

# What makes a band look smooth.
CURVE_POINTS = 40
CURVE_POINTS_WITH_STATES = 120  # a dose makes a sharp corner
DRAWS = 2000
DRAWS_WITH_STATES = 500  # each solves the equations of every panel
SMOOTHED_POINTS = 5

BAND_QUANTILES = (0.05, 0.5, 0.95)  # the median and the 90% interval, as in the tables


def grouping(fits: Sequence[Draws]) -> str | None:
    """The column that gives the panels of every model: the series, else a model's groups, else one of its factors.

    A column with more levels than half the rows comes last.
    """
    hints = [fit.offers.new_rows.plot_hints for fit in fits if fit.offers.new_rows]
    if not (hints := [each for each in hints if each.drawable]):
        return None
    table, size = fits[0].model.table, len(fits[0].rows)
    names = [name for each in hints for name in each.groups] + [name for each in hints for name in each.factors]
    return table.series or min(names, key=lambda name: len(table.column(name).factor[0]) > size / 2, default=None)


def fitted(fit: Draws, group: str | None) -> list[FitPlot]:
    """The fit's plots, with a panel for each level of `group`. A fit that cannot predict has none."""
    forecaster = fit.offers.new_rows
    return list(_Plotter(fit, forecaster, group).plots()) if forecaster and forecaster.plot_hints.drawable else []


@record(eq=False)
class _Bands:
    """BAND_QUANTILES by rows, of a response's mean and of an observation."""

    expected: Floats
    predicted: Floats


@record(eq=False)
class _Plotter:
    fit: Draws
    forecaster: Forecaster
    group: str | None

    @property
    def table(self) -> Table:
        return self.fit.model.table

    @cached_property
    def responses(self) -> list[Response]:
        """Three or more categories with no order have no curve."""
        every = (Response.of(name, [self.forecaster]) for name in self.forecaster.responses)
        return [each for each in every if each.ordered or len(each.labels) == 2][:MOST_RESPONSES]

    @cached_property
    def groups(self) -> list[Ints]:
        rows = self.fit.rows
        return [rows[each] for each in members(self._codes(self.group, rows))] if self.group else [rows]

    @cached_property
    def shown(self) -> list[Ints]:
        """The rows of each panel."""
        return [self.groups[at] for at in _some(np.arange(len(self.groups)), MOST_PANELS)]

    @cached_property
    def varying(self) -> list[str]:
        """The columns that the model reads, and that differ within a panel."""
        needs = self.forecaster.needs
        names = (name for name in needs.columns if name not in needs.events)
        return [name for name in names if any(np.ptp(self._codes(name, rows)) for rows in self.shown)]

    def _codes(self, column: str, rows: Ints) -> Ints:
        return self.table.column(column).factor[1][rows]

    def plots(self) -> Iterator[FitPlot]:
        if not self.responses:
            return
        needs, time = self.forecaster.needs, self.table.time
        if time and needs.lags:
            yield from self._forecasts(time)
            return
        axis = time if time and (needs.has_states or not self.varying) else self._sole_predictor()
        if axis:
            yield from self._curves(axis)
        if not axis or set(self.varying) - {axis}:
            yield from self._row_by_row()

    def _sole_predictor(self) -> str | None:
        """Only if nothing else differs within a panel is a curve the fit to its dots. Effects show the rest."""
        if len(self.varying) != 1:
            return None
        name, hints = self.varying[0], self.forecaster.plot_hints
        x = self.table.column(name).numbers
        if x is None or name in hints.not_continuous | hints.offsets or len(np.unique(x[self.fit.rows])) <= 2:
            return None
        return name

    def _with_grid(self, column: str) -> tuple[Table, list[Ints]]:
        """The table with copies of each panel's first row in which `column` runs over its range, and those rows."""
        table, needs, x = self.table, self.forecaster.needs, self.table.numbers(column)
        count = CURVE_POINTS_WITH_STATES if needs.has_states else CURVE_POINTS
        spans = self.shown if needs.has_states or column == table.time else [self.fit.rows] * len(self.shown)
        grid = np.concatenate([np.linspace(x[rows].min(), x[rows].max(), count) for rows in spans])
        changed = {column: grid} | {name: np.zeros(1) for name in needs.events}
        scenario = {name: set_to(numbers_like(table.column(name), new)) for name, new in changed.items()}
        longer, copies = with_copies(table, np.repeat([rows[0] for rows in self.shown], count), [scenario])
        return longer, list(copies.reshape(-1, count))

    def _curves(self, column: str) -> Iterator[FitPlot]:
        held = [name for name in self.varying if name != column]
        longer, grids = self._with_grid(column)
        remarks = [f"The bands fix {joined(held)} as in each panel's first row."] if held else []
        forecaster = self.forecaster.on(longer, seed=0)
        for response, panels in self._panels(forecaster, longer.numbers(column), grids, self.shown):
            if response.name not in self.fit.model.discrete:
                panels = [replace(panel, predicted=_smoothed_band(panel)) for panel in panels]
            yield self._annotated(FitPlot("curve", response.name, column, panels, remarks=remarks), response)

    def _forecasts(self, time: str) -> Iterator[FitPlot]:
        times, most = self.table.numbers(time), max(LEAST_TIMES, MOST_TIMES // len(self.shown))
        latest = [rows[np.argsort(times[rows])][-most:] for rows in self.shown]
        remarks = ["Each prediction is given the observed past, with parameters fitted to all rows."]
        if any(len(rows) > most for rows in self.shown):
            remarks.append(f"The last {most} times are shown.")
        for response, panels in self._panels(self.forecaster, times, latest, latest):
            yield self._annotated(FitPlot("forecasts", response.name, time, panels, remarks=remarks), response)

    def _row_by_row(self) -> Iterator[FitPlot]:
        rows = _some(self.fit.rows, MOST_ROWS)
        x = np.arange(1.0, len(rows) + 1)
        names = self.table.column(self.group).labels[rows] if self.group else self.table.lines[rows].astype(str)
        named = len(rows) <= MOST_NAMED
        along = f"{(self.group or 'line') if named else 'rows'}, in order of the fitted value"
        remarks = [f"These are a sample of {len(rows)} rows."] if len(rows) < len(self.fit.rows) else []
        by_response = self._bands(self.forecaster, rows)
        for response in self.responses:
            bands = by_response[response.name]
            order = np.lexsort((bands.predicted[1], bands.expected[1]))
            y, censored = self._data(response.name, rows[order])
            panel = Panel("", x, bands.expected[:, order], bands.predicted[:, order], x, y, censored)
            ticks = names[order].tolist() if named else []
            levels = self._binary_levels(response)
            yield FitPlot("rows", response.name, along, [panel], ticks=ticks, levels=levels, remarks=remarks)

    def _annotated(self, plot: FitPlot, response: Response) -> FitPlot:
        remarks = [*plot.remarks]
        if len(self.shown) < len(self.groups):
            remarks.append(f"The panels are a sample of {len(self.shown)} of the {len(self.groups):,} groups.")
        if plot.kind == "curve" and max(map(len, self.shown)) > MOST_POINTS // len(self.shown):
            remarks.append("The dots are a sample of the rows.")
        dates = self.table.column(plot.along).text is not None
        return replace(plot, dates=dates, levels=self._binary_levels(response), remarks=remarks)

    def _binary_levels(self, response: Response) -> Sequence[str]:
        if response.outcomes == (0, 1):
            return response.labels
        return ("0", "1") if self.forecaster.responses[response.name].binary and not response.outcomes else ()

    def _panels(
        self, forecaster: Forecaster, x: Floats, band_rows: Sequence[Ints], data_rows: Sequence[Ints]
    ) -> Iterator[tuple[Response, list[Panel]]]:
        """`x` has a value for each row of the forecaster's table. Each panel has rows for its bands and its dots."""
        bands_by_panel = [self._bands(forecaster, rows) for rows in band_rows]
        for response in self.responses:
            panels = []
            for at, rows, by_response in zip(band_rows, data_rows, bands_by_panel, strict=True):
                bands, dots = by_response[response.name], _some(rows, MOST_POINTS // len(data_rows))
                y, censored = self._data(response.name, dots)
                panels.append(Panel(self._title(rows[0]), x[at], bands.expected, bands.predicted, x[dots], y, censored))
            yield response, panels

    def _title(self, row: int) -> str:
        return f"{self.group} = {self.table.column(self.group).labels[row]}" if self.group else ""

    def _data(self, response: str, rows: Ints) -> tuple[Floats, Bools]:
        """The observed values, and which of them are censored."""
        kinds = self._censored.get(response)
        censored = np.zeros(len(rows), dtype=bool) if kinds is None else np.isin(rows, self.fit.rows[kinds != 0])
        return self.fit.model.observed(rows)[response], censored

    @cached_property
    def _censored(self) -> dict[str, Ints]:
        return censored_kinds(self.fit.model, self.fit.rows)

    def _bands(self, forecaster: Forecaster, rows: Ints) -> dict[str, _Bands]:
        most = DRAWS_WITH_STATES if forecaster.needs.has_states else DRAWS
        few, rng = forecaster.select(thinned(np.arange(forecaster.size), most)), np.random.default_rng(0)
        shape = (len(BAND_QUANTILES), len(rows))
        bands = {response.name: _Bands(np.empty(shape), np.empty(shape)) for response in self.responses}
        for block in blocks(len(rows), few.size):
            found = few.one_step(rows[block], rng)
            for name, each in bands.items():
                means, drawn = found[name]
                each.expected[:, block] = _finite_quantiles(means)
                each.predicted[:, block] = _finite_quantiles(drawn)
        return bands


def _some(rows: Ints, most: int) -> Ints:
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _finite_quantiles(draws: Floats) -> Floats:
    values = quantiles(draws, BAND_QUANTILES)
    return np.where(np.isfinite(values), values, np.nan)


def _smoothed_band(panel: Panel) -> Floats:
    """Average out the simulation's noise, by a running mean of each quantile's distance from the mean."""
    centre = panel.expected[1]
    if np.isnan(centre).any():
        return panel.predicted
    margin = SMOOTHED_POINTS // 2
    gaps = np.pad(panel.predicted - centre, ((0, 0), (margin, margin)), mode="reflect", reflect_type="odd")
    smooth = centre + np.lib.stride_tricks.sliding_window_view(gaps, SMOOTHED_POINTS, axis=1).mean(axis=2)
    return smooth.clip(panel.predicted.min(axis=1, keepdims=True), panel.predicted.max(axis=1, keepdims=True))
