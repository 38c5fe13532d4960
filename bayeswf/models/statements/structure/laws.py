"""The right side of a `~`, checked and with its other spellings resolved."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from bayeswf.core.errors import InputError, Place
from bayeswf.language import lacking
from bayeswf.language.distributions import ALIASES, COMPOUND, DISTRIBUTIONS, Domain, template
from bayeswf.language.functions import bind_arguments
from bayeswf.language.syntax import Call, Expr, Number, call, unparse

ORDINAL = ("ordered_logistic", "ordered_probit")
CATEGORICAL = (*ORDINAL, "categorical_logit")
_BOUNDS = {"lower": "lower", "upper": "upper", "lb": "lower", "ub": "upper"}
_RANGES: dict[Domain, tuple[float, float | None]] = {
    "positive": (0, None),
    "nonnegative": (0, None),
    "probability": (0, 1),
    "correlation": (-1, 1),
}


@dataclass(frozen=True)
class Law:
    """A distribution with its arguments and truncation bounds.

    A mixture has its weight as argument and two `parts`. With `least_of`, it is the law of the least of so many.
    `stretched_beta(shape, centre, radius)` is a symmetric beta on centre ± radius.
    """

    name: str
    args: tuple[Expr, ...]
    parts: tuple["Law", ...] = ()
    lower: Expr | None = None
    upper: Expr | None = None
    least_of: int = 1

    @property
    def discrete(self) -> bool:
        if self.parts:
            return self.parts[0].discrete
        return DISTRIBUTIONS[self.name].discrete if self.name in DISTRIBUTIONS else self.name in CATEGORICAL

    @property
    def has_cdf(self) -> bool:
        if self.name in DISTRIBUTIONS:
            return DISTRIBUTIONS[self.name].has_cdf
        return self.name != "categorical_logit" and all(part.has_cdf for part in self.parts)

    def expressions(self) -> Iterator[Expr]:
        yield from (expr for expr in (*self.args, self.lower, self.upper) if expr is not None)
        for part in self.parts:
            yield from part.expressions()

    def domains(self) -> Iterator[tuple[str, Expr, Domain]]:
        """Each argument that has a domain, with the words that name it in a message."""
        if self.name in DISTRIBUTIONS:
            for (formal, domain), arg in zip(DISTRIBUTIONS[self.name].arguments.items(), self.args, strict=True):
                yield f"{formal} of {self.name}", arg, domain
        for part in self.parts:
            yield from part.domains()
        if self.parts:
            yield "weight of mixture", self.args[0], "probability"

    def support(self) -> tuple[Expr | None, Expr | None]:
        """The bounds that the distribution has before any truncation."""
        if self.name not in DISTRIBUTIONS:
            return None, None
        row = DISTRIBUTIONS[self.name]
        values = dict(zip(row.arguments, self.args, strict=True))
        return (row.lower and template(row.lower, values)) or None, (row.upper and template(row.upper, values)) or None


def canonical(expr: Expr, place: Place) -> Call:
    """The call with its distribution's name in our spelling: `HalfNormal` becomes `half_normal`."""
    known = {name.replace("_", ""): name for name in (*DISTRIBUTIONS, *ALIASES, *COMPOUND)}
    if not isinstance(expr, Call) or not expr.function.isidentifier():
        raise InputError(f"'{unparse(expr)}' is not a distribution.", place, "Write one such as normal(0, 1).")
    name = known.get(expr.function.casefold().replace("_", ""))
    if name is None:
        raise lacking.unknown("distribution", expr.function, lacking.DISTRIBUTIONS, known.values(), place)
    return replace(expr, function=name)


def formals(name: str) -> tuple[str, ...]:
    if name in DISTRIBUTIONS:
        return tuple(DISTRIBUTIONS[name].arguments)
    return tuple((ALIASES[name][0] if name in ALIASES else COMPOUND[name]).split())


def _split_bounds(expr: Call, place: Place) -> tuple[dict[str, Expr], dict[str, Expr]]:
    keywords = expr.keywords
    if expr.function == "uniform" and not expr.args:
        keywords = tuple(({"lower": "low", "upper": "high"}.get(key, key), value) for key, value in keywords)
    bounds = {_BOUNDS[key]: value for key, value in keywords if key in _BOUNDS}
    plain = replace(expr, keywords=tuple(pair for pair in keywords if pair[0] not in _BOUNDS))
    names = formals(expr.function)
    bound = bind_arguments(plain, names, len(names), place)
    return {name: bound[name] for name in names}, bounds


def read_law(expr: Expr, place: Place) -> Law:
    expr = canonical(expr, place)
    name = expr.function
    arguments, bounds = _split_bounds(expr, place)
    if name in ALIASES:
        law = read_law(template(ALIASES[name][1], arguments), place)
    elif name == "mixture":
        law = _mixture(arguments, place)
    else:
        law = Law(name, tuple(arguments.values()))
    if bounds and (not law.has_cdf or name in (*CATEGORICAL, "lkj", "multi_normal")):
        raise InputError(f"{name}() cannot be truncated.", place, "Remove lower= and upper=.")
    return replace(law, lower=bounds.get("lower"), upper=bounds.get("upper"))


def _mixture(arguments: dict[str, Expr], place: Place) -> Law:
    first, second = (read_law(arguments[key], place) for key in ("first", "second"))
    if first.discrete != second.discrete:
        raise InputError(
            "A mixture cannot add a probability to a density.", place, "Make both parts discrete, or both continuous."
        )
    if unfit := next((part.name for part in (first, second) if part.name in COMPOUND and not part.parts), None):
        raise InputError(f"{unfit}() cannot be part of a mixture.", place)
    if any(part.parts and (part.lower or part.upper) for part in (first, second)):
        raise InputError("A mixture inside a mixture cannot be truncated.", place, "Truncate its parts, or the whole.")
    return Law("mixture", (arguments["weight"],), (first, second))


def confined(expr: Expr, domain: Domain, place: Place) -> Expr:
    """A prior truncated to the domain of the argument that its parameter fills, where it would reach outside."""
    law, written = read_law(expr, place), canonical(expr, place)
    if domain not in _RANGES or law.discrete or not law.has_cdf or (law.name in COMPOUND and not law.parts):
        return expr
    arguments, bounds = _split_bounds(written, place)
    added = {}
    for key, sign, limit, own in zip(("lower", "upper"), (1, -1), _RANGES[domain], law.support(), strict=True):
        if limit is None or (law.name == "pareto" and key == "lower"):
            continue
        if not any(isinstance(edge, Number) and sign * (edge.value - limit) >= 0 for edge in (own, bounds.get(key))):
            tighter = "max" if sign > 0 else "min"
            open_ = isinstance(bounds.get(key), Number | None)
            added[key] = Number(float(limit)) if open_ else call(tighter, bounds[key], limit)
    return call(written.function, *arguments.values(), **(bounds | added)) if added else expr


def widened(expr: Expr, factor: float, place: Place) -> Expr:
    """A prior with its spread multiplied by `factor`, if its distribution has a spread to change."""
    written = canonical(expr, place)
    arguments, bounds = _split_bounds(written, place)
    if written.function in ("double_exponential", "std_normal"):
        plain = template(ALIASES[written.function][1], arguments)
        return widened(replace(canonical(plain, place), keywords=tuple(bounds.items())), factor, place)
    if written.function == "mixture":
        parts = {key: widened(arguments[key], factor, place) for key in ("first", "second")}
        return call("mixture", *(arguments | parts).values(), **bounds)
    rules = DISTRIBUTIONS[written.function].widen if written.function in DISTRIBUTIONS else {}
    rules = {"eta": "eta / f^2"} if written.function == "lkj" else rules
    changed = {key: template(rule, arguments | {"f": Number(factor)}) for key, rule in rules.items()}
    return call(written.function, *(arguments | changed).values(), **bounds) if changed else expr
