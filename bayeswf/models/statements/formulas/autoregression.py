"""The term `ar()`: each row's mean moves by the earlier rows' errors. As in brms, those before the first are 0."""

from bayeswf.core.errors import InputError
from bayeswf.language.functions import bind_arguments, whole_number
from bayeswf.language.syntax import Call, Define, Expr, Name, Number, call, label, total
from bayeswf.models.statements.formulas.predictor import PredictorWriter

MAX_ORDER = 60  # a year of weeks is fewer. The likelihood works out the mean once more for each lag
MAX_STATIONARY = 24  # two years of months. Each lag nests the definitions of the coefficients deeper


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
    centre, error = Name(f"{predictor.prefix}ar_mean"), Name(f"{predictor.prefix}ar_error")
    addends: list[Expr] = [centre]
    for lag, coefficient in enumerate(_coefficients(predictor, order), 1):
        addends.append(call("*", coefficient, call("lag", error, lag, fill=0)))
    predictor.add(Define(centre, mean, place, hidden=True))
    predictor.add(Define(error, total([response, call("neg", centre)]), place))
    return total(addends)


def _coefficients(predictor: PredictorWriter, order: int) -> list[Name]:
    """One is stationary between -1 and 1. Of several, a stationary one may well be larger."""
    default = call("uniform", -1, 1) if order == 1 else call("normal", 0, 1)
    names = [Name(f"{predictor.prefix}ar[{lag}]") for lag in range(1, order + 1)]
    priors = [
        predictor.prior(name, [f"ar[{lag}]", "ar"], default, has_scale=False) for lag, name in enumerate(names, 1)
    ]
    if 1 < order <= MAX_STATIONARY and all(prior.default for prior in priors):
        _write_stationary(predictor, names)
    else:
        for prior in priors:
            predictor.add(prior)
    return names


def _write_stationary(predictor: PredictorWriter, names: list[Name]) -> None:
    """From partial autocorrelations, by the Durbin-Levinson recursion.

    Those between -1 and 1 give all the stationary coefficients and no others (Barndorff-Nielsen and Schou 1973).
    """
    shorter: list[Name] = []  # the coefficients of the order before
    for order in range(1, len(names) + 1):
        partial = Name(f"{predictor.prefix}pacf[{order}]")
        predictor.add_prior(partial, [f"pacf[{order}]", "pacf"], call("uniform", -1, 1), "correlation", has_scale=False)
        pairs = zip(shorter, reversed(shorter), strict=True)
        values = [total([own, call("neg", call("*", partial, mirror))]) for own, mirror in pairs]
        steps = [Name(f"{predictor.prefix}ar{order}_{lag}") for lag in range(1, order)]
        if order == len(names):
            for name, value in zip(names, [*values, partial], strict=True):
                predictor.add(Define(name, value, predictor.place))
        else:
            for step, value in zip(steps, values, strict=True):
                predictor.add(Define(step, value, predictor.place, hidden=True))
        shorter = [*steps, partial]
