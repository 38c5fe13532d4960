"""`scale`, `poly` and `bs`: columns that equal R's, with centres and knots learnt on the training rows.

Where quantiles tie, R repeats or nudges a knot of `bs`. Here the knots are then quantiles of the distinct values.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import InputError, Place
from bayeswf.core.records import record
from bayeswf.language.functions import REDUCTIONS, bind_arguments, whole_number
from bayeswf.language.syntax import Call, Expr, Number, unparse
from bayeswf.models.statements.structure.splines import SPLINES, Spline

BASES = ("scale", "poly", "bs", *SPLINES)
MAX_DEGREE = 20  # of poly(), beyond which a spline serves better
MAX_SPLINE_DEGREE = 5  # nothing above the cubic is usual
MAX_COLUMNS = 200  # of bs(), which is not penalised


@record
class Basis:
    """A call to one of the three. `column` counts from 1, and is None where a formula means all `width` of them."""

    function: str
    of: Expr
    width: int = 1
    degree: int = 1
    column: int | None = 1

    @classmethod
    def read(cls, expr: Call, place: Place) -> Self:
        if expr.function == "scale":
            return cls("scale", bind_arguments(expr, ("x",), 1, place)["x"])
        if expr.function == "poly":
            given = bind_arguments(expr, ("x", "degree", "column"), 2, place)
            width = degree = whole_number(given["degree"], "The degree of poly()", 1, MAX_DEGREE, place)
        else:
            given = bind_arguments(expr, ("x", "df", "degree", "column"), 2, place)
            degree = whole_number(given.get("degree", Number(3.0)), "The degree of bs()", 1, MAX_SPLINE_DEGREE, place)
            width = whole_number(given["df"], "The df of bs()", degree, MAX_COLUMNS, place)
        column = whole_number(given["column"], "column=", 1, width, place) if "column" in given else None
        return cls(expr.function, given["x"], width, degree, column)

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return (self.of,)

    @property
    def key(self) -> str:
        return f"{self.function}({unparse(self.of)}, {self.width}, {self.degree})"

    def check(self, inputs: Sequence[Floats], place: Place) -> None:
        if (distinct := len(np.unique(inputs))) <= self.width:
            raise InputError(
                f"{self.function}() needs at least {self.width + 1} distinct values, "
                f"and '{unparse(self.of)}' has {distinct}.",
                place,
                "Use a simpler term.",
            )

    def learn(self, inputs: Sequence[Floats]) -> list[float]:
        (x,) = inputs
        if self.function == "scale":
            return [float(x.mean()), float(REDUCTIONS["spread"].apply(x))]
        if self.function == "bs":
            knots = np.quantile(x, np.linspace(0, 1, self.width - self.degree + 2))
            distinct = len(np.unique(knots)) == len(knots)
            return (knots if distinct else np.quantile(np.unique(x), np.linspace(0, 1, len(knots)))).tolist()
        learnt = [float(np.sqrt(len(x)))]
        for degree in range(self.width):
            current = _orthonormal(x, learnt, degree)
            centre = float(x @ current**2)
            learnt += [centre, float(np.linalg.norm(_orthonormal(x, [*learnt, centre, 1.0], degree + 1))) or 1.0]
        return learnt

    def apply(self, inputs: Sequence[Floats], learnt: Sequence[float]) -> Floats:
        """All the columns, along a first axis before those of the input."""
        (x,) = inputs
        if self.function == "scale":
            return (x[None] - learnt[0]) / learnt[1]
        if self.function == "poly":
            return np.array([_orthonormal(x, learnt, degree) for degree in range(1, self.width + 1)])
        from scipy.interpolate import BSpline

        knots = np.pad(learnt, self.degree, mode="edge")
        return np.moveaxis(BSpline(knots, np.eye(self.width + 1)[:, 1:], self.degree)(x), -1, 0)


def read_basis(expr: Call, place: Place) -> Basis | Spline:
    """A call to any of the `BASES`."""
    return Spline.read(expr, place) if expr.function in SPLINES else Basis.read(expr, place)


def _orthonormal(x: Floats, learnt: Sequence[float], degree: int) -> Floats:
    """The three-term recurrence; `learnt` is the first norm, then a centre and a norm for each degree."""
    before, current = np.zeros_like(x), np.ones_like(x) / learnt[0]
    for step in range(degree):
        norm, centre, following = learnt[2 * step : 2 * step + 3]
        before, current = current, ((x - centre) * current - norm * before) / following
    return current
