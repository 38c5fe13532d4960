"""The formulas of one response as statements."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.table import Table
from bayeswf.language import lacking
from bayeswf.language.distributions import template
from bayeswf.language.functions import CONSTANTS
from bayeswf.language.parse import parse_expression, parse_formula
from bayeswf.language.syntax import (
    Call,
    Expr,
    Name,
    Number,
    Statement,
    Tilde,
    call,
    label,
    names,
    rewrite,
    rewritten,
    unparse,
)
from bayeswf.models.statements.formulas import special
from bayeswf.models.statements.formulas.families import FAMILIES, LATENT, LINKS, OTHER_NAMES, Auxiliary, Family
from bayeswf.models.statements.formulas.predictor import PredictorWriter
from bayeswf.models.statements.formulas.priors import PriorBook
from bayeswf.models.statements.formulas.shrinkage import with_shrinkage
from bayeswf.models.statements.formulas.sides import (
    Formula,
    law_keywords,
    main_position,
    plausible_spread,
    read_response,
)
from bayeswf.models.statements.formulas.spec import FormulaSpec
from bayeswf.models.statements.formulas.terms import DOT, GroupTerms, Term, Terms, read_terms, term_name
from bayeswf.models.statements.structure.composition import column_sum, read_columns
from bayeswf.models.statements.structure.response import MAX_OUTCOMES

_AUXILIARY_UNIT = "0.6"  # a large change in a further parameter, on the scale of its link: nearly a doubling
_NO = (Name("FALSE"), Name("false"), Number(0))

type Locate = Callable[..., Place]


def check_named_columns(spec: FormulaSpec, table: Table, locate: Locate) -> None:
    """Refuse `- idd` for `- id`. Lowering cannot: a saved run's table lacks the columns that are only subtracted."""
    for position, text in enumerate(spec.formula):
        place = locate("formula", position)
        for name in names(parse_formula(text, place)[1]):
            if name not in table and name not in (DOT.id, *CONSTANTS):
                table.column(name, place)


def _family(spec: FormulaSpec, locate: Locate) -> tuple[str, Family, str]:
    name = (spec.family or "normal").casefold()
    name = OTHER_NAMES.get(name, name)
    if name not in FAMILIES:
        if "(" in name:
            remedy = "Write its name alone, and any link under the key link."
            raise InputError(f"The family '{spec.family}' is written as a call.", locate("family"), remedy)
        raise lacking.unknown("family", spec.family or name, lacking.FAMILIES, FAMILIES, locate("family"))
    links = FAMILIES[name].links
    link = (spec.link or links[0]).casefold()
    if link not in links:
        raise InputError(f"The family {name} has no link '{spec.link}'.", locate("link"), nearest(link, links))
    return name, FAMILIES[name], link


@dataclass
class Lowering:
    """`y` is the response as the link sees it. `data` fills the templates of default priors, and `priors` grows.

    Parameter names start with `prefix`. With `shares_keys`, the prior keys without the prefix apply too.
    """

    spec: FormulaSpec
    table: Table
    book: PriorBook
    locate: Locate
    main: Formula
    further: Sequence[Formula] = ()
    prefix: str = ""
    shares_keys: bool = False

    def __post_init__(self) -> None:
        left, right, self.place = self.main.left, self.main.right, self.main.place
        self.family_name, self.family, self.link = _family(self.spec, self.locate)
        self.target, self.additions = read_response(left, self.place, self.family.kind == "columns")
        of_response = self.spec.formula[main_position(self.spec.formula, self.locate)]
        named = {*names(left), *names(parse_formula(of_response, self.place)[0]), self.spec.group}
        self.dot_columns = [name for name in (*self.table.columns, *self.table.faults) if name not in named]
        self.terms = self._read_terms(right, self.place)
        self.columns_read = names(left) + self.terms.columns()
        self.trials = self._trials()
        self.y = template(self.family.response, {"y": self.target, "n": self.trials})
        typical = self.family.typical({"y": self.target, "n": self.trials})
        self.data = {"y": typical, "u": plausible_spread(typical, self.additions, self.table)}
        self.priors: list[Statement] = []

    def _read_terms(self, right: Expr, place: Place) -> Terms:
        return special.set_apart(read_terms(right, place, self.dot_columns), place)

    def statements(self) -> list[Statement]:
        """The priors, then the likelihood."""
        self._check_errors()
        self._check_columns(self.columns_read, self.place)
        law = self._law()
        assert isinstance(law, Call)
        self._check_names()
        law = replace(law, keywords=tuple(law_keywords(self.additions).items()))
        return [*self.priors, Tilde((self.target,), law, self.place)]

    def _check_errors(self) -> None:
        """A term such as ar() needs each row's error, which only an uncensored response round a mean has."""
        for term in special.of_errors(self.terms):
            has_errors = "sigma" in self.family.auxiliary and not self.family.telling
            if not has_errors or self.additions.keys() & {"cens", "left_cens"}:
                raise InputError(
                    f"'{unparse(term)}' needs an uncensored response of a family with sigma, such as normal.",
                    self.place,
                    "Write statements, with a latent series in the predictor: u[time] ~ ar1(rho, tau).",
                )

    def _check_columns(self, columns: Sequence[str], place: Place) -> None:
        for column in columns:
            if column == DOT.id:
                raise InputError("A dot stands for the other columns only as a term.", place, "Name the column.")
            if column == "Intercept" and column not in self.table:
                remedy = "Remove 0 + Intercept: a prior on Intercept is always for uncentred predictors."
                raise InputError("bayeswf does not have the term 'Intercept'.", place, remedy)
            if column not in CONSTANTS:
                self.table.column(column, place)

    def _check_names(self) -> None:
        targets = (line.targets if isinstance(line, Tilde) else [line.target] for line in self.priors)
        declared = [target.id for target in chain(*targets) if isinstance(target, Name)]
        if clashes := set(declared).intersection(self.columns_read):
            raise InputError(
                f"The column '{min(clashes)}' has the name of one of this model's parameters.",
                self.place,
                "Rename the column.",
            )
        if repeated := [name for name, count in Counter(declared).items() if count > 1]:
            raise InputError(
                f"The formula gives the parameter '{repeated[0]}' twice.",
                self.place,
                "Write each effect once. To leave the intercept out of a group term, write (0 + x | group). "
                "For two terms of one kind on one column, give the second a copy of the column under another name.",
            )

    def _trials(self) -> Expr:
        counted = "n" in names(template(self.family.law))
        if counted and self.family.kind == "columns" and "trials" not in self.additions:
            return column_sum(read_columns(self.target, self.table, self.place))
        if counted != ("trials" in self.additions):
            raise InputError(
                f"The family {self.family_name} {'needs' if counted else 'takes no'} trials() or cbind().",
                self.place,
                f"Write {unparse(self.target)} | trials(n) ~ ... with family: binomial or beta_binomial.",
            )
        return self.additions["trials"]["n"] if counted else Number(1.0)

    def _scale(self, link: str) -> str:
        shown = label(call("/", self.target, self.trials) if "trials" in self.additions else self.y)
        return shown if link == "identity" else f"{link}({shown})"

    def _predictor(
        self, terms: Terms, place: Place, centre: str, unit: str, scale: str, prefix: str = ""
    ) -> PredictorWriter:
        grouping = {variable for group in terms.groups for variable in group.group}
        grouping |= {Name(self.spec.group)} if self.spec.group else set()
        is_categorical = self.family.kind in ("categories", "columns")
        shared_prefix = prefix if self.shares_keys else None
        return PredictorWriter(
            self.table,
            place,
            self.book,
            frozenset(grouping),
            centre=template("0" if is_categorical else centre, self.data),
            unit=template(unit, self.data),
            scale=scale,
            prefix=self.prefix + prefix,
            shared_prefix="" if is_categorical else shared_prefix,
            statements=self.priors,
        )

    def _main(self, prefix: str = "", intercept: bool = True) -> tuple[Expr, PredictorWriter]:
        terms, unpooled = self._pooling()
        self._check_trends(terms)
        link = LINKS[self.link]
        predictor = self._predictor(terms, self.place, link.centre, link.unit, self._scale(self.link), prefix)
        return self._linear(predictor, terms, unpooled, intercept, self._lone_sigma()), predictor

    def _lone_sigma(self) -> Name | None:
        """The SD of the errors, if it is one parameter."""
        known = self.additions.get("se")
        is_unknown = "sigma" in self.family.auxiliary and not (known and known.get("sigma", Name("FALSE")) in _NO)
        is_modelled = any(each.left == Name("sigma") for each in self.further)
        return Name(f"{self.prefix}sigma") if is_unknown and not is_modelled else None

    def _linear(
        self,
        predictor: PredictorWriter,
        terms: Terms,
        unpooled: dict[Term, Expr],
        intercept: bool = True,
        sigma: Name | None = None,
    ) -> Expr:
        """The whole linear predictor. A joint prior of its coefficients scales with `sigma`."""
        start = len(self.priors)
        eta = special.with_addends(predictor.write(terms, unpooled, intercept), predictor, terms)
        lines, sums = with_shrinkage(self.priors[start:], predictor.prefix, sigma, self.table)
        self.priors[start:] = [rewritten(line, sums.get) for line in lines] if sums else lines
        return rewrite(eta, sums.get) if sums else eta

    def _check_trends(self, terms: Terms) -> None:
        """A grouping column is categorical, where lme4 would read `year + (1 | year)` as a trend."""
        for group in {each.group for each in terms.groups if () in each.terms}.intersection(terms.fixed):
            column = group[0]
            if len(group) == 1 and isinstance(column, Name) and self.table.column(column.id).numbers is not None:
                raise InputError(
                    f"'{column.id}' is a grouping column, and so has categories, but it is also a term of numbers.",
                    self.place,
                    f"For a trend, write I({unparse(column)}).",
                )

    def _law(self) -> Expr:
        if self.family.kind == "cutpoints":
            return self._ordinal()
        values = {"mu": self._mean()} if self.family.kind == "mean" else {"etas": self._etas()}
        values["n"] = self.trials
        auxiliary = dict(self.family.auxiliary)
        known = self._known_errors()
        if known and known.get("sigma", Name("FALSE")) in _NO:
            del auxiliary["sigma"]
        formulas = self._further_formulas(auxiliary)
        values |= {name: self._auxiliary(name, row, formulas.get(name)) for name, row in auxiliary.items()}
        if known:
            both = "sqrt(x^2 + sigma^2)" if "sigma" in values else "x"
            values["sigma"] = template(both, values | {"x": known["x"]})
        return template(self.family.law, values)

    def _mean(self) -> Expr:
        eta, predictor = self._main()
        mean = template(LINKS[self.link].inverse, {"eta": eta})
        for term in special.of_errors(self.terms):
            mean = special.OF_ERRORS[term.function](predictor, term, mean, self.y)
        return mean

    def _known_errors(self) -> Mapping[str, Expr]:
        if "se" in self.additions and "sigma" not in self.family.auxiliary:
            raise InputError(f"The family {self.family_name} takes no se().", self.place, "Use normal or student_t.")
        return self.additions.get("se", {})

    def _further_formulas(self, auxiliary: Mapping[str, Auxiliary]) -> dict[str, tuple[Terms, Place]]:
        formulas = {}
        for formula in self.further:
            name, place = label(formula.left), formula.place
            if name in formulas:
                raise InputError(f"'{name}' has two formulas.", place)
            if name not in auxiliary:
                cause = f"'{name}' is no parameter of this {self.family_name} model."
                raise InputError(cause, place, nearest(name, auxiliary))
            terms = self._read_terms(formula.right, place)
            if misplaced := special.of_errors(terms):
                raise InputError(f"'{unparse(misplaced[0])}' belongs in the formula of the response.", place)
            self._check_columns(terms.columns(), place)
            self.columns_read += terms.columns()
            formulas[name] = terms, place
        return formulas

    def _auxiliary(self, name: str, row: Auxiliary, formula: tuple[Terms, Place] | None) -> Expr:
        scale = self._scale("identity") if name == "sigma" else ""
        if formula is None:
            default = template(row.prior, self.data)
            own = Name(self.prefix + name)
            keys = [own.id, name] if self.shares_keys else [own.id]
            self.priors.append(self.book.statement([own], keys, default, self.place, scale, row.domain))
            return own
        terms, place = formula
        predictor = self._predictor(terms, place, row.centre, _AUXILIARY_UNIT, scale, f"{name}_")
        return template(LINKS[row.link].inverse, {"eta": self._linear(predictor, terms, {})})

    def _refuse_further_parameters(self) -> None:
        """For a family with none, which can take neither a second formula nor known errors."""
        self._further_formulas({})
        self._known_errors()

    def _ordinal(self) -> Expr:
        self._refuse_further_parameters()
        eta, predictor = self._main(intercept=False)
        default, scale = predictor.cutpoint, self._scale(self.link)
        assert default is not None
        self.priors.append(self.book.statement([Name("cutpoint")], ["cutpoint"], default, self.place, scale))
        return template(self.family.law.replace("_link", f"_{LATENT[self.link]}"), {"eta": eta})

    def _etas(self) -> Expr:
        """A predictor for each category or column. The first is the reference, and has 0."""
        has_columns = self.family.kind == "columns"
        outcomes = read_columns(self.target, self.table, self.place) if has_columns else self._categories()
        return Call("[]", (Number(0.0), *(self._main(f"mu{outcome}_")[0] for outcome in outcomes[1:])))

    def _categories(self) -> Sequence[str]:
        if not isinstance(self.target, Name):
            raise InputError("A categorical response must be a plain column.", self.place)
        outcomes = [text for text in self.table.column(self.target.id, self.place).factor[0] if text]
        if not 2 <= len(outcomes) <= MAX_OUTCOMES:
            raise InputError(
                f"'{self.target.id}' has {len(outcomes)} categories, and the family takes 2 to {MAX_OUTCOMES}.",
                self.place,
            )
        return outcomes

    def _pooling(self) -> tuple[Terms, dict[Term, Expr]]:
        """The terms with any partial pooling added, and the group of each term that is not pooled."""
        if self.spec.pooling in (None, "complete") or self.spec.group is None:
            return self.terms, {}
        group, varying = Name(self.spec.group), self._varying()
        self.columns_read.append(group.id)
        for term in varying:
            self._check_varies(term, group.id)
        if self.spec.pooling == "partial":
            return replace(self.terms, groups=(*self.terms.groups, GroupTerms(varying, (group,), True))), {}
        if self.family.kind == "cutpoints" and () in varying:
            raise InputError(
                "An ordinal model has cutpoints and no intercept to leave unpooled.",
                self.locate("pooling"),
                f"Add {group.id} to the formula as a factor, and list the other terms under varying.",
            )
        return self.terms, dict.fromkeys(varying, group)

    def _varying(self) -> tuple[Term, ...]:
        place = self.locate("varying")
        by_name = {term_name(term): term for term in self.terms.fixed}
        if not by_name:
            raise InputError("The formula has no term that could vary by group.", self.locate("pooling"))
        wanted = set()
        for text in self.spec.varying:
            if text in by_name:
                name = text
            elif text == "1":
                name = "Intercept"
            else:
                name = label(parse_expression(text, place))
            if name not in by_name:
                raise InputError(f"The formula has no term '{text}'.", place, nearest(text, by_name))
            wanted.add(name)
        return tuple(term for name, term in by_name.items() if name in wanted or not wanted)

    def _check_varies(self, term: Term, group: str) -> None:
        groups = self.table.column(group, self.locate("group"))
        for variable in term:
            columns = [self.table.column(name) for name in names(variable) if name in self.table]
            present = ~np.any([column.missing for column in (groups, *columns)], axis=0)
            cells = np.unique([column.factor[1][present] for column in (groups, *columns)], axis=1)
            if cells.shape[1] == len(np.unique(cells[0])):
                raise InputError(
                    f"'{label(variable)}' is constant within each {group}, so the effect of "
                    f"'{term_name(term)}' cannot vary by {group}.",
                    self.locate("pooling"),
                    "List the terms that do vary, as in varying: [Intercept].",
                )
