"""The columns that a prediction reads, and whether their values suit the model."""

from collections.abc import Iterator
from dataclasses import replace

from bayeswf.core.arrays import Floats
from bayeswf.core.table import Table
from bayeswf.language.syntax import Call, Expr, walk
from bayeswf.models.statements.structure.structure import Structure
from bayeswf.models.statements.structure.support import Support


def needed_columns(structure: Structure, table: Table) -> list[str]:
    """What a prediction reads: not the responses, their censoring flags, or what only feeds a reported quantity.

    Successes are read where, with the failures, they give the number of trials.
    """
    facts = structure.facts(*(expr for expr, _ in predictive_part(structure, set()).density_expressions()))
    read = sorted(facts.columns.difference(structure.responses) | facts.recorded)
    ordering = [table.series, table.time] if structure.states or structure.overall.reach else []
    return list(dict.fromkeys([*filter(None, ordering), *read, *structure.dose_columns]))


def predictive_part(structure: Structure, columns: set[str]) -> Structure:
    """The model without its censoring, and with only the definitions that the density or these columns can serve."""
    part = structure.uncensored
    columns = columns | part.facts(*(expr for expr, _ in part.density_expressions())).columns
    served = {name: d for name, d in part.definitions.items() if part.facts(d.value).columns <= columns}
    unindexed = {name: replace(d, index=()) for name, d in served.items() if part.facts(*d.index).columns - columns}
    return replace(part, definitions=served | unindexed)


def lagged_responses(structure: Structure) -> frozenset[str]:
    lags = [lag for expr, _ in structure.expressions() for lag in _lags(expr)]
    return frozenset(structure.facts(*lags).columns).intersection(structure.responses)


def _lags(expr: Expr) -> Iterator[Call]:
    return (node for node in walk(expr) if isinstance(node, Call) and node.function == "lag")


class InputSupport(Support):
    """The checks of a fit, on rows whose responses are yet to be simulated."""

    def check_all(self) -> None:
        structure = self.design.structure
        for expr, place in structure.expressions():
            for source in (expr, *(lag.args[0] for lag in _lags(expr))):
                for part, may_be_infinite in self._known_parts(source):
                    self._finite(part, place, may_be_infinite)
        self.check(responses=False)

    def _is_data(self, expr: Expr) -> bool:
        return super()._is_data(expr) and not self._reads_response(expr)

    def _reads_response(self, expr: Expr) -> bool:
        structure = self.design.structure
        return not structure.facts(expr).columns.isdisjoint(structure.responses)

    def _known(self, expr: Expr | None) -> Floats | None:
        return None if expr is None or self._reads_response(expr) else super()._known(expr)
