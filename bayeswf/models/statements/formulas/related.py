"""The effects of `gr(g, cov=)`, whose covariance is that of the terms times the known one of the groups."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from bayeswf.core.errors import Place
from bayeswf.language.syntax import Define, Expr, Name, Number, Statement, Tilde, call, total


def prior(effect: Name, sd: Expr, covariance: Expr, place: Place) -> Tilde:
    return Tilde((effect,), call("known_covariance", sd, cov=covariance), place, key="")


def correlated(
    effects: Sequence[Name],
    sds: Sequence[Name],
    correlations: Sequence[Name],
    covariance: Expr,
    root: str,
    place: Place,
) -> list[Statement]:
    """Each effect is its regression on the parts of those before it, plus an independent part of its own.

    The slopes and the parts' variances are the LDL' factors of the correlations. Their names start with `root`.
    """
    statements: list[Statement] = []
    between = dict(zip(combinations(range(len(effects)), 2), correlations, strict=True))
    slopes: dict[tuple[int, int], Name] = {}
    variances: list[Name] = []
    parts = [effects[0], *(replace(effect, id=f"{effect.id}_own") for effect in effects[1:])]

    def step(row: int, column: int, value: Expr) -> Name:
        statements.append(Define(name := Name(f"{root}_{row + 1}_{column + 1}"), value, place, hidden=True))
        return name

    def unexplained(whole: Expr, row: int, column: int) -> Expr:
        shared = (call("*", call("*", slopes[row, k], slopes[column, k]), variances[k]) for k in range(column))
        return total([whole, *(call("neg", each) for each in shared)])

    for row, (effect, sd) in enumerate(zip(effects, sds, strict=True)):
        for column in range(row):
            slope = call("/", unexplained(between[column, row], row, column), variances[column])
            slopes[row, column] = step(row, column, slope)
        variances.append(step(row, row, unexplained(Number(1.0), row, row)))
        statements.append(prior(parts[row], call("*", sd, call("sqrt", variances[row])), covariance, place))
        if row:
            earlier = [call("*", call("*", slopes[row, k], call("/", sd, sds[k])), parts[k]) for k in range(row)]
            statements.append(Define(effect, total([*earlier, parts[row]]), place))
    return statements
