"""The key `response`: the scale on which a model that is not ours scores a column, and the way back to the column.

A density of `log(mass)` cannot be held against one of `mass` until its Jacobian is added, and a replicate of it means
nothing to a reader until it is turned back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError, Place
from bayeswf.core.records import record
from bayeswf.core.table import Table
from bayeswf.language.evaluate import evaluate, reduce_rows
from bayeswf.language.functions import CONSTANTS, check_call, is_reduction
from bayeswf.language.parse import parse_expression
from bayeswf.language.syntax import Call, Expr, Name, Number, names, rewrite, unparse, walk
from bayeswf.models.statements.structure.names import respelt
from bayeswf.models.statements.structure.response import invert, unscaled
from bayeswf.workflow.fields import Text

ResponseKey = Annotated[
    Text | None, Field(description="What the model's likelihood scores, such as log(y). The Jacobian is added.")
]

COMPLEX_STEP = 1e-100  # Im f(y + ih) / h is f'(y) with no cancellation, so the step can lie far below any datum
ROUND_TRIP = 1e-6  # a response that comes back from its scale with a larger relative error was folded, as by a square
_SCORED = Name(" scored ")  # a header loses its outer spaces, so no column has this name


@record
class ResponseScale:
    """`target` is an invertible expression of `column`. It may read other columns of the row, as in `cases / people`.

    Summaries in it, such as `mean(y)`, must be fixed by `learnt_from` or `with_learnt` before any value is asked for.
    """

    column: str
    target: Expr
    place: Place

    @classmethod
    def read(cls, text: str, table: Table, place: Place, preferred: Sequence[str] = ()) -> Self:
        """Where the text has several columns, the response is the first that is `preferred`, or else the first."""
        if text in table:
            table.column(text, place)
            return cls(text, Name(text), place)
        target = rewrite(respelt(parse_expression(text, place), place), unscaled)
        for node in walk(target):
            if isinstance(node, Call):
                check_call(node, place)
        columns = [name for name in names(target) if name in table or name not in CONSTANTS]
        for name in columns:
            if isinstance(target, Name):
                table.column(name, place)
            else:
                table.numbers(name, place)
        column = next((name for name in columns if name in preferred), columns[0] if columns else text)
        if not columns or invert(target, column, _SCORED) is None:
            raise InputError(
                f"'{unparse(target)}' cannot be turned back into a column, so its score could not be compared.",
                place,
                "Transform one column with log, sqrt, logit or arithmetic, or add the new response to the data file.",
            )
        return cls(column, target, place)

    @property
    def is_raw(self) -> bool:
        return isinstance(self.target, Name)

    @property
    def text(self) -> str:
        return unparse(self.target)

    def columns(self, table: Table) -> tuple[str, ...]:
        """All that the target reads, the response first."""
        return tuple(dict.fromkeys([self.column, *(name for name in names(self.target) if name in table)]))

    def learn(self, table: Table, rows: Ints) -> dict[str, tuple[float]]:
        """The value of each summary in these training rows, by its text, as `Encoding.learnt` keeps it."""
        summaries = (node for node in walk(self.target, lambda node: not is_reduction(node)) if is_reduction(node))
        return {unparse(node): (_value(node, table, rows, {}).item(),) for node in summaries}

    def with_learnt(self, learnt: Mapping[str, Sequence[float]]) -> Self:
        fixed = rewrite(self.target, lambda node: Number(learnt[unparse(node)][0]) if is_reduction(node) else None)
        return replace(self, target=fixed)

    def learnt_from(self, table: Table, rows: Ints) -> Self:
        return self.with_learnt(self.learn(table, rows))

    def scored(self, table: Table, rows: Ints) -> Floats:
        """The rows' responses on the model's scale. Labels are their positions in their order, from 0."""
        column = table.column(self.column)
        if column.numbers is None:
            return column.factor[1][rows].astype(float)
        return self._of(self.target, table, rows, {})[:, 0]

    def log_jacobian(self, table: Table, rows: Ints) -> Floats:
        """For each row, what turns a log density of the target into one of the column. A probability needs none."""
        if self.is_raw:
            return np.zeros(len(rows))
        nudged = table.numbers(self.column)[rows, None] + 1j * COMPLEX_STEP
        slope = self._of(self.target, table, rows, {self.column: nudged})[:, 0].imag / COMPLEX_STEP
        with np.errstate(divide="ignore"):
            return np.log(np.abs(slope))

    def raw(self, values: Floats, table: Table, rows: Ints) -> Floats:
        """Values of the target, rows by draws, as values of the column."""
        if self.is_raw:
            return values
        inverse = invert(self.target, self.column, _SCORED)
        assert inverse is not None
        return self._of(inverse, table, rows, {_SCORED.id: values})

    def check(self, table: Table, rows: Ints, is_count: bool = False) -> None:
        """Refuse a row whose response has no value or no density on this scale, as 0 has none under a log or a root."""
        if self.is_raw:
            return
        scored, observed = self.scored(table, rows), table.numbers(self.column)[rows]
        back = self.raw(scored[:, None], table, rows)[:, 0]
        sound = np.isfinite(scored) & np.isclose(back, observed, ROUND_TRIP, ROUND_TRIP * np.abs(observed).mean())
        if not is_count:
            sound &= np.abs(self.log_jacobian(table, rows)) < -np.log(COMPLEX_STEP) / 4  # a root's slope at 0 is h^-0.5
        if not sound.all():
            row = rows[np.argmin(sound)]
            raise InputError(
                f"The response {self.text} has no finite value or slope here, or gives two values the same one.",
                table.place(row, self.column),
                f"Mend the value, or choose another scale in {self.place}.",
            )

    def _of(self, expr: Expr, table: Table, rows: Ints, given: Mapping[str, np.ndarray]) -> np.ndarray:
        if any(map(is_reduction, walk(expr))):
            raise TypeError(f"The summaries in {self.text} have not been learnt from any training rows.")
        values = _value(expr, table, rows, given)
        return np.broadcast_to(values, (len(rows), values.shape[1])).copy()


def _value(expr: Expr, table: Table, rows: Ints, given: Mapping[str, np.ndarray]) -> np.ndarray:
    def resolve(node: Expr) -> np.ndarray:
        if isinstance(node, Call):
            return reduce_rows(node, evaluate(node.args[0], resolve), len(rows))
        name = node.id if isinstance(node, Name) else unparse(node)
        if name in given:
            return given[name]
        if name in CONSTANTS and name not in table:
            return np.full((1, 1), CONSTANTS[name])
        return table.numbers(name)[rows, None]

    return evaluate(expr, resolve)
