"""Holding `log_lik` against the density that is sampled, and against the scale of the response.

It is written by hand beside the model, so it may have another formula. If it has the same, it may still be a density
of something else than the response, such as its log, or lack a constant. Either would shift every comparison.
"""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import Floats, thinned
from bayeswf.core.errors import InputError
from bayeswf.core.table import Column
from bayeswf.models.response import ResponseScale
from bayeswf.models.stan import syntax
from bayeswf.models.stan.line_integral import ROUNDS_OFF, log_integral
from bayeswf.models.stan.program import Program
from bayeswf.models.stan.scope import Scope
from bayeswf.models.stan.variants import LOG_LIK

ROUNDING = 1e-9  # of the size of the terms
SOLVER_ERROR = 1e-4  # the same, where a solver gives the model and the generated quantities slightly different answers
UNIT_MASS = 0.01  # in the log of a row's integral, which the quadrature gets far nearer than this
ROWS_TRIED = 6  # a censored row's score is no density, so one row that integrates to 1 is enough
MOST_COUNTED = 2000  # values of a count, beyond the largest observed, over which its probabilities are summed
_ATOMS = ((), (0.0,), (1.0,), (0.0, 1.0))  # of each mass that `_integrated` gives
_SOLVER = re.compile(r"\b(ode_|integrate_|algebra_solver|solve_|dae)")

# Maps from the line to each range that a response may have, with the log of their slopes.
_RANGES: tuple[Callable[[Floats], tuple[Floats, Floats]], ...] = (
    lambda u: (u, np.zeros_like(u)),
    lambda u: (np.exp(u), u),
    lambda u: (1 / (1 + np.exp(-u)), -np.logaddexp(0, u) - np.logaddexp(0, -u)),
)


def excess_of_scores(scope: Scope) -> float:
    """By how much the fitted rows' log_lik exceeds the model block's likelihood. Refuses one that is no constant."""
    program, points = scope.program, scope.fitted_probes
    assert program.log_lik
    scores = scope.whole_view(program.log_lik, scope.fitted).generate(scope.probes)[0]
    place = program.source.place(program.generated[LOG_LIK].start)
    if np.isnan(scores).any():
        said = scope.narrow(program.log_lik.text).complaint(points[:, np.isnan(scores).any(axis=0).argmax()])
        cause = said or f"element {np.isnan(scores).any(axis=1).argmax() + 1} is never set, or is not a number"
        raise InputError(f"log_lik is undefined where the model is not: {cause}", place, "Give every row its score.")
    whole, prior = (scope.narrow(text).log_density(points) for text in (program.whole_density, program.prior_density))
    excess = scores.sum(axis=0) - (whole - prior)
    tolerance = _tolerance(program, np.abs(scores).sum(axis=0) + np.abs(prior))
    if (np.abs(excess) <= tolerance).all() or _adds_up_by_rows(scope, scores, whole, tolerance):
        return 0.0
    if np.ptp(excess) <= tolerance.max():
        return float(excess[tolerance.argmin()])
    lines = [program.source.place(term.statement.start).line for term in program.likelihood]
    where = f" (line {', '.join(map(str, lines))})" if lines else ""
    raise InputError(
        f"log_lik is not the likelihood of the model block{where}: at one set of parameters it sums to "
        f"{scores[:, 0].sum():.8g}, where the model has {(whole - prior)[0]:.8g}. Its scores would be wrong.",
        place,
        "Give log_lik the same distribution and arguments, with any truncation, censoring or weights.",
    )


def _tolerance(program: Program, size: Floats) -> Floats:
    return (1 + size) * (SOLVER_ERROR if _SOLVER.search(program.flow.text) else ROUNDING)


def _adds_up_by_rows(scope: Scope, scores: Floats, whole: Floats, tolerance: Floats) -> bool:
    """Whether the density loses just the scores of the rows that are taken from the data.

    This clears a program whose priors and likelihood cannot be told apart, as when one function adds them both.
    """
    if scope.feed.fixed is not None or len(scope.fitted) < 2:
        return False
    for kept in np.array_split(np.arange(len(scope.fitted)), 2):
        try:
            part = scope.program.instance(scope.program.whole_density, scope.feed.sheet(scope.fitted[kept]).data)
        except InputError:
            return False
        if part.size != len(scope.fitted_probes):
            return False
        lost = whole - part.log_density(scope.fitted_probes)
        if not (np.abs(lost - np.delete(scores, kept, axis=0).sum(axis=0)) <= tolerance).all():
            return False
    return True


def is_standard(program: Program) -> bool:
    """Whether the likelihood is made of Stan's own distributions of the response variables as they were given.

    It is not if another input reads the response too, unless that is a number of trials.
    """
    flow, weight = program.flow, common_weight(program)
    has_trials = any("binomial" in law.family for term in program.likelihood for law in term.laws)
    others = [flow.data[name] for name in program.responses if name not in flow.observed]
    if any(not (has_trials and each.kind == "int") for each in others):
        return False
    for term in program.likelihood:
        is_cdf = any(call.function.endswith("cdf") for call in syntax.calls_in(term.statement.text))
        variates = {syntax.without_indices(law.variate).strip() for law in term.laws}
        is_own = any(flow.defines(law.family) for law in term.laws)
        if is_own or not (term.laws or is_cdf) or not variates <= set(program.responses):
            return False
        if term.statement.target == "target" and not (is_cdf or weight or _is_one_density(term.statement.value)):
            return False
    return bool(program.likelihood)


def _is_one_density(value: str) -> bool:
    """Or a mixture of two that is normalised by its form. Any other arithmetic may change the integral."""
    call = next(syntax.calls_in(value), None)
    if call is None or (call.start, call.end) != (0, len(value)):
        return False
    if call.function == "log_mix":
        return all(map(_is_one_density, call.arguments[1:]))
    return call.function.endswith(("pdf", "pmf"))


def common_weight(program: Program) -> str:
    """Any factor by which every term of the likelihood is multiplied, as in `target += w[n] * normal_lpdf(...)`."""
    weights = set()
    for term in program.likelihood:
        value = term.statement.value
        plain = [factor for factor in syntax.split(value, "*") if not re.search(r"(pdf|pmf|cdf)\s*\(", factor)]
        is_product = len(syntax.split(value, "+-")) == 1 and len(plain) == len(syntax.split(value, "*")) - 1
        weights.add(" * ".join(plain) if is_product else "")
    return weights.pop() if len(weights) == 1 else ""


def log_mass_of_scores(scope: Scope, scale: ResponseScale) -> float:
    """The log of what a row's score, with the response's Jacobian, integrates to over the response.

    It is 0 if any row that was tried gives 1, and NaN if none could be integrated.
    """
    found = []
    for row in thinned(scope.fitted, ROWS_TRIED).tolist():
        masses = _summed(scope, scale, row) if scope.program.is_discrete else _integrated(scope, scale, row)
        if (np.abs(masses) < UNIT_MASS).any():
            return 0.0
        found += masses[np.isfinite(masses)][:1].tolist()
    if scope.program.is_discrete:  # a sum that falls short may only have stopped too soon
        found = [mass for mass in found if mass > 0]
    return found[0] if found else np.nan


def atoms_of_scores(scope: Scope, scale: ResponseScale) -> set[float] | None:
    """Which of 0 and 1 must have a probability of their own for a row's score to integrate to 1. None if none does."""
    needed = []
    for row in thinned(scope.fitted, ROWS_TRIED).tolist():
        if (is_whole := np.abs(_integrated(scope, scale, row)) < UNIT_MASS).any():
            needed.append(_ATOMS[is_whole.argmax()])
    return set[float]().union(*needed) if needed else None


def _scores_at(scope: Scope, scale: ResponseScale, row: int, values: Floats) -> Floats:
    """The row's log density, on the raw scale, if its response had each of these values. NaN if Stan rejects any."""
    assert scope.program.log_lik
    table, observed = scope.feed.table, scope.feed.table.numbers(scale.column)
    cells = scope.feed.cells(np.array([row]), lambda at: np.where(at[:, None] == row, values, observed[at, None]))
    try:
        view = scope.copies(scope.program.log_lik, row, cells)
    except InputError:
        return np.full(len(values), np.nan)
    scores = view.generate(scope.probes[view.source, :1])[0, :, 0]
    if scope.program.is_discrete:
        return scores
    needed = {name: table.column(name) for name in scale.columns(table)}
    copies = replace(table, columns=needed).take(np.full(len(values), row))
    return scores + scale.log_jacobian(copies.with_columns({scale.column: Column(values)}), np.arange(len(values)))


@np.errstate(all="ignore")
def _integrated(scope: Scope, scale: ResponseScale, row: int) -> Floats:
    """Over each range, and then with a mass of its own at 0, or at 0 and 1, as in a hurdle model."""

    def over(kind: int, u: Floats) -> Floats:
        usable = np.abs(u) <= (2 * ROUNDS_OFF, ROUNDS_OFF + 5)[kind - 1] if kind else np.ones(len(u), dtype=bool)
        (values, log_slopes), found = _RANGES[kind](u[usable]), np.full(len(u), -np.inf)
        found[usable] = _scores_at(scope, scale, row, values) + log_slopes if usable.any() else 0
        return found

    for kind in range(len(_RANGES)):
        if np.isfinite(mass := log_integral(lambda u, kind=kind: over(kind, u))):  # type: ignore[misc]
            if abs(mass) < UNIT_MASS:
                return np.array([mass])
            zero, one = (_scores_at(scope, scale, row, np.array([end]))[0] for end in (0.0, 1.0))
            return np.logaddexp(mass, [-np.inf, zero, one, np.logaddexp(zero, one)])
    return np.full(1, np.nan)


@np.errstate(all="ignore")
def _summed(scope: Scope, scale: ResponseScale, row: int) -> Floats:
    """Over the observed range, which suits categories, and over a long one from 0, which suits counts."""
    observed = scope.feed.table.numbers(scale.column)[scope.fitted]
    low, high = observed.min(), min(observed.max(), observed.min() + MOST_COUNTED)
    ranges = np.arange(low, high + 1), np.arange(MOST_COUNTED + min(high, MOST_COUNTED), dtype=float)
    return np.array([np.logaddexp.reduce(_scores_at(scope, scale, row, values)) for values in ranges[::-1]])
