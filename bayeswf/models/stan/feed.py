"""A program's data for any rows of a table, with the levels and summaries of a fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property, partial

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.errors import InputError
from bayeswf.core.records import record
from bayeswf.core.table import Table, number_label
from bayeswf.language.evaluate import evaluate, reduce_rows
from bayeswf.language.functions import is_reduction
from bayeswf.language.syntax import Call, Expr, Name, Text, listed, unparse, walk
from bayeswf.models.stan.inputs import Input, Kind, is_lag, lag_steps, lags_of

LARGEST_INT = 2**31 - 1  # Stan's

type Cells = dict[str, np.ndarray]
"""By input that has a value for each row, those values, with the rows on the first axis. An index is a level's rank."""

type Responses = Callable[[Ints], Floats]
"""Values for the response in these rows, as rows by copies."""


@record
class Sheet:
    """The data for one instance. `axes` says which rows or levels each size stands for, in their order."""

    data: dict[str, object]
    axes: dict[str, Ints]


@record(eq=False)
class Feed:
    """Every fit has the levels of the `known` rows, so that a level has one number throughout. Others come after them.

    `learnt` holds the summaries of a fit's training rows. Data that are `fixed` came whole from a file, and have
    no rows to choose among.
    """

    inputs: Mapping[str, Input]
    table: Table
    known: Ints
    response: str | None
    learnt: Mapping[str, Sequence[float]] = field(default_factory=dict)
    fixed: Mapping[str, object] | None = None

    def of_kind(self, *kinds: Kind) -> dict[str, Input]:
        return {name: each for name, each in self.inputs.items() if each.kind in kinds}

    @cached_property
    def lags(self) -> list[tuple[str, int, int]]:
        return [lag for each in self.inputs.values() for lag in lags_of(each.expr)]

    def learning(self, rows: Ints) -> "Feed":
        """The largest of some whole numbers counts levels, as in `J: max(g)`, so it is that of all the known rows."""
        learnt = {}
        for each in self.inputs.values():
            is_size = each.declared.kind == "int" and each.kind is Kind.CONSTANT
            for node in walk(each.expr, lambda node: not is_reduction(node)):
                if isinstance(node, Call) and is_reduction(node):
                    among = self.known if is_size and node.function == "max" else rows
                    learnt[unparse(node)] = (self._summary(node, among),)
        return replace(self, learnt=learnt)

    def _summary(self, node: Call, rows: Ints) -> float:
        inner = {unparse(each): (self._summary(each, rows),) for each in _summaries_within(node)}
        values = replace(self, learnt=inner)._value(node.args[0], rows, None)
        return float(reduce_rows(node, values, len(rows)).item())

    @cached_property
    def ranks(self) -> dict[str, tuple[Ints, int]]:
        """By column of levels: each row's rank among them, and how many are known."""
        found = {}
        for each in self.of_kind(Kind.LEVELS, Kind.INDEX).values():
            labels, codes = self.table.column(each.columns[0]).factor
            is_new = ~np.isin(np.arange(len(labels)), codes[self.known])
            found[each.columns[0]] = np.argsort(np.argsort(is_new, kind="stable"))[codes], int(np.sum(~is_new))
        return found

    def cells(self, rows: Ints, responses: Responses | None = None) -> Cells:
        """With `responses`, each row comes once for each of their copies."""
        copies = responses(rows).shape[1] if responses else 1
        found: Cells = {}
        for name, each in self.of_kind(Kind.INDEX).items():
            found[name] = self.ranks[each.columns[0]][0][rows].repeat(copies)
        for name, each in self.of_kind(Kind.ROWS).items():
            values = [self._value(item, rows, responses) for item in listed(each.expr)]
            columns = [np.broadcast_to(value, (len(rows), copies)).ravel() for value in values]
            found[name] = np.column_stack(columns) if len(each.declared.dimensions) > 1 else columns[0]
        return found

    def are_complete(self, rows: Ints) -> Bools:
        """Whether each row has all its inputs, as one that serves only as history has not."""
        complete = np.ones(len(rows), dtype=bool)
        for values in self.cells(rows).values():
            complete &= np.isfinite(values).all(axis=tuple(range(1, values.ndim)))
        return complete

    def check(self, rows: Ints) -> None:
        """Refuse the first row whose value no variable of the declared type could hold."""
        for name, values in self.cells(rows).items():
            each, by_row = self.inputs[name], values.reshape(len(rows), -1)
            unsound = ~(_are_whole(by_row) if each.declared.kind == "int" else np.isfinite(by_row))
            if unsound.any():
                at, column = np.argwhere(unsound)[0]
                wanted = "a whole number" if each.declared.kind == "int" else "a finite number"
                raise InputError(
                    f"The input '{name}', which is {unparse(listed(each.expr)[column])}, is "
                    f"{number_label(by_row[at, column])} here, and must be {wanted}.",
                    self.table.place(rows[at], each.columns[0]),
                    f"Mend the value, or the input at {each.place}.",
                )

    def sheet(self, rows: Ints, cells: Cells | None = None, compact: bool = False, using: Ints | None = None) -> Sheet:
        """For these rows, perhaps with other `cells`. It has the known levels, unless it is `compact`, and those that
        the rows use, or else the rows in `using`."""
        if self.fixed is not None:
            return Sheet(dict(self.fixed), {})
        cells = self.cells(rows) if cells is None else cells
        levels = {column: self._levels(column, rows if using is None else using, compact) for column in self.ranks}
        data: dict[str, object] = {}
        axes: dict[str, Ints] = {}
        for name, each in self.inputs.items():
            if each.kind in (Kind.COUNT, Kind.LEVELS):
                axes[name] = rows if each.kind is Kind.COUNT else levels[each.columns[0]]
                data[name] = len(axes[name])
            elif each.kind is Kind.INDEX:
                data[name] = np.searchsorted(levels[each.columns[0]], cells[name]) + 1
            else:
                values = cells[name] if each.kind is Kind.ROWS else self._constant(each, len(rows))
                is_int = each.declared.kind == "int" and _are_whole(values).all()
                data[name] = values.astype(np.int64) if is_int else values
        return Sheet(data, axes)

    def _levels(self, column: str, rows: Ints, compact: bool) -> Ints:
        ranks, known = self.ranks[column]
        is_counted = any(each.columns == [column] for each in self.of_kind(Kind.LEVELS).values())
        if compact and is_counted and column != self.response:
            return np.unique(ranks[rows])
        return np.union1d(np.arange(known), ranks[rows])

    def _constant(self, each: Input, count: int) -> Floats:
        """One number may stand for every row."""

        def nested(expr: Expr) -> object:
            if isinstance(expr, Call) and expr.function == "[]":
                return [nested(item) for item in expr.args]
            return self._value(expr, self.known[:1], None).item()

        try:
            values = np.array(nested(each.expr), dtype=float)
        except ValueError:
            raise InputError("These lists differ in length.", each.place, "Give each row as many numbers.") from None
        dimensions = each.declared.dimensions
        is_by_row = len(dimensions) == 1 and dimensions[0] in self.of_kind(Kind.COUNT)
        return np.full(count, values) if is_by_row and not values.ndim else values

    def _value(self, expr: Expr, rows: Ints, responses: Responses | None) -> Floats:
        if not any(isinstance(node, Text) for node in walk(expr)):
            return evaluate(expr, partial(self._resolve, rows, responses))
        if isinstance(expr, Call) and isinstance(expr.args[-1], Text):
            same = self.table.column(unparse(expr.args[0], str)).labels[rows, None] == expr.args[-1].value
            return (same if expr.function == "==" else ~same).astype(float)
        assert isinstance(expr, Call)
        if is_lag(expr) or is_reduction(expr):
            return self._resolve(rows, responses, expr)
        parts = {f" {at}": self._value(arg, rows, responses) for at, arg in enumerate(expr.args)}
        return evaluate(Call(expr.function, tuple(map(Name, parts))), lambda name: parts[unparse(name, str)])

    def _resolve(self, rows: Ints, responses: Responses | None, node: Expr) -> Floats:
        if isinstance(node, Name):
            return (
                responses(rows) if responses and node.id == self.response else self.table.numbers(node.id)[rows, None]
            )
        assert isinstance(node, Call)
        if not is_lag(node):
            return np.array([self.learnt[unparse(node)]])
        earlier = self._earlier(lag_steps(node))[rows]
        fill = self._value(node.args[2], rows, None) if len(node.args) > 2 else np.nan
        return np.where(earlier[:, None] < 0, fill, self._value(node.args[0], earlier.clip(0), responses))

    def _earlier(self, steps: int) -> Ints:
        if steps not in self._lagged:
            self._lagged[steps] = self.table.lagged(steps)
        return self._lagged[steps]

    @cached_property
    def _lagged(self) -> dict[int, Ints]:
        return {}


def _summaries_within(node: Call) -> list[Call]:
    inner = walk(node.args[0], lambda each: not is_reduction(each))
    return [each for each in inner if isinstance(each, Call) and is_reduction(each)]


def _are_whole(values: Floats) -> Bools:
    return (values == np.round(values)) & (np.abs(values) <= LARGEST_INT)
