"""The value of an expression, in NumPy. Arrays are rows by draws, and either axis may have length 1."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.language.functions import CONSTANTS, ELEMENTWISE, REDUCTIONS, check_call, is_elementwise
from bayeswf.language.syntax import Call, Expr, Name, Number, unparse


def evaluate(expr: Expr, resolve: Callable[[Expr], Floats]) -> Floats:
    """Work out numbers and elementwise functions, and ask `resolve` for every other node."""
    if isinstance(expr, Number):
        return np.full((1, 1), expr.value)
    if not (isinstance(expr, Call) and is_elementwise(expr)):
        return resolve(expr)
    arguments = [evaluate(argument, resolve) for argument in expr.args]
    with np.errstate(all="ignore"):
        return ELEMENTWISE[expr.function].apply(*arguments)


def reduce_rows(expr: Call, values: Floats, rows: int, *others: Floats) -> Floats:
    """Apply a reduction to the values of its first argument, and of any `others` that it has, giving one row."""
    options = [argument.value for argument in expr.args[1:] if isinstance(argument, Number)]
    arrays = [np.broadcast_to(each, (rows, each.shape[1])) for each in (values, *others)]
    with np.errstate(all="ignore"):
        return REDUCTIONS[expr.function].apply(*arrays, *(options if expr.function == "quantile" else ()))[None, :]


def statistic(expr: Expr, columns: Mapping[str, Floats], place: Place) -> Floats:
    """A statistic of data, such as `sum(remain >= 9)`: one value for each draw."""
    rows, draws = np.broadcast_shapes((1, 1), *(column.shape for column in columns.values()))
    _check_calls(expr, place)
    value = evaluate(expr, partial(_resolve, columns, rows, place))
    if len(value) > 1:
        raise InputError(
            f"'{unparse(expr)}' has a value for each row, and a statistic is one number.",
            place,
            "Wrap it in sum, mean, sd, median, quantile, min or max.",
        )
    return np.broadcast_to(value[0], draws).astype(np.float64)


def _resolve(columns: Mapping[str, Floats], rows: int, place: Place, node: Expr) -> Floats:
    """Not a closure: one that calls itself would keep `columns` alive until the next garbage collection."""
    if isinstance(node, Call):
        return reduce_rows(node, evaluate(node.args[0], partial(_resolve, columns, rows, place)), rows)
    if isinstance(node, Name) and not node.index and (node.id in columns or node.id in CONSTANTS):
        return columns[node.id] if node.id in columns else np.full((1, 1), CONSTANTS[node.id])
    raise InputError(f"'{unparse(node)}' is not a numeric column.", place, nearest(unparse(node), columns))


def _check_calls(expr: Expr, place: Place) -> None:
    if isinstance(expr, Call):
        check_call(expr, place)
        for argument in expr.args:
            _check_calls(argument, place)
