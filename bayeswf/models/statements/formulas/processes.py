"""The term `gp()` as the statement `f[x] ~ gp(sdgp, lscale)`, once for each level of a categorical `by`."""

from dataclasses import replace

import numpy as np

from bayeswf.core.errors import InputError
from bayeswf.language.functions import bind_arguments
from bayeswf.language.syntax import (
    Call,
    Expr,
    Name,
    Number,
    Text,
    Tilde,
    call,
    label,
    names,
    product,
    substitute,
    total,
)
from bayeswf.models.statements.formulas.predictor import PredictorWriter
from bayeswf.models.statements.formulas.smooths import Curve, check_numeric, curves_of

# The default length scale is lognormal round a fifth of the inputs' range, and within 1/20 and 3/4 of it 9 times in
# 10. The data cannot tell apart those that are shorter than their spacing, nor those longer than their range.
_LENGTHS_IN_RANGE = 5
_LOG_LENGTH_SD = 0.8


def write_process(predictor: PredictorWriter, term: Call) -> list[Expr]:
    if not term.args or any(isinstance(arg, Number | Text) for arg in term.args):
        cause = f"In '{label(term)}', gp() takes its variables, and then keywords."
        raise InputError(cause, predictor.place, 'Write it as gp(x, cov="matern32").')
    given = bind_arguments(replace(term, args=()), ("cov", "by"), 0, predictor.place)
    check_numeric(predictor, term)
    if all(isinstance(each, Name) and len(predictor.table.column(each.id).present) == 1 for each in term.args):
        cause = f"'{label(term)}' needs inputs that vary, and every row has the same."
        raise InputError(cause, predictor.place, "Remove the term.")
    ranges = [total([call("max", each), call("neg", call("min", each))]) for each in term.args]
    diagonal = call("sqrt", total([call("^", each, 2) for each in ranges]))
    length = call("lognormal", call("rounded", call("log", call("/", diagonal, _LENGTHS_IN_RANGE))), _LOG_LENGTH_SD)
    kernel = {"cov": given["cov"]} if "cov" in given else {}
    addends = []
    for curve in curves_of(predictor, term):
        sd, scale, values = (f"{predictor.prefix}{kind}_{curve.names[0]}" for kind in ("sdgp", "lscale", "f"))
        size, factors = predictor.unit, curve.indicator
        if "by" in given and not curve.indicator:
            size, factors = call("/", size, call("spread", given["by"])), (given["by"],)
        predictor.add_prior(Name(sd), curve.keys("sdgp"), call("half_student_t", 3, call("rounded", size)), "positive")
        predictor.add_prior(Name(scale), curve.keys("lscale"), length, "positive", has_scale=False)
        process = Name(values, _inputs(predictor, term, curve))
        predictor.add(Tilde((process,), call("gp", Name(sd), Name(scale), **kernel), predictor.place, key=""))
        addends.append(product([*factors, process]))
    return addends


def _inputs(predictor: PredictorWriter, term: Call, curve: Curve) -> tuple[Expr, ...]:
    """A level's process lies on its own rows' inputs. The other rows, which take 0 times it, all read one of those."""
    match curve.indicator:
        case (Call("==", (Name(by), Text(level))) as is_own,):
            table, columns = predictor.table, names(total(term.args))
            points = np.column_stack([table.numbers(name, predictor.place) for name in columns])
            own = points[(table.column(by).labels == level) & np.isfinite(points).all(axis=1)]
            if len(own):
                least = zip(columns, np.unique(own, axis=0)[0].tolist(), strict=True)
                inputs = {name: call("where", is_own, Name(name), Number(value)) for name, value in least}
                return tuple(substitute(each, inputs) for each in term.args)
    return term.args
