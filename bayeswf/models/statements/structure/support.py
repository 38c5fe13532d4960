"""Hold the data, and every number that is known before sampling, against what the model can produce."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.errors import InputError, Place
from bayeswf.core.records import record
from bayeswf.core.table import number_label
from bayeswf.language.distributions import DISTRIBUTIONS, in_domain
from bayeswf.language.syntax import Call, Expr, Name, Number, children, label, unparse, walk
from bayeswf.models.statements.structure.bases import BASES, read_basis
from bayeswf.models.statements.structure.composition import ROUNDING, column_sum, usual_sum
from bayeswf.models.statements.structure.design import Design
from bayeswf.models.statements.structure.laws import Law
from bayeswf.models.statements.structure.structure import Likelihood

_LEVELLING = ("exp", "expm1", "inv_logit", "Phi", "tanh")  # these have a finite limit at minus infinity
_SIDES: dict[np.ufunc, str] = {
    np.greater: "above",
    np.greater_equal: "at least",
    np.less: "below",
    np.less_equal: "at most",
}
_WITH_EDGES = {
    "gamma": "Mend the data, or give 0 a probability of its own with hurdle_gamma.",
    "lognormal": "Mend the data, or give 0 a probability of its own with hurdle_lognormal.",
    "beta": "Mend the data, or give the ends a probability of their own with zero_one_inflated_beta.",
}
_DOMAINS = {
    "real": "a finite number",
    "positive": "above 0",
    "nonnegative": "0 or more",
    "probability": "from 0 to 1",
    "correlation": "above -1 and below 1",
    "count": "a whole number, 0 or more",
}


@record
class Support:
    """The checks for one model on some rows."""

    design: Design
    rows: Ints
    model: str

    def check_inputs(self) -> None:
        """What default priors and bases are learnt from must be finite; this check needs no encoding."""
        structure = self.design.structure
        for each in structure.likelihoods:
            self._interval_cells(each)
        sources = [(each.target, each.place) for each in structure.likelihoods] + list(structure.expressions())
        checked: set[str] = set()
        for expr, place in sources:
            for part, may_be_infinite in self._known_parts(expr):
                self._finite(part, place, may_be_infinite)
            for node in walk(expr):
                if isinstance(node, Call) and node.function in BASES and self._is_data(*children(node)):
                    if (basis := read_basis(node, place)).key not in checked:
                        basis.check([self.design.column(each, self.rows) for each in basis.inputs], place)
                    checked.add(basis.key)

    def check(self, responses: bool = True) -> None:
        structure = self.design.structure
        for likelihood in structure.likelihoods:
            if responses and likelihood.among[:1] == (likelihood.response,):
                self._composition(likelihood)
        for likelihood in structure.likelihoods:
            self._arguments(likelihood.law, likelihood.place)
            if responses:
                self._response(likelihood)
        for each in structure.unscored if responses else ():
            self._arguments(each.law, each.place)
            replace(self, rows=self.rows[self.design.is_recorded(self.rows, each.target)])._response(each)
        for parameter in structure.parameters.values():
            rows = self.design.representatives(parameter.index, self.rows) if parameter.stands_for else self.rows
            replace(self, rows=rows)._arguments(parameter.law, parameter.place)
        if structure.start is not None:
            self._start(structure.start, next(iter(structure.states.values())).place)

    def _interval_cells(self, likelihood: Likelihood) -> None:
        flag, end, table = likelihood.interval_censored, likelihood.interval_end, self.design.table
        if not (flag and end) or (facts := self.design.structure.facts(flag, end)).learnt or facts.unknowns:
            return
        intervals = self.rows[self.design.column(flag, self.rows) == 1]
        for name in sorted(facts.columns):
            if len(gaps := intervals[table.column(name).missing[intervals]]):
                remedy = "Fill it in, or mark the row as right-censored."
                raise InputError(
                    "This row is an interval, and lacks its upper end.", table.place(gaps[0], name), remedy
                )
        row = DISTRIBUTIONS.get(likelihood.law.name)
        if row and row.strict and likelihood.target == (response := Name(likelihood.response)):
            replace(self, rows=intervals)._require(
                self.design.column(response, intervals) != 0,
                response,
                likelihood.place,
                f"a {likelihood.law.name} response cannot be 0",
                "An interval from 0 is left-censored: mark it so, and record its upper end as the response.",
            )

    def _start(self, start: float, place: Place) -> None:
        """Doses count too, though their rows need not be scored."""
        table = self.design.table
        assert table.time is not None
        doses = (np.flatnonzero(np.nan_to_num(table.numbers(name))) for name in self.design.structure.dose_columns)
        rows = np.concatenate([self.rows, *doses])
        need = f"no row can come before the equations start, at {start:g}"
        replace(self, rows=rows)._require(table.numbers(table.time)[rows] >= start, Name(table.time), place, need)

    def _known_parts(self, expr: Expr, may_be_infinite: bool = False) -> Iterator[tuple[Expr, bool]]:
        """The largest parts that depend on data alone; `where` may guard a branch, so its branches are let be.

        A curve that levels off has a value at log(0), as for a dose of 0. As a link it has none that a law could use.
        """
        is_list = isinstance(expr, Call) and expr.function in ("[]", "contrast")
        if self._is_data(expr) and not is_list:
            if isinstance(expr, Call):
                yield expr, may_be_infinite
        elif isinstance(expr, Call) and expr.function not in ("where", "lag", "contrast"):
            for position, child in enumerate(children(expr)):
                levels_off = expr.function in _LEVELLING or (expr.function == "/" and position == 1)
                is_harmless = levels_off and expr not in self._bounded_arguments
                yield from self._known_parts(child, may_be_infinite or is_harmless)

    def _is_data(self, *expressions: Expr) -> bool:
        facts = self.design.structure.facts(*expressions)
        return not facts.unknowns and not facts.learnt

    @cached_property
    def _bounded_arguments(self) -> set[Expr]:
        """Mean counts, probabilities and scales with their factors, where 0 would rule out almost every response."""
        structure, found = self.design.structure, set()
        pending = [arg for each in structure.likelihoods for _, arg, domain in each.law.domains() if domain != "real"]
        while pending:
            if (expr := pending.pop()) in found:
                continue
            found.add(expr)
            if isinstance(expr, Name) and expr.id in structure.definitions:
                pending.append(structure.definitions[expr.id].value)
            elif isinstance(expr, Call) and expr.function in ("*", "/", "neg", *_LEVELLING):
                pending += expr.args
        return found

    def _known(self, expr: Expr | None) -> Floats | None:
        if expr is None or self.design.structure.facts(expr).unknowns:
            return None
        return self.design.column(expr, self.rows)

    def _require(self, good: Bools, expr: Expr, place: Place, need: str, remedy: str = "") -> None:
        if good.all():
            return
        bad, table = self.rows[~good], self.design.table
        is_label = isinstance(expr, Name) and expr.id in table.columns and table.column(expr.id).numbers is None
        value = np.nan if is_label else self.design.column(expr, bad[:1])[0]
        shown = "undefined" if np.isnan(value) else number_label(float(f"{value:.12g}"))
        columns = sorted(self.design.structure.facts(expr).columns)
        if not columns:
            subject = f"It is {shown}" if isinstance(expr, Number) else f"'{unparse(expr)}' is {shown}"
            raise InputError(f"{need[0].upper()}{need[1:]}. {subject}.", place, remedy)
        cells = " and ".join(f"{name} is {table.column(name).labels[bad[0]]}" for name in columns[:3])
        found = cells if isinstance(expr, Name) and expr.id in columns else f"{label(expr)} is {shown} where {cells}"
        others = f" {len(bad) - 1:,} more row{'s have' if len(bad) > 2 else ' has'} this fault." if len(bad) > 1 else ""
        raise InputError(
            f"{found}, but {need}, in the model '{self.model}' ({place}).{others}",
            table.place(bad[0], columns[0]),
            remedy or "Mend the data, or change the model.",
        )

    def _finite(self, expr: Expr, place: Place, may_be_infinite: bool) -> None:
        remedy = "Mend the data, or use a transform that is defined there, such as log1p for zeros."
        varies = self.design.structure.facts(expr).columns
        values = self.design.column(expr, self.rows)
        if isinstance(expr, Call) and expr.function == "rank":
            self._require(~np.isnan(values), Name(min(varies)), place, "it must be one of the model's levels")
        good = ~np.isnan(values) if may_be_infinite else np.isfinite(values)
        good |= ~self.design.is_recorded(self.rows, expr)
        self._require(good, expr, place, "the value must be finite", remedy if varies else "")

    def _arguments(self, law: Law, place: Place) -> None:
        for name, arg, domain in law.domains():
            if (values := self._known(arg)) is not None:
                self._require(in_domain(domain, values), arg, place, f"the {name} must be {_DOMAINS[domain]}")
        if law.name == "stretched_beta" and isinstance(law.args[0], Call):
            eta = law.args[0].args[0]
            if (values := self._known(eta)) is not None:
                self._require(values > 0, eta, place, "the eta of lkj must be above 0")
        lowers, uppers = zip(law.support(), (law.lower, law.upper), strict=True)
        for lower, upper in ((lower, upper) for lower in lowers for upper in uppers):
            if upper and (low := self._known(lower)) is not None and (high := self._known(upper)) is not None:
                good = low <= high if law.discrete else low < high
                self._require(
                    good, upper, place, f"the upper bound must be above the lower one, {label(lower or upper)}"
                )

    def _response(self, likelihood: Likelihood) -> None:
        target, place, law = likelihood.target, likelihood.place, likelihood.law
        values = self.design.column(target, self.rows)
        flags = [self.design.column(flag, self.rows) for flag in likelihood.censoring]
        for flag, expr in zip(flags, likelihood.censoring, strict=True):
            remedy = "Write a comparison, such as status == 0."
            self._require((flag == 0) | (flag == 1), expr, place, "a censoring flag must be 0 or 1", remedy)
        self._require(sum(flags, np.zeros(len(values))) < 2, target, place, "a row cannot be censored in two ways")
        self._intervals(likelihood)
        if likelihood.outcomes:
            raw = Name(likelihood.response)
            self._require(np.isin(values, likelihood.outcomes), raw, place, "it must be one of the model's categories")
            return
        if law.discrete:
            self._require(values == np.floor(values), target, place, f"a {law.name} response must be a whole number")
        for good, need in self._bounds(law, values):
            at_edges = np.isin(values[~good], (0, 1)).all()
            self._require(good, target, place, need, _WITH_EDGES.get(law.name, "") if at_edges else "")
        self._one_to_one(likelihood)
        if isinstance(target, Name) and not law.discrete and not likelihood.binned:
            self._room_beyond(likelihood, values)

    def _composition(self, remainder: Likelihood) -> None:
        """Of all the columns at once, since the law of each reads others."""
        place, law, whole = remainder.place, remainder.law, column_sum(remainder.among)
        for column in map(Name, remainder.among):
            values = self.design.column(column, self.rows)
            if law.discrete:
                need = f"a multinomial count must be {_DOMAINS['count']}"
                self._require(in_domain("count", values), column, place, need, "For shares, use dirichlet.")
            else:
                remedy = "For counts, use multinomial. Otherwise join the column to another, or mend the data."
                self._require(values > 0, column, place, "a dirichlet share must be above 0", remedy)
        if law.discrete:
            left, own = (self.design.column(each, self.rows) for each in (law.args[0], remainder.target))
            self._require(left == own, whole, place, "the counts must add up to the trials")
        else:
            sums, usual = (self.design.column(each, self.rows) for each in (whole, usual_sum(remainder.among)))
            need = f"shares must add up to the same in every row, which is about {usual[0]:.3g}"
            self._require(np.abs(sums - usual) <= ROUNDING * usual, whole, place, need, "Divide each by the row's sum.")

    def _intervals(self, likelihood: Likelihood) -> None:
        if not (likelihood.interval_censored and likelihood.interval_end):
            return
        response, place = Name(likelihood.response), likelihood.place
        marked = self.design.column(likelihood.interval_censored, self.rows) == 1
        low, high = (self.design.column(expr, self.rows) for expr in (response, likelihood.interval_end))
        remedy = "The response is the lower end. Mend the row, or mark it as not censored."
        self._require(~marked | (low < high), response, place, "its interval must end above that", remedy)

    def _room_beyond(self, likelihood: Likelihood, values: Floats) -> None:
        """A continuous value censored at the bound that it cannot pass has probability 0."""
        law = likelihood.law
        lower, upper = zip(law.support(), (law.lower, law.upper), strict=True)
        for flag, edges in ((likelihood.left_censored, lower), (likelihood.censored, upper)):
            for edge in edges:
                if flag and edge and (bound := self._known(edge)) is not None:
                    self._require(
                        (values != bound) | (self.design.column(flag, self.rows) == 0),
                        likelihood.target,
                        likelihood.place,
                        f"a row censored at the bound {label(edge)} has nothing beyond it",
                        "Truncation says that values past the bound are never seen, and censoring that they are "
                        "recorded at it. Keep the one that is true.",
                    )

    def _bounds(self, law: Law, values: Floats) -> Iterator[tuple[Bools, str]]:
        strict = law.name in DISTRIBUTIONS and DISTRIBUTIONS[law.name].strict
        own_lower, own_upper = law.support()
        yield from self._edge(law, values, own_lower, np.greater if strict else np.greater_equal)
        yield from self._edge(law, values, own_upper, np.less if strict else np.less_equal)
        yield from self._edge(law, values, law.lower, np.greater_equal)
        yield from self._edge(law, values, law.upper, np.less_equal)
        if law.parts:
            everywhere = np.ones(len(values), dtype=bool)
            inside = [np.all([everywhere, *(good for good, _ in self._bounds(p, values))], axis=0) for p in law.parts]
            yield np.any(inside, axis=0), "it must be a value that the distribution can produce"

    def _edge(self, law: Law, values: Floats, edge: Expr | None, test: np.ufunc) -> Iterator[tuple[Bools, str]]:
        if edge and (bound := self._known(edge)) is not None:
            yield test(values, bound), f"a {law.name} response must be {_SIDES[test]} {label(edge)}"

    def _one_to_one(self, likelihood: Likelihood) -> None:
        """A root or a power has no density at 0, and a power loses the sign."""
        for node in walk(likelihood.target):
            is_power = isinstance(node, Call) and node.function in ("sqrt", "^")
            if is_power and likelihood.response in self.design.structure.facts(base := children(node)[0]).columns:
                values = self.design.column(base, self.rows)
                power = children(node)[-1]
                folds = isinstance(power, Number) and power.value.is_integer()  # a bin round 0 would fold onto itself
                good = values >= 0 if likelihood.law.discrete or (likelihood.binned and not folds) else values > 0
                shown = label(node)
                self._require(good, base, likelihood.place, f"{shown} gives a density only above 0")
