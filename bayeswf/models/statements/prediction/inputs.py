"""The columns that a prediction reads, and whether their values suit the model."""

from collections.abc import Iterator
from dataclasses import replace

from bayeswf.core.arrays import Floats
from bayeswf.core.table import Table
from bayeswf.language.distributions import DISTRIBUTIONS, template
from bayeswf.language.syntax import Call, Expr, Name, children, walk
from bayeswf.models.statements.prediction.groups import is_pooled
from bayeswf.models.statements.structure.structure import Likelihood, Structure, index_columns, without_contrast
from bayeswf.models.statements.structure.support import Support


def needed_columns(structure: Structure, table: Table) -> list[str]:
    """What a prediction reads: not the responses, their censoring flags, or what only feeds a reported quantity.

    Successes are read where, with the failures, they give the number of trials.
    """
    facts = structure.facts(*(expr for expr, _ in predictive_part(structure, set()).density_expressions()))
    read = sorted(facts.columns.difference(structure.responses) | facts.recorded)
    ordering = [table.series, table.time] if structure.states or structure.overall.reach else []
    return list(dict.fromkeys([*filter(None, ordering), *read, *structure.dose_columns]))


def mean_columns(structure: Structure) -> frozenset[str]:
    """Those that the responses' means read, directly or through a parameter or state."""
    part = structure.uncensored
    pending = [expr for each in part.likelihoods for expr in _mean_expressions(each)]
    if not part.facts(*pending).columns.isdisjoint(part.responses):  # then the noise in one response moves another
        return part.overall.read
    columns, seen = set(part.dose_columns), set[str]()
    while pending:
        facts = part.facts(pending.pop())
        columns |= facts.columns | facts.recorded
        for name in facts.unknowns - seen:
            seen.add(name)
            if state := part.states.get(name):
                pending += [state.initial, state.rate]
            elif parameter := part.parameters.get(name):
                pending += [*index_columns(parameter.index), *parameter.law.expressions()]
    return frozenset(columns)


def _mean_expressions(likelihood: Likelihood) -> list[Expr]:
    """A transform, a bound or a mixture may bring any argument into the mean."""
    law = likelihood.law
    if law.name not in DISTRIBUTIONS or law.lower or law.upper or likelihood.target != Name(likelihood.response):
        return [*law.expressions(), *_transform_parts(likelihood)]
    row = DISTRIBUTIONS[law.name]
    return [template(row.mean, dict(zip(row.arguments, law.args, strict=True)))]


def _transform_parts(likelihood: Likelihood) -> list[Expr]:
    return [node for node in walk(likelihood.target) if isinstance(node, Name) and node.id != likelihood.response]


def group_columns(structure: Structure) -> frozenset[str]:
    """The columns that index pooled effects, and no others."""
    pooled, others = set[str](), set[str]()
    for name, parameter in structure.parameters.items():
        for item in parameter.index:
            found = pooled if is_pooled(structure, name) and item is without_contrast(item) else others
            found.update(structure.facts(item).read)
    for expr, _ in structure.expressions():
        comparisons = (node for node in walk(expr) if isinstance(node, Call) and node.function == "is")
        others.update(structure.facts(*comparisons).read)
    return frozenset(pooled - others)


def offset_columns(structure: Structure) -> frozenset[str]:
    """The columns that no parameter scales or shifts on their own account: exposures, and numbers of trials."""
    fixed, scaled, seen = set[str](), set[str](), set[Expr]()
    pending = [expr for each in structure.likelihoods for expr in each.law.args]
    while pending:
        if (expr := pending.pop()) in seen:
            continue
        seen.add(expr)
        facts = structure.facts(expr)
        has_coefficient = isinstance(expr, Call) and expr.function == "*"  # though a known one, as in 0.8 * x
        if not facts.unknowns and not has_coefficient:
            fixed |= facts.columns | facts.recorded
        elif isinstance(expr, Name) and expr.id in structure.definitions:
            pending.append(structure.definitions[expr.id].value)
        elif isinstance(expr, Call) and _passes_offsets_on(structure, expr):
            pending += children(expr)
        else:
            scaled |= facts.columns
    return frozenset(fixed - scaled)


def _passes_offsets_on(structure: Structure, call: Call) -> bool:
    """A sum, a link, and a product with a rate that is itself a regression, as in `years * exp(a + b * x)`."""
    if call.function == "*":
        rates = [arg for arg in call.args if structure.facts(arg).unknowns]
        return len(rates) == 1 and isinstance(rates[0], Call) and rates[0].function == "exp"
    return call.function in ("+", "-", "[]") or len(call.args) == 1


def predictive_part(structure: Structure, columns: set[str]) -> Structure:
    """The model without its censoring, and with only the definitions that the density or these columns can serve."""
    part = structure.uncensored
    columns = columns | part.facts(*(expr for expr, _ in part.density_expressions())).columns
    served = {name: d for name, d in part.definitions.items() if part.facts(d.value).columns <= columns}
    unindexed = {name: replace(d, index=()) for name, d in served.items() if part.facts(*d.index).columns - columns}
    return replace(part, definitions=served | unindexed)


def lagged_responses(structure: Structure) -> frozenset[str]:
    lags = [lag for expr, _ in structure.expressions() for lag in _lags(expr)]
    return frozenset(structure.facts(*lags).columns).intersection(structure.responses)


def _lags(expr: Expr) -> Iterator[Call]:
    return (node for node in walk(expr) if isinstance(node, Call) and node.function == "lag")


class InputSupport(Support):
    """The checks of a fit, on rows whose responses are yet to be simulated."""

    def check_all(self) -> None:
        structure = self.design.structure
        for expr, place in structure.expressions():
            for source in (expr, *(lag.args[0] for lag in _lags(expr))):
                for part, may_be_infinite in self._known_parts(source):
                    self._finite(part, place, may_be_infinite)
        self.check(responses=False)

    def _is_data(self, *expressions: Expr) -> bool:
        return super()._is_data(*expressions) and not any(map(self._reads_response, expressions))

    def _reads_response(self, expr: Expr) -> bool:
        structure = self.design.structure
        return not structure.facts(expr).columns.isdisjoint(structure.responses)

    def _known(self, expr: Expr | None) -> Floats | None:
        return None if expr is None or self._reads_response(expr) else super()._known(expr)
