"""A model's mean response over a population under several scenarios, in memory that does not grow with the rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import COPIED_ROWS, PANEL_CELLS, Floats, Ints, blocks, thinned
from bayeswf.core.protocols.prediction import Forecaster, Means
from bayeswf.core.records import record
from bayeswf.run.effects.population import Population
from bayeswf.run.predict.copies import Scenario, with_copies, with_other_pasts
from bayeswf.run.predict.summary import Response

ORDERING_DRAWS = 16  # enough to put rows in the order of their means, for a sample


@record
class Outcome:
    """A response's mean, or the chance of the category at this position."""

    name: str
    response: str
    category: int | None = None

    def of(self, means: Means) -> Floats:
        return means.expected if self.category is None else means.chances[:, :, self.category]


def outcomes(model: Forecaster) -> list[Outcome]:
    """Two categories need one chance. Labels have no mean, and nor have numbers that only name categories."""
    found = []
    for name in model.responses:
        response = Response.of(name, [model])
        chances = [Outcome(f"P({name}={label})", name, at) for at, label in enumerate(response.labels)]
        if response.outcomes == (0, 1) and not response.text:
            found.append(Outcome(name, name))
        elif len(chances) == 2:
            found.append(chances[1])
        else:
            found += [Outcome(name, name), *chances] if response.ordered and not response.text else chances
    return found


@record(eq=False)
class Averager:
    """`seed` draws the levels that the fit has not seen."""

    model: Forecaster
    population: Population
    seed: int

    @property
    def _has_past(self) -> bool:
        return bool(self.model.needs.lags or self.model.needs.has_states)

    def merged(self, constant: Sequence[str]) -> "Averager":
        """With one row for all that are alike, once the `constant` columns are set."""
        if self._has_past or self.model.needs.inexact:
            return self
        needs = self.model.needs
        telling = [name for name in needs.columns if name not in needs.noise and name not in constant]
        return replace(self, population=self.population.distinct(telling))

    def with_draws(self, most: int) -> "Averager":
        if most >= self.model.size:
            return self
        return replace(self, model=self.model.select(thinned(np.arange(self.model.size), most)))

    def sampled(self, most: int, scenario: Scenario) -> "Averager":
        """With at most so many rows in a subgroup, spread evenly over their means under this scenario."""
        if np.bincount(self.population.subgroups).max() <= most:
            return self
        order = np.empty(len(self.population.rows))
        for _, block, means in self.with_draws(ORDERING_DRAWS)._means([scenario]):
            order[block] = means[0].mean(axis=1)
        return replace(self, population=self.population.sample(most, order))

    @np.errstate(all="ignore")
    def averages(self, scenarios: Sequence[Scenario]) -> Floats:
        """Scenarios by outcomes by subgroups by draws. NaN in a draw where the model is undefined in any row."""
        subgroups, weights = self.population.subgroups, self.population.weights
        totals = np.zeros((len(scenarios), len(outcomes(self.model)), len(self.population.labels), self.model.size))
        for scenario, block, means in self._means(scenarios):
            present, starts = np.unique(subgroups[block], return_index=True)
            ends = [*starts[1:], None]
            for subgroup, start, end in zip(present, starts, ends, strict=True):
                for total, values in zip(totals[scenario], means, strict=True):
                    total[subgroup] += weights[block][start:end] @ values[start:end]
        return totals

    def _means(self, scenarios: Sequence[Scenario]) -> Iterator[tuple[int, slice, list[Floats]]]:
        """A scenario's position, a block of the population, and each outcome there as rows by draws."""
        table, rows, wanted = self.population.table, self.population.rows, outcomes(self.model)
        copy = with_other_pasts if self._has_past else with_copies
        step = max(1, COPIED_ROWS // (len(table) if self._has_past else len(rows)))
        for first in range(0, len(scenarios), step):
            longer, copies = copy(table, rows, scenarios[first : first + step])
            model = self.model.on(longer, self.seed)
            for scenario, own in enumerate(copies, first):
                for block in self._blocks(own, len(wanted)):
                    means = model.means(own[block])
                    yield scenario, block, [outcome.of(means[outcome.response]) for outcome in wanted]

    def _blocks(self, rows: Ints, numbers: int) -> Iterator[slice]:
        """With states a block is larger, as each follows its series from their start."""
        if not self.model.needs.has_states:
            return blocks(len(rows), self.model.size * numbers)
        step = max(1, PANEL_CELLS // (self.model.size * numbers))
        return (slice(start, start + step) for start in range(0, len(rows), step))
