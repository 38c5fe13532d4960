"""A model with every name resolved, and what each expression in it depends on.

In its expressions a name has an index only where it picks one level by its label, or is read through other columns than
its own. `is(column, "label")` compares labels. In a declared index, `either(home, away)` has a column for each view.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field, replace
from functools import cached_property

from bayeswf.compiler.array_function import ArrayFunction
from bayeswf.core.errors import Place
from bayeswf.core.records import record
from bayeswf.language.functions import is_reduction
from bayeswf.language.syntax import Call, Expr, Name, Number, Statement, Text, children, label
from bayeswf.models.statements.structure.bases import BASES
from bayeswf.models.statements.structure.covariances import Covariance
from bayeswf.models.statements.structure.laws import CHAINS, FIELDS, Law

type Index = tuple[Expr, ...]


def without_contrast(item: Expr) -> Expr:
    return item.args[0] if isinstance(item, Call) and item.function == "contrast" and len(item.args) == 1 else item


def columns_of(item: Expr) -> tuple[Expr, ...]:
    """What an item of an index reads in each view, or in all of them alike."""
    plain = without_contrast(item)
    return plain.args if isinstance(plain, Call) and plain.function == "either" else (plain,)


def index_columns(index: Index) -> list[Expr]:
    return [column for item in index for column in dict.fromkeys(columns_of(item))]


def index_label(item: Expr) -> str:
    """For a message: `school`, or `home or away`."""
    return " or ".join(map(label, index_columns((item,))))


def is_read_through(name: Name) -> bool:
    """Whether it is written with columns, as `ability[away]` is, and not with a label."""
    return bool(name.index) and not isinstance(name.index[0], Text)


ENTRY = "entry of"  # the function that picks from an array, under a name that no user can call
RECORDED = "as recorded"  # of responses: their value in the table, if any, also where they are simulated
ROWS = "rows"  # the index `rows(x, condition)`, of the true values of x: see `true_values`
FOLLOWS = "follows on"  # of a carried value and k: whether its recursion has run through the k rows before this one


@record
class Parameter:
    name: str
    index: Index
    law: Law
    place: Place
    top_level: bool = True

    @property
    def numeric_items(self) -> Index:
        """The items of its index whose values count as numbers: a chain's time, a process's inputs, or rows."""
        if self.law.name in CHAINS:
            return self.index[-1:]
        return self.index if self.law.name == "gp" or self.stands_for else ()

    @property
    def stands_for(self) -> str | None:
        """The column whose true values it holds, if any."""
        match self.index:
            case (Call(function, (Name(column), _)),) if function == ROWS:
                return column
        return None


@record
class Definition:
    """`hidden` ones are steps of a joint distribution, which the user never wrote.

    With a `function` it is an array: that function of the list in `value`. Expressions read it through `ENTRY`.
    """

    name: str
    index: Index
    value: Expr
    place: Place
    hidden: bool = False
    function: ArrayFunction | None = None


@record
class Likelihood:
    """`target` is the response or its transform. A categorical law's outcome k stands for the number `outcomes[k]`.

    A response that is one part of a whole is `among` the columns of all the parts.
    Once resolved, the three kinds of censoring are 0/1 flags, and `interval_end` is on the scale of the raw response.
    """

    response: str
    target: Expr
    law: Law
    place: Place
    censored: Expr | None = None
    left_censored: Expr | None = None
    interval_censored: Expr | None = None
    interval_end: Expr | None = None
    outcomes: tuple[float, ...] = ()
    binned: bool = False
    among: tuple[str, ...] = ()
    scored: bool = True
    weights: str | None = None  # the column that says how many equal rows each stands for
    marginal: Law | None = None  # of one of jointly normal responses, whose `law` is given those before it

    @property
    def censoring(self) -> list[Expr]:
        return [flag for flag in self.flags if flag is not None]

    @property
    def flags(self) -> tuple[Expr | None, Expr | None, Expr | None]:
        return self.censored, self.left_censored, self.interval_censored

    @property
    def uncensored(self) -> "Likelihood":
        return replace(self, censored=None, left_censored=None, interval_censored=None, interval_end=None)

    def expressions(self) -> Iterator[Expr]:
        yield from (self.target, *self.law.expressions(), *self.censoring)
        if self.interval_end:
            yield self.interval_end


@record
class State:
    name: str
    initial: Expr
    rate: Expr
    doses: tuple[str, ...]
    place: Place


@record
class Facts:
    """What an expression depends on, through any definitions.

    `unknowns` are parameters, states and carried values, read at the lags in `lags`. `columns` are read row by row,
    `current` ones without a lag; `read` adds those that only feed a learnt number.
    `history` is how many earlier rows must exist, `reach` how far back it looks, and `steps` every lag on the way.
    `recorded` are the successes and failures in `trials(s + f)`, which are never simulated.
    `by_level` is true where it has a value for each level of some parameter, and
    `summary` where it picks or reduces levels, which only a reported quantity may do.
    """

    unknowns: frozenset[str] = frozenset()
    lags: frozenset[int] = frozenset()
    columns: frozenset[str] = frozenset()
    steps: frozenset[int] = frozenset()
    current: frozenset[str] = frozenset()
    read: frozenset[str] = frozenset()
    recorded: frozenset[str] = frozenset()
    history: int = 0
    reach: int = 0
    depth: int = 0
    by_level: bool = False
    summary: bool = False
    learnt: bool = False

    @property
    def varies(self) -> bool:
        return bool(self.columns or self.recorded) or self.by_level or self.reach > 0


_NO_FACTS = Facts()


@record
class Carried:
    """A value that a recursion hands on to later rows. The block `scan` gives it, with the others of that recursion.

    The scan starts at the first row that has `history` rows before it.
    """

    name: str
    value: Expr
    scan: str
    place: Place
    history: int = 0
    facts: Facts = _NO_FACTS


def _merge(parts: Iterable[Facts]) -> Facts:
    telling = [part for part in parts if part is not _NO_FACTS]
    if len(telling) < 2:
        return telling[0] if telling else _NO_FACTS
    nothing: frozenset[str] = frozenset()
    return Facts(
        unknowns=nothing.union(*(part.unknowns for part in telling)),
        lags=frozenset(lag for part in telling for lag in part.lags),
        columns=nothing.union(*(part.columns for part in telling)),
        steps=frozenset(step for part in telling for step in part.steps),
        current=nothing.union(*(part.current for part in telling)),
        read=nothing.union(*(part.read for part in telling)),
        recorded=nothing.union(*(part.recorded for part in telling)),
        history=max(part.history for part in telling),
        reach=max(part.reach for part in telling),
        depth=max(part.depth for part in telling),
        by_level=any(part.by_level for part in telling),
        summary=any(part.summary for part in telling),
        learnt=any(part.learnt for part in telling),
    )


def entry_parts(expr: Call) -> tuple[Name, int]:
    """The array and the position in a call of `ENTRY`."""
    array, position = expr.args
    assert isinstance(array, Name) and isinstance(position, Number)
    return array, int(position.value)


def lag_parts(expr: Call) -> tuple[Expr, int, Expr | None]:
    """What is lagged, by how many rows, and its fill, of a resolved `lag` call."""
    value, steps, *fill = expr.args
    assert isinstance(steps, Number)
    return value, int(steps.value), fill[0] if fill else None


@record
class Structure:
    """Parameters come after those that their priors use, and likelihoods after those whose responses they use.

    `categories` holds the labels of each text response, which expressions see as positions in that list.
    `views` has the view (see `axis`) of each name that is read through other columns.
    `covariances` has the content of each file that a law names.
    `unscored` are the likelihoods of predictors, which are fitted and no more. The `imputed` columns may have gaps.
    """

    statements: tuple[Statement, ...]
    parameters: Mapping[str, Parameter]
    definitions: Mapping[str, Definition]
    likelihoods: tuple[Likelihood, ...]
    states: Mapping[str, State]
    start: float | None
    categories: Mapping[str, tuple[str, ...]]
    views: Mapping[Name, int] = field(default_factory=dict)
    carried: Mapping[str, Carried] = field(default_factory=dict)
    covariances: Mapping[str, Covariance] = field(default_factory=dict)
    unscored: tuple[Likelihood, ...] = ()
    imputed: frozenset[str] = frozenset()
    _known: dict[Expr, Facts] = field(default_factory=dict, init=False, compare=False, repr=False)

    def facts(self, *expressions: Expr) -> Facts:
        return _merge(map(self._facts, expressions))

    def _facts(self, expr: Expr) -> Facts:
        if not isinstance(expr, Name | Call):
            return _NO_FACTS
        if (facts := self._known.get(expr)) is None:
            facts = self._name_facts(expr) if isinstance(expr, Name) else self._call_facts(expr)
            facts = self._known[expr] = replace(facts, depth=facts.depth + 1)
        return facts

    def _name_facts(self, name: Name) -> Facts:
        if is_read_through(name):
            return self.facts(Name(name.id), *name.index)
        if name.index:
            return replace(_as_scalar(self.facts(Name(name.id))), summary=True)
        if definition := self.definitions.get(name.id):
            return self.facts(definition.value)
        if carried := self.carried.get(name.id):
            return carried.facts
        own = frozenset([name.id])
        if name.id in self.parameters or name.id in self.states:
            return Facts(own, frozenset([0]), by_level=name.id in self.states or bool(self.parameters[name.id].index))
        return Facts(columns=own, current=own, read=own)

    def _call_facts(self, expr: Expr) -> Facts:
        if isinstance(expr, Call) and expr.function == "lag":
            value, steps, fill = lag_parts(expr)
            inner = self.facts(value)
            lagged = replace(
                inner,
                lags=frozenset(lag + steps for lag in inner.lags),
                steps=frozenset(step + steps for step in inner.steps | {0}),
                current=frozenset(),
                history=0 if fill else inner.history + steps,
                reach=inner.reach + steps,
            )
            return _merge([lagged, self.facts(fill)]) if fill else lagged
        if isinstance(expr, Call) and expr.function == FOLLOWS:
            return Facts(reach=1)
        inner = self.facts(*children(expr))
        if isinstance(expr, Call) and expr.function == "trials":
            failures = inner.columns.difference(self.responses)
            return replace(inner, columns=failures, current=frozenset(), recorded=inner.columns)
        if isinstance(expr, Call) and expr.function == RECORDED:
            return replace(inner, current=frozenset())
        if is_reduction(expr):
            return replace(_as_scalar(inner), summary=bool(inner.unknowns), learnt=True)
        return replace(inner, learnt=True) if isinstance(expr, Call) and expr.function in BASES else inner

    def density_expressions(self) -> Iterator[tuple[Expr, Place]]:
        """Every expression that the density evaluates, other than through a definition."""
        for parameter in self.parameters.values():
            yield from (
                (expr, parameter.place) for expr in (*index_columns(parameter.index), *parameter.law.expressions())
            )
        for likelihood in (*self.likelihoods, *self.unscored):
            yield from ((expr, likelihood.place) for expr in likelihood.expressions())
        for state in self.states.values():
            yield from ((state.initial, state.place), (state.rate, state.place))
        yield from ((each.value, each.place) for each in self.carried.values())

    def expressions(self) -> Iterator[tuple[Expr, Place]]:
        for definition in self.definitions.values():
            yield from ((expr, definition.place) for expr in (*index_columns(definition.index), definition.value))
        yield from self.density_expressions()

    @cached_property
    def overall(self) -> Facts:
        return self.facts(*(expr for expr, _ in self.expressions()))

    @cached_property
    def fields(self) -> dict[str, Parameter]:
        """The parameters whose levels are jointly normal."""
        return {name: each for name, each in self.parameters.items() if each.law.name in FIELDS}

    @cached_property
    def discrete(self) -> dict[str, Parameter]:
        """The parameters that have no coordinate, since they are summed out."""
        return {name: each for name, each in self.parameters.items() if each.law.discrete}

    @cached_property
    def responses(self) -> tuple[str, ...]:
        return tuple(sorted(likelihood.response for likelihood in self.likelihoods))

    @property
    def weights(self) -> str | None:
        return self.likelihoods[0].weights

    @cached_property
    def dose_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column for state in self.states.values() for column in state.doses))

    @cached_property
    def uncensored(self) -> "Structure":
        return replace(self, likelihoods=tuple(each.uncensored for each in self.likelihoods))

    @cached_property
    def outcome_columns(self) -> frozenset[str]:
        """The columns that only tell how a response is censored, or count its failures."""
        whole, rest = (each.facts(*(e for e, _ in each.density_expressions())) for each in (self, self.uncensored))
        return ((whole.columns - rest.columns) | whole.recorded).difference(self.responses)

    @cached_property
    def sparse_columns(self) -> frozenset[str]:
        """The columns that may have gaps, because only the interval-censored rows read them."""
        ends = self.facts(*(each.interval_end for each in self.likelihoods if each.interval_end))
        flags = self.facts(*(flag for each in self.likelihoods for flag in each.censoring))
        return (ends.columns - flags.columns) & self.outcome_columns

    @cached_property
    def scans(self) -> dict[str, list[Carried]]:
        """By block, what it carries, in the order of its outputs."""
        found: dict[str, list[Carried]] = {}
        for each in self.carried.values():
            found.setdefault(each.scan, []).append(each)
        return found

    @property
    def named_quantities(self) -> list[Parameter | Definition]:
        return [*self.parameters.values(), *self.definitions.values()]

    def index_of(self, name: str) -> Index:
        owner = self.parameters.get(name) or self.definitions.get(name)
        return owner.index if owner else ()

    def reported(self) -> list[Definition]:
        """The definitions that have one value, or one for each level."""
        return [d for d in self.definitions.values() if not d.hidden and (d.index or not self.facts(d.value).varies)]


def _as_scalar(facts: Facts) -> Facts:
    return replace(facts, columns=frozenset(), current=frozenset(), by_level=False, reach=0)
