"""The statistics that a workflow writes for `posterior_predictive`, as functions of the responses."""

from collections.abc import Mapping

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import InputError, Place, listing, nearest
from bayeswf.evaluate.checks.job import Request
from bayeswf.evaluate.checks.replicates import Statistic
from bayeswf.language.evaluate import statistic
from bayeswf.language.functions import CONSTANTS
from bayeswf.language.parse import parse_expression
from bayeswf.language.syntax import Call, Expr, Name, Number, Text, names, rewrite, unparse

_CODES = "\0codes"  # after a column's name, stands for the positions of its labels; no real name ends so


def written_statistics(request: Request, texts: Mapping[str, str]) -> dict[str, Statistic]:
    """Each is tried on the real data, so that a fault shows before any sampling."""
    return {name: _compile(request, text, request.place("statistics", name)) for name, text in texts.items()}


def _compile(request: Request, text: str, place: Place) -> Statistic:
    model, columns = request.model, dict[str, Floats]()
    expr = rewrite(parse_expression(text, place), lambda node: _label_comparison(request, node, place))
    for name in names(expr):
        if name.endswith(_CODES):
            _, codes = model.table.column(name.removesuffix(_CODES)).factor
            columns[name] = codes[request.rows, None].astype(np.float64)
        elif name not in model.responses and (name in model.table or name not in CONSTANTS):
            columns[name] = model.table.numbers(name, place)[request.rows, None]
    _check_responses(request, text, place)

    def compute(responses: Mapping[str, Floats]) -> Floats:
        return statistic(expr, {**columns, **responses}, place)

    if not np.isfinite(compute({name: values[:, None] for name, values in model.observed(request.rows).items()})).all():
        raise InputError(
            f"'{text}' is not a finite number on the real data.", place, "Look for a missing value, or a division by 0."
        )
    return compute


def _label_comparison(request: Request, node: Expr, place: Place) -> Expr | None:
    """`column == "label"` becomes a comparison of positions among the column's labels."""
    if isinstance(node, Text):
        raise InputError(
            f"{unparse(node)} stands where a number is needed.", place, 'Compare a column with it: column == "label".'
        )
    if not (isinstance(node, Call) and node.function in ("==", "!=")):
        return None
    column, label = sorted(node.args, key=lambda argument: isinstance(argument, Text))
    if not (isinstance(column, Name) and isinstance(label, Text)):
        return None
    model = request.model
    if column.id in model.responses:
        labels = list(model.categories.get(column.id, ()))
    else:
        labels, column = model.table.column(column.id, place).factor[0].tolist(), Name(column.id + _CODES)
    if label.value not in labels:
        cause = f"'{label.value}' is not a label of {column.id.removesuffix(_CODES)}."
        raise InputError(cause, place, nearest(label.value, labels) or "Compare it with a number.")
    return Call(node.function, (column, Number(float(labels.index(label.value)))))


def _check_responses(request: Request, text: str, place: Place) -> None:
    model, expr = request.model, parse_expression(text, place)
    if not set(names(expr)) & set(model.responses):
        cause = f"'{text}' is the same in every replicate, because it reads no response."
        raise InputError(cause, place, f"Write a statistic of {listing(model.responses)}.")

    def without_labels(node: Expr) -> Expr | None:
        return Number(0.0) if isinstance(node, Call) and any(isinstance(each, Text) for each in node.args) else None

    for name in set(names(rewrite(expr, without_labels))) & set(model.categories):
        remedy = f'Compare it with one, as in mean({name} == "{model.categories[name][0]}").'
        raise InputError(f"'{text}' does arithmetic on {name}, which holds labels.", place, remedy)
