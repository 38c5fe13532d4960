"""The right side of a `~`, checked and with its other spellings resolved."""

from collections.abc import Iterator
from dataclasses import replace

from bayeswf.core.errors import InputError, Place, listing
from bayeswf.core.records import record
from bayeswf.language import lacking
from bayeswf.language.distributions import ALIASES, COMPOUND, DISTRIBUTIONS, TABLED, Domain, template
from bayeswf.language.functions import bind_arguments, is_true
from bayeswf.language.syntax import Call, Expr, Name, Number, Text, call, listed, unparse

CUMULATIVE = ("ordered_logistic", "ordered_probit")
STOPPING = ("stopping_logistic", "stopping_probit", "stopping_cloglog")  # whose cutpoints need not increase
ORDINAL = (*CUMULATIVE, *STOPPING)
CATEGORICAL = (*ORDINAL, "categorical_logit")
# The laws of columns that divide a whole, and which of their arguments has a value for each column.
COMPOSITIONS = {"multinomial": 1, "multinomial_logit": 1, "dirichlet": 0, "dirichlet_logit": 0}
FIELDS: dict[str, tuple[Domain, ...]] = {  # the laws of all a parameter's levels at once, and their arguments' domains
    "random_walk": ("positive",),
    "ar1": ("correlation", "positive"),
    "gp": ("positive", "positive"),
    "known_covariance": ("positive",),
}
CHAINS = ("random_walk", "ar1")
KERNELS = ("exp_quad", "matern32", "matern52")  # of a Gaussian process; the first is the default
JOINT = ("lkj", "multi_normal", "dirichlet", *FIELDS)  # the laws of several parameters at once
MAX_PARTS = 100  # of a mixture, as of the categories of a response: each costs a density in every row
_OPTIONS = {"lower": "lower", "upper": "upper", "lb": "lower", "ub": "upper", "ordered": "ordered"}
_JOINT_WIDENING = {"lkj": {"eta": "eta / f^2"}, "dirichlet": {"concentration": "concentration / f^2"}}
_RANGES: dict[Domain, tuple[float, float | None]] = {
    "positive": (0, None),
    "nonnegative": (0, None),
    "probability": (0, 1),
    "correlation": (-1, 1),
}


@record
class Law:
    """A distribution with its arguments and truncation bounds.

    A mixture has `parts`, and as its argument the list of their weights, or the weight of the first of two.
    `ordered` asks for a vector's draws to be sorted. With `least_of`, it is the law of the least of so many.
    `beta_share(a, b, whole)` is a beta share of `whole`.
    `stretched_beta(shape, centre, radius)` is a symmetric beta on centre ± radius. A field's `option` is its `cov=`.
    """

    name: str
    args: tuple[Expr, ...]
    parts: tuple["Law", ...] = ()
    lower: Expr | None = None
    upper: Expr | None = None
    least_of: int = 1
    ordered: bool = False
    option: str = ""

    @property
    def discrete(self) -> bool:
        if self.parts:
            return all(part.discrete for part in self.parts)
        return TABLED[self.name].discrete if self.name in TABLED else self.name in CATEGORICAL

    @property
    def leaves(self) -> list["Law"]:
        """The parts of a mixture and of any mixtures in it, or else the law itself."""
        return [leaf for part in self.parts for leaf in part.leaves] or [self]

    @property
    def atoms(self) -> list[Expr]:
        """The values that have a probability of their own, where all others have a density."""
        return [] if self.discrete else [leaf.args[0] for leaf in self.leaves if leaf.name == "point"]

    @property
    def has_cdf(self) -> bool:
        if self.name in TABLED:
            return TABLED[self.name].has_cdf
        return self.name != "categorical_logit" and all(part.has_cdf for part in self.parts)

    def takes_list(self, position: int) -> bool:
        """Whether the argument at this position may be a list."""
        if self.name in CATEGORICAL:
            return position == len(self.args) - 1
        return self.name in ("mixture", "multi_normal") or COMPOSITIONS.get(self.name) == position

    def expressions(self) -> Iterator[Expr]:
        yield from (expr for expr in (*self.args, self.lower, self.upper) if expr is not None)
        for part in self.parts:
            yield from part.expressions()

    def domains(self) -> Iterator[tuple[str, Expr, Domain]]:
        """Each argument that has a domain, with the words that name it in a message."""
        if self.name in DISTRIBUTIONS:
            for (formal, domain), arg in zip(DISTRIBUTIONS[self.name].arguments.items(), self.args, strict=True):
                yield f"{formal} of {self.name}", arg, domain
        if self.name in FIELDS:
            for formal, arg, domain in zip(COMPOUND[self.name].split(), self.args, FIELDS[self.name], strict=True):
                yield f"{formal} of {self.name}", arg, domain
        for part in self.parts:
            yield from part.domains()
        if self.parts:
            weights = listed(self.args[0])
            domain = "nonnegative" if len(weights) > 1 else "probability"
            yield from (("weight of mixture", weight, domain) for weight in weights)
        if self.name in ("dirichlet", "beta_share"):
            yield from (("concentration of dirichlet", arg, "positive") for arg in self.args[:2])
        if self.name == "dirichlet_logit":
            yield "phi of dirichlet_logit", self.args[1], "positive"
        if self.name == "multinomial":
            yield "chance of multinomial", self.args[1], "nonnegative"

    def support(self) -> tuple[Expr | None, Expr | None]:
        """The bounds that the distribution has before any truncation."""
        if self.name not in TABLED:
            return None, None
        row = TABLED[self.name]
        values = dict(zip(row.arguments, self.args, strict=True))
        lower, upper = (template(text, values) if text else None for text in (row.lower, row.upper))
        return lower, upper


def canonical(expr: Expr, place: Place) -> Call:
    """The call with its distribution's name in our spelling: `HalfNormal` becomes `half_normal`."""
    known = {name.replace("_", ""): name for name in (*DISTRIBUTIONS, *ALIASES, *COMPOUND)}
    if not isinstance(expr, Call) or not expr.function.isidentifier():
        raise InputError(f"'{unparse(expr)}' is not a distribution.", place, "Write one such as normal(0, 1).")
    name = known.get(expr.function.casefold().replace("_", ""))
    if name is None:
        raise lacking.unknown("distribution", expr.function, lacking.DISTRIBUTIONS, known.values(), place)
    return replace(expr, function=name)


def _formals(expr: Call) -> tuple[str, ...]:
    name = expr.function
    if name in DISTRIBUTIONS:
        return tuple(DISTRIBUTIONS[name].arguments)
    formals = (ALIASES[name][0] if name in ALIASES else COMPOUND[name]).split()
    if name == "mixture":
        formals += [f"part{number}" for number in range(len(formals), len(expr.args))]
    return tuple(formals)


def _split_options(expr: Call, place: Place) -> tuple[dict[str, Expr], dict[str, Expr]]:
    """The distribution's own arguments by name, and any `lower`, `upper` and `ordered`."""
    keywords = expr.keywords
    if expr.function == "uniform" and not expr.args:
        keywords = tuple(({"lower": "low", "upper": "high"}.get(key, key), value) for key, value in keywords)
    options = {_OPTIONS[key]: value for key, value in keywords if key in _OPTIONS}
    if expr.function in ("gp", "known_covariance"):
        options |= {key: value for key, value in keywords if key == "cov"}
    plain = replace(expr, keywords=tuple(pair for pair in keywords if pair[0] not in (*_OPTIONS, *options)))
    names = _formals(expr)
    given = bind_arguments(plain, names, len(names), place)
    return {name: given[name] for name in names}, options


def read_law(expr: Expr, place: Place) -> Law:
    expr = canonical(expr, place)
    name = expr.function
    arguments, options = _split_options(expr, place)
    if name in ALIASES:
        law = read_law(template(ALIASES[name][1], arguments), place)
    elif name == "mixture":
        law = _mixture(arguments, place)
    else:
        law = Law(name, tuple(arguments.values()), option=_option(name, options.get("cov"), place))
    if name == "point" and not isinstance(law.args[0], Number):
        raise InputError(f"point() takes a number, not '{unparse(law.args[0])}'.", place, "Write one such as point(0).")
    lower, upper = options.get("lower"), options.get("upper")
    if (lower or upper) and (law.atoms or name == "point"):
        remedy = "Truncate the continuous part alone, as in y ~ mixture(hu, point(0), gamma(a, b, upper=100))."
        raise InputError(f"{name}() has a point mass, and cannot be truncated as a whole.", place, remedy)
    if (lower or upper) and (not law.has_cdf or name in (*CATEGORICAL, *JOINT)):
        raise InputError(f"{name}() cannot be truncated.", place, "Remove lower= and upper=.")
    return replace(
        law, lower=lower, upper=upper, ordered=is_true("ordered", options.get("ordered", Name("false")), place)
    )


def _option(name: str, cov: Expr | None, place: Place) -> str:
    """The kernel of a Gaussian process, or the file of a known covariance."""
    if name == "known_covariance" and not (isinstance(cov, Text) and cov.value):
        raise InputError("A known covariance needs the name of its file, in quotes.", place, 'Write cov="kin.csv".')
    if name == "gp" and cov and not (isinstance(cov, Text) and cov.value in KERNELS):
        remedy = f'Write cov="{KERNELS[1]}", or one of {listing(KERNELS)}.'
        raise InputError(f"There is no kernel {unparse(cov)}.", place, remedy)
    if isinstance(cov, Text):
        return cov.value
    return KERNELS[0] if name == "gp" else ""


def refuse_ordered(law: Law, place: Place) -> None:
    if law.ordered:
        remedy = "Write it as: mu[1:3] ~ normal(0, 5, ordered=true)."
        raise InputError("ordered=true sorts a vector of parameters, and nothing else.", place, remedy)


def _mixture(arguments: dict[str, Expr], place: Place) -> Law:
    weights, *written = arguments.values()
    if len(written) > MAX_PARTS:
        raise InputError(f"A mixture has at most {MAX_PARTS} parts.", place, "Use fewer.")
    parts = tuple(read_law(part, place) for part in written)
    mixture = Law("mixture", (weights,), parts)
    if len({leaf.discrete for leaf in mixture.leaves if leaf.name != "point"}) > 1:
        remedy = "Make all parts discrete, or all continuous. For a spike at one value, write point(0)."
        raise InputError("A mixture cannot add a probability to a density.", place, remedy)
    for part in parts:
        refuse_ordered(part, place)
        if part.name in COMPOUND and part.name not in ("mixture", "point"):
            raise InputError(f"{part.name}() cannot be part of a mixture.", place)
        if part.parts and (part.lower or part.upper):
            remedy = "Truncate its parts, or the whole."
            raise InputError("A mixture inside a mixture cannot be truncated.", place, remedy)
    points = [leaf.args[0] for leaf in mixture.leaves if leaf.name == "point"]
    if mixture.discrete and any(isinstance(point, Number) and point.value % 1 for point in points):
        raise InputError("Among counts, a point must be a whole number.", place, "Write one such as point(0).")
    return mixture


def check_weights(mixture: Law, place: Place) -> None:
    """Once any vector is written out as a list."""
    parts, weights = len(mixture.parts), listed(mixture.args[0])
    is_one_for_two = parts == 2 and weights == mixture.args
    if len(weights) != parts and not is_one_for_two:
        raise InputError(
            f"This mixture has {parts} parts and {len(weights)} weight{'s' if len(weights) > 1 else ''}.",
            place,
            f"Give each part a weight, as with w[1:{parts}] ~ dirichlet(1) and mixture(w, ...).",
        )


def confined(expr: Expr, domain: Domain, place: Place) -> Expr:
    """A prior truncated to the domain of the argument that its parameter fills, where it would reach outside."""
    law, written = read_law(expr, place), canonical(expr, place)
    if domain not in _RANGES or law.discrete or not law.has_cdf or (law.name in COMPOUND and not law.parts):
        return expr
    arguments, options = _split_options(written, place)
    added: dict[str, Expr] = {}
    for key, sign, limit, own in zip(("lower", "upper"), (1, -1), _RANGES[domain], law.support(), strict=True):
        if limit is None or (law.name == "pareto" and key == "lower"):
            continue
        given = options.get(key)
        if any(isinstance(edge, Number) and sign * (edge.value - limit) >= 0 for edge in (own, given)):
            continue
        if given is None or isinstance(given, Number):
            added[key] = Number(float(limit))
        else:
            added[key] = call("max" if key == "lower" else "min", given, limit)
    return call(written.function, *arguments.values(), **(options | added)) if added else expr


def widened(expr: Expr, factor: float, place: Place) -> Expr:
    """A prior with its spread multiplied by `factor`, if its distribution has a spread to change."""
    written = canonical(expr, place)
    name = written.function
    arguments, options = _split_options(written, place)
    if name in ("double_exponential", "std_normal"):
        plain = template(ALIASES[name][1], arguments)
        return widened(replace(canonical(plain, place), keywords=tuple(options.items())), factor, place)
    if name == "mixture":
        weights, *parts = arguments.values()
        return call(name, weights, *(widened(part, factor, place) for part in parts), **options)
    rules = DISTRIBUTIONS[name].widen if name in DISTRIBUTIONS else _JOINT_WIDENING.get(name, {})
    changed = {key: _widened_argument(key, arguments[key], rule, factor) for key, rule in rules.items()}
    return call(name, *(arguments | changed).values(), **options) if changed else expr


def _widened_argument(formal: str, arg: Expr, rule: str, factor: float) -> Expr:
    items = tuple(template(rule, {formal: item, "f": Number(factor)}) for item in listed(arg))
    return items[0] if listed(arg) == (arg,) else Call("[]", items)
