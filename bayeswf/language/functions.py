"""The functions of the language, with their NumPy forms. True is 1 and false is 0."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.records import record
from bayeswf.language import lacking
from bayeswf.language.syntax import Call, Expr, Name, Number, unparse

ROUNDING = 1e-12  # values whose range is this small a share of their size are equal but for rounding
EXPLAINED = 1e-8  # a column of which others leave this small a share is their combination, and keeps its own SD


def special(name: str) -> Callable[..., Floats]:
    """A function of scipy.special, which is slow to import and which most runs never need."""

    def apply(*args: Floats) -> Floats:
        import scipy.special

        return getattr(scipy.special, name)(*args)

    return apply


def _truth(test: np.ufunc) -> Callable[..., Floats]:
    return lambda *args: np.asarray(test(*args), dtype=np.float64)


def _rounded(value: Floats) -> Floats:
    return np.vectorize(lambda x: float(f"{x:.2g}"))(value)


def _rank(*flags: Floats) -> Floats:
    """Once resolved, its arguments say whether a row has each label."""
    return np.select([flag != 0 for flag in flags], np.arange(1.0, len(flags) + 1).tolist(), np.nan)


@record
class Function:
    """`arity` is None for any number of arguments."""

    apply: Callable[..., Floats]
    arity: int | None = 1


ELEMENTWISE: dict[str, Function] = {
    "+": Function(lambda *terms: reduce(np.add, terms), None),
    "neg": Function(np.negative),
    "*": Function(np.multiply, 2),
    "/": Function(np.divide, 2),
    "^": Function(np.power, 2),
    "<": Function(_truth(np.less), 2),
    "<=": Function(_truth(np.less_equal), 2),
    ">": Function(_truth(np.greater), 2),
    ">=": Function(_truth(np.greater_equal), 2),
    "==": Function(_truth(np.equal), 2),
    "!=": Function(_truth(np.not_equal), 2),
    "&": Function(_truth(np.logical_and), 2),
    "|": Function(_truth(np.logical_or), 2),
    "not": Function(_truth(np.logical_not)),
    "I": Function(lambda x: x),
    "exp": Function(np.exp),
    "expm1": Function(np.expm1),
    "log": Function(np.log),
    "log1p": Function(np.log1p),
    "log10": Function(np.log10),
    "sqrt": Function(np.sqrt),
    "abs": Function(np.abs),
    "sin": Function(np.sin),
    "cos": Function(np.cos),
    "tanh": Function(np.tanh),
    "lgamma": Function(special("gammaln")),
    "logit": Function(lambda p: np.log(p) - np.log1p(-p)),
    "inv_logit": Function(lambda x: 1 / (1 + np.exp(-x))),
    "Phi": Function(special("ndtr")),
    "min": Function(lambda *args: reduce(np.minimum, args), None),
    "max": Function(lambda *args: reduce(np.maximum, args), None),
    "where": Function(np.where, 3),
    "rounded": Function(_rounded),
    "rank": Function(_rank, None),
}


def _spread(x: Floats, *others: Floats) -> Floats:
    """The SD, or a stand-in of the right size where all values are equal; of what `others` leave unexplained."""
    size = np.abs(x).max(axis=0)
    ddof = 1 if len(x) > 1 else 0
    stand_in = np.where(size, size, 1)
    sd = np.where(np.ptp(x, axis=0) > ROUNDING * size, x.std(axis=0, ddof=ddof), stand_in)
    if not others or not np.isfinite(columns := np.column_stack([x, *others])).all():
        return sd
    standard = (columns - columns.mean(axis=0)) / _spread(columns)
    rest = standard[:, 0] - standard[:, 1:] @ np.linalg.lstsq(standard[:, 1:], standard[:, 0])[0]
    share = rest.std(ddof=ddof)
    return sd * share if share > EXPLAINED else sd


def _centre(x: Floats) -> Floats:
    """The mean, without the digits that are far below the spread."""
    digits = 1 - np.floor(np.log10(_spread(x)))
    return np.vectorize(lambda mean, places: round(float(mean), int(places)) if np.isfinite(places) else np.nan)(
        x.mean(axis=0), digits
    )


# Each reduces the first axis. `centre` and `spread` serve default priors.
REDUCTIONS: dict[str, Function] = {
    "sum": Function(lambda x: x.sum(axis=0)),
    "mean": Function(lambda x: x.mean(axis=0)),
    "sd": Function(lambda x: x.std(axis=0, ddof=1) if len(x) > 1 else x[0] * np.nan),
    "median": Function(lambda x: np.median(x, axis=0)),
    "quantile": Function(lambda x, p: np.quantile(x, p, axis=0), 2),
    "min": Function(lambda x: x.min(axis=0)),
    "max": Function(lambda x: x.max(axis=0)),
    "centre": Function(_centre),
    "spread": Function(_spread, None),
}

CONSTANTS = {"pi": np.pi, "TRUE": 1.0, "FALSE": 0.0, "true": 1.0, "false": 0.0}

# What Stan and R call things that the language has under another name: the arguments, and the meaning.
SYNONYMS = {
    "pow": ("x y", "x^y"),
    "missing": ("x", "x != x"),
    "square": ("x", "x^2"),
    "inv": ("x", "1 / x"),
    "log2": ("x", "log(x) / 0.6931471805599453"),
    "log1m": ("x", "log1p(-x)"),
    "fabs": ("x", "abs(x)"),
    "plogis": ("x", "inv_logit(x)"),
    "qlogis": ("x", "logit(x)"),
    "ifelse": ("test yes no", "where(test, yes, no)"),
    **dict.fromkeys(("fmin", "pmin"), ("x y", "min(x, y)")),
    **dict.fromkeys(("fmax", "pmax"), ("x y", "max(x, y)")),
}
_INTERNAL = {"neg", "not", "centre", "spread", "rounded"}


def is_reduction(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.function in REDUCTIONS and not is_elementwise(expr)


def is_elementwise(expr: Expr) -> bool:
    if not isinstance(expr, Call) or expr.function not in ELEMENTWISE:
        return False
    return expr.function not in REDUCTIONS or len(expr.args) > 1


def check_call(expr: Call, place: Place, others: tuple[str, ...] = ()) -> None:
    """Refuse an unknown function or the wrong arguments. `others` are further functions to suggest."""
    name = expr.function
    function = (ELEMENTWISE if is_elementwise(expr) else REDUCTIONS).get(name)
    if name in ("C", "as.factor", "factor"):
        remedy = "Write factor(x) as a term of a formula, or effect[x] in statements."
        raise InputError(f"'{unparse(expr)}' has no meaning here.", place, remedy)
    if function is None and not name.replace(".", "_").isidentifier():
        raise InputError(f"'{unparse(expr)}' has no meaning here: {name} belongs to formulas or distributions.", place)
    if function is None:
        choices = [choice for choice in (*ELEMENTWISE, *REDUCTIONS, *others) if choice.isidentifier()]
        raise lacking.unknown("function", name, lacking.TERMS, sorted(set(choices) - _INTERNAL), place)
    fits = len(expr.args) == function.arity if function.arity else bool(expr.args)
    if expr.keywords or not fits:
        count = {1: "one argument", None: "its arguments"}.get(function.arity, f"{function.arity} arguments")
        raise InputError(f"In '{unparse(expr)}', {name}() takes {count}, without keywords.", place)
    if name == "quantile" and not (isinstance(expr.args[1], Number) and 0 <= expr.args[1].value <= 1):
        raise InputError(f"In '{unparse(expr)}', the probability must be a number from 0 to 1.", place)


def bind_arguments(expr: Call, formals: tuple[str, ...], required: int, place: Place) -> dict[str, Expr]:
    """A call's arguments by name, whether they were given by position or by keyword."""
    usage = f"Write {expr.function}({', '.join(formals[:required])})."
    bound = dict(zip(formals, expr.args, strict=False))
    for key, value in expr.keywords:
        if remedy := lacking.KEYWORDS.get(f"{expr.function}.{key}"):
            raise InputError(f"bayeswf does not have {expr.function}({key}=).", place, remedy)
        if key not in formals or key in bound:
            remedy = usage if key in bound else nearest(key, formals)
            raise InputError(f"'{unparse(expr)}' cannot take the keyword '{key}' here.", place, remedy)
        bound[key] = value
    if len(expr.args) > len(formals) or any(formal not in bound for formal in formals[:required]):
        raise InputError(f"'{unparse(expr)}' has the wrong number of arguments.", place, usage)
    return bound


def is_true(keyword: str, flag: Expr, place: Place) -> bool:
    if isinstance(flag, Name) and flag.id.lower() in ("true", "false"):
        return bool(CONSTANTS[flag.id.lower()])
    raise InputError(f"{keyword}= is true or false, not '{unparse(flag)}'.", place)


def whole_number(expr: Expr, what: str, low: int, high: int, place: Place) -> int:
    if isinstance(expr, Number) and expr.value.is_integer() and low <= expr.value <= high:
        return int(expr.value)
    raise InputError(f"{what} must be a whole number from {low} to {high:,}, not '{unparse(expr)}'.", place)
