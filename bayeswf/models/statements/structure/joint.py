"""Joint distributions as chains of scalar conditionals, so that the rest of the program knows scalars only."""

from collections.abc import Sequence
from itertools import combinations
from math import isqrt

from bayeswf.core.errors import InputError, Place
from bayeswf.language.distributions import template
from bayeswf.language.syntax import Expr, Name, Number, call, listed, product, total
from bayeswf.models.statements.structure.laws import Law
from bayeswf.models.statements.structure.structure import Definition, Parameter

MAX_CORRELATED = 20

type Pieces = list[Parameter | Definition]


class _Cholesky:
    """The Cholesky factor of a correlation matrix given row by row above its diagonal, as hidden definitions.

    For i > j, correlation (j, i) lies within `centre[i, j]` ± `radius[i, j]`, given those of earlier rows and columns.
    """

    def __init__(self, correlations: Sequence[Expr], size: int, owner: str, place: Place) -> None:
        self.pieces: Pieces = []
        self.factor: dict[tuple[int, int], Expr] = {(0, 0): Number(1.0)}
        self.centre: dict[tuple[int, int], Expr] = {}
        self.radius: dict[tuple[int, int], Expr] = {}
        given = dict(zip(combinations(range(size), 2), correlations, strict=True))

        def define(value: Expr) -> Expr:
            self.pieces.append(Definition(f"{owner} (step {len(self.pieces)})", (), value, place, hidden=True))
            return Name(self.pieces[-1].name)

        for i in range(1, size):
            for j in range(i):
                self.centre[i, j] = total([call("*", self.factor[i, k], self.factor[j, k]) for k in range(j)])
                self.radius[i, j] = call("*", self.factor[j, j], self._rest(i, j))
                values = {"r": given[j, i], "centre": self.centre[i, j], "pivot": self.factor[j, j]}
                self.factor[i, j] = define(template("(r - centre) / pivot", values)) if j else given[j, i]
            self.factor[i, i] = define(self._rest(i, i))

    def _rest(self, row: int, used: int) -> Expr:
        squares = [call("neg", call("^", self.factor[row, k], 2)) for k in range(used)]
        return call("sqrt", total([Number(1.0), *squares])) if used else Number(1.0)


def _check_size(size: int, place: Place) -> None:
    if size > MAX_CORRELATED:
        raise InputError(f"At most {MAX_CORRELATED} effects can be correlated.", place, "Make some independent.")


def lkj(targets: Sequence[Name], law: Law, place: Place) -> Pieces:
    """LKJ by the C-vine: each partial correlation is a symmetric beta (Lewandowski, Kurowicka and Joe 2009)."""
    size = (1 + isqrt(1 + 8 * len(targets))) // 2
    if size * (size - 1) != 2 * len(targets) or any(target.index for target in targets):
        raise InputError(
            "lkj() is the prior of all the correlations among some effects, without an index.",
            place,
            "List 1, 3, 6, ... names, as in: r_ab, r_ac, r_bc ~ lkj(2).",
        )
    _check_size(size, place)
    cholesky = _Cholesky(targets, size, targets[0].id, place)
    pieces = cholesky.pieces
    for target, (j, i) in zip(targets, combinations(range(size), 2), strict=True):
        shape = call("+", law.args[0], (size - 2 - j) / 2)
        conditional = Law("stretched_beta", (shape, cholesky.centre[i, j], cholesky.radius[i, j]))
        pieces.append(Parameter(target.id, (), conditional, place))
    return pieces


def multi_normal(targets: Sequence[Name], law: Law, place: Place) -> Pieces:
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
    cholesky = _Cholesky(correlations, size, targets[0].id, place)
    pieces, noise = cholesky.pieces, [Name(f"{target.id} (standardised)") for target in targets]
    for i, target in enumerate(targets):
        pull = [product([sds[i], cholesky.factor[i, j], noise[j]]) for j in range(i)]
        mean, sd = total([means[i], *pull]), call("*", sds[i], cholesky.factor[i, i]) if i else sds[i]
        pieces.append(Parameter(target.id, index, Law("normal", (mean, sd)), place))
        standardised = template("(x - mean) / sd", {"x": target, "mean": mean, "sd": sd})
        pieces.append(Definition(noise[i].id, index, standardised, place, hidden=True))
    return pieces
