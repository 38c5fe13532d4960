"""Columns that divide a whole between them, as in `cbind(a, b, c) ~ multinomial(n, p)` or `dirichlet(alpha)`.

Each column gets a likelihood of its own, given the columns to its right: a binomial or a beta share of what those have
left. The first takes the remainder. The product is the joint density, so nothing else needs to know of the whole.
"""

from collections.abc import Sequence
from dataclasses import replace

from bayeswf.core.errors import InputError, Place
from bayeswf.core.table import Table
from bayeswf.language.distributions import template
from bayeswf.language.syntax import Call, Expr, Name, Tilde, call, listed, total, unparse
from bayeswf.models.statements.structure.laws import COMPOSITIONS, Law, canonical, read_law, refuse_ordered
from bayeswf.models.statements.structure.response import read_weights, split_censoring
from bayeswf.models.statements.structure.structure import RECORDED, Likelihood
from bayeswf.models.statements.structure.vectors import Vectors, with_lists

MAX_COLUMNS = 50  # each column's likelihood names the predictors of all before it
ROUNDING = 0.025  # the part of their usual sum by which shares may miss it: five that are rounded to whole percents


def read_columns(target: Expr, table: Table, place: Place) -> tuple[str, ...]:
    example = "Write cbind(a, b, c), with a column of the data for each part of the whole."
    if not (isinstance(target, Call) and target.function == "cbind") or target.keywords:
        raise InputError(
            f"This response has several columns, and '{unparse(target)}' is not so written.", place, example
        )
    columns: list[str] = []
    for item in target.args:
        if not isinstance(item, Name) or item.index or item.id in columns:
            raise InputError(f"'{unparse(item)}' is not a further column of the data.", place, example)
        table.numbers(item.id, place)
        columns.append(item.id)
    if not 2 <= len(columns) <= MAX_COLUMNS:
        raise InputError(f"cbind() takes 2 to {MAX_COLUMNS} columns here, and has {len(columns)}.", place)
    return tuple(columns)


def is_composition(statement: Tilde) -> bool:
    return canonical(statement.law, statement.place).function in COMPOSITIONS


def read_composition(statement: Tilde, table: Table, vectors: Vectors) -> list[Likelihood]:
    """A likelihood for each column. Each has the whole law, until its names are resolved and it goes to `as_step`."""
    place, (written, keywords) = statement.place, split_censoring(statement.law)
    weights = read_weights(keywords.pop("weights"), table, place) if "weights" in keywords else None
    law = with_lists(read_law(written, place), vectors, place)
    if keywords or law.lower or law.upper:
        raise InputError("A response of several columns can be neither censored nor truncated.", place, "Remove that.")
    columns = read_columns(statement.targets[0], table, place)
    refuse_ordered(law, place)
    if len(items := _items(law, len(columns))) != len(columns):
        cause = f"The response has {len(columns)} columns, and {law.name}() has a list of {len(items)}."
        raise InputError(cause, place, "Give one value for each column.")
    return [Likelihood(name, Name(name), law, place, weights=weights, among=columns) for name in columns]


def _items(law: Law, count: int) -> tuple[Expr, ...]:
    """The law's value for each column. One concentration may serve them all."""
    given = law.args[COMPOSITIONS[law.name]]
    return (given,) * count if law.name == "dirichlet" and listed(given) == (given,) else listed(given)


def column_sum(columns: Sequence[str]) -> Expr:
    return total([Name(name) for name in columns])


def usual_sum(columns: Sequence[str]) -> Expr:
    """What shares add up to, such as 1 or 100."""
    return call("median", column_sum(columns))


def as_step(likelihood: Likelihood) -> Likelihood:
    """With the law of its column given those to its right, and as `marginal` that of the column by itself."""
    law, columns = likelihood.law, likelihood.among
    at, is_count = columns.index(likelihood.response), law.name.startswith("multinomial")
    whole = _trials(law.args[0], columns) if is_count else _whole(columns)
    left = total([whole, *(call("neg", Name(name)) for name in reversed(columns[at + 1 :]))])
    weights, unit = list(_items(law, len(columns))), None
    if law.name.endswith("_logit"):
        weights = [call("exp", eta) for eta in weights]
    if law.name == "dirichlet_logit":
        unit = call("/", law.args[1], total(weights))

    def share(amount: Expr, rivals: Sequence[Expr]) -> Law:
        own, rest = weights[at], total(rivals)
        if is_count:
            return Law("binomial", (amount, template("inv_logit(log(own) - log(rest))", {"own": own, "rest": rest})))
        return Law("beta_share", (call("*", unit, own), call("*", unit, rest), amount) if unit else (own, rest, amount))

    step = share(left, weights[:at]) if at else Law("remaining_count" if is_count else "remaining_share", (left,))
    return replace(likelihood, law=step, marginal=share(whole, [*weights[:at], *weights[at + 1 :]]))


def _trials(count: Expr, columns: Sequence[str]) -> Expr:
    """The sum of the columns is fixed by the design, and so keeps its recorded value when they are simulated."""
    addends = count.args if isinstance(count, Call) and count.function == "+" else ()
    is_sum = len(addends) == len(columns) and set(addends) == set(map(Name, columns))
    return call("trials", count) if is_sum else count


def _whole(columns: Sequence[str]) -> Expr:
    """A row's recorded sum, which rounding may have moved a little, or the usual one in a row to predict."""
    known = {"own": call(RECORDED, column_sum(columns)), "usual": usual_sum(columns)}
    return template(f"where(abs(own - usual) <= {2 * ROUNDING} * usual, own, usual)", known)
