"""Statements to a structure: read the likelihoods and the priors, resolve their names and put all in order."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import field, replace
from graphlib import CycleError, TopologicalSorter

from bayeswf.core.errors import InputError, Place, listing, nearest
from bayeswf.core.records import record
from bayeswf.core.table import Table
from bayeswf.language.syntax import (
    Call,
    Expr,
    Name,
    Statement,
    Tilde,
    listed,
    names,
    substitute,
    unparse,
)
from bayeswf.models.statements.structure import composition, joint
from bayeswf.models.statements.structure.censoring import with_flags
from bayeswf.models.statements.structure.covariances import Covariance
from bayeswf.models.statements.structure.discrete import check_discrete
from bayeswf.models.statements.structure.laws import Law, read_law
from bayeswf.models.statements.structure.names import Names
from bayeswf.models.statements.structure.pooling import with_pooling
from bayeswf.models.statements.structure.priors import (
    confine_priors,
    cutpoints,
    defined_values,
    expand,
    prior_lines,
    priors_among,
)
from bayeswf.models.statements.structure.recursions import cut_circles, with_carried
from bayeswf.models.statements.structure.response import read_likelihood, split_censoring
from bayeswf.models.statements.structure.structure import Definition, Facts, Likelihood, Parameter, State, Structure
from bayeswf.models.statements.structure.trials import check_failures_unread, with_fixed_trials
from bayeswf.models.statements.structure.true_values import with_imputed
from bayeswf.models.statements.structure.vectors import (
    Vectors,
    declared_vectors,
    with_lists,
)
from bayeswf.models.statements.structure.views import with_views

MAX_NESTING = 120  # through definitions; deeper recursion would overflow Python's stack
MAX_LAGS = 500  # each different lag costs a pass over the rows


@record
class Source:
    """A model before any name is looked up. `derived` is text that spells names as the results do."""

    statements: tuple[Statement, ...]
    place: Place
    states: tuple[State, ...] = ()
    start: float | None = None
    derived: tuple[tuple[str, str, Place], ...] = ()
    covariances: Mapping[str, Covariance] = field(default_factory=dict)


def resolve(source: Source, table: Table) -> tuple[Structure, Names]:
    vectors = declared_vectors(prior_lines(source.statements, table))
    lines, steps, marginals = _one_response_each(source.statements, table, vectors)
    likelihoods, categories = _likelihoods(replace(source, statements=lines), table, vectors)
    likelihoods = [replace(each, marginal=marginals.get(each.response)) for each in likelihoods]
    statements = confine_priors(source.statements, table, vectors)
    vectors |= cutpoints(likelihoods, prior_lines(statements, table))
    pieces = [*expand(statements, table, vectors), *steps]
    likelihoods = [replace(each, law=with_lists(each.law, vectors, each.place)) for each in likelihoods]
    derived = [Definition(name, (), Name(name), place) for name, _, place in source.derived]
    declared = _declare([*pieces, *source.states, *derived], table, vectors)
    mentioned = _mentioned(source).intersection(table.columns)
    lookup = Names(table, declared, categories, bool(source.states), mentioned, vectors)
    pieces = [_resolve_piece(piece, lookup) for piece in pieces]
    pieces += [Definition(name, (), lookup.reported(text, place), place) for name, text, place in source.derived]
    pieces, carried = cut_circles(pieces)
    ordered = _in_order(pieces)
    defined = {piece.name: piece.value for piece in ordered if isinstance(piece, Definition)}
    unscored = tuple(_resolve_likelihood(each, lookup) for each in likelihoods if not each.scored)
    likelihoods = [each for each in likelihoods if each.scored]
    responses = [each.response for each in likelihoods]
    structure = Structure(
        statements,
        {piece.name: piece for piece in ordered if isinstance(piece, Parameter)},
        {piece.name: piece for piece in ordered if isinstance(piece, Definition)},
        tuple(with_fixed_trials(_resolve_likelihood(each, lookup), defined, responses, table) for each in likelihoods),
        {state.name: _resolve_state(state, lookup) for state in source.states},
        source.start,
        categories,
        covariances=source.covariances,
        unscored=unscored,
    )
    structure = with_views(with_carried(structure, carried))
    for definition in structure.definitions.values():  # in order, so that no recursion runs deep
        facts = structure.facts(Name(definition.name))
        if facts.depth > MAX_NESTING and not definition.hidden:
            raise InputError(f"'{definition.name}' is nested more than {MAX_NESTING} deep.", definition.place)
        _check_lags(facts, definition.place)
    _check_lags(structure.overall, source.place)
    _check_not_meant_as_priors(structure)
    check_discrete(structure)
    structure = replace(structure, likelihoods=_likelihoods_in_order(structure))
    check_failures_unread(structure)
    return with_imputed(with_pooling(with_flags(structure, table))), lookup


def _mentioned(source: Source) -> frozenset[str]:
    written = [expr for state in source.states for expr in (state.initial, state.rate)]
    for line in source.statements:
        written += [*line.targets, line.law] if isinstance(line, Tilde) else [line.target, line.value]
    return frozenset(name for expr in written for name in names(expr))


def _check_lags(facts: Facts, place: Place) -> None:
    if len(facts.steps) > MAX_LAGS:
        raise InputError(f"The model reads more than {MAX_LAGS} different lags.", place, "Use fewer.")


def _check_not_meant_as_priors(structure: Structure) -> None:
    """`mu ~ normal(0, 1)` is a likelihood if the data happen to have a column `mu`."""
    laws = [each.law for each in structure.likelihoods] + [each.law for each in structure.parameters.values()]
    used = structure.facts(*(expr for law in laws for expr in law.expressions()))
    for each in structure.likelihoods:
        own = structure.facts(*each.law.expressions())
        if each.response in used.current and not (own.unknowns or each.among) and each.response not in own.current:
            raise InputError(
                f"'{each.response}' is a column of the data, so this line is a likelihood, yet it has no parameter.",
                each.place,
                "If it is meant as a prior, give the parameter a name that no column has.",
            )


def _one_response_each(
    statements: Sequence[Statement], table: Table, vectors: Vectors
) -> tuple[tuple[Statement, ...], list[Definition], dict[str, Law]]:
    """Jointly normal responses as a chain of conditionals, with its hidden steps, and each response's own law."""
    lines, steps, marginals = list[Statement](), [], {}
    for line, is_prior in zip(statements, priors_among(statements, table), strict=True):
        if is_prior or not isinstance(line, Tilde) or len(line.targets) == 1:
            lines.append(line)
            continue
        written, keywords = split_censoring(line.law)
        if keywords.keys() - {"weights"}:
            raise InputError("multi_normal() cannot be censored.", line.place)
        law = with_lists(read_law(written, line.place), vectors, line.place)
        step, chain = joint.responses(line, law)
        steps.append(step)
        for each, mean, sd in zip(chain, listed(law.args[0]), listed(law.args[1]), strict=True):
            assert isinstance(each.law, Call)
            lines.append(replace(each, law=replace(each.law, keywords=tuple(keywords.items()))))
            marginals[next(name for name in names(each.targets[0]) if name in table)] = Law("normal", (mean, sd))
    return tuple(lines), steps, marginals


def _likelihoods(source: Source, table: Table, vectors: Vectors) -> tuple[list[Likelihood], dict[str, tuple[str, ...]]]:
    found: dict[str, Likelihood] = {}
    categories: dict[str, tuple[str, ...]] = {}
    defined = defined_values(source.statements)
    for statement, is_prior in zip(source.statements, priors_among(source.statements, table), strict=True):
        if isinstance(statement, Tilde) and not is_prior:
            target = substitute(statement.targets[0], defined)
            if isinstance(statement.targets[0], Name) and not any(name in table for name in names(target)):
                raise InputError(
                    f"'{unparse(statement.targets[0])}' is both defined and given a prior.",
                    statement.place,
                    "Keep one.",
                )
            if composition.is_composition(statement):
                written = composition.read_composition(statement, table, vectors)
            else:
                likelihood, labels = read_likelihood(statement, target, table, vectors)
                written = [likelihood]
                categories |= {likelihood.response: labels} if labels else {}
            for each in written:
                _check_beside(each, found)
                found[each.response] = each
    if not any(each.scored for each in found.values()):
        last = next((line for line in reversed(source.statements) if isinstance(line, Tilde)), None)
        raise InputError(
            "The model has no likelihood: nothing on the left of a ~ is a column of the data.",
            last.place if last else source.place,
            nearest(unparse(last.targets[0]), table.columns) if last else "Add one, such as y ~ normal(mu, sigma).",
        )
    return list(found.values()), categories


def _check_beside(likelihood: Likelihood, others: Mapping[str, Likelihood]) -> None:
    if likelihood.response in others:
        raise InputError(f"'{likelihood.response}' has two likelihoods.", likelihood.place, "Keep one.")
    if len({each.weights for each in (likelihood, *others.values()) if each.scored}) > 1:
        cause = "A weight repeats a whole row, so all the likelihoods must have the same."
        raise InputError(cause, likelihood.place, "Give each the same weights=.")


def _declare(
    pieces: Sequence[Parameter | Definition | State], table: Table, vectors: Vectors
) -> dict[str, tuple[Expr, ...]]:
    declared: dict[str, tuple[Expr, ...]] = {}
    for piece in pieces:
        if piece.name in declared or piece.name in vectors:
            raise InputError(f"'{piece.name}' is declared twice.", piece.place, "Keep one, or rename the other.")
        if piece.name in table and not isinstance(piece, Parameter):
            raise InputError(f"'{piece.name}' is already a column of the data.", piece.place, "Choose another name.")
        declared[piece.name] = () if isinstance(piece, State) else piece.index
    return declared


def _resolve_piece(piece: Parameter | Definition, lookup: Names) -> Parameter | Definition:
    index = lookup.index(piece.index, piece.place)
    if isinstance(piece, Parameter):
        return replace(piece, index=index, law=lookup.law(piece.law, piece.place))
    if piece.function:
        arguments = tuple(lookup.resolve(each, piece.place) for each in listed(piece.value))
        return replace(piece, index=index, value=Call("[]", arguments))
    return replace(piece, index=index, value=lookup.resolve(piece.value, piece.place))


def _resolve_likelihood(likelihood: Likelihood, lookup: Names) -> Likelihood:
    place = likelihood.place
    if likelihood.among:
        return composition.as_step(replace(likelihood, law=lookup.law(likelihood.law, place)))
    return replace(
        likelihood,
        target=lookup.resolve(likelihood.target, place),
        law=lookup.law(likelihood.law, place),
        marginal=likelihood.marginal and lookup.law(likelihood.marginal, place),
        censored=likelihood.censored and lookup.resolve(likelihood.censored, place),
        left_censored=likelihood.left_censored and lookup.resolve(likelihood.left_censored, place),
        interval_end=likelihood.interval_end and lookup.resolve(likelihood.interval_end, place),
    )


def _resolve_state(state: State, lookup: Names) -> State:
    for column in state.doses:
        lookup.table.numbers(column, state.place)
    initial, rate = (lookup.resolve(expr, state.place) for expr in (state.initial, state.rate))
    return replace(state, initial=initial, rate=rate)


def _sorted(needs: Mapping[str, Collection[str]], places: Mapping[str, Place], remedy: str) -> list[str]:
    """The names in their given order, except that each comes after those it needs."""
    try:
        rank: dict[str, int] = {}
        positions = {name: position * len(needs) for position, name in enumerate(needs)}
        for name in TopologicalSorter(
            {key: [n for n in value if n in needs] for key, value in needs.items()}
        ).static_order():
            rank[name] = max([positions[name], *(rank[other] + 1 for other in needs[name] if other in needs)])
    except CycleError as error:
        cycle = list(dict.fromkeys(error.args[1]))
        cause = f"{listing(cycle, 10)} depend on each other." if len(cycle) > 1 else f"'{cycle[0]}' depends on itself."
        raise InputError(cause, places[cycle[0]], remedy) from None
    return sorted(needs, key=rank.__getitem__)


def _in_order(pieces: joint.Pieces) -> joint.Pieces:
    def needs(piece: Parameter | Definition) -> list[str]:
        own = piece.law.expressions() if isinstance(piece, Parameter) else [piece.value]
        return [name for expr in (*piece.index, *own) for name in names(expr)]

    by_name = {piece.name: piece for piece in pieces}
    places = {piece.name: piece.place for piece in pieces}
    remedy = "The order of lines does not matter, so a definition can use itself only as lag(name, 1, fill=0)."
    return [by_name[name] for name in _sorted({piece.name: needs(piece) for piece in pieces}, places, remedy)]


def _likelihoods_in_order(structure: Structure) -> tuple[Likelihood, ...]:
    by_name = {each.response: each for each in structure.likelihoods}
    needs = {
        name: structure.facts(*each.law.expressions()).current | (structure.facts(each.target).current - {name})
        for name, each in by_name.items()
    }
    places = {name: each.place for name, each in by_name.items()}
    remedy = "A response cannot help to predict itself. For an earlier row's value, use lag()."
    return tuple(by_name[name] for name in _sorted(needs, places, remedy))
