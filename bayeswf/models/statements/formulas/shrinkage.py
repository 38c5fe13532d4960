"""The joint priors `horseshoe()` and `r2d2()`: normal coefficients, whose SDs come from shared and local scales.

The arguments and their defaults are brms's. Each level of a factor is a coefficient, with a local scale of its own.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product as combine

from bayeswf.core.errors import InputError, Place
from bayeswf.core.records import record
from bayeswf.core.table import Table
from bayeswf.language.distributions import template
from bayeswf.language.functions import bind_arguments, is_true
from bayeswf.language.syntax import (
    Call,
    Define,
    Expr,
    Name,
    Number,
    Statement,
    Text,
    Tilde,
    call,
    label,
    product,
    total,
)
from bayeswf.models.statements.structure.structure import without_contrast

MAX_COEFFICIENTS = 1000  # each is two statements, which are compiled one by one


@dataclass
class _Scales:
    """Writes the statements of one prior. `values` fill their templates, and gain each name that is declared."""

    prefix: str
    place: Place
    values: dict[str, Expr]
    statements: list[Statement] = field(default_factory=list)

    def prior(self, name: str, law: str) -> Name:
        self.values[name] = target = Name(self.prefix + name)
        self.statements.append(Tilde((target,), template(law, self.values), self.place, key=""))
        return target

    def define(self, name: str, value: str) -> None:
        self.statements.append(Define(Name(self.prefix + name), template(value, self.values), self.place))

    def times_sigma(self, size: Expr) -> Expr:
        return product([size, self.values["sigma"]]) if "sigma" in self.values else size


def _horseshoe(scales: _Scales, labels: Sequence[str]) -> list[Expr]:
    """The regularised horseshoe (Piironen and Vehtari 2017).

    A half-t local scale has no mean to report, so the parameter is kappa = df / (df + scale^2), which is a beta.
    The slab's variance has no SD, so the parameter is its inverse.
    """
    values = scales.values
    is_guessed = "par_ratio" in values  # the expected ratio of coefficients that matter to those that do not
    values["size"] = scales.times_sigma(template("par_ratio / sqrt(sum(1))" if is_guessed else "scale_global", values))
    scales.prior("hs_global", "half_student_t(df_global, size)")
    scales.prior("hs_slab_precision", "gamma(df_slab / 2, df_slab / 2 * scale_slab^2)")
    locals_ = [scales.prior(f"hs_kappa[{text}]", "beta(df / 2, 0.5)") for text in labels]
    sd = "1 / sqrt(local / (1 - local) / (df * hs_global^2) + hs_slab_precision)"
    return [template(sd, values | {"local": local}) for local in locals_]


def _r2d2(scales: _Scales, labels: Sequence[str]) -> list[Expr]:
    """A beta prior on R², whose odds a Dirichlet shares out as variances (Zhang, Naughton, Bondell and Reich 2022).

    The shares are gamma variables over their sum, and the odds are a gamma whose rate is a gamma. So `r2d2_global` is
    the odds over that sum, and no coefficient's prior reads another's share.
    """
    values = scales.values
    locals_ = [scales.prior(f"r2d2_local[{text}]", "gamma(cons_D2, 1)") for text in labels]
    values["whole"] = total(locals_)
    scales.prior("r2d2_rate", "gamma((1 - mean_R2) * prec_R2, 1)")
    scales.prior("r2d2_global", "gamma(mean_R2 * prec_R2, r2d2_rate * whole)")
    scales.define("r2d2_R2", "inv_logit(log(r2d2_global * whole))")
    return [scales.times_sigma(call("sqrt", product([values["r2d2_global"], local]))) for local in locals_]


@record
class _Kind:
    """`defaults` has the arguments in their order. `write` gives an SD for each coefficient's label."""

    defaults: Mapping[str, float | None]
    write: Callable[[_Scales, Sequence[str]], list[Expr]]


KINDS = {
    "horseshoe": _Kind(
        {"df": 1, "scale_global": 1, "df_global": 1, "scale_slab": 2, "df_slab": 4, "par_ratio": None}, _horseshoe
    ),
    "r2d2": _Kind({"mean_R2": 0.5, "prec_R2": 2, "cons_D2": 0.5}, _r2d2),
}


def is_shrinkage(law: Expr) -> bool:
    return isinstance(law, Call) and law.function.casefold() in KINDS


def with_shrinkage(
    lines: Sequence[Statement], prefix: str, sigma: Name | None, table: Table
) -> tuple[list[Statement], dict[Expr, Expr]]:
    """One predictor's statements with any such prior written out, and what now stands for each indexed coefficient."""
    shrunk = [line for line in lines if isinstance(line, Tilde) and is_shrinkage(line.law)]
    if not shrunk:
        return list(lines), {}
    law, place = shrunk[0].law, shrunk[0].place
    if other := next((line for line in shrunk if line.law != law), None):
        cause = f"'{label(other.law)}' and '{label(law)}' are joint priors, and one formula can have only one."
        raise InputError(cause, other.place, "Give it once, under the key b.")
    assert isinstance(law, Call)
    kind = KINDS[law.function.casefold()]
    scales, levels = _Scales(prefix, place, _arguments(law, kind, sigma, place)), _Levels(prefix, table, place)
    scalars = [scalar for line in shrunk for scalar in levels.scalars(line.targets[0])]
    if len(scalars) > MAX_COEFFICIENTS:
        cause = f"{law.function}() would cover {len(scalars):,} coefficients, and the limit is {MAX_COEFFICIENTS:,}."
        raise InputError(cause, place, "Use fewer predictors.")
    sds = kind.write(scales, [scalar.id.removeprefix(f"{prefix}b_") for scalar in scalars])
    priors = [Tilde((each,), call("normal", 0, sd), place, key="") for each, sd in zip(scalars, sds, strict=True)]
    first, others = lines.index(shrunk[0]), [line for line in lines if line not in shrunk]
    return [*others[:first], *priors, *others[first:], *scales.statements, *levels.ranks.values()], levels.sums


def _arguments(law: Call, kind: _Kind, sigma: Name | None, place: Place) -> dict[str, Expr]:
    given = bind_arguments(law, (*kind.defaults, "autoscale"), 0, place)
    is_scaled = is_true("autoscale", given.pop("autoscale", Name("true")), place)
    for name, value in given.items():
        if not (isinstance(value, Number) and value.value > 0 and (name != "mean_R2" or value.value < 1)):
            allowed = "between 0 and 1" if name == "mean_R2" else "above 0"
            raise InputError(f"The {name} of {law.function}() must be a number {allowed}, not {label(value)}.", place)
    values: dict[str, Expr] = {name: Number(float(value)) for name, value in kind.defaults.items() if value}
    return values | given | ({"sigma": sigma} if sigma and is_scaled else {})


@dataclass
class _Levels:
    """Parts a factor's coefficient into scalars that keep its reported names. `sums` has what it comes to in a row."""

    prefix: str
    table: Table
    place: Place
    ranks: dict[str, Define] = field(default_factory=dict)
    sums: dict[Expr, Expr] = field(default_factory=dict)

    def scalars(self, coefficient: Expr) -> list[Name]:
        assert isinstance(coefficient, Name)
        if not coefficient.index:
            return [coefficient]
        scalars, addends = [], []
        for cell in combine(*map(self._indicators, coefficient.index)):
            scalars.append(Name(f"{coefficient.id}[{','.join(text for text, _ in cell)}]"))
            addends.append(call("*", scalars[-1], product([indicator for _, indicator in cell])))
            if len(scalars) > MAX_COEFFICIENTS:
                break
        self.sums[coefficient] = total(addends)
        return scalars

    def _indicators(self, item: Expr) -> list[tuple[str, Call]]:
        """Through a rank, so that a new row with an unknown label is refused and not taken for the reference."""
        column = without_contrast(item)
        if not isinstance(column, Name):
            raise InputError(f"A factor under a joint prior must be a column, not '{label(column)}'.", self.place)
        labels, rank = self.table.column(column.id, self.place).present, Name(f"{self.prefix}rank_{column.id}")
        self.ranks[column.id] = Define(rank, call("rank", column, *map(Text, labels)), self.place)
        indicators = [(text, call("==", rank, position)) for position, text in enumerate(labels, 1)]
        return indicators if column is item else indicators[1:]
