"""`s` and `t2`: the columns of a penalised smooth, learnt on the training rows.

The unpenalised columns come first. Each further set has coefficients that are independent normals with one SD.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from math import prod
from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import InputError, Place, listing
from bayeswf.core.records import record
from bayeswf.language.functions import bind_arguments, whole_number
from bayeswf.language.syntax import Call, Expr, Number, Text, listed, unparse
from bayeswf.models.statements.structure import spline_algebra as algebra
from bayeswf.models.statements.structure.spline_algebra import Curves, Surfaces

SPLINES = ("s", "t2")
MAX_COLUMNS = 200  # each has a coefficient that is compiled on its own
_KINDS = ("tp", "cr", "cc")  # thin plate, cubic and cyclic cubic, by mgcv's names
_VARIABLES = {"s": (1, 2), "t2": (2, 3)}  # the fewest and the most
_DEFAULT_K = {("s", 1): 10, ("s", 2): 30, ("t2", 2): 5, ("t2", 3): 5}  # mgcv's


@record
class Margin:
    """A spline of dimension `k` in one variable, or a thin plate in two."""

    of: tuple[Expr, ...]
    kind: str
    k: int
    period: float | None = None

    @property
    def flat(self) -> int:
        """How many functions have no penalty: a constant and, unless it is cyclic, a slope in each variable."""
        return 1 if self.kind == "cc" else 1 + len(self.of)

    @property
    def rank(self) -> int:
        return self.k - len(self.of) - 1

    @property
    def least_k(self) -> int:
        return 4 if self.kind == "cc" else self.flat + 1

    def functions(self, x: Floats) -> tuple[Curves | Surfaces, Floats]:
        """With their penalty. There are fewer than `k` asks if `x`, rows by variables, has few distinct values."""
        distinct = np.unique(x, axis=0)
        if self.period:
            start = distinct[0, 0]
            return algebra.cubic(np.linspace(start, start + self.period, self.k), cyclic=True)
        if len(distinct) < self.least_k:  # only a fold can be so poor: any knots will do
            distinct = np.unique(np.vstack([distinct, np.vander(np.arange(4.0), 3)[:, -1 - x.shape[1] : -1]]), axis=0)
        k = min(self.k, len(distinct))
        if self.kind == "tp":
            return algebra.thin_plate(x, distinct, k)
        return algebra.cubic(np.quantile(distinct, np.linspace(0, 1, k)), self.kind == "cc")


@record
class Spline:
    """A call to one of the two. `column` counts from 1, and is None where a formula means all `width` of them.

    A numeric `by` multiplies the columns, which then hold a constant too.
    """

    function: str
    margins: tuple[Margin, ...]
    by: Expr | None
    is_k_given: bool
    column: int | None = None

    @classmethod
    def read(cls, expr: Call, place: Place) -> Self:
        name, count = expr.function, len(expr.args)
        fewest, most = _VARIABLES[name]
        if not fewest <= count <= most or any(isinstance(arg, Number | Text) for arg in expr.args):
            example = "s(x, k=20)" if name == "s" else "t2(x, z, k=6)"
            cause = f"In '{unparse(expr)}', {name}() takes {fewest} or {most} variables, and then keywords."
            raise InputError(cause, place, f"Write it as {example}.")
        given = bind_arguments(replace(expr, args=()), ("k", "bs", "by", "period", "column"), 0, place)
        variables = [expr.args] if name == "s" else [(arg,) for arg in expr.args]
        kinds = _for_each(given.get("bs", Text("tp" if name == "s" else "cr")), len(variables), "bs", place)
        ks = _for_each(given.get("k", Number(float(_DEFAULT_K[name, count]))), len(variables), "k", place)
        margins = tuple(_margin(*each, given.get("period"), place) for each in zip(variables, kinds, ks, strict=True))
        if "period" in given and [margin.kind for margin in margins].count("cc") != 1:
            raise InputError(f"In '{unparse(expr)}', period= needs one cyclic variable.", place, 'Write bs="cc".')
        spline = cls(name, margins, given.get("by"), "k" in given)
        if spline.width > MAX_COLUMNS:
            cause = f"'{unparse(expr)}' has {spline.width} columns, and the limit is {MAX_COLUMNS}."
            raise InputError(cause, place, "Lower k.")
        if "column" in given:
            return replace(spline, column=whole_number(given["column"], "column=", 1, spline.width, place))
        return spline

    @property
    def variables(self) -> tuple[Expr, ...]:
        return tuple(variable for margin in self.margins for variable in margin.of)

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return (*self.variables, self.by) if self.by else self.variables

    @property
    def widths(self) -> list[int]:
        """Of the unpenalised set, and then of each penalised one."""
        *penalised, flat = map(prod, product(*((margin.rank, margin.flat) for margin in self.margins[::-1])))
        return [flat if self.by else flat - 1, *penalised]

    @property
    def width(self) -> int:
        return sum(self.widths)

    @property
    def key(self) -> str:
        options = [f"{margin.kind} {margin.k} {margin.period} in {len(margin.of)}" for margin in self.margins]
        return f"{self.function}({', '.join([*map(unparse, self.inputs), *options])})"

    def check(self, inputs: Sequence[Floats], place: Place) -> None:
        for margin, x in zip(self.margins, self._by_margin(np.column_stack(inputs)), strict=True):
            distinct = len(np.unique(x, axis=0))
            needed = margin.k if self.is_k_given and not margin.period else margin.least_k
            if distinct < needed:
                of = listing([f"'{unparse(variable)}'" for variable in margin.of])
                raise InputError(
                    f"{self.function}() needs at least {needed} distinct values of {of}, and the data have {distinct}.",
                    place,
                    f"Write k={distinct}." if distinct >= margin.least_k else "Use a simpler term.",
                )

    def _by_margin(self, matrix: Floats) -> list[Floats]:
        ends = np.cumsum([len(margin.of) for margin in self.margins])
        return np.split(matrix, ends, axis=1)[:-1]

    def learn(self, inputs: Sequence[Floats]) -> list[float]:
        """The variables' centres, three arrays for each margin, and the change from their products to the columns."""
        rows = np.column_stack(inputs)[np.lexsort(inputs)]  # so that even the rounding owes nothing to the file's order
        centres = rows.mean(axis=0, keepdims=True)
        xs, by = self._by_margin(rows - centres), rows[:, -1:] if self.by else np.ones((1, 1))
        parts = [margin.functions(x) for margin, x in zip(self.margins, xs, strict=True)]
        values = [each.at(x, m.kind == "cc") for (each, _), x, m in zip(parts, xs, self.margins, strict=True)]
        penalties, whole = [penalty for _, penalty in parts], _row_products(values)
        sets = self._tensor(values, penalties) if len(values) > 1 else self._single(whole, penalties[0], by)
        change: list[Floats] = []
        for each, width in zip(sets, self.widths, strict=True):
            rotated = each @ algebra.principal(by * (whole @ each)) if change else each
            change.append(np.pad(rotated, ((0, 0), (0, width - each.shape[1]))))
        joined = np.hstack(change)
        rising = np.exp(np.linspace(0, 1, len(rows))) @ (whole @ joined) >= 0  # an eigenvector has no sign of its own
        arrays = [array for each, _ in parts for array in vars(each).values()]
        return _packed([centres, *arrays, np.where(rising, joined, -joined)])

    def _single(self, values: Floats, penalty: Floats, by: Floats) -> list[Floats]:
        scaled = penalty * np.linalg.norm(values, np.inf) ** 2 / np.linalg.norm(penalty, 1)
        allowed = np.eye(len(penalty)) if self.by else algebra.summing_to_zero(values)
        rank = len(penalty) - self.margins[0].flat
        return [
            allowed @ each for each in algebra.whitened(by * (values @ allowed), allowed.T @ scaled @ allowed, rank)
        ]

    def _tensor(self, values: Sequence[Floats], penalties: Sequence[Floats]) -> list[Floats]:
        """A set for each choice of the penalised or the flat part of every margin."""
        halves = []
        for margin, columns, penalty in zip(self.margins, values, penalties, strict=True):
            penalised = algebra.whitened(columns, penalty, len(penalty) - margin.flat)[1]
            flat = np.linalg.eigh(penalty)[1][:, : margin.flat]
            flat = flat @ algebra.principal(
                columns @ flat - (columns @ flat).mean(axis=0)
            )  # the slope, then a constant
            halves.append([each / np.sqrt(np.mean((columns @ each) ** 2)) for each in (penalised, flat)])
        *sets, flat = (reduce(np.kron, choice[::-1]) for choice in product(*halves[::-1]))
        whole = _row_products(values)
        size = np.linalg.norm(whole @ np.hstack([*sets, flat]), np.inf)
        flat = flat if self.by else flat @ algebra.summing_to_zero(whole @ flat)
        return [flat, *(each / size for each in sets)]

    def apply(self, inputs: Sequence[Floats], learnt: Sequence[float]) -> Floats:
        """All the columns, along a first axis before those of the inputs."""
        shape = np.broadcast_shapes(*(each.shape for each in inputs))
        rows = np.column_stack([np.broadcast_to(each, shape).ravel() for each in inputs])
        centres, *arrays, change = _unpacked(learnt)
        values = []
        for at, (margin, x) in enumerate(zip(self.margins, self._by_margin(rows - centres), strict=True)):
            kind = Curves if len(margin.of) == 1 else Surfaces
            values.append(kind(*arrays[3 * at : 3 * at + 3]).at(x, margin.kind == "cc"))
        columns = change.T @ _row_products(values).T
        return (columns * rows[:, -1] if self.by else columns).reshape(self.width, *shape)


def _for_each(option: Expr, count: int, name: str, place: Place) -> tuple[Expr, ...]:
    """One value for all the margins, or a list of them, as `[5, 8]` or R's `c(5, 8)`."""
    items = option.args if isinstance(option, Call) and option.function == "c" else listed(option)
    if len(items) not in (1, count):
        raise InputError(f"{name}= has {len(items)} values, and this smooth takes {count}.", place)
    return items if len(items) == count else items * count


def _margin(variables: tuple[Expr, ...], kind: Expr, k: Expr, period: Expr | None, place: Place) -> Margin:
    if not (isinstance(kind, Text) and kind.value in _KINDS):
        remedy = 'Write bs="tp", "cr" or "cc". For group effects, write (1 | group).'
        raise InputError(f"There is no basis {unparse(kind)}.", place, remedy)
    if len(variables) > 1 and kind.value != "tp":
        raise InputError(f"The basis {unparse(kind)} is for one variable.", place, "Write t2(x, z) with a bs for each.")
    if period and not (isinstance(period, Number) and period.value > 0):
        raise InputError(f"The period must be a number above 0, not '{unparse(period)}'.", place)
    margin = Margin(
        variables, kind.value, 0, period.value if isinstance(period, Number) and kind.value == "cc" else None
    )
    return replace(margin, k=whole_number(k, "The k of a smooth", margin.least_k, MAX_COLUMNS, place))


def _row_products(values: Sequence[Floats]) -> Floats:
    """In each row, the Kronecker product of those of the margins."""
    whole = values[0]
    for other in values[1:]:
        whole = (whole[:, :, None] * other[:, None, :]).reshape(len(whole), whole.shape[1] * other.shape[1])
    return whole


def _packed(matrices: Sequence[Floats]) -> list[float]:
    """Each matrix's shape, and then its entries."""
    return np.concatenate([part for matrix in matrices for part in (matrix.shape, matrix.ravel())]).tolist()


def _unpacked(learnt: Sequence[float]) -> list[Floats]:
    rest, matrices = np.asarray(learnt), []
    while len(rest):
        rows, columns = rest[:2].astype(int)
        matrices.append(rest[2 : 2 + rows * columns].reshape(rows, columns))
        rest = rest[2 + rows * columns :]
    return matrices
