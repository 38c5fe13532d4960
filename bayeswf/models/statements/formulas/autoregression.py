"""The term `ar()`: each row's mean moves by the earlier rows' errors. As in brms, those before the first are 0."""

from bayeswf.core.errors import InputError
from bayeswf.language.functions import bind_arguments, whole_number
from bayeswf.language.syntax import Call, Define, Expr, Name, Number, call, label, total
from bayeswf.models.statements.formulas.predictor import PredictorWriter

MAX_ORDER = 60  # a year of weeks is fewer. The likelihood works out the mean once more for each lag


def write_autoregression(predictor: PredictorWriter, term: Call, mean: Expr, response: Expr) -> Expr:
    table, place = predictor.table, predictor.place
    given = bind_arguments(term, ("time", "gr", "p"), 0, place)
    if table.time is None:
        raise InputError("ar() needs to know the order of the rows.", place, "Name the time column in data.time.")
    for argument, key, column in (("time", "time", table.time), ("gr", "series", table.series)):
        if argument in given and given[argument] != Name(column or ""):
            cause = f"ar() follows data.{key}, and that is not '{label(given[argument])}'."
            raise InputError(cause, place, f"Name the column in data.{key}, and write the order as ar(p=1).")
    order = whole_number(given.get("p", Number(1.0)), "The order of ar()", 1, MAX_ORDER, place)
    # One coefficient is stationary between -1 and 1. Of several, a stationary one may well be larger.
    default = call("uniform", -1, 1) if order == 1 else call("normal", 0, 1)
    centre, error = Name(f"{predictor.prefix}ar_mean"), Name(f"{predictor.prefix}ar_error")
    addends: list[Expr] = [centre]
    for lag in range(1, order + 1):
        coefficient = Name(f"{predictor.prefix}ar[{lag}]")
        predictor.add_prior(coefficient, [f"ar[{lag}]", "ar"], default, has_scale=False)
        addends.append(call("*", coefficient, call("lag", error, lag, fill=0)))
    predictor.add(Define(centre, mean, place))
    predictor.add(Define(error, total([response, call("neg", centre)]), place))
    return total(addends)
