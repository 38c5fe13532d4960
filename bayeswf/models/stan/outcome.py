"""From what a program generates, which is on the scale of `response`, to the column as the table has it."""

from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.prediction import ResponseForm
from bayeswf.core.records import record
from bayeswf.core.table import Table
from bayeswf.models.response import ResponseScale
from bayeswf.models.stan.families import BERNOULLI, BERNOULLI_LOGIT, NORMAL
from bayeswf.models.stan.inputs import Kind
from bayeswf.models.stan.scope import Scope

HERMITE_NODES = 24  # for the mean of a transformed normal; exact to 1e-9 for a lognormal whose sigma is under 3


def observed_values(table: Table, column: str) -> Floats:
    """A response's numbers, or the positions of its labels in their order."""
    cells = table.column(column)
    return cells.factor[1].astype(float) if cells.numbers is None else cells.numbers


@record(eq=False)
class Outcome:
    """`scale` has learnt its summaries. `table` is that of the run, whose labels a longer one may number otherwise."""

    scope: Scope
    scale: ResponseScale
    table: Table

    @cached_property
    def coding(self) -> tuple[Floats, Floats] | None:
        """Where the program is given codes of the response's values: the codes in order, and what each stands for."""
        feed, name = self.scope.feed, self.scope.program.responses[0]
        is_index = name in feed.of_kind(Kind.INDEX)
        if not (is_index or self.table.column(self.scale.column).numbers is None):
            return None
        given = np.ravel(np.array(feed.sheet(feed.known).data[name], dtype=float))
        codes, first = np.unique(given, return_index=True)
        return codes, observed_values(self.table, self.scale.column)[feed.known[first]]

    @cached_property
    def form(self) -> ResponseForm:
        program, column = self.scope.program, self.table.column(self.scale.column)
        families = {law.family for term in program.likelihood for law in term.laws}
        is_binary = program.family in (BERNOULLI, BERNOULLI_LOGIT) and (self.scale.is_raw or bool(self.coding))
        is_nominal = any(family.startswith("categorical") for family in families)
        has_categories = self.coding or is_nominal or any(family.startswith("ordered") for family in families)
        values = np.unique(observed_values(self.table, self.scale.column)[self.scope.feed.known])
        return ResponseForm(
            outcomes=tuple(values.tolist()) if has_categories else (),
            ordered=not is_nominal and not (has_categories and len(values) == 2),
            text=column.present if column.numbers is None else (),
            binary=is_binary,
        )

    def log_jacobian(self, rows: Ints) -> Floats:
        if self.scope.program.is_discrete or self.coding:
            return np.zeros(len(rows))
        return self.scale.log_jacobian(self.scope.feed.table, rows)

    def raw(self, values: Floats, rows: Ints) -> Floats:
        if not self.coding:
            return self.scale.raw(values, self.scope.feed.table, rows)
        codes, meanings = self.coding
        at = np.searchsorted(codes, values).clip(0, len(codes) - 1)
        return np.where(codes[at] == values, meanings[at], np.nan)

    @cached_property
    def _steps(self) -> Floats:
        """Fitted rows by two: the rises of the raw response over two equal steps of the scored one."""
        rows = self.scope.fitted
        scored = self.scale.scored(self.scope.feed.table, rows)[:, None]
        return np.diff(self.raw(scored + 0.01 * (1 + np.abs(scored)) * np.arange(3), rows))

    @property
    def is_rising(self) -> bool:
        return not self.coding and (self.scale.is_raw or bool(np.nanmin(self._steps[:, 0], initial=1) > 0))

    @property
    def _is_linear(self) -> bool:
        return self.scale.is_raw or np.allclose(self._steps[:, 0], self._steps[:, 1], rtol=1e-9, atol=0)

    @cached_property
    def has_exact_mean(self) -> bool:
        program = self.scope.program
        if self.coding:
            return bool(program.arguments) and self.form.binary and len(self.coding[0]) == 2
        return bool(program.arguments) and (program.family is NORMAL or self._is_linear)

    @np.errstate(all="ignore")
    def exact_mean(self, arguments: Floats, rows: Ints) -> Floats:
        """Rows by draws, from the arguments of the program's family by rows by draws."""
        assert self.scope.program.family
        mean = self.scope.program.family.mean(*arguments)
        if self.coding:
            failure, success = self.coding[1]
            return np.asarray(failure + (success - failure) * mean)
        if self._is_linear:
            return self.raw(mean, rows)
        nodes, weights = np.polynomial.hermite_e.hermegauss(HERMITE_NODES)
        total = np.zeros_like(mean)
        for node, weight in zip(nodes, weights / weights.sum(), strict=True):
            total += weight * self.raw(mean + node * arguments[1], rows)
        return total
