"""A formula model as statements."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.table import Table
from bayeswf.language import lacking
from bayeswf.language.distributions import template
from bayeswf.language.functions import CONSTANTS, bind_arguments
from bayeswf.language.parse import parse_expression, parse_formula
from bayeswf.language.syntax import Call, Expr, Name, Number, Tilde, call, label, names, total, unparse, walk
from bayeswf.models.statements.formulas.families import FAMILIES, LINKS, OTHER_NAMES, Auxiliary, Family
from bayeswf.models.statements.formulas.predictor import Predictor
from bayeswf.models.statements.formulas.priors import PriorBook
from bayeswf.models.statements.formulas.spec import FormulaSpec
from bayeswf.models.statements.formulas.terms import DOT, GroupTerms, Term, Terms, read_terms, term_name
from bayeswf.models.statements.structure.censoring import as_code
from bayeswf.models.statements.structure.trials import added

MAX_CATEGORIES = 100
_ADDITIONS = {
    "trials": ("n",),
    "se": ("x", "sigma"),
    "cens": ("x", "y2"),
    "left_cens": ("x",),
    "trunc": ("lower", "upper", "lb", "ub"),
}

type Locate = Callable[..., Place]


def lower_formula(spec: FormulaSpec, table: Table, book: PriorBook, locate: Locate) -> list[Tilde]:
    """The priors, then the likelihood. `locate(*keys)` gives the place of one of the model's keys."""
    return _Lowering(spec, table, book, locate).statements()


def check_named_columns(spec: FormulaSpec, table: Table, locate: Locate) -> None:
    """Refuse `- idd` for `- id`. Lowering cannot: a saved run's table lacks the columns that are only subtracted."""
    for position, text in enumerate(spec.formula):
        place = locate("formula", position)
        for name in names(parse_formula(text, place)[1]):
            if name not in table and name not in (DOT.id, *CONSTANTS):
                table.column(name, place)


def _parsed(text: str, place: Place) -> tuple[Expr, Expr]:
    """The two sides, once it is known that they hold no term of another tool's, whose arguments need not be columns."""
    left, right = parse_formula(text, place)
    target = left.args[0] if isinstance(left, Call) and left.function == "|" else left
    for node in (*walk(target), *walk(right)):
        if isinstance(node, Call) and node.function in lacking.TERMS:
            raise lacking.unknown("term", node.function, lacking.TERMS, (), place)
    return left, right


def _response(left: Expr, place: Place) -> tuple[Expr, dict[str, dict[str, Expr]]]:
    """The response, and the arguments of each addition after its bar."""
    additions = {}
    while isinstance(left, Call) and left.function == "|":
        left, extra = left.args
        for part in extra.args if isinstance(extra, Call) and extra.function == "+" else [extra]:
            name = part.function.removeprefix("resp_") if isinstance(part, Call) else unparse(part)
            if isinstance(part, Call) and name in lacking.ADDITIONS:
                raise lacking.unknown("term", name, lacking.ADDITIONS, (), place)
            if not isinstance(part, Call) or name not in _ADDITIONS:
                raise InputError(f"A response cannot carry '{unparse(part)}'.", place, nearest(name, _ADDITIONS))
            additions[name] = bind_arguments(part, _ADDITIONS[name], int(name != "trunc"), place)
    if isinstance(left, Call) and left.function == "cbind":
        if len(left.args) != 2 or left.keywords or "trials" in additions:
            cause = "cbind() takes the successes and the failures, and then needs no trials()."
            raise InputError(cause, place, "For several responses, write statements with a likelihood for each.")
        return left.args[0], additions | {"trials": {"n": added(*left.args)}}
    return left, additions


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
class _Lowering:
    spec: FormulaSpec
    table: Table
    book: PriorBook
    locate: Locate

    def __post_init__(self) -> None:
        self.place = self.locate("formula", 0)
        self.family_name, self.family, self.link = _family(self.spec, self.locate)
        left, right = _parsed(self.spec.formula[0], self.place)
        self.target, self.additions = _response(left, self.place)
        named = {*names(left), self.spec.group}
        self.others = [name for name in (*self.table.columns, *self.table.faults) if name not in named]
        self.terms = read_terms(right, self.place, self.others)
        self.read = names(left) + self.terms.columns()
        self.trials = self._trials()
        self.y = template(self.family.response, {"y": self.target, "n": self.trials})
        self.data = {"y": self.y, "u": self._spread()}
        self.priors: list[Tilde] = []

    def _spread(self) -> Expr:
        """The SD that the response may have: known errors add to it, and censoring or truncation hides some of it."""
        spread: Expr = call("spread", self.y)
        if "se" in self.additions:
            spread = template("sqrt(u^2 + mean(x^2))", {"u": spread, "x": self.additions["se"]["x"]})
        if flags := [
            self._open_ended(self.additions[name]) for name in ("cens", "left_cens") if name in self.additions
        ]:
            spread = template("u / max(mean(x == 0), 0.01)", {"u": spread, "x": total(flags)})
        return call("*", 2, spread) if "trunc" in self.additions else spread

    def _open_ended(self, censoring: Mapping[str, Expr]) -> Expr:
        """Not 0 where a row is censored on one side. An interval hides little of the spread."""
        code = as_code(censoring["x"], self.table)
        return template("abs(code) == 1", {"code": code}) if "y2" in censoring else code

    def statements(self) -> list[Tilde]:
        self._check_columns(self.read, self.place)
        law = self._categorical() if self.family_name == "categorical" else self._law()
        assert isinstance(law, Call)
        keywords = dict(self.additions.get("trunc", {}))
        keywords |= {
            keyword: self.additions[name]["x"]
            for name, keyword in (("cens", "censored"), ("left_cens", "left_censored"))
            if name in self.additions
        }
        if end := self.additions.get("cens", {}).get("y2"):
            keywords["interval_end"] = end
        self._check_names()
        return [*self.priors, Tilde((self.target,), replace(law, keywords=tuple(keywords.items())), self.place)]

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
        declared = [target.id for prior in self.priors for target in prior.targets if isinstance(target, Name)]
        if clash := min(set(declared).intersection(self.read), default=None):
            raise InputError(
                f"The column '{clash}' has the name of one of this model's parameters.",
                self.place,
                "Rename the column.",
            )
        if twice := next((name for name, count in Counter(declared).items() if count > 1), None):
            raise InputError(
                f"The formula gives the parameter '{twice}' twice.",
                self.place,
                "Write each effect once. To leave the intercept out of a group term, write (0 + x | group).",
            )

    def _trials(self) -> Expr:
        counted = "n" in names(template(self.family.law))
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

    def _predictor(self, terms: Terms, place: Place, centre: str, unit: str, scale: str, prefix: str = "") -> Predictor:
        grouping = {variable for group in terms.groups for variable in group.group}
        grouping |= {Name(self.spec.group)} if self.spec.group else set()
        shares_keys = self.family_name == "categorical"
        centred, sized = (template(text, self.data) for text in ("0" if shares_keys else centre, unit))
        return Predictor(
            self.table, place, self.book, frozenset(grouping), centred, sized, scale, prefix, shares_keys, self.priors
        )

    def _main(self, prefix: str = "", intercept: bool = True) -> tuple[Expr, Predictor]:
        terms, unpooled = self._pooling()
        self._check_trends(terms)
        link = LINKS[self.link]
        predictor = self._predictor(terms, self.place, link.centre, link.unit, self._scale(self.link), prefix)
        return predictor.write(terms, unpooled, intercept), predictor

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
        if self.family_name == "ordered_logistic":
            return self._ordinal()
        values = {"mu": template(LINKS[self.link].inverse, {"eta": self._main()[0]}), "n": self.trials}
        auxiliary = dict(self.family.auxiliary)
        known = self._known_errors()
        if known and known.get("sigma", Name("FALSE")) in (Name("FALSE"), Name("false"), Number(0)):
            del auxiliary["sigma"]
        formulas = self._further_formulas(auxiliary)
        values |= {name: self._auxiliary(name, row, formulas.get(name)) for name, row in auxiliary.items()}
        if known:
            both = "sqrt(x^2 + sigma^2)" if "sigma" in values else "x"
            values["sigma"] = template(both, values | {"x": known["x"]})
        return template(self.family.law, values)

    def _known_errors(self) -> dict[str, Expr]:
        if "se" in self.additions and "sigma" not in self.family.auxiliary:
            raise InputError(f"The family {self.family_name} takes no se().", self.place, "Use normal or student_t.")
        return self.additions.get("se", {})

    def _further_formulas(self, auxiliary: Mapping[str, Auxiliary]) -> dict[str, tuple[Terms, Place]]:
        formulas = {}
        for position, text in enumerate(self.spec.formula[1:], 1):
            place = self.locate("formula", position)
            left, right = _parsed(text, place)
            name = label(left)
            if name not in auxiliary or name in formulas:
                cause = "has two formulas" if name in formulas else f"is no parameter of this {self.family_name} model"
                raise InputError(f"'{name}' {cause}.", place, "" if name in formulas else nearest(name, auxiliary))
            terms = read_terms(right, place, self.others)
            self._check_columns(terms.columns(), place)
            self.read += terms.columns()
            formulas[name] = terms, place
        return formulas

    def _auxiliary(self, name: str, row: Auxiliary, formula: tuple[Terms, Place] | None) -> Expr:
        scale = self._scale("identity") if name == "sigma" else ""
        if formula is None:
            default = template(row.prior, self.data)
            self.priors.append(self.book.statement([Name(name)], [name], default, self.place, scale, row.domain))
            return Name(name)
        predictor = self._predictor(*formula, row.centre, "0.6", scale, f"{name}_")
        return template(LINKS[row.link].inverse, {"eta": predictor.write(formula[0], {})})

    def _ordinal(self) -> Expr:
        self._further_formulas({})
        self._known_errors()
        eta, predictor = self._main(intercept=False)
        default, scale = predictor.cutpoint, self._scale(self.link)
        assert default is not None
        self.priors.append(self.book.statement([Name("cutpoint")], ["cutpoint"], default, self.place, scale))
        return call("ordered_probit" if self.link == "probit" else "ordered_logistic", eta, Name("cutpoint"))

    def _categorical(self) -> Expr:
        self._further_formulas({})
        self._known_errors()
        if not isinstance(self.target, Name):
            raise InputError("A categorical response must be a plain column.", self.place)
        outcomes = [text for text in self.table.column(self.target.id, self.place).factor[0] if text]
        if not 2 <= len(outcomes) <= MAX_CATEGORIES:
            raise InputError(
                f"'{self.target.id}' has {len(outcomes)} categories, and the family takes 2 to {MAX_CATEGORIES}.",
                self.place,
            )
        etas = [self._main(f"mu{outcome}_")[0] for outcome in outcomes[1:]]
        return call("categorical_logit", Call("[]", (Number(0.0), *etas)))

    def _pooling(self) -> tuple[Terms, dict[Term, Expr]]:
        """The terms with any partial pooling added, and the group of each term that is not pooled."""
        if self.spec.pooling in (None, "complete") or self.spec.group is None:
            return self.terms, {}
        group, varying = Name(self.spec.group), self._varying()
        self.read.append(group.id)
        for term in varying:
            self._check_varies(term, group.id)
        if self.spec.pooling == "partial":
            return replace(self.terms, groups=(*self.terms.groups, GroupTerms(varying, (group,), True))), {}
        if self.family_name == "ordered_logistic" and () in varying:
            raise InputError(
                "An ordinal model has cutpoints and no intercept to leave unpooled.",
                self.locate("pooling"),
                f"Add {group.id} to the formula as a factor, and list the other terms under varying.",
            )
        return self.terms, dict.fromkeys(varying, group)

    def _varying(self) -> tuple[Term, ...]:
        place, by_name = self.locate("varying"), {term_name(term): term for term in self.terms.fixed}
        if not by_name:
            raise InputError("The formula has no term that could vary by group.", self.locate("pooling"))
        wanted = set()
        for text in self.spec.varying:
            name = text if text in by_name else "Intercept" if text == "1" else label(parse_expression(text, place))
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
