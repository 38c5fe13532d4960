"""A linear predictor as an expression, with a statement for each of its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from itertools import product as combine
from math import prod

from bayeswf.core.errors import InputError, Place
from bayeswf.core.table import Table
from bayeswf.language.distributions import Domain, template
from bayeswf.language.functions import bind_arguments
from bayeswf.language.parse import MAX_STATEMENTS
from bayeswf.language.syntax import Call, Expr, Name, Number, Statement, Text, Tilde, call, label, product, total
from bayeswf.models.statements.formulas import related
from bayeswf.models.statements.formulas.defaults import Coefficient, Sizes
from bayeswf.models.statements.formulas.priors import PriorBook
from bayeswf.models.statements.formulas.terms import MAX_TERMS, GroupTerms, Term, Terms, is_wide, term_name
from bayeswf.models.statements.structure.bases import Basis
from bayeswf.models.statements.structure.joint import MAX_CORRELATED
from bayeswf.models.statements.structure.laws import read_law
from bayeswf.models.statements.structure.structure import without_contrast

WIDTH = 2.5  # a default prior's SD, in units of the predictor's scale for one SD of the variable
_FACTOR_SPAN = 2  # a 0/1 column has an SD of about a half, so a step from one level to another counts as two


@dataclass
class PredictorWriter:
    """Writes one predictor. `centre` and `unit` place its default priors; `scale` names the scale that it is on.

    Parameter names start with `prefix`. With a `shared_prefix`, the prior keys that start with that apply too.
    """

    table: Table
    place: Place
    book: PriorBook
    grouping: frozenset[Expr]
    centre: Expr
    unit: Expr
    scale: str
    prefix: str = ""
    shared_prefix: str | None = None
    statements: list[Statement] = field(default_factory=list)
    cutpoint: Expr | None = None

    def write(self, terms: Terms, unpooled: dict[Term, Expr], intercept: bool = True) -> Expr:
        """`unpooled` gives the group for each term that has its own coefficient in each group.

        Without `intercept`, cutpoints take its place, and `cutpoint` becomes their default prior.
        """
        present = terms.fixed if intercept else ((), *(term for term in terms.fixed if term))
        coefficients = self._coefficients(present)
        sizes = Sizes(coefficients, self.unit)
        names = {item: self._name(item, unpooled) for item in coefficients if item.term or intercept}
        centred = {item for item in sizes.slopes if not item.index and (not names[item].index or () in unpooled)}
        offsets = [call("centre", offset) for offset in terms.offsets]
        shifts = offsets + [call("*", sizes.middle(item), names[item]) for item in sizes.slopes if item in centred]
        for item in coefficients:
            if item.term:
                default = self._default(item, sizes, None if () in present else offsets)
                keys = self._keys(f"b_{term_name(item.term)}", "b")
            else:
                mean = self._less(shifts) if intercept else total(shifts)
                default = call("normal", mean, call("rounded", call("*", WIDTH, sizes.of(item, centred))))
                keys = self._keys("Intercept")
            if item in names:
                self.add(self.book.statement([names[item]], keys, default, self.place, self.scale))
            else:
                self.cutpoint = default
        addends = [product([name, *item.values]) for item, name in names.items()]
        addends += [addend for group in terms.groups for addend in self._group_effects(group)]
        return total([*addends, *terms.offsets])

    def add(self, statement: Statement) -> None:
        self.statements.append(statement)
        if len(self.statements) >= MAX_STATEMENTS:
            raise InputError(f"The formula needs more than {MAX_STATEMENTS:,} statements.", self.place, "Simplify it.")

    def prior(
        self, name: Name, keys: Sequence[str], default: Expr, domain: Domain = "real", has_scale: bool = True
    ) -> Tilde:
        """`keys` run from the most specific, and lack the prefix. With `has_scale`, it is in the predictor's units."""
        scale = self.scale if has_scale else ""
        return self.book.statement([name], self._keys(*keys), default, self.place, scale, domain)

    def add_prior(
        self, name: Name, keys: Sequence[str], default: Expr, domain: Domain = "real", has_scale: bool = True
    ) -> Tilde:
        self.add(prior := self.prior(name, keys, default, domain, has_scale))
        return prior

    def _less(self, shifts: Sequence[Expr]) -> Expr:
        return total([self.centre, *(call("neg", shift) for shift in shifts)])

    def _keys(self, *keys: str) -> list[str]:
        prefixed = [self.prefix + key for key in keys]
        return prefixed if self.shared_prefix is None else [*prefixed, *(self.shared_prefix + key for key in keys)]

    def _name(self, item: Coefficient, unpooled: dict[Term, Expr]) -> Name:
        name = self.prefix + (f"b_{term_name(item.term)}" if item.term else "Intercept")
        if item.suffix:
            name += f"[{item.suffix}]"
        return Name(name, (*item.index, unpooled[item.term]) if item.term in unpooled else item.index)

    def factor(self, variable: Expr) -> Expr | None:
        """What gives a categorical variable its levels; None for a numeric one."""
        if isinstance(variable, Call) and variable.function == "factor":
            return bind_arguments(variable, ("x",), 1, self.place)["x"]
        labelled = isinstance(variable, Name) and self.table.column(variable.id, self.place).is_factor
        return variable if labelled or variable in self.grouping else None

    def _columns(self, variable: Expr) -> list[tuple[str, Expr]]:
        """The columns of a numeric variable, each with its number if it is one of a basis."""
        if is_wide(variable):
            basis = Basis.read(variable, self.place)
            if basis.column is None:
                return [(str(number), _basis_column(variable, number)) for number in range(1, basis.width + 1)]
        if isinstance(variable, Call) and variable.function == "I":
            return [("", bind_arguments(variable, ("x",), 1, self.place)["x"])]
        return [("", variable)]

    def _coefficients(self, terms: Sequence[Term]) -> list[Coefficient]:
        """A factor loses its reference level where an earlier term spans the rest of its term.

        That is R's rule, except that `x:z` does not span `x`: there R drops a column that the model needs.
        """
        earlier: dict[frozenset[Expr], set[frozenset[Expr]]] = {}  # sets of factors, by their numeric variables
        found: list[Coefficient] = []
        for term in terms:
            factors = {variable: levels for variable in term if (levels := self.factor(variable)) is not None}
            spanned = earlier.setdefault(frozenset(term).difference(factors), set())
            index = []
            for variable, levels in factors.items():
                rest = frozenset(factors) - {variable}
                is_spanned = rest in spanned or any(rest <= other for other in spanned)
                index.append(call("contrast", levels) if is_spanned else levels)
            spanned.add(frozenset(factors))
            choices = [self._columns(variable) for variable in term if variable not in factors]
            self.check_width(len(found) + prod(map(len, choices)))
            for columns in combine(*choices):
                suffix = ",".join(number for number, _ in columns if number)
                found.append(Coefficient(term, tuple(value for _, value in columns), tuple(index), suffix))
        return found

    def check_width(self, count: int) -> None:
        if count > MAX_TERMS:
            raise InputError(f"The formula expands to more than {MAX_TERMS:,} columns.", self.place, "Simplify it.")

    def _default(self, item: Coefficient, sizes: Sizes, offsets: Sequence[Expr] | None) -> Expr:
        """`offsets` are given where there is no intercept: then a term may have to carry the response's level too."""
        width: Expr = call("*", WIDTH if item.values else WIDTH * _FACTOR_SPAN, sizes.of(item))
        if offsets is not None:
            level: Expr = call("*", WIDTH, call("abs", self._less(offsets)))
            size = template("sqrt(mean(x)^2 + spread(x)^2)", {"x": product(item.values)})
            width = call("+", width, call("/", level, size) if item.values else level)
        return call("normal", 0, call("rounded", width))

    def _dummies(self, item: Coefficient) -> list[tuple[str, Coefficient]]:
        """A coefficient for each level of its factors, since each has its own SD among the groups."""
        choices = []
        for levels in item.index:
            column = without_contrast(levels)
            if not isinstance(column, Name):
                raise InputError(f"A factor that varies by group must be a column, not '{label(column)}'.", self.place)
            labels = self.table.column(column.id, self.place).present
            if column is not levels:
                labels = labels[1:]  # the first is the reference
            choices.append([(text, call("==", column, Text(text))) for text in labels])
        self.check_width(prod(map(len, choices)))
        dummies = []
        for picked in combine(*choices):
            name = term_name(item.term) + item.suffix + ",".join(text for text, _ in picked)
            indicators = tuple(indicator for _, indicator in picked)
            dummies.append((name, replace(item, values=item.values + indicators)))
        return dummies

    def _group_effects(self, group: GroupTerms) -> list[Expr]:
        name = term_name(group.group)
        index = tuple(self.factor(variable) or variable for variable in group.group)
        if group.members:
            group.members.check_weights(self.table, self.place)
            index = group.members.columns[:1]
        coefficients = self._coefficients(group.terms)
        sizes = Sizes(coefficients, self.unit)
        columns, sds = {}, []
        for item in coefficients:
            width = call("rounded", sizes.of(item))
            for text, column in self._dummies(item):
                columns[text] = column
                sd = Name(f"{self.prefix}sd_{name}_{text}")
                sds.append(sd)
                keys = self._keys(f"sd_{name}_{text}", f"sd_{name}", "sd")
                default = call("half_student_t", 3, width)
                self.add(self.book.statement([sd], keys, default, self.place, self.scale, "positive"))
        effects = [Name(f"{self.prefix}r_{name}_{text}", index) for text in columns]
        if group.covariance:
            return self._related(group, effects, sds, columns)
        if group.correlated and len(effects) > 1:
            lists = ([Number(0.0)] * len(sds), sds, self._correlations(name, list(columns)))
            law = call("multi_normal", *(Call("[]", tuple(items)) for items in lists))
            self.statements.append(Tilde(tuple(effects), law, self.place, key=""))
        else:
            pairs = zip(effects, sds, strict=True)
            self.statements += [Tilde((effect,), call("normal", 0, sd), self.place, key="") for effect, sd in pairs]
        taken = [group.members.effect(effect.id) if group.members else effect for effect in effects]
        return [product([effect, *column.values]) for effect, column in zip(taken, columns.values(), strict=True)]

    def _related(
        self, group: GroupTerms, effects: list[Name], sds: list[Name], columns: dict[str, Coefficient]
    ) -> list[Expr]:
        """Effects with a known covariance among their groups."""
        assert group.covariance
        if group.correlated and len(effects) > 1:
            stem = term_name(group.group)
            correlations = self._correlations(stem, list(columns))
            root = f"{self.prefix}L_{stem}"
            self.statements += related.correlated(effects, sds, correlations, group.covariance, root, self.place)
        else:
            pairs = zip(effects, sds, strict=True)
            self.statements += [related.prior(effect, sd, group.covariance, self.place) for effect, sd in pairs]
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
        own_key = pairs if len(pairs) == 1 else []  # only a lone correlation can have a prior of its own
        keys = self._keys(*own_key, f"cor_{group}", "cor")
        statement = self.book.statement(names, keys, call("lkj", 2), self.place, domain="correlation")
        if len(names) > 1 and read_law(statement.law, statement.place).name != "lkj":
            raise InputError("Three or more correlated effects need an lkj prior.", statement.place, "Write lkj(2).")
        self.statements.append(statement)
        return names


def _basis_column(basis: Call, number: int) -> Call:
    return replace(basis, keywords=(*basis.keywords, ("column", Number(float(number)))))
