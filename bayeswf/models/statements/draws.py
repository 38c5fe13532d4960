"""Draws of a statement model's parameters, and everything that follows from them."""

from collections.abc import Mapping
from dataclasses import fields, replace
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.model import DrawsOffers
from bayeswf.core.records import record
from bayeswf.language.syntax import Name
from bayeswf.models.statements.discrete.effects import SummedEffects
from bayeswf.models.statements.discrete.scores import SummedOut
from bayeswf.models.statements.effects import UnitEffects
from bayeswf.models.statements.own_directions import Direction, Line, own_directions
from bayeswf.models.statements.prediction import means, simulation
from bayeswf.models.statements.prediction.forecaster import StatementForecaster
from bayeswf.models.statements.usage import Usage
from bayeswf.models.statements.values import Levels, Values


@record(eq=False)
class StatementDraws(Values):
    @staticmethod
    def of(values: Values) -> "StatementDraws":
        return StatementDraws(**{each.name: getattr(values, each.name) for each in fields(Values) if each.init})

    def novel(self) -> "StatementDraws":
        return StatementDraws.of(super().novel())

    def select(self, draws: Ints) -> "StatementDraws":
        return StatementDraws.of(super().select(draws))

    def with_levels(self, levels: Mapping[str, Levels]) -> "StatementDraws":
        return StatementDraws.of(super().with_levels(levels))

    @property
    def offers(self) -> DrawsOffers:
        return DrawsOffers(
            pointwise=self._summed_out or self,
            cdfs=self,
            means=self,
            simulation=self,
            prior_density=self,
            effects=self,
            fresh_effects=self,
            tied_rows=self if self._summed_out else None,
            new_rows=StatementForecaster(self),
        )

    @cached_property
    def _summed_out(self) -> SummedOut | None:
        return SummedOut(self) if self.design.structure.discrete else None

    def _named(self, name: str, rows: Ints) -> dict[str, Floats]:
        known, levels = self.known.get(name), self.design.levels(self.design.structure.index_of(name), rows)
        if (
            known
            and known.picks is None
            and known.dropped is None
            and not self.is_novel
            and np.array_equal(known.levels, levels)
        ):
            values = known.values  # not a copy, since they may be most of the memory
        else:
            values = self.full(self.design.at(rows, self).value(Name(name)), rows)
        return dict(zip(self.design.reported_names(name, rows), values, strict=True))

    def parameters(self, defined: bool = True) -> dict[str, Floats]:
        sites, found = {name: rows for name, rows in self.sites().items() if name in self.known}, dict[str, Floats]()
        if defined:
            sites |= {name: field.reported for name, field in self.fields.items()}
            for each in self.design.structure.reported():
                sites[each.name] = self.design.representatives(each.index, self.rows)
        for name in self.model.in_written_order(sites):
            found |= self._named(name, sites[name])
        return found

    def evaluate(self, expression: str) -> Floats:
        row = self.rows[:1]
        return self.full(self.design.at(row, self).value(self.model.scalar(expression, self.model.place)), row)[0]

    def log_lik(self, rows: Ints) -> Floats:
        return self._summed_out.log_lik(rows) if self._summed_out else self.matrix(self.model.program.log_lik, rows)

    def blind_to(self, rows: Ints) -> "StatementDraws":
        summed_out = SummedOut(self)
        return self.with_levels(summed_out.drawn(rows, summed_out.peers(rows)))

    def blind_to_each(self) -> "StatementDraws":
        given = {each.name: getattr(self, each.name) for each in fields(Values) if each.init}
        return _BlindToEach(**given, source=self._summed_out or SummedOut(self))

    def log_cdf(self, rows: Ints) -> dict[str, tuple[Floats, Floats]]:
        compute = self._summed_out.mixed if self._summed_out else self.compute
        pairs = {
            name: compute(each.log_cdfs, rows)
            for name, each in self.model.program.observations.items()
            if each.likelihood.law.has_cdf
        }
        return {name: (self.full(pair[0], rows), self.full(pair[1], rows)) for name, pair in pairs.items()}

    def expectation(self, rows: Ints) -> dict[str, Floats]:
        return means.expectation(self, rows)

    def simulate(self, rows: Ints, rng: np.random.Generator, feedback: bool = True) -> dict[str, Floats]:
        return simulation.simulate(self, rows, rng, feedback)

    @cached_property
    def _usage(self) -> Usage:
        return Usage(self.design, self.rows, {name: field.is_free for name, field in self.fields.items()})

    def own_effects(self, rows: Ints) -> dict[int, tuple[str, ...]]:
        lines = {row: tuple(line.names) for row in rows.tolist() if self._directions and (line := self._line([row]))}
        return lines | self._usage.own_labels(rows)

    @cached_property
    def _directions(self) -> dict[int, Direction]:
        return own_directions(self)

    def _line(self, rows: Ints | list[int]) -> Line | None:
        direction = self._directions.get(int(rows[0])) if len(rows) == 1 else None
        return Line(self, int(rows[0]), direction) if direction else None

    def level_rows(self) -> list[Ints]:
        """None where a discrete parameter ties rows, since no row then has a term of its own to leave out."""
        return [] if self._summed_out else self._usage.rows_by_level()

    def effects(self, rows: Ints) -> UnitEffects | Line | None:
        own = self._usage.own_sites(rows)
        kind = SummedEffects if self._summed_out else UnitEffects
        return kind(self, rows, own) if own else self._line(rows)

    def forget(self, rows: Ints) -> "StatementDraws":
        own, hidden = self._usage.own_sites(rows), dict[str, Levels]()
        if not own and (line := self._line(rows)):
            hidden = line.levels(self.noise(line.names[0], rows), np.arange(self.size))
        for name, sites in own.items():
            known = self.known[name]
            dropped = self.design.levels(self.design.structure.index_of(name), sites)
            if known.dropped is not None:
                dropped = np.union1d(known.dropped, dropped)
            hidden[name] = replace(known, dropped=dropped)
        return self.with_levels(hidden)


@record(eq=False, kw_only=True)
class _BlindToEach(StatementDraws):
    """Every row has discrete values of its own, which were drawn without it."""

    source: SummedOut

    def value(self, name: str, rows: Ints) -> Floats:
        if name not in (discrete := list(self.design.structure.discrete)):
            return super().value(name, rows)
        drawn = self.remembered(("blind", rows.tobytes()), lambda: self.source.row_by_row(rows))
        return drawn[discrete.index(name)]
