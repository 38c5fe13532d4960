"""A linear predictor as an expression, with a statement for each of its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from itertools import product as combine
from math import prod

from bayeswf.errors import InputError, Place
from bayeswf.language.distributions import template
from bayeswf.language.functions import bind_arguments
from bayeswf.language.syntax import Call, Expr, Name, Number, Text, Tilde, call, label, product, total
from bayeswf.model.bases import Basis
from bayeswf.model.laws import read_law
from bayeswf.model.priors import PriorBook
from bayeswf.model.terms import MAX_TERMS, GroupTerms, Term, Terms, term_name
from bayeswf.table import Table

MAX_CORRELATED = 20
_WIDTH = 2.5  # a default prior's SD, in units of the predictor's scale for one SD of the variable


@dataclass(frozen=True)
class Coefficient:
    """What one coefficient multiplies: numeric `values`, within the levels of `index`. `suffix` numbers a basis."""

    term: Term
    values: tuple[Expr, ...]
    index: tuple[Expr, ...]
    suffix: str = ""


@dataclass
class Predictor:
    """Writes one predictor. `centre` and `unit` place its default priors; `scale` names the scale that it is on.

    Parameter names start with `prefix`. With `shares_keys`, the prior keys without the prefix apply too.
    """

    table: Table
    place: Place
    book: PriorBook
    grouping: frozenset[Expr]
    centre: Expr
    unit: Expr
    scale: str
    prefix: str = ""
    shares_keys: bool = False
    statements: list[Tilde] = field(default_factory=list)
    shift: list[Expr] = field(default_factory=list)

    def write(self, terms: Terms, unpooled: dict[Term, Expr], intercept: bool = True) -> Expr:
        """`unpooled` gives the group for each term that has its own coefficient in each group."""
        present = terms.fixed if intercept else ((), *(term for term in terms.fixed if term))
        coefficients = [item for item in self._coefficients(present) if item.term or intercept]
        names = {item: self._name(item, unpooled) for item in coefficients}
        self.shift = [call("centre", offset) for offset in terms.offsets]
        self.shift += [
            call("*", call("centre", product(item.values)), name)
            for item, name in names.items()
            if item.values and not item.index and (not name.index or () in unpooled)
        ]
        for item, name in names.items():
            keys = self._keys(*((f"b_{term_name(item.term)}", "b") if item.term else ("Intercept",)))
            default = self._default(item, coefficients, () in present)
            self.statements.append(self.book.statement([name], keys, default, self.place, self.scale))
        addends = [product([name, *item.values]) for item, name in names.items()]
        addends += [addend for group in terms.groups for addend in self._group_effects(group)]
        return total([*addends, *terms.offsets])

    def _keys(self, *keys: str) -> list[str]:
        return [self.prefix + key for key in keys] + (list(keys) if self.shares_keys else [])

    def _name(self, item: Coefficient, unpooled: dict[Term, Expr]) -> Name:
        base = f"b_{term_name(item.term)}" if item.term else "Intercept"
        index = item.index + ((unpooled[item.term],) if item.term in unpooled else ())
        return Name(self.prefix + base + (f"[{item.suffix}]" if item.suffix else ""), index)

    def _factor(self, variable: Expr) -> Expr | None:
        """What gives a categorical variable its levels; None for a numeric one."""
        if isinstance(variable, Call) and variable.function == "factor":
            return bind_arguments(variable, ("x",), 1, self.place)["x"]
        labelled = isinstance(variable, Name) and self.table.column(variable.id, self.place).numbers is None
        return variable if labelled or variable in self.grouping else None

    def _columns(self, variable: Expr) -> list[tuple[str, Expr]]:
        if isinstance(variable, Call) and variable.function in ("poly", "bs"):
            basis = Basis.read(variable, self.place)
            if basis.column is None:
                columns = [(("column", Number(float(k))),) for k in range(1, basis.width + 1)]
                return [(str(k), replace(variable, keywords=variable.keywords + c)) for k, c in enumerate(columns, 1)]
        if isinstance(variable, Call) and variable.function == "I":
            return [("", bind_arguments(variable, ("x",), 1, self.place)["x"])]
        return [("", variable)]

    def _coefficients(self, terms: Sequence[Term]) -> list[Coefficient]:
        """A factor loses its reference level where the rest of its term is in the model already."""
        spanned = set(map(frozenset, terms))
        found: list[Coefficient] = []
        for term in terms:
            factors = {variable: levels for variable in term if (levels := self._factor(variable)) is not None}
            index = tuple(
                call("contrast", levels) if frozenset(term) - {variable} in spanned else levels
                for variable, levels in factors.items()
            )
            if len(term) == len(factors) == 1:
                spanned.add(frozenset())
            choices = [self._columns(variable) for variable in term if variable not in factors]
            self._check_width(len(found) + prod(map(len, choices)))
            for columns in combine(*choices):
                suffix = ",".join(number for number, _ in columns if number)
                found.append(Coefficient(term, tuple(value for _, value in columns), index, suffix))
        return found

    def _check_width(self, count: int) -> None:
        if count > MAX_TERMS:
            raise InputError(f"The formula expands to more than {MAX_TERMS:,} columns.", self.place, "Simplify it.")

    def _spread(self, values: Sequence[Expr]) -> Expr:
        """The size of a coefficient that moves the predictor by one unit for one SD of each variable."""
        return call("/", self.unit, product([call("spread", value) for value in values])) if values else self.unit

    def _reach(self, item: Coefficient, others: Sequence[Coefficient]) -> Expr:
        """`_spread`, widened by the interactions that shift this coefficient where a variable is far from 0."""
        mine = set(item.term)
        sizes = [self._spread(item.values)] + [
            product([self._spread(other.values), *(call("mean", v) for v in other.values if v not in item.values)])
            for other in others
            if mine < set(other.term) and len(other.index) == len(item.index) and set(item.values) < set(other.values)
        ]
        return call("sqrt", total([call("^", size, 2) for size in sizes])) if len(sizes) > 1 else sizes[0]

    def _default(self, item: Coefficient, others: Sequence[Coefficient], has_intercept: bool) -> Expr:
        if not item.term:
            mean = total([self.centre, *(call("neg", shift) for shift in self.shift)])
            return call("normal", mean, call("rounded", call("*", _WIDTH, self.unit)))
        width: Expr = call("*", _WIDTH * (2 if item.index and not item.values else 1), self._reach(item, others))
        if not has_intercept:
            width = self._without_intercept(item, width)
        return call("normal", 0, call("rounded", width))

    def _without_intercept(self, item: Coefficient, width: Expr) -> Expr:
        """A term may have to carry the level of the response as well, less what the other terms give."""
        level = call("abs", self.centre)
        if not item.values:
            return call("+", width, call("*", _WIDTH, level))
        size = template("sqrt(mean(x)^2 + spread(x)^2)", {"x": product(item.values)})
        return call("+", width, call("/", call("*", _WIDTH, level), size))

    def _dummies(self, item: Coefficient) -> list[tuple[str, Coefficient]]:
        """A coefficient for each level of its factors, since each has its own SD among the groups."""
        choices = []
        for levels in item.index:
            contrast = isinstance(levels, Call) and levels.function == "contrast"
            column = levels.args[0] if isinstance(levels, Call) and contrast else levels
            if not isinstance(column, Name):
                raise InputError(f"A factor that varies by group must be a column, not '{label(column)}'.", self.place)
            labels = [str(text) for text in self.table.column(column.id, self.place).factor[0] if text][contrast:]
            choices.append([(text, call("==", column, Text(text))) for text in labels])
        self._check_width(prod(map(len, choices)))
        return [
            (
                term_name(item.term) + item.suffix + ",".join(text for text, _ in picked),
                replace(item, values=item.values + tuple(dummy for _, dummy in picked)),
            )
            for picked in combine(*choices)
        ]

    def _group_effects(self, group: GroupTerms) -> list[Expr]:
        name, index = term_name(group.group), tuple(self._factor(variable) or variable for variable in group.group)
        coefficients = self._coefficients(group.terms)
        columns, sds = {}, []
        for item in coefficients:
            width = call("rounded", self._reach(item, coefficients))
            for text, column in self._dummies(item):
                columns[text] = column
                sds.append(Name(f"{self.prefix}sd_{name}_{text}"))
                keys = self._keys(f"sd_{name}_{text}", f"sd_{name}", "sd")
                default = call("half_student_t", 3, width)
                self.statements.append(self.book.statement(sds[-1:], keys, default, self.place, self.scale, "positive"))
        effects = [Name(f"{self.prefix}r_{name}_{text}", index) for text in columns]
        if group.correlated and len(effects) > 1:
            lists = ([Number(0.0)] * len(sds), sds, self._correlations(name, list(columns)))
            law = call("multi_normal", *(Call("[]", tuple(items)) for items in lists))
            self.statements.append(Tilde(tuple(effects), law, self.place, key=""))
        else:
            pairs = zip(effects, sds, strict=True)
            self.statements += [Tilde((effect,), call("normal", 0, sd), self.place, key="") for effect, sd in pairs]
        return [product([effect, *column.values]) for effect, column in zip(effects, columns.values(), strict=True)]

    def _correlations(self, group: str, columns: Sequence[str]) -> list[Name]:
        if len(columns) > MAX_CORRELATED:
            raise InputError(
                f"{len(columns)} effects of '{group}' would be correlated, and the limit is {MAX_CORRELATED}.",
                self.place,
                "Use || for uncorrelated effects.",
            )
        pairs = [f"cor_{group}_{first}_{second}" for first, second in combinations(columns, 2)]
        names = [Name(self.prefix + pair) for pair in pairs]
        keys = self._keys(*(pairs if len(pairs) == 1 else ()), f"cor_{group}", "cor")
        statement = self.book.statement(names, keys, call("lkj", 2), self.place, domain="correlation")
        if len(names) > 1 and read_law(statement.law, statement.place).name != "lkj":
            raise InputError("Three or more correlated effects need an lkj prior.", statement.place, "Write lkj(2).")
        self.statements.append(statement)
        return names
