"""One model's draws of each estimand: means at levels, their contrasts, an average slope and a curve."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import COPIED_ROWS, CURVE_CELLS, EFFECT_CELLS, MOST_EFFECT_CELLS, Floats, draws_within, thinned
from bayeswf.core.errors import InputError
from bayeswf.core.records import record
from bayeswf.core.results import Finding
from bayeswf.core.table import number_label
from bayeswf.core.text import decimals_for
from bayeswf.run.effects.answers import Estimand
from bayeswf.run.effects.averaging import Averager, outcomes
from bayeswf.run.effects.plan import Plan
from bayeswf.run.predict.copies import Scenario, raised_by, set_to, with_copies

LEAST_DRAWS = 1000  # the Monte Carlo error of a mean is then about 3% of its SD
LEAST_CURVE_ROWS = 50  # of each subgroup
SOLVE_COST = 100  # a row of a differential equation costs about this many of a regression
TRIAL_DRAWS = 16  # to see whether a slope depends on its step
JUMP = 0.1  # a slope that changes by this share when its step is doubled is a jump's, which halves

UNSEEN = ("new-level", "predicted-from-prior")  # the findings of levels that a fit has not seen

type Drawn = dict[Estimand, Floats]


@record
class Effort:
    """How many rows by draws may be worked out: for means and slopes, and for a curve. A sketch has no slope."""

    cells: int = EFFECT_CELLS
    curve_cells: int = CURVE_CELLS
    least_draws: int = LEAST_DRAWS
    is_sketch: bool = False


@record(eq=False)
class Estimator:
    """`groups` are the changes that every scenario makes, and `by` names the population's subgroups."""

    averager: Averager
    plan: Plan
    groups: Scenario
    by: str | None
    effort: Effort

    def draws(self) -> Drawn:
        plan, found = self.plan, dict[Estimand, Floats]()
        if plan.column is None:
            return dict(self._named(self._exact([{}], ())[0], Estimand("", (), "mean")))
        if plan.levels:
            found |= self._at_levels(plan.column)
        if plan.step and not self.effort.is_sketch and plan.column not in self.averager.model.needs.roles.labels:
            found |= self._slope(plan.column, plan.step)
        if plan.grid and self.effort.curve_cells:
            found |= self._curve(plan.column)
        return found

    def caveats(self) -> Iterator[Finding]:
        """Setting a column may make combinations of levels that the fit has not seen, as of `soil:variety`."""
        plan, model, population = self.plan, self.averager.model, self.averager.population
        levels: list[Scenario] = [{str(plan.column): change} for change in plan.levels.values()]
        scenarios = [{**condition, **level} for condition in plan.conditions.values() for level in levels or [{}]]
        labels = model.needs.roles.labels.intersection(model.needs.columns)
        if labels.isdisjoint(scenarios[0]):
            return
        rows = population.distinct(sorted(labels - scenarios[0].keys() - self.groups.keys())).rows
        table, copies = with_copies(population.table, thinned(rows, 1 + COPIED_ROWS // len(scenarios)), scenarios)
        found = model.on(table, self.averager.seed).caveats(copies.ravel())
        yield from (finding for finding in found if finding.code in UNSEEN)

    def _at_levels(self, column: str) -> Drawn:
        """Ratios are of means that are positive in every draw."""
        scenarios = [{column: change} for change in self.plan.levels.values()]
        averages = self._sampled(scenarios, column) if self.effort.is_sketch else self._exact(scenarios, [column])
        means = dict(zip(self.plan.levels, averages, strict=True))
        reference, *others = means
        found: Drawn = {}
        for level, values in means.items():
            found.update(self._named(values, Estimand("", (), "mean", level)))
        for level in others:
            differences = means[level] - means[reference]
            found.update(self._named(differences, Estimand("", (), "difference", level, reference)))
        if not (averages <= 0).any():
            for level in others:
                found.update(self._named(means[level] / means[reference], Estimand("", (), "ratio", level, reference)))
        return found

    def _slope(self, column: str, step: float) -> Drawn:
        """NaN where the mean jumps, or moves by jumps alone, as with `x > 5`."""
        scenarios: list[Scenario] = [{}, {column: raised_by(step)}, {column: raised_by(2 * step)}]
        base, raised = self._exact(scenarios[:2], ())
        trial = self._averages(self._merged(()).with_draws(TRIAL_DRAWS), scenarios)
        once, twice = trial[1] - trial[0], (trial[2] - trial[0]) / 2
        jumps = np.abs(once - twice).sum(axis=-1) > JUMP * np.abs(once).sum(axis=-1)
        slopes = np.where(jumps[..., None], np.nan, (raised - base) / step)
        needs = self.averager.model.needs
        if column in needs.columns and column not in needs.noise and not slopes.any():
            slopes[:] = np.nan
        return dict(self._named(slopes, Estimand("", (), "slope")))

    def _curve(self, column: str) -> Drawn:
        grid, found = self.plan.grid, dict[Estimand, Floats]()
        averages = self._sampled([{column: set_to(cell)} for cell in grid.values()], column)
        decimals = decimals_for(max(grid) - min(grid), 3)
        for (x, cell), values in zip(grid.items(), averages, strict=True):
            label = number_label(round(x, decimals))
            if cell.text is not None:
                label = np.datetime_as_string(np.datetime64(cell.text[0], "s"), unit="auto")
            found.update(self._named(values, Estimand("", (), "curve", label, x=x)))
        return found

    @property
    def _solves(self) -> bool:
        return self.averager.model.needs.has_states

    def _merged(self, constant: Sequence[str]) -> Averager:
        return self.averager.merged([*constant, *self.groups, *next(iter(self.plan.conditions.values()))])

    def _exact(self, scenarios: Sequence[Scenario], constant: Sequence[str]) -> Floats:
        """Over every row, with fewer draws if the rows are very many."""
        averager = self._merged(constant)
        cells = len(averager.population.rows) * len(scenarios) * len(self.plan.conditions)
        count = draws_within(
            self.effort.cells, cells * (SOLVE_COST if self._solves else 1), self.effort.least_draws, averager.model.size
        )
        return self._averages(averager.with_draws(count), scenarios)

    def _sampled(self, scenarios: Sequence[Scenario], column: str) -> Floats:
        """With fewer draws, and then over a sample of the rows, as far as the budget of a curve demands."""
        averager, points = self._merged([column]), len(scenarios) * len(self.plan.conditions)
        population, budget = averager.population, self.effort.curve_cells
        if self._solves:  # a series is solved whole, so fewer of its rows would save little
            cells, least = len(population.rows) * points * SOLVE_COST, self.effort.least_draws // 4
            count = draws_within(budget, cells, least, averager.model.size)
            return self._averages(averager.with_draws(count), scenarios)
        count = draws_within(budget, len(population.rows) * points, self.effort.least_draws, averager.model.size)
        most = max(LEAST_CURVE_ROWS, budget // (count * points * len(population.labels)))
        middle = {**self.groups, **next(iter(self.plan.conditions.values())), **scenarios[len(scenarios) // 2]}
        return self._averages(averager.sampled(most, middle).with_draws(count), scenarios)

    def _averages(self, averager: Averager, scenarios: Sequence[Scenario]) -> Floats:
        """Scenarios by conditions by outcomes by subgroups by draws."""
        conditions = self.plan.conditions.values()
        count = len(scenarios) * len(conditions) * len(outcomes(averager.model)) * len(averager.population.labels)
        if count * self.effort.least_draws > MOST_EFFECT_CELLS:
            cause = f"That is {count:,} means, and the limit is {MOST_EFFECT_CELLS // self.effort.least_draws:,}."
            raise InputError(cause, remedy="Ask for fewer values with --at, or fewer subgroups with --by.")
        every = [{**self.groups, **condition, **scenario} for scenario in scenarios for condition in conditions]
        averages = averager.with_draws(MOST_EFFECT_CELLS // count).averages(every)
        return averages.reshape(len(scenarios), len(conditions), *averages.shape[1:])

    def _named(self, values: Floats, like: Estimand) -> Iterator[tuple[Estimand, Floats]]:
        """`values` are conditions by outcomes by subgroups by draws."""
        for given, by_outcome in zip(self.plan.conditions, values, strict=True):
            for outcome, by_subgroup in zip(outcomes(self.averager.model), by_outcome, strict=True):
                for label, draws in zip(self.averager.population.labels, by_subgroup, strict=True):
                    own = (*given, (self.by, label)) if self.by else given
                    yield replace(like, outcome=outcome.name, given=own), draws
