"""Tell priors from likelihoods, keep each to the range that its use asks, and expand it into scalar parameters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress

from bayeswf.core.errors import InputError, Place
from bayeswf.core.table import Table
from bayeswf.language.distributions import Domain
from bayeswf.language.syntax import (
    Define,
    Expr,
    Name,
    Statement,
    Tilde,
    listed,
    names,
    unparse,
)
from bayeswf.models.statements.structure import joint
from bayeswf.models.statements.structure.laws import (
    CUMULATIVE,
    FIELDS,
    ORDINAL,
    Law,
    confined,
    read_law,
    refuse_ordered,
)
from bayeswf.models.statements.structure.response import split_censoring
from bayeswf.models.statements.structure.structure import Definition, Likelihood, Parameter, without_contrast
from bayeswf.models.statements.structure.vectors import (
    Vector,
    Vectors,
    has_range,
    pieces_of,
    with_lists,
)

MAX_PIECES = 10_000  # each is compiled on its own


def priors_among(statements: Sequence[Statement], table: Table) -> list[bool]:
    """For each statement, whether it is a prior."""
    defined = defined_values(statements)

    def is_prior(line: Tilde) -> bool:
        head = line.targets[0]
        is_new = isinstance(head, Name) and head.id not in table and head.id not in defined
        return is_new or line.key is not None or (len(line.targets) > 1 and not joint.is_of_responses(line, table))

    return [isinstance(line, Tilde) and is_prior(line) for line in statements]


def prior_lines(statements: Sequence[Statement], table: Table) -> list[Tilde]:
    return [line for line in compress(statements, priors_among(statements, table)) if isinstance(line, Tilde)]


def defined_values(statements: Sequence[Statement]) -> dict[str, Expr]:
    return {line.target.id: line.value for line in statements if isinstance(line, Define)}


def _domains(law: Law) -> Iterator[tuple[Expr, Domain]]:
    yield from ((item, domain) for _, arg, domain in law.domains() for item in listed(arg))
    if law.name == "multi_normal":
        yield from ((sd, "positive") for sd in listed(law.args[1]))
        yield from ((correlation, "correlation") for correlation in listed(law.args[2]))


def confine_priors(statements: Sequence[Statement], table: Table, vectors: Vectors) -> tuple[Statement, ...]:
    """Truncate the prior of each parameter that serves as a scale or a probability."""
    laws = [read_law(split_censoring(line.law)[0], line.place) for line in statements if isinstance(line, Tilde)]
    uses: dict[str, dict[Domain, list[Name]]] = {}
    for law in laws:
        for arg, domain in _domains(law):
            if isinstance(arg, Name):
                uses.setdefault(arg.id, {}).setdefault(domain, []).append(arg)

    def confine(line: Statement, is_prior: bool) -> Statement:
        if isinstance(line, Tilde) and isinstance(head := line.targets[0], Name) and is_prior:
            for domain, written in uses.get(head.id, {}).items():
                law = confined(line.law, domain, line.place)
                if law != line.law and head.id in vectors:
                    _check_used_alike(vectors[head.id], written, domain, line.place)
                line = replace(line, law=law)
        return line

    return tuple(map(confine, statements, priors_among(statements, table)))


def _check_used_alike(vector: Vector, uses: Sequence[Name], domain: Domain, place: Place) -> None:
    """One prior serves all the elements, so it cannot be truncated for some of them."""
    if any(names(item) for written in uses for item in written.index):  # as in sigma[c], which may be any of them
        return
    used = {element.id for written in uses for element in vector.picked(written, place)}
    if len(used) < vector.size:
        raise InputError(
            f"{min(used)} is used as a {domain} value, which its prior and the rest of '{vector.name}' need not be.",
            place,
            "Give it a name and a prior of its own, or bound the whole vector with lower= and upper=.",
        )


def cutpoints(likelihoods: Sequence[Likelihood], priors: Sequence[Tilde]) -> dict[str, Vector]:
    """A parameter that stands alone as the cutpoints is a vector, as long as the response's categories ask."""
    alone = {line.targets[0] for line in priors if len(line.targets) == 1}
    found = {}
    for each in likelihoods:
        if each.law.name in ORDINAL and isinstance(cut := each.law.args[1], Name) and cut in alone and not cut.index:
            found[cut.id] = Vector(cut.id, len(each.outcomes) - 1, ordered=each.law.name in CUMULATIVE, implied=True)
    return found


def expand(statements: Sequence[Statement], table: Table, vectors: Vectors) -> joint.Pieces:
    priors = prior_lines(statements, table)
    unknown = {name for line in priors for target in line.targets for name in names(target)[:1]}
    unknown = _with_dependants(unknown, defined_values(statements))
    pieces: joint.Pieces = []
    for line in priors:
        top = line.default or not unknown.intersection(names(line.law))
        for piece in _prior(line, vectors):
            is_top = isinstance(piece, Parameter) and top and not _is_always_pooled(piece)
            pieces.append(replace(piece, top_level=is_top) if isinstance(piece, Parameter) else piece)
        if len(pieces) > MAX_PIECES:
            cause = f"The priors expand to more than {MAX_PIECES:,} named quantities."
            raise InputError(cause, line.place, "Use indices, or fewer correlated effects.")
    defines = (line for line in statements if isinstance(line, Define))
    pieces += [Definition(line.target.id, line.target.index, line.value, line.place, line.hidden) for line in defines]
    return pieces


def _is_always_pooled(parameter: Parameter) -> bool:
    return parameter.law.name in FIELDS or (parameter.law.discrete and bool(parameter.index))


def _with_dependants(roots: set[str], defined: Mapping[str, Expr]) -> set[str]:
    users: dict[str, list[str]] = {}
    for name, value in defined.items():
        for used in names(value):
            users.setdefault(used, []).append(name)
    found, pending = set(roots), list(roots)
    while pending:
        pending += (fresh := set(users.get(pending.pop(), ())) - found)
        found |= fresh
    return found


def _prior(line: Tilde, vectors: Vectors) -> Sequence[Parameter | Definition]:
    law = with_lists(read_law(line.law, line.place), vectors, line.place)
    targets = [target for target in line.targets if isinstance(target, Name)]
    if len(targets) < len(line.targets):
        raise InputError("Only names can share a prior.", line.place)
    if law.atoms or law.name in ("multinomial", "multinomial_logit", "dirichlet_logit"):
        cause = f"'{targets[0].id}' is not a column of the data, and this distribution is for responses only."
        raise InputError(cause, line.place, "Check the spelling. For several columns, write cbind(a, b, c) ~ ...")
    if law.name in ("lkj", "multi_normal"):
        refuse_ordered(law, line.place)
        scalars = [each for target in targets for each in _scalars(target, vectors)]
        return (joint.lkj if law.name == "lkj" else joint.multi_normal)(scalars, law, line.place)
    if law.discrete and law.ordered:
        remedy = "Give each a name, and bound it by the one before, as in k2 ~ discrete_uniform(k1 + 1, 50)."
        raise InputError("ordered=true cannot sort discrete parameters, which may be equal.", line.place, remedy)
    return [piece for target in targets for piece in _independent(target, law, vectors, line.place)]


def _is_vector(target: Name, vectors: Vectors) -> bool:
    return target.id in vectors and (has_range(target) or vectors[target.id].implied)


def _scalars(target: Name, vectors: Vectors) -> Sequence[Name]:
    return vectors[target.id].elements if _is_vector(target, vectors) else [target]


def _check_field_index(target: Name, law: Law, place: Place) -> None:
    is_plain = all(item is without_contrast(item) for item in target.index) and not has_range(target)
    if not (target.index and is_plain) or (law.name == "known_covariance" and len(target.index) > 1):
        column = {"gp": "x", "known_covariance": "species"}.get(law.name, "year")
        cause = f"{law.name}() gives a value to each level of a column, and '{unparse(target)}' is not so indexed."
        raise InputError(cause, place, f"Write {target.id}[{column}] ~ {law.name}(...).")


def _independent(target: Name, law: Law, vectors: Vectors, place: Place) -> Sequence[Parameter | Definition]:
    if law.name in FIELDS:
        _check_field_index(target, law, place)
    if _is_vector(target, vectors):
        return pieces_of(vectors[target.id], law, place)
    refuse_ordered(law, place)
    if law.name == "dirichlet":
        cause = f"dirichlet() is the prior of a vector, and '{unparse(target)}' is not one."
        raise InputError(cause, place, f"Give its length, as in {target.id}[1:3] ~ dirichlet(1).")
    return [Parameter(target.id, target.index, law, place)]
