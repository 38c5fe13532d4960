"""Joint distributions as chains of scalar conditionals, whose matrix algebra is done by array functions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, combinations_with_replacement
from math import isqrt

import numpy as np

from bayeswf.compiler.elimination import Elimination
from bayeswf.core.errors import InputError, Place
from bayeswf.core.table import Table
from bayeswf.language.distributions import template
from bayeswf.language.syntax import Call, Expr, Name, Number, Tilde, call, listed, names, total
from bayeswf.models.statements.structure.laws import Law
from bayeswf.models.statements.structure.structure import ENTRY, Definition, Index, Parameter

MAX_CORRELATED = 20  # they have 190 correlations, which is more than groups can usually tell

type Pieces = list[Parameter | Definition]
type Triangle = dict[tuple[int, int], Expr]  # entries of a matrix, by row and column


def _eliminated(
    name: str, upper: Triangle, function: Elimination, index: Index, place: Place
) -> tuple[Definition, Triangle]:
    """A hidden definition that applies `function` to a symmetric matrix, and each entry of its result."""
    places = [(row, column) for row in range(function.size) for column in range(function.size)]
    matrix = Call("[]", tuple(upper.get(each, Number(0.0)) for each in places))
    result: Triangle = {each: call(ENTRY, Name(name), position) for position, each in enumerate(places)}
    return Definition(name, index, matrix, place, hidden=True, function=function), result


def _correlation_matrix(correlations: Sequence[Expr], size: int) -> Triangle:
    """From the correlations above its diagonal, row by row."""
    diagonal: Triangle = {(k, k): Number(1.0) for k in range(size)}
    return diagonal | dict(zip(combinations(range(size), 2), correlations, strict=True))


def _regressions(
    name: str, correlations: Sequence[Expr], size: int, index: Index, place: Place
) -> tuple[Definition, Triangle]:
    """Row i has standardised effect i's coefficients on those before it, and then the variance that they leave."""
    if size == 2:  # by far the most common, and too little algebra to repay compiling a block
        variance = template("1 - r^2", {"r": correlations[0]})
        return Definition(name, index, variance, place, hidden=True), {(1, 0): correlations[0], (1, 1): Name(name)}
    return _eliminated(name, _correlation_matrix(correlations, size), Elimination(size, size - 1), index, place)


def _check_size(size: int, place: Place) -> None:
    if size > MAX_CORRELATED:
        raise InputError(f"At most {MAX_CORRELATED} effects can be correlated.", place, "Make some independent.")


def _check_possible(correlations: Sequence[Expr], size: int, place: Place) -> None:
    numbers = [each.value for each in correlations if isinstance(each, Number)]
    if len(numbers) == len(correlations):
        matrix = np.eye(size)
        matrix[np.triu_indices(size, 1)] = numbers
        if np.linalg.eigvalsh(matrix, "U").min() <= 0:
            remedy = "Each must lie between -1 and 1, and together they must make a positive definite matrix."
            raise InputError("No effects can have these correlations.", place, remedy)


def lkj(targets: Sequence[Name], law: Law, place: Place) -> Pieces:
    """LKJ by the C-vine: each partial correlation is a symmetric beta (Lewandowski, Kurowicka and Joe 2009).

    The correlations come a row at a time. `rest` is what is left of the matrix given the effects whose rows are done,
    with 0 standing for each correlation that is yet to come. So it tells the range in which those of the next row lie.
    """
    size = (1 + isqrt(1 + 8 * len(targets))) // 2
    if size * (size - 1) != 2 * len(targets) or any(target.index for target in targets):
        raise InputError(
            "lkj() is the prior of all the correlations among some effects, without an index.",
            place,
            "List 1, 3, 6, ... names, as in: r_ab, r_ac, r_bc ~ lkj(2).",
        )
    _check_size(size, place)
    pieces: Pieces = []
    remaining, rest = iter(targets), _correlation_matrix([Number(0.0)] * len(targets), size)
    for effects in range(size, 1, -1):
        shape = call("+", law.args[0], (effects - 2) / 2)
        for other in range(1, effects):
            target = next(remaining)
            centre, radius = call("neg", rest[0, other]), call("sqrt", call("*", rest[0, 0], rest[other, other]))
            pieces.append(Parameter(target.id, (), Law("stretched_beta", (shape, centre, radius)), place))
            rest[0, other] = call("+", target, rest[0, other])
        if effects > 2:
            name = f"{targets[0].id} (given {size - effects + 1})"
            definition, result = _eliminated(name, rest, Elimination(effects, pivots=1), (), place)
            pieces.append(definition)
            pairs = combinations_with_replacement(range(effects - 1), 2)
            rest = {(row, column): result[row + 1, column + 1] for row, column in pairs}
    return pieces


def _given_earlier(mean: Expr, sd: Expr, regression: Triangle, earlier: Sequence[Expr]) -> tuple[Expr, Expr]:
    """The mean and SD of one of some jointly normal values, given those before it, which are standardised."""
    if not (i := len(earlier)):
        return mean, sd
    predicted = total([call("*", regression[i, j], value) for j, value in enumerate(earlier)])
    return call("+", mean, call("*", sd, predicted)), call("*", sd, call("sqrt", regression[i, i]))


def is_of_responses(line: Tilde, table: Table) -> bool:
    """Whether it is `a, b ~ multi_normal(...)` for columns, or for their transforms."""
    is_joint = isinstance(line.law, Call) and line.law.function.casefold().replace("_", "") == "multinormal"
    is_indexed = any(isinstance(target, Name) and target.index for target in line.targets)
    are_data = all(any(name in table for name in names(target)) for target in line.targets)
    return is_joint and are_data and not is_indexed and len(line.targets) > 1


def responses(line: Tilde, law: Law) -> tuple[Definition, list[Tilde]]:
    """A likelihood for each of jointly normal responses, given those before it, and the definition that they read."""
    means, sds, correlations = map(listed, law.args)
    size, place = len(line.targets), line.place
    if (len(means), len(sds), 2 * len(correlations)) != (size, size, size * (size - 1)):
        cause = "multi_normal() needs a mean and an SD for each response, and a correlation for each pair."
        raise InputError(cause, place, "Write it as: a, b ~ multi_normal([mu_a, mu_b], [sd_a, sd_b], [r_ab]).")
    _check_size(size, place)
    _check_possible(correlations, size, place)
    name = f"{names(line.targets[0])[0]} (correlations)"
    definition, regression = _regressions(name, correlations, size, (), place)
    lines, earlier = [], list[Expr]()
    for target, mean, sd in zip(line.targets, means, sds, strict=True):
        lines.append(
            replace(line, targets=(target,), law=call("normal", *_given_earlier(mean, sd, regression, earlier)))
        )
        earlier.append(template("(x - mean) / sd", {"x": target, "mean": mean, "sd": sd}))
    return definition, lines


def multi_normal(targets: Sequence[Name], law: Law, place: Place) -> Pieces:
    """Each effect is normal about its regression on those before it."""
    means, sds, correlations = map(listed, law.args)
    size, index = len(targets), targets[0].index
    counts = (len(means), len(sds), 2 * len(correlations))
    if counts != (size, size, size * (size - 1)) or any(target.index != index for target in targets):
        raise InputError(
            "multi_normal() needs names with one index, a mean and an SD for each, and a correlation for each pair.",
            place,
            "Write it as: u[g], v[g] ~ multi_normal([0, 0], [sd_u, sd_v], [r_uv]).",
        )
    _check_size(size, place)
    _check_possible(correlations, size, place)
    definition, regression = _regressions(f"{targets[0].id} (correlations)", correlations, size, index, place)
    pieces: Pieces = [definition]
    earlier: list[Expr] = []  # standardised
    for i, target in enumerate(targets):
        conditional = Law("normal", _given_earlier(means[i], sds[i], regression, earlier))
        pieces.append(Parameter(target.id, index, conditional, place))
        standardised = template("(x - mean) / sd", {"x": target, "mean": means[i], "sd": sds[i]})
        pieces.append(Definition(f"{target.id} (standardised)", index, standardised, place, hidden=True))
        earlier.append(Name(pieces[-1].name))
    return pieces
