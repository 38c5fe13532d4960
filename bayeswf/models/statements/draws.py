"""Draws of a statement model's parameters, and everything that follows from them: `protocol.Draws`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Floats, Ints, members
from bayeswf.core.protocols.model import DrawsOffers
from bayeswf.language.syntax import Name
from bayeswf.models.statements.effects import UnitEffects
from bayeswf.models.statements.prediction import means, simulation
from bayeswf.models.statements.prediction.forecaster import StatementForecaster
from bayeswf.models.statements.structure.design import REFERENCE
from bayeswf.models.statements.values import Levels, Values


@dataclass(frozen=True, eq=False)
class Sample(Values):
    @staticmethod
    def of(values: Values) -> "Sample":
        return Sample(**{each.name: getattr(values, each.name) for each in fields(Values) if each.init})

    def novel(self) -> "Sample":
        return Sample.of(super().novel())

    def select(self, draws: Ints) -> "Sample":
        return Sample.of(super().select(draws))

    def with_levels(self, levels: Mapping[str, Levels]) -> "Sample":
        return Sample.of(super().with_levels(levels))

    @property
    def offers(self) -> DrawsOffers:
        return DrawsOffers(
            pointwise=self,
            cdfs=self,
            means=self,
            simulation=self,
            prior_density=self,
            effects=self,
            fresh_effects=self,
            new_rows=StatementForecaster(self),
        )

    def _named(self, name: str) -> dict[str, Floats]:
        rows = self.design.representatives(self.design.structure.index_of(name), self.rows)
        values = self.full(self.design.at(rows, self).value(Name(name)), rows)
        return dict(zip(self.design.reported_names(name, rows), values, strict=True))

    def parameters(self, defined: bool = True) -> dict[str, Floats]:
        structure = self.design.structure
        names = [*structure.parameters, *(each.name for each in structure.reported() if defined)]
        return {label: row for name in self.model.in_written_order(names) for label, row in self._named(name).items()}

    def evaluate(self, expression: str) -> Floats:
        row = self.rows[:1]
        return self.full(self.design.at(row, self).value(self.model.scalar(expression, self.model.place)), row)[0]

    def log_prior(self) -> dict[str, Floats]:
        densities = {}
        for name, prior in self.model.program.priors.items():
            rows = self.design.representatives(self.design.structure.index_of(name), self.rows)
            densities[name] = self.full(self.compute([prior.log_prior], rows)[0], rows).sum(axis=0)
        return densities

    def log_lik(self, rows: Ints) -> Floats:
        return self.full(self.compute([self.model.program.log_lik], rows)[0], rows)

    def log_cdf(self, rows: Ints) -> dict[str, tuple[Floats, Floats]]:
        pairs = {
            name: self.compute(each.log_cdfs, rows)
            for name, each in self.model.program.observations.items()
            if each.likelihood.law.has_cdf
        }
        return {name: (self.full(low, rows), self.full(high, rows)) for name, (low, high) in pairs.items()}

    def expectation(self, rows: Ints) -> dict[str, Floats]:
        return means.expectation(self, rows)

    def simulate(self, rows: Ints, rng: np.random.Generator, feedback: bool = True) -> dict[str, Floats]:
        return simulation.simulate(self, rows, rng, feedback)

    def _uses(self, name: str, rows: Ints) -> Ints:
        """Rows by gathers: the distinct levels of a parameter that each row uses, padded with REFERENCE."""
        index = self.design.structure.index_of(name)
        levels = np.sort(self.design.levels(index, self.design.reached(rows, index)).T)
        levels[:, 1:][levels[:, 1:] == levels[:, :-1]] = REFERENCE
        return levels

    @cached_property
    def _trained(self) -> tuple[np.ndarray, dict[str, Ints]]:
        """Which rows were trained on, and how many of them use each level; the last count is for REFERENCE."""
        trained = np.zeros(len(self.design.table), dtype=bool)
        trained[self.rows] = True
        counts = {}
        for name, parameter in self.design.structure.parameters.items():
            if parameter.index:
                size = self.design.level_count(parameter.index) + 1
                counts[name] = np.bincount(self._uses(name, self.rows).ravel() % size, minlength=size)
        return trained, counts

    def own_effects(self, rows: Ints) -> dict[int, tuple[str, ...]]:
        (trained, counts), found = self._trained, dict[int, tuple[str, ...]]()
        for name, count in counts.items():
            index = self.design.structure.index_of(name)
            for reached in self.design.reached(rows, index):
                levels = self.design.levels(index, reached)
                own = (levels != REFERENCE) & (count[levels] == trained[rows])
                for row, label in zip(rows[own].tolist(), self.design.reported_names(name, reached[own]), strict=True):
                    found[row] = tuple(dict.fromkeys([*found.get(row, ()), label]))
        return found

    def level_rows(self) -> list[Ints]:
        names = {self.design.structure.index_of(name): name for name in self._trained[1]}.values()
        return [
            self.rows[at // uses.shape[1]]
            for uses in (self._uses(name, self.rows) for name in names)
            for at in members(uses.ravel())
            if uses.flat[at[0]] != REFERENCE
        ]

    def _own_levels(self, rows: Ints) -> dict[str, Ints]:
        """By parameter, a site for each level that no training row outside `rows` uses."""
        (trained, counts), own = self._trained, {}
        for name, count in counts.items():
            index = self.design.structure.index_of(name)
            firsts = self.design.representatives(index, rows)
            levels, inside = (
                self.design.levels(index, firsts),
                np.sort(self._uses(name, rows[trained[rows]]), axis=None),
            )
            used = np.searchsorted(inside, levels, "right") - np.searchsorted(inside, levels)
            if len(alone := firsts[count[levels] == used]):
                own[name] = alone
        return own

    def effects(self, rows: Ints) -> UnitEffects | None:
        own = self._own_levels(rows)
        return UnitEffects(self, rows, own) if own else None

    def forget(self, rows: Ints) -> "Sample":
        hidden = {}
        for name, firsts in self._own_levels(rows).items():
            known, levels = self.known[name], self.design.levels(self.design.structure.index_of(name), firsts)
            hidden[name] = replace(
                known, dropped=levels if known.dropped is None else np.union1d(known.dropped, levels)
            )
        return self.with_levels(hidden)
