"""The integral of a program's priors, which Stan leaves as it falls: a declared bound cuts a prior and adds nothing.

Parameters are integrated out one at a time, children first. Each integral must be the same whatever the parameters that
remain; the normalised model is then the program's, less the sum of their logs. Otherwise there is no answer.
"""

import re
from collections.abc import Collection
from dataclasses import field

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.stan import syntax, variants
from bayeswf.models.stan.conditional import Conditional, linked_sets
from bayeswf.models.stan.flow import Term
from bayeswf.models.stan.layout import ELEMENTWISE
from bayeswf.models.stan.line_integral import log_integral
from bayeswf.models.stan.runtime import Instance
from bayeswf.models.stan.scope import Scope

SAME_MASS = 1e-3  # in the log, between two values of the other parameters
SLOPE_STEP = 1e-4
TRIED = (-2.3, 0.7, 3.1)  # elements whose priors agree at these values are taken to have one prior

# The distributions that integrate to 1 over the whole of a type that is not elementwise.
_NATIVE = {
    "simplex": ("dirichlet",),
    "corr_matrix": ("lkj_corr",),
    "cholesky_factor_corr": ("lkj_corr_cholesky",),
    "cov_matrix": ("wishart", "inv_wishart"),
    "cholesky_factor_cov": ("wishart_cholesky", "inv_wishart_cholesky"),
}


@record
class PriorMass:
    """`log_value` holds only where there are no `faults`, which say by parameter what stands in the way."""

    log_value: float = 0.0
    faults: dict[str, str] = field(default_factory=dict)


def prior_mass(scope: Scope, from_response: Collection[str]) -> PriorMass:
    """For the fitted rows. `from_response` are the data that are computed from the response."""
    program, flow = scope.program, scope.program.flow
    names = list(scope.fitted_layout.blocks)
    reached = {name: flow.reached_from([name]) for name in names}
    if faults := _evident_faults(scope, from_response):
        return PriorMass(faults=faults)
    left, total = list(program.priors), 0.0
    while names:
        reading = {name: [term for term in left if flow.reads(term.statement) & reached[name]] for name in names}
        names.sort(key=lambda name: sum(not _is_about(scope, term, reached[name]) for term in reading[name]))
        faults = {}
        for name in names:
            mass = _mass_of(scope, name, reading[name])
            if not isinstance(mass, str):
                break
            faults[name] = mass
        else:
            own = {name: fault for name, fault in faults.items() if not reading[name]}
            return PriorMass(faults=own or dict([next(iter(faults.items()))]))
        total, left = total + mass, [term for term in left if term not in reading[name]]
        names.remove(name)
    constants = _instance(scope, left).log_density(scope.fitted_probes) - _instance(scope, []).log_density(
        scope.fitted_probes
    )
    return PriorMass(total + float(constants[0]))


def _is_about(scope: Scope, term: Term, names: set[str]) -> bool:
    return not term.laws or any(scope.program.flow.variate_names(law) & names for law in term.laws)


def _evident_faults(scope: Scope, from_response: Collection[str]) -> dict[str, str]:
    program, flow, faults = scope.program, scope.program.flow, {}
    learnt = flow.reached_from([*from_response, *program.responses])
    for name, declared in flow.parameters.items():
        bounds = flow.names(declared.bounds) if re.search("lower|upper", declared.bounds) else set()
        if bounds & flow.varying:
            faults[name] = "its bounds depend on other parameters"
        elif bounds & learnt:
            faults[name] = "its bounds are computed from the response"
    for term in program.priors:
        if flow.reads(term.statement) & learnt:
            faults[str(program.source.place(term.statement.start))] = "this prior is computed from the response"
    for each in flow.syntax.statements:
        can_reject = each.text.startswith("reject") or "negative_infinity" in each.text
        if can_reject and each.block in (syntax.TRANSFORMED, syntax.MODEL) and flow.reads(each) & flow.varying:
            faults[str(program.source.place(each.start))] = "this cuts away an unknown share of the prior"
    return faults


def _instance(scope: Scope, terms: list[Term]) -> Instance:
    """The Jacobians and these terms."""
    return scope.narrow(variants.without_scaling(variants.density(scope.program.flow, terms)))


def _mass_of(scope: Scope, name: str, terms: list[Term]) -> float | str:
    """The log integral of these terms over a parameter, or why it has none."""
    declared = scope.program.flow.parameters[name]
    if declared.kind not in ELEMENTWISE:
        is_native = len(terms) == 1 and _is_native(terms[0], declared)
        return 0.0 if is_native else f"the integral of its prior over this {declared.kind} is not known"
    coordinates = scope.fitted_layout.blocks[name].coordinates.ravel()
    bare, instance, points = _instance(scope, []), _instance(scope, terms), scope.fitted_probes.copy()
    points[coordinates] = 0
    other_jacobians = bare.log_density(points) - _log_jacobian(bare, name, coordinates, points[:, :1])
    masses = _log_integrals(instance, coordinates, points) - other_jacobians
    if not np.isfinite(masses).all():
        return "the integral of its prior is infinite, or could not be found" if terms else "it has no prior"
    if np.ptp(masses) > SAME_MASS:
        return "the integral of its prior changes with other parameters; truncate it with T[ , ] at its bounds"
    return float(masses.mean())


def _is_native(term: Term, declared: syntax.Declaration) -> bool:
    """Whether the term is just one such density, taken once of each element of any array."""
    statement = term.statement
    if len(term.laws) != 1 or term.laws[0].family not in _NATIVE.get(declared.kind, ()):
        return False
    call = next(syntax.calls_in(statement.value), None)
    is_alone = not statement.value or (call is not None and (call.start, call.end) == (0, len(statement.value)))
    variate, loops = re.sub(r"\s", "", term.laws[0].variate), [re.sub(r"\s", "", each) for each in statement.headers]
    indices = re.findall(r"\w+", variate)[1:]
    whole_loops = [f"for({index}in1:{size})" for index, size in zip(indices, declared.array, strict=False)]
    return is_alone and re.split(r"\[", variate)[0] == declared.name and loops == whole_loops


def _log_jacobian(instance: Instance, name: str, coordinates: Ints, point: Floats) -> float:
    moved = np.repeat(point, 2, axis=1)
    moved[coordinates] += [-SLOPE_STEP, SLOPE_STEP]
    values = instance.generate(moved, instance.elements(name))
    return float(np.log(np.abs(values[:, 1] - values[:, 0]) / (2 * SLOPE_STEP)).sum())


def _log_integrals(instance: Instance, coordinates: Ints, points: Floats) -> Floats:
    """For each point, over these coordinates, which must be jointly normal or else independent."""
    entry = instance.entry()
    sets = linked_sets(entry, points[:, 0], coordinates)
    law = Conditional(entry, points, coordinates, sets)
    if law.is_normal:
        return law.log_integral
    if len(sets) < len(coordinates):
        return np.full(points.shape[1], np.nan)
    return np.array([_one_by_one(instance, coordinates, point) for point in points.T])


def _one_by_one(instance: Instance, coordinates: Ints, point: Floats) -> float:
    here = float(instance.log_density(point[:, None])[0])

    def along(coordinate: int, values: Floats) -> Floats:
        moved = np.repeat(point[:, None], len(values), axis=1)
        moved[coordinate] = values
        return instance.log_density(moved) - here

    total, known = here, dict[bytes, float]()
    for at in coordinates.tolist():
        shape = along(at, np.array(TRIED)).round(7).tobytes()
        if shape not in known:
            known[shape] = log_integral(lambda values, at=at: along(at, values))  # type: ignore[misc]
        total += known[shape]
    return total
