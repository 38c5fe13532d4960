"""Vectors of fixed length, as in `mu[1:3]`: plain ones, sorted ones and simplexes.

Each element has a law of its own given those before it, so each is a scalar of the structure, named as it is reported.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from bayeswf.core.errors import InputError, Place
from bayeswf.core.records import record
from bayeswf.language.functions import is_reduction, whole_number
from bayeswf.language.syntax import Call, Expr, Name, Number, Tilde, call, listed, quote, total, unparse
from bayeswf.models.statements.structure.laws import CUMULATIVE, Law, read_law
from bayeswf.models.statements.structure.structure import Definition, Parameter

MAX_ELEMENTS = 200  # each element is compiled on its own; more values belong on the levels of a column


@record
class Vector:
    """An `implied` one is declared by its bare name, and has the length that its use asks."""

    name: str
    size: int
    ordered: bool = False
    simplex: bool = False
    implied: bool = False

    @property
    def elements(self) -> tuple[Name, ...]:
        return tuple(Name(f"{self.name}[{position}]") for position in range(1, self.size + 1))

    def at(self, position: Expr) -> Expr:
        """The element at a position that differs between draws, and that is known to lie in the vector."""

        def among(first: int, last: int) -> Expr:
            if first == last:
                return self.elements[first - 1]
            middle = (first + last) // 2
            return call("where", call("<=", position, middle), among(first, middle), among(middle + 1, last))

        return among(1, self.size)

    def picked(self, written: Name, place: Place) -> tuple[Name, ...]:
        """The elements that `mu`, `mu[2]` or `mu[1:2]` stands for."""
        what = f"The position in '{unparse(written)}'"
        match written.index:
            case ():
                return self.elements
            case (Number() as position,):
                return (self.elements[whole_number(position, what, 1, self.size, place) - 1],)
            case (Call(":", (start, end)),):
                first = whole_number(start, what, 1, self.size, place)
                return self.elements[first - 1 : whole_number(end, what, first, self.size, place)]
        name = quote(self.name)
        raise InputError(
            f"'{self.name}' is a vector of {self.size}, and '{unparse(written)}' does not pick by a number.",
            place,
            f"Write {name}[1]. For a value for each level of a column, declare {name}[column] in its place.",
        )


type Vectors = Mapping[str, Vector]


def has_range(name: Name) -> bool:
    return any(isinstance(item, Call) and item.function == ":" for item in name.index)


def declared_vectors(priors: Iterable[Tilde]) -> dict[str, Vector]:
    found = {}
    for line in priors:
        for target in line.targets:
            if isinstance(target, Name) and has_range(target):
                law = read_law(line.law, line.place)
                found[target.id] = Vector(target.id, _size(target, line.place), law.ordered, law.name == "dirichlet")
    return found


def _size(target: Name, place: Place) -> int:
    match target.index:
        case (Call(":", (Number(1), end)),):
            return whole_number(end, f"The length of '{target.id}'", 1, MAX_ELEMENTS, place)
    raise InputError(
        f"'{unparse(target)}' is not a vector: that has one range, which starts at 1.",
        place,
        f"Write {quote(target.id)}[1:3], or index it by columns alone.",
    )


def scalar_of(expr: Expr, vectors: Vectors, place: Place) -> Expr | None:
    """An element of a vector, or a summary of its elements, in terms of scalars. None for any other expression."""
    if isinstance(expr, Name) and expr.id in vectors:
        picked = vectors[expr.id].picked(expr, place)
        if len(picked) > 1:
            cause = f"'{unparse(expr)}' is a vector of {len(picked)}, where one number is needed."
            raise InputError(cause, place, f"Pick an element, as in {picked[0].id}.")
        return picked[0]
    if isinstance(expr, Call) and is_reduction(expr) and expr.args and not expr.keywords:
        whole = expr.args[0]
        if isinstance(whole, Name) and whole.id in vectors:
            return _summary(expr.function, vectors[whole.id].picked(whole, place), place)
    return None


def _summary(function: str, elements: Sequence[Name], place: Place) -> Expr:
    match function:
        case "sum":
            return total(elements)
        case "mean":
            return call("/", total(elements), len(elements))
        case "min" | "max":
            return call(function, *elements) if len(elements) > 1 else elements[0]
    raise InputError(f"{function}() does not take a vector.", place, "Use sum, mean, min or max, or its elements.")


def with_lists(law: Law, vectors: Vectors, place: Place) -> Law:
    """The law with each argument that is a whole vector written out as the list of its elements."""
    args: list[Expr] = []
    for position, arg in enumerate(law.args):
        if isinstance(arg, Name) and arg.id in vectors and (has_range(arg) or not arg.index):
            _check_kind(law, position, vectors[arg.id], place)
            picked = vectors[arg.id].picked(arg, place)
            args.append(Call("[]", picked) if len(picked) > 1 or law.takes_list(position) else picked[0])
        else:
            args.append(arg)
    if law.name == "categorical":
        return _by_logs(law, listed(args[0]), place)
    return replace(law, args=tuple(args), parts=tuple(with_lists(part, vectors, place) for part in law.parts))


def _by_logs(law: Law, chances: Sequence[Expr], place: Place) -> Law:
    if len(chances) < 2 or law.lower or law.upper:
        remedy = "Write categorical([p, q, 1 - p - q]), or w[1:3] ~ dirichlet(1) and categorical(w)."
        raise InputError("categorical() takes a chance for each outcome, and no bounds.", place, remedy)
    return replace(law, name="categorical_logit", args=(Call("[]", tuple(call("log", each) for each in chances)),))


def _check_kind(law: Law, position: int, vector: Vector, place: Place) -> None:
    declared = f"{quote(vector.name)}[1:{vector.size}]"
    if law.parts and not vector.simplex:
        cause = f"The weights of a mixture sum to 1, and '{vector.name}' need not."
        raise InputError(cause, place, f"Write {declared} ~ dirichlet(1).")
    if law.name in CUMULATIVE and law.takes_list(position) and not vector.ordered:
        cause = f"Cutpoints increase, and '{vector.name}' need not."
        raise InputError(cause, place, f"Write {declared} ~ normal(0, 3, ordered=true).")


def pieces_of(vector: Vector, law: Law, place: Place) -> Sequence[Parameter | Definition]:
    """The vector's elements under this prior, whose arguments are scalars or lists with an item for each element."""
    if vector.ordered:
        return _sorted_draws(vector, law, place)
    if law.parts:
        return [Parameter(element.id, (), law, place) for element in vector.elements]
    each_args = [_for_each_element(arg, vector, place) for arg in law.args]
    if vector.simplex:
        return _broken_stick(vector, each_args[0], place)
    return [
        Parameter(element.id, (), replace(law, args=tuple(args[at] for args in each_args)), place)
        for at, element in enumerate(vector.elements)
    ]


def _for_each_element(arg: Expr, vector: Vector, place: Place) -> tuple[Expr, ...]:
    items = listed(arg)
    if items == (arg,):
        return items * vector.size
    if len(items) != vector.size:
        cause = f"'{vector.name}' has {vector.size} elements, and its prior has a list of {len(items)}."
        raise InputError(cause, place, "Give one value for all, or one for each.")
    return items


def _sorted_draws(vector: Vector, law: Law, place: Place) -> list[Parameter]:
    """The sorted values of n draws from `law`, whose density is n! times the product of theirs.

    Each is the least of the draws that are left, all of which lie above the one before it.
    """
    if not law.has_cdf or law.name == "dirichlet":
        cause = f"{law.name}() cannot be the prior of sorted values, such as '{vector.name}'."
        raise InputError(cause, place, "Use one such as normal(0, 3).")
    if not law.parts and any(listed(arg) != (arg,) for arg in law.args):
        cause = f"The sorted values '{vector.name}' share one prior, so it cannot take a list."
        raise InputError(cause, place, "Give one value, or give each element a name and a prior with lower=.")
    lowers = [law.lower, *vector.elements[:-1]]
    return [
        Parameter(element.id, (), replace(law, ordered=False, lower=lowers[at], least_of=vector.size - at), place)
        for at, element in enumerate(vector.elements)
    ]


def _broken_stick(vector: Vector, concentrations: Sequence[Expr], place: Place) -> list[Parameter | Definition]:
    """A Dirichlet: each element takes a beta share of what those before it have left, and the last takes the rest."""
    if vector.size < 2:
        raise InputError(f"A simplex has at least 2 elements, and '{vector.name}' has 1.", place)
    *free, last = vector.elements
    pieces: list[Parameter | Definition] = []
    left: list[Expr] = [Number(1.0)]
    for at, element in enumerate(free):
        share = Law("beta_share", (concentrations[at], total(concentrations[at + 1 :]), total(left)))
        pieces.append(Parameter(element.id, (), share, place))
        left.append(call("neg", element))
    return [*pieces, Definition(last.id, (), total(left), place)]
